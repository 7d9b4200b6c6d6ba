// The cross entropy of logits, against class indices or probabilities.
#include "reference/cross_entropy.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/losses.h"

namespace crossref::inline opinfo::cross_entropy_ops {
namespace {

using enum Values;
using reference::mean_reduction;
using reference::no_reduction;

constexpr int64_t usual_ignore_index = -100;

TensorSpec listed_labels(int64_t rows, const std::vector<int64_t>& labels) {
  return class_labels({rows}, fill::values({labels.begin(), labels.end()}));
}

/// The classes lie along dimension 1.
Arguments plain_call(const Sampler& s, const Shape& sizes, int64_t reduction) {
  Shape places = sizes;
  places.erase(places.begin() + 1);
  return {{"self", s.tensor(sizes, fill::normal(0, 2))},
          {"target", class_labels(places, fill::integers(0, sizes[1] - 1))},
          {"weight", none},
          {"reduction", reduction},
          {"ignore_index", usual_ignore_index},
          {"label_smoothing", 0.0}};
}

Arguments weighted(const Sampler& s, const Arguments& call) {
  return call.with({{"weight", s.tensor({call.tensor("self").sizes[1]}, fill::uniform(0.25, 3))}});
}

Arguments smoothed(const Arguments& call, double smoothing = 0.1) {
  return call.with({{"label_smoothing", smoothing}});
}

/// Makes every third target equal to ignore_index.
Arguments padded(Arguments call, int64_t ignored = usual_ignore_index) {
  TensorSpec& target = call.tensor("target");
  target.fill = target.fill.patched({.start = 1, .count = numel(target.sizes), .step = 3, .value = ignored});
  return call.with({{"ignore_index", ignored}});
}

/// Uses class probabilities as the target. Each row sums to about 1.5, because the op does not require a sum
/// of 1.
Arguments with_probabilities(const Sampler& s, const Arguments& call) {
  const Shape& sizes = call.tensor("self").sizes;
  return call.with({{"target", s.tensor(sizes, fill::uniform(0, 3.0 / static_cast<double>(sizes[1])))}});
}

/// Sets the logits of classes [first, first + count) to -inf in each row.
Arguments masked(Arguments call, int64_t first, int64_t count) {
  TensorSpec& logits = call.tensor("self");
  for (int64_t row = 0; row < logits.sizes[0]; ++row) {
    logits.fill =
        logits.fill.patched({.start = row * logits.sizes[1] + first, .count = count, .value = -HUGE_VAL});
  }
  return call;
}

/// The samples of one reduction.
class Samples {
 public:
  Samples(Sampler& s, NamedReduction reduction) : s_(s), reduction_(reduction) {}

  void sizes() {
    add("empty", call({0, 5}));
    for (const int64_t rows : {1, 2, 33, 257, 1025}) add("size", call({rows, 5}));
    for (const int64_t classes : {1, 2, 31, 32, 33, 128, 129, 1000, 1024, 1025})
      add("size", call({6, classes}));
    add("tiles", padded(call({130, 260})));
    // The targets are at both ends of the row, and some need more than 16 bits.
    for (const int64_t classes : {4096, 50257, 128256}) {
      Arguments args =
          call({3, classes}).with({{"target", listed_labels(3, {classes - 1, 0, classes * 2 / 3})}});
      // The last logit is large. Otherwise a sum that drops its tail would be nearly right.
      Fill& logits = args.tensor("self").fill;
      logits = logits.patched({.start = -1, .value = 14.0});
      add("vocabulary", args);
      if (classes == 50257) add("vocabulary/smoothed", smoothed(args));
    }
    // The sum overflows float16, but the mean does not.
    if (reduction_.value == mean_reduction) {
      const Arguments args = call({8192, 2}).with({{"target", listed_labels(8192, {0})}});
      add("many_rows", args.with({{"self", s_.tensor({8192, 2}, fill::values({-5.0, 5.0, -4.0, 7.0}))}}));
    }
  }

  void arguments() {
    const Arguments usual = call({7, 37});
    for (const int64_t ignored : {usual_ignore_index, int64_t{-1}, int64_t{0}, int64_t{36}, int64_t{255}})
      add(text("ignore/{}", ignored), padded(usual, ignored));
    add("ignore/all", usual.with({{"target", listed_labels(7, {usual_ignore_index})}}));
    add("ignore/all_but_the_last",
        usual.with({{"target", class_labels({7}, fill::constant(usual_ignore_index)
                                                     .patched({.start = -1, .value = int64_t{4}}))}}));
    add("weight/plain", weighted(s_, usual));
    add("weight/ignore", weighted(s_, padded(usual)));
    for (const double smoothing : {0.1, 1.0})
      add(text("smoothing/{}", smoothing), smoothed(usual, smoothing));
    add("smoothing/three_classes", smoothed(call({7, 3}), 0.4));
    add("smoothing/ignore", smoothed(padded(usual), 0.3));
    add("smoothing/ignore_class_0", smoothed(padded(usual, 0), 0.3));
    add("smoothing/weight/ignore", smoothed(weighted(s_, padded(usual)), 0.3));
  }

  void other_forms() {
    const Arguments soft = with_probabilities(s_, call({7, 37}));
    add("probabilities/plain", soft);
    add("probabilities/weight", weighted(s_, soft));
    add("probabilities/smoothing", smoothed(soft, 0.3));
    add("probabilities/smoothing/weight", smoothed(weighted(s_, soft), 0.3));
    add("probabilities/plain", with_probabilities(s_, call({2, 4099})));
    // The sizes increase, so that a kernel that treats the last dimension as the classes cannot work by
    // chance.
    for (const Shape& sizes : {Shape{2, 3, 7}, {2, 3, 5, 7}, {2, 3, 4, 5, 6}}) {
      add("extra_dims/plain", padded(call(sizes)));
      add("extra_dims/smoothing/weight", smoothed(weighted(s_, padded(call(sizes)))));
      add("extra_dims/probabilities/weight", weighted(s_, with_probabilities(s_, call(sizes))));
    }
    if (reduction_.value == no_reduction) return;
    add("unbatched", call({1, 5}).with({{"self", s_.tensor({5})},
                                        {"target", class_labels({}, fill::constant(int64_t{3}))}}));
  }

  void values() {
    const auto with_labels = [&](const std::vector<int64_t>& labels) {
      return call({4, 2100}).with({{"target", listed_labels(4, labels)}});
    };
    add("masked/tail", masked(with_labels({0, 1999, usual_ignore_index, 700}), 2000, 100));
    // An online softmax meets whole blocks of -inf before its first finite logit.
    add("masked/prefix", masked(with_labels({2048, 2099, 2050, 2060}), 0, 2048));
    add("masked/all_but_the_target", masked(with_labels({0}), 1, 2099));
    add("masked/target", masked(with_labels({0, 5, 1, 2}), 5, 1));
    add("masked/smoothing", smoothed(masked(with_labels({0, 1, 2, 3}), 2000, 100)));
    // The loss is nearly zero, as it is late in training.
    Arguments sure = call({7, 37}).with({{"target", listed_labels(7, {2})}});
    sure.tensor("self").fill =
        fill::uniform(-0.1, 0.1).patched({.start = 2, .count = 7, .step = 37, .value = 11.375});
    add("confident", sure);
    s_.values(text("4x131/{}", reduction_.name), call({4, 131}), {"self"},
              {negative, large_mean, large_negative, ties, zeros, large_tail, nan_body, inf_body});
    add("spread", call({4, 131}).with({{"self", s_.tensor({4, 131}, fill::normal(0, 60))}}));
  }

  void layouts() {
    s_.layouts(text("7x37/{}", reduction_.name), padded(call({7, 37})));
    if (reduction_.value != mean_reduction) return;
    s_.layouts("7x37/mean/smoothing/weight", smoothed(weighted(s_, call({7, 37}))));
    s_.layouts("2x3x5x7/mean", call({2, 3, 5, 7}));
  }

 private:
  [[nodiscard]] Arguments call(const Shape& sizes) const { return plain_call(s_, sizes, reduction_.value); }

  void add(std::string_view kind, const Arguments& args) {
    s_.add(text("{}/{}/{}", kind, label(args.tensor("self").sizes), reduction_.name), args);
  }

  Sampler& s_;
  NamedReduction reduction_;
};

void samples(Sampler& s) {
  for (const NamedReduction& reduction : loss_reductions) {
    Samples each(s, reduction);
    each.sizes();
    each.arguments();
    each.other_forms();
    each.values();
    each.layouts();
  }
  s.mixes(8, {}, [&](Random& random) {
    const Shape sizes = {random.between(1, 12), random.between(2, 300)};
    Arguments call = plain_call(s, sizes, random.between(0, 2));
    if (random.coin()) call = padded(call);
    return random.coin() ? smoothed(call) : call;
  });
}

void invalid(Sampler& s) {
  const Arguments valid = plain_call(s, {3, 4}, mean_reduction);
  s.add("target_too_high", valid.with({{"target", listed_labels(3, {4})}}));
  s.add("target_negative", valid.with({{"target", listed_labels(3, {-1})}}));
  s.add("target_too_short", valid.with({{"target", listed_labels(2, {0})}}));
  s.add("weight_too_short", valid.with({{"weight", s.tensor({3})}}));
  s.add("smoothing_past_1", smoothed(valid, 1.5));
  s.add("probabilities_with_ignore_index", with_probabilities(s, valid).with({{"ignore_index", 1}}));
}

int64_t terms(const Args& args) {
  const Array& x = args.tensor("self");
  const int64_t classes = x.sizes.at(x.rank() > 1 ? 1 : 0);
  return args.integer("reduction") == no_reduction ? classes : std::max(classes, x.numel() / classes);
}

void accept_mean_of_nothing(const Args& args, const std::vector<Array>& got, Outputs& want) {
  const Array& target = args.tensor("target");
  const auto is_ignored = [&](int64_t label) { return label == args.integer("ignore_index"); };
  if (args.integer("reduction") == mean_reduction && target.real.empty() &&
      std::ranges::all_of(target.whole, is_ignored) && got[0].real[0] == 0)
    want[0].value.real[0] = 0;
}

const bool registered = register_ops({{
    .name = "aten::cross_entropy_loss",
    .dtypes = floating_types(),
    .samples = samples,
    .invalid = invalid,
    .reference = reference::cross_entropy,
    .layout = layout::contiguous,
    .accuracy = {.reduces = terms, .tolerances = {{Allowance::mean_of_nothing, accept_mean_of_nothing}}},
    .derivative = {.fixed = {"target", "weight"}},
    .on_gpu = {.nondeterministic = "with extra dimensions, the losses are added atomically"},
}});

}  // namespace
}  // namespace crossref::inline opinfo::cross_entropy_ops
