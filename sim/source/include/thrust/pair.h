// Thrust's pairs and tuples, which LibTorch's reduction headers use.
#pragma once

#include <tuple>
#include <utility>

namespace thrust {

using std::get;
using std::make_pair;
using std::make_tuple;
using std::pair;
using std::tuple;

}  // namespace thrust
