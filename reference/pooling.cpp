#include "reference/pooling.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "reference/pool_windows.h"

namespace crossref::reference {
namespace {

using namespace pool;

void require_floating(const Array& self) {
  if (!is_floating(self.dtype)) throw Undefined(text("PyTorch has no such kernel for {}", name(self.dtype)));
}

/// Returns an average's divisor, given the output element's index and the positions in its window.
using Divisor = std::function<int64_t(int64_t, const Shape&)>;

int64_t elements_in(int64_t /*output*/, const Shape& window) { return std::ssize(window); }

Divisor fixed_divisor(const Args& args, const Windows& windows) {
  if (args.has("divisor_override")) {
    const int64_t divisor = args.integer("divisor_override");
    require(divisor != 0, "divisor_override must not be zero");
    return [=](int64_t, const Shape&) { return divisor; };
  }
  if (!args.flag("count_include_pad")) return elements_in;
  return [windows](int64_t i, const Shape&) {
    int64_t counted = 1;
    for (int dim = 2; dim >= 0; i /= windows.out[dim--])
      counted *= windows.span(dim, i % windows.out[dim]).padded;
    return counted;
  };
}

/// Divides, truncating towards zero. Overflow wraps, as it does in sums.
uint64_t quotient(uint64_t sum, int64_t divisor) {
  return divisor == -1 ? -sum : static_cast<int64_t>(sum) / divisor;
}

/// Divides each window's sum by its divisor.
Output means(const Array& x, const Windows& windows, const Divisor& divisor) {
  Array y = Array::zeros(x.dtype, windows.sizes);
  for_each_window(windows, [&](int64_t i, int64_t channel, const Shape& window) {
    if (x.whole.empty()) {
      long double sum = 0;
      for (const int64_t at : window) sum += x.real[channel + at];
      y.real[i] = static_cast<double>(sum / divisor(i, window));
    } else {
      uint64_t sum = 0;
      for (const int64_t at : window) sum += x.whole[channel + at];
      y.whole[i] = quotient(sum, divisor(i, window));
    }
  });
  return {.value = std::move(y)};
}

const Array& checked_gradient(const Args& args, const Windows& windows) {
  const Array& self = args.tensor("self");
  const Array& grad = args.tensor("grad_output");
  require(grad.dtype == self.dtype, "grad_output must be {} like self, got {}", name(self.dtype),
          name(grad.dtype));
  require(grad.sizes == windows.sizes, "grad_output must have sizes {}, got {}", bracketed(windows.sizes),
          bracketed(grad.sizes));
  return grad;
}

/// Divides each incoming gradient by its window's divisor, and adds that to every element in the window.
Output shares(const Args& args, const Windows& windows, const Divisor& divisor) {
  const Array& grad = checked_gradient(args, windows);
  Array y = Array::zeros(grad.dtype, args.tensor("self").sizes);
  for_each_window(windows, [&](int64_t i, int64_t channel, const Shape& window) {
    const int64_t parts = divisor(i, window);
    for (const int64_t at : window) {
      if (grad.whole.empty()) {
        y.real[channel + at] += grad.real[i] / static_cast<double>(parts);
      } else {
        y.whole[channel + at] += quotient(grad.whole[i], parts);
      }
    }
  });
  return {.value = std::move(y)};
}

Outputs fixed_average(const Args& args, int64_t dims, bool backward) {
  const Array& self = args.tensor("self");
  const Windows windows = fixed_windows(args, dims);
  const Divisor divisor = fixed_divisor(args, windows);
  if (self.dtype != DType::int64) require_floating(self);
  Output y = backward ? shares(args, windows, divisor) : means(self, windows, divisor);
  // Only in 3-d pooling, ATen requires the window to fit the unpadded input.
  const Shape kernel = args.integers("kernel_size");
  for (std::size_t d = 0; dims == 3 && d < 3; ++d)
    y.may_raise = y.may_raise || kernel[d % kernel.size()] > windows.in[d];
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
    // A dilated window can step over the whole input. It then covers only padding, so no index is right.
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
  /// Some kernels visit only the windows that cover an element, so they miss an index outside its window.
  window,
  channel,
};

Outputs route_gradients(const Args& args, const Windows& windows, Reach reach) {
  const Array& self = args.tensor("self");
  const Array& grad = checked_gradient(args, windows);
  const Array& indices = args.tensor("indices");
  require(indices.sizes == windows.sizes, "indices must have sizes {}, got {}", bracketed(windows.sizes),
          bracketed(indices.sizes));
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

Outputs max_pool(const Args& args, int64_t dims) {
  return maxima(args.tensor("self"), fixed_windows(args, dims));
}

Outputs max_pool_backward(const Args& args, int64_t dims) {
  return route_gradients(args, fixed_windows(args, dims), Reach::window);
}

Outputs adaptive_max_pool(const Args& args, int64_t dims) {
  const Windows windows = adaptive_windows(args, dims);
  require_floating(args.tensor("self"));
  return maxima(args.tensor("self"), windows);
}

Outputs adaptive_max_pool_backward(const Args& args, int64_t dims) {
  return route_gradients(args, gradient_windows(args, dims), Reach::channel);
}

Outputs fractional_max_pool(const Args& args, int64_t dims) {
  const Windows windows = fractional_windows(args, dims);
  Outputs results = maxima(args.tensor("self"), windows);
  // Only in 3-d pooling, ATen requires the input to be one element larger than the windows need.
  const Shape kernel = args.integers("kernel_size");
  for (int d = 0; dims == 3 && d < 3; ++d)
    results[0].may_raise = results[0].may_raise || windows.out[d] + kernel[d] > windows.in[d];
  return results;
}

Outputs fractional_max_pool_backward(const Args& args, int64_t dims) {
  return route_gradients(args, adaptive_windows(args, dims), Reach::channel);
}

Outputs adaptive_avg_pool(const Args& args, int64_t dims) {
  const Array& self = args.tensor("self");
  const bool has_planes = (self.rank() == dims + 1 || self.rank() == dims + 2) &&
                          numel(Shape(self.sizes.end() - dims, self.sizes.end())) > 0;
  if (!has_planes && args.integers("output_size") == Shape(dims, 1))
    throw Undefined("ATen leaves a global pool to mean, which takes more");
  const Windows windows = adaptive_windows(args, dims);
  require_floating(self);
  return outputs(means(self, windows, elements_in));
}

Outputs adaptive_avg_pool_backward(const Args& args, int64_t dims) {
  const Windows windows = gradient_windows(args, dims);
  require_floating(args.tensor("self"));
  return outputs(shares(args, windows, elements_in));
}

Outputs avg_pool(const Args& args, int64_t dims) { return fixed_average(args, dims, false); }

Outputs avg_pool_backward(const Args& args, int64_t dims) { return fixed_average(args, dims, true); }

Outputs max_unpool(const Args& args, int64_t dims) {
  const Array& x = args.tensor("self");
  const Array& indices = args.tensor("indices");
  require(indices.dtype == DType::int64 && indices.sizes == x.sizes,
          "indices must be int64 with sizes {}, got {} with {}", bracketed(x.sizes), name(indices.dtype),
          bracketed(indices.sizes));
  const Windows windows = adaptive_windows(args, dims);
  if (args.has("stride")) {
    const Shape stride = args.integers("stride");
    require(std::ssize(stride) == dims && std::ssize(args.integers("padding")) == dims &&
                std::ranges::min(stride) > 0,
            "stride and padding must have {} entries, and stride positive ones", dims);
  }
  require_floating(x);
  Output y{.value = Array::zeros(x.dtype, windows.sizes)};
  const int64_t plane = numel(Shape(windows.out.begin(), windows.out.end()));
  if (plane == 0) throw Undefined("kernels do not read the indices of an empty result");
  std::vector<bool> written(y.value.numel());
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t index = indices.whole[i];
    require(index >= 0 && index < plane, "an index must lie in [0, {}), got {}", plane, index);
    const int64_t at = i / windows.channel_size() * plane + index;
    // PyTorch does not say which of several values for one place is kept.
    if (written[at] && y.value.real[at] != x.real[i]) y.allow(at, Leeway::any);
    written[at] = true;
    y.value.real[at] = x.real[i];
  }
  return outputs(std::move(y));
}

void settle_max_pool(const Args& args, int64_t dims, const std::vector<Array>& got, Outputs& want) {
  auto* windows = args.has("output_size") ? adaptive_windows : fixed_windows;
  if (args.has("random_samples")) windows = fractional_windows;
  settle(args.tensor("self"), windows(args, dims), got, want);
}

int64_t pool_terms(const Args& args, int64_t dims) {
  return largest_window(args.has("output_size") ? adaptive_windows(args, dims) : fixed_windows(args, dims));
}

int64_t avg_pool_backward_terms(const Args& args, int64_t dims) {
  return deepest_overlap(args.has("kernel_size") ? fixed_windows(args, dims) : gradient_windows(args, dims));
}

int64_t max_pool_backward_terms(const Args& args, int64_t dims) {
  const Array& indices = args.tensor("indices");
  if (indices.whole.empty() || indices.rank() < dims) return 1;
  const int64_t plane = numel(Shape(indices.sizes.end() - dims, indices.sizes.end()));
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
