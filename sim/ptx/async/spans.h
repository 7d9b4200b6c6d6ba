// Checked accesses by one thread to a run of bytes, as bulk copies and wgmma make them.
#pragma once

#include "sim/ptx/areas.h"

namespace crossref::sim::ptx {

class SpanAccess {
 public:
  SpanAccess(Machine& machine, Warp& warp, int lane, std::uint16_t site);

  /// The addresses are generic ones.
  void read(u64 address, std::span<std::byte> out);
  void write(u64 address, std::span<const std::byte> bytes);
  /// The same for chunks of 16 bytes, which lie end to end in `out` or `bytes`. There are at most
  /// `most_chunks`.
  void read_chunks(std::span<const u64> addresses, std::byte* out);
  void write_chunks(std::span<const u64> addresses, const std::byte* bytes);
  static constexpr std::size_t most_chunks = 64;
  /// Replaces each element with update(element, operand, 0), atomically.
  void reduce(u64 address, std::span<const std::byte> operands, u32 element_bytes, Update update);
  /// Halts the launch unless the thread may access the bytes, and they are aligned.
  Area& require(u64 address, u32 bytes, u32 alignment, bool writes);

 private:
  Touch touch(u64 address, std::size_t bytes, bool writes);
  /// Nothing unless the chunks lie in one area, which has a shadow.
  std::optional<Touches> touches(std::span<const u64> addresses, bool writes);
  void note_read(const Touch& touch, std::span<std::byte> out);
  void doubt_unset(const Touch& touch, std::span<std::byte> out);
  void note_write(const Touch& touch, bool is_atomic);

  Machine& machine_;
  Warp& warp_;
  int lane_;
  std::uint16_t site_number_;
  Site& site_;
  StateSpace space_;
};

}  // namespace crossref::sim::ptx
