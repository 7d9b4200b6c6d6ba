// Shuffles, votes and the other operations for which the lanes of a mask wait for each other. They may wait
// at different instructions, as long as the operation and the mask are the same.
#include <algorithm>
#include <cstring>
#include <sstream>

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {
namespace {

constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }

std::string hexadecimal(Mask mask) {
  std::ostringstream out;
  out << "0x" << std::hex << mask;
  return out.str();
}

Collective operation_of(const Instruction& instruction) { return static_cast<Collective>(instruction.mode); }

/// The value that a shuffle reads from a lane that takes no part, which PTX leaves undefined.
[[gnu::noinline]] u32 read_absent_lane(Machine& machine, const Warp& warp, int lane) {
  const Arrival& arrival = warp.arrivals[lane];
  Doubts& doubts = machine.doubts;
  if (doubts.is_new(arrival.instruction)) {
    const Mask source = lane_bit(static_cast<int>(arrival.source));
    const std::string why = (warp.present & source) == 0 ? "lies past the end of the block"
                            : (arrival.mask & source) != 0
                                ? "has exited"
                                : "is not in the mask " + hexadecimal(arrival.mask);
    doubts.findings.push_back({.kind = FaultKind::warp_mask,
                               .title = "shuffle from a lane that takes no part",
                               .site = arrival.instruction,
                               .detail = machine.who(warp, lane) + " reads lane " +
                                         std::to_string(arrival.source) + ", which " + why +
                                         "; the value is undefined, and the kernel's result depends on it"});
  }
  return doubts.spoils(arrival.instruction) ? doubts.garbage_value() : ~0U;
}

u32 reduced(const Warp& warp, Mask group, Collective operation) {
  using enum Collective;
  u32 result = warp.arrivals[std::countr_zero(group)].value;
  each_lane(group & (group - 1), [&](int lane) {
    const u32 value = warp.arrivals[lane].value;
    const bool is_less = operation == min_signed || operation == max_signed
                             ? static_cast<i32>(value) < static_cast<i32>(result)
                             : value < result;
    switch (operation) {
      case add:
        result += value;
        break;
      case bit_and:
        result &= value;
        break;
      case bit_or:
        result |= value;
        break;
      case bit_xor:
        result ^= value;
        break;
      default:
        if (is_less == (operation == min_signed || operation == min_unsigned)) result = value;
    }
  });
  return result;
}

void note_meeting(Machine& machine, const Warp& warp, Mask group, Collective operation) {
  machine.checker.order.meet(warp.number, group, group == warp.live, operation == Collective::sync);
}

void complete(Machine& machine, Warp& warp, Mask group) {
  using enum Collective;
  const Arrival& first = warp.arrivals[std::countr_zero(group)];
  const Collective operation = operation_of(*first.instruction);
  note_meeting(machine, warp, group, operation);
  warp.waiting &= ~group;
  if (operation == sync || operation == converge) return;
  const auto lanes_with = [&](u64 value) {
    Mask found = 0;
    each_lane(group, [&](int lane) { found |= warp.arrivals[lane].value == value ? lane_bit(lane) : 0; });
    return found;
  };
  const Mask votes = lanes_with(1);
  u32 result = 0;
  switch (operation) {
    case ballot:
      result = votes;
      break;
    case all:
      result = votes == group ? 1 : 0;
      break;
    case any:
      result = votes != 0 ? 1 : 0;
      break;
    case uniform:
      result = votes == 0 || votes == group ? 1 : 0;
      break;
    case match_all:
    case match_all_wide:
      result = lanes_with(first.value) == group ? group : 0;
      break;
    default:
      if (operation >= add) result = reduced(warp, group, operation);
  }
  each_lane(group, [&](int lane) {
    const Arrival& arrival = warp.arrivals[lane];
    if (operation == match_any || operation == match_any_wide) result = lanes_with(arrival.value);
    if (operation == shuffle)
      result = (group >> arrival.source & 1) != 0 ? warp.arrivals[arrival.source].value
                                                  : read_absent_lane(machine, warp, lane);
    warp.values<u32>(arrival.instruction->d)[lane] = result;
  });
}

/// The lanes that wait for the same thing as this one.
Mask companions(const Warp& warp, int lane) {
  const Arrival& own = warp.arrivals[lane];
  Mask group = 0;
  each_lane(warp.waiting, [&](int other) {
    const Arrival& theirs = warp.arrivals[other];
    if (theirs.mask == own.mask && theirs.instruction->mode == own.instruction->mode)
      group |= lane_bit(other);
  });
  return group;
}

/// The usual case: a shuffle, a ballot or a __syncwarp that all 32 lanes reach together.
bool run_whole_warp(Machine& machine, Warp& warp, const Instruction& instruction) {
  const u32 *masks = warp.values<u32>(instruction.c), *sources = warp.values<u32>(instruction.b);
  Mask common = every_lane;
  for (int lane = 0; lane < warp_lanes; ++lane) common &= masks[lane];
  if (common != every_lane) return false;
  const Collective operation = operation_of(instruction);
  note_meeting(machine, warp, every_lane, operation);
  if (operation == Collective::ballot)
    std::fill_n(warp.values<u32>(instruction.d), warp_lanes,
                mask_operations().to_mask(warp.values<u32>(instruction.a)));
  if (operation != Collective::shuffle) return true;
  std::array<u32, warp_lanes> values;
  std::memcpy(values.data(), warp.values<u32>(instruction.a), sizeof values);
  u32* results = warp.values<u32>(instruction.d);
  for (int lane = 0; lane < warp_lanes; ++lane) results[lane] = values[sources[lane] % warp_lanes];
  return true;
}

}  // namespace

bool arrive(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const Collective operation = operation_of(instruction);
  if (lanes == every_lane && operation == Collective::converge) return true;
  if (lanes == every_lane && operation <= Collective::ballot && run_whole_warp(machine, warp, instruction))
    return true;
  const bool is_wide = operation == Collective::match_any_wide || operation == Collective::match_all_wide;
  bool are_all_here = true;
  each_lane(lanes, [&](int lane) {
    const Mask mask = warp.values<u32>(instruction.c)[lane];
    if ((mask & lane_bit(lane)) == 0) {
      machine.halt(Ending::stopped, {.kind = FaultKind::warp_mask,
                                     .title = "wrong warp mask",
                                     .site = &instruction,
                                     .detail = machine.who(warp, lane) + " is lane " + std::to_string(lane) +
                                               ", which its mask " + hexadecimal(mask) + " leaves out"});
    }
    are_all_here &= (mask & warp.live) == lanes;
    warp.arrivals[lane] = {
        &instruction, mask, warp.values<u32>(instruction.b)[lane] % warp_lanes,
        is_wide ? warp.values<u64>(instruction.a)[lane] : warp.values<u32>(instruction.a)[lane]};
  });
  warp.waiting |= lanes;
  if (are_all_here) complete(machine, warp, lanes);
  return are_all_here;
}

void complete_collectives(Machine& machine, Warp& warp) {
  for (Mask rest = warp.waiting; rest != 0;) {
    const int first = std::countr_zero(rest);
    const Mask group = companions(warp, first);
    rest &= ~group;
    if (group != (warp.arrivals[first].mask & warp.live)) continue;
    complete(machine, warp, group);
    each_lane(group, [&](int lane) {
      warp.make_ready({static_cast<u32>(warp.arrivals[lane].instruction - machine.program.code.data()) + 1,
                       lane_bit(lane)});
    });
  }
}

void halt_at_absent_lane(Machine& machine, const Warp& warp) {
  const int lane = std::countr_zero(warp.waiting);
  const Arrival& arrival = warp.arrivals[lane];
  const int absent = std::countr_zero(arrival.mask & warp.live & ~companions(warp, lane));
  const auto barrier = std::ranges::find_if(
      warp.at_barrier, [&](const Path& path) { return (path.lanes & lane_bit(absent)) != 0; });
  const bool is_at_barrier = barrier != warp.at_barrier.end();
  machine.halt(Ending::stopped,
               {.kind = FaultKind::warp_mask,
                .title = "wrong warp mask",
                .site = arrival.instruction,
                .other_site = is_at_barrier ? &machine.program.code[barrier->next - 1]
                                            : warp.arrivals[absent].instruction,
                .detail = machine.who(warp, lane) + " waits for the lanes of " + hexadecimal(arrival.mask),
                .other_detail =
                    machine.who(warp, absent) + " is one of them, but waits " +
                    (is_at_barrier ? "at a barrier"
                                   : "in a call with the mask " + hexadecimal(warp.arrivals[absent].mask))});
}

}  // namespace crossref::sim::ptx
