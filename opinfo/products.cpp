#include "opinfo/products.h"

#include <cmath>

#include "reference/text.h"

namespace crossref {

void product_values(Sampler& s, const std::string& tag, const Arguments& args, const Factors& factors) {
  using enum Values;
  const auto& [left, right, added] = factors;
  std::vector<std::string> all = {left, right};
  if (!added.empty()) all.push_back(added);
  s.values(tag, args, all,
           {positive, ties, zeros, constant, large_tail, nan_first, nan_tail, inf_body, minus_inf,
            integer_extremes});
  s.values(tag, args, {left, right}, {wide, nan_body, both_infs});
  s.values(text("{}/{}", tag, left), args, {left}, {negative, large_mean, huge});
  s.values(text("{}/{}", tag, right), args, {right}, {huge});
  // A bias of ordinary size would hide the products.
  s.values(text("{}/{}", tag, left), args, {left, added}, {small, tiny});
  if (!s.floating()) return;

  // A kernel that skips zeros loses the NaN that each makes with an infinity.
  for (const auto& [zero, infinite] : {std::pair(left, right), std::pair(right, left)}) {
    Arguments changed = args;
    changed.tensor(zero).fill = fill::integers(-1, 1);
    TensorSpec& other = changed.tensor(infinite);
    other.fill = fill::normal().patched({.start = numel(other.sizes) / 2, .value = HUGE_VAL});
    s.add(text("special_values/zero_times_inf/{}/{}", tag, infinite), std::move(changed));
  }
}

}  // namespace crossref
