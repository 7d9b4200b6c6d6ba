#include "sim/ptx/async/bulk_copies.h"

#include <algorithm>
#include <cstring>

#include "sim/ptx/async/mbarriers.h"
#include "sim/ptx/async/spans.h"
#include "sim/ptx/async/tensor_map.h"
#include "sim/ptx/opcodes/updates.h"

namespace crossref::sim::ptx {
namespace {

/// One thread's copy. Whatever its direction, it is a Box: `global` is the side that is not its own shared
/// memory.
class BulkCopier {
 public:
  BulkCopier(Machine& machine, Warp& warp, int lane, const Instruction& instruction)
      : machine_(machine),
        warp_(warp),
        lane_(lane),
        instruction_(instruction),
        copy_(machine.program.detail<BulkCopy>(instruction.mode)),
        source_(machine, warp, lane, copy_.read_site),
        target_(machine, warp, lane, copy_.write_site),
        from_(wide(copy_.source)),
        to_(wide(copy_.target)) {}

  void run() {
    copy_.coordinates.empty() ? plan_run() : plan_box();
    std::vector<Recipient> recipients = find_recipients();
    // A chunk takes about an eighth of the time of a warp's load, and one that is reduced about half.
    machine_.work +=
        box_.chunks.size() * std::max<std::size_t>(recipients.size(), 1) / (copy_.reduction ? 2 : 8);
    Ordering& order = machine_.checker.order;
    ++order.now;
    for (const Recipient& recipient : recipients)
      count_on(machine_, *recipient.mbarrier, warp_.thread(lane_));
    read();
    if (recipients.empty()) write(to_);
    for (const Recipient& recipient : recipients) {
      ++order.now;
      count_on(machine_, *recipient.mbarrier, warp_.thread(lane_));
      write(recipient.address);
      deliver(machine_, warp_, lane_, *recipient.mbarrier, data_.size());
    }
  }

 private:
  struct Recipient {
    u64 address{};
    Mbarrier* mbarrier{};
  };

  [[nodiscard]] u64 wide(u32 from) const { return warp_.values<u64>(from)[lane_]; }
  [[nodiscard]] u32 narrow(u32 from) const { return warp_.values<u32>(from)[lane_]; }
  [[nodiscard]] bool is_store() const { return copy_.mbarrier == 0; }

  [[noreturn]] void halt(const std::string& what) const {
    machine_.halt(Ending::stopped, {.kind = FaultKind::async,
                                    .title = "illegal bulk copy",
                                    .site = &instruction_,
                                    .detail = machine_.who(warp_, lane_) + " starts a copy, but " + what});
  }

  void plan_run() {
    const u32 size = narrow(copy_.size), unit = copy_.values.empty() ? chunk_bytes : size;
    if (size % unit != 0) halt("its size, " + std::to_string(size) + " bytes, is no multiple of 16");
    if (size != 0 && copy_.values.empty()) source_.require(from_, size, unit, false);
    if (size != 0) target_.require(to_, size, unit, true);
    const u64 own = offset_in_block(is_store() ? from_ : to_), other = is_store() ? to_ : from_;
    for (u32 done = 0; done < size; done += unit)
      box_.chunks.push_back({other + done, static_cast<u32>(own + done), 0, static_cast<std::uint8_t>(unit)});
    box_.type = copy_.type;
    data_.resize(size);
  }

  void plan_box() {
    constexpr u32 map_alignment = 64;
    const u64 address = is_store() ? to_ : from_;
    SpanAccess access(machine_, warp_, lane_, copy_.map_site);
    const Area& area = access.require(address, tensor_map_bytes, 1, false);
    if (&area == &machine_.local || area.space == Space::shared)
      halt(
          "its tensor map is in local or shared memory; as a kernel's parameter, it must be a "
          "__grid_constant__");
    access.require(address, tensor_map_bytes, map_alignment, false);
    std::array<std::byte, tensor_map_bytes> map;
    access.read(address, map);
    BoxRequest request{.shared_address = static_cast<u32>(offset_in_block(is_store() ? from_ : to_)),
                       .is_store = is_store(),
                       .is_im2col = copy_.is_im2col};
    for (const u32 coordinate : copy_.coordinates)
      request.coordinates.push_back(static_cast<i32>(narrow(coordinate)));
    for (std::size_t i = 0; i < copy_.offsets.size(); ++i) request.offsets[i + 1] = narrow(copy_.offsets[i]);
    box_ = box_at(map, request);
    if (!box_.why_illegal.empty()) halt(box_.why_illegal);
    data_.resize(box_.chunks.size() * chunk_bytes);
  }

  std::vector<Recipient> find_recipients() {
    std::vector<Recipient> recipients;
    if (is_store()) return recipients;
    const auto add = [&](u64 address, u64 mbarrier) {
      recipients.push_back({address, &mbarrier_at(machine_, warp_, lane_, copy_.mbarrier_site, mbarrier)});
    };
    const u64 mbarrier = wide(copy_.mbarrier);
    if (copy_.blocks == 0) {
      if (to_ - offset_in_block(to_) != mbarrier - offset_in_block(mbarrier))
        halt("its mbarrier is not in the block that it writes to");
      add(to_, mbarrier);
    }
    each_lane(narrow(copy_.blocks) & 0xffff, [&](int rank) {
      add(address_in_block(to_, rank, machine_.block->rank),
          address_in_block(mbarrier, rank, machine_.block->rank));
    });
    return recipients;
  }

  [[nodiscard]] std::span<std::byte> bytes_of(std::size_t chunk) {
    return std::span(data_).subspan(chunk * chunk_bytes, std::min<std::size_t>(chunk_bytes, data_.size()));
  }
  static std::span<std::byte> inside(std::span<std::byte> bytes, const Chunk& chunk) {
    return bytes.subspan(chunk.begin, chunk.end - chunk.begin);
  }

  /// The addresses of the chunks from `first` on that can be copied together, because all their bytes are
  /// inside the tensor or have been filled.
  template <class Place>
  std::span<const u64> whole_chunks(std::size_t first, bool are_filled, Place place) {
    std::size_t count = 0;
    for (const Chunk& chunk : std::span(box_.chunks).subspan(first)) {
      if (count == addresses_.size() || (!are_filled && chunk.end - chunk.begin != chunk_bytes)) break;
      addresses_[count++] = place(chunk);
    }
    return {addresses_.data(), count};
  }

  void read() {
    const std::size_t width = copy_.type.bits / 8;
    for (std::size_t i = 0; i < copy_.values.size(); ++i) {
      const u64 value = copy_.type.is_wide() ? wide(copy_.values[i]) : narrow(copy_.values[i]);
      std::memcpy(&data_[i * width], &value, width);
    }
    if (!copy_.values.empty()) return;
    const auto place = [&](const Chunk& chunk) {
      return (is_store() ? from_ - offset_in_block(from_) + chunk.shared : chunk.global) + chunk.begin;
    };
    for (std::size_t i = 0; i < box_.chunks.size(); ++i) {
      if (const auto whole = whole_chunks(i, false, place); !whole.empty()) {
        source_.read_chunks(whole, bytes_of(i).data());
        if (box_.rounds_to_tf32 && !is_store())
          round_to_tf32({bytes_of(i).data(), whole.size() * chunk_bytes});
        i += whole.size() - 1;
        continue;
      }
      const Chunk& chunk = box_.chunks[i];
      const std::span bytes = bytes_of(i);
      for (std::size_t at = 0; at < chunk_bytes; at += sizeof box_.fill)
        std::memcpy(&bytes[at], &box_.fill, sizeof box_.fill);
      if (chunk.begin >= chunk.end) continue;
      source_.read(place(chunk), inside(bytes, chunk));
      if (box_.rounds_to_tf32 && !is_store()) round_to_tf32(inside(bytes, chunk));
    }
  }

  static void round_to_tf32(std::span<std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(u32)) {
      u32 bits = 0;
      std::memcpy(&bits, &bytes[at], sizeof bits);
      if (!std::isnan(std::bit_cast<float>(bits))) bits = (bits + 0xfff + (bits >> 13 & 1)) & ~u32{0x1fff};
      std::memcpy(&bytes[at], &bits, sizeof bits);
    }
  }

  void write(u64 address) {
    const Update update = copy_.reduction ? update_for(*copy_.reduction, box_.type) : nullptr;
    if (copy_.reduction && update == nullptr)
      halt("it cannot reduce elements of its tensor's type in that way");
    const auto place = [&](const Chunk& chunk) {
      return is_store() ? chunk.global + chunk.begin : address - offset_in_block(address) + chunk.shared;
    };
    const bool is_plain = update == nullptr && copy_.values.empty();
    for (std::size_t i = 0; i < box_.chunks.size(); ++i) {
      if (const auto whole = is_plain ? whole_chunks(i, !is_store(), place) : std::span<const u64>();
          !whole.empty()) {
        target_.write_chunks(whole, bytes_of(i).data());
        i += whole.size() - 1;
        continue;
      }
      const Chunk& chunk = box_.chunks[i];
      if (is_store() && chunk.begin >= chunk.end) continue;
      const std::span bytes = is_store() ? inside(bytes_of(i), chunk) : bytes_of(i);
      update != nullptr ? target_.reduce(place(chunk), bytes, box_.type.bits / 8, update)
                        : target_.write(place(chunk), bytes);
    }
  }

  Machine& machine_;
  Warp& warp_;
  int lane_;
  const Instruction& instruction_;
  const BulkCopy& copy_;
  SpanAccess source_, target_;
  u64 from_, to_;
  Box box_;
  std::vector<std::byte> data_;
  std::array<u64, SpanAccess::most_chunks> addresses_;
};

/// Whether all the lanes store the same bytes to the same place, as a whole warp of CUTLASS's does.
bool is_one_store(const Warp& warp, const BulkCopy& copy, Mask lanes) {
  const int first = std::countr_zero(lanes);
  bool is_same = copy.mbarrier == 0 && !copy.reduction;
  each_lane(is_same ? lanes : 0, [&](int lane) {
    for (const u32 address : {copy.source, copy.target})
      is_same &= warp.values<u64>(address)[lane] == warp.values<u64>(address)[first];
    const auto agrees = [&](u32 from) {
      return warp.values<u32>(from)[lane] == warp.values<u32>(from)[first];
    };
    is_same &= agrees(copy.size) && std::ranges::all_of(copy.coordinates, agrees);
  });
  return is_same;
}

}  // namespace

void run_bulk_copy(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  // The lanes of a Triton kernel move together, and any of them may have written the tensor map.
  if (machine.program.is_from_triton) machine.checker.order.step_together(warp.number);
  // The shadow could not remember them all, so the first and the last stand for the others.
  if (is_one_store(warp, machine.program.detail<BulkCopy>(instruction.mode), lanes))
    lanes = (lanes & (0 - lanes)) | std::bit_floor(lanes);
  each_lane(lanes, [&](int lane) { BulkCopier(machine, warp, lane, instruction).run(); });
}

}  // namespace crossref::sim::ptx
