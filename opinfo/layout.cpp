#include "opinfo/layout.h"

#include <algorithm>
#include <numeric>

#include "opinfo/case/strides.h"

namespace crossref::inline opinfo::layout {
namespace {

/// The operand's strides over the output's dimensions: 0 where it is broadcast.
Shape broadcast_strides(const Array& operand, const Shape& sizes) {
  Shape strides(sizes.size(), 0);
  const std::size_t lead = sizes.size() - operand.sizes.size();
  for (std::size_t dim = 0; dim < operand.sizes.size(); ++dim) {
    if (operand.sizes[dim] == sizes[lead + dim]) strides[lead + dim] = operand.strides[dim];
  }
  return strides;
}

/// Positive if dimension `a` should have a larger stride than `b`, negative if a smaller one, and 0 if no
/// operand decides.
int compare_dims(const std::vector<Shape>& operands, const Shape& sizes, int64_t a, int64_t b) {
  for (const Shape& strides : operands) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

/// compare_dims() is not a strict weak order, so the result depends on the sorting algorithm. This is
/// PyTorch's: an insertion sort that starts from row-major order and skips the dimensions that it cannot
/// rank.
Shape dense_like(const std::vector<Shape>& operands, const Shape& sizes) {
  Shape order(sizes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (std::size_t next = 1; next < order.size(); ++next) {
    std::size_t at = next;
    for (std::size_t earlier = next; earlier-- > 0;) {
      const int verdict = compare_dims(operands, sizes, order[earlier], order[at]);
      if (verdict < 0) break;
      if (verdict > 0) {
        std::swap(order[earlier], order[at]);
        at = earlier;
      }
    }
  }
  return strides_in_order(sizes, order);
}

}  // namespace

Layout contiguous(const LayoutQuestion& question) { return {{contiguous_strides(question.sizes)}}; }

LayoutRule like_operands(std::vector<std::string> names) {
  return [names = std::move(names)](const LayoutQuestion& question) -> Layout {
    const Shape& sizes = question.sizes;
    std::vector<Shape> operands;
    bool same_sizes = true;
    for (const std::string& name : names) {
      if (const Array* operand = question.args.optional_tensor(name)) {
        operands.push_back(broadcast_strides(*operand, sizes));
        same_sizes = same_sizes && operand->sizes == sizes;
      }
    }
    const auto as_first = [&](const Shape& strides) { return same_strides(sizes, strides, operands[0]); };
    if (same_sizes && !operands.empty() && is_dense(sizes, operands[0]) &&
        std::ranges::all_of(operands, as_first)) {
      return {{operands[0]}};
    }
    return {{dense_like(operands, sizes)}};
  };
}

LayoutRule preserve(std::string name) { return like_operands({std::move(name)}); }

LayoutRule memory_format_of(std::vector<std::string> names) {
  return [names = std::move(names)](const LayoutQuestion& question) -> Layout {
    const bool channels_last = std::ranges::any_of(names, [&](const std::string& name) {
      const Array* input = question.args.optional_tensor(name);
      return input != nullptr && suggests_channels_last(input->sizes, input->strides);
    });
    if (channels_last && (question.sizes.size() == 4 || question.sizes.size() == 5)) {
      return {{channels_last_strides(question.sizes)}};
    }
    return contiguous(question);
  };
}

LayoutRule each(std::vector<LayoutRule> rules) {
  return [rules = std::move(rules)](const LayoutQuestion& question) {
    return rules.at(question.output)(question);
  };
}

LayoutRule open(std::string reason) {
  return [reason = std::move(reason)](const LayoutQuestion&) { return Layout{.open = reason}; };
}

}  // namespace crossref::inline opinfo::layout
