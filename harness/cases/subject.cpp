#include "harness/cases/subject.h"

#include <algorithm>
#include <array>

namespace crossref::harness {

std::string_view name(ReferenceKind kind) {
  constexpr std::array<std::string_view, 4> names = {"none", "eigen", "aten_float64", "spec"};
  return names[static_cast<std::size_t>(kind)];
}

int64_t longest_dimension(const Args& args) {
  int64_t longest = 1;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    for (const int64_t size : input.sizes) longest = std::max(longest, size);
  });
  return longest;
}

}  // namespace crossref::harness
