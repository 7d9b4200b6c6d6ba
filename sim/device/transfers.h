// Copies and fills of memory, which carry along which bytes are set.
#pragma once

#include "sim/device/streams.h"

namespace crossref::sim::device {

/// Rows of bytes, in slices of rows.
struct Extent {
  std::size_t width{}, height = 1, depth = 1;
};

/// Where an extent lies.
struct Rows {
  std::uint64_t address{};
  std::size_t pitch{}, slice_pitch{};
};

/// The numbers are CUDA's.
enum class Direction : std::uint8_t { host_to_host, to_device, to_host, within_device, inferred };

struct Copy {
  Rows to, from;
  Extent extent;
  Direction direction = Direction::inferred;
};

struct Fill {
  Rows to;
  Extent extent;
  std::uint32_t value{};
  std::size_t element_bytes = 1;
};

/// These report an access outside a live allocation, and then throw.
Operation copying(const Copy& copy);
Operation filling(const Fill& fill);

enum class Wait : std::uint8_t { as_async_call, as_plain_call };

/// Submits it, and then lets the host wait if CUDA's call would.
void submit_copy(const Copy& copy, Stream& stream, Wait wait);
void submit_fill(const Fill& fill, Stream& stream, Wait wait);

}  // namespace crossref::sim::device
