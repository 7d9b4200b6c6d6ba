// The accuracy rule of docs/checks.md. It measures an output's error in noise units, the rounding error to
// expect in that particular case, and works the same for every op.
#pragma once

#include <string>
#include <vector>

#include "harness/checks/noise.h"
#include "reference/formula.h"

namespace crossref::harness {

/// Compares one output with its reference. `got` must have the sizes and the dtype category of `want`. Each
/// failure message starts with `label`.
Comparison compare(const Array& got, const Output& want, const Noise& noise, const std::string& label = "");

/// Summarises the flat indices in `wrong`, which must not be empty, as in "4 of 4100 elements are wrong, all
/// in [:, 1024]". `how` is the text after "are". The slice is given only if the elements lie together.
std::string describe_places(const Shape& sizes, const std::vector<int64_t>& wrong, std::string_view how);

}  // namespace crossref::harness
