#include "opinfo/spec/shapes.h"

#include <algorithm>
#include <cmath>

namespace crossref::inline opinfo {
namespace {

/// A case lists each element of a tensor that has a structure, so such a tensor must stay small.
constexpr int64_t largest_structure = int64_t{1} << 20;

}  // namespace

double extent_at(const SpecTensor& tensor, const Sizes& sizes) {
  double product = tensor.has_leading_dims ? std::max(1.0, static_cast<double>(sizes.at(leading_dims))) : 1;
  for (const Expr& expr : tensor.sizes)
    product *= std::max(1.0, as_double(number_at(expr, sizes).value_or(1.0)));
  return product;
}

std::optional<Number> number_at(const Expr& expr, const Sizes& sizes) {
  return evaluate(expr, [&](const Expr& leaf) -> std::optional<Number> {
    const auto found = sizes.find(leaf.symbol->name);
    return found == sizes.end() ? std::nullopt : std::optional<Number>(found->second);
  });
}

std::optional<int64_t> whole_at(const Expr& expr, const Sizes& sizes) {
  const std::optional<Number> number = number_at(expr, sizes);
  if (!number) return std::nullopt;
  if (const auto* whole = std::get_if<int64_t>(&*number)) return *whole;
  const double real = as_double(*number);
  return std::abs(real) < 0x1p53 && real == std::trunc(real) ? std::optional(static_cast<int64_t>(real))
                                                             : std::nullopt;
}

std::optional<Shape> shape_at(const SpecTensor& tensor, const Sizes& sizes, int leading_rank) {
  if (extent_at(tensor, sizes) > static_cast<double>(tensor.structure ? largest_structure : largest_size))
    return std::nullopt;
  Shape shape;
  if (tensor.has_leading_dims) {
    int64_t rest = sizes.at(leading_dims);
    for (int64_t factor = 2; factor <= leading_rank; ++factor) {
      shape.push_back(rest % factor == 0 ? factor : 1);
      rest /= shape.back();
    }
    if (leading_rank > 0) shape.push_back(rest);
  }
  for (const Expr& expr : tensor.sizes) {
    shape.push_back(whole_at(expr, sizes).value_or(-1));
    if (shape.back() < 0) return std::nullopt;
  }
  return shape;
}

}  // namespace crossref::inline opinfo
