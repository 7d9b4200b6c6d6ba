// Checks discrete results, such as quantised values, which rounding noise can move by a full step.
#pragma once

#include <functional>

#include "opinfo/spec/spec.h"

namespace crossref::harness {

/// Whether a result is quantised. Unless its rule says, every 8-bit dtype other than bool is.
bool is_quantised(const ResultRule& rule, DType dtype);

/// Rounds to the nearest, ties to even, and saturates.
void quantise(Output& output, DType dtype);

/// For a result that is packed, or whose dtype is_encoded(). Floating values are rounded to the nearest code,
/// and integers are taken to be the words already. Throws Uncovered if they do not fit.
void encode_result(Output& output, DType dtype, const ResultRule& rule);

/// A tolerance that accepts the kernel's element if the reference gives it too when the inputs are moved by
/// rounding noise. It applies to the outputs that are quantised or packed.
Tolerance rounding_boundaries(Formula reference, const Accuracy& accuracy,
                              std::function<ResultRule(const Output&, std::size_t index)> rule_of);

/// Copies into `want` each kernel element that lies between the reference's value and its value in a
/// perturbed run, `moved(draw)`. Each odd draw must perturb in the opposite direction to the draw before it.
/// Outputs for which `got` is null are left alone. Those that have a packing are compared code by code.
void accept_crossings(const std::function<Outputs(int draw)>& moved, std::vector<const Array*> got,
                      const std::vector<std::optional<reference::Packing>>& packings, Outputs& want);

}  // namespace crossref::harness
