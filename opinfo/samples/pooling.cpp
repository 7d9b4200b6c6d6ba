#include "opinfo/samples/pooling.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/adapt.h"
#include "opinfo/samples/thinning.h"
#include "opinfo/samples/windows.h"
#include "reference/pooling.h"

namespace crossref::inline opinfo {

Pool Pool::in(int64_t dims) const {
  using window::cut;
  return {cut(input, dims),   cut(kernel, dims),   cut(stride, dims),
          cut(padding, dims), cut(dilation, dims), ceil_mode};
}

Arguments Pool::call(const Sampler& s) const {
  Arguments args = {{"self", s.tensor(input)}, {"kernel_size", kernel}};
  if (!stride.empty()) args.set("stride", stride);
  if (!padding.empty()) args.set("padding", padding);
  if (!dilation.empty()) args.set("dilation", dilation);
  if (ceil_mode) args.set("ceil_mode", true);
  return args;
}

std::string Pool::tag() const {
  std::string tag = text("{}/k{}", label(input), label(kernel));
  if (!stride.empty()) tag += "/s" + label(stride);
  if (!padding.empty()) tag += "/p" + label(padding);
  if (!dilation.empty()) tag += "/d" + label(dilation);
  return ceil_mode ? tag + "/ceil" : tag;
}

namespace window {
namespace {

using Pools = std::vector<Pool>;

Pools in(int64_t dims, Pools list) {
  for (Pool& pool : list) pool = pool.in(dims);
  return list;
}

void add(Sampler& s, int64_t dims, std::string_view kind, const Pools& list) {
  for (const Pool& pool : in(dims, list)) s.add(text("{}/{}", kind, pool.tag()), pool.call(s));
}

/// Each memory format has a kernel of its own.
void add_in_each_format(Sampler& s, int64_t dims, std::string_view kind, const Pools& list) {
  add(s, dims, kind, list);
  for (const Pool& pool : in(dims, list))
    s.add(text("{}/{}/self:channels_last", kind, pool.tag()), all_channels_last(pool.call(s)));
}

const Shape twos = {2, 2, 2};
const Shape ones = {1, 1, 1};

void pool_sizes(Sampler& s, int64_t dims) {
  add(s, dims, "empty", {{{0, 3, 4, 6, 8}, twos, twos}});
  add(s, dims, "unbatched", {{{3, 4, 8, 10}, twos, twos}, {{5, 3, 7, 9}, {2, 3, 2}, {1, 2, 1}, {0, 1, 1}}});
  add_in_each_format(s, dims, "size",
                     {{{1, 1, 1, 1, 1}, ones, ones},
                      {{2, 3, 3, 5, 7}, {3, 5, 7}, ones},
                      {{2, 3, 1, 1, 19}, {1, 1, 2}, {1, 1, 2}},
                      {{2, 3, 1, 19, 1}, {1, 3, 1}, {1, 2, 1}},
                      {{9, 2, 3, 7, 9}, twos, twos}});
  for (const int64_t size : {7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 129, 257}) {
    add(s, dims, "width", {{{2, 2, 2, 4, 2 * size + 1}, twos, twos}});
    add_in_each_format(s, dims, "channels", {{{2, size, 2, 4, 5}, twos, twos}});
  }
  // Indices past what 8 and 16 bits hold, in a channel and in a window.
  const Pools lines = {{{1, 2, 1, 1, 300}, {290}, {1}}, {{1, 2, 1, 1, 66000}, {64}, {64}}};
  const Pools planes = {{{1, 2, 1, 18, 19}, {1, 17, 17}, ones}, {{1, 2, 1, 258, 257}, {1, 8, 8}, {1, 8, 8}}};
  add_in_each_format(s, dims, "large_plane", dims == 1 ? lines : planes);
  if (dims != 2 && s.dtype() != DType::float32) return;
  add(s, dims, "many_batches", {{{65537, 1, 1, 1, 2}, {1, 1, 2}, {1, 1, 2}}});
  add(s, dims, "many_channels", {{{1, 65537, 1, 2, 1}, {1, 2, 1}, {1, 2, 1}}});
}

void spellings(Sampler& s, int64_t dims, const Shape& input) {
  const TensorSpec self = s.tensor(cut(input, dims));
  const Arguments square = {{"self", self}, {"kernel_size", Shape(dims, 2)}};
  const Shape kernel = cut({4, 3, 2}, dims);
  const Arguments oblong = {{"self", self}, {"kernel_size", kernel}};
  s.add("spelling/stride_omitted", square);
  s.add("spelling/stride_omitted/k" + label(kernel), oblong);
  s.add("spelling/stride_empty", square.with({{"stride", Shape{}}}));
  s.add("spelling/stride_empty/k" + label(kernel), oblong.with({{"stride", Shape{}}}));
  s.add("spelling/stride_of_one", square.with({{"stride", Shape{2}}}));
  s.add("spelling/stride_of_one/k" + label(kernel), oblong.with({{"stride", Shape{2}}}));
  s.add("spelling/stride_of_two", square.with({{"stride", Shape(dims, 2)}}));
  s.add("spelling/kernel_of_one", square.with({{"kernel_size", Shape{3}}, {"stride", Shape{}}}));
  s.add("spelling/defaults", square.with({{"stride", Shape{}},
                                          {"padding", Shape(dims, 0)},
                                          {"dilation", Shape(dims, 1)},
                                          {"ceil_mode", false}}));
  add(s, dims, "spelling/lists_of_one", {{input, {3}, {2}, {1}}, {input, {3}, {2}, {1}, {2}}});
}

void pool_arguments(Sampler& s, int64_t dims) {
  const Shape input = {2, 5, 5, 9, 11};
  spellings(s, dims, input);
  add_in_each_format(s, dims, "stride",
                     {{input, {2, 3, 3}, {3, 1, 1}},
                      {input, {3, 3, 3}, twos},
                      {input, {4, 2, 3}, {1, 3, 1}},
                      {input, twos, {3, 4, 5}}});
  add_in_each_format(s, dims, "padding",
                     {{input, {3, 3, 3}, twos, ones},
                      {input, {3, 2, 5}, twos, {1, 0, 2}},
                      {{2, 5, 3, 2, 1}, {2, 4, 3}, ones, {0, 2, 1}}});
  add_in_each_format(s, dims, "dilation",
                     {{input, twos, ones, {}, {3, 2, 2}}, {input, {2, 3, 2}, {3, 2, 1}, ones, {1, 2, 3}}});
  // In order: the last window overhangs the input, is not needed, would start in the padding, or is larger
  // than the input.
  add_in_each_format(s, dims, "ceil_mode",
                     {{input, twos, twos, {}, {}, true},
                      {input, {3, 3, 3}, twos, {}, {}, true},
                      {input, twos, twos, ones, {}, true},
                      {input, ones, {3, 3, 4}, {}, {}, true},
                      {{2, 5, 2, 2, 2}, {3, 3, 3}, twos, {}, {}, true},
                      {input, {2, 3, 2}, {3, 4, 3}, {0, 1, 0}, twos, true}});
}

bool undilated(Sample& sample) {
  const Shape dilation = sample.args.integers("dilation");
  sample.args = omitting(sample.args, {"dilation"});
  return std::ranges::count(dilation, 1) == std::ssize(dilation);
}

/// Divisors differ where a window has padding, and where it overhangs even that.
void divisors(Sampler& s, int64_t dims) {
  const Shape input = {2, 5, 4, 8, 11};
  for (const Pool& pool : in(dims, {{input, {3, 3, 3}, twos, ones},
                                    {input, {3, 3, 2}, twos, {}, {}, true},
                                    {input, {3, 3, 4}, {2, 2, 3}, ones, {}, true}})) {
    for (const auto& [kind, change] : {std::pair("with_padding", Arguments{{"count_include_pad", true}}),
                                       std::pair("without_padding", Arguments{{"count_include_pad", false}}),
                                       std::pair("override", Arguments{{"divisor_override", 5}}),
                                       std::pair("negative", Arguments{{"divisor_override", -3}})}) {
      if (dims == 1 && change.has("divisor_override")) continue;
      const Arguments args = pool.call(s).with(change);
      s.add(text("divisor/{}/{}", kind, pool.tag()), args);
      s.add(text("divisor/{}/{}/self:channels_last", kind, pool.tag()), all_channels_last(args));
    }
  }
  if (dims == 1) return;
  // Past float16's range, as is the size of a window of 256x256.
  const Pool tiled = Pool{{1, 35, 2, 2, 4}, twos, twos}.in(dims);
  add_in_both_formats(s, "divisor/large/" + tiled.tag(), tiled.call(s).with({{"divisor_override", 66000}}));
}

const Pool padded_pool = {{2, 19, 3, 5, 7}, {3, 3, 3}, twos, ones};
const Pool unbatched_pool = {{3, 4, 7, 6}, {2, 3, 2}, twos};

}  // namespace

Arguments random_max_pool(const Sampler& s, Random& random, int64_t dims) {
  Pool pool = {.input = {random.between(1, 3), random.between(1, 20)}};
  const bool dilated = random.between(0, 2) == 0;
  pool.ceil_mode = random.between(0, 2) == 0;
  for (int d = 0; d < dims; ++d) {
    pool.kernel.push_back(random.between(1, 3));
    pool.stride.push_back(random.between(1, 3));
    pool.padding.push_back(random.between(0, pool.kernel[d] / 2));
    if (dilated) pool.dilation.push_back(random.between(1, 2));
    pool.input.push_back(random.between(5, dims == 3 ? 6 : 11));
  }
  return pool.call(s);
}

Arguments random_avg_pool(const Sampler& s, Random& random, int64_t dims) {
  const Arguments args = omitting(random_max_pool(s, random, dims), {"dilation"});
  return args.with({{"count_include_pad", random.coin()}});
}

void max_pool_windows(Sampler& s, int64_t dims) {
  pool_sizes(s, dims);
  add_smallest(s, Pool{{2, 1, 2, 2, 4}, twos, twos}.in(dims).call(s));
  pool_arguments(s, dims);
  drop_repeats(s);
}

void avg_pool_windows(Sampler& s, int64_t dims) {
  small_samples(in_dims(max_pool_windows, dims), undilated)(s);
  divisors(s, dims);
}

void max_pool_samples(Sampler& s, int64_t dims) {
  max_pool_windows(s, dims);
  const Pool tiled = Pool{{2, 19, 2, 6, 8}, twos, twos}.in(dims);
  const Pool padded = padded_pool.in(dims);
  for (const Pool& pool :
       {tiled, unbatched_pool.in(dims), Pool{{2, 1, 1, 1, 12}, {1, 1, 3}, {1, 1, 2}}.in(dims)})
    s.layouts(pool.tag(), pool.call(s));
  max_values(s, tiled.tag(), tiled.call(s));
  max_values(s, padded.tag(), padded.call(s));
  max_values(s, padded.tag() + "/self:channels_last", all_channels_last(padded.call(s)));
  // Positions past the edge must not count as zero, and no index may point at them.
  const Shape odd = {2, 3, 5, 7, 9};
  for (const Pool& pool : in(dims, {{odd, twos, twos, {}, {}, true}, {odd, {3, 3, 3}, twos, ones, twos}}))
    s.values(pool.tag(), pool.call(s), {"self"}, {Values::negative, Values::zeros, Values::nan_tail});
  s.mixes(12, {"self"}, [&](Random& random) { return random_max_pool(s, random, dims); });
  s.past_2_31(Pool{{7, 3, 4, 31, 33}, {4, 4, 4}, {4, 4, 4}}.in(dims).call(s), {"self"});
}

void avg_pool_samples(Sampler& s, int64_t dims) {
  avg_pool_windows(s, dims);
  const Pool padded = padded_pool.in(dims);
  for (const Pool& pool : {padded, unbatched_pool.in(dims)}) s.layouts(pool.tag(), pool.call(s));
  s.values(padded.tag(), padded.call(s), {"self"});
  mean_values(s, padded.tag() + "/self:channels_last", all_channels_last(padded.call(s)));
  const Pool large =
      dims == 1 ? Pool{{2, 9, 1025}, {1024}, {1}} : Pool{{2, 9, 1, 32, 33}, {1, 32, 32}, ones}.in(dims);
  mean_values(s, large.tag(), large.call(s));
  mean_values(s, large.tag() + "/self:channels_last", all_channels_last(large.call(s)));
  s.mixes(12, {"self"}, [&](Random& random) { return random_avg_pool(s, random, dims); });
}

void invalid_max_pool(Sampler& s, int64_t dims) {
  const Shape input = {2, 3, 5, 6, 7};
  const auto add = [&](const char* name, const Pool& pool) { s.add(name, pool.in(dims).call(s)); };
  add("rank_too_low", {{5, 6, 7}, twos, twos});
  add("no_channels", {{2, 0, 5, 6, 7}, twos, twos});
  add("zero_kernel", {input, {2, 2, 0}, twos});
  add("kernel_too_large", {input, {2, 2, 9}, ones});
  add("zero_stride", {input, twos, {2, 2, 0}});
  add("padding_past_half_the_kernel", {input, {3, 3, 3}, ones, twos});
  add("negative_padding", {input, {3, 3, 3}, ones, {0, 0, -1}});
  add("zero_dilation", {input, twos, twos, {}, {1, 1, 0}});
}

void invalid_avg_pool(Sampler& s, int64_t dims) {
  small_samples(in_dims(invalid_max_pool, dims), undilated)(s);
  if (dims > 1)
    s.add("zero_divisor", Pool{{2, 3, 5, 6, 7}, twos, twos}.in(dims).call(s).with({{"divisor_override", 0}}));
}

void max_values(Sampler& s, const std::string& tag, const Arguments& args) {
  s.values(tag, args, {"self"});
  const auto add_filled = [&](std::string_view kind, const Fill& fill) {
    Arguments changed = args;
    changed.tensor("self").fill = fill;
    s.add(text("{}/{}", kind, tag), std::move(changed));
  };
  // No element is greater than the value that a kernel starts from.
  add_filled("lowest",
             fill::constant(s.floating() ? Number(-facts(s.dtype()).max) : facts(s.dtype()).lowest));
  if (!s.floating()) return;
  add_filled("special_values/all_minus_inf", fill::constant(-HUGE_VAL));
  add_filled("special_values/dense",
             fill::choice({double{NAN}, HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -1.0, 0.5, 2.0}));
  // Neighbours that a narrower type cannot tell apart.
  add_filled("near_ties", fill::uniform(1, 1 + std::ldexp(1.0, 5 - facts(s.dtype()).precision)));
}

void mean_values(Sampler& s, const std::string& tag, const Arguments& args) {
  using enum Values;
  s.values(tag, args, {"self"}, {positive, ties, large_tail, nan_tail, inf_body});
  // A large window's sum is past float16's range, but its mean is not.
  Arguments large = args;
  large.tensor("self").fill = fill::uniform(100, 200);
  s.add("large_sum/" + tag, large);
}

Arguments with_indices(const Sampler& s, const std::string& op, const Arguments& forward) {
  const TensorSpec indices = s.result_of(op, forward, 1);
  return {
      {"grad_output", summands(s, indices.sizes)}, {"self", forward.tensor("self")}, {"indices", indices}};
}

Accuracy max_pool_accuracy(int64_t dims) {
  const auto settle = [dims](const Args& args, const std::vector<Array>& got, Outputs& want) {
    reference::settle_max_pool(args, dims, got, want);
  };
  return {.exact = always, .choice = {"PyTorch does not say which of equal maxima an index names", settle}};
}

Accuracy routed(int64_t dims) {
  const auto terms = [=](const Args& args) { return reference::max_pool_backward_terms(args, dims); };
  return {.exact = [=](const Args& args) { return terms(args) == 1; },
          .reduces = terms,
          .rounds_intermediate = window::adds_in_place};
}

Layout pool1d_layout(const LayoutQuestion& question) {
  Layout allowed = layout::contiguous(question);
  const Array& self = question.args.tensor("self");
  if (self.rank() == 3 && suggests_channels_last_1d(self))
    allowed.strides.push_back(channels_last_strides(question.sizes));
  return allowed;
}

}  // namespace window
}  // namespace crossref::inline opinfo
