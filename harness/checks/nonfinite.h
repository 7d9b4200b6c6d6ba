// Which NaNs and infinities of a user's reference bind a kernel. docs/specs.md gives the rules.
#pragma once

#include "harness/checks/stepwise.h"

namespace crossref::harness {

bool has_nonfinite(const Args& args);

/// Grants the leeway that follows from the reference alone.
void excuse_nonfinite(const Composition& composition, Output& output);

/// Lets any NaN or infinity stand for each of the output's.
void allow_any_nonfinite(Output& output);

/// Lets a NaN or an infinity stand for any element.
void allow_spreading(Output& output);

/// Where the kernel has a number for a NaN that does not depend on the NaN in the input, as in `0 * x`,
/// `want` gets the value that any other input would give. `got` has a null for each output that cannot be
/// compared.
void accept_unused_nan(const Formula& reference, const Args& args, const std::vector<const Array*>& got,
                       Outputs& want);

/// On some processors, PyTorch's product of bfloat16 matrices gives NaN for an infinity. Allows that NaN
/// wherever it goes, also past a `tanh` that would have made a number of the infinity.
void accept_infinite_products(const Stepwise& reference, const Args& args, Outputs& want);

/// For attention. PyTorch's own takes a row whose scores are all NaN for one that is all masked, and gives
/// zeros.
void accept_empty_rows(const Array& got, Output& want);

/// The elements in which a kernel shares a NaN that its reference makes of finite input, in several steps.
std::vector<int64_t> shared_nans(const Composition& composition, const Args& args, const Array& got,
                                 const Output& want);

}  // namespace crossref::harness
