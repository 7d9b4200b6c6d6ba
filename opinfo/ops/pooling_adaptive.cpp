// Adaptive pooling, and its gradients.
#include <cmath>

#include "opinfo/samples/pooling.h"
#include "opinfo/samples/thinning.h"
#include "opinfo/samples/windows.h"
#include "reference/pooling.h"

namespace crossref::inline opinfo::pooling_adaptive_ops {
namespace {

using namespace window;

struct Adaptive {
  Shape input;
  Shape output;

  [[nodiscard]] Adaptive in(int64_t dims) const { return {cut(input, dims), cut(output, dims)}; }
  [[nodiscard]] Arguments call(const Sampler& s) const {
    return {{"self", s.tensor(input)}, {"output_size", output}};
  }
  [[nodiscard]] std::string tag() const { return text("{}/to{}", label(input), label(output)); }
};

const Adaptive uneven = {{2, 5, 5, 7, 9}, {2, 3, 4}};
const Adaptive even = {{2, 3, 4, 6, 8}, {2, 3, 4}};
const Adaptive unbatched = {{3, 1, 6, 7}, {1, 4, 3}};
const Adaptive stacked = {{7, 3, 9, 11, 13}, {2, 2, 2}};

/// Pairs of input and output sizes. For some, a window bound that is computed in floating point falls on the
/// wrong side of an integer.
const std::vector<std::pair<int, int>> awkward_windows = {{7, 3},   {10, 6},  {14, 13},  {26, 22},
                                                          {33, 32}, {62, 14}, {129, 65}, {300, 257}};

Adaptive random_adaptive(Random& random, int64_t dims) {
  const Adaptive pool = {{random.between(1, 3), random.between(1, 9), random.between(2, 7),
                          random.between(2, 7), random.between(2, 12)},
                         {random.between(1, 4), random.between(1, 4), random.between(1, 6)}};
  return pool.in(dims);
}

void volume_windows(Sampler& s) {
  const auto add = [&](std::string_view kind, const std::vector<Adaptive>& list) {
    for (const Adaptive& pool : list) s.add(text("{}/{}", kind, pool.tag()), pool.call(s));
  };
  add("empty", {{{0, 3, 4, 5, 6}, {2, 2, 2}}});
  add("copy", {{{1, 1, 1, 1, 1}, {1, 1, 1}}, {{2, 3, 3, 4, 5}, {3, 4, 5}}});
  add("unbatched", {{{3, 4, 6, 8}, {2, 2, 2}}});
  add("global", {{{2, 17, 3, 4, 5}, {1, 1, 1}}});
  add("enlarge", {{{2, 3, 2, 3, 2}, {3, 5, 4}}, {{2, 3, 1, 7, 3}, {2, 3, 5}}});
  for (const auto& [in, out] : awkward_windows)
    add("window",
        {{{2, 2, 2, 1, in}, {1, 1, out}}, {{1, 3, 1, in, 2}, {1, out, 2}}, {{1, 3, in, 2, 1}, {out, 1, 1}}});
  add("many_channels", {{{1, 65537, 1, 1, 2}, {1, 1, 1}}});
  // The product of a coordinate and a size exceeds 2^31.
  add("many_planes", {{{1, 1, 65539, 1, 1}, {65537, 1, 1}}});
}

/// In one or two dimensions, where there are channels-last kernels.
void plane_windows(Sampler& s, int64_t dims) {
  const auto add = [&](std::string_view kind, const std::vector<Adaptive>& list) {
    for (const Adaptive& volume : list) {
      const Adaptive pool = volume.in(dims);
      s.add(text("{}/{}", kind, pool.tag()), pool.call(s));
      s.add(text("{}/{}/self:channels_last", kind, pool.tag()), all_channels_last(pool.call(s)));
    }
  };
  add("empty", {{{0, 3, 1, 5, 6}, {1, 2, 2}}, {{0, 3, 1, 5, 6}, {1, 1, 1}}});
  add("copy", {{{1, 1, 1, 1, 1}, {1, 1, 1}}, {{2, 3, 1, 4, 5}, {1, 4, 5}}});
  add("enlarge", {{{2, 3, 1, 3, 2}, {1, 5, 4}}});
  for (const int64_t size : {7, 8, 9, 16, 17, 33, 65})
    add("channels", {{{2, size, 1, 4, 5}, {1, 2, 3}}, {{2, size, 1, 7, 7}, {1, 1, 1}}});
  for (const auto& [in, out] : awkward_windows)
    add("window", {{{2, 2, 1, 2, in}, {1, 1, out}}, {{1, 3, 1, in, 2}, {1, out, 2}}});
  if (s.dtype() == DType::float32) add("many_planes", {{{1, 1, 1, 1, 65539}, {1, 1, 65537}}});
  drop_repeats(s);
}

void windows(Sampler& s, int64_t dims) {
  dims == 3 ? volume_windows(s) : plane_windows(s, dims);
  add_smallest(s, Adaptive{{2, 1, 2, 2, 3}, {1, 2, 2}}.in(dims).call(s));
}

void volume_samples(Sampler& s) {
  s.add("empty/output", Adaptive{{2, 3, 4, 5, 6}, {2, 0, 2}}.call(s));
  for (const Adaptive& pool : {uneven, unbatched}) s.layouts(pool.tag(), pool.call(s));
  using enum Values;
  s.values(uneven.tag(), uneven.call(s), {"self"});
  s.values(even.tag() + "/self:channels_last", all_channels_last(even.call(s)), {"self"},
           {negative, large_mean, ties, nan_body, inf_tail});
  const Adaptive large = {{2, 3, 16, 16, 17}, {2, 1, 2}};
  s.values(large.tag(), large.call(s), {"self"}, {positive, constant, ties, large_tail, nan_tail});
  // The sum overflows float16, but the mean does not.
  s.add("large_sum/" + large.tag(),
        large.call(s).with({{"self", s.tensor(large.input, fill::uniform(100, 200))}}));
}

void plane_samples(Sampler& s, int64_t dims) {
  const Adaptive empty = Adaptive{{2, 3, 1, 5, 6}, {1, 2, 0}}.in(dims);
  s.add("empty/" + empty.tag(), empty.call(s));
  s.add(text("empty/{}/self:channels_last", empty.tag()), all_channels_last(empty.call(s)));
  // ATen computes a global average pool with mean().
  for (const Adaptive& pool :
       {uneven.in(dims), unbatched.in(dims), Adaptive{{2, 9, 1, 3, 5}, {1, 1, 1}}.in(dims)}) {
    s.layouts(pool.tag(), pool.call(s));
    s.values(pool.tag(), pool.call(s), {"self"});
  }
  for (const int64_t width : {2, 1}) {
    const Adaptive pool = dims == 1 ? Adaptive{{2, 9, 1057}, {width}} : Adaptive{{2, 9, 32, 33}, {1, width}};
    mean_values(s, pool.tag(), pool.call(s));
    mean_values(s, pool.tag() + "/self:channels_last", all_channels_last(pool.call(s)));
  }
}

void forward_samples(Sampler& s, int64_t dims) {
  windows(s, dims);
  dims == 3 ? volume_samples(s) : plane_samples(s, dims);
  s.mixes(10, {"self"}, [&](Random& random) { return random_adaptive(random, dims).call(s); });
  s.past_2_31(stacked.in(dims).call(s), {"self"});
}

void max_samples(Sampler& s, int64_t dims) {
  forward_samples(s, dims);
  const Adaptive pool = uneven.in(dims);
  max_values(s, pool.tag(), pool.call(s));
  const Adaptive deep = Adaptive{{2, 19, 3, 4, 5}, {2, 3, 2}}.in(dims);
  max_values(s, deep.tag() + "/self:channels_last", all_channels_last(deep.call(s)));
  drop_repeats(s);
}

void invalid_adaptive(Sampler& s, int64_t dims) {
  s.add("rank_too_low", Adaptive{{4, 5, 6}, {2, 2, 2}}.in(dims).call(s));
  s.add(dims == 3 ? "empty_volume" : "empty_plane", Adaptive{{2, 3, 4, 5, 0}, {2, 2, 2}}.in(dims).call(s));
  s.add("negative_output_size", Adaptive{{2, 3, 4, 5, 6}, {2, 2, -1}}.in(dims).call(s));
}

/// Makes the backward call of a forward one.
using Backward = Arguments (*)(const Sampler& s, const Arguments& forward);

Arguments max_backward(const Sampler& s, const Arguments& forward) {
  const bool is_2d = forward.list("output_size").size() == 2;
  return with_indices(s, is_2d ? "aten::adaptive_max_pool2d" : "aten::adaptive_max_pool3d", forward);
}

Arguments avg_backward(const Sampler& s, const Arguments& forward) {
  const TensorSpec& self = forward.tensor("self");
  Shape sizes = self.sizes;
  const Shape output = forward.integers("output_size");
  std::copy(output.begin(), output.end(), sizes.end() - std::ssize(output));
  return {{"grad_output", s.tensor(sizes)}, {"self", self}};
}

void backward_samples(Sampler& s, int64_t dims, Backward backward) {
  const auto call = [&](const Adaptive& pool) { return backward(s, pool.in(dims).call(s)); };
  windows(s, dims);
  for (Sample& sample : s.samples()) sample.args = backward(s, sample.args);
  for (const Adaptive& pool : {uneven, unbatched}) s.layouts(pool.in(dims).tag(), call(pool));
  Arguments args = call(even);
  using enum Values;
  gradient_values(s, even.in(dims).tag(), args);
  s.values(even.in(dims).tag(), args, {"grad_output"}, {negative, tiny, wide});
  const Adaptive pool = uneven.in(dims);
  s.add(text("ties/{}/self", pool.tag()),
        backward(s, pool.call(s).with({{"self", s.tensor(pool.input, fill::integers(-1, 1))}})));
  const Adaptive enlarged = {{2, 9, 1, 1, 1}, dims == 3 ? Shape{8, 9, 10} : Shape{1, 24, 30}};
  args = call(enlarged);
  args.tensor("grad_output").fill = fill::uniform(0.5, 1);
  s.add("long_sum/" + enlarged.in(dims).tag(), args);
  s.mixes(10, {}, [&](Random& random) { return backward(s, random_adaptive(random, dims).call(s)); });
  std::vector<std::string> names = {"self", "grad_output"};
  if (args.has("indices")) names.emplace_back("indices");
  s.past_2_31(call(stacked), names);
}

void invalid_avg_backward(Sampler& s, int64_t dims) {
  const Arguments args = avg_backward(s, even.in(dims).call(s));
  TensorSpec grad = args.tensor("grad_output");
  grad.dtype = s.dtype() == DType::float64 ? DType::float32 : DType::float64;
  s.add("dtypes_differ", args.with({{"grad_output", grad}}));
  s.add("rank_too_low", avg_backward(s, Adaptive{{4, 5, 6}, {2, 2, 2}}.in(dims).call(s)));
  // The tensors are so small that a kernel that accepts them overruns only into the guard zone.
  s.add("gradient_has_more_channels", {{"grad_output", s.tensor(cut({2, 2, 1, 2, 2}, dims))},
                                       {"self", s.tensor(cut({2, 1, 2, 2, 3}, dims))}});
}

LayoutRule adaptive_layout(int64_t dims) {
  if (dims == 2) return layout::memory_format_of({"self"});
  return dims == 1 ? pool1d_layout : layout::contiguous;
}

OpInfo max_pool(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = in_dims(max_samples, dims),
      .invalid = in_dims(invalid_adaptive, dims),
      .reference = in_dims(reference::adaptive_max_pool, dims),
      .layout = adaptive_layout(dims),
      .accuracy = max_pool_accuracy(dims),
      .out = {out, {"out", "indices"}},
  };
}

/// The record of the internal op that backends implement, such as _adaptive_avg_pool2d.
OpInfo avg_kernel(const std::string& name, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = in_dims(forward_samples, dims),
      .invalid = in_dims(invalid_adaptive, dims),
      .reference = in_dims(reference::adaptive_avg_pool, dims),
      .layout = adaptive_layout(dims),
      .accuracy = {.reduces = in_dims(reference::pool_terms, dims)},
  };
}

OpInfo avg_pool(const std::string& name, const std::string& out, int64_t dims) {
  OpInfo op = avg_kernel(name, dims);
  op.out = {out};
  if (dims == 3) op.samples = small_samples(op.samples);
  op.implied = {{"output_size", [dims](const Arguments&) { return Value(Shape(dims, 1)); }}};
  return op;
}

constexpr const char* atomic = "GPU kernels add the gradients of overlapping windows atomically";

OpInfo max_pool_backward(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = [dims](Sampler& s) { backward_samples(s, dims, max_backward); },
      .invalid = [dims](Sampler& s) { invalid_gradients(s, max_backward(s, even.in(dims).call(s))); },
      .reference = in_dims(reference::adaptive_max_pool_backward, dims),
      .layout = adaptive_layout(dims),
      .accuracy = routed(dims),
      .out = into_grad_input(out),
      .nondeterministic = atomic,
      .on_gpu = {.accumulates_in_half = true},
  };
}

OpInfo avg_pool_backward(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = [dims](Sampler& s) { backward_samples(s, dims, avg_backward); },
      .invalid = in_dims(invalid_avg_backward, dims),
      .reference = in_dims(reference::adaptive_avg_pool_backward, dims),
      .layout = adaptive_layout(dims),
      .accuracy = {.reduces = in_dims(reference::avg_pool_backward_terms, dims),
                   .rounds_intermediate = window::adds_in_place},
      .out = into_grad_input(out),
      .nondeterministic = atomic,
      .on_gpu = {.accumulates_in_half = true},
  };
}

const bool registered = register_ops(
    window_forms(),
    {
        light_window_op(max_pool("aten::adaptive_max_pool1d", "", 1)),
        window_op(max_pool("aten::adaptive_max_pool2d", "aten::adaptive_max_pool2d.out", 2)),
        window_op(max_pool("aten::adaptive_max_pool3d", "aten::adaptive_max_pool3d.out", 3)),
        window_op(max_pool_backward("aten::adaptive_max_pool2d_backward",
                                    "aten::adaptive_max_pool2d_backward.grad_input", 2)),
        window_op(max_pool_backward("aten::adaptive_max_pool3d_backward",
                                    "aten::adaptive_max_pool3d_backward.grad_input", 3)),
        light_window_op(avg_pool("aten::adaptive_avg_pool1d", "", 1)),
        window_op(avg_pool("aten::adaptive_avg_pool2d", "aten::adaptive_avg_pool2d.out", 2)),
        light_window_op(avg_pool("aten::adaptive_avg_pool3d", "aten::adaptive_avg_pool3d.out", 3)),
        window_op(avg_kernel("aten::_adaptive_avg_pool2d", 2)),
        window_op(avg_kernel("aten::_adaptive_avg_pool3d", 3)),
        window_op(avg_pool_backward("aten::_adaptive_avg_pool2d_backward", "", 2)),
        window_op(avg_pool_backward("aten::_adaptive_avg_pool3d_backward",
                                    "aten::adaptive_avg_pool3d_backward.grad_input", 3)),
    });

}  // namespace
}  // namespace crossref::inline opinfo::pooling_adaptive_ops
