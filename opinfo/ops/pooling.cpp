// Pooling over fixed windows, and its gradients. opinfo/samples/pooling.cpp has the forward samples.
#include "reference/pooling.h"

#include <cmath>

#include "opinfo/samples/pooling.h"
#include "opinfo/samples/thinning.h"
#include "opinfo/samples/windows.h"

namespace crossref::inline opinfo::pooling_ops {
namespace {

using namespace window;

const Shape twos = {2, 2, 2};
const Pool tiled_pool = {{2, 19, 2, 6, 8}, twos, twos};
const Pool overlapping_pool = {{2, 5, 3, 7, 9}, {3, 3, 3}, twos, {1, 1, 1}};
const Pool unbatched_pool = {{3, 2, 1, 12}, {1, 1, 3}, {1, 1, 2}};
const Pool small_pool = {{2, 3, 4, 6, 8}, twos, twos};
const Pool stacked_pool = {{7, 3, 4, 31, 33}, {4, 4, 4}, {4, 4, 4}};

/// A pool in which every window contains the middle element of its channel.
Pool pyramid(int64_t dims) {
  const int64_t size = dims == 2 ? 25 : 9;
  return {cut({1, dims == 2 ? 9 : 4, size, size, size}, dims), Shape(dims, size), Shape(dims, 1),
          Shape(dims, size / 2)};
}

void max_forward_samples(Sampler& s, int64_t dims) {
  max_pool_samples(s, dims);
  // The dilated windows step over the whole input, so their gradients have no element to go to.
  const Pool straddling = Pool{{2, 3, 2, 2, 1}, {1, 1, 2}, {1, 1, 1}, {0, 0, 1}, {1, 1, 2}}.in(dims);
  s.add("layout/only_padding/contiguous", straddling.call(s));
}

Arguments max_backward(const Sampler& s, int64_t dims, const Arguments& forward) {
  const Arguments usual = {
      {"stride", Shape{}}, {"padding", Shape(dims, 0)}, {"dilation", Shape(dims, 1)}, {"ceil_mode", false}};
  const char* op = dims == 2 ? "aten::max_pool2d_with_indices" : "aten::max_pool3d_with_indices";
  return with_indices(s, op, forward).with(usual).with(forward);
}

Arguments avg_backward(const Sampler& s, int64_t dims, const Arguments& forward) {
  const char* op = dims == 2 ? "aten::avg_pool2d" : "aten::avg_pool3d";
  const Arguments usual = {{"grad_output", s.tensor(s.result_of(op, forward, 0).sizes)},
                           {"stride", Shape{}},
                           {"padding", Shape(dims, 0)},
                           {"ceil_mode", false},
                           {"count_include_pad", true},
                           {"divisor_override", none}};
  return usual.with(forward);
}

/// Puts each channel's maximum in its middle, so that all the gradients of a pyramid() pool add up there.
Arguments with_peaks(Arguments forward) {
  TensorSpec& self = forward.tensor("self");
  const int64_t channel_size = numel(Shape(self.sizes.begin() + 2, self.sizes.end()));
  self.fill = fill::normal().patched(
      {.start = channel_size / 2, .count = numel(self.sizes), .step = channel_size, .value = 9.0});
  return forward;
}

void add_long_sum(Sampler& s, const Pool& pool, Arguments args) {
  args.tensor("grad_output").fill = fill::uniform(0.5, 1);
  add_in_both_formats(s, "long_sum/" + pool.tag(), args);
}

void max_backward_samples(Sampler& s, int64_t dims) {
  const auto backward = [&](const Arguments& forward) { return max_backward(s, dims, forward); };
  max_pool_windows(s, dims);
  for (Sample& sample : s.samples()) sample.args = backward(sample.args);
  const Pool tiled = tiled_pool.in(dims);
  const Pool overlapping = overlapping_pool.in(dims);
  for (const Pool& pool : {tiled, overlapping, unbatched_pool.in(dims)})
    s.layouts(pool.tag(), backward(pool.call(s)));
  const Arguments args = backward(tiled.call(s));
  gradient_values(s, tiled.tag(), args);
  s.values(tiled.tag(), args, {"grad_output"}, {Values::negative, Values::tiny, Values::wide});
  // Only the saved index may decide where a gradient goes, however many elements equal the maximum.
  for (const auto& [kind, fill] :
       {std::pair("ties", fill::integers(-1, 1)),
        std::pair("special_values", fill::choice({double{NAN}, -HUGE_VAL, -HUGE_VAL, 1.0}))}) {
    const Arguments forward = overlapping.call(s).with({{"self", s.tensor(overlapping.input, fill)}});
    s.add(text("{}/{}/self", kind, overlapping.tag()), backward(forward));
  }
  const Pool plain = Pool{{1, 3, 1, 2, 4}, {1, 2, 2}, {1, 2, 2}}.in(dims);
  const TensorSpec last = {
      .dtype = DType::int64, .sizes = cut({1, 3, 1, 1, 2}, dims), .fill = fill::values({5.0, 7.0})};
  s.add("ties/last_index",
        backward(plain.call(s))
            .with({{"self", s.tensor(plain.input, fill::constant(1.0))}, {"indices", last}}));
  add_long_sum(s, pyramid(dims), backward(with_peaks(pyramid(dims).call(s))));
  s.mixes(12, {}, [&](Random& random) { return backward(random_max_pool(s, random, dims)); });
  s.past_2_31(backward(stacked_pool.in(dims).call(s)), {"self", "grad_output", "indices"});
}

void avg_backward_samples(Sampler& s, int64_t dims) {
  const auto backward = [&](const Arguments& forward) { return avg_backward(s, dims, forward); };
  avg_pool_windows(s, dims);
  for (Sample& sample : s.samples()) sample.args = backward(sample.args);
  const Pool overlapping = overlapping_pool.in(dims);
  for (const Pool& pool : {overlapping, unbatched_pool.in(dims)})
    s.layouts(pool.tag(), backward(pool.call(s)));
  const Arguments args = backward(overlapping.call(s));
  gradient_values(s, overlapping.tag(), args);
  s.values(overlapping.tag(), args, {"grad_output"},
           {Values::negative, Values::tiny, Values::huge, Values::wide, Values::large_mean});
  s.values(overlapping.tag() + "/self", args, {"self"}, {Values::nan_body});
  if (s.floating()) add_long_sum(s, pyramid(dims), backward(pyramid(dims).call(s)));
  s.mixes(12, {"grad_output"}, [&](Random& random) { return backward(random_avg_pool(s, random, dims)); });
  s.past_2_31(backward(stacked_pool.in(dims).call(s)), {"self", "grad_output"});
}

/// An unbatched 3-d input may be laid out as a batch of one.
Layout max_pool3d_layout(const LayoutQuestion& question) {
  const Array& self = question.args.tensor("self");
  if (self.rank() == 5) return layout::memory_format_of({"self"})(question);
  const Shape order = {0, 3, 2, 1};
  Layout allowed = layout::contiguous(question);
  if (same_strides(self.sizes, self.strides, strides_in_order(self.sizes, order)))
    allowed.strides.push_back(strides_in_order(question.sizes, order));
  return allowed;
}

LayoutRule max_layout(int64_t dims) {
  if (dims == 2) return layout::memory_format_of({"self"});
  return dims == 1 ? pool1d_layout : max_pool3d_layout;
}

LayoutRule avg_layout(int64_t dims) { return dims == 3 ? layout::contiguous : max_layout(dims); }

std::vector<DType> avg_types(int64_t dims) {
  std::vector<DType> types = floating_types();
  if (dims == 3) std::erase_if(types, is_half);
  types.push_back(DType::int64);
  return types;
}

Implied usual(std::string name, const Shape& list) {
  return {std::move(name), [list](const Arguments&) { return Value(list); }};
}

const Implied stride_of_kernel = {"stride",
                                  [](const Arguments& others) { return *others.find("kernel_size"); }};

/// The reason why a backward op is nondeterministic. Only the 3-d kernels use atomic adds.
std::string atomic_in(int64_t dims) {
  return dims == 3 ? "GPU kernels add the gradients of overlapping windows atomically" : "";
}

OpInfo max_pool_with_indices(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = numeric_types(),
      .samples = in_dims(max_forward_samples, dims),
      .invalid = in_dims(invalid_max_pool, dims),
      .reference = in_dims(reference::max_pool, dims),
      .layout = max_layout(dims),
      .accuracy = max_pool_accuracy(dims),
      .out = {out, {"out", "indices"}},
  };
}

OpInfo max_pool(const std::string& name, int64_t dims) {
  return {
      .name = name,
      .dtypes = dims == 1 ? floating_types() : numeric_types(),
      .samples = small_samples(in_dims(max_forward_samples, dims)),
      .invalid = in_dims(invalid_max_pool, dims),
      .reference =
          [dims](const Args& args) {
            return reference::outputs(std::move(reference::max_pool(args, dims)[0]));
          },
      .layout = max_layout(dims),
      .accuracy = {.exact = always},
  };
}

OpInfo max_pool_backward(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = in_dims(max_backward_samples, dims),
      .invalid =
          [dims](Sampler& s) { invalid_gradients(s, max_backward(s, dims, small_pool.in(dims).call(s))); },
      .reference = in_dims(reference::max_pool_backward, dims),
      .layout = max_layout(dims),
      .accuracy = routed(dims),
      .out = into_grad_input(out),
      .nondeterministic = atomic_in(dims),
      .implied = {usual("stride", {}), usual("padding", Shape(dims, 0)), usual("dilation", Shape(dims, 1))},
      .spelt_out = {stride_of_kernel},
      .on_gpu = {.accumulates_in_half = dims == 3},
  };
}

OpInfo avg_pool(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = avg_types(dims),
      .samples = in_dims(avg_pool_samples, dims),
      .invalid = in_dims(invalid_avg_pool, dims),
      .reference = in_dims(reference::avg_pool, dims),
      .layout = avg_layout(dims),
      .accuracy = {.reduces = in_dims(reference::pool_terms, dims)},
      .out = {out},
  };
}

OpInfo avg_pool_backward(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = avg_types(dims),
      .samples = in_dims(avg_backward_samples, dims),
      .invalid =
          [dims](Sampler& s) { invalid_gradients(s, avg_backward(s, dims, small_pool.in(dims).call(s))); },
      .reference = in_dims(reference::avg_pool_backward, dims),
      .layout = avg_layout(dims),
      .accuracy = {.reduces = in_dims(reference::avg_pool_backward_terms, dims),
                   .rounds_intermediate = window::adds_in_place},
      .out = into_grad_input(out),
      .nondeterministic = atomic_in(dims),
      .implied = {usual("stride", {}),
                  usual("padding", Shape(dims, 0)),
                  {"count_include_pad", [](const Arguments&) { return Value(true); }}},
      .spelt_out = {stride_of_kernel},
      .on_gpu = {.accumulates_in_half = dims == 3},
  };
}

const bool registered = register_ops(
    window_forms(),
    {
        light_window_op(max_pool_with_indices("aten::max_pool1d_with_indices", "", 1)),
        window_op(
            max_pool_with_indices("aten::max_pool2d_with_indices", "aten::max_pool2d_with_indices.out", 2)),
        window_op(
            max_pool_with_indices("aten::max_pool3d_with_indices", "aten::max_pool3d_with_indices.out", 3)),
        window_op(max_pool("aten::max_pool1d", 1)),
        window_op(max_pool("aten::max_pool2d", 2)),
        light_window_op(max_pool("aten::max_pool3d", 3)),
        window_op(max_pool_backward("aten::max_pool2d_with_indices_backward",
                                    "aten::max_pool2d_with_indices_backward.grad_input", 2)),
        window_op(max_pool_backward("aten::max_pool3d_with_indices_backward",
                                    "aten::max_pool3d_with_indices_backward.grad_input", 3)),
        light_window_op(avg_pool("aten::avg_pool1d", "", 1)),
        window_op(avg_pool("aten::avg_pool2d", "aten::avg_pool2d.out", 2)),
        window_op(avg_pool("aten::avg_pool3d", "aten::avg_pool3d.out", 3)),
        window_op(avg_pool_backward("aten::avg_pool2d_backward", "aten::avg_pool2d_backward.grad_input", 2)),
        window_op(avg_pool_backward("aten::avg_pool3d_backward", "aten::avg_pool3d_backward.grad_input", 3)),
    });

}  // namespace
}  // namespace crossref::inline opinfo::pooling_ops
