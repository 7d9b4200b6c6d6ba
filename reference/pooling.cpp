#include "reference/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace crossref::reference {
namespace {

/// The coordinates that a window covers in one dimension: from `first`, `step` apart, and before `end`.
struct Span {
  int64_t first = 0;
  int64_t end = 1;
  int64_t step = 1;
};

/// Depth, height and width. A 2-d pool has a depth of 1.
struct Windows {
  Shape sizes;  ///< The output's.
  std::array<int64_t, 3> in = {1, 1, 1};
  std::array<int64_t, 3> out = {1, 1, 1};
  std::function<Span(int dim, int64_t out)> span;

  [[nodiscard]] int64_t channel_size() const { return in[0] * in[1] * in[2]; }
};

/// Calls `visit(output element, start of its input channel, positions in its window)` in row-major order.
template <class Visit>
void for_each_window(const Windows& windows, const Visit& visit) {
  const int64_t count = numel(windows.sizes);
  if (count == 0) return;
  std::array<std::vector<Span>, 3> spans;
  for (int dim = 0; dim < 3; ++dim) {
    for (int64_t out = 0; out < windows.out[dim]; ++out) spans[dim].push_back(windows.span(dim, out));
  }
  Shape positions;
  const auto cover = [&](const Span& d, const Span& h, const Span& w) -> const Shape& {
    positions.clear();
    for (int64_t z = d.first; z < d.end; z += d.step) {
      for (int64_t y = h.first; y < h.end; y += h.step) {
        for (int64_t x = w.first; x < w.end; x += w.step)
          positions.push_back((z * windows.in[1] + y) * windows.in[2] + x);
      }
    }
    return positions;
  };
  for (int64_t i = 0, channel = 0; i < count; channel += windows.channel_size()) {
    for (const Span& d : spans[0]) {
      for (const Span& h : spans[1]) {
        for (const Span& w : spans[2]) visit(i++, channel, cover(d, h, w));
      }
    }
  }
}

std::array<int64_t, 2> pair(const Args& args, std::string_view list, int64_t least) {
  const Shape values = args.find(list) != nullptr ? args.integers(list) : Shape{least};
  require(values.size() == 1 || values.size() == 2, "{} must have 1 or 2 entries, got {}", list,
          values.size());
  for (const int64_t value : values)
    require(value >= least && value <= INT32_MAX, "{} must lie in [{}, 2^31), got {}", list, least, value);
  return {values.front(), values.back()};
}

Windows fixed_windows(const Args& args) {
  const Array& self = args.tensor("self");
  const auto kernel = pair(args, "kernel_size", 1);
  const auto stride = args.integers("stride").empty() ? kernel : pair(args, "stride", 1);
  const auto padding = pair(args, "padding", 0);
  const auto dilation = pair(args, "dilation", 1);
  const bool ceil_mode = args.has("ceil_mode") && args.flag("ceil_mode");
  require(self.rank() == 3 || self.rank() == 4, "self must have 3 or 4 dimensions, got {}", self.rank());
  require(numel(Shape(self.sizes.end() - 3, self.sizes.end())) > 0, "only the batch may be empty, got {}",
          bracketed(self.sizes));
  Windows windows{.sizes = self.sizes};
  for (int d = 0; d < 2; ++d) {
    int64_t& size = windows.sizes[self.rank() - 2 + d];
    if (size > INT32_MAX) throw TooLarge("a spatial size does not fit 32 bits");
    require(padding[d] <= kernel[d] / 2, "padding must be at most half of kernel_size, got {} and {}",
            padding[d], kernel[d]);
    const int64_t in = size;
    const int64_t room =
        in + 2 * padding[d] - (kernel[d] - 1) * dilation[d] - 1 + (ceil_mode ? stride[d] - 1 : 0);
    require(room >= 0, "the window does not fit an input of sizes {}", bracketed(self.sizes));
    size = room / stride[d] + 1;
    // Rounding up adds no window that starts past the input.
    if (ceil_mode && (size - 1) * stride[d] >= in + padding[d]) --size;
    windows.in[d + 1] = in;
    windows.out[d + 1] = size;
  }
  windows.span = [=, in = windows.in](int dim, int64_t out) -> Span {
    if (dim == 0) return {};
    const int64_t step = dilation[dim - 1];
    const int64_t start = out * stride[dim - 1] - padding[dim - 1];
    return {.first = start >= 0 ? start : (start % step + step) % step,
            .end = std::min(start + (kernel[dim - 1] - 1) * step + 1, in[dim]),
            .step = step};
  };
  return windows;
}

/// Spreads windows evenly over the last two or three dimensions.
Windows even_windows(const Array& self, const Shape& output_size) {
  const int64_t dims = std::ssize(output_size);
  Windows windows{.sizes = self.sizes};
  std::copy_n(self.sizes.end() - dims, dims, windows.in.end() - dims);
  std::ranges::copy(output_size, windows.out.end() - dims);
  std::ranges::copy(output_size, windows.sizes.end() - dims);
  windows.span = [in = windows.in, count = windows.out](int dim, int64_t out) -> Span {
    return {.first = out * in[dim] / count[dim], .end = ((out + 1) * in[dim] + count[dim] - 1) / count[dim]};
  };
  return windows;
}

Windows adaptive_windows(const Array& self, const Shape& output_size) {
  require(self.rank() == 4 || self.rank() == 5, "self must have 4 or 5 dimensions, got {}", self.rank());
  require(numel(Shape(self.sizes.begin() + 1, self.sizes.end())) > 0,
          "only the first dimension may be empty, got {}", bracketed(self.sizes));
  require(output_size.size() == 3 && std::ranges::min(output_size) >= 0,
          "output_size must be 3 sizes, got {}", bracketed(output_size));
  return even_windows(self, output_size);
}

Windows adaptive_windows(const Args& args) {
  return adaptive_windows(args.tensor("self"), args.integers("output_size"));
}

Windows adaptive_windows_2d(const Args& args) {
  const Array& self = args.tensor("self");
  const Shape output_size = args.integers("output_size");
  require(output_size.size() == 2 && std::ranges::min(output_size) >= 0,
          "output_size must be 2 sizes, got {}", bracketed(output_size));
  const bool has_planes =
      (self.rank() == 3 || self.rank() == 4) && std::min(self.sizes.back(), self.sizes[self.rank() - 2]) > 0;
  if (!has_planes && output_size == Shape{1, 1})
    throw Undefined("ATen leaves a global pool to mean, which takes more");
  require(has_planes, "self must have 3 or 4 dimensions, of which the last 2 are not empty, got {}",
          bracketed(self.sizes));
  return even_windows(self, output_size);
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

void require_floating(const Array& self) {
  if (!is_floating(self.dtype)) throw Undefined(text("PyTorch has no such kernel for {}", name(self.dtype)));
}

int64_t elements_in(int64_t /*output*/, const Shape& window) { return std::ssize(window); }

/// Each window's sum over `divisor(output element, positions in its window)`.
template <class Divisor>
Outputs means(const Array& x, const Windows& windows, const Divisor& divisor) {
  require_floating(x);
  Array y = Array::zeros(x.dtype, windows.sizes);
  for_each_window(windows, [&](int64_t i, int64_t channel, const Shape& window) {
    long double sum = 0;
    for (const int64_t at : window) sum += x.real[channel + at];
    y.real[i] = static_cast<double>(sum / divisor(i, window));
  });
  return outputs(std::move(y));
}

bool is_greater(const Array& x, int64_t a, int64_t b) {
  if (!x.whole.empty()) return x.whole[a] > x.whole[b];
  return x.real[a] > x.real[b] || (std::isnan(x.real[a]) && !std::isnan(x.real[b]));
}

Outputs maxima(const Array& x, const Windows& windows) {
  if (is_complex(x.dtype)) throw Undefined("complex numbers have no order");
  Array values = Array::zeros(x.dtype, windows.sizes);
  std::ranges::fill(values.real, -HUGE_VAL);
  std::ranges::fill(values.whole, facts(x.dtype).lowest);
  Output indices{.value = Array::zeros(DType::int64, windows.sizes)};
  for_each_window(windows, [&](int64_t i, int64_t channel, const Shape& window) {
    // A dilated window can step over the whole input. It then has only padding, which no index names.
    if (window.empty()) return indices.allow(i, Leeway::any);
    int64_t best = window[0];
    for (const int64_t at : window) {
      if (is_greater(x, channel + at, channel + best)) best = at;
    }
    indices.value.whole[i] = best;
    if (x.whole.empty()) {
      values.real[i] = x.real[channel + best];
    } else {
      values.whole[i] = x.whole[channel + best];
    }
  });
  return outputs(std::move(values), std::move(indices));
}

void settle(const Array& x, const Windows& windows, const std::vector<Array>& got, Outputs& want) {
  if (got.size() < 2 || want.size() < 2 || got[1].whole == want[1].value.whole) return;
  for_each_window(windows, [&](int64_t i, int64_t channel, const Shape& window) {
    const int64_t chosen = got[1].whole[i];
    int64_t& best = want[1].value.whole[i];
    if (std::ranges::binary_search(window, chosen) && !is_greater(x, channel + best, channel + chosen))
      best = chosen;
  });
}

/// The elements that the indices of a backward call may name.
enum class Reach : uint8_t {
  window,  ///< Some kernels gather from the windows over each element, and so never find another index.
  channel,
};

Outputs route_gradients(const Args& args, const Windows& windows, Reach reach) {
  const Array& self = args.tensor("self");
  const Array& grad = args.tensor("grad_output");
  const Array& indices = args.tensor("indices");
  require(grad.dtype == self.dtype, "grad_output must be {} like self, got {}", name(self.dtype),
          name(grad.dtype));
  require(grad.sizes == windows.sizes && indices.sizes == windows.sizes,
          "grad_output and indices must have sizes {}, got {} and {}", bracketed(windows.sizes),
          bracketed(grad.sizes), bracketed(indices.sizes));
  require(indices.dtype == DType::int64, "indices must be int64, got {}", name(indices.dtype));
  require_floating(self);
  Array result = Array::zeros(self.dtype, self.sizes);
  for_each_window(windows, [&](int64_t i, int64_t channel, const Shape& window) {
    const int64_t index = indices.whole[i];
    if (index < 0 || index >= windows.channel_size() ||
        (reach == Reach::window && !std::ranges::binary_search(window, index))) {
      throw Undefined(text("index {} lies outside its window", index));
    }
    result.real[channel + index] += grad.real[i];
  });
  return outputs(std::move(result));
}

}  // namespace

Outputs max_pool2d(const Args& args) { return maxima(args.tensor("self"), fixed_windows(args)); }

Outputs max_pool2d_backward(const Args& args) {
  return route_gradients(args, fixed_windows(args), Reach::window);
}

Outputs adaptive_max_pool3d(const Args& args) {
  const Windows windows = adaptive_windows(args);
  require_floating(args.tensor("self"));
  return maxima(args.tensor("self"), windows);
}

Outputs adaptive_max_pool3d_backward(const Args& args) {
  const Shape& sizes = args.tensor("grad_output").sizes;
  require(sizes.size() >= 4, "grad_output must have 4 or 5 dimensions, got {}", sizes.size());
  const Shape output_size(sizes.end() - 3, sizes.end());
  if (numel(output_size) == 0) throw Undefined("the gradient of an empty output may be refused");
  return route_gradients(args, adaptive_windows(args.tensor("self"), output_size), Reach::channel);
}

Outputs adaptive_avg_pool3d(const Args& args) {
  return means(args.tensor("self"), adaptive_windows(args), elements_in);
}

Outputs adaptive_avg_pool2d(const Args& args) {
  return means(args.tensor("self"), adaptive_windows_2d(args), elements_in);
}

Outputs avg_pool2d(const Args& args) {
  const Array& x = args.tensor("self");
  const Windows windows = fixed_windows(args);
  const bool overridden = args.has("divisor_override");
  const int64_t divisor = overridden ? args.integer("divisor_override") : 1;
  require(divisor != 0, "divisor_override must not be zero");
  if (x.dtype == DType::int64) throw Uncovered("the formula does not cover int64");
  if (overridden) return means(x, windows, [&](int64_t, const Shape&) { return divisor; });
  if (!args.flag("count_include_pad")) return means(x, windows, elements_in);
  const auto kernel = pair(args, "kernel_size", 1);
  const auto stride = args.integers("stride").empty() ? kernel : pair(args, "stride", 1);
  const auto padding = pair(args, "padding", 0);
  // The padding counts, but not what a window that ceil_mode adds has beyond it.
  const auto counted = [&](int d, int64_t out) {
    return std::min(kernel[d], windows.in[d + 1] + 2 * padding[d] - out * stride[d]);
  };
  return means(x, windows, [&](int64_t i, const Shape&) {
    return counted(0, i / windows.out[2] % windows.out[1]) * counted(1, i % windows.out[2]);
  });
}

void settle_max_pool2d(const Args& args, const std::vector<Array>& got, Outputs& want) {
  settle(args.tensor("self"), fixed_windows(args), got, want);
}

void settle_adaptive_max_pool3d(const Args& args, const std::vector<Array>& got, Outputs& want) {
  settle(args.tensor("self"), adaptive_windows(args), got, want);
}

int64_t adaptive_pool3d_terms(const Args& args) { return largest_window(adaptive_windows(args)); }

int64_t adaptive_pool2d_terms(const Args& args) { return largest_window(adaptive_windows_2d(args)); }

int64_t pool2d_terms(const Args& args) { return largest_window(fixed_windows(args)); }

int64_t max_pool_backward_terms(const Args& args, int64_t spatial_dims) {
  const Array& indices = args.tensor("indices");
  if (indices.whole.empty() || indices.rank() < spatial_dims) return 1;
  const int64_t plane = numel(Shape(indices.sizes.end() - spatial_dims, indices.sizes.end()));
  Shape sorted = indices.whole;
  int64_t most = 1;
  for (auto channel = sorted.begin(); channel != sorted.end(); channel += plane) {
    std::sort(channel, channel + plane);
    for (int64_t i = 0; i + most < plane; ++i) {
      while (i + most < plane && channel[i + most] == channel[i]) ++most;
    }
  }
  return most;
}

}  // namespace crossref::reference
