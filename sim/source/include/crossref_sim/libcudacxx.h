// The parts of libcu++ that are the standard library's under another name, and its two extra operators.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

namespace cuda {

template <class = void>
struct maximum {
  template <class T, class U>
  constexpr ::std::common_type_t<T, U> operator()(const T& a, const U& b) const {
    return a < b ? b : a;
  }
};

template <class = void>
struct minimum {
  template <class T, class U>
  constexpr ::std::common_type_t<T, U> operator()(const T& a, const U& b) const {
    return b < a ? b : a;
  }
};

namespace std = ::std;

}  // namespace cuda
