// The windows of a pool over the last one, two or three dimensions.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "reference/formula.h"

namespace crossref::reference::pool {

/// The coordinates that a window covers in one dimension: from `first`, `step` apart, and before `end`.
struct Span {
  int64_t first = 0;
  int64_t end = 1;
  int64_t step = 1;
  int64_t padded = 1;  ///< Its length with the padding, but not with what ceil_mode adds beyond that.
};

/// The arrays hold depth, height and width. A pool in fewer dimensions has leading sizes of 1.
struct Windows {
  Shape sizes;  ///< The output's.
  std::array<int64_t, 3> in = {1, 1, 1};
  std::array<int64_t, 3> out = {1, 1, 1};
  std::function<Span(int dim, int64_t out)> span;
  /// If set, the offset from `span` of each channel's windows, as in fractional pooling.
  std::function<int64_t(int64_t channel, int dim, int64_t out)> shift;

  [[nodiscard]] int64_t channel_size() const { return in[0] * in[1] * in[2]; }
};

/// The spans of one channel's windows, in each dimension.
std::array<std::vector<Span>, 3> spans_in(const Windows& windows, int64_t channel);

/// Calls `visit(output element, start of its input channel, positions in its window)` in row-major order.
template <class Visit>
void for_each_window(const Windows& windows, const Visit& visit) {
  const int64_t count = numel(windows.sizes);
  if (count == 0) return;
  std::array<std::vector<Span>, 3> spans;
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
    if (i == 0 || windows.shift) spans = spans_in(windows, channel / windows.channel_size());
    for (const Span& d : spans[0]) {
      for (const Span& h : spans[1]) {
        for (const Span& w : spans[2]) visit(i++, channel, cover(d, h, w));
      }
    }
  }
}

/// These validate the call. For fixed_windows(), all arguments except `self` and `kernel_size` are optional.
Windows fixed_windows(const Args& args, int64_t dims);
Windows adaptive_windows(const Args& args, int64_t dims);
Windows fractional_windows(const Args& args, int64_t dims);
/// The windows of an adaptive pool's backward call, which takes the output's size from `grad_output`.
Windows gradient_windows(const Args& args, int64_t dims);

/// For windows without dilation: the size of the largest window, and the most windows that cover one element.
int64_t largest_window(const Windows& windows);
int64_t deepest_overlap(const Windows& windows);

}  // namespace crossref::reference::pool
