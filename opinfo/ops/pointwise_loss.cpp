// The losses that compare each element with its own target.
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/backward_calls.h"
#include "opinfo/samples/losses.h"

namespace crossref::inline opinfo::pointwise_loss_ops {
namespace {

using enum Values;
using reference::mean_reduction;
using reference::no_reduction;

struct Loss {
  std::string name;
  Fill scores = fill::normal();
  Fill targets = fill::normal();
  Arguments parameters;  ///< The loss's other arguments, at their defaults.
  /// Adds the samples that are specific to this loss, given an ordinary call and its tag. It is called once
  /// for each reduction except sum.
  std::function<void(Sampler&, const std::string&, const Arguments&)> own;
  Generator invalid;
  std::vector<std::string> fixed;
  std::string rounds_intermediate;
  bool backward_in_steps = false;  ///< Only its backward op rounds intermediates.

  [[nodiscard]] Arguments call(const Sampler& s, const Shape& sizes, int64_t reduction) const {
    return parameters.with(
        {{"self", s.tensor(sizes, scores)}, {"target", s.tensor(sizes, targets)}, {"reduction", reduction}});
  }
};

void loss_samples(Sampler& s, const Loss& loss) {
  for (const auto& [tag, reduction] : loss_reductions) {
    for (const Shape& sizes : {Shape{}, {1, 1}, {15}, {3, 43}})
      s.add(text("size/{}/{}", label(sizes), tag), loss.call(s, sizes, reduction));
    s.add(text("empty/0x3/{}", tag), loss.call(s, {0, 3}, reduction));
    s.add(text("long_sum/33000/{}", tag), loss.call(s, {33000}, reduction));
    if (reduction == reference::sum_reduction) continue;
    s.layouts(text("2x3x2x7/{}", tag), loss.call(s, {2, 3, 2, 7}, reduction));
    loss.own(s, text("3x25/{}", tag), loss.call(s, {3, 25}, reduction));
  }
  // Both the sum and the count overflow float16, but the mean does not.
  s.add("long_sum/140000/mean", loss.call(s, {140000}, mean_reduction));
  s.mixes(6, {}, [&](Random& random) {
    const Shape sizes = {random.between(1, 6), random.between(1, 70)};
    return loss.call(s, sizes, random.between(0, 2));
  });
}

void differences(Sampler& s, const std::string& tag, const Arguments& args) {
  s.values(tag, args, {"self", "target"},
           {large_mean, small, wide, halves, zeros, large_tail, nan_body, nan_tail, inf_body, inf_tail});
}

/// Samples that vary `name`, the threshold at which the loss turns from quadratic to linear.
auto with_threshold(const std::string& name, const std::vector<double>& values) {
  return [=](Sampler& s, const std::string& tag, const Arguments& args) {
    differences(s, tag, args);
    for (const double value : values) {
      const std::string full = text("{}/{}={}", tag, name, value);
      s.add("threshold/" + full, args.with({{name, value}}));
      s.values(full, args.with({{name, value}}), {"self", "target"}, {halves, nan_tail});
    }
  };
}

/// Samples of the optional weight tensors, which broadcast.
void weights(Sampler& s, const std::string& tag, const Arguments& args,
             const std::vector<std::string>& names) {
  const Fill values = fill::uniform(0.25, 3);
  Arguments all = args;
  for (const std::string& name : names) {
    for (const Shape& sizes : {Shape{}, {25}, {3, 1}})
      s.add(text("broadcast/{}/{}={}", tag, name, label(sizes)),
            args.with({{name, s.tensor(sizes, values)}}));
    all.set(name, s.tensor({3, 25}, values));
  }
  if (args.integer("reduction") == no_reduction) s.layouts(tag + "/weighted", all);
  s.values(tag + "/weighted", all, names, {zeros, nan_tail, inf_body, minus_inf});
  const Arguments column = args.with({{"self", s.tensor({9, 1}, args.tensor("self").fill)},
                                      {"target", s.tensor({9, 1}, args.tensor("target").fill)}});
  s.add(text("broadcast/{}/column", tag), column.with({{names[0], s.tensor({9, 1}, values)}}));
}

void logits(Sampler& s, const std::string& tag, const Arguments& args) {
  s.values(tag, args, {"self"},
           {large_mean, large_negative, small, zeros, nan_body, nan_tail, inf_body, minus_inf});
  s.values(tag + "/target", args, {"target"}, {nan_tail});
  s.add("saturated/" + tag, args.with({{"self", s.tensor({3, 25}, fill::uniform(-30, 30))}}));
}

const Fill hard_labels = fill::integers(0, 1);

void probabilities(Sampler& s, const std::string& tag, const Arguments& args) {
  weights(s, tag, args, {"weight"});
  const auto add = [&](std::string_view kind, const Fill& scores, const Fill& targets) {
    s.add(text("{}/{}", kind, tag),
          args.with({{"self", s.tensor({3, 25}, scores)}, {"target", s.tensor({3, 25}, targets)}}));
  };
  add("hard_labels", fill::uniform(0.01, 0.99), hard_labels);
  add("near_0", fill::uniform(0, 1e-4), fill::constant(0.0));
  add("near_1", fill::uniform(0.99, 0.996), hard_labels);
  add("special_values/certain", hard_labels, hard_labels);
  add("special_values/certain_and_right", fill::values({0.0, 1.0}), fill::values({0.0, 1.0}));
}

void invalid_probabilities(Sampler& s) {
  const Arguments args = {{"self", s.tensor({70}, fill::constant(0.5))},
                          {"target", s.tensor({70}, hard_labels)}};
  for (const char* name : {"self", "target"}) {
    for (const double value : {-0.5, 1.5, double{NAN}}) {
      s.add(text("{}={}", name, value),
            args.with({{name, s.tensor({70}, fill::constant(0.5).patched({.start = -1, .value = value}))}}));
    }
  }
  s.add("weight_does_not_broadcast", args.with({{"weight", s.tensor({3})}}));
}

Generator invalid_threshold(const std::string& name, double value) {
  return [=](Sampler& s) {
    s.add(text("{}={}", name, value), {{"self", s.tensor({3})}, {"target", s.tensor({3})}, {name, value}});
  };
}

const char* const in_steps = "it stands for several pointwise ops, each in the input's type";

const Loss mse = {.name = "aten::mse_loss", .own = differences};
const Loss smooth_l1 = {.name = "aten::smooth_l1_loss",
                        .parameters = {{"beta", 1.0}},
                        .own = with_threshold("beta", {0, 0.3, 2.5}),
                        .invalid = invalid_threshold("beta", -1)};
const Loss huber = {.name = "aten::huber_loss",
                    .parameters = {{"delta", 1.0}},
                    .own = with_threshold("delta", {0.3, 2.5}),
                    .invalid = invalid_threshold("delta", 0)};
const Loss soft_margin = {.name = "aten::soft_margin_loss",
                          .targets = fill::choice({-1.0, 1.0}),
                          .own = logits,
                          .fixed = {"target"},
                          .rounds_intermediate = in_steps};
const Loss cross_entropy = {.name = "aten::binary_cross_entropy",
                            .scores = fill::uniform(0.01, 0.99),
                            .targets = fill::uniform(0, 1),
                            .own = probabilities,
                            .invalid = invalid_probabilities,
                            .fixed = {"weight"},
                            .backward_in_steps = true};
const Loss with_logits = {.name = "aten::binary_cross_entropy_with_logits",
                          .targets = fill::uniform(0, 1),
                          .own =
                              [](Sampler& s, const std::string& tag, const Arguments& args) {
                                weights(s, tag, args, {"weight", "pos_weight"});
                                logits(s, tag, args.with({{"target", s.tensor({3, 25}, hard_labels)}}));
                              },
                          .fixed = {"weight", "pos_weight"},
                          .rounds_intermediate = in_steps};

Generator samples_of(const Loss& loss) {
  return [&loss](Sampler& s) { loss_samples(s, loss); };
}

Generator sizes_differ(const Loss& loss) {
  return [&loss](Sampler& s) {
    s.add("sizes_differ",
          loss.call(s, {3, 4}, mean_reduction).with({{"target", s.tensor({3, 5}, loss.targets)}}));
  };
}

/// Targets of other sizes and dtypes, for the losses that broadcast and promote as a subtraction does.
void unlike_targets(Sampler& s) {
  for (const auto& [tag, reduction] : loss_reductions) {
    const Arguments args = {
        {"self", s.tensor({4, 19})}, {"target", s.tensor({4, 19})}, {"reduction", reduction}};
    for (const char* tensor : {"self", "target"})
      s.add(text("broadcast/4x19/{}/{}=19", tag, tensor), args.with({{tensor, s.tensor({19})}}));
    for (const DType other : {DType::int64, DType::float32}) {
      const TensorSpec target = {.dtype = other, .sizes = {4, 19}, .fill = ordinary(other)};
      if (other != s.dtype())
        s.add(text("promotion/4x19/{}/{}", tag, name(other)), args.with({{"target", target}}));
    }
  }
}

int64_t terms(const Args& args) {
  if (args.integer("reduction") == no_reduction) return 1;
  return numel(reference::broadcast_sizes(args.tensor("self").sizes, args.tensor("target").sizes));
}

OpInfo forward(const Loss& loss, const std::string& out, Formula formula, LayoutRule rule,
               const Generator& more = {}) {
  return {
      .name = loss.name,
      .dtypes = floating_types(),
      .samples = more ? all_of({samples_of(loss), more}) : samples_of(loss),
      .invalid = loss.invalid ? all_of({sizes_differ(loss), loss.invalid}) : sizes_differ(loss),
      .reference = std::move(formula),
      .layout =
          [rule = std::move(rule)](const LayoutQuestion& question) {
            return question.sizes.empty() ? layout::contiguous(question) : rule(question);
          },
      .accuracy = {.reduces = terms, .rounds_intermediate = loss.rounds_intermediate},
      .out = {out},
      .implied = {{"reduction", [](const Arguments&) { return mean_reduction; }}},
      .derivative = {.fixed = loss.fixed},
  };
}

/// Mixed precision scales the loss to keep the gradients of a mean in float16's range. A kernel loses that
/// benefit if it rounds between the scaling and the division.
Generator scaled_loss(const Loss& loss) {
  return [&loss](Sampler& s) {
    const TensorSpec scale = s.tensor({}, fill::constant(16384.0));
    s.add("loss_scale/20000/mean", loss.call(s, {20000}, mean_reduction).with({{"grad_output", scale}}));
  };
}

OpInfo backward(const Loss& loss, const std::string& name, const std::string& out, Formula formula,
                LayoutRule rule) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = all_of({backward_calls({.op = loss.name, .samples = samples_of(loss)}), scaled_loss(loss)}),
      .invalid = with_scalars(sizes_differ(loss), {"grad_output"}),
      .reference = std::move(formula),
      .layout = std::move(rule),
      .accuracy = {.rounds_intermediate = loss.backward_in_steps ? in_steps : loss.rounds_intermediate},
      .out = {out, {"grad_input"}},
  };
}

const LayoutRule by_steps = layout::open("the order of its pointwise steps decides which operand it follows");

const bool registered = register_ops(
    light_forms(),
    {
        forward(mse, "aten::mse_loss.out", reference::mse_loss, layout::like_operands({"self", "target"}),
                unlike_targets),
        backward(mse, "aten::mse_loss_backward", "aten::mse_loss_backward.grad_input",
                 reference::mse_loss_backward, layout::contiguous),
        forward(smooth_l1, "aten::smooth_l1_loss.out", reference::smooth_l1_loss,
                layout::like_operands({"self", "target"}), unlike_targets),
        backward(smooth_l1, "aten::smooth_l1_loss_backward", "aten::smooth_l1_loss_backward.grad_input",
                 reference::smooth_l1_loss_backward, layout::contiguous),
        forward(huber, "aten::huber_loss.out", reference::huber_loss, layout::preserve("self")),
        backward(huber, "aten::huber_loss_backward", "aten::huber_loss_backward.out",
                 reference::huber_loss_backward, layout::contiguous),
        forward(soft_margin, "aten::soft_margin_loss.out", reference::soft_margin_loss, by_steps),
        backward(soft_margin, "aten::soft_margin_loss_backward", "aten::soft_margin_loss_backward.grad_input",
                 reference::soft_margin_loss_backward, by_steps),
        forward(cross_entropy, "aten::binary_cross_entropy.out", reference::binary_cross_entropy,
                layout::preserve("self")),
        backward(cross_entropy, "aten::binary_cross_entropy_backward",
                 "aten::binary_cross_entropy_backward.grad_input", reference::binary_cross_entropy_backward,
                 layout::preserve("self")),
        forward(with_logits, "aten::binary_cross_entropy_with_logits.out",
                reference::binary_cross_entropy_with_logits, by_steps),
    });

}  // namespace
}  // namespace crossref::inline opinfo::pointwise_loss_ops
