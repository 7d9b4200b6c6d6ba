// The hinge losses over classes. A sample's sizes are rows and classes.
#include "opinfo/samples/backward_calls.h"
#include "opinfo/samples/contiguous_only.h"
#include "opinfo/samples/losses.h"

namespace crossref::inline opinfo::margin_loss_ops {
namespace {

using reference::mean_reduction;

using MarginCall = Arguments (*)(const Sampler& s, const Shape& sizes, int64_t reduction);

int64_t classes_of(const Shape& sizes) { return sizes.empty() ? 1 : sizes.back(); }

Arguments one_target(const Sampler& s, const Shape& sizes, int64_t reduction) {
  const Shape rows = sizes.size() == 2 ? Shape{sizes[0]} : Shape{};
  return {{"self", s.tensor(sizes)},
          {"target", class_labels(rows, fill::integers(0, classes_of(sizes) - 1))},
          {"p", 1},
          {"margin", 1},
          {"reduction", reduction}};
}

/// A call that passes every optional argument.
Arguments one_weighted_target(const Sampler& s, const Shape& sizes, int64_t reduction) {
  return one_target(s, sizes, reduction)
      .with({{"p", 2}, {"margin", 0.7}, {"weight", s.tensor({classes_of(sizes)}, fill::uniform(0.25, 3))}});
}

Arguments many_targets(const Sampler& s, const Shape& sizes, int64_t reduction) {
  const Fill labels = fill::integers(0, classes_of(sizes) - 1)
                          .patched({.start = 3, .count = numel(sizes), .step = 7, .value = int64_t{-1}});
  return {{"self", s.tensor(sizes)}, {"target", class_labels(sizes, labels)}, {"reduction", reduction}};
}

Generator margin_samples(MarginCall call, const std::string& suffix = "") {
  return [=](Sampler& s) {
    using enum Values;
    for (const auto& [name, reduction] : loss_reductions) {
      const std::string tag = name + suffix;
      for (const Shape& sizes :
           {Shape{}, {9}, {1, 9}, {4, 1}, {5, 2}, {3, 33}, {2, 257}, {259, 6}, {1025, 5}})
        s.add(text("size/{}/{}", label(sizes), tag), call(s, sizes, reduction));
      s.add("empty/0x5/" + tag, call(s, {0, 5}, reduction));
      if (reduction == reference::sum_reduction) continue;
      s.layouts("6x9/" + tag, call(s, {6, 9}, reduction));
      s.values(
          "6x9/" + tag, call(s, {6, 9}, reduction), {"self"},
          {large_mean, wide, ties, zeros, large_tail, nan_first, nan_tail, inf_body, inf_tail, minus_inf});
    }
    s.mixes(6, {"self"}, [&](Random& random) {
      const Shape sizes = {random.between(1, 12), random.between(2, 40)};
      return call(s, sizes, random.between(0, 2));
    });
  };
}

void single_options(Sampler& s) {
  const Arguments args = one_target(s, {6, 9}, reference::no_reduction);
  s.add("scalars/6x9/p=2", args.with({{"p", 2}}));
  for (const double margin : {-0.5, 0.0, 2.5})
    s.add(text("scalars/6x9/margin={}", margin), args.with({{"margin", margin}}));
  s.add("weight/6x9", args.with({{"weight", s.tensor({9}, fill::uniform(0.25, 3))}}));
  s.add("size/9/target=1",
        args.with({{"self", s.tensor({9})}, {"target", class_labels({1}, fill::constant(int64_t{8}))}}));
}

void label_counts(Sampler& s) {
  const auto add = [&](std::string_view kind, const Fill& labels) {
    s.add(text("labels/{}/4x3", kind),
          many_targets(s, {4, 3}, reference::no_reduction).with({{"target", class_labels({4, 3}, labels)}}));
  };
  add("none", fill::values({-1.0, 0.0, 1.0}));
  add("all", fill::values({2.0, 0.0, 1.0}));
  add("repeated", fill::values({2.0, 2.0, -1.0}));
}

Generator invalid_margins(MarginCall call, bool backward) {
  return [=](Sampler& s) {
    Arguments args = call(s, {3, 4}, mean_reduction);
    if (backward) args.set("grad_output", s.tensor({}));
    if (backward && !args.has("p")) args.set("is_target", s.tensor({3, 4}, fill::constant(0.0)));
    const Shape sizes = args.tensor("target").sizes;
    for (const int64_t label : {-2, 4})
      s.add(text("target={}", label), args.with({{"target", class_labels(sizes, fill::constant(label))}}));
    s.add("target_too_short", args.with({{"target", class_labels({2}, fill::constant(0.0))}}));
    s.add("three_dims", args.with({{"self", s.tensor({3, 4, 2})}}));
    if (!args.has("p")) return;
    s.add("p=3", args.with({{"p", 3}}));
    s.add("weight_too_short", args.with({{"weight", s.tensor({3})}}));
  };
}

int64_t classes(const Args& args) { return classes_of(args.tensor("self").sizes); }

int64_t terms(const Args& args) {
  return args.integer("reduction") == reference::no_reduction ? classes(args) : args.tensor("self").numel();
}

/// Each of a row's labels, which may repeat, adds a term for every other class.
Accuracy for_each_label(int64_t (*count)(const Args&)) {
  return {.reduces = [count](const Args& args) { return count(args) * classes(args); }};
}

const std::vector<DType> dtypes = {DType::float32, DType::float64};
const Generator multi_margin =
    all_of({margin_samples(one_target), margin_samples(one_weighted_target, "/weighted"), single_options});
const Generator multilabel = all_of({margin_samples(many_targets), label_counts});

const bool registered = register_ops({
    {
        .name = "aten::multi_margin_loss",
        .dtypes = dtypes,
        .samples = multi_margin,
        .invalid = invalid_margins(one_target, false),
        .reference = reference::multi_margin_loss,
        .layout = layout::contiguous,
        .accuracy = {.reduces = terms},
        .out = {"aten::multi_margin_loss.out"},
        .derivative = {.fixed = {"weight"}},
    },
    {
        .name = "aten::multi_margin_loss_backward",
        .dtypes = dtypes,
        .samples = backward_calls({.op = "aten::multi_margin_loss", .samples = multi_margin}),
        .invalid = invalid_margins(one_target, true),
        .reference = may_refuse_strided(reference::multi_margin_loss_backward, {"grad_input"}),
        .layout = layout::contiguous,
        .accuracy = {.reduces = classes},
        .out = {"aten::multi_margin_loss_backward.grad_input", {"grad_input"}},
    },
    {
        .name = "aten::multilabel_margin_loss_forward",
        .dtypes = dtypes,
        .samples = multilabel,
        .invalid = invalid_margins(many_targets, false),
        .reference = may_refuse_strided(reference::multilabel_margin_loss_forward, {"is_target"}),
        .layout = layout::contiguous,
        .accuracy = for_each_label(terms),
        .out = {"aten::multilabel_margin_loss_forward.output", {"output", "is_target"}},
    },
    {
        .name = "aten::multilabel_margin_loss_backward",
        .dtypes = dtypes,
        .samples = backward_calls({.op = "aten::multilabel_margin_loss_forward",
                                   .samples = multilabel,
                                   .saved = "is_target",
                                   .saved_output = 1}),
        .invalid = invalid_margins(many_targets, true),
        .reference = may_refuse_strided(reference::multilabel_margin_loss_backward, {"grad_input"}),
        .layout = layout::contiguous,
        .accuracy = for_each_label(classes),
        .out = {"aten::multilabel_margin_loss_backward.grad_input", {"grad_input"}},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::margin_loss_ops
