// The values axis of the ops that sum products of two factors: matrix products and convolutions.
#pragma once

#include <string>

#include "opinfo/sampler.h"

namespace crossref {

struct Factors {
  std::string left;
  std::string right;
  std::string added;  ///< A bias, if the call has one.
};

/// As Sampler::values(), but only one factor at a time is very large or small, so that their products stay in
/// the dtype's range.
void product_values(Sampler& s, const std::string& tag, const Arguments& args, const Factors& factors);

}  // namespace crossref
