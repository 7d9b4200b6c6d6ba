// Pooling, and its gradients. opinfo/pools.cpp has the samples of fixed 2-d windows.
#include "reference/pooling.h"

#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/op_info.h"
#include "opinfo/pools.h"

namespace crossref {
namespace {

constexpr const char* max_pool2d = "aten::max_pool2d_with_indices";
constexpr const char* adaptive_max_pool3d = "aten::adaptive_max_pool3d";

/// Adds the incoming gradient and the saved indices to a forward call. In the half types the gradients have
/// exact sums, so that a narrow accumulator fails only the samples that are aimed at it.
Arguments with_gradient(const Sampler& s, const std::string& op, const Arguments& forward) {
  const TensorSpec indices = s.result_of(op, forward, 1);
  const Fill fill = is_half(s.dtype()) ? fill::integers(-15, 15, 0.125) : fill::normal();
  return {
      {"grad_output", s.tensor(indices.sizes, fill)}, {"self", forward.tensor("self")}, {"indices", indices}};
}

Arguments pool_backward(const Sampler& s, const Arguments& forward) {
  const Arguments usual = {
      {"stride", Shape{}}, {"padding", Shape{0, 0}}, {"dilation", Shape{1, 1}}, {"ceil_mode", false}};
  return with_gradient(s, max_pool2d, forward).with(usual).with(forward);
}

/// Every window holds the one peak of its channel, so all gradients add up there.
Arguments with_peaks(Arguments forward, int64_t channel_size) {
  TensorSpec& self = forward.tensor("self");
  self.fill = fill::normal().patched(
      {.start = channel_size / 2, .count = numel(self.sizes), .step = channel_size, .value = 9.0});
  return forward;
}

/// A gradient that is not finite must reach its own element and no other, as it would if multiplied by a
/// mask.
void gradient_values(Sampler& s, const std::string& tag, const Arguments& args) {
  using enum Values;
  const std::vector<Values> kinds = {ties, zeros, nan_body, nan_tail, inf_body, minus_inf};
  s.values(tag, args, {"grad_output"}, kinds);
  s.values(tag + "/channels_last", all_channels_last(args), {"grad_output"}, kinds);
}

void max_pool2d_backward_samples(Sampler& s) {
  max_pool2d_windows(s);
  for (Sample& sample : s.samples()) sample.args = pool_backward(s, sample.args);
  const Pool tiled = {{2, 19, 6, 8}, {2, 2}, {2, 2}};
  const Pool overlapping = {{2, 5, 7, 9}, {3, 3}, {2, 2}, {1, 1}};
  for (const Pool& pool : {tiled, overlapping, Pool{{3, 1, 12}, {1, 3}, {1, 2}}})
    s.layouts(pool.tag(), pool_backward(s, pool.call(s)));
  const Arguments args = pool_backward(s, tiled.call(s));
  gradient_values(s, tiled.tag(), args);
  s.values(tiled.tag(), args, {"grad_output"}, {Values::negative, Values::tiny, Values::wide});
  // Only the saved index may decide where a gradient goes, however many elements equal the maximum.
  for (const auto& [kind, fill] :
       {std::pair("ties", fill::integers(-1, 1)),
        std::pair("special_values", fill::choice({double{NAN}, -HUGE_VAL, -HUGE_VAL, 1.0}))}) {
    const Arguments forward = overlapping.call(s).with({{"self", s.tensor(overlapping.input, fill)}});
    s.add(text("{}/{}/self", kind, overlapping.tag()), pool_backward(s, forward));
  }
  const Pool plain = {{1, 3, 2, 4}, {2, 2}, {2, 2}};
  const TensorSpec last = {.dtype = DType::int64, .sizes = {1, 3, 1, 2}, .fill = fill::values({5.0, 7.0})};
  s.add("ties/last_index",
        pool_backward(s, plain.call(s))
            .with({{"self", s.tensor(plain.input, fill::constant(1.0))}, {"indices", last}}));
  const Pool pyramid = {{2, 9, 25, 25}, {25, 25}, {1, 1}, {12, 12}};
  Arguments long_sum = pool_backward(s, with_peaks(pyramid.call(s), 25 * 25));
  long_sum.tensor("grad_output").fill = fill::uniform(0.5, 1);
  s.add("long_sum/" + pyramid.tag(), long_sum);
  s.add(text("long_sum/{}/channels_last", pyramid.tag()), all_channels_last(long_sum));
  s.mixes(12, {}, [&](Random& random) { return pool_backward(s, random_pool(random).call(s)); });
  s.past_2_31(pool_backward(s, Pool{{7, 3, 31, 33}, {4, 4}, {4, 4}}.call(s)),
              {"self", "grad_output", "indices"});
}

void invalid_gradients(Sampler& s, const Arguments& args) {
  const auto add = [&](const char* name, const char* tensor, DType dtype, int64_t shorter) {
    TensorSpec changed = {.dtype = dtype, .sizes = args.tensor(tensor).sizes, .fill = fill::constant(0.0)};
    changed.sizes.back() -= shorter;
    s.add(name, args.with({{tensor, changed}}));
  };
  add("gradient_too_short", "grad_output", s.dtype(), 1);
  add("indices_too_short", "indices", DType::int64, 1);
  add("indices_not_int64", "indices", DType::float32, 0);
  add("dtypes_differ", "grad_output", s.dtype() == DType::float64 ? DType::float32 : DType::float64, 0);
}

struct Adaptive {
  Shape input;
  Shape output;

  [[nodiscard]] Arguments call(const Sampler& s) const {
    return {{"self", s.tensor(input)}, {"output_size", output}};
  }
  [[nodiscard]] std::string tag() const { return text("{}/to{}", label(input), label(output)); }
};

const Adaptive uneven = {{2, 5, 5, 7, 9}, {2, 3, 4}};
const Adaptive even = {{2, 3, 4, 6, 8}, {2, 3, 4}};
const Adaptive unbatched = {{3, 1, 6, 7}, {1, 4, 3}};

/// Input and output sizes. At some, a bound that is computed in floating point falls on the wrong side of a
/// whole number.
const std::vector<std::pair<int, int>> awkward_windows = {{7, 3},   {10, 6},  {14, 13},  {26, 22},
                                                          {33, 32}, {62, 14}, {129, 65}, {300, 257}};

Adaptive random_adaptive(Random& random) {
  return {{random.between(1, 3), random.between(1, 9), random.between(2, 7), random.between(2, 7),
           random.between(2, 12)},
          {random.between(1, 4), random.between(1, 4), random.between(1, 6)}};
}

void adaptive_windows(Sampler& s) {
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
  // A coordinate times a size passes 2^31.
  add("many_planes", {{{1, 1, 65539, 1, 1}, {65537, 1, 1}}});
}

void adaptive_samples(Sampler& s) {
  adaptive_windows(s);
  s.add("empty/output", Adaptive{{2, 3, 4, 5, 6}, {2, 0, 2}}.call(s));
  for (const Adaptive& pool : {uneven, unbatched}) s.layouts(pool.tag(), pool.call(s));
  using enum Values;
  s.values(uneven.tag(), uneven.call(s), {"self"});
  s.values(even.tag() + "/self:channels_last", all_channels_last(even.call(s)), {"self"},
           {negative, large_mean, ties, nan_body, inf_tail});
  const Adaptive large = {{2, 3, 16, 16, 17}, {2, 1, 2}};
  s.values(large.tag(), large.call(s), {"self"}, {positive, constant, ties, large_tail, nan_tail});
  // The sum is past float16's range, but the mean is not.
  s.add("large_sum/" + large.tag(),
        large.call(s).with({{"self", s.tensor(large.input, fill::uniform(100, 200))}}));
  s.mixes(10, {"self"}, [&](Random& random) { return random_adaptive(random).call(s); });
  s.past_2_31(Adaptive{{7, 3, 9, 11, 13}, {2, 2, 2}}.call(s), {"self"});
}

void adaptive_max_samples(Sampler& s) {
  adaptive_samples(s);
  s.add("special_values/all_minus_inf/" + uneven.tag(),
        uneven.call(s).with({{"self", s.tensor(uneven.input, fill::constant(-HUGE_VAL))}}));
}

void invalid_adaptive(Sampler& s) {
  s.add("rank_too_low", Adaptive{{4, 5, 6}, {2, 2, 2}}.call(s));
  s.add("empty_volume", Adaptive{{2, 3, 4, 0, 6}, {2, 2, 2}}.call(s));
  s.add("negative_output_size", Adaptive{{2, 3, 4, 5, 6}, {2, -1, 2}}.call(s));
}

void adaptive_2d_samples(Sampler& s) {
  const auto add = [&](std::string_view kind, const std::vector<Adaptive>& list) {
    for (const Adaptive& pool : list) {
      s.add(text("{}/{}", kind, pool.tag()), pool.call(s));
      s.add(text("{}/{}/self:channels_last", kind, pool.tag()), all_channels_last(pool.call(s)));
    }
  };
  add("empty", {{{0, 3, 5, 6}, {2, 2}}, {{0, 3, 5, 6}, {1, 1}}, {{2, 3, 5, 6}, {2, 0}}});
  add("copy", {{{1, 1, 1, 1}, {1, 1}}, {{2, 3, 4, 5}, {4, 5}}});
  add("enlarge", {{{2, 3, 3, 2}, {5, 4}}});
  for (const int64_t size : {7, 8, 9, 16, 17, 33, 65})
    add("channels", {{{2, size, 4, 5}, {2, 3}}, {{2, size, 7, 7}, {1, 1}}});
  for (const auto& [in, out] : awkward_windows)
    add("window", {{{2, 2, 2, in}, {1, out}}, {{1, 3, in, 2}, {out, 2}}});
  // ATen leaves a global pool to mean.
  for (const Adaptive& pool : {Adaptive{{2, 5, 7, 9}, {3, 4}}, {{3, 6, 7}, {4, 3}}, {{2, 9, 3, 5}, {1, 1}}}) {
    s.layouts(pool.tag(), pool.call(s));
    s.values(pool.tag(), pool.call(s), {"self"});
  }
  for (const Adaptive& pool : {Adaptive{{2, 9, 32, 33}, {1, 2}}, {{2, 9, 32, 33}, {1, 1}}}) {
    mean_values(s, pool.tag(), pool.call(s));
    mean_values(s, pool.tag() + "/self:channels_last", all_channels_last(pool.call(s)));
  }
  s.mixes(10, {"self"}, [&](Random& random) {
    Adaptive pool = random_adaptive(random);
    pool.input.erase(pool.input.begin() + 2);
    pool.output.erase(pool.output.begin());
    return pool.call(s);
  });
}

void invalid_adaptive_2d(Sampler& s) {
  s.add("rank_too_low", Adaptive{{5, 6}, {2, 2}}.call(s));
  s.add("empty_plane", Adaptive{{2, 3, 0, 6}, {2, 2}}.call(s));
  s.add("negative_output_size", Adaptive{{2, 3, 5, 6}, {-1, 2}}.call(s));
}

Arguments adaptive_backward(const Sampler& s, const Adaptive& pool) {
  return with_gradient(s, adaptive_max_pool3d, pool.call(s));
}

void adaptive_backward_samples(Sampler& s) {
  adaptive_windows(s);
  for (Sample& sample : s.samples()) sample.args = with_gradient(s, adaptive_max_pool3d, sample.args);
  for (const Adaptive& pool : {uneven, unbatched}) s.layouts(pool.tag(), adaptive_backward(s, pool));
  Arguments args = adaptive_backward(s, even);
  using enum Values;
  s.values(even.tag(), args, {"grad_output"}, {negative, tiny, wide, zeros, nan_body, nan_tail, inf_body});
  const Arguments tied = uneven.call(s).with({{"self", s.tensor(uneven.input, fill::integers(-1, 1))}});
  s.add(text("ties/{}/self", uneven.tag()), with_gradient(s, adaptive_max_pool3d, tied));
  const Adaptive enlarged = {{2, 9, 1, 1, 1}, {8, 9, 10}};
  args = adaptive_backward(s, enlarged);
  args.tensor("grad_output").fill = fill::uniform(0.5, 1);
  s.add("long_sum/" + enlarged.tag(), args);
  s.mixes(10, {}, [&](Random& random) { return adaptive_backward(s, random_adaptive(random)); });
  s.past_2_31(adaptive_backward(s, {{7, 3, 9, 11, 13}, {2, 2, 2}}), {"self", "grad_output", "indices"});
}

/// Where no two windows name one element, the gradients are only copied.
Accuracy routed(int64_t spatial_dims) {
  const auto terms = [=](const Args& args) { return reference::max_pool_backward_terms(args, spatial_dims); };
  return {.exact = [=](const Args& args) { return terms(args) == 1; }, .reduces = terms};
}

Implied usual(std::string name, const Shape& list) {
  return {std::move(name), [list](const Arguments&) { return Value(list); }};
}

const bool registered = register_ops({
    {
        .name = max_pool2d,
        .dtypes = numeric_types(),
        .samples = max_pool2d_samples,
        .invalid = invalid_max_pool2d,
        .reference = reference::max_pool2d,
        .layout = layout::memory_format_of({"self"}),
        .accuracy = max_pool2d_accuracy(),
    },
    {
        .name = "aten::max_pool2d_with_indices_backward",
        .dtypes = floating_types(),
        .samples = max_pool2d_backward_samples,
        .invalid =
            [](Sampler& s) {
              invalid_gradients(s, pool_backward(s, Pool{{2, 3, 6, 8}, {2, 2}, {2, 2}}.call(s)));
            },
        .reference = reference::max_pool2d_backward,
        .layout = layout::memory_format_of({"self"}),
        .accuracy = routed(2),
        .implied = {usual("stride", {}), usual("padding", {0, 0}), usual("dilation", {1, 1})},
        .spelt_out = {{"stride", [](const Arguments& others) { return *others.find("kernel_size"); }}},
    },
    {
        .name = "aten::max_pool2d",
        .dtypes = numeric_types(),
        .samples = small_samples(max_pool2d_samples),
        .invalid = invalid_max_pool2d,
        .reference =
            [](const Args& args) { return reference::outputs(std::move(reference::max_pool2d(args)[0])); },
        .layout = layout::memory_format_of({"self"}),
        .accuracy = {.exact = always},
    },
    {
        .name = "aten::avg_pool2d",
        .dtypes = floating_types(),
        .samples = avg_pool2d_samples,
        .invalid = invalid_avg_pool2d,
        .reference = reference::avg_pool2d,
        .layout = layout::memory_format_of({"self"}),
        .accuracy = {.reduces = reference::pool2d_terms},
    },
    {
        .name = "aten::adaptive_avg_pool2d",
        .dtypes = floating_types(),
        .samples = adaptive_2d_samples,
        .invalid = invalid_adaptive_2d,
        .reference = reference::adaptive_avg_pool2d,
        .layout = layout::memory_format_of({"self"}),
        .accuracy = {.reduces = reference::adaptive_pool2d_terms},
        .implied = {usual("output_size", {1, 1})},
    },
    {
        .name = "aten::_adaptive_avg_pool3d",
        .dtypes = floating_types(),
        .samples = adaptive_samples,
        .invalid = invalid_adaptive,
        .reference = reference::adaptive_avg_pool3d,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::adaptive_pool3d_terms},
    },
    {
        .name = adaptive_max_pool3d,
        .dtypes = floating_types(),
        .samples = adaptive_max_samples,
        .invalid = invalid_adaptive,
        .reference = reference::adaptive_max_pool3d,
        .layout = layout::contiguous,
        .accuracy = {.exact = always,
                     .choice = {"PyTorch does not say which of equal maxima an index names",
                                reference::settle_adaptive_max_pool3d}},
    },
    {
        .name = "aten::adaptive_max_pool3d_backward",
        .dtypes = floating_types(),
        .samples = adaptive_backward_samples,
        .invalid = [](Sampler& s) { invalid_gradients(s, adaptive_backward(s, even)); },
        .reference = reference::adaptive_max_pool3d_backward,
        .layout = layout::contiguous,
        .accuracy = routed(3),
        .nondeterministic = "GPU kernels add the gradients of overlapping windows atomically",
    },
});

}  // namespace
}  // namespace crossref
