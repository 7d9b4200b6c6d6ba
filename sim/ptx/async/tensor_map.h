// Tensor maps, which describe a tensor in global memory and a box of it to the tensor memory accelerator
// (TMA). CUDA keeps their layout private, so this one is crossref's own.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "sim/ptx/syntax.h"

namespace crossref::sim::ptx {

inline constexpr std::size_t tensor_map_bytes = 128;

inline constexpr std::size_t most_tensor_rank = 5;

/// The fields are those of `tensormap.replace`, with its numbers, so a kernel can build a map from zeros.
/// Axis 0 is the innermost.
struct TensorMap {
  std::uint64_t address{};
  std::uint64_t unused{};  ///< CUTLASS and Triton clear a bit here, to work around a fault of some drivers.
  std::array<std::uint64_t, most_tensor_rank> strides{};  ///< In bytes, from axis 1 on.
  std::array<std::uint32_t, most_tensor_rank> sizes{};    ///< 0 stands for 2^32.
  /// For im2col, it has the channels of a pixel, and the number of pixels.
  std::array<std::uint32_t, most_tensor_rank> box{};
  std::array<std::uint16_t, most_tensor_rank> steps{};
  /// For im2col, how far the filter's corner may lie from the image's first and last pixels, from axis 1 on.
  std::array<std::int16_t, most_tensor_rank - 2> lower{}, upper{};
  std::uint8_t last_axis{}, type{}, swizzle{}, fill{}, interleave{}, is_im2col{};
  std::uint32_t padding{};

  /// Empty if the driver would make such a map.
  [[nodiscard]] std::string why_invalid() const;
};
static_assert(sizeof(TensorMap) == tensor_map_bytes);

/// Bulk copies move memory in chunks of this many bytes.
inline constexpr std::uint32_t chunk_bytes = 16;

struct Chunk {
  std::uint64_t global{};
  std::uint32_t shared{};  ///< With the swizzle applied.
  /// These bytes of the chunk lie inside the tensor, and `global` is the address of byte 0. A load fills the
  /// others, and a store leaves them out.
  std::uint8_t begin{}, end{};
};

struct Box {
  std::vector<Chunk> chunks;
  std::uint64_t fill{};  ///< Eight bytes of the elements that lie outside the tensor.
  Type type;             ///< Of an element, for a copy that reduces.
  bool rounds_to_tf32{};
  std::string why_illegal;  ///< If it is not empty, the copy faults on a card.
};

/// What an instruction says of its box. The axes are innermost first.
struct BoxRequest {
  std::vector<std::int32_t> coordinates;
  std::uint32_t shared_address{};
  bool is_store{}, is_im2col{};
  std::array<std::uint16_t, most_tensor_rank> offsets{};  ///< For im2col, the place within the filter.
};

Box box_at(std::span<const std::byte, tensor_map_bytes> bytes, const BoxRequest& request);

}  // namespace crossref::sim::ptx
