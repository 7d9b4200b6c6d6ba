// A piece of the virtual GPU's memory, which outlives launches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "sim/memory/byte_set.h"

namespace crossref::sim {

/// Every byte of fresh memory holds this, which is NaN in every floating-point type.
inline constexpr std::byte unset_byte{0xff};

struct Allocation {
  std::uint64_t address{};  ///< As kernels see it.
  std::size_t size{};
  std::byte* data{};  ///< Where the host keeps its contents.
  std::string name;   ///< For messages, such as "'x'" or "the tensor from train.py:12". May be empty.
  ByteSet set;        ///< The bytes that something has written.
  /// Where it was freed, such as "train.py:20". While it is in use, this is empty.
  std::string freed_at;
  /// Why the kernel in hand may not touch it, such as "which is on device 1". Usually empty.
  std::string forbidden;
};

}  // namespace crossref::sim
