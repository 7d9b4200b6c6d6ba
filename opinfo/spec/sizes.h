// Values for a spec's symbolic sizes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "opinfo/spec/spec.h"

namespace crossref::inline opinfo {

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

/// Whether the lengths of some structure go up to it, or add up to it.
bool bounds_lengths(const Spec& spec, const std::string& size);

/// The values that the size may have at or just above `wanted`, and just below it. There may be none.
Shape allowed_near(const SpecSize& size, int64_t wanted);

/// Small sizes that meet every constraint, and differ where they can. Throws InputError if it finds none.
Sizes usual_sizes(const Spec& spec);

/// Of all tensors together. It leaves room for 65,537 short rows, and for two rows of a vocabulary.
inline constexpr double element_budget = 600000;

/// Sizes with these values, near the usual ones, that meet every constraint and keep the tensors small.
std::optional<Sizes> sizes_with(const Spec& spec, const Sizes& usual, const Sizes& pinned,
                                double budget = element_budget);

/// Halves sizes, the outermost first and the innermost only if it must, until the call is about that small.
/// So a size that was a multiple of a tile stays one for as long as it can.
Sizes halved_to(const Spec& spec, Sizes sizes, double elements);

/// Of all tensors together.
double elements_at(const Spec& spec, const Sizes& sizes);

/// The values that a call gives the symbols, as far as its tensors' sizes and its integers show them.
Sizes sizes_of_call(const Spec& spec, const Args& args);

/// The same for a call that has no values yet, with the leading dimensions, and only what samples may choose.
Sizes sizes_of_example(const Spec& spec, const Arguments& example);

}  // namespace crossref::inline opinfo
