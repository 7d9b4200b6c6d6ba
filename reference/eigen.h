// Eigen views of an Array. Only formulas' source files include this, so that op records compile quickly.
#pragma once

#include <Eigen/Core>

#include "base/array.h"

namespace crossref::reference {

using Vector = Eigen::ArrayXd;
using Line = Eigen::Map<Vector, Eigen::Unaligned, Eigen::InnerStride<>>;
using ConstLine = Eigen::Map<const Vector, Eigen::Unaligned, Eigen::InnerStride<>>;

inline Eigen::Map<Vector> flat(std::vector<double>& values) { return {values.data(), std::ssize(values)}; }
inline Eigen::Map<const Vector> flat(const std::vector<double>& values) {
  return {values.data(), std::ssize(values)};
}
inline Eigen::Map<Vector> flat(Array& array) { return flat(array.real); }
inline Eigen::Map<const Vector> flat(const Array& array) { return flat(array.real); }

/// The 1-d slices, or lines, of a row-major array along one dimension. A scalar is one line of one element.
struct Lines {
  int64_t length = 1;  ///< Elements in a line.
  int64_t step = 1;    ///< The stride between a line's elements.
  int64_t count = 1;   ///< The number of lines. They are numbered in row-major order of the other dimensions.

  Lines(const Shape& sizes, int64_t dim) {
    for (int64_t d = 0; d < std::ssize(sizes); ++d) {
      (d == dim ? length : count) *= sizes[d];
      if (d > dim) step *= sizes[d];
    }
  }

  [[nodiscard]] int64_t start(int64_t line) const { return line / step * step * length + line % step; }
  [[nodiscard]] Line of(std::vector<double>& values, int64_t line) const {
    return {values.data() + start(line), length, Eigen::InnerStride<>(step)};
  }
  [[nodiscard]] ConstLine of(const std::vector<double>& values, int64_t line) const {
    return {values.data() + start(line), length, Eigen::InnerStride<>(step)};
  }
};

/// A sum in extended precision, so that the reference's own rounding stays below a float64 kernel's.
template <class Expression>
double precise_sum(const Eigen::ArrayBase<Expression>& terms) {
  return static_cast<double>(terms.template cast<long double>().sum());
}

}  // namespace crossref::reference
