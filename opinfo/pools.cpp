#include "opinfo/pools.h"

#include <cmath>

#include "opinfo/forms.h"
#include "reference/pooling.h"

namespace crossref {
namespace {

using List = std::vector<Pool>;

void add(Sampler& s, std::string_view kind, const List& list) {
  for (const Pool& pool : list) s.add(text("{}/{}", kind, pool.tag()), pool.call(s));
}

/// Each memory format has a kernel of its own.
void add_in_each_format(Sampler& s, std::string_view kind, const List& list) {
  add(s, kind, list);
  for (const Pool& pool : list)
    s.add(text("{}/{}/self:channels_last", kind, pool.tag()), all_channels_last(pool.call(s)));
}

void sizes(Sampler& s) {
  add(s, "empty", {{{0, 3, 6, 8}, {2, 2}, {2, 2}}});
  add(s, "unbatched", {{{3, 8, 10}, {2, 2}, {2, 2}}, {{5, 7, 9}, {3, 2}, {2, 1}, {1, 1}}});
  add_in_each_format(s, "size",
                     {{{1, 1, 1, 1}, {1, 1}, {1, 1}},
                      {{2, 3, 5, 7}, {5, 7}, {1, 1}},
                      {{2, 3, 1, 19}, {1, 2}, {1, 2}},
                      {{2, 3, 19, 1}, {3, 1}, {2, 1}},
                      {{9, 2, 7, 9}, {2, 2}, {2, 2}}});
  for (const int64_t size : {7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 129, 257}) {
    add(s, "width", {{{2, 2, 4, 2 * size + 1}, {2, 2}, {2, 2}}});
    add_in_each_format(s, "channels", {{{2, size, 4, 5}, {2, 2}, {2, 2}}});
  }
  // Indices past what 8 and 16 bits hold, in a channel and in a window.
  add_in_each_format(s, "large_plane",
                     {{{1, 2, 18, 19}, {17, 17}, {1, 1}}, {{1, 2, 258, 257}, {8, 8}, {8, 8}}});
  add(s, "many_batches", {{{65537, 1, 1, 2}, {1, 2}, {1, 2}}});
  add(s, "many_channels", {{{1, 65537, 2, 1}, {2, 1}, {2, 1}}});
}

void arguments(Sampler& s) {
  const Shape input = {2, 5, 9, 11};
  const TensorSpec self = s.tensor(input);
  const Arguments square = {{"self", self}, {"kernel_size", Shape{2, 2}}};
  const Arguments oblong = {{"self", self}, {"kernel_size", Shape{3, 2}}};
  s.add("spelling/stride_omitted", square);
  s.add("spelling/stride_omitted/k3x2", oblong);
  s.add("spelling/stride_empty", square.with({{"stride", Shape{}}}));
  s.add("spelling/stride_empty/k3x2", oblong.with({{"stride", Shape{}}}));
  s.add("spelling/stride_of_one", square.with({{"stride", Shape{2}}}));
  s.add("spelling/stride_of_one/k3x2", oblong.with({{"stride", Shape{2}}}));
  s.add("spelling/stride_of_two", square.with({{"stride", Shape{2, 2}}}));
  s.add("spelling/kernel_of_one", square.with({{"kernel_size", Shape{3}}, {"stride", Shape{}}}));
  s.add(
      "spelling/defaults",
      square.with(
          {{"stride", Shape{}}, {"padding", Shape{0, 0}}, {"dilation", Shape{1, 1}}, {"ceil_mode", false}}));
  add(s, "spelling/lists_of_one", {{input, {3}, {2}, {1}}, {input, {3}, {2}, {1}, {2}}});
  add_in_each_format(
      s, "stride",
      {{input, {3, 3}, {1, 1}}, {input, {3, 3}, {2, 2}}, {input, {2, 3}, {3, 1}}, {input, {2, 2}, {4, 5}}});
  add_in_each_format(s, "padding",
                     {{input, {3, 3}, {2, 2}, {1, 1}},
                      {input, {2, 5}, {2, 2}, {0, 2}},
                      {{2, 5, 2, 1}, {4, 3}, {1, 1}, {2, 1}}});
  add_in_each_format(s, "dilation",
                     {{input, {2, 2}, {1, 1}, {}, {2, 2}}, {input, {3, 2}, {2, 1}, {1, 1}, {2, 3}}});
  // The last window overhangs; is not needed; would start in the padding; is larger than the input.
  add_in_each_format(s, "ceil_mode",
                     {{input, {2, 2}, {2, 2}, {}, {}, true},
                      {input, {3, 3}, {2, 2}, {}, {}, true},
                      {input, {2, 2}, {2, 2}, {1, 1}, {}, true},
                      {input, {1, 1}, {3, 4}, {}, {}, true},
                      {{2, 5, 2, 2}, {3, 3}, {2, 2}, {}, {}, true},
                      {input, {3, 2}, {4, 3}, {1, 0}, {2, 2}, true}});
}

void values(Sampler& s, const std::string& tag, const Arguments& args) {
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

bool undilated(Sample& sample) {
  const Shape dilation = sample.args.integers("dilation");
  sample.args = omitting(sample.args, {"dilation"});
  return dilation.empty() || dilation == Shape{1, 1};
}

/// Divisors differ where a window has padding, and where it overhangs even that.
void divisors(Sampler& s) {
  const Shape input = {2, 5, 8, 11};
  for (const Pool& pool : List{{input, {3, 3}, {2, 2}, {1, 1}},
                               {input, {3, 2}, {2, 2}, {}, {}, true},
                               {input, {3, 4}, {2, 3}, {1, 1}, {}, true}}) {
    for (const auto& [kind, change] : {std::pair("with_padding", Arguments{{"count_include_pad", true}}),
                                       std::pair("without_padding", Arguments{{"count_include_pad", false}}),
                                       std::pair("override", Arguments{{"divisor_override", 5}})}) {
      const Arguments args = pool.call(s).with(change);
      s.add(text("divisor/{}/{}", kind, pool.tag()), args);
      s.add(text("divisor/{}/{}/self:channels_last", kind, pool.tag()), all_channels_last(args));
    }
  }
}

}  // namespace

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

Arguments all_channels_last(Arguments args) {
  args.for_each_tensor([](const std::string&, TensorSpec& t) { t.strides = channels_last_strides(t.sizes); });
  return args;
}

Pool random_pool(Random& random) {
  Pool pool = {.input = {random.between(1, 3), random.between(1, 20)}};
  const bool dilated = random.between(0, 2) == 0;
  pool.ceil_mode = random.between(0, 2) == 0;
  for (int d = 0; d < 2; ++d) {
    pool.kernel.push_back(random.between(1, 3));
    pool.stride.push_back(random.between(1, 3));
    pool.padding.push_back(random.between(0, pool.kernel[d] / 2));
    if (dilated) pool.dilation.push_back(random.between(1, 2));
    pool.input.push_back(random.between(5, 11));
  }
  return pool;
}

void max_pool2d_windows(Sampler& s) {
  sizes(s);
  arguments(s);
}

void max_pool2d_samples(Sampler& s) {
  max_pool2d_windows(s);
  const Pool tiled = {{2, 19, 6, 8}, {2, 2}, {2, 2}};
  const Pool padded = {{2, 19, 5, 7}, {3, 3}, {2, 2}, {1, 1}};
  for (const Pool& pool : List{tiled, {{3, 7, 6}, {3, 2}, {2, 2}}, {{2, 1, 1, 12}, {1, 3}, {1, 2}}})
    s.layouts(pool.tag(), pool.call(s));
  values(s, tiled.tag(), tiled.call(s));
  values(s, padded.tag(), padded.call(s));
  values(s, padded.tag() + "/self:channels_last", all_channels_last(padded.call(s)));
  // What lies past the edge must not count as zero, nor be named by an index.
  for (const Pool& pool :
       List{{{2, 3, 7, 9}, {2, 2}, {2, 2}, {}, {}, true}, {{2, 3, 7, 9}, {3, 3}, {2, 2}, {1, 1}, {2, 2}}})
    s.values(pool.tag(), pool.call(s), {"self"}, {Values::negative, Values::zeros, Values::nan_tail});
  s.mixes(12, {"self"}, [&](Random& random) { return random_pool(random).call(s); });
  s.past_2_31(Pool{{7, 3, 31, 33}, {4, 4}, {4, 4}}.call(s), {"self"});
}

void invalid_max_pool2d(Sampler& s) {
  const Shape input = {2, 3, 6, 7};
  s.add("rank_too_low", Pool{{6, 7}, {2, 2}, {2, 2}}.call(s));
  s.add("no_channels", Pool{{2, 0, 6, 7}, {2, 2}, {2, 2}}.call(s));
  s.add("zero_kernel", Pool{input, {2, 0}, {2, 2}}.call(s));
  s.add("kernel_too_large", Pool{input, {8, 2}, {1, 1}}.call(s));
  s.add("zero_stride", Pool{input, {2, 2}, {0, 2}}.call(s));
  s.add("padding_past_half_the_kernel", Pool{input, {3, 3}, {1, 1}, {2, 2}}.call(s));
  s.add("negative_padding", Pool{input, {3, 3}, {1, 1}, {-1, 0}}.call(s));
  s.add("zero_dilation", Pool{input, {2, 2}, {2, 2}, {}, {1, 0}}.call(s));
}

void avg_pool2d_samples(Sampler& s) {
  small_samples(max_pool2d_windows, undilated)(s);
  divisors(s);
  const Pool padded = {{2, 19, 5, 7}, {3, 3}, {2, 2}, {1, 1}};
  for (const Pool& pool : List{padded, {{3, 7, 6}, {3, 2}, {2, 2}}}) s.layouts(pool.tag(), pool.call(s));
  s.values(padded.tag(), padded.call(s), {"self"});
  mean_values(s, padded.tag() + "/self:channels_last", all_channels_last(padded.call(s)));
  const Pool large = {{2, 9, 32, 33}, {32, 32}, {1, 1}};
  mean_values(s, large.tag(), large.call(s));
  mean_values(s, large.tag() + "/self:channels_last", all_channels_last(large.call(s)));
  s.mixes(12, {"self"}, [&](Random& random) {
    const Arguments args = omitting(random_pool(random).call(s), {"dilation"});
    return args.with({{"count_include_pad", random.coin()}});
  });
}

void invalid_avg_pool2d(Sampler& s) {
  small_samples(invalid_max_pool2d, undilated)(s);
  s.add("zero_divisor", Pool{{2, 3, 6, 7}, {2, 2}, {2, 2}}.call(s).with({{"divisor_override", 0}}));
}

void mean_values(Sampler& s, const std::string& tag, const Arguments& args) {
  using enum Values;
  s.values(tag, args, {"self"}, {positive, ties, large_tail, nan_tail, inf_body});
  // A large window's sum is past float16's range, but its mean is not.
  Arguments large = args;
  large.tensor("self").fill = fill::uniform(100, 200);
  s.add("large_sum/" + tag, large);
}

Accuracy max_pool2d_accuracy() {
  return {
      .exact = always,
      .choice = {"PyTorch does not say which of equal maxima an index names", reference::settle_max_pool2d}};
}

}  // namespace crossref
