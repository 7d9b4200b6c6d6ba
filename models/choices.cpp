#include "models/choices.h"

#include <algorithm>

namespace crossref::models {
namespace {

/// The baseline may have no flip by chance. One near tie in a sort changes two elements.
int64_t slack(int64_t elements, bool in_half) {
  constexpr int64_t most = 12;
  return in_half ? std::clamp<int64_t>(elements / 4, 2, most) : std::min(elements / 4096, most);
}

}  // namespace

void Choices::keep(std::size_t value, Array array) {
  if (elements_ + array.numel() > 4 * most_elements) return;
  elements_ += array.numel();
  arrays_[value] = std::move(array);
}

const Array* Choices::settle(std::size_t value, const Array& made, bool in_half, const Trace* baseline,
                             Trace& trace) const {
  const auto found = arrays_.find(value);
  if (found == arrays_.end() || found->second.sizes != made.sizes || made.whole.empty()) return nullptr;
  int64_t flips = 0;
  for (std::size_t i = 0; i < made.whole.size(); ++i)
    flips += made.whole[i] != found->second.whole[i] ? 1 : 0;
  const int64_t usual = baseline == nullptr               ? flips
                        : baseline->flips.contains(value) ? baseline->flips.at(value)
                                                          : 0;
  if (flips == 0 || flips > 3 * usual + slack(made.numel(), in_half)) return nullptr;
  trace.flips[value] = flips;
  return &found->second;
}

}  // namespace crossref::models
