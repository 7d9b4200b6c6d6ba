// A spec's tensors of 4-bit codes, and the scales and zero points that belong to them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opinfo/spec/shapes.h"

namespace crossref::inline opinfo {

/// Gives scales their default dtypes, and makes each size that a packed tensor or its scales divide a
/// multiple of the divisor. Call it once all arguments are read. Throws InputError.
void complete_packed(Spec& spec);

/// Why a packed tensor does not fit its scales or zero points at these sizes, as in "args.w.packed.scales:
/// ...", or an empty string.
std::string packed_misfit(const Spec& spec, const Sizes& sizes);

/// Whether the tensor holds codes, or the scales or zero points of some.
bool is_packed_part(const Spec& spec, const std::string& name);

/// The names of the patterns in which samples draw such a tensor. The usual one, "", is not among them.
std::vector<std::string> packed_patterns(const Spec& spec, const std::string& name);

/// The values of such a tensor, which has its dtype and sizes already. All codes are equally likely, and no
/// scale equals its neighbour along any dimension.
Fill packed_fill(const Spec& spec, const std::string& name, const TensorSpec& tensor,
                 const std::string& pattern, const SampleRequest& request);

/// The spec's script, in which each `dequantize(NAME)` is a call of crossref::dequantize with what the spec
/// says about that argument. Throws InputError.
std::string with_dequantize_spelt_out(const Spec& spec);

}  // namespace crossref::inline opinfo
