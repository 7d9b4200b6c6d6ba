// The normalizations with a weight and a bias for each channel.
#include "opinfo/forms.h"
#include "opinfo/normalized.h"
#include "opinfo/op_info.h"
#include "opinfo/rowwise.h"
#include "reference/norm.h"

namespace crossref {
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
    // Channels and members of the batch whose statistics differ.
    add("ramp", s.tensor({3, 6, 5, 7}, fill::ramp(-2, 0.0125)));
    eps_samples(s, tag({3, 4, 5}), call(s.tensor({3, 4, 5})), "input");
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
  // The composite takes the sizes from its input, so it has no call in which they differ.
  return native.integer("N") * native.integer("C") * native.integer("HxW") ==
         numel(native.tensor("input").sizes);
}

bool as_batch_norm(Sample& sample) {
  sample.args.set("cudnn_enabled", true);
  return true;
}

/// The native op leaves these checks to the composite.
void short_parameters(Sampler& s) {
  for (const std::string& name : parameters)
    s.add(name + "_too_short", batch_call(s.tensor({3, 4}), false).with({{name, s.tensor({3})}}));
}

int64_t batch_terms(const Args& args) {
  const Array& input = args.tensor("input");
  return args.flag("training") ? input.numel() / input.sizes[1] : 1;
}

/// The result keeps a channels-last format. On a GPU, `gpu_rule` is right too.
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
    },
    {
        .name = "aten::native_batch_norm",
        .dtypes = floating_types(),
        .samples = batch_samples,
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
});

}  // namespace
}  // namespace crossref
