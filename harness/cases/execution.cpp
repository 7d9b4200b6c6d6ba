#include "harness/cases/execution.h"

#include <algorithm>
#include <cmath>

namespace crossref::harness {

bool have_same_values(const Array& one, const Array& other) {
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return one.whole == other.whole && std::ranges::equal(one.real, other.real, same);
}

}  // namespace crossref::harness
