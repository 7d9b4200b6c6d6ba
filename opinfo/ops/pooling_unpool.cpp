// Max unpooling, which puts the maxima of a pool back in their positions.
#include "opinfo/samples/on_gpu.h"
#include "opinfo/samples/pooling.h"
#include "opinfo/samples/windows.h"
#include "reference/pooling.h"

namespace crossref::inline opinfo::pooling_unpool_ops {
namespace {

using namespace window;

const char* pool_op(int64_t dims) {
  return dims == 2 ? "aten::max_pool2d_with_indices" : "aten::max_pool3d_with_indices";
}

/// An unpooling call with arbitrary values, at the indices that this pool returns.
Arguments unpool(const Sampler& s, const Pool& pool) {
  const int64_t dims = std::ssize(pool.kernel);
  const TensorSpec indices = s.result_of(pool_op(dims), pool.call(s), 1);
  Arguments args = {{"self", s.tensor(indices.sizes)},
                    {"indices", indices},
                    {"output_size", Shape(pool.input.end() - dims, pool.input.end())}};
  if (dims == 2) return args;
  return args.with({{"stride", pool.stride}, {"padding", Shape(3, 0)}});
}

Pool tiles(const Shape& input, int64_t dims, const Shape& tile = {2, 2, 2}) {
  return Pool{input, tile, tile}.in(dims);
}

void unpool_samples(Sampler& s, int64_t dims) {
  const auto add = [&](std::string_view kind, const Pool& pool) {
    add_in_both_formats(s, text("{}/{}", kind, pool.tag()), unpool(s, pool));
  };
  add("empty", tiles({0, 3, 4, 6, 8}, dims));
  add("size", tiles({1, 1, 1, 1, 1}, dims, {1, 1, 1}));
  add("size", tiles({2, 3, 3, 4, 5}, dims, {3, 4, 5}));
  add("large_plane", tiles({1, 2, 1, 258, 257}, dims, {1, 8, 8}));
  for (const int64_t size : {7, 16, 33}) add("channels", tiles({2, size, 3, 4, 5}, dims));
  // Windows that share a maximum write it twice.
  const Pool overlapping = Pool{{2, 3, 4, 5, 6}, {3, 3, 3}, {1, 1, 1}}.in(dims);
  const TensorSpec maxima = s.result_of(pool_op(dims), overlapping.call(s), 0);
  add_in_both_formats(s, "ties/" + overlapping.tag(), unpool(s, overlapping).with({{"self", maxima}}));
  const Pool plain = tiles({2, 5, 4, 7, 9}, dims, {2, 3, 2});
  for (const Pool& pool : {plain, tiles({3, 4, 1, 12}, dims, {2, 1, 3})})
    s.layouts(pool.tag(), unpool(s, pool));
  add_smallest(s, unpool(s, tiles({2, 1, 2, 2, 4}, dims)));
  using enum Values;
  s.values(plain.tag(), unpool(s, plain), {"self"}, {negative, tiny, wide, nan_first, nan_tail, minus_inf});
  s.mixes(8, {"self"}, [&](Random& random) {
    const Shape input = {random.between(1, 3), random.between(1, 9), random.between(3, 5),
                         random.between(3, 7), random.between(3, 12)};
    return unpool(s, tiles(input, dims, {random.between(1, 3), random.between(1, 3), random.between(1, 3)}));
  });
}

void invalid_unpool(Sampler& s, int64_t dims) {
  const Arguments args = unpool(s, tiles({2, 3, 4, 6, 8}, dims));
  const auto add = [&](const char* name, DType dtype, int64_t shorter, int64_t last) {
    TensorSpec indices = {.dtype = dtype,
                          .sizes = args.tensor("self").sizes,
                          .fill = fill::constant(0.0).patched({.start = -1, .value = last})};
    indices.sizes.back() -= shorter;
    s.add(name, args.with({{"indices", indices}}));
  };
  add("index_too_large", DType::int64, 0, numel(args.integers("output_size")));
  add("index_negative", DType::int64, 0, -2);
  add("index_minus_one", DType::int64, 0, -1);
  add("indices_too_short", DType::int64, 1, 0);
  add("indices_not_int64", DType::int32, 0, 0);
  s.add("one_output_size", args.with({{"output_size", Shape{192}}}));
}

OpInfo max_unpool(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = in_dims(unpool_samples, dims),
      .invalid = in_dims(invalid_unpool, dims),
      .reference = in_dims(reference::max_unpool, dims),
      .layout = dims == 2 ? or_contiguous_on_gpu(layout::memory_format_of({"self"})) : layout::contiguous,
      .accuracy = {.exact = always},
      .out = {out},
      .derivative = {.by_convention = "each of several values for one place gets that place's gradient"},
      .on_gpu = {.refuses = unless_contiguous({"out"}),
                 .nondeterministic = "threads race to write a place that is named twice"},
  };
}

const bool registered =
    register_ops(window_forms(), {
                                     window_op(max_unpool("aten::max_unpool2d", "aten::max_unpool2d.out", 2)),
                                     window_op(max_unpool("aten::max_unpool3d", "aten::max_unpool3d.out", 3)),
                                 });

}  // namespace
}  // namespace crossref::inline opinfo::pooling_unpool_ops
