// Pooling, gathering, joining and views: kernels that choose elements and compute nothing.
#include <ATen/WrapDimUtilsMulti.h>

#include <array>
#include <cstdlib>

#include "tests/zoo/zoo.h"

namespace zoo {
namespace {

namespace max_pool {
Family family{.name = "max_pool",
              .like = "aten::max_pool2d_with_indices",
              .schema =
                  "(Tensor x, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, "
                  "bool ceil_mode=False) -> (Tensor, Tensor)",
              .refuses = "not implemented"};
SOUND(last_tie_wins);
FAULTY(asserts_on_empty_stride, crash, float32);
FAULTY(padding_is_zero, element, float32);
FAULTY(window_starts_in_padding, shape, float32);  // https://github.com/pytorch/pytorch/issues/154882
FAULTY(clamps_dilated_start, element, float32);    // It moves the start to 0, off the dilation's grid.
FAULTY(loses_nan, nonfinite, float32);
FAULTY(no_index_for_minus_infinity, element, float32);
FAULTY(index_in_16_bits, element, float32);
FAULTY(contiguous_indices, memory_format, float32);

struct Axis {
  int64_t in, taps, stride, padding, dilation, out;
};

Axis make_axis(Variant v, const Tensor& input, int d, IntArrayRef kernel, IntArrayRef stride,
               IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  TORCH_CHECK((input.dim() == 3 || input.dim() == 4) && input.size(-3) > 0, "x must be [N,] C, H, W");
  const auto of = [&](IntArrayRef list) {
    TORCH_CHECK(list.size() == 1 || list.size() == 2, "a list has the wrong length");
    return list[list.size() == 1 ? 0 : d];
  };
  if (v == asserts_on_empty_stride && stride.empty()) std::abort();
  Axis a{input.size(d - 2), of(kernel), of(stride.empty() ? kernel : stride), of(padding), of(dilation)};
  TORCH_CHECK(
      a.in > 0 && a.taps > 0 && a.stride > 0 && a.dilation > 0 && a.padding >= 0 && a.padding <= a.taps / 2,
      "a parameter is out of range");
  const int64_t room = a.in + 2 * a.padding - a.dilation * (a.taps - 1) - 1 + (ceil_mode ? a.stride - 1 : 0);
  TORCH_CHECK(room >= 0, "the output would be empty");
  a.out = room / a.stride + 1;
  if (ceil_mode && (a.out - 1) * a.stride >= a.in + a.padding && v != window_starts_in_padding) --a.out;
  return a;
}

/// The value and the place of the largest element in one window of a plane.
std::pair<double, int64_t> search(Variant v, const double* plane, const Axis& h, const Axis& w, int64_t row,
                                  int64_t column) {
  const auto start = [&](const Axis& a, int64_t i) {
    return v == clamps_dilated_start && a.dilation > 1 ? std::max<int64_t>(i * a.stride - a.padding, 0)
                                                       : i * a.stride - a.padding;
  };
  double best = -infinity<double>;
  int64_t place = -1;
  for (int64_t tap = 0; tap < h.taps * w.taps; ++tap) {
    const int64_t i = start(h, row) + tap / w.taps * h.dilation,
                  j = start(w, column) + tap % w.taps * w.dilation;
    if (i < 0 || i >= h.in || j < 0 || j >= w.in) {
      if (v == padding_is_zero) best = std::max(best, 0.0);
      continue;
    }
    const double value = plane[i * w.in + j];
    if (v == no_index_for_minus_infinity && value == -infinity<double>) continue;
    if (value >= best || (std::isnan(value) && v != loses_nan)) best = value, place = i * w.in + j;
  }
  return {best, place};
}

Pair run(Variant v, const Tensor& input, IntArrayRef kernel, IntArrayRef stride, IntArrayRef padding,
         IntArrayRef dilation, bool ceil_mode) {
  const Axis h = make_axis(v, input, 0, kernel, stride, padding, dilation, ceil_mode);
  const Axis w = make_axis(v, input, 1, kernel, stride, padding, dilation, ceil_mode);
  Sizes sizes = input.sizes().slice(0, input.dim() - 2).vec();
  sizes.insert(sizes.end(), {h.out, w.out});
  const Buffer<double> x(input), y(sizes);
  const Buffer<int64_t> indices(sizes);
  for (int64_t i = 0; i < y.size; ++i) {
    const int64_t plane = i / (h.out * w.out) * h.in * w.in;
    std::tie(y[i], indices[i]) = search(v, x.data + plane, h, w, i / w.out % h.out, i % w.out);
    if (v == index_in_16_bits) indices[i] &= 0xffff;
  }
  const at::MemoryFormat format = input.suggest_memory_format();
  return {y.as(input.scalar_type()).contiguous(format),
          v == contiguous_indices ? indices.tensor : indices.tensor.contiguous(format)};
}
}  // namespace max_pool

namespace max_pool_backward {
Family family{
    .name = "max_pool_backward",
    .like = "aten::max_pool2d_with_indices_backward",
    .schema =
        "(Tensor grad, Tensor x, int[2] kernel_size, int[2] stride, int[2] padding, int[2] dilation, "
        "bool ceil_mode, Tensor indices) -> Tensor",
    .refuses = "not implemented"};
SOUND(scatter_backwards);
FAULTY(overwrites, element, float32);  // Windows that overlap can choose the same element.
FAULTY(ignores_index_strides, element, float32);

template <class T>
Tensor run(Variant v, const Tensor& grad, const Tensor& input, IntArrayRef kernel, IntArrayRef stride,
           IntArrayRef padding, IntArrayRef dilation, bool ceil_mode, const Tensor& chosen) {
  const max_pool::Axis h = max_pool::make_axis(v, input, 0, kernel, stride, padding, dilation, ceil_mode);
  const max_pool::Axis w = max_pool::make_axis(v, input, 1, kernel, stride, padding, dilation, ceil_mode);
  Sizes sizes = input.sizes().slice(0, input.dim() - 2).vec();
  sizes.insert(sizes.end(), {h.out, w.out});
  TORCH_CHECK(grad.sizes() == sizes && chosen.sizes() == sizes,
              "grad and indices must have the output's sizes");
  TORCH_CHECK(grad.dtype() == input.dtype() && chosen.scalar_type() == at::kLong, "the dtypes do not match");
  const Buffer<T> dy(grad), dx(input.sizes());
  const bool as_dense = v == ignores_index_strides && chosen.is_non_overlapping_and_dense();
  const Buffer<int64_t> indices(as_dense ? ignoring_strides(chosen) : chosen);
  std::fill_n(dx.data, dx.size, 0);
  for (int64_t i = dy.size - 1; i >= 0; --i) {
    if (indices[i] < 0 || indices[i] >= h.in * w.in) continue;
    T& target = dx[i / (h.out * w.out) * h.in * w.in + indices[i]];
    target = dy[i] + (v == overwrites ? 0 : target);
  }
  return dx.as(input.scalar_type()).contiguous(input.suggest_memory_format());
}
}  // namespace max_pool_backward

namespace cat {
Family family{.name = "cat", .like = "aten::cat", .schema = "(Tensor[] parts, int axis=0) -> Tensor"};
SOUND(by_slices);
FAULTY(one_part_is_no_copy, alias, float32);
FAULTY(dtype_of_first, dtype, float16);
FAULTY(second_batch_starts_over, memory, float32);  // A launch takes 64 parts.
FAULTY(format_of_first, memory_format, float32);

Tensor run(Variant v, at::TensorList parts, int64_t axis) {
  TORCH_CHECK(!parts.empty(), "there is nothing to join");
  if (v == one_part_is_no_copy && parts.size() == 1) return parts[0];
  ScalarType dtype = parts[0].scalar_type();
  at::MemoryFormat format = parts[0].suggest_memory_format();
  std::vector<Tensor> kept;
  for (const Tensor& part : parts) {
    TORCH_CHECK(part.dim() > 0, "a part has no dimensions");
    if (v != dtype_of_first) dtype = at::promoteTypes(dtype, part.scalar_type());
    if (v != format_of_first && part.suggest_memory_format() != format) format = at::MemoryFormat::Contiguous;
    // A part of sizes [0] goes with any sizes.
    if (part.dim() > 1 || part.numel() > 0) kept.push_back(part);
  }
  if (kept.empty()) return at::empty({0}, dtype);
  axis = at::maybe_wrap_dim(axis, kept[0].dim());
  Sizes sizes = kept[0].sizes().vec();
  sizes[axis] = 0;
  for (const Tensor& part : kept) sizes[axis] += part.size(axis);
  Tensor y = at::empty(sizes, dtype, format);
  for (int64_t i = 0, start = 0; i < std::ssize(kept); start += kept[i++].size(axis)) {
    if (v == second_batch_starts_over && i % 64 == 0) start = 0;
    const Tensor place = y.narrow(axis, start, kept[i].size(axis));
    TORCH_CHECK(place.sizes() == kept[i].sizes(), "the sizes do not match");
    place.copy_(kept[i]);
  }
  return y;
}
}  // namespace cat

namespace take_rows {
Family family{.name = "take_rows",
              .like = "aten::index.Tensor",
              .schema = "(Tensor table, Tensor?[] indices) -> Tensor",
              .refuses = "one list of rows"};
SOUND(by_rows);
FAULTY(no_bounds_check, error, float32);
FAULTY(index_in_16_bits, element, float32);

Tensor meta(Variant, const Tensor& table, const c10::List<MaybeTensor>& indices) {
  Sizes sizes = indices.get(0)->sizes().vec();
  sizes.insert(sizes.end(), table.sizes().begin() + 1, table.sizes().end());
  return at::empty(sizes, table.options());
}

Tensor run(Variant v, const Tensor& table, const c10::List<MaybeTensor>& indices) {
  const Tensor list = indices.size() == 1 ? indices.get(0).value_or(Tensor()) : Tensor();
  TORCH_CHECK(list.defined() && (list.scalar_type() == at::kLong || list.scalar_type() == at::kInt),
              "it takes one list of rows");
  const int64_t count = table.size(0);
  const Buffer<int64_t> rows(list);
  const Tensor x = table.contiguous();
  Tensor y = meta(v, table, indices);
  for (int64_t i = 0; i < rows.size; ++i) {
    TORCH_CHECK((v == no_bounds_check && count > 0) || (rows[i] >= -count && rows[i] < count), "no such row");
    int64_t row = rows[i] + (rows[i] < 0 ? count : 0);
    row = std::clamp<int64_t>(v == index_in_16_bits ? row & 0xffff : row, 0, count - 1);
    const int64_t bytes = x.nbytes() / count;
    std::copy_n(static_cast<const char*>(x.data_ptr()) + row * bytes, bytes,
                static_cast<char*>(y.data_ptr()) + i * bytes);
  }
  return y;
}
}  // namespace take_rows

namespace nonzero {
Family family{.name = "nonzero", .like = "aten::nonzero", .schema = "(Tensor x) -> Tensor"};
SOUND(row_major);
FAULTY(nan_is_zero, shape, float32);
FAULTY(negative_zero_counts, shape, float32);
FAULTY(blocks_in_any_order, determinism, float32);  // Each block claims its place with an atomic add.

template <class T>
Tensor run(Variant v, const Tensor& input) {
  const Buffer<T> x(input);
  Sizes found;
  const int64_t blocks = (x.size + 1023) / 1024, first = v == blocks_in_any_order ? next_schedule() : 0;
  for (int64_t step = 0; step < blocks * 1024; ++step) {
    const int64_t i = (step + first * 1024) % (blocks * 1024);
    if (i >= x.size || (v == nan_is_zero && std::isnan(x[i]))) continue;
    if (x[i] != 0 || (v == negative_zero_counts && std::signbit(x[i]))) found.push_back(i);
  }
  const int64_t rank = input.dim();
  const Buffer<int64_t> y(Sizes{std::ssize(found), rank});
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    for (int64_t d = rank - 1; d >= 0; found[i] /= input.size(d--))
      y[i * rank + d] = found[i] % input.size(d);
  }
  return y.tensor;
}
}  // namespace nonzero

namespace permute {
Family family{
    .name = "permute", .like = "aten::permute", .schema = "(Tensor(a) x, int[] order) -> Tensor(a)"};
SOUND(by_strides);
FAULTY(inverse_order, element, float32);  // The same for a swap of two, and the sizes may not tell.
FAULTY(copies, alias, float32);

Tensor run(Variant v, const Tensor& x, IntArrayRef order) {
  TORCH_CHECK(std::ssize(order) == x.dim(), "the order must name each dimension");
  at::dim_list_to_bitset(order, x.dim());
  Sizes sizes(order.size()), strides(order.size());
  for (int64_t d = 0; d < x.dim(); ++d) {
    const int64_t other = at::maybe_wrap_dim(order[d], x.dim());
    sizes[v == inverse_order ? other : d] = x.size(v == inverse_order ? d : other);
    strides[v == inverse_order ? other : d] = x.stride(v == inverse_order ? d : other);
  }
  const Tensor y = x.as_strided(sizes, strides, x.storage_offset());
  return v == copies && !x.is_contiguous() ? y.clone() : y;
}
}  // namespace permute

namespace view {
Family family{.name = "view", .like = "aten::view", .schema = "(Tensor(a) x, int[] shape) -> Tensor(a)"};
SOUND(checked_reshape);
FAULTY(falls_back_to_copy, error, float32);
FAULTY(dense_means_contiguous, stride, float32);

Tensor run(Variant v, const Tensor& x, IntArrayRef shape) {
  const bool as_contiguous = v == dense_means_contiguous && x.is_non_overlapping_and_dense();
  Tensor y = (as_contiguous ? x.as_strided({x.numel()}, {1}) : x).reshape(shape);
  TORCH_CHECK(v == falls_back_to_copy || y.is_alias_of(x), "the strides allow no such view");
  return y;
}
}  // namespace view

TORCH_LIBRARY_FRAGMENT(zoo, library) {
  max_pool::family.define(library, max_pool::run, max_pool::run);
  max_pool_backward::family.define(library, max_pool_backward::run<float>, max_pool_backward::run<double>);
  cat::family.define(library, cat::run);
  take_rows::family.define(library, take_rows::run, take_rows::run, take_rows::run, take_rows::meta);
  nonzero::family.define(library, nonzero::run<double>, nonzero::run<double>, nonzero::run<int64_t>);
  permute::family.define(library, permute::run, permute::run, permute::run);
  view::family.define(library, view::run, view::run, view::run);
}

}  // namespace
}  // namespace zoo
