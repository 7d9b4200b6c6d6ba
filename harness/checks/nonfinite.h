// Decides which NaNs and infinities of a user's reference a kernel must reproduce. docs/specs.md gives the
// rules.
#pragma once

#include "harness/checks/stepwise.h"

namespace crossref::harness {

bool has_nonfinite(const Args& args);

/// Relaxes the non-finite elements of `output` as far as the reference alone justifies, without seeing the
/// kernel.
void excuse_nonfinite(const Composition& composition, Output& output);

/// Where the output is NaN or infinite, accepts any NaN or infinity.
void allow_any_nonfinite(Output& output);

/// Accepts a NaN or an infinity in every element.
void allow_spreading(Output& output);

/// Accepts a finite result where the reference is NaN only through an input that does not matter, as in `0 *
/// x`. There `want` gets the value that any other input would give. `got` is null for outputs that cannot be
/// compared.
void accept_unused_nan(const Formula& reference, const Args& args, const std::vector<const Array*>& got,
                       Outputs& want);

/// On some processors, PyTorch's bfloat16 matmul gives NaN where an infinity is correct. This accepts that
/// NaN wherever it propagates, even past a `tanh` that would have made the infinity finite.
void accept_infinite_products(const Stepwise& reference, const Args& args, Outputs& want);

/// Accepts zeros for an attention row whose scores are all NaN, which PyTorch treats as a fully masked row.
void accept_empty_rows(const Array& got, Output& want);

/// The elements in which both the kernel and a multi-step reference produce NaN from finite inputs.
std::vector<int64_t> shared_nans(const Composition& composition, const Args& args, const Array& got,
                                 const Output& want);

}  // namespace crossref::harness
