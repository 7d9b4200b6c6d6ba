#include "sim/ptx/async/spans.h"

#include <algorithm>
#include <cstring>

#include "sim/memory/access_findings.h"
#include "sim/ptx/async/clusters.h"
#include "sim/ptx/async/dependent_launch.h"
#include "sim/ptx/async/tensor_map.h"

namespace crossref::sim::ptx {
namespace {

/// Calls visit(index of its first chunk, access) for each run of adjacent chunks among the first `count`.
template <class Visit>
void each_chunk_run(const Touches& chunks, int count, Visit visit) {
  for (int first = 0, end = 0; first < count; first = end) {
    Touch run = chunks.at(first);
    for (++end; end < count && chunks.addresses[end] == chunks.addresses[first] + run.bytes; ++end)
      run.bytes += chunk_bytes;
    visit(first, run);
  }
}

}  // namespace

SpanAccess::SpanAccess(Machine& machine, Warp& warp, int lane, std::uint16_t site)
    : machine_(machine),
      warp_(warp),
      lane_(lane),
      site_number_(site),
      site_(machine.checker.sites[site]),
      space_(machine.program.accesses[site].space) {}

Area& SpanAccess::require(u64 address, u32 bytes, u32 alignment, bool writes) {
  return area_for(machine_, warp_, site_, {lane_, space_, address, bytes, alignment, writes});
}

Touch SpanAccess::touch(u64 address, std::size_t bytes, bool writes) {
  Area& area = require(address, bytes, 1, writes);
  const Touch touch{area, address - area.begin, bytes, warp_.thread(lane_), site_number_, site_.channel};
  if (area.owner != nullptr) visit_block(machine_, touch, writes);
  if (may_overlap(machine_, area)) note_overlap(machine_, touch, writes);
  return touch;
}

void SpanAccess::read(u64 address, std::span<std::byte> out) {
  const Touch access = touch(address, out.size(), false);
  auto& area = static_cast<Area&>(access.region);
  std::memcpy(out.data(), area.data + access.offset, out.size());
  if (area.space == Space::constant) return;
  const bool is_set = area.is_input || machine_.checker.read(access).all;
  if (area.space != Space::shared) return note_read(access, out);
  machine_.checker.require_proxy_fence(access);
  if (!is_set) doubt_unset(access, out);
}

void SpanAccess::note_read(const Touch& touch, std::span<std::byte> out) {
  auto& area = static_cast<Area&>(touch.region);
  if (area.read_by == nullptr) area.read_by = static_cast<const Instruction*>(site_.address);
  if (area.read.count() != area.size) area.read.add(touch.offset, touch.bytes);
  if (area.set.count() != area.size && !area.set.contains(touch.offset, touch.bytes)) doubt_unset(touch, out);
}

std::optional<Touches> SpanAccess::touches(std::span<const u64> addresses, bool writes) {
  const Touch first = touch(addresses[0], chunk_bytes, writes);
  const u64 begin = first.region.begin, last = begin + first.region.size - chunk_bytes;
  u64 signs = 0;
#pragma omp simd reduction(| : signs)
  for (std::size_t i = 0; i < addresses.size(); ++i) signs |= (addresses[i] - begin) | (last - addresses[i]);
  if (signs >> 63 != 0 || first.region.space == Space::constant) return std::nullopt;
  const Touches all{first, addresses.data(), ~Lanes{0} >> (most_chunks - addresses.size()), true};
  if (may_overlap(machine_, static_cast<const Area&>(first.region)))
    each_chunk_run(all, std::ssize(addresses),
                   [&](int, const Touch& run) { note_overlap(machine_, run, writes); });
  return all;
}

void SpanAccess::read_chunks(std::span<const u64> addresses, std::byte* out) {
  const auto place = [&](std::size_t index, std::size_t bytes) {
    return std::span(out + index * chunk_bytes, bytes);
  };
  const std::optional<Touches> all = touches(addresses, false);
  if (!all) {
    for (std::size_t i = 0; i < addresses.size(); ++i) read(addresses[i], place(i, chunk_bytes));
    return;
  }
  const std::byte* const data = all->first.region.data;
  const u64 begin = all->first.region.begin;
  for (std::size_t i = 0; i < addresses.size(); ++i)
    std::memcpy(out + i * chunk_bytes, data + (addresses[i] - begin), chunk_bytes);
  const bool is_shared = all->first.region.space == Space::shared;
  const bool is_input = static_cast<const Area&>(all->first.region).is_input;
  for (Lanes unset = is_input ? 0 : machine_.checker.read_each(*all, is_shared); unset != 0;
       unset &= unset - 1)
    doubt_unset(all->at(std::countr_zero(unset)), place(std::countr_zero(unset), chunk_bytes));
  if (is_shared) return;
  each_chunk_run(*all, addresses.size(),
                 [&](int index, const Touch& run) { note_read(run, place(index, run.bytes)); });
}

void SpanAccess::write_chunks(std::span<const u64> addresses, const std::byte* bytes) {
  std::size_t recorded = 0;
  if (const std::optional<Touches> all = touches(addresses, true)) {
    recorded =
        std::min<std::size_t>(std::countr_zero(machine_.checker.record_writes(*all)), addresses.size());
    std::byte* const data = all->first.region.data;
    const u64 begin = all->first.region.begin;
    for (std::size_t i = 0; i < recorded; ++i)
      std::memcpy(data + (addresses[i] - begin), bytes + i * chunk_bytes, chunk_bytes);
    if (all->first.region.space == Space::global)
      each_chunk_run(*all, recorded, [&](int, const Touch& run) { note_write(run, false); });
  }
  for (std::size_t i = recorded; i < addresses.size(); ++i)
    write(addresses[i], {bytes + i * chunk_bytes, chunk_bytes});
}

void SpanAccess::doubt_unset(const Touch& touch, std::span<std::byte> out) {
  Doubts& doubts = machine_.doubts;
  const auto& area = static_cast<const Area&>(touch.region);
  const bool is_shared = area.space == Space::shared;
  if (!doubts.is_new(site_.address) && !doubts.spoils(site_.address)) return;
  const bool is_mixed = !is_shared || machine_.checker.is_set(touch);
  for (std::size_t byte = 0; byte < out.size(); ++byte) {
    const std::size_t offset = touch.offset + byte;
    if (is_mixed && (is_shared ? machine_.checker.is_set({touch.region, offset, 1, touch.thread, touch.site})
                               : area.set.contains(offset, 1)))
      continue;
    if (doubts.is_new(site_.address))
      doubts.findings.push_back(unset_finding(machine_.who(warp_, lane_), site_, area, offset));
    if (doubts.spoils(site_.address)) out[byte] = static_cast<std::byte>(doubts.garbage_value());
  }
}

void SpanAccess::note_write(const Touch& touch, bool is_atomic) {
  auto& area = static_cast<Area&>(touch.region);
  if (area.space != Space::global) return;
  const Instruction*& by = is_atomic ? area.atomic_by : area.written_by;
  if (by == nullptr) by = static_cast<const Instruction*>(site_.address);
  (is_atomic ? area.atomic : area.written).add(touch.offset, touch.bytes);
  if (area.set.count() != area.size) area.set.add(touch.offset, touch.bytes);
  ++machine_.changes;
}

void SpanAccess::write(u64 address, std::span<const std::byte> bytes) {
  const Touch access = touch(address, bytes.size(), true);
  machine_.checker.write(access);
  std::ranges::copy(bytes, access.region.data + access.offset);
  machine_.checker.settle_write();
  note_write(access, false);
}

void SpanAccess::reduce(u64 address, std::span<const std::byte> operands, u32 element_bytes, Update update) {
  const Touch access = touch(address, operands.size(), true);
  const auto& area = static_cast<const Area&>(access.region);
  machine_.before_access(site_, area);
  const std::span place(area.data + access.offset, operands.size());
  std::vector<std::byte> values(place.begin(), place.end());
  if (area.space == Space::shared ? !machine_.checker.is_set(access)
                                  : !area.set.contains(access.offset, access.bytes))
    doubt_unset(access, values);
  for (std::size_t at = 0; at < values.size(); at += element_bytes) {
    u64 old = 0, operand = 0;
    std::memcpy(&old, &values[at], element_bytes);
    std::memcpy(&operand, &operands[at], element_bytes);
    const u64 fresh = update(old, operand, 0);
    std::memcpy(&values[at], &fresh, element_bytes);
  }
  machine_.checker.strong(
      access, {.address = address, .scope = site_.scope, .reads = true, .writes = true, .after = 1});
  std::ranges::copy(values, place.begin());
  note_write(access, true);
}

}  // namespace crossref::sim::ptx
