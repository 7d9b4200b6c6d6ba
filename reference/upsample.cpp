#include "reference/upsample.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "reference/interpolation.h"

namespace crossref::reference {
namespace {

struct Axis {
  int64_t in = 0;
  int64_t out = 0;
  double scale = 0;  ///< Not positive if the call gives none.
  bool align_corners = false;

  /// The distance in the input that this many output pixels span.
  [[nodiscard]] double span(double pixels) const {
    if (align_corners) return out > 1 ? pixels * (in - 1) / (out - 1) : 0;
    return scale > 0 ? pixels / scale : pixels * in / out;
  }
  /// An output pixel's coordinate in the input, where the centres of the input's pixels are at integers.
  [[nodiscard]] double source(int64_t pixel) const {
    return align_corners ? span(pixel) : span(pixel + 0.5) - 0.5;
  }
};

struct Call {
  const Array& tensor;  ///< The input, or the incoming gradient.
  bool backward = false;
  std::vector<Axis> axes;
};

/// One entry of an axis's matrix.
struct Tap {
  int64_t out = 0;
  int64_t in = 0;
  double weight = 1;
  double slip = 0;  ///< The change in the weight per unit of relative error in the coordinate.

  bool operator==(const Tap&) const = default;
};
using Taps = std::vector<Tap>;

std::vector<double> scales_of(const Upsampling& op, const Args& args) {
  std::vector<double> scales;
  if (args.has("scale_factors")) {
    for (const auto& item : args.list("scale_factors")) {
      const auto* whole = item.as<int64_t>();
      scales.push_back(whole != nullptr ? static_cast<double>(*whole) : std::get<double>(item.data));
    }
    require(std::ssize(scales) == op.axes, "scale_factors must have {} elements, got {}", op.axes,
            scales.size());
    return scales;
  }
  for (const std::string& name : op.scale_names()) scales.push_back(args.has(name) ? args.number(name) : 0);
  return scales;
}

Call read_call(const Upsampling& op, const Args& args) {
  const bool backward = args.has("grad_output");
  Call call{args.tensor(backward ? "grad_output" : args.has("self") ? "self" : "input"), backward};
  const Shape input = backward ? args.integers("input_size") : call.tensor.sizes;
  require(std::ssize(input) == op.axes + 2, "the input must have {} dimensions, got {}", op.axes + 2,
          input.size());
  require(args.has("output_size") != args.has("scale_factors"),
          "exactly one of output_size and scale_factors must be given");
  const std::vector<double> scales = scales_of(op, args);
  Shape output = args.integers("output_size");
  for (int64_t a = 0; args.has("scale_factors") && a < op.axes; ++a) {
    const double size = input[a + 2] * scales[a];
    require(size >= 1 && size < 0x1p63, "scale_factors must give a positive size, got {}", size);
    output.push_back(static_cast<int64_t>(size));
  }
  require(std::ssize(output) == op.axes, "output_size must have {} elements, got {}", op.axes, output.size());
  for (int64_t a = 0; a < op.axes; ++a) {
    require(input[a + 2] > 0 && output[a] > 0, "sizes must be positive, got {} and {}", input[a + 2],
            output[a]);
    if (!std::isfinite(scales[a]) || (scales[a] > 0 && scales[a] < 0x1p-24))
      throw Undefined("a scale gives coordinates that no index holds");
    call.axes.push_back({input[a + 2], output[a], scales[a], !op.is_nearest() && args.flag("align_corners")});
  }
  output.insert(output.begin(), {input[0], input[1]});
  if (backward) {
    require(call.tensor.sizes == output, "grad_output must have sizes {}, got {}", bracketed(output),
            bracketed(call.tensor.sizes));
  }
  const DType dtype = call.tensor.dtype;
  if (!is_floating(dtype) && (backward || dtype != DType::uint8))
    throw Undefined(text("PyTorch does not upsample {}", name(dtype)));
  double elements = static_cast<double>(std::max<int64_t>(input[0], 1)) * std::max<int64_t>(input[1], 1);
  for (const Axis& axis : call.axes) elements *= std::max(axis.in, axis.out);
  if (8 * elements > memory_limit()) throw TooLarge("the resampled image passes the memory limit");
  return call;
}

/// `position` converts a number of output pixels to a distance in the input.
Taps nearest_taps(const Upsampling& op, const Axis& axis, const std::function<double(double)>& position) {
  Taps taps;
  for (int64_t out = 0; out < axis.out; ++out) {
    const double at = position(op.filter == Filter::nearest_exact ? out + 0.5 : out);
    taps.push_back({.out = out, .in = static_cast<int64_t>(std::min<double>(at, axis.in - 1))});
  }
  return taps;
}

double filter_weight(const Upsampling& op, double distance) {
  if (op.is_linear()) return triangle_filter(distance);
  if (op.filter != Filter::lanczos_aa) return cubic_filter(distance, op.is_antialiased() ? -0.5 : -0.75);
  if (distance == 0) return 1;
  if (std::abs(distance) >= 3 || distance == std::floor(distance)) return 0;
  const double angle = std::numbers::pi * distance;
  return 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

/// Taps at the very end of the filter are listed too, as rounding may give them a weight.
Taps filter_taps(const Upsampling& op, const Axis& axis, DType dtype) {
  const bool antialiased = op.is_antialiased();
  const double width = antialiased ? std::max(axis.span(1), 1.0) : 1;
  const double last = axis.in - 1;
  if (antialiased && axis.align_corners && axis.out < axis.in)
    throw Undefined("PyTorch does not say how wide the filter is between aligned corners");
  if (antialiased && axis.source(axis.out - 1) > last + 0.5)
    throw Undefined("the scale puts an output pixel outside the input");
  Taps taps;
  for (int64_t out = 0; out < axis.out; ++out) {
    const double x = std::clamp(axis.source(out), op.filter == Filter::linear ? 0.0 : -1.0, last + 2);
    const double size = std::abs(x) + width;
    const double reach = op.radius() * width + size * coordinate_slack(dtype);
    const double low = std::ceil(antialiased ? std::max(x - reach, 0.0) : x - reach);
    const double high = antialiased ? std::min(x + reach, last) : x + reach;
    const std::size_t first = taps.size();
    double total = 0;
    for (auto in = static_cast<int64_t>(low); in <= high; ++in) {
      const double weight = filter_weight(op, (in - x) / width);
      taps.push_back(
          {out, std::clamp<int64_t>(in, 0, axis.in - 1), weight, size / width / (2 * op.radius())});
      total += weight;
    }
    for (std::size_t i = first; antialiased && i < taps.size(); ++i) {
      taps[i].weight /= total;
      taps[i].slip /= total;
    }
  }
  return taps;
}

/// The acceptable weight matrices for the axis. The first is the formula's own, and without `all` it is the
/// only one.
std::vector<Taps> acceptable_matrices(const Upsampling& op, const Axis& axis, DType dtype, bool all) {
  std::vector<Taps> found;
  const auto add = [&](Taps taps) {
    if ((all || found.empty()) && std::ranges::count(found, taps) == 0) found.push_back(std::move(taps));
  };
  if (!op.is_nearest()) {
    // PyTorch's kernels differ on whether an explicit scale moves the pixels of an axis that keeps its size.
    const Axis copied = {.in = axis.in, .out = axis.in};
    if (axis.in == axis.out && op.filter != Filter::cubic) add(filter_taps(op, copied, dtype));
    if (all || found.empty()) add(filter_taps(op, axis, dtype));
    if (all && axis.in == axis.out) add(filter_taps(op, copied, dtype));
    return found;
  }
  // A scale such as 1.1 means the decimal fraction, so compensate for its rounding to float64.
  add(nearest_taps(op, axis, [&](double pixels) { return axis.span(pixels) * (1 + 0x1p-50); }));
  if (!all) return found;
  // PyTorch computes the index in float32, whatever the dtype.
  const auto step = static_cast<float>(axis.span(1));
  add(nearest_taps(op, axis, [&](double pixels) { return round_to(DType::float32, pixels * step); }));
  if (step == axis.span(1)) return found;
  for (const double error : {-coordinate_slack(DType::float32), coordinate_slack(DType::float32)})
    add(nearest_taps(op, axis, [&](double pixels) { return axis.span(pixels) * (1 + error); }));
  return found;
}

/// Applies one axis's matrix, or its transpose, and propagates Output::cancels through it.
Output resample_axis(const Output& x, const Call& call, int64_t axis, const Taps& taps) {
  Shape sizes = x.value.sizes;
  const int64_t from = sizes[axis + 2];
  const int64_t to = sizes[axis + 2] = call.backward ? call.axes[axis].in : call.axes[axis].out;
  const int64_t outer = numel({sizes.begin(), sizes.begin() + axis + 2});
  const int64_t inner = numel({sizes.begin() + axis + 3, sizes.end()});
  const double slack = coordinate_slack(call.tensor.dtype);
  Output y{.value = Array::zeros(DType::float64, sizes)};
  y.cancels = y.value.real;
  const auto each_term = [&](const auto& use) {
    for (int64_t line = 0; line < outer; ++line) {
      for (const Tap& tap : taps) {
        const int64_t source = (line * from + (call.backward ? tap.out : tap.in)) * inner;
        const int64_t target = (line * to + (call.backward ? tap.in : tap.out)) * inner;
        for (int64_t i = 0; i < inner; ++i) use(tap, source + i, target + i);
      }
    }
  };
  each_term([&](const Tap& tap, int64_t source, int64_t target) {
    const double value = x.value.real[source];
    // A kernel need not read a pixel whose weight is within rounding of zero.
    if (std::isfinite(value) || std::abs(tap.weight) > 4 * tap.slip * slack)
      y.value.real[target] += tap.weight * value;
  });
  // The weights of one output sum to 1, so the effect of an error in its coordinate is proportional to the
  // differences between neighbours. That does not hold in the backward pass, where the weights may have any
  // sum.
  each_term([&](const Tap& tap, int64_t source, int64_t target) {
    const double moved = x.value.real[source] - (call.backward ? 0 : y.value.real[target]);
    y.cancels[target] += std::abs(tap.weight) * x.cancels[source] + tap.slip * std::abs(moved);
  });
  return y;
}

/// Resamples in float64, one axis at a time in `order`. With `clamps`, each pass is clamped to uint8's range.
Output resample(const Call& call, const std::vector<const Taps*>& taps, const Shape& order, bool clamps) {
  Output y{.value = cast(call.tensor, DType::float64)};
  y.cancels = y.value.real;
  for (double& size : y.cancels) size = std::abs(size);
  for (const int64_t axis : order) {
    y = resample_axis(y, call, axis, *taps[axis]);
    if (!clamps) continue;
    for (double& value : y.value.real) value = std::clamp(value, 0.0, 255.0);
  }
  return y;
}

Shape every_axis(const Call& call) {
  Shape order(call.axes.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Output result_with(const Upsampling& op, const Call& call, const std::vector<const Taps*>& taps) {
  Output y = resample(call, taps, every_axis(call), /*clamps=*/false);
  // Without floating weights, any cancellation in a sum already shows in its sensitivity to the inputs.
  if (op.is_nearest() || call.tensor.dtype == DType::uint8) y.cancels.clear();
  allow_nonfinite_under_filter(y);
  if (call.tensor.dtype == DType::uint8) {
    for (double& value : y.value.real) value = std::round(std::clamp(value, 0.0, 255.0));
    y.value = cast(y.value, DType::uint8);
  }
  y.value.dtype = call.tensor.dtype;
  return y;
}

/// Kernels for uint8 hold weights in 16 bits, and may round and clamp the image after each axis, in any
/// order.
void accept_byte_passes(const Call& call, const std::vector<const Taps*>& taps, const Array& got,
                        Output& want) {
  int64_t passes = 0;
  double gain = 1;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    std::vector<double> sums(call.axes[axis].out);
    for (const Tap& tap : *taps[axis]) sums[tap.out] += std::abs(tap.weight);
    gain = std::max(gain, std::ranges::max(sums));
    passes += std::ranges::any_of(*taps[axis], [](const Tap& t) { return t.weight != 0 && t.weight != 1; });
  }
  constexpr double weight_error = 255 * 0x1p-12;
  const double limit = (0.5 + weight_error) * (1 + gain * std::max<int64_t>(passes - 1, 0));
  const auto accept = [&](const Output& y) {
    for (int64_t i = 0; i < got.numel(); ++i) {
      if (std::abs(std::clamp(y.value.real[i], 0.0, 255.0) - got.at(i)) <= limit)
        want.value.whole[i] = got.whole[i];
    }
  };
  Shape order = every_axis(call);
  accept(resample(call, taps, order, /*clamps=*/false));
  do {
    if (want.value.whole != got.whole) accept(resample(call, taps, order, /*clamps=*/true));
  } while (std::ranges::next_permutation(order).found);
}

/// Whether `got` is within one rounding of `want` everywhere, so that no alternative needs to be tried.
bool agrees(const Array& got, const Array& want) {
  if (is_whole(got.dtype)) return got.whole == want.whole;
  const double step = std::ldexp(1.0, -facts(got.dtype).precision);
  return std::ranges::equal(got.real, want.real, [&](double a, double b) {
    return a == b || (std::isfinite(b) && std::abs(a - b) <= step * std::abs(b));
  });
}

}  // namespace

std::vector<std::string> Upsampling::scale_names() const {
  if (axes == 1) return {"scales"};
  if (axes == 2) return {"scales_h", "scales_w"};
  return {"scales_d", "scales_h", "scales_w"};
}

Outputs Upsampling::operator()(const Args& args) const {
  const Call call = read_call(*this, args);
  std::vector<Taps> matrices;
  std::vector<const Taps*> taps;
  matrices.reserve(axes);
  for (const Axis& axis : call.axes) {
    matrices.push_back(std::move(acceptable_matrices(*this, axis, call.tensor.dtype, /*all=*/false)[0]));
    taps.push_back(&matrices.back());
  }
  Output y = result_with(*this, call, taps);
  // The only empty input that PyTorch must accept is one with a batch size of 0.
  y.may_raise = call.tensor.sizes[1] == 0;
  return outputs(std::move(y));
}

int64_t Upsampling::terms(const Args& args) const {
  const Call call = read_call(*this, args);
  const double taps = is_nearest() ? 1 : 2 * radius();
  double count = 1;
  for (const Axis& axis : call.axes) {
    const double step = axis.span(1);
    const double each = taps * (is_antialiased() ? std::max(step, 1.0) : 1);
    count *=
        call.backward ? std::min(std::ceil(each / step), taps * axis.out) : std::min(each, taps * axis.in);
  }
  return static_cast<int64_t>(std::ceil(count));
}

void Upsampling::accept_alternatives(const Args& args, const std::vector<Array>& got, Outputs& want) const {
  if (agrees(got[0], want[0].value)) return;
  const Call call = read_call(*this, args);
  const bool has_byte_passes = call.tensor.dtype == DType::uint8 && !is_nearest();
  std::vector<std::vector<Taps>> choices;
  Shape counts;
  for (const Axis& axis : call.axes) {
    choices.push_back(acceptable_matrices(*this, axis, call.tensor.dtype, /*all=*/true));
    counts.push_back(std::ssize(choices.back()));
  }
  for (int64_t number = has_byte_passes ? 0 : 1; number < numel(counts); ++number) {
    const Shape chosen = coordinates(counts, number);
    std::vector<const Taps*> taps(axes);
    for (int64_t a = 0; a < axes; ++a) taps[a] = &choices[a][chosen[a]];
    if (has_byte_passes) {
      accept_byte_passes(call, taps, got[0], want[0]);
    } else {
      take_nearer(got[0], result_with(*this, call, taps), want[0]);
    }
  }
}

}  // namespace crossref::reference
