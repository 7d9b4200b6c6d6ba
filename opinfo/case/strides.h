// Queries about strides, and the layouts that samples give to their tensors.
#pragma once

#include <optional>
#include <string_view>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// Dense strides under which the dimensions in `order` go from the fastest to the slowest.
Shape strides_in_order(const Shape& sizes, const Shape& order);

/// Generalizes channels_last to any rank of 3 or more: dimension 1 is the fastest, and the rest are
/// row-major.
Shape channels_last_strides(const Shape& sizes);

/// Whether strides `a` and `b` address the same elements. Size-1 dimensions and empty tensors are ignored.
bool same_strides(const Shape& sizes, const Shape& a, const Shape& b);

/// Whether the elements fill one block of memory without gaps or overlap, in any order of dimensions.
bool is_dense(const Shape& sizes, const Shape& strides);

/// Whether a dimension of more than one element has stride 0.
bool is_expanded(const Shape& sizes, const Shape& strides);

/// Whether Tensor::suggest_memory_format() would choose a channels-last format for these strides.
bool suggests_channels_last(const Shape& sizes, const Shape& strides);

enum class Arrangement : uint8_t {
  transposed,     ///< The last two dimensions are swapped in memory.
  reversed,       ///< Column-major.
  sliced,         ///< Every second element of the last dimension.
  padded,         ///< Dense rows with gaps between them.
  offset,         ///< Contiguous, but one element into its storage, and so misaligned.
  expanded,       ///< Stride 0 in the first dimension that has several elements.
  expanded_last,  ///< Stride 0 in the last dimension.
  channels_last,
  odd_unit_strides,  ///< Contiguous, with arbitrary strides on size-1 dimensions, which kernels must ignore.
};

const std::vector<Arrangement>& all_arrangements();
std::string_view name(Arrangement arrangement);

/// Returns the tensor in that layout, or nullopt if its shape does not allow it.
std::optional<TensorSpec> arranged(TensorSpec tensor, Arrangement arrangement);

}  // namespace crossref::inline opinfo
