#include "sim/ptx/schedule/scratch.h"

#include <algorithm>

namespace crossref::sim::ptx {
namespace {

const Area* area_holding(const Machine& machine, const std::byte* place) {
  for (const auto& [key, area] : machine.areas) {
    const Allocation& allocation = *area.allocation;
    if (std::less_equal{}(allocation.data, place) && std::less{}(place, allocation.data + allocation.size))
      return &area;
  }
  return nullptr;
}

}  // namespace

bool differ_only_in_scratch(const Machine& machine, const Contents& first, const Contents& second,
                            Scratch& scratch) {
  return std::ranges::equal(first, second, [&](const auto& one, const auto& other) {
    if (one == other) return true;
    const auto& [place, bytes] = one;
    const Area* area = area_holding(machine, place);
    if (area == nullptr || place != other.first || bytes.size() != other.second.size()) return false;
    const Allocation& allocation = *area->allocation;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      if (bytes[i] == other.second[i]) continue;
      const std::size_t offset = place - allocation.data + i;
      if (allocation.set.contains(offset, 1) || !area->read.contains(offset, 1)) return false;
      scratch[&allocation].add(offset, 1);
    }
    return true;
  });
}

}  // namespace crossref::sim::ptx
