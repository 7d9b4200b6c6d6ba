#include "reference/norm.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/moments.h"

namespace crossref::reference {
namespace {

const Array& floating_input(const Args& args) {
  const Array& x = args.tensor("input");
  require_common_dtype(x);
  if (x.numel() == 0 && !is_floating(x.dtype)) throw Undefined("an empty input's dtype need not be checked");
  require(is_floating(x.dtype), "input must be floating, got {}", name(x.dtype));
  return x;
}

/// The elements of an optional tensor, which must have these sizes. If it is None, they all equal
/// `otherwise`.
Vector parameter(const Args& args, std::string_view name, const Shape& sizes, double otherwise) {
  const Array* given = args.optional_tensor(name);
  if (given == nullptr) {
    Array filler = Array::zeros(DType::float64, sizes);
    return flat(filler) + otherwise;
  }
  require(given->sizes == sizes, "{} must have sizes {}, got {}", name, bracketed(sizes),
          bracketed(given->sizes));
  if (!is_floating(given->dtype)) throw Undefined(text("{} is not floating", name));
  return flat(*given);
}

/// Whether any of these tensors differs from the input in dtype. Devices differ in which combinations they
/// accept.
bool is_mixed(const Args& args, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    return args.has(name) && args.tensor(name).dtype != args.tensor("input").dtype;
  });
}

/// A saved statistic. For a half type, ATen keeps it in float32 on a GPU, and on the CPU only if the
/// parameters are float32.
Output statistic(DType input, bool mixed, const Shape& sizes) {
  if (!is_half(input)) return {.value = Array::zeros(input, sizes)};
  return {.value = Array::zeros(mixed ? DType::float32 : input, sizes),
          .other_dtype = mixed ? input : DType::float32};
}

/// The input as a matrix, each of whose rows is normalized.
struct Rows {
  Shape shape;  ///< The normalized dimensions.
  Shape kept;   ///< The input's sizes, with 1 in the normalized dimensions.
  int64_t length;
  int64_t count;

  explicit Rows(const Args& args)
      : shape(args.integers("normalized_shape")), kept(args.tensor("input").sizes) {
    require(!shape.empty(), "normalized_shape must not be empty");
    require(shape.size() <= kept.size() && std::equal(shape.rbegin(), shape.rend(), kept.rbegin()),
            "input must end in the sizes {}, got {}", bracketed(shape), bracketed(kept));
    std::fill(kept.end() - std::ssize(shape), kept.end(), 1);
    length = numel(shape);
    count = numel(kept);
  }

  template <class Values>
  [[nodiscard]] auto of(Values& values, int64_t row) const {
    return flat(values).segment(row * length, length);
  }
};

/// y = (x - mean) * rstd * weight + bias, where each element belongs to one group, which has a mean and an
/// rstd, and to one channel, which has a weight and a bias.
struct Standardized {
  Output y;
  Output mean;
  Output rstd;

  Standardized(const Array& x, bool mixed, const Shape& groups)
      : y{.value = Array::zeros(x.dtype, x.sizes), .cancels = std::vector<double>(x.real.size())},
        mean(statistic(x.dtype, mixed, groups)),
        rstd(mean) {}

  void set_group(int64_t group, const Moments& found, int64_t count, double eps) {
    mean.value.real[group] = found.mean;
    rstd.value.real[group] = 1 / std::sqrt(found.squares / count + eps);
    if (found.infinite) mean.allow(group, Leeway::nonfinite);
    if (count == 0) mean.allow(group, Leeway::any);
    if (found.infinite || count == 0) rstd.allow(group, Leeway::any);
  }

  void set_element(int64_t i, double x, int64_t group, double weight, double bias) {
    const double scale = rstd.value.real[group] * weight;
    y.value.real[i] = (x - mean.value.real[group]) * scale + bias;
    // Kernels may scale x and the mean before they subtract one from the other.
    y.cancels[i] = std::isfinite(x * scale) ? std::abs(x * scale) : 0;
    if (std::isinf(weight)) y.allow(i, Leeway::nonfinite);
  }

  Outputs finish() { return outputs(std::move(y), std::move(mean), std::move(rstd)); }
};

/// The running statistics of a batch norm, as outputs that hold their old values.
Outputs running_statistics(const Args& args) {
  Outputs running;
  for (const char* name : {"running_mean", "running_var"}) {
    if (args.has(name)) running.push_back({.value = args.tensor(name), .writes = name});
  }
  require(running.size() != 1, "running_mean and running_var must be given together");
  require(args.flag("training") || !running.empty(), "evaluation needs running_mean and running_var");
  return running;
}

void update_running(Outputs& running, int64_t channel, const Moments& found, int64_t count, double momentum) {
  const auto blend = [&](Output& average, double latest) {
    double& value = average.value.real[channel];
    // Kernels that add momentum * (latest - value) compute inf - inf.
    if (found.infinite || std::isinf(value)) average.allow(channel, Leeway::nonfinite);
    value = (1 - momentum) * value + momentum * latest;
  };
  blend(running[0], found.mean);
  blend(running[1], found.squares / (count - 1));
  // One value has no unbiased variance.
  if (count == 1) running[1].allow(channel, Leeway::any);
}

/// The saved inputs of the backward pass of a norm over an input of sizes [N, C, ...].
struct SavedChannels {
  Vector weight;
  Vector mean;  ///< `mean` and `rstd` have one element for each group.
  Vector rstd;
  int64_t channels_in_group = 1;
  bool across_batch = false;  ///< Whether each group spans the whole batch, as in batch norm.
  /// Whether the statistics were computed from the input, and so contribute to its gradient.
  bool from_input = true;
  DType parameters = DType::float32;
};

Outputs channel_gradients(const Args& args, const SavedChannels& saved) {
  const Array& x = args.tensor("input");
  const Array& dy = args.tensor("grad_out");
  const auto& mask = args.list("output_mask");
  if (dy.sizes != x.sizes || dy.dtype != x.dtype || mask.size() != 3)
    throw Undefined("the op trusts grad_out to fit the forward call");
  const int64_t channels = x.sizes[1];
  const int64_t area = numel(Shape(x.sizes.begin() + 2, x.sizes.end()));
  const int64_t count = x.numel();
  const auto channel_of = [&](int64_t i) { return i / area % channels; };
  const auto group_of = [&](int64_t i) {
    return saved.across_batch ? channel_of(i) : i / area / saved.channels_in_group;
  };
  const auto normal = [&](int64_t i) {
    return (x.real[i] - saved.mean[group_of(i)]) * saved.rstd[group_of(i)];
  };

  std::vector<long double> dweight(channels);
  std::vector<long double> dbias(channels);
  std::vector<long double> shifts(saved.mean.size());
  std::vector<long double> slopes(saved.mean.size());
  std::vector<bool> infinite(saved.mean.size());
  for (int64_t i = 0; i < count; ++i) {
    const int64_t channel = channel_of(i);
    const double moment = dy.real[i] * normal(i);
    dweight[channel] += moment;
    dbias[channel] += dy.real[i];
    shifts[group_of(i)] += dy.real[i] * saved.weight[channel];
    slopes[group_of(i)] += moment * saved.weight[channel];
    if (std::isinf(dy.real[i] * saved.weight[channel])) infinite[group_of(i)] = true;
  }
  Output dx{.value = Array::zeros(x.dtype, x.sizes), .cancels = std::vector<double>(count)};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t group = group_of(i);
    dx.value.real[i] = dy.real[i] * saved.weight[channel_of(i)] * saved.rstd[group];
    if (!saved.from_input) continue;
    // In a small group the three terms cancel whatever the inputs are.
    dx.cancels[i] = dx.value.real[i];
    const int64_t members = count / std::ssize(shifts);
    const auto through = static_cast<double>((shifts[group] + normal(i) * slopes[group]) / members);
    dx.value.real[i] -= through * saved.rstd[group];
    // Whether infinities cancel to NaN depends on how a kernel groups the terms.
    if (infinite[group] || std::isinf(slopes[group])) dx.allow(i, Leeway::nonfinite);
  }
  Outputs all = outputs(std::move(dx), Array::zeros(saved.parameters, {channels}),
                        Array::zeros(saved.parameters, {channels}));
  for (int64_t channel = 0; channel < channels; ++channel) {
    all[1].value.real[channel] = static_cast<double>(dweight[channel]);
    all[2].value.real[channel] = static_cast<double>(dbias[channel]);
    // Kernels that sum dy * x and dy * mean separately compute inf - inf.
    if (std::isinf(dweight[channel])) all[1].allow(channel, Leeway::nonfinite);
  }
  for (std::size_t i = 0; i < all.size(); ++i) all[i].absent = !std::get<bool>(mask[i].data);
  return all;
}

/// The elements of a tensor that the op does not validate. Throws Undefined unless it is floating and has
/// `count` elements.
Vector trusted(const Args& args, std::string_view name, int64_t count) {
  const Array* given = args.optional_tensor(name);
  if (given == nullptr || given->numel() != count || !is_floating(given->dtype))
    throw Undefined(text("the op trusts {} to fit the forward call", name));
  return flat(*given);
}

}  // namespace

int64_t normalized_count(const Args& args) { return numel(args.integers("normalized_shape")); }

Outputs rms_norm(const Args& args) {
  const Array& x = floating_input(args);
  const Rows rows(args);
  const Vector weight = parameter(args, "weight", rows.shape, 1);
  const double eps = args.has("eps")             ? args.number("eps")
                     : x.dtype == DType::float64 ? std::numeric_limits<double>::epsilon()
                                                 : std::numeric_limits<float>::epsilon();
  Array y = Array::zeros(x.dtype, x.sizes);
  for (int64_t row = 0; row < rows.count && rows.length > 0; ++row) {
    const double mean_square = precise_sum(rows.of(x, row).square()) / rows.length;
    rows.of(y, row) = rows.of(x, row) / std::sqrt(mean_square + eps) * weight;
  }
  return outputs(std::move(y));
}

Outputs native_layer_norm(const Args& args) {
  const Array& x = floating_input(args);
  const Rows rows(args);
  const Vector weight = parameter(args, "weight", rows.shape, 1);
  const Vector bias = parameter(args, "bias", rows.shape, 0);
  const double eps = args.number("eps");
  const bool mixed = is_mixed(args, {"weight", "bias"});
  Standardized result(x, mixed, rows.kept);
  result.y.may_raise = mixed;
  for (int64_t row = 0; row < rows.count; ++row) {
    result.set_group(row, moments(rows.of(x, row)), rows.length, eps);
    for (int64_t column = 0, i = row * rows.length; column < rows.length; ++column, ++i) {
      result.set_element(i, x.real[i], row, weight[column], bias[column]);
    }
  }
  return result.finish();
}

Outputs layer_norm(const Args& args) { return outputs(std::move(native_layer_norm(args)[0])); }

Outputs native_layer_norm_backward(const Args& args) {
  const Array& x = floating_input(args);
  const Rows rows(args);
  const Vector weight = parameter(args, "weight", rows.shape, 1);
  parameter(args, "bias", rows.shape, 0);
  const Array& dy = args.tensor("grad_out");
  const Array& mean = args.tensor("mean");
  const Array& rstd = args.tensor("rstd");
  const auto& mask = args.list("output_mask");
  if (dy.sizes != x.sizes || mean.numel() != rows.count || rstd.numel() != rows.count || mask.size() != 3 ||
      !is_floating(dy.dtype) || !is_floating(mean.dtype) || !is_floating(rstd.dtype)) {
    throw Undefined("the op trusts grad_out, mean and rstd to fit the forward call");
  }

  Output dx{.value = Array::zeros(x.dtype, x.sizes), .cancels = std::vector<double>(x.real.size())};
  using Sums = Eigen::Array<long double, Eigen::Dynamic, 1>;
  Sums dweight = Sums::Zero(rows.length);
  Sums dbias = Sums::Zero(rows.length);
  Vector normal;
  Vector g;
  for (int64_t row = 0; row < rows.count && rows.length > 0; ++row) {
    normal = (rows.of(x, row) - mean.real[row]) * rstd.real[row];
    g = rows.of(dy, row) * weight;
    const double shift = precise_sum(g) / rows.length;
    const double slope = precise_sum(g * normal) / rows.length;
    rows.of(dx.value, row) = (g - shift - normal * slope) * rstd.real[row];
    dweight += (rows.of(dy, row) * normal).cast<long double>();
    dbias += rows.of(dy, row).cast<long double>();
    if (std::isfinite(shift + slope)) {
      // In a short row the three terms cancel whatever the inputs are.
      rows.of(dx.cancels, row) = (g * rstd.real[row]).abs();
    } else if (!g.isNaN().any() && !normal.isNaN().any()) {
      // Whether infinities cancel to NaN depends on how a kernel groups the terms.
      for (int64_t i = 0; i < rows.length; ++i) dx.allow(row * rows.length + i, Leeway::nonfinite);
    }
  }

  const auto gradient_of = [&](std::string_view name, const Sums& sums) {
    Output gradient{.value = Array::zeros(args.tensor(args.has(name) ? name : "input").dtype, rows.shape)};
    flat(gradient.value) = sums.cast<double>();
    return gradient;
  };
  Outputs all = outputs(std::move(dx), gradient_of("weight", dweight), gradient_of("bias", dbias));
  for (std::size_t i = 0; i < all.size(); ++i) all[i].absent = !std::get<bool>(mask[i].data);
  // Kernels that sum dy * x and dy * mean separately compute inf - inf.
  for (int64_t i = 0; i < rows.length; ++i) {
    if (std::isinf(dweight[i])) all[1].allow(i, Leeway::nonfinite);
  }
  // ATen allocates each gradient like its parameter, so it may raise if that parameter is None.
  all[0].may_raise = is_mixed(args, {"grad_out", "mean", "rstd", "weight", "bias"}) ||
                     (!all[1].absent && !args.has("weight")) || (!all[2].absent && !args.has("bias"));
  return all;
}

Outputs native_group_norm(const Args& args) {
  const Array& x = floating_input(args);
  const int64_t batch = args.integer("N");
  const int64_t channels = args.integer("C");
  const int64_t area = args.integer("HxW");
  const int64_t groups = args.integer("group");
  require(groups > 0 && channels % groups == 0, "group must be a positive divisor of C = {}, got {}",
          channels, groups);
  require(batch >= 0 && channels >= 0 && area >= 0 && numel({batch, channels, area}) == x.numel(),
          "N * C * HxW must be the input's {} elements", x.numel());
  if (channels == 0 || area == 0) throw Undefined("the groups are empty");
  if (x.rank() < 2 || x.sizes[0] != batch || x.sizes[1] != channels)
    throw Undefined("N and C are not the input's first sizes");
  const Vector weight = parameter(args, "weight", {channels}, 1);
  const Vector bias = parameter(args, "bias", {channels}, 0);
  const double eps = args.number("eps");
  const bool mixed = is_mixed(args, {"weight", "bias"});

  Standardized result(x, mixed, {batch, groups});
  result.y.may_raise = mixed;
  const int64_t length = channels / groups * area;
  for (int64_t group = 0; group < batch * groups; ++group) {
    result.set_group(group, moments(flat(x).segment(group * length, length)), length, eps);
    for (int64_t i = group * length; i < (group + 1) * length; ++i) {
      const int64_t channel = i / area % channels;
      result.set_element(i, x.real[i], group, weight[channel], bias[channel]);
    }
  }
  return result.finish();
}

Outputs native_batch_norm(const Args& args) {
  const Array& x = floating_input(args);
  require(x.rank() >= 2, "input must have a batch and a channel dimension, got {}", bracketed(x.sizes));
  const int64_t channels = x.sizes[1];
  const bool training = args.flag("training");
  Outputs running = running_statistics(args);
  if (training && x.numel() == 0) throw Undefined("an empty batch has no statistics");
  const auto per_channel = [&](std::string_view name, double otherwise) {
    if (args.has(name) && args.tensor(name).sizes != Shape{channels})
      throw Undefined(text("the op leaves it to batch_norm to check the sizes of {}", name));
    return parameter(args, name, {channels}, otherwise);
  };
  const Vector weight = per_channel("weight", 1);
  const Vector bias = per_channel("bias", 0);
  const Vector running_mean = per_channel("running_mean", 0);
  const Vector running_var = per_channel("running_var", 1);
  const double eps = args.number("eps");
  const bool mixed = is_mixed(args, {"weight", "bias", "running_mean", "running_var"});

  Standardized result(x, mixed, {channels});
  result.y.may_raise = mixed;
  const int64_t area = numel(Shape(x.sizes.begin() + 2, x.sizes.end()));
  const int64_t count = numel({x.sizes[0], area});
  for (int64_t channel = 0; channel < channels && count > 0; ++channel) {
    // A column for each member of the batch.
    const Eigen::Map<const Eigen::ArrayXXd, Eigen::Unaligned, Eigen::OuterStride<>> values(
        x.real.data() + channel * area, area, x.sizes[0], Eigen::OuterStride<>(channels * area));
    if (training) {
      const Moments found = moments(values);
      result.set_group(channel, found, count, eps);
      if (!running.empty()) update_running(running, channel, found, count, args.number("momentum"));
    } else {
      result.set_group(channel, {.mean = running_mean[channel], .squares = running_var[channel]}, 1, eps);
    }
    // ATen takes 1 / sqrt(0) to be 0 here.
    if (std::isinf(result.rstd.value.real[channel])) throw Undefined("a variance and eps are both zero");
    for (int64_t member = 0; member < x.sizes[0]; ++member) {
      for (int64_t at = 0; at < area; ++at) {
        result.set_element((member * channels + channel) * area + at, values(at, member), channel,
                           weight[channel], bias[channel]);
      }
    }
  }
  // In evaluation these are empty on the CPU, and have an element for each channel on a GPU.
  result.mean.absent = result.rstd.absent = !training;
  Outputs all = result.finish();
  std::ranges::move(running, std::back_inserter(all));
  return all;
}

Outputs batch_norm_no_training(const Args& args) {
  Outputs all = native_batch_norm(args.with({{"training", false}}));
  all.resize(3);
  return all;
}

Outputs native_group_norm_backward(const Args& args) {
  const Array& x = floating_input(args);
  const int64_t batch = args.integer("N");
  const int64_t channels = args.integer("C");
  const int64_t area = args.integer("HxW");
  const int64_t groups = args.integer("group");
  require(batch >= 0 && channels >= 0 && area >= 0 && numel({batch, channels, area}) == x.numel(),
          "N * C * HxW must be the input's {} elements", x.numel());
  if (x.rank() < 2 || x.sizes[0] != batch || x.sizes[1] != channels || channels == 0 || area == 0 ||
      groups <= 0 || channels % groups != 0) {
    throw Undefined("the op trusts N, C and group to be those of a forward call");
  }
  for (const char* name : {"mean", "rstd"}) {
    require(args.tensor(name).numel() == batch * groups, "{} must have N * group = {} elements, got {}", name,
            batch * groups, args.tensor(name).numel());
  }
  Outputs all =
      channel_gradients(args, {.weight = parameter(args, "weight", {channels}, 1),
                               .mean = trusted(args, "mean", batch * groups),
                               .rstd = trusted(args, "rstd", batch * groups),
                               .channels_in_group = channels / groups,
                               .parameters = args.tensor(args.has("weight") ? "weight" : "input").dtype});
  // ATen allocates the parameters' gradients like the weight, so it may raise if that is None.
  all[0].may_raise = is_mixed(args, {"mean", "rstd", "weight"}) ||
                     (!args.has("weight") && !(all[1].absent && all[2].absent));
  return all;
}

Outputs native_batch_norm_backward(const Args& args) {
  const Array& x = floating_input(args);
  require(x.rank() >= 2, "input must have a batch and a channel dimension, got {}", bracketed(x.sizes));
  const int64_t channels = x.sizes[1];
  const bool train = args.flag("train");
  if (train && x.numel() == 0) throw Undefined("an empty batch has no statistics");
  const char* centre = train ? "save_mean" : "running_mean";
  SavedChannels saved = {.weight = args.has("weight") ? trusted(args, "weight", channels)
                                                      : parameter(args, "weight", {channels}, 1),
                         .mean = trusted(args, centre, channels),
                         .rstd = trusted(args, train ? "save_invstd" : "running_var", channels),
                         .across_batch = true,
                         .from_input = train,
                         .parameters = args.tensor(args.has("weight") ? "weight" : centre).dtype};
  for (int64_t channel = 0; channel < channels && !train; ++channel)
    saved.rstd[channel] = 1 / std::sqrt(saved.rstd[channel] + args.number("eps"));
  Outputs all = channel_gradients(args, saved);
  all[0].may_raise = is_mixed(args, {"weight", "running_mean", "running_var", "save_mean", "save_invstd"}) ||
                     (!args.has("weight") && !(all[1].absent && all[2].absent));
  return all;
}

Outputs group_norm(const Args& args) {
  const Shape& sizes = args.tensor("input").sizes;
  require(sizes.size() >= 2, "input must have a batch and a channel dimension, got {}", bracketed(sizes));
  const Args native = {{"N", sizes[0]},
                       {"C", sizes[1]},
                       {"HxW", numel(Shape(sizes.begin() + 2, sizes.end()))},
                       {"group", args.integer("num_groups")}};
  return outputs(std::move(native_group_norm(args.with(native))[0]));
}

Outputs batch_norm(const Args& args) {
  const Array& x = args.tensor("input");
  if (x.numel() == 0 && !(args.has("running_mean") && args.has("running_var")))
    throw Undefined("an empty input's statistics need not be checked");
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    if (!args.has(name) || x.rank() < 2 || x.numel() == 0) continue;
    require(args.tensor(name).numel() == x.sizes[1], "{} must have {} elements, got {}", name, x.sizes[1],
            args.tensor(name).numel());
  }
  Outputs all = native_batch_norm(args);
  all.erase(all.begin() + 1, all.begin() + 3);
  return all;
}

}  // namespace crossref::reference
