// Values for a spec's symbolic sizes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "opinfo/spec/spec.h"

namespace crossref {

using Sizes = std::map<std::string, int64_t>;

/// Of a size, and of the product of a tensor's sizes other than 0, so that no stride overflows.
inline constexpr int64_t largest_size = int64_t{1} << 40;

/// Nothing if a symbol has no value, or a divisor is zero.
std::optional<Number> number_at(const Expr& expr, const Sizes& sizes);
/// Also nothing if it is not whole.
std::optional<int64_t> whole_at(const Expr& expr, const Sizes& sizes);

/// Nothing if a size is negative or not whole, or the tensor too large. The leading dimensions are
/// `leading_rank` many.
std::optional<Shape> shape_at(const SpecTensor& tensor, const Sizes& sizes, int leading_rank = 1);

/// Whether it is part of the last size of some tensor.
bool is_innermost(const Spec& spec, const std::string& size);

/// The values that the size may have at or just above `wanted`, and just below it. There may be none.
Shape allowed_near(const SpecSize& size, int64_t wanted);

/// Small sizes that meet every constraint, and differ where they can. Throws InputError if it finds none.
Sizes usual_sizes(const Spec& spec);

/// Sizes with these values, near the usual ones, that meet every constraint and keep the tensors small.
std::optional<Sizes> sizes_with(const Spec& spec, const Sizes& usual, const Sizes& pinned);

/// The values that a call gives the symbols, as far as its tensors' sizes and its integers show them.
Sizes sizes_of_call(const Spec& spec, const Args& args);

}  // namespace crossref
