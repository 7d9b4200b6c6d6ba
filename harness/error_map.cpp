#include "harness/error_map.h"

#include <algorithm>
#include <cmath>

namespace crossref {
namespace {

int bin_of(double error) {
  if (std::isnan(error)) return ErrorMap::bins - 1;
  return static_cast<int>(
      std::clamp<double>(std::ceil(std::log2(error)) - ErrorMap::first_exponent, 0, ErrorMap::bins - 2));
}

}  // namespace

ErrorMap map_errors(const Shape& sizes, const std::vector<int64_t>& wrong,
                    const std::function<std::optional<double>(int64_t)>& error) {
  ErrorMap map{.sizes = sizes, .histogram = std::vector<int64_t>(ErrorMap::bins)};
  const int64_t count = numel(sizes);
  for (int64_t i = 0; i < count; ++i) {
    if (const std::optional<double> units = error(i)) ++map.histogram[bin_of(*units)];
  }
  const int64_t width = sizes.empty() ? 1 : sizes.back();
  const int64_t height = count / width;
  const int64_t columns = std::min(width, ErrorMap::most_columns);
  const int64_t rows = std::min(height, ErrorMap::most_rows);
  std::vector<int64_t> hits(rows * columns);
  for (const int64_t i : wrong) ++hits[i / width * rows / height * columns + i % width * columns / width];
  const auto span = [](int64_t cell, int64_t cells, int64_t length) {
    return ((cell + 1) * length + cells - 1) / cells - (cell * length + cells - 1) / cells;
  };
  map.rows.assign(rows, std::string(columns, '0'));
  for (int64_t cell = 0; cell < rows * columns; ++cell) {
    const int64_t elements = span(cell / columns, rows, height) * span(cell % columns, columns, width);
    map.rows[cell / columns][cell % columns] =
        static_cast<char>('0' + (9 * hits[cell] + elements - 1) / elements);
  }
  return map;
}

}  // namespace crossref
