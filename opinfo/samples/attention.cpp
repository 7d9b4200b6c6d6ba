#include "opinfo/samples/attention.h"

#include <cmath>

#include "reference/attention.h"

namespace crossref::inline opinfo {
namespace {

using Attentions = std::vector<Attention>;

Arguments causal(const Arguments& args) { return args.with({{"is_causal", true}}); }

Arguments filled(Arguments args, const std::string& name, const Fill& fill) {
  args.tensor(name).fill = fill;
  return args;
}

void add(Sampler& s, std::string_view kind, const Attentions& list, const Arguments& extra = {}) {
  for (const Attention& sizes : list) s.add(text("{}/{}", kind, sizes.tag()), sizes.call(s).with(extra));
}

void attention_sizes(Sampler& s) {
  add(s, "empty", {{0, 2, 5, 7, 16}});
  add(s, "empty_sequence", {{2, 2, 0, 7, 16}, {2, 2, 5, 0, 16}});
  add(s, "size",
      {{1, 1, 1, 1, 1}, {2, 3, 1, 1, 16}, {2, 3, 16, 16, 16}, {1, 2, 64, 64, 64}, {5, 7, 3, 4, 8}});
  for (const int64_t size : {2, 7, 8, 9, 15, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257}) {
    add(s, "queries", {{1, 2, size, 11, 16}});
    add(s, "keys", {{1, 2, 5, size, 16}});
  }
  for (const int64_t width : {1, 3, 8, 17, 32, 40, 64, 80, 96, 128, 129, 256})
    add(s, "width", {{1, 2, 6, 10, width}});
  add(s, "many_queries", {{1, 1, 801, 5, 8}});
  add(s, "many_heads", {{1, 65537, 1, 2, 1}});
  s.past_2_31(Attention{7, 3, 61, 2, 32}.call(s), {"query", "key", "value"});
}

void long_rows(Sampler& s) {
  for (const Attention& sizes :
       Attentions{{1, 2, 3, 513, 16}, {1, 2, 1, 1024, 32}, {1, 1, 1, 2051, 16}, {1, 1, 2, 4099, 16}}) {
    const Arguments args = sizes.call(s);
    s.add("long_row/" + sizes.tag(), args);
    // A low-precision accumulator stops growing when it sums many terms of one sign.
    s.values(sizes.tag(), args, {"value"}, {Values::positive});
    // One key outweighs the rest. If it is the last, a kernel that splits the row may drop it, and it changes
    // the running maximum after every other block has been summed. If it is the first, no later block may
    // lower the running maximum.
    const Arguments aligned = filled(args, "query", fill::uniform(0.5, 1.5));
    const Patch first = {.start = 0, .count = sizes.width, .value = 2.5};
    const Patch last = {.start = -sizes.width, .count = sizes.width, .value = 2.5};
    s.add("large_head/" + sizes.tag(), filled(aligned, "key", fill::normal().patched(first)));
    s.add("large_tail/" + sizes.tag(), filled(aligned, "key", fill::normal().patched(last)));
  }
  // An accumulator that is rounded to a half type only once for each tile needs hundreds of tiles to show.
  const Attention longest = {1, 1, 2, 16384, 16};
  s.values(longest.tag(), longest.call(s), {"value"}, {Values::positive});
}

void attention_arguments(Sampler& s) {
  add(s, "causal",
      {{2, 2, 1, 1, 16},
       {2, 2, 7, 7, 16},
       {1, 2, 33, 33, 32},
       {1, 2, 64, 64, 16},
       {1, 1, 130, 130, 16},
       {1, 1, 530, 530, 4}},
      {{"is_causal", true}});
  // The mask starts at the top left, where some libraries start it at the bottom right.
  add(s, "causal/fewer_queries", {{2, 2, 1, 9, 16}, {2, 2, 5, 9, 16}, {1, 2, 35, 131, 16}},
      {{"is_causal", true}});
  add(s, "causal/fewer_keys", {{2, 2, 9, 5, 16}, {1, 2, 131, 35, 16}}, {{"is_causal", true}});
  const Attention sizes = {2, 2, 9, 19, 16};
  const Arguments args = sizes.call(s);
  s.add("defaults/" + sizes.tag(),
        args.with({{"attn_mask", none}, {"dropout_p", 0.0}, {"is_causal", false}, {"scale", none}}));
  for (const double scale : {1.0, 0.03, -0.4}) {
    s.add(text("scale/{}/{}", scale, sizes.tag()), args.with({{"scale", scale}}));
    s.add(text("scale/{}/{}/causal", scale, sizes.tag()), causal(args).with({{"scale", scale}}));
  }
}

void layouts(Sampler& s) {
  for (const Attention& sizes : Attentions{{2, 3, 5, 9, 16}, {1, 2, 1, 35, 8}})
    s.layouts(sizes.tag(), sizes.call(s));
  // Models split heads off the last dimension, and often all three tensors off one projection.
  const Attention sizes = {2, 3, 10, 10, 16};
  const int64_t token = sizes.heads * sizes.width;
  Arguments split = sizes.call(s);
  Arguments packed = split;
  for (const char* name : {"query", "key", "value"}) {
    Arguments alone = sizes.call(s);
    split.tensor(name).strides = alone.tensor(name).strides = {sizes.keys * token, sizes.width, token, 1};
    packed.tensor(name).strides = {3 * sizes.keys * token, sizes.width, 3 * token, 1};
    s.add(text("layout/{}/{}:split_heads", sizes.tag(), name), alone);
  }
  s.add(text("layout/{}/split_heads", sizes.tag()), split);
  s.add(text("layout/{}/split_heads/causal", sizes.tag()), causal(split));
  s.add(text("layout/{}/packed", sizes.tag()), packed);
  Arguments same = sizes.call(s);
  same.tensor("key").view_of = same.tensor("value").view_of = "query";
  s.add("shared_storage/" + sizes.tag(), same);
}

void attention_values(Sampler& s) {
  using enum Values;
  // Rows shorter than any vector, and rows with a body and a tail.
  for (const Attention& sizes : Attentions{{2, 2, 4, 3, 8}, {1, 2, 6, 67, 16}}) {
    const std::string tag = sizes.tag();
    const Arguments args = sizes.call(s);
    s.values(tag, args, {"query", "key", "value"},
             {positive, small, ties, zeros, constant, nan_first, nan_body, nan_tail, inf_body, inf_tail,
              minus_inf});
    s.values(tag + "/value", args, {"value"}, {negative, large_mean, tiny, huge, wide});
    // The exponentials overflow, or all underflow, unless the kernel subtracts the row's maximum.
    const double reach = s.dtype() == DType::float64 ? 400 : 50;
    s.add("large_scores/" + tag, filled(args, "query", fill::normal(0, 2 * reach)));
    const Arguments low =
        filled(filled(args, "query", fill::constant(4.0)), "key", fill::normal(-reach / 4, 0.25));
    s.add("large_negative_scores/" + tag, low);
    // Scores rise from key to key, too steeply for rounding to reorder them. Unscaled, they are past
    // float16's range, and they differ by more than the finite numbers that stand in for a mask's -inf.
    const Fill rising = fill::ramp(-190, 380.0 / static_cast<double>(sizes.keys * sizes.width));
    const Arguments one_head = Attention{1, 1, sizes.queries, sizes.keys, sizes.width}.call(s);
    const Arguments vast = filled(filled(one_head, "query", fill::constant(72.0)), "key", rising);
    s.add(text("huge_scores/{}", sizes.keys), vast);
    s.add(text("huge_scores/{}/causal", sizes.keys), causal(vast));
  }
  const Attention square = {1, 2, 35, 35, 16};
  s.values(square.tag() + "/causal", causal(square.call(s)), {"query", "key", "value"}, {nan_body, nan_tail});
}

/// Makes masks of one dtype.
struct Masks {
  Sampler& s;
  DType dtype;
  std::string kind;

  [[nodiscard]] Number hide() const { return dtype == DType::boolean ? 0.0 : -HUGE_VAL; }
  [[nodiscard]] Fill open() const { return dtype == DType::boolean ? fill::constant(1.0) : fill::normal(); }

  /// A mask that hides a third of the keys, but never a whole row.
  [[nodiscard]] TensorSpec scattered(const Shape& sizes) const {
    const Fill fill = dtype == DType::boolean ? fill::choice({0.0, 1.0, 1.0})
                                              : fill::choice({-HUGE_VAL, -HUGE_VAL, -1.3, 0.0, 0.7, 2.1});
    return {.dtype = dtype,
            .sizes = sizes,
            .fill = fill.patched({.start = 0, .count = numel(sizes), .step = sizes.back(), .value = 1.0})};
  }

  void add(std::string_view aim, const Attention& sizes, const TensorSpec& mask,
           const Arguments& extra = {}) const {
    s.add(text("{}/{}/{}/{}", aim, kind, sizes.tag(), label(mask.sizes)),
          sizes.call(s).with({{"attn_mask", mask}}).with(extra));
  }

  void broadcast() const {
    const Attention sizes = {2, 3, 5, 19, 16};
    for (const Shape& mask : {Shape{5, 19},
                              {1, 19},
                              {2, 3, 5, 19},
                              {2, 1, 5, 19},
                              {1, 3, 5, 19},
                              {1, 1, 5, 19},
                              {2, 1, 1, 19},
                              {2, 3, 5, 1}}) {
      add("mask", sizes, scattered(mask));
    }
    // With equal sizes, a mask that is read along the wrong dimension still fits.
    add("mask", {3, 3, 16, 16, 16}, scattered({3, 1, 16, 16}));
    add("mask", {1, 2, 70, 131, 8}, scattered({70, 131}));
    add("scale/0.6", sizes, scattered({5, 19}), {{"scale", 0.6}});
    for (const Arrangement arrangement : all_arrangements()) {
      if (const auto mask = arranged(scattered({2, 3, 5, 19}), arrangement))
        s.add(text("layout/{}/{}/attn_mask:{}", kind, sizes.tag(), name(arrangement)),
              sizes.call(s).with({{"attn_mask", *mask}}));
    }
  }

  /// A running maximum stays at -inf through a hidden prefix, however many blocks that takes.
  void hidden_runs() const {
    for (const int64_t keys : {5, 67, 1100}) {
      const auto add_hiding = [&](std::string_view aim, int64_t start, int64_t count) {
        const Fill fill = open().patched({.start = keys + start, .count = count, .value = hide()});
        add(aim, {1, 2, 3, keys, 16}, {.dtype = dtype, .sizes = {3, keys}, .fill = fill});
      };
      add_hiding("masked_row", 0, keys);
      add_hiding("masked_prefix", 0, keys - 2);
      add_hiding("masked_suffix", 2, keys - 2);
    }
    // The values of a masked key must not affect the result, however large they are.
    const Attention sizes = {1, 1, 6, 19, 16};
    const Fill mask = open().patched({.start = 17, .count = 2, .value = hide()});
    const TensorSpec large =
        s.tensor({1, 1, 19, 16}, fill::normal().patched({.start = -32, .count = 32, .value = 6e4}));
    add("masked_outliers", sizes, {.dtype = dtype, .sizes = {1, 19}, .fill = mask},
        {{"key", large}, {"value", large}});
  }
};

}  // namespace

Arguments Attention::call(const Sampler& s) const {
  return {{"query", s.tensor({batch, heads, queries, width})},
          {"key", s.tensor({batch, heads, keys, width})},
          {"value", s.tensor({batch, heads, keys, width})}};
}

std::string Attention::tag() const { return label({batch, heads, queries, keys, width}); }

void attention_samples(Sampler& s) {
  attention_sizes(s);
  long_rows(s);
  attention_arguments(s);
  layouts(s);
  attention_values(s);
  s.mixes(12, {"value"}, [&](Random& random) {
    const Attention sizes = {random.between(1, 3), random.between(1, 3), random.between(1, 40),
                             random.between(1, 80), 8 * random.between(1, 5)};
    return random.coin() ? causal(sizes.call(s)) : sizes.call(s);
  });
}

void float_mask_samples(Sampler& s) {
  const Masks masks = {s, s.dtype(), "float_mask"};
  masks.broadcast();
  masks.hidden_runs();
  const Attention sizes = {2, 2, 5, 19, 16};
  masks.add("bias", sizes, s.tensor({1, 2, 5, 19}, fill::normal(0, 2)));
  // Many models hide a key with the lowest finite number.
  const Fill lowest = fill::constant(0.0).patched({.start = 0, .count = 11, .value = -facts(s.dtype()).max});
  masks.add("lowest", sizes, s.tensor({2, 1, 1, 19}, lowest));
  masks.add("special_values/nan_body", sizes,
            s.tensor({5, 19}, fill::normal().patched({.start = 21, .value = double{NAN}})));
  if (s.dtype() != DType::float32) {
    const Masks single = {s, DType::float32, "float32_mask"};
    single.add("mask", sizes, single.scattered({5, 19}));
  }
}

void bool_mask_samples(Sampler& s) {
  const Masks masks = {s, DType::boolean, "bool_mask"};
  masks.broadcast();
  masks.hidden_runs();
}

Generator grouped_head_samples(Arguments extra) {
  return [extra = std::move(extra)](Sampler& s) {
    for (const auto& [heads, shared] : {std::pair(4, 2), {6, 2}, {6, 3}, {5, 1}, {3, 3}}) {
      const Attention sizes = {2, heads, 5, 19, 16};
      const TensorSpec fewer = s.tensor({2, shared, 19, 16});
      const Arguments args = sizes.call(s).with({{"key", fewer}, {"value", fewer}}).with(extra);
      const std::string name = text("grouped_heads/{}/{}", sizes.tag(), shared);
      s.add(name, args);
      if (shared != 2) continue;
      s.add(name + "/causal", causal(args));
      s.add(name + "/float_mask", args.with({{"attn_mask", s.tensor({1, heads, 5, 19})}}));
    }
  };
}

void invalid_attention(Sampler& s) {
  const Arguments args = Attention{2, 2, 5, 7, 16}.call(s);
  s.add("widths_differ", args.with({{"key", s.tensor({2, 2, 7, 24})}}));
  s.add("lengths_differ", args.with({{"value", s.tensor({2, 2, 9, 16})}}));
  s.add("mask_does_not_broadcast", args.with({{"attn_mask", s.tensor({5, 8})}}));
  s.add("integer_mask", args.with({{"attn_mask", TensorSpec{.dtype = DType::int64, .sizes = {5, 7}}}}));
  TensorSpec other = args.tensor("key");
  other.dtype = s.dtype() == DType::float64 ? DType::float32 : DType::float64;
  s.add("dtypes_differ", args.with({{"key", other}}));
}

Accuracy attention_accuracy() {
  return {.reduces = reference::attention_terms,
          .rounds_intermediate =
              "the probabilities are rounded to the input's type for their product with the values",
          .matrix_product = true};
}

}  // namespace crossref::inline opinfo
