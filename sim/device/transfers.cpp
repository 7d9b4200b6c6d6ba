#include "sim/device/transfers.h"

#include <cstring>

namespace crossref::sim::device {
namespace {

bool is_empty(const Extent& extent) { return extent.width == 0 || extent.height == 0 || extent.depth == 0; }

std::size_t span_of(const Rows& rows, const Extent& extent) {
  require(extent.height == 1 || rows.pitch >= extent.width, Error::invalid_pitch);
  const long double span = static_cast<long double>(extent.depth - 1) * rows.slice_pitch +
                           static_cast<long double>(extent.height - 1) * rows.pitch + extent.width;
  require(span <= static_cast<long double>(SIZE_MAX));
  return static_cast<std::size_t>(span);
}

/// One side of a transfer.
struct Side {
  Rows rows;
  Block* block{};  ///< Null for pageable memory.

  Side(const std::string& by, const Rows& given, const Extent& extent, bool must_be_on_device) : rows(given) {
    const std::size_t span = span_of(rows, extent);
    require(rows.address != 0);
    if (must_be_on_device || is_reserved(rows.address)) {
      block = checked_block(by, rows.address, span);
      require(block != nullptr);
    } else if (Block* registered = live_block(rows.address);
               registered && registered->holds(rows.address, span)) {
      block = registered;
    }
  }

  [[nodiscard]] std::uint64_t address(std::size_t row, std::size_t slice) const {
    return rows.address + slice * rows.slice_pitch + row * rows.pitch;
  }
  [[nodiscard]] std::size_t offset(std::size_t row, std::size_t slice) const {
    return address(row, slice) - block->address;
  }
  [[nodiscard]] std::byte* data(std::size_t row, std::size_t slice) const {
    return block != nullptr ? block->data + offset(row, slice)
                            : static_cast<std::byte*>(pointer_to(address(row, slice)));
  }
};

template <class Visit>
void each_row(const Extent& extent, Visit visit) {
  for (std::size_t slice = 0; slice < extent.depth; ++slice) {
    for (std::size_t row = 0; row < extent.height; ++row) visit(row, slice);
  }
}

void note_rows(const Turn& turn, const Side& side, const Extent& extent, UseKind kind) {
  if (side.block == nullptr) return;
  ByteSet bytes;
  each_row(extent,
           [&](std::size_t row, std::size_t slice) { bytes.add(side.offset(row, slice), extent.width); });
  if (kind == UseKind::read) note_values_read(*side.block, bytes);
  note_use(turn, *side.block, kind, std::move(bytes));
}

/// To copy unset bytes is no fault, since sound programs copy padding and unused parts of buffers.
void carry_set_bytes(Block& to, std::size_t to_offset, const Block* from, std::size_t from_offset,
                     std::size_t bytes) {
  if (from == nullptr || from->set.contains(from_offset, bytes)) return to.set.add(to_offset, bytes);
  const auto ranges = from->set.ranges(from_offset, bytes);
  to.set.remove(to_offset, bytes);
  for (const auto& [begin, end] : ranges) to.set.add(to_offset + (begin - from_offset), end - begin);
}

std::pair<Side, Side> sides_of(const Copy& copy) {
  const bool is_within = copy.direction == Direction::within_device;
  return {Side("a copy", copy.to, copy.extent, is_within || copy.direction == Direction::to_device),
          Side("a copy", copy.from, copy.extent, is_within || copy.direction == Direction::to_host)};
}

bool is_on_device(const Side& side) {
  return side.block != nullptr &&
         (side.block->kind == MemoryKind::device || side.block->kind == MemoryKind::managed);
}

}  // namespace

Operation copying(const Copy& copy) {
  require(copy.direction <= Direction::inferred, Error::invalid_direction);
  if (is_empty(copy.extent)) return {NodeType::copy, "a copy"};
  sides_of(copy);
  return {NodeType::copy, "a copy", [copy](const Turn& turn) {
            const std::pair<Side, Side> sides = sides_of(copy);
            const Side &to = sides.first, &from = sides.second;
            each_row(copy.extent, [&](std::size_t row, std::size_t slice) {
              std::memmove(to.data(row, slice), from.data(row, slice), copy.extent.width);
              if (to.block == nullptr || to.block->kind != MemoryKind::device) return;
              carry_set_bytes(*to.block, to.offset(row, slice), from.block,
                              from.block != nullptr ? from.offset(row, slice) : 0, copy.extent.width);
            });
            note_rows(turn, from, copy.extent, UseKind::read);
            note_rows(turn, to, copy.extent, UseKind::write);
          }};
}

Operation filling(const Fill& fill) {
  if (is_empty(fill.extent)) return {NodeType::fill, "a memset"};
  require(fill.element_bytes == 1 || fill.element_bytes == 2 || fill.element_bytes == 4);
  require(Side("a memset", fill.to, fill.extent, true).rows.address % fill.element_bytes == 0);
  return {NodeType::fill, "a memset", [fill](const Turn& turn) {
            const Side to("a memset", fill.to, fill.extent, true);
            each_row(fill.extent, [&](std::size_t row, std::size_t slice) {
              std::byte* data = to.data(row, slice);
              if (fill.element_bytes == 1) {
                std::memset(data, static_cast<int>(fill.value), fill.extent.width);
              } else {
                for (std::size_t at = 0; at < fill.extent.width; at += fill.element_bytes)
                  std::memcpy(data + at, &fill.value, fill.element_bytes);
              }
              to.block->set.add(to.offset(row, slice), fill.extent.width);
            });
            note_rows(turn, to, fill.extent, UseKind::write);
          }};
}

void submit_copy(const Copy& copy, Stream& stream, Wait wait) {
  Operation operation = copying(copy);
  if (is_empty(copy.extent)) return;
  const auto [to, from] = sides_of(copy);
  submit(stream, std::move(operation));
  if (stream.capture) return;
  const bool is_within_device =
      is_on_device(to) && is_on_device(from) && !to.block->is_mapped() && !from.block->is_mapped();
  const bool is_within_host = !is_on_device(to) && !is_on_device(from);
  if (wait == Wait::as_plain_call ? !is_within_device : to.block == nullptr || is_within_host)
    synchronize(stream);
}

void submit_fill(const Fill& fill, Stream& stream, Wait wait) {
  if (is_empty(fill.extent)) return;
  submit(stream, filling(fill));
  if (wait == Wait::as_plain_call && !stream.capture &&
      find_block(fill.to.address)->kind != MemoryKind::device)
    synchronize(stream);
}

}  // namespace crossref::sim::device
