// The negative log likelihood.
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/backward_calls.h"
#include "opinfo/samples/contiguous_only.h"
#include "opinfo/samples/losses.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::nll_loss_ops {
namespace {

using reference::mean_reduction;
using reference::no_reduction;

constexpr int64_t usual_ignore_index = -100;

Arguments nll_call(const Sampler& s, int64_t rows, int64_t classes) {
  return {{"self", s.tensor({rows, classes}, fill::uniform(-6, 0))},
          {"target", class_labels({rows}, fill::integers(0, classes - 1))},
          {"weight", none},
          {"reduction", mean_reduction},
          {"ignore_index", usual_ignore_index}};
}

Arguments weighted(const Sampler& s, const Arguments& call) {
  return call.with({{"weight", s.tensor({call.tensor("self").sizes[1]}, fill::uniform(0.25, 3))}});
}

/// The samples of one reduction, with weights or without. `suffix` says which.
void nll_samples_with(Sampler& s, int64_t reduction, bool weights, const std::string& suffix) {
  const auto call = [&](int64_t rows, int64_t classes) {
    const Arguments plain = nll_call(s, rows, classes).with({{"reduction", reduction}});
    return weights ? weighted(s, plain) : plain;
  };
  const auto add = [&](std::string_view kind, const Arguments& args) {
    s.add(text("{}/{}/{}", kind, label(args.tensor("self").sizes), suffix), args);
  };
  add("empty", call(0, 5));
  for (const int64_t rows : {1, 2, 7, 31, 32, 33, 65, 257, 1025}) add("size", call(rows, 5));
  for (const int64_t classes : {1, 33, 300}) add("classes", call(6, classes));
  add("unbatched",
      call(1, 5).with({{"self", s.tensor({5})}, {"target", class_labels({}, fill::constant(int64_t{3}))}}));
  // The sum overflows float16, but the mean does not.
  add("many_rows", call(8192, 2).with({{"self", s.tensor({8192, 2}, fill::integers(-12, -8))}}));
  add("large_tail",
      call(300, 1).with(
          {{"self", s.tensor({300, 1}, fill::uniform(-1, 0).patched({.start = -1, .value = -90.0}))}}));
  // After one large loss, each of the others is lost in a sum that is kept in the half type.
  if (is_half(s.dtype()) && !weights) {
    const Patch large = {.start = 1, .value = -std::ldexp(1, facts(s.dtype()).precision)};
    add("large_head",
        call(17, 1).with({{"self", s.tensor({17, 1}, fill::constant(-0.96875).patched(large))}}));
  }

  const auto with_targets = [&](const std::vector<int64_t>& labels, int64_t ignored) {
    const TensorSpec target = class_labels({6}, fill::values({labels.begin(), labels.end()}));
    return call(6, 3).with({{"target", target}, {"ignore_index", ignored}});
  };
  const Arguments some_ignored = with_targets({2, usual_ignore_index, 0}, usual_ignore_index);
  add("ignore/some", some_ignored);
  add("ignore/all", with_targets({usual_ignore_index}, usual_ignore_index));
  add("ignore/class_0", with_targets({2, 0, 1}, 0));
  add("ignore/class_2", with_targets({2, 0, 1}, 2));
  add("ignore/past_classes", with_targets({2, 255, 1}, 255));
  // Only the target elements may be read. A kernel that multiplies the others by 0 turns these values into
  // NaN.
  for (const auto& [kind, value] : {std::pair{"nan", double{NAN}}, {"minus_inf", -HUGE_VAL}}) {
    const auto with_values = [&](std::vector<Number> three_rows) {
      return some_ignored.with({{"self", s.tensor({6, 3}, fill::values(std::move(three_rows)))}});
    };
    add(text("special_values/{}_ignored", kind),
        with_values({-1.0, -2.0, -3.0, value, value, value, -4.0, -5.0, -6.0}));
    add(text("special_values/{}_off_target", kind),
        with_values({value, value, -3.0, -1.0, -1.0, -1.0, -4.0, value, value}));
    add(text("special_values/{}_on_target", kind),
        with_values({-1.0, -2.0, value, -1.0, -1.0, -1.0, -4.0, -5.0, -6.0}));
  }
  if (weights) {
    // The losses are below 1, so that a huge but finite weight cannot pass for an infinite one.
    const Arguments small = some_ignored.with({{"self", s.tensor({6, 3}, fill::uniform(-0.4, -0.1))}});
    s.values("weight/6x3/" + suffix, small, {"weight"}, {Values::nan_tail, Values::inf_tail});
  }
  s.layouts("7x5/" + suffix, call(7, 5));
  // The values have one sign, as log probabilities do, because correct kernels may round each term before
  // adding it.
  s.values("7x5/" + suffix, call(7, 5), {"self"}, {Values::positive, Values::large_negative, Values::zeros});
  add("small", call(7, 5).with({{"self", s.tensor({7, 5}, fill::uniform(-2e-3, 0))}}));
}

void nll_samples(Sampler& s) {
  for (const auto& [tag, reduction] : loss_reductions) {
    nll_samples_with(s, reduction, false, tag);
    nll_samples_with(s, reduction, true, text("{}/weighted", tag));
  }
  s.add("many_rows/65537x2/none", nll_call(s, 65537, 2).with({{"reduction", no_reduction}}));
  s.add("classes/2x66000/mean",
        nll_call(s, 2, 66000)
            .with({{"target", class_labels({2}, fill::values({int64_t{65999}, int64_t{33000}}))}}));
  s.add("zero_weights/7x5/mean", nll_call(s, 7, 5).with({{"weight", s.tensor({5}, fill::constant(0.0))}}));
  Arguments bytes = nll_call(s, 9, 256);
  bytes.tensor("target").dtype = DType::uint8;
  s.add("uint8_target/9x256/mean", bytes);
  s.mixes(8, {}, [&](Random& random) {
    const int64_t rows = random.between(1, 12);
    const int64_t classes = random.between(2, 70);
    const Arguments call = nll_call(s, rows, classes).with({{"reduction", random.between(0, 2)}});
    return random.coin() ? weighted(s, call) : call;
  });
}

/// Without a reduction, kernels take another loop, which has to check the targets too.
void unreduced_bad_targets(Sampler& s, const Arguments& valid) {
  const int64_t classes = valid.tensor("self").sizes[1];
  // In these positions, a kernel that does not validate the target still stays in bounds.
  for (const Patch& bad : {Patch{.start = 0, .value = classes}, {.start = -1, .value = int64_t{-1}}}) {
    Arguments args = valid.with({{"reduction", no_reduction}});
    args.tensor("target").fill = args.tensor("target").fill.patched(bad);
    s.add(bad.start == 0 ? "unreduced/target_too_high" : "unreduced/target_negative", std::move(args));
  }
}

void invalid_nll(Sampler& s) {
  const Arguments valid = nll_call(s, 3, 4);
  unreduced_bad_targets(s, valid);
  s.add("target_too_high", valid.with({{"target", class_labels({3}, fill::constant(int64_t{4}))}}));
  s.add("target_negative", valid.with({{"target", class_labels({3}, fill::constant(int64_t{-1}))}}));
  s.add("target_too_short", valid.with({{"target", class_labels({2}, fill::constant(int64_t{0}))}}));
  s.add("weight_too_short", valid.with({{"weight", s.tensor({3})}}));
  s.add("three_dims", valid.with({{"self", s.tensor({3, 4, 2})}}));
}

Arguments image_call(const Sampler& s, const Shape& sizes, int64_t reduction) {
  return nll_call(s, 1, 1).with(
      {{"self", s.tensor(sizes, fill::uniform(-6, 0))},
       {"target", class_labels({sizes[0], sizes[2], sizes[3]}, fill::integers(0, sizes[1] - 1))},
       {"reduction", reduction}});
}

/// Makes each row an image of one pixel.
bool as_pixels(Sample& sample) {
  if (!sample.name.starts_with("ignore/") && !sample.name.starts_with("special_values/") &&
      !sample.name.starts_with("zero_weights/"))
    return false;
  for (const char* name : {"self", "target"}) {
    Shape& sizes = sample.args.tensor(name).sizes;
    sizes.insert(sizes.end(), {1, 1});
  }
  return true;
}

void image_samples(Sampler& s) {
  small_samples(nll_samples, as_pixels)(s);
  for (const auto& [tag, reduction] : loss_reductions) {
    for (const Shape& sizes : {Shape{1, 1, 1, 1}, {2, 33, 1, 3}, {3, 4, 17, 2}, {2, 3, 2, 7}, {1, 3, 2, 37}})
      s.add(text("size/{}/{}", label(sizes), tag), image_call(s, sizes, reduction));
    for (const Shape& sizes : {Shape{0, 3, 2, 2}, {2, 3, 0, 2}})
      s.add(text("empty/{}/{}", label(sizes), tag), image_call(s, sizes, reduction));
    Arguments args = weighted(s, image_call(s, {2, 5, 3, 4}, reduction)).with({{"ignore_index", 1}});
    s.layouts(text("2x5x3x4/{}/weighted", tag), args);
    // The sum overflows float16, but the mean does not.
    args = image_call(s, {2, 2, 64, 64}, reduction);
    args.tensor("self").fill = fill::integers(-12, -8);
    s.add(text("many_pixels/2x2x64x64/{}", tag), args);
  }
  s.mixes(8, {}, [&](Random& random) {
    const Shape sizes = {random.between(1, 3), random.between(2, 9), random.between(1, 4),
                         random.between(1, 5)};
    const Arguments call = image_call(s, sizes, random.between(0, 2));
    return random.coin() ? weighted(s, call) : call;
  });
}

void invalid_images(Sampler& s) {
  const Arguments valid = image_call(s, {2, 4, 3, 3}, mean_reduction);
  unreduced_bad_targets(s, valid);
  for (const int64_t label : {-1, 4})
    s.add(text("target={}", label), valid.with({{"target", class_labels({2, 3, 3}, fill::constant(label))}}));
  s.add("target_too_narrow", valid.with({{"target", class_labels({2, 3, 2}, fill::constant(int64_t{0}))}}));
  s.add("weight_too_short", valid.with({{"weight", s.tensor({3})}}));
  s.add("three_dims", valid.with({{"self", s.tensor({2, 4, 3})}}));
}

int64_t terms(const Args& args) {
  return args.integer("reduction") == no_reduction ? 1 : args.tensor("target").numel();
}

const std::vector<Implied> usual = {{"reduction", [](const Arguments&) { return mean_reduction; }},
                                    {"ignore_index", [](const Arguments&) { return usual_ignore_index; }}};

const OnGpu adds_atomically = {.nondeterministic = "the losses of the blocks are added atomically",
                               .accumulates_in_half = true};

OpInfo forward(const std::string& name, const std::string& out, Generator samples, Generator invalid,
               Formula formula) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = std::move(samples),
      .invalid = std::move(invalid),
      .reference = std::move(formula),
      .layout = layout::contiguous,
      .accuracy = {.reduces = terms},
      .out = {out, {"output", "total_weight"}},
      .implied = usual,
      .derivative = {.fixed = {"weight"}},
      .on_gpu = name == "aten::nll_loss2d_forward" ? adds_atomically : OnGpu(),
  };
}

OpInfo backward(const std::string& name, const std::string& out, const std::string& forward_op,
                Generator samples, Generator invalid, Formula formula) {
  return {
      .name = name,
      .dtypes = floating_types(),
      .samples = backward_calls(
          {.op = forward_op, .samples = std::move(samples), .saved = "total_weight", .saved_output = 1}),
      .invalid = with_scalars(std::move(invalid), {"grad_output", "total_weight"}),
      .reference = may_refuse_strided(std::move(formula), {"grad_input"}),
      .layout = layout::contiguous,
      .out = {out, {"grad_input"}},
      .implied = usual,
  };
}

const bool registered = register_ops(
    light_forms(),
    {
        forward("aten::nll_loss_forward", "aten::nll_loss_forward.output", nll_samples, invalid_nll,
                reference::nll_loss_forward),
        backward("aten::nll_loss_backward", "aten::nll_loss_backward.grad_input", "aten::nll_loss_forward",
                 nll_samples, invalid_nll, reference::nll_loss_backward),
        forward("aten::nll_loss2d_forward", "aten::nll_loss2d_forward.output", image_samples, invalid_images,
                reference::nll_loss2d_forward),
        backward("aten::nll_loss2d_backward", "aten::nll_loss2d_backward.grad_input",
                 "aten::nll_loss2d_forward", image_samples, invalid_images, reference::nll_loss2d_backward),
    });

}  // namespace
}  // namespace crossref::inline opinfo::nll_loss_ops
