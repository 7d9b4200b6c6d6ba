#include "reference/matmul_grouped.h"

#include <algorithm>

#include "reference/matmul.h"

namespace crossref::reference {
namespace {

struct Span {
  int64_t start;
  int64_t length;
};

/// A part of the factor, or of its matrix for this group if it has several.
Array part_of(const Array& factor, int64_t group, Span rows, Span columns) {
  const int64_t width = factor.sizes.back();
  const int64_t first = factor.rank() == 3 ? group * factor.sizes[1] * width : 0;
  return strided_copy(factor, {rows.length, columns.length}, {width, 1},
                      first + rows.start * width + columns.start);
}

}  // namespace

Shape group_ends(const Args& args) {
  const Array& a = args.tensor("self");
  const Array& b = args.tensor("mat2");
  for (const Array* factor : {&a, &b}) {
    require(factor->rank() == 2 || factor->rank() == 3, "both factors must have 2 or 3 dimensions, got {}",
            factor->rank());
    require(is_floating(factor->dtype) && !is_float8(factor->dtype),
            "both factors must be float32, float16 or bfloat16, got {}", name(factor->dtype));
  }
  require(a.dtype == b.dtype, "both factors must have one dtype, got {} and {}", name(a.dtype),
          name(b.dtype));
  const bool splits_sum = a.rank() == 2 && b.rank() == 2;
  const bool has_one_depth = a.sizes.back() == b.sizes[b.rank() - 2];
  require(has_one_depth || splits_sum, "sizes {} and {} cannot be multiplied", bracketed(a.sizes),
          bracketed(b.sizes));
  const Array* offs = args.optional_tensor("offs");
  require((offs != nullptr) == (a.rank() == 2 || b.rank() == 2),
          "offs must be given if a factor has 2 dimensions, and only then");
  require(offs == nullptr || (offs->rank() == 1 && is_whole(offs->dtype)),
          "offs must be a vector of integers");
  const int64_t groups = offs != nullptr ? offs->numel() : a.sizes[0];
  for (const Array* factor : {&a, &b}) {
    require(factor->rank() == 2 || factor->sizes[0] == groups,
            "there are {} groups, and a factor has sizes {}", groups, bracketed(factor->sizes));
  }
  if (args.has("bias")) throw Undefined("PyTorch does not say how a bias is added");
  if (!has_one_depth) throw Undefined("the factors' inner sizes differ, which ATen does not check here");
  if (offs == nullptr) return {};
  const Shape& ends = offs->whole;
  const int64_t total = a.rank() == 2 && b.rank() == 3 ? a.sizes[0] : splits_sum ? a.sizes[1] : b.sizes[1];
  if (!ends.empty() && (!std::ranges::is_sorted(ends) || ends.front() < 0 || ends.back() > total))
    throw Undefined(text("offs must ascend from 0 to at most {}", total));
  return ends;
}

Outputs grouped_mm(const Args& args) {
  const Shape ends = group_ends(args);
  const Array& a = args.tensor("self");
  const Array& b = args.tensor("mat2");
  const DType dtype = dtype_argument(args, "out_dtype", a.dtype);
  if (!is_floating(dtype)) throw Undefined(text("no kernel gives {}", name(dtype)));
  if (a.rank() == 3 && b.rank() == 3) {
    Array y = product(a, b);
    y.dtype = dtype;
    return outputs(std::move(y));
  }
  const int64_t m = a.sizes[a.rank() - 2];
  const int64_t n = b.sizes.back();
  const bool splits_sum = a.rank() == b.rank();
  Output y{.value = Array::zeros(dtype, splits_sum ? Shape{std::ssize(ends), m, n} : Shape{m, n})};
  y.leeway.assign(y.value.numel(), Leeway::any);
  for (int64_t group = 0, start = 0; group < std::ssize(ends); start = ends[group++]) {
    const Span own = {start, ends[group] - start};
    const Span rows = b.rank() == 3 ? own : Span{0, m};
    const Span terms = splits_sum ? own : Span{0, a.sizes.back()};
    const Span columns = a.rank() == 3 ? own : Span{0, n};
    const Array part = product(part_of(a, group, rows, terms), part_of(b, group, terms, columns));
    const int64_t first = (splits_sum ? group * m * n : 0) + rows.start * n + columns.start;
    for (int64_t i = 0; i < std::ssize(part.real); ++i) {
      const int64_t at = first + i / columns.length * n + i % columns.length;
      y.value.real[at] = part.real[i];
      y.leeway[at] = Leeway::none;
    }
  }
  if (std::ranges::count(y.leeway, Leeway::any) == 0) y.leeway.clear();
  return outputs(std::move(y));
}

}  // namespace crossref::reference
