// The accuracy rule of docs/checks.md: an output's error, in units of the rounding noise of that very case.
// It knows no op.
#pragma once

#include <string>
#include <vector>

#include "harness/checks/noise.h"
#include "reference/formula.h"

namespace crossref::harness {

/// `got` has the sizes and the category of `want`. Each message starts with `label`.
Comparison compare(const Array& got, const Output& want, const Noise& noise, const std::string& label = "");

/// "4 of 4100 elements are " and `how`, and then ", all in [:, 1024]" if they lie together. `wrong` is not
/// empty.
std::string describe_places(const Shape& sizes, const std::vector<int64_t>& wrong, std::string_view how);

}  // namespace crossref::harness
