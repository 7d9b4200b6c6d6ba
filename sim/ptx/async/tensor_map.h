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
  std::array<std::uint32_t, most_tensor_rank> box{};
  std::array<std::uint32_t, most_tensor_rank> steps{};
  std::uint32_t last_axis{};
  std::uint16_t type{}, swizzle{}, fill{}, interleave{};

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

/// The box at these coordinates, innermost first, for a copy to or from the given address in shared memory.
Box box_at(std::span<const std::byte, tensor_map_bytes> bytes, std::span<const std::int32_t> coordinates,
           std::uint32_t shared_address, bool is_store);

}  // namespace crossref::sim::ptx
