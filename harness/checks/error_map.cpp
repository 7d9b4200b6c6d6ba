#include "harness/checks/error_map.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace crossref::harness {
namespace {

int bin_of(double error) {
  if (std::isnan(error)) return ErrorMap::bins - 1;
  // Computes ceil(log2(error)) from the exponent bits of the next smaller double.
  const auto exponent = static_cast<int>((std::bit_cast<int64_t>(error) - 1) >> 52) - 1022;
  return std::clamp(exponent - ErrorMap::first_exponent, 0, ErrorMap::bins - 2);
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
  // `wrong` is mostly sorted, so remember the current cell: the next element is usually in it too.
  int64_t first = 0;
  int64_t end = 0;
  int64_t* hit = nullptr;
  for (const int64_t i : wrong) {
    if (i < first || i >= end) {
      const int64_t column = i % width * columns / width;
      hit = &hits[i / width * rows / height * columns + column];
      first = i;
      end = i - i % width + ((column + 1) * width + columns - 1) / columns;
    }
    ++*hit;
  }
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

}  // namespace crossref::harness
