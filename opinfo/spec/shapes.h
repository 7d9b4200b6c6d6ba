// Evaluates a spec's expressions and shapes at given values of its symbolic sizes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "opinfo/spec/spec.h"

namespace crossref::inline opinfo {

using Sizes = std::map<std::string, int64_t>;

/// The limit on a size, and on the product of a tensor's sizes other than 0, so that no stride overflows.
inline constexpr int64_t largest_size = int64_t{1} << 40;

/// Returns nothing if a symbol has no value, or a divisor is zero.
std::optional<Number> number_at(const Expr& expr, const Sizes& sizes);
/// Like number_at(), but it also returns nothing if the value is not an integer.
std::optional<int64_t> whole_at(const Expr& expr, const Sizes& sizes);

/// The product of the tensor's sizes, with 1 for each that is 0 or unknown.
double extent_at(const SpecTensor& tensor, const Sizes& sizes);

/// Returns nothing if a size is negative or not an integer, or if the tensor is too large. A leading "..."
/// becomes `leading_rank` dimensions.
std::optional<Shape> shape_at(const SpecTensor& tensor, const Sizes& sizes, int leading_rank = 1);

}  // namespace crossref::inline opinfo
