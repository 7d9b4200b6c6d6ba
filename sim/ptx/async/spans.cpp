#include "sim/ptx/async/spans.h"

#include <algorithm>
#include <cstring>

#include "sim/memory/access_findings.h"
#include "sim/ptx/async/clusters.h"
#include "sim/ptx/async/dependent_launch.h"

namespace crossref::sim::ptx {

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
  bool is_set = machine_.checker.read(access).all;
  if (area.space == Space::shared) {
    machine_.checker.require_proxy_fence(access);
  } else {
    if (area.read_by == nullptr) area.read_by = static_cast<const Instruction*>(site_.address);
    if (area.read.count() != area.size) area.read.add(access.offset, out.size());
    is_set = area.set.count() == area.size || area.set.contains(access.offset, out.size());
  }
  if (!is_set) doubt_unset(access, out);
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
