#include "reference/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/interpolation.h"

namespace crossref::reference {
namespace {

/// Which way to move a coordinate that is within rounding error of a discontinuity or a kink.
enum class Nudge : uint8_t { none, down, up, onto };

struct Call {
  const Array& input;
  const Array& grid;
  const Array* gradient = nullptr;  ///< Null for the forward op.
  GridMode mode = GridMode::linear;
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;
  int64_t axes = 0;
  int64_t channels = 0;
  int64_t pixels = 0;  ///< The number of pixels in one channel of one image.
  int64_t points = 0;  ///< The number of grid points for one image.
  Shape result;
  std::array<Nudge, 3> nudges = {};

  [[nodiscard]] double slack() const { return coordinate_slack(input.dtype); }
};

Call read_call(int64_t axes, const Args& args) {
  Call call{args.tensor("input"), args.tensor("grid"), args.optional_tensor("grad_output")};
  const Shape& input = call.input.sizes;
  const Shape& grid = call.grid.sizes;
  require(call.input.rank() == axes + 2 && call.grid.rank() == axes + 2,
          "input and grid must have {} dimensions, got {} and {}", axes + 2, input.size(), grid.size());
  require(grid[0] == input[0] && grid.back() == axes, "grid must have sizes [{}, ..., {}], got {}", input[0],
          axes, bracketed(grid));
  call.pixels = numel({input.begin() + 2, input.end()});
  require(call.pixels > 0, "an image must not be empty, got {}", bracketed(input));
  const int64_t mode = args.integer("interpolation_mode");
  const int64_t padding = args.integer("padding_mode");
  require(mode >= 0 && mode <= 2, "there is no interpolation_mode {}", mode);
  if (mode == 2 && axes == 3) throw Uncovered("only some releases have cubic sampling in three dimensions");
  require(padding >= 0 && padding <= 2, "there is no padding_mode {}", padding);
  const DType dtype = call.input.dtype;
  require(call.grid.dtype == dtype, "grid must be {}, got {}", name(dtype), name(call.grid.dtype));
  call.mode = static_cast<GridMode>(mode);
  call.padding = static_cast<GridPadding>(padding);
  call.align_corners = args.flag("align_corners");
  call.axes = axes;
  call.channels = input[1];
  call.result = {grid.begin() + 1, grid.end() - 1};
  call.points = numel(call.result);
  call.result.insert(call.result.begin(), {input[0], input[1]});
  if (call.gradient != nullptr) {
    require(call.gradient->sizes == call.result && call.gradient->dtype == dtype,
            "grad_output must be {} with sizes {}", name(dtype), bracketed(call.result));
    require(args.list("output_mask").size() == 2, "output_mask must have 2 elements");
  }
  if (!is_floating(dtype)) throw Undefined(text("PyTorch does not sample {}", name(dtype)));
  return call;
}

constexpr int64_t outside = -1;

/// One pixel's contribution to the interpolated value at a grid point.
struct Tap {
  int64_t pixel = 0;
  double weight = 1;
  double slip = 0;  ///< The change in the weight per unit of relative error in the coordinates.
  std::array<double, 3> slopes = {};  ///< The weight's derivative with respect to each grid coordinate.
};

struct Footprint {
  std::vector<Tap> taps;
  double coordinate_error_rate =
      0;                 ///< The change in the coordinates, in pixels, per unit of relative error.
  bool has_nan = false;  ///< A coordinate is NaN. A kernel may propagate it or treat it as -1.
  bool is_lost = false;  ///< The point is reflected so many times that rounding may put it anywhere.
};

/// Returns the coordinate after the padding mode is applied, and its derivative with respect to `x`.
std::pair<double, double> padded(const Call& call, double x, int64_t size) {
  if (call.padding == GridPadding::zeros) return {x, 1};
  if (size == 1) return {0, 0};
  const double last = size - 1;
  double sign = 1;
  if (call.padding == GridPadding::reflection) {
    const double mirror = call.align_corners ? 0 : -0.5;
    const double folded = std::remainder(x - mirror, 2 * (last - 2 * mirror));
    sign = std::copysign(1.0, folded);
    x = mirror + std::abs(folded);
  }
  return {std::clamp(x, 0.0, last), x > 0 && x < last ? sign : 0};
}

double cubic_slope(double distance, double a) {
  const double x = std::abs(distance);
  if (x >= 2) return 0;
  const double slope = x <= 1 ? x * (3 * (a + 2) * x - 2 * (a + 3)) : a * (x - 2) * (3 * x - 4);
  return distance < 0 ? -slope : slope;
}

/// Whether float32 computes the pixel coordinate exactly, in any order of operations.
bool is_exact(double place, int64_t size) {
  const double steps = 4096 * place;
  return steps == std::floor(steps) && (std::abs(place) + 1) * size < 2048;
}

/// The taps along one axis, each with its derivative in slopes[0]. It includes pixels that could get a
/// nonzero weight only through rounding.
Footprint axis_footprint(const Call& call, double place, int64_t size, Nudge nudge) {
  Footprint found{.has_nan = std::isnan(place)};
  if (found.has_nan) place = -1;
  // From this far out, every point of a filter is in the padding.
  if (call.padding != GridPadding::reflection) place = std::clamp(place, -9.0, 9.0);
  const double scale = (call.align_corners ? size - 1 : size) / 2.0;
  found.coordinate_error_rate = (std::abs(place) + 1) * scale + 1;
  found.is_lost = !(found.coordinate_error_rate * call.slack() < 0.25);
  if (found.is_lost) return found;
  const bool nearest = call.mode == GridMode::nearest;
  const double doubt = nearest && is_exact(place, size) ? 0 : found.coordinate_error_rate * call.slack();
  double x = place * scale + (size - 1) / 2.0;
  const double edge = nearest ? std::floor(x) + 0.5 : std::round(x);
  if (nudge != Nudge::none && std::abs(x - edge) <= doubt)
    x = edge + (nudge == Nudge::onto ? 0 : nudge == Nudge::up ? doubt : -doubt);

  const auto add = [&](double pixel, double weight, double slope) {
    const int64_t index = pixel >= 0 && pixel < size ? static_cast<int64_t>(pixel) : outside;
    found.taps.push_back({index, weight, nearest ? 0 : found.coordinate_error_rate / 2, {slope * scale}});
  };
  if (call.mode == GridMode::cubic) {
    // In cubic mode, padding applies to each pixel that is read, rather than to the point.
    for (auto pixel = static_cast<int64_t>(std::ceil(x - 2 - doubt)); pixel <= x + 2 + doubt; ++pixel)
      add(padded(call, pixel, size).first, cubic_filter(x - pixel, -0.75), cubic_slope(x - pixel, -0.75));
    return found;
  }
  const auto [at, sign] = padded(call, x, size);
  if (nearest) {
    add(std::nearbyint(at), 1, 0);
    if (doubt > 0 && std::abs(x - edge) <= doubt && sign != 0)
      add(2 * std::floor(at) + 1 - std::nearbyint(at), 0, 0);
    return found;
  }
  const auto left = static_cast<int64_t>(std::floor(at));
  for (auto pixel = static_cast<int64_t>(std::ceil(at - 1 - doubt)); pixel <= at + 1 + doubt; ++pixel) {
    if (call.padding == GridPadding::zeros || (pixel >= 0 && pixel < size))
      add(pixel, triangle_filter(at - pixel), pixel == left ? -sign : pixel == left + 1 ? sign : 0);
  }
  return found;
}

/// The taps of one grid point. Its first coordinate refers to the image's last dimension.
Footprint footprint(const Call& call, int64_t point) {
  Footprint all{.taps = {Tap{}}};
  int64_t stride = 1;
  for (int64_t a = 0; a < call.axes; ++a) {
    const int64_t size = call.input.sizes[call.axes + 1 - a];
    const Footprint axis = axis_footprint(call, call.grid.real[point * call.axes + a], size, call.nudges[a]);
    std::vector<Tap> taps;
    taps.reserve(all.taps.size() * axis.taps.size());
    for (const Tap& step : axis.taps) {
      for (const Tap& old : all.taps) {
        Tap& tap = taps.emplace_back(old);
        tap.pixel = old.pixel == outside || step.pixel == outside ? outside : old.pixel + step.pixel * stride;
        tap.weight *= step.weight;
        tap.slip = old.slip * std::abs(step.weight) + std::abs(old.weight) * step.slip;
        for (double& slope : tap.slopes) slope *= step.weight;
        tap.slopes[a] = old.weight * step.slopes[0];
      }
    }
    all = {std::move(taps), all.coordinate_error_rate + axis.coordinate_error_rate,
           all.has_nan || axis.has_nan, all.is_lost || axis.is_lost};
    stride *= size;
  }
  return all;
}

Output zeros_like(const Call& call, const Shape& sizes) {
  Output output{.value = Array::zeros(call.input.dtype, sizes)};
  output.cancels = output.value.real;
  return output;
}

/// Returns weight * value, except that a non-finite value is skipped if its weight is within rounding error
/// of zero.
double term(double weight, double value, double doubt) {
  return std::isfinite(value) || std::abs(weight) > doubt ? weight * value : 0;
}

/// Widens an element's leeway, and never narrows it.
void widen(Output& output, int64_t index, Leeway leeway) {
  if (output.leeway.empty() || output.leeway[index] < leeway) output.allow(index, leeway);
}

Outputs forward(const Call& call) {
  Output y = zeros_like(call, call.result);
  for (int64_t point = 0; point < call.result[0] * call.points; ++point) {
    const Footprint found = footprint(call, point);
    for (int64_t channel = 0; channel < call.channels; ++channel) {
      const int64_t plane = point / call.points * call.channels + channel;
      const int64_t at = plane * call.points + point % call.points;
      const auto read = [&](const Tap& tap) {
        return tap.pixel == outside ? 0 : call.input.real[plane * call.pixels + tap.pixel];
      };
      double& sum = y.value.real[at];
      for (const Tap& tap : found.taps) sum += term(tap.weight, read(tap), 4 * tap.slip * call.slack());
      // The weights sum to 1, so the effect of a coordinate's error is proportional to the differences
      // between pixels.
      for (const Tap& tap : found.taps)
        y.cancels[at] += std::abs(tap.weight * read(tap)) + tap.slip * std::abs(read(tap) - sum);
      if (found.has_nan) widen(y, at, Leeway::nonfinite);
      if (found.is_lost) widen(y, at, Leeway::any);
    }
  }
  if (call.mode == GridMode::nearest) y.cancels.clear();
  allow_nonfinite_under_filter(y);
  return outputs(std::move(y));
}

/// Adds one channel of one point to the image's gradient.
void scatter(const Call& call, const Footprint& found, int64_t plane, double incoming, Output& image) {
  for (const Tap& tap : found.taps) {
    if (tap.pixel == outside) continue;
    const int64_t at = plane * call.pixels + tap.pixel;
    image.value.real[at] += term(tap.weight, incoming, 4 * tap.slip * call.slack());
    image.cancels[at] += (std::abs(tap.weight) + tap.slip) * std::abs(incoming);
    // Rounding decides which of these pixels gets the gradient, and several such points may share a pixel.
    if (call.mode == GridMode::nearest && found.taps.size() > 1) widen(image, at, Leeway::any);
  }
  for (int64_t pixel = 0; (found.is_lost || found.has_nan) && pixel < call.pixels; ++pixel)
    widen(image, plane * call.pixels + pixel, found.is_lost ? Leeway::any : Leeway::nonfinite);
}

Outputs backward(const Call& call) {
  Output image = zeros_like(call, call.input.sizes);
  Output grid = zeros_like(call, call.grid.sizes);
  for (int64_t point = 0; point < call.result[0] * call.points; ++point) {
    const Footprint found = footprint(call, point);
    double size = 0;
    for (int64_t channel = 0; channel < call.channels; ++channel) {
      const int64_t plane = point / call.points * call.channels + channel;
      const double incoming = call.gradient->real[plane * call.points + point % call.points];
      scatter(call, found, plane, incoming, image);
      for (const Tap& tap : found.taps) {
        const double pixel = tap.pixel == outside ? 0 : call.input.real[plane * call.pixels + tap.pixel];
        size = std::hypot(size, incoming * pixel);
        for (int64_t a = 0; a < call.axes && tap.pixel != outside; ++a) {
          grid.value.real[point * call.axes + a] +=
              term(tap.slopes[a], incoming * pixel,
                   4 * found.coordinate_error_rate * found.coordinate_error_rate * call.slack());
        }
      }
    }
    for (int64_t a = 0; a < call.axes; ++a) {
      // Each derivative is at most half the axis's size, and is affected by the error in every coordinate.
      const double slip = call.mode == GridMode::nearest ? 0 : found.coordinate_error_rate / 4;
      grid.cancels[point * call.axes + a] = size * slip * call.input.sizes[call.axes + 1 - a] / 2;
      if (found.has_nan || found.is_lost) widen(grid, point * call.axes + a, Leeway::any);
    }
  }
  allow_nonfinite_under_filter(image);
  allow_nonfinite_under_filter(grid);
  return outputs(std::move(image), std::move(grid));
}

/// Whether any point is within rounding error of a discontinuity or a kink. Such a point has an extra tap.
bool has_boundary_points(const Call& call) {
  const std::size_t usual = call.mode == GridMode::nearest ? 1 : std::size_t{1} << call.axes;
  for (int64_t point = 0; point < call.result[0] * call.points; ++point) {
    if (footprint(call, point).taps.size() != usual) return true;
  }
  return false;
}

}  // namespace

Outputs GridSampling::operator()(const Args& args) const {
  const Call call = read_call(axes, args);
  if (call.gradient == nullptr) return forward(call);
  Outputs gradients = backward(call);
  for (std::size_t i = 0; i < gradients.size(); ++i)
    gradients[i].absent = !std::get<bool>(args.list("output_mask")[i].data);
  return gradients;
}

int64_t GridSampling::terms(const Args& args) const {
  const Call call = read_call(axes, args);
  const int64_t taps = call.mode == GridMode::nearest ? 1 : call.mode == GridMode::cubic ? 16 : 1 << axes;
  return call.gradient == nullptr ? taps : std::max(taps * call.channels, call.points);
}

void GridSampling::accept_alternatives(const Args& args, const std::vector<Array>& got, Outputs& want) const {
  Call call = read_call(axes, args);
  if (call.gradient == nullptr && call.mode == GridMode::nearest && has_boundary_points(call)) {
    for (int64_t ways = 0; ways < int64_t{1} << axes; ++ways) {
      for (int64_t a = 0; a < axes; ++a) call.nudges[a] = ((ways >> a) & 1) != 0 ? Nudge::up : Nudge::down;
      take_nearer(got[0], forward(call)[0], want[0]);
    }
  } else if (call.gradient != nullptr && call.mode == GridMode::linear && has_boundary_points(call)) {
    // A derivative is discontinuous only along its own axis, so all axes can be nudged together.
    for (const Nudge nudge : {Nudge::down, Nudge::up, Nudge::onto}) {
      call.nudges.fill(nudge);
      take_nearer(got[1], backward(call)[1], want[1]);
    }
  }
}

Outputs affine_grid_generator(const Args& args) {
  const Array& theta = args.tensor("theta");
  const Shape size = args.integers("size");
  require(size.size() == 4 || size.size() == 5, "size must have 4 or 5 elements, got {}", size.size());
  const int64_t axes = std::ssize(size) - 2;
  const Shape matrices = {size[0], axes, axes + 1};
  require(theta.sizes == matrices, "theta must have sizes {}, got {}", bracketed(matrices),
          bracketed(theta.sizes));
  const Shape image(size.begin() + 2, size.end());
  require(std::ranges::min(image) >= 0, "size must not be negative, got {}", bracketed(size));
  if (!is_floating(theta.dtype)) throw Undefined(text("PyTorch has no grids of {}", name(theta.dtype)));
  Shape sizes = image;
  sizes.insert(sizes.begin(), size[0]);
  sizes.push_back(axes);
  Output grid{.value = Array::zeros(theta.dtype, sizes)};
  grid.cancels = grid.value.real;
  // affine_grid() refuses an empty size, and its op may too.
  grid.may_raise = std::ranges::min(size) <= 0;
  const bool align_corners = args.flag("align_corners");
  const int64_t points = grid.cancels.empty() ? 0 : numel(image);
  for (int64_t point = 0; point < points; ++point) {
    const Shape pixel = coordinates(image, point);
    std::array<double, 4> place = {1, 1, 1, 1};
    for (int64_t a = 0; a < axes; ++a) {
      const double count = image[axes - 1 - a];
      place[a] = count == 1 ? 0 : (2 * pixel[axes - 1 - a] + 1 - count) / (align_corners ? count - 1 : count);
    }
    for (int64_t row = 0; row < size[0] * axes; ++row) {
      const int64_t at = (row / axes * points + point) * axes + row % axes;
      for (int64_t a = 0; a <= axes; ++a) {
        const double factor = theta.real[row * (axes + 1) + a];
        grid.value.real[at] += factor * place[a];
        // Kernels compute a coordinate near 0 by stepping from -1 or 1, which cancels.
        if (a < axes) grid.cancels[at] += std::abs(factor);
      }
    }
  }
  allow_nonfinite_under_filter(grid);
  return outputs(std::move(grid));
}

}  // namespace crossref::reference
