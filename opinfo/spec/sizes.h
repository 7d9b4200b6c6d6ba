// Chooses values for a spec's symbolic sizes.
#pragma once

#include <optional>
#include <string>

#include "opinfo/spec/shapes.h"

namespace crossref::inline opinfo {

/// Whether the size appears in the last dimension of some tensor.
bool is_innermost(const Spec& spec, const std::string& size);

/// Whether the size is the maximum or the sum of the values in some tensor of lengths.
bool bounds_lengths(const Spec& spec, const std::string& size);

/// The values that the size may have at or just above `wanted`, and just below it. There may be none.
Shape allowed_near(const SpecSize& size, int64_t wanted);

/// Small sizes that meet every constraint, and differ where they can. Throws InputError if it finds none.
Sizes usual_sizes(const Spec& spec);

/// The most elements in all tensors of a sample together. It leaves room for 65,537 short rows, and for two
/// rows of a vocabulary.
inline constexpr double element_budget = 600000;

/// Sizes with these values, near the usual ones, that meet every constraint and keep the tensors small.
std::optional<Sizes> sizes_with(const Spec& spec, const Sizes& usual, const Sizes& pinned,
                                double budget = element_budget);

/// Halves sizes, the outermost first and the innermost only if it must, until the call is about that small.
/// So a size that was a multiple of a tile stays one for as long as it can.
Sizes halved_to(const Spec& spec, Sizes sizes, double elements);

/// The number of elements in all tensors together.
double elements_at(const Spec& spec, const Sizes& sizes);

/// The values that a call gives the symbols, as far as its tensors' sizes and its integers show them.
Sizes sizes_of_call(const Spec& spec, const Args& args);

/// Like sizes_of_call(), for a call that has no values yet. It includes the leading dimensions, and only the
/// sizes that samples may choose.
Sizes sizes_of_example(const Spec& spec, const Arguments& example);

}  // namespace crossref::inline opinfo
