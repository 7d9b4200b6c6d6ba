#include "reference/pool_windows.h"

#include <algorithm>
#include <cmath>

namespace crossref::reference::pool {
namespace {

/// Reads a list that has one entry, or one for each of the last `dims` dimensions. Other dimensions get
/// `least`.
std::array<int64_t, 3> per_dimension(const Args& args, std::string_view list, int64_t dims, int64_t least) {
  Shape values = args.find(list) != nullptr ? args.integers(list) : Shape{least};
  if (values.size() == 1) values = Shape(dims, values[0]);
  require(std::ssize(values) == dims, "{} must have 1 or {} entries, got {}", list, dims, values.size());
  for (const int64_t value : values)
    require(value >= least && value <= INT32_MAX, "{} must lie in [{}, 2^31), got {}", list, least, value);
  std::array<int64_t, 3> all = {least, least, least};
  std::ranges::copy(values, all.end() - dims);
  return all;
}

/// Requires channels, an optional batch, and elements in each of the last `filled` dimensions.
void require_planes(const Array& self, int64_t dims, int64_t filled) {
  require(self.rank() == dims + 1 || self.rank() == dims + 2, "self must have {} or {} dimensions, got {}",
          dims + 1, dims + 2, self.rank());
  require(numel(Shape(self.sizes.end() - filled, self.sizes.end())) > 0,
          "the last {} dimensions of self must not be empty, got {}", filled, bracketed(self.sizes));
}

/// Spreads windows evenly over the last `dims` dimensions.
Windows even_windows(const Array& self, const Shape& output_size, int64_t dims) {
  require_planes(self, dims, dims);
  require(std::ssize(output_size) == dims && std::ranges::min(output_size) >= 0,
          "output_size must be {} sizes, got {}", dims, bracketed(output_size));
  Windows windows{.sizes = self.sizes};
  std::copy_n(self.sizes.end() - dims, dims, windows.in.end() - dims);
  std::ranges::copy(output_size, windows.out.end() - dims);
  std::ranges::copy(output_size, windows.sizes.end() - dims);
  windows.span = [in = windows.in, count = windows.out](int dim, int64_t out) -> Span {
    return {.first = out * in[dim] / count[dim], .end = ((out + 1) * in[dim] + count[dim] - 1) / count[dim]};
  };
  return windows;
}

/// The floor of `steps * room / gaps`, which kernels compute in `dtype`.
int64_t floored_steps(double steps, int64_t room, int64_t gaps, DType dtype) {
  const double pace = static_cast<double>(room) / static_cast<double>(gaps);
  const double distance = steps * pace;
  const auto held = [&](double value) { return round_to(dtype, value) == value; };
  const bool exact = held(room) && held(gaps) && held(steps) && held(pace) && held(distance) &&
                     std::fma(pace, gaps, -room) == 0;
  if (!exact && std::abs(distance - std::round(distance)) < std::ldexp(distance, 3 - facts(dtype).precision))
    throw Undefined("rounding decides where a window starts");
  return static_cast<int64_t>(distance);
}

}  // namespace

std::array<std::vector<Span>, 3> spans_in(const Windows& windows, int64_t channel) {
  std::array<std::vector<Span>, 3> spans;
  for (int dim = 0; dim < 3; ++dim) {
    for (int64_t out = 0; out < windows.out[dim]; ++out) {
      Span& span = spans[dim].emplace_back(windows.span(dim, out));
      const int64_t shift = windows.shift ? windows.shift(channel, dim, out) : 0;
      span.first += shift;
      span.end += shift;
    }
  }
  return spans;
}

Windows fixed_windows(const Args& args, int64_t dims) {
  const Array& self = args.tensor("self");
  const auto kernel = per_dimension(args, "kernel_size", dims, 1);
  const auto stride = args.integers("stride").empty() ? kernel : per_dimension(args, "stride", dims, 1);
  const auto padding = per_dimension(args, "padding", dims, 0);
  const auto dilation = per_dimension(args, "dilation", dims, 1);
  const bool ceil_mode = args.has("ceil_mode") && args.flag("ceil_mode");
  require_planes(self, dims, dims + 1);
  Windows windows{.sizes = self.sizes};
  for (int64_t d = 3 - dims; d < 3; ++d) {
    int64_t& size = windows.sizes[self.rank() - 3 + d];
    if (size > INT32_MAX) throw TooLarge("a spatial size does not fit 32 bits");
    require(padding[d] <= kernel[d] / 2, "padding must be at most half of kernel_size, got {} and {}",
            padding[d], kernel[d]);
    const int64_t in = size;
    const int64_t room =
        in + 2 * padding[d] - (kernel[d] - 1) * dilation[d] - 1 + (ceil_mode ? stride[d] - 1 : 0);
    require(room >= 0, "the window does not fit an input of sizes {}", bracketed(self.sizes));
    size = room / stride[d] + 1;
    // ceil_mode does not add a window that starts past the end of the input.
    if (ceil_mode && (size - 1) * stride[d] >= in + padding[d]) --size;
    windows.in[d] = in;
    windows.out[d] = size;
  }
  windows.span = [=, in = windows.in](int d, int64_t out) -> Span {
    const int64_t step = dilation[d];
    const int64_t start = out * stride[d] - padding[d];
    return {.first = start >= 0 ? start : (start % step + step) % step,
            .end = std::min(start + (kernel[d] - 1) * step + 1, in[d]),
            .step = step,
            .padded = std::min(kernel[d], in[d] + padding[d] - start)};
  };
  return windows;
}

Windows adaptive_windows(const Args& args, int64_t dims) {
  const Array& self = args.tensor("self");
  if (self.rank() == dims + 2 && self.sizes[1] == 0)
    throw Undefined("adaptive pools differ on a batch without channels");
  return even_windows(self, args.integers("output_size"), dims);
}

Windows fractional_windows(const Args& args, int64_t dims) {
  const Array& self = args.tensor("self");
  const Array& draws = args.tensor("random_samples");
  require_planes(self, dims, dims + 1);
  require(std::ssize(args.integers("kernel_size")) == dims, "kernel_size must have {} entries", dims);
  const auto kernel = per_dimension(args, "kernel_size", dims, 1);
  Windows windows = even_windows(self, args.integers("output_size"), dims);
  for (int d = 0; d < 3; ++d) {
    require(windows.out[d] <= windows.in[d] - kernel[d] + 1, "the windows do not fit an input of sizes {}",
            bracketed(self.sizes));
  }
  const int64_t batch = self.rank() == dims + 2 ? self.sizes[0] : 1;
  const int64_t channels = self.sizes[self.rank() - dims - 1];
  require(draws.dtype == self.dtype && draws.rank() == 3 && draws.sizes[0] >= batch &&
              draws.sizes[1] == channels && draws.sizes[2] == dims,
          "random_samples must be {} with sizes {}", name(self.dtype), bracketed({batch, channels, dims}));
  if (!is_floating(draws.dtype) || !std::ranges::all_of(draws.real, [](double u) { return u >= 0 && u < 1; }))
    throw Undefined("random_samples does not lie in [0, 1)");
  windows.span = [kernel](int d, int64_t) { return Span{.end = kernel[d]}; };
  windows.shift = [=, &draws, in = windows.in, count = windows.out](int64_t channel, int d, int64_t out) {
    const int64_t room = in[d] - kernel[d];
    if (out == count[d] - 1) return room;
    // The first random sample is for the width in 2-d pooling, but for the depth in 3-d pooling.
    const double u = draws.real[channel * dims + (dims == 2 ? 2 - d : d)];
    return floored_steps(static_cast<double>(out) + u, room, count[d] - 1, draws.dtype) -
           floored_steps(u, room, count[d] - 1, draws.dtype);
  };
  return windows;
}

Windows gradient_windows(const Args& args, int64_t dims) {
  const Array& grad = args.tensor("grad_output");
  require(grad.rank() > dims, "grad_output must have {} or {} dimensions, got {}", dims + 1, dims + 2,
          grad.rank());
  if (numel(Shape(grad.sizes.begin() + 1, grad.sizes.end())) == 0)
    throw Undefined("the gradient of an empty output may be refused");
  return even_windows(args.tensor("self"), Shape(grad.sizes.end() - dims, grad.sizes.end()), dims);
}

int64_t deepest_overlap(const Windows& windows) {
  int64_t terms = 1;
  for (int dim = 0; dim < 3 && numel(windows.sizes) > 0; ++dim) {
    int64_t most = 1;
    for (int64_t out = 0; out + most < windows.out[dim]; ++out) {
      const int64_t end = windows.span(dim, out).end;
      while (out + most < windows.out[dim] && windows.span(dim, out + most).first < end) ++most;
    }
    terms *= most;
  }
  return terms;
}

int64_t largest_window(const Windows& windows) {
  int64_t terms = 1;
  for (int dim = 0; dim < 3 && numel(windows.sizes) > 0; ++dim) {
    int64_t longest = 1;
    for (int64_t out = 0; out < windows.out[dim]; ++out) {
      const Span span = windows.span(dim, out);
      longest = std::max(longest, span.end - span.first);
    }
    terms *= longest;
  }
  return terms;
}

}  // namespace crossref::reference::pool
