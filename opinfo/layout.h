// Layout rules: the strides that an op's outputs must have.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reference/formula.h"

namespace crossref::inline opinfo {

struct LayoutQuestion {
  const Args& args;         ///< Each Array has the strides that the kernel saw.
  std::size_t output;       ///< Which of the op's outputs.
  const Shape& sizes;       ///< Its sizes.
  std::string_view device;  ///< "cpu" or "cuda": ATen's rules differ between them for a few ops.
};

/// The kernel may return any of `strides`. If the list is empty, every layout is accepted, and `open` says
/// why.
struct Layout {
  std::vector<Shape> strides;
  std::string open;
  std::string source;  ///< Where the expected strides come from, if not the op's record.
};

using LayoutRule = std::function<Layout(const LayoutQuestion&)>;

namespace layout {

Layout contiguous(const LayoutQuestion& question);

/// The rule of pointwise ops: dense, with dimensions ordered by the operands' strides. If the operands
/// disagree, the earlier one decides.
LayoutRule like_operands(std::vector<std::string> names);

/// The rule of empty_like(): the input's strides if it is dense, and otherwise dense with dimensions ordered
/// by its strides.
LayoutRule preserve(std::string name);

/// Channels-last if any of these arguments suggests it and the output has 4 or 5 dimensions, else contiguous.
LayoutRule memory_format_of(std::vector<std::string> names);

/// One rule for each output.
LayoutRule each(std::vector<LayoutRule> rules);

/// Accepts every layout.
LayoutRule open(std::string reason);

}  // namespace layout
}  // namespace crossref::inline opinfo
