// Samples of the ops that sum products of two factors: matrix products and convolutions.
#pragma once

#include <string>

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

struct Factors {
  std::string left;
  std::string right;
  std::string added;  ///< A bias, if the call has one.
};

/// As Sampler::values(), but only one factor at a time is very large or small, so that their products stay in
/// the dtype's range.
void product_values(Sampler& s, const std::string& tag, const Arguments& args, const Factors& factors);

/// For a call that scales its product by `alpha` and adds `beta` times `self`, which has the result's sizes:
/// the ways in which `self` broadcasts, and the scalars.
void added_term(Sampler& s, const std::string& tag, const Arguments& args);

/// The sizes at which to try a product. Each Shape means what `call` makes of it, and names the sample.
struct ProductPlan {
  Factors factors;  ///< If it has `added`, that is `self` with the result's sizes, and has scalars.
  std::function<Arguments(const Sampler& s, const Shape& sizes)> call;
  std::vector<Shape> empty;
  std::vector<Shape> sizes;
  std::vector<Shape> long_sums;
  std::vector<Shape> layouts;
  std::vector<Shape> values;
  Shape least;  ///< The range of the mixes' sizes.
  Shape most;
};

Generator planned(ProductPlan plan);

/// `base` with each of these numbers in each of these places in turn, and then `others`.
std::vector<Shape> varying(const Shape& base, const Shape& places, const Shape& numbers,
                           const std::vector<Shape>& others = {});

/// For OpInfo::invalid: a valid call with each factor of a wrong size, rank or dtype. The left factor's last
/// size must be one that the right factor has to match.
Generator mismatches(Factors factors, std::function<Arguments(const Sampler&)> valid);

}  // namespace crossref::inline opinfo
