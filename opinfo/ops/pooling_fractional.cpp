// Fractional max pooling, whose windows `random_samples` spreads unevenly, and its gradients.
#include <cmath>

#include "opinfo/samples/adapt.h"
#include "opinfo/samples/pooling.h"
#include "opinfo/samples/windows.h"
#include "reference/pooling.h"

namespace crossref::inline opinfo::pooling_fractional_ops {
namespace {

using namespace window;

/// Unless a sample says otherwise, the average distance between windows and the random samples are multiples
/// of 1/4, so that every dtype computes the same window starts.
struct Fractional {
  Shape input;
  Shape kernel;
  Shape output;

  [[nodiscard]] Fractional in(int64_t dims) const {
    return {cut(input, dims), cut(kernel, dims), cut(output, dims)};
  }
  [[nodiscard]] Arguments call(const Sampler& s) const {
    const int64_t dims = std::ssize(kernel);
    const bool batched = std::ssize(input) == dims + 2;
    return {{"self", s.tensor(input)},
            {"kernel_size", kernel},
            {"output_size", output},
            {"random_samples",
             s.tensor({batched ? input[0] : 1, input[batched ? 1 : 0], dims}, fill::integers(0, 3, 0.25))}};
  }
  [[nodiscard]] std::string tag() const {
    return text("{}/k{}/to{}", label(input), label(kernel), label(output));
  }
};

const Fractional plain = {{2, 5, 5, 8, 9}, {2, 3, 2}, {3, 3, 5}};
const Fractional unbatched = {{3, 4, 5, 7}, {2, 2, 2}, {2, 3, 3}};

void windows(Sampler& s, int64_t dims) {
  const auto add = [&](std::string_view kind, const Fractional& pool) {
    s.add(text("{}/{}", kind, pool.in(dims).tag()), pool.in(dims).call(s));
  };
  add("empty", {{0, 3, 4, 5, 7}, {2, 2, 2}, {2, 3, 3}});
  add("size", {{1, 1, 2, 2, 2}, {1, 1, 1}, {1, 1, 1}});
  add("size", {{2, 3, 4, 5, 6}, {3, 3, 4}, {1, 1, 1}});
  add("size", {{2, 3, 3, 4, 22}, {1, 2, 2}, {2, 2, 9}});
  add("channels", {{3, 33, 3, 4, 5}, {1, 2, 2}, {2, 2, 3}});
  add_smallest(s, Fractional{{2, 1, 2, 3, 4}, {1, 1, 2}, {1, 2, 2}}.in(dims).call(s));
  if (is_half(s.dtype())) return;
  const Fractional awkward = Fractional{{2, 3, 9, 12, 41}, {2, 3, 2}, {4, 8, 24}}.in(dims);
  Arguments args = awkward.call(s);
  args.tensor("random_samples").fill = fill::choice({0.0317, 0.2719, 0.5773, 0.9511});
  s.add("window/" + awkward.tag(), args);
}

void forward_samples(Sampler& s, int64_t dims) {
  windows(s, dims);
  for (const Fractional& pool : {plain.in(dims), unbatched.in(dims)}) s.layouts(pool.tag(), pool.call(s));
  max_values(s, plain.in(dims).tag(), plain.in(dims).call(s));
  s.mixes(6, {"self"}, [&](Random& random) {
    Fractional pool = {.input = {random.between(1, 3), random.between(1, 9)}};
    for (int64_t d = 0; d < dims; ++d) {
      pool.kernel.push_back(random.between(1, 3));
      pool.output.push_back(random.pick({1, 2, 3, 5}));
      pool.input.push_back(pool.kernel[d] + pool.output[d] + random.between(0, 3));
    }
    return pool.call(s);
  });
}

void invalid_fractional(Sampler& s, int64_t dims) {
  const Arguments args = plain.in(dims).call(s);
  s.add("rank_too_low", args.with({{"self", s.tensor(Shape(dims, 9))}}));
  s.add("output_too_large", args.with({{"output_size", Shape(dims, 9)}}));
  s.add("zero_kernel", args.with({{"kernel_size", Shape(dims, 0)}}));
  s.add("too_few_draws", args.with({{"random_samples", s.tensor({1, 5, dims}, fill::constant(0.5))}}));
}

Arguments backward(const Sampler& s, int64_t dims, const Arguments& forward) {
  return with_indices(s, dims == 2 ? "aten::fractional_max_pool2d" : "aten::fractional_max_pool3d", forward)
      .with(omitting(forward, {"random_samples"}));
}

void backward_samples(Sampler& s, int64_t dims) {
  windows(s, dims);
  for (Sample& sample : s.samples()) sample.args = backward(s, dims, sample.args);
  for (const Fractional& pool : {plain.in(dims), unbatched.in(dims)})
    s.layouts(pool.tag(), backward(s, dims, pool.call(s)));
  gradient_values(s, plain.in(dims).tag(), backward(s, dims, plain.in(dims).call(s)));
}

OpInfo pool_record(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = in_dims(forward_samples, dims),
      .invalid = in_dims(invalid_fractional, dims),
      .reference = in_dims(reference::fractional_max_pool, dims),
      .layout = layout::contiguous,
      .accuracy = max_pool_accuracy(dims),
      .out = {out, {"output", "indices"}},
      .derivative = {.fixed = {"random_samples"}},
  };
}

OpInfo backward_record(const std::string& name, const std::string& out, int64_t dims) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = in_dims(backward_samples, dims),
      .invalid = [dims](Sampler& s) { invalid_gradients(s, backward(s, dims, plain.in(dims).call(s))); },
      .reference = in_dims(reference::fractional_max_pool_backward, dims),
      .layout = layout::contiguous,
      .accuracy = routed(dims),
      .out = into_grad_input(out),
      .nondeterministic = "GPU kernels add the gradients of overlapping windows atomically",
      .on_gpu = {.accumulates_in_half = true},
  };
}

const bool registered = register_ops(
    window_forms(),
    {
        window_op(pool_record("aten::fractional_max_pool2d", "aten::fractional_max_pool2d.output", 2)),
        window_op(pool_record("aten::fractional_max_pool3d", "aten::fractional_max_pool3d.output", 3)),
        window_op(backward_record("aten::fractional_max_pool2d_backward",
                                  "aten::fractional_max_pool2d_backward.grad_input", 2)),
        window_op(backward_record("aten::fractional_max_pool3d_backward",
                                  "aten::fractional_max_pool3d_backward.grad_input", 3)),
    });

}  // namespace
}  // namespace crossref::inline opinfo::pooling_fractional_ops
