// The CTC loss. A sample's name gives its sizes as time steps, sequences and classes.
#include <algorithm>
#include <cmath>
#include <utility>

#include "opinfo/samples/losses.h"

namespace crossref::inline opinfo::ctc_loss_ops {
namespace {

const Fill log_probabilities = fill::uniform(-4, -0.2);

Arguments ctc_call(const Sampler& s, int64_t classes, const Shape& times, const Shape& lengths) {
  const int64_t batch = std::ssize(times);
  return {{"log_probs", s.tensor({std::ranges::max(times), batch, classes}, log_probabilities)},
          {"targets", class_labels({batch, std::ranges::max(lengths) + 1}, fill::integers(1, classes - 1))},
          {"input_lengths", times},
          {"target_lengths", lengths},
          {"blank", 0},
          {"zero_infinity", false}};
}

Arguments usual_call(const Sampler& s) { return ctc_call(s, 5, {9, 6, 8}, {4, 2, 3}); }

void ctc_samples(Sampler& s) {
  const Arguments args = usual_call(s);
  s.layouts("9x3x5", args);
  s.layouts("9x3x5/concatenated", args.with({{"targets", class_labels({9}, fill::integers(1, 4))}}));
  s.add("size/1x1x2", ctc_call(s, 2, {1}, {1}));
  s.add("size/12x2x300", ctc_call(s, 300, {12, 11}, {5, 1}));
  s.add("long_sum/150x2x7", ctc_call(s, 7, {150, 120}, {40, 33}));
  s.add("repeated_labels/9x2x2", ctc_call(s, 2, {9, 7}, {3, 4}));
  s.add("empty/targets/6x2x5", ctc_call(s, 5, {6, 4}, {0, 0}));
  s.add("empty/some/6x4x5", ctc_call(s, 5, {6, 0, 5, 0}, {2, 0, 0, 1}));
  s.add("blank/last/9x3x5",
        args.with({{"blank", 4}, {"targets", class_labels({3, 4}, fill::integers(0, 3))}}));
  Arguments narrow = args;
  narrow.tensor("targets").dtype = DType::int32;
  s.add("int32_targets/9x3x5", narrow);
  for (const bool zero : {false, true})
    s.add(text("impossible/6x2x5/zero_infinity={}", zero),
          ctc_call(s, 5, {6, 2}, {2, 4}).with({{"zero_infinity", zero}}));
  s.add("large_negative/9x3x5", args.with({{"log_probs", s.tensor({9, 3, 5}, fill::uniform(-120, -110))}}));
  for (const auto& [kind, value] : {std::pair{"nan", double{NAN}}, {"minus_inf", -HUGE_VAL}}) {
    const auto add = [&, kind = kind](std::string_view place, const Patch& patch) {
      s.add(text("special_values/{}_{}/9x3x5", kind, place),
            args.with({{"log_probs", s.tensor({9, 3, 5}, log_probabilities.patched(patch))}}));
    };
    add("blank", {.start = 35, .value = value});
    add("in_padding", {.start = 125, .count = 5, .value = value});
  }
  s.mixes(8, {}, [&](Random& random) {
    Shape times(random.between(1, 5));
    Shape lengths;
    for (int64_t& time : times) {
      time = random.between(1, 30);
      lengths.push_back(random.between(0, time / 2));
    }
    return ctc_call(s, random.between(2, 20), times, lengths);
  });
}

void backward_samples(Sampler& s) {
  std::vector<Sample> calls = std::exchange(s.samples(), {});
  ctc_samples(s);
  std::swap(calls, s.samples());
  s.restrict_layouts(
      [](const std::string& name, const TensorSpec&) { return name != "log_probs" && name != "targets"; });
  for (Sample& sample : calls) {
    const TensorSpec losses = s.result_of("aten::_ctc_loss", sample.args, 0);
    const Arguments args = sample.args.with({{"grad", s.tensor(losses.sizes)},
                                             {"neg_log_likelihood", losses},
                                             {"log_alpha", s.result_of("aten::_ctc_loss", sample.args, 1)}});
    if (sample.name == "layout/9x3x5/contiguous") {
      s.layouts("9x3x5", args);
      s.values("9x3x5/grad", args, {"grad"}, {Values::nan_tail});
    } else {
      s.add(sample.name, args);
    }
  }
}

void invalid_ctc(Sampler& s) {
  const Arguments args = usual_call(s);
  s.add("blank_too_high", args.with({{"blank", 5}}));
  // Only the first sequence has the bad label, so that a kernel that does not validate it stays in bounds.
  s.add("label_too_high",
        args.with({{"targets", class_labels({3, 5}, fill::integers(1, 4).patched({.value = int64_t{5}}))}}));
  s.add("input_too_long", args.with({{"input_lengths", Shape{10, 6, 8}}}));
  s.add("target_too_long", args.with({{"target_lengths", Shape{6, 2, 3}}}));
  s.add("negative_length", args.with({{"target_lengths", Shape{4, -1, 3}}}));
  s.add("too_few_lengths", args.with({{"input_lengths", Shape{9, 6}}}));
}

int64_t times(const Args& args) { return args.tensor("log_probs").sizes[0]; }

const bool registered = register_ops({
    {
        .name = "aten::_ctc_loss",
        .dtypes = {DType::float32, DType::float64},
        .samples = ctc_samples,
        .invalid = invalid_ctc,
        .reference = reference::ctc_loss,
        .layout = layout::contiguous,
        .accuracy = {.reduces = times},
        .derivative = {.by_convention = "it gives the gradient of the logits whose log_softmax is its input"},
    },
    {
        .name = "aten::_ctc_loss_backward",
        .dtypes = {DType::float32, DType::float64},
        .samples = backward_samples,
        .reference = reference::ctc_loss_backward,
        .layout = layout::contiguous,
        .accuracy = {.reduces = times},
        .on_gpu = {.nondeterministic = "the gradients of a label's repeats are added atomically"},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::ctc_loss_ops
