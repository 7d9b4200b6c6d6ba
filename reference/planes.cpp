#include "reference/planes.h"

#include <algorithm>

namespace crossref::reference {
namespace {

/// Calls `visit(element, its source)` for those of the first `count` elements that have one.
template <class Visit>
void for_each_source(const PlaneMap& map, int64_t count, const Visit& visit) {
  for (int64_t i = 0, plane = 0; i < count; plane += map.source_size) {
    for (const int64_t position : map.positions) {
      if (position != outside_plane) visit(i, plane + position);
      ++i;
    }
  }
}

}  // namespace

Shape plane_positions(const Shape& sizes, const std::vector<Shape>& coordinates) {
  Shape positions = {0};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    Shape longer;
    longer.reserve(positions.size() * coordinates[d].size());
    for (const int64_t outer : positions) {
      for (const int64_t inner : coordinates[d])
        longer.push_back(std::min(outer, inner) == outside_plane ? outside_plane : outer * sizes[d] + inner);
    }
    positions = std::move(longer);
  }
  return positions;
}

void gather_planes(const Array& source, const PlaneMap& map, Array& result) {
  const int64_t parts = is_complex(source.dtype) ? 2 : 1;
  for_each_source(map, result.numel(), [&](int64_t i, int64_t from) {
    if (!source.whole.empty()) {
      result.whole[i] = source.whole[from];
    } else {
      for (int64_t part = 0; part < parts; ++part)
        result.real[parts * i + part] = source.real[parts * from + part];
    }
  });
}

void scatter_planes(const Array& terms, const PlaneMap& map, Array& sums) {
  const int64_t parts = is_complex(terms.dtype) ? 2 : 1;
  for_each_source(map, terms.numel(), [&](int64_t i, int64_t to) {
    if (!terms.whole.empty()) {
      const uint64_t sum = static_cast<uint64_t>(sums.whole[to]) + terms.whole[i];
      sums.whole[to] = wrap_to(sums.dtype, static_cast<int64_t>(sum));
    } else {
      for (int64_t part = 0; part < parts; ++part)
        sums.real[parts * to + part] += terms.real[parts * i + part];
    }
  });
}

int64_t most_copies(const PlaneMap& map) {
  Shape copies(map.source_size);
  int64_t most = 1;
  for (const int64_t position : map.positions) {
    if (position != outside_plane) most = std::max(most, ++copies[position]);
  }
  return most;
}

}  // namespace crossref::reference
