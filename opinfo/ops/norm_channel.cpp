// Group norm and batch norm, which have a weight and a bias for each channel.
#include <algorithm>

#include "opinfo/forms.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/normalized.h"
#include "opinfo/samples/on_gpu.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"
#include "reference/norm.h"

namespace crossref::inline opinfo::norm_channel_ops {
namespace {

using enum Values;

/// Makes a call from an input of sizes [N, C, ...].
using ChannelCall = std::function<Arguments(const TensorSpec& input)>;

const std::vector<std::string> parameters = {"weight", "bias", "running_mean", "running_var"};

/// The samples of one kind of call, whose names end in `suffix`.
struct Channelwise {
  Sampler& s;
  ChannelCall call;
  std::string suffix;

  [[nodiscard]] std::string tag(const Shape& sizes) const { return label(sizes) + suffix; }

  /// Libraries have a kernel for each memory format.
  template <class Use>
  void in_each_format(const TensorSpec& input, Use use) const {
    use(tag(input.sizes), call(input));
    if (const auto last = arranged(input, Arrangement::channels_last))
      use(tag(input.sizes) + "/channels_last", call(*last));
  }

  void add(std::string_view kind, const TensorSpec& input) const {
    in_each_format(input, [&](const std::string& name, const Arguments& args) {
      s.add(text("{}/{}", kind, name), args);
    });
  }

  void values(const Shape& sizes, const std::vector<Values>& kinds) const {
    in_each_format(s.tensor(sizes), [&](const std::string& name, const Arguments& args) {
      s.values(name, args, {"input"}, kinds);
    });
  }

  void sizes() const {
    const Fill off_centre = fill::normal(0.75, 1.5);
    for (const int64_t width : {1, 2, 7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 129, 257}) {
      add("size", s.tensor({3, 4, 1, width}, off_centre));
      add("channels", s.tensor({2, 2 * width, 3, 2}, off_centre));
    }
    for (const Shape& sizes : {Shape{5, 6}, {33, 40}, {3, 6, 11}, {1, 6, 4, 5}, {2, 4, 3, 2, 5}}) {
      add("rank", s.tensor(sizes));
    }
    for (const Shape& sizes : {Shape{2, 4, 33, 33}, {1, 2, 100, 101}}) {
      add("large_tail", s.tensor(sizes, heavy_tails(s.dtype(), {sizes[2] * sizes[3]}, 60)));
    }
  }

  void values() const {
    values({3, 4, 5, 7}, all_values());
    values({2, 4, 16, 16}, {large_mean, huge, constant});
    values({2, 2, 40, 60}, {positive});
    values({40, 6}, {large_mean, nan_body});
    // A ramp gives each channel and each batch item different statistics.
    add("ramp", s.tensor({3, 6, 5, 7}, fill::ramp(-2, 0.0125)));
    eps_samples(s, tag({3, 4, 5}), call(s.tensor({3, 4, 5})), "input");
  }

  void nonfinite_parameters() const {
    in_each_format(s.tensor({3, 18, 2, 3}), [&](const std::string& tag, const Arguments& args) {
      for (const std::string& name : parameters) {
        if (args.has(name)) s.values(text("{}/{}", tag, name), args, {name}, {nan_body, inf_body});
      }
    });
  }

  void optional_parameters() const {
    in_each_format(s.tensor({3, 6, 5, 7}), [&](const std::string& name, const Arguments& args) {
      s.add("no_weight/" + name, without(args, {"weight"}));
      s.add("no_bias/" + name, without(args, {"bias"}));
      s.add("no_weight,no_bias/" + name, without(args, {"weight", "bias"}));
      if (is_half(s.dtype()))
        s.add("float32_parameters/" + name, with_dtype(args, parameters, DType::float32), Outcome::either);
    });
  }

  void all() const {
    sizes();
    values();
    nonfinite_parameters();
    optional_parameters();
    for (const Shape& sizes : {Shape{3, 6, 4, 5}, {5, 4, 1}}) s.layouts(tag(sizes), call(s.tensor(sizes)));
    s.layouts(tag({3, 4, 2, 5}) + "/channels_last",
              call(*arranged(s.tensor({3, 4, 2, 5}), Arrangement::channels_last)));
    s.mixes(8, {"input"}, [&](Random& random) {
      Shape sizes(random.between(3, 5));
      for (int64_t& size : sizes) size = random.between(2, 6);
      sizes[1] = 2 * random.between(1, 20);
      return call(s.tensor(sizes));
    });
  }
};

Arguments group_call(const TensorSpec& input, int64_t groups) {
  const Shape& sizes = input.sizes;
  return {{"input", input},
          {"weight", parameter_for(input, {sizes[1]})},
          {"bias", parameter_for(input, {sizes[1]})},
          {"N", sizes[0]},
          {"C", sizes[1]},
          {"HxW", numel(Shape(sizes.begin() + 2, sizes.end()))},
          {"group", groups},
          {"eps", 1e-5}};
}

void group_samples(Sampler& s) {
  const auto in_groups = [&](int64_t groups, const std::string& suffix) {
    return Channelwise{s, [=](const TensorSpec& input) { return group_call(input, groups); }, suffix};
  };
  const Channelwise usual = in_groups(2, "");
  usual.all();
  usual.add("empty", s.tensor({0, 4, 3}));
  for (const int64_t groups : {1, 3, 32, 96}) {
    in_groups(groups, text("/group={}", groups)).add("groups", s.tensor({2, 96, 3, 3}));
  }
  in_groups(1, "/group=1").add("many_rows", s.tensor({65537, 1, 3}));
}

void invalid_groups(Sampler& s) {
  const Arguments valid = group_call(s.tensor({2, 6, 5}), 2);
  s.add("group_does_not_divide", valid.with({{"group", 4}}));
  s.add("group_zero", valid.with({{"group", 0}}));
  s.add("sizes_differ", valid.with({{"HxW", 4}}));
  s.add("weight_too_short", valid.with({{"weight", s.tensor({2})}}));
}

Arguments batch_call(const TensorSpec& input, bool training) {
  const TensorSpec per_channel = parameter_for(input, {input.sizes[1]});
  TensorSpec variances = per_channel;
  variances.fill = fill::uniform(0.25, 3);
  return {{"input", input},           {"weight", per_channel},
          {"bias", per_channel},      {"running_mean", per_channel},
          {"running_var", variances}, {"training", training},
          {"momentum", 0.1},          {"eps", 1e-5}};
}

void batch_samples(Sampler& s) {
  const Channelwise training = {s, [](const TensorSpec& x) { return batch_call(x, true); }, "/training"};
  training.all();
  training.add("many_rows", s.tensor({65537, 2}));
  training.add("size", s.tensor({3, 1, 4, 5}));
  // Few values, so that the running variance is far from the biased one.
  const Arguments few = training.call(s.tensor({3, 20}));
  for (const double momentum : {0.0, 0.7, 1.0}) {
    s.add(text("momentum/{}/3x20/training", momentum), few.with({{"momentum", momentum}}));
  }
  s.add("no_running/3x20/training", without(few, {"running_mean", "running_var"}));
  s.add("no_running,no_weight,no_bias/3x4x5x7/training",
        without(training.call(s.tensor({3, 4, 5, 7})), parameters));

  const Channelwise eval = {s, [](const TensorSpec& x) { return batch_call(x, false); }, "/eval"};
  eval.all();
  eval.add("empty", s.tensor({0, 4, 3}));
  eval.add("size", s.tensor({1, 20}));
  for (const double variance : {0.0, 2e-5}) {
    s.add(text("small_variance/{}/3x4x5/eval", variance),
          eval.call(s.tensor({3, 4, 5})).with({{"running_var", s.tensor({4}, fill::constant(variance))}}));
  }
}

void invalid_batches(Sampler& s) {
  const Arguments valid = batch_call(s.tensor({3, 4}), true);
  s.add("no_channels", valid.with({{"input", s.tensor({4})}}));
  s.add("only_running_mean", without(valid, {"running_var"}));
  s.add("eval_without_running", without(valid, {"running_mean", "running_var"}).with({{"training", false}}));
}

bool as_group_norm(Sample& sample) {
  const Arguments native = sample.args;
  sample.args = omitting(native, {"N", "C", "HxW", "group"}).with({{"num_groups", native.integer("group")}});
  // group_norm takes the sizes from its input, so drop the samples in which N, C and HxW disagree with it.
  return native.integer("N") * native.integer("C") * native.integer("HxW") ==
         numel(native.tensor("input").sizes);
}

bool as_batch_norm(Sample& sample) {
  sample.args.set("cudnn_enabled", true);
  return true;
}

/// batch_norm validates these sizes, while native_batch_norm does not.
void short_parameters(Sampler& s) {
  for (const std::string& name : parameters)
    s.add(name + "_too_short", batch_call(s.tensor({3, 4}), false).with({{name, s.tensor({3})}}));
}

/// native_batch_norm does not validate the running statistics' sizes. It may raise or return anything, but
/// must not write out of bounds.
void short_statistics(Sampler& s) {
  if (s.dtype() != DType::float32) return;
  const Arguments valid = batch_call(s.tensor({3, 4}), true);
  s.add("running_too_short/3x4/training",
        valid.with({{"running_mean", s.tensor({2})}, {"running_var", s.tensor({2})}}), Outcome::either);
}

/// Adapts the samples of native_batch_norm to a _native_batch_norm_legit overload that lacks these arguments.
Generator legit(const Generator& base, const std::vector<std::string>& lacking,
                std::optional<bool> training) {
  return thinned(small_samples(base,
                               [=](Sample& sample) {
                                 const bool takes_running = std::ranges::count(lacking, "running_mean") == 0;
                                 if (training && sample.args.flag("training") != *training) return false;
                                 if (takes_running &&
                                     !(sample.args.has("running_mean") && sample.args.has("running_var")))
                                   return false;
                                 if (!takes_running && sample.name.find("running") != std::string::npos)
                                   return false;
                                 sample.args = omitting(sample.args, lacking);
                                 return true;
                               }),
                 by_geometry(3));
}

void eval_without_statistics(Sampler& s) {
  s.add("eval_without_running",
        omitting(batch_call(s.tensor({3, 4}), false), {"running_mean", "running_var"}));
}

Value::List output_mask(int bits) { return {(bits & 4) != 0, (bits & 2) != 0, (bits & 1) != 0}; }

/// Adds `grad_out` in the input's layout, and the two statistics that a forward call saves.
Arguments with_gradient(const Arguments& forward, const std::vector<std::string>& statistics,
                        const Shape& sizes) {
  TensorSpec gradient = forward.tensor("input");
  gradient.fill = fill::normal();
  Arguments args =
      omitting(forward, {"bias"}).with({{"grad_out", gradient}, {"output_mask", output_mask(7)}});
  for (const std::string& name : statistics) args.set(name, parameter_for(gradient, sizes));
  return args;
}

void gradient_samples(const Channelwise& form) {
  Sampler& s = form.s;
  form.all();
  form.in_each_format(s.tensor({3, 6, 5, 7}), [&](const std::string& tag, const Arguments& args) {
    s.values(tag + "/grad_out", args, {"grad_out"},
             {positive, wide, zeros, large_tail, nan_body, nan_tail, inf_body});
    for (int bits = 1; bits < 7; ++bits)
      s.add(text("output_mask/{:03b}/{}", bits, tag), args.with({{"output_mask", output_mask(bits)}}));
  });
  // Other layouts have a kernel of their own.
  s.values(form.tag({3, 6, 35}) + "/strided/grad_out",
           form.call(*arranged(s.tensor({3, 6, 35}), Arrangement::sliced)), {"grad_out"},
           {large_mean, nan_body});
  // The gradients of the weight and bias are sums over the batch and the spatial dimensions.
  for (const Shape& sizes : {Shape{2, 2, 40, 60}, {1500, 2, 1, 2}}) {
    form.in_each_format(s.tensor(sizes), [&](const std::string& tag, const Arguments& args) {
      s.values(tag + "/grad_out", args, {"grad_out"}, {positive});
    });
  }
}

/// Sets `statistics` to what `op` saves for the sample's current input. Returns false if the sample does not
/// apply to the backward op. `always_wide` makes the statistics of a half type float32, as a GPU's batch norm
/// does, but not its group norm.
bool save_statistics(Sample& sample, const std::string& op, const std::vector<std::string>& statistics,
                     const Arguments& forward, bool always_wide) {
  Arguments& args = sample.args;
  if (sample.name.find("no_bias") != std::string::npos) return false;
  args = omitting(args, {"bias"});
  if (!args.has("weight")) args.set("output_mask", output_mask(4));
  TensorSpec& input = args.tensor("input");
  // Correct kernels compute the cube of rstd, which must stay within float32's range.
  if (sample.name.starts_with("huge/") && input.dtype != DType::float16) input.fill = fill::normal(0, 1e9);
  const bool wide_statistics =
      is_half(input.dtype) && (always_wide || sample.name.starts_with("float32_parameters/"));
  int64_t output = 0;
  for (const std::string& name : statistics) {
    TensorSpec& saved = args.tensor(name);
    if (is_expanded(saved.sizes, saved.actual_strides())) return false;
    if (wide_statistics) saved.dtype = DType::float32;
    ++output;
    if (numel(saved.sizes) == 0) continue;
    saved.from = std::make_shared<EarlierCall>(EarlierCall{
        .op = op,
        .args = without(forward, {"weight", "bias"}).with({{"input", input}, {"eps", args.number("eps")}}),
        .output = output});
  }
  return true;
}

Arguments group_backward_call(const TensorSpec& input, int64_t groups) {
  return with_gradient(group_call(input, groups), {"mean", "rstd"}, {input.sizes[0], groups});
}

void group_backward_samples(Sampler& s) {
  const auto stated = [](Sampler& all) {
    const auto in_groups = [&](int64_t groups, const std::string& suffix) {
      return Channelwise{all, [=](const TensorSpec& x) { return group_backward_call(x, groups); }, suffix};
    };
    gradient_samples(in_groups(2, ""));
    in_groups(2, "").add("empty", all.tensor({0, 4, 3}));
    for (const int64_t groups : {1, 3, 32, 96})
      in_groups(groups, text("/group={}", groups)).add("groups", all.tensor({2, 96, 3, 3}));
  };
  adapted(stated, [&](Sample& sample) {
    const Arguments forward = group_call(sample.args.tensor("input"), sample.args.integer("group"));
    const bool kept =
        save_statistics(sample, "aten::native_group_norm", {"mean", "rstd"}, forward, /*always_wide=*/false);
    sample.args = omitting(sample.args, {"eps"});
    return kept;
  })(s);
}

void invalid_group_backward(Sampler& s) {
  const Arguments valid = omitting(group_backward_call(s.tensor({2, 6, 5}), 2), {"eps"});
  s.add("sizes_differ", valid.with({{"HxW", 4}}));
  s.add("mean_too_short", valid.with({{"mean", s.tensor({1, 2})}}));
  s.add("weight_too_short", valid.with({{"weight", s.tensor({2})}}));
}

void batch_backward_samples(Sampler& s) {
  const std::vector<std::string> statistics = {"save_mean", "save_invstd"};
  const auto stated = [&](Sampler& all) {
    for (const bool train : {true, false}) {
      const auto call = [&](const TensorSpec& x) {
        // In evaluation, the forward op saves empty tensors.
        return with_gradient(omitting(batch_call(x, train), {"training", "momentum"}), statistics,
                             {train ? x.sizes[1] : 0})
            .with({{"train", train}});
      };
      gradient_samples({all, call, train ? "/training" : "/eval"});
      if (train)
        all.add("no_running/3x4x5/training",
                without(call(all.tensor({3, 4, 5})), {"running_mean", "running_var"}));
    }
  };
  adapted(stated, [&](Sample& sample) {
    const Arguments forward = without(batch_call(sample.args.tensor("input"), true), parameters);
    return save_statistics(sample, "aten::native_batch_norm", statistics, forward,
                           /*always_wide=*/s.request().device != "cpu");
  })(s);
}

int64_t channel_terms(const Args& args) {
  const Array& input = args.tensor("input");
  return input.numel() / std::max<int64_t>(input.sizes[1], 1);
}

int64_t group_backward_terms(const Args& args) {
  return std::max(channel_terms(args), args.integer("C") / args.integer("group") * args.integer("HxW"));
}

int64_t batch_terms(const Args& args) {
  return args.has("training") && args.flag("training") ? channel_terms(args) : 1;
}

/// The first output keeps the input's channels-last format. On a GPU, `gpu_rule` is also accepted.
LayoutRule first_in_format(const LayoutRule& gpu_rule) {
  const auto first = [=](const LayoutQuestion& question) {
    Layout found = layout::memory_format_of({"input"})(question);
    if (question.device != "cpu") found.strides.push_back(gpu_rule(question).strides[0]);
    return found;
  };
  return layout::each({first, layout::contiguous, layout::contiguous});
}

/// The product of the input's sizes from `first` up to `last`.
Implied implied_size(std::string name, std::size_t first, std::size_t last) {
  return {std::move(name), [=](const Arguments& others) {
            const Shape& sizes = others.tensor("input").sizes;
            return numel(Shape(sizes.begin() + std::min(first, sizes.size()),
                               sizes.begin() + std::min(last, sizes.size())));
          }};
}

const Implied usual_eps = {"eps", [](const Arguments&) { return 1e-5; }};
const Implied usual_momentum = {"momentum", [](const Arguments&) { return 0.1; }};
const Implied implied_training = {"training",
                                  [](const Arguments& others) { return !others.has("running_mean"); }};

const bool registered = register_ops({
    {
        .name = "aten::native_group_norm",
        .dtypes = floating_types(),
        .samples = group_samples,
        .invalid = invalid_groups,
        .reference = reference::native_group_norm,
        .layout = first_in_format(layout::contiguous),
        .accuracy = {.reduces =
                         [](const Args& args) {
                           return args.integer("C") / args.integer("group") * args.integer("HxW");
                         }},
        .implied = {implied_size("N", 0, 1), implied_size("C", 1, 2), implied_size("HxW", 2, SIZE_MAX),
                    usual_eps},
        .on_gpu = {.refuses = unless_contiguous({"input"})},
    },
    {
        .name = "aten::native_batch_norm",
        .dtypes = floating_types(),
        .samples = all_of({batch_samples, short_statistics}),
        .invalid = invalid_batches,
        .reference = reference::native_batch_norm,
        .layout = first_in_format(layout::preserve("input")),
        .accuracy = {.reduces = batch_terms},
        .writes = {"running_mean", "running_var"},
        .implied = {usual_momentum, usual_eps, implied_training},
    },
    {
        .name = "aten::group_norm",
        .dtypes = floating_types(),
        .samples = small_samples(group_samples, as_group_norm),
        .invalid = small_samples(invalid_groups, as_group_norm),
        .reference = reference::group_norm,
        .layout = first_in_format(layout::contiguous),
        .accuracy = {.reduces =
                         [](const Args& args) {
                           const Shape& sizes = args.tensor("input").sizes;
                           return numel(Shape(sizes.begin() + 1, sizes.end())) / args.integer("num_groups");
                         }},
    },
    {
        .name = "aten::batch_norm",
        .dtypes = floating_types(),
        .samples = small_samples(batch_samples, as_batch_norm),
        .invalid = small_samples(all_of({invalid_batches, short_parameters}), as_batch_norm),
        .reference = reference::batch_norm,
        .layout = first_in_format(layout::preserve("input")),
        .accuracy = {.reduces = batch_terms},
        .writes = {"running_mean", "running_var"},
        .implied = {usual_momentum,
                    usual_eps,
                    implied_training,
                    {"cudnn_enabled", [](const Arguments&) { return true; }}},
    },
    {
        .name = "aten::_native_batch_norm_legit",
        .dtypes = floating_types(),
        .samples = legit(batch_samples, {}, std::nullopt),
        .invalid = legit(invalid_batches, {}, std::nullopt),
        .reference = reference::native_batch_norm,
        .layout = first_in_format(layout::preserve("input")),
        .accuracy = {.reduces = batch_terms},
        .writes = {"running_mean", "running_var"},
        .implied = {usual_momentum, usual_eps},
    },
    {
        .name = "aten::_native_batch_norm_legit.no_stats",
        .dtypes = floating_types(),
        .samples = legit(batch_samples, {"running_mean", "running_var"}, true),
        .invalid = eval_without_statistics,
        .reference = reference::native_batch_norm,
        .layout = first_in_format(layout::preserve("input")),
        .accuracy = {.reduces = batch_terms},
        .implied = {usual_momentum, usual_eps, implied_training},
    },
    {
        .name = "aten::_native_batch_norm_legit_no_training",
        .dtypes = floating_types(),
        .samples = legit(batch_samples, {"training"}, false),
        .invalid = legit(invalid_batches, {"training"}, std::nullopt),
        .reference = reference::batch_norm_no_training,
        .layout = first_in_format(layout::preserve("input")),
        .accuracy = {.reduces = batch_terms},
        .implied = {usual_momentum, usual_eps},
    },
    {
        .name = "aten::native_group_norm_backward",
        .dtypes = floating_types(),
        .samples = thinned(group_backward_samples, by_geometry(2)),
        .invalid = invalid_group_backward,
        .reference = reference::native_group_norm_backward,
        .layout = first_in_format(layout::contiguous),
        .accuracy = {.reduces = group_backward_terms},
        .implied = {implied_size("N", 0, 1), implied_size("C", 1, 2), implied_size("HxW", 2, SIZE_MAX)},
        .on_gpu = {.refuses = unless_contiguous({"input", "grad_out"})},
    },
    {
        .name = "aten::native_batch_norm_backward",
        .dtypes = floating_types(),
        .samples = thinned(batch_backward_samples, by_geometry(3)),
        .reference = reference::native_batch_norm_backward,
        .layout = or_contiguous_on_gpu(first_in_format(layout::preserve("input"))),
        .accuracy = {.reduces = channel_terms},
        .implied = {usual_eps},
    },
});

/// The `out=` form is tested only in training and in float32 and float64. Otherwise devices differ in the
/// statistics that they save, so no output tensors would suit them all.
OpInfo batch_norm_into() {
  OpInfo op = *find_op("aten::native_batch_norm");
  op.dtypes = {DType::float32, DType::float64};
  op.samples = adapted(batch_samples,
                       [](Sample& sample) { return sample.shows_layouts && sample.args.flag("training"); });
  op.invalid = {};
  op.out = {"aten::native_batch_norm.out", {"out", "save_mean", "save_invstd"}};
  op.on_gpu.refuses = unless_contiguous({"out", "save_mean", "save_invstd"});
  return out_form(op);
}

const bool form_registered = register_ops({batch_norm_into()});

}  // namespace
}  // namespace crossref::inline opinfo::norm_channel_ops
