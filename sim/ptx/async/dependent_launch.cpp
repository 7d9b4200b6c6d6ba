#include "sim/ptx/async/dependent_launch.h"

#include "sim/ptx/async/overlap.h"
#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

/// Returns whether any of the lanes is new there.
bool pass_milestone(Machine& machine, Milestone& milestone, int warp, Mask lanes) {
  lanes &= ~milestone.behind[warp];
  if (lanes == 0) return false;
  milestone.behind[warp] |= lanes;
  milestone.passages.push_back({machine.checker.order.now, warp, lanes});
  return true;
}

bool follows_any(Machine& machine, const std::vector<Passage>& passages, int thread) {
  return std::ranges::any_of(passages, [&](const Passage& passage) {
    bool follows = false;
    each_lane(passage.lanes, [&](int lane) {
      const Stamp stamp{.time = passage.time,
                        .thread = static_cast<std::uint16_t>(passage.warp * warp_lanes + lane)};
      follows = follows || machine.checker.order.after(stamp, thread, /*trusts_flags=*/true);
    });
    return follows;
  });
}

bool is_past(Machine& machine, Milestone& milestone, int thread) {
  Mask& behind = milestone.behind[thread / warp_lanes];
  const Mask own = Mask{1} << thread % warp_lanes;
  if ((behind & own) == 0 && follows_any(machine, milestone.passages, thread)) behind |= own;
  return (behind & own) != 0;
}

/// The caller holds the overlap's mutex.
void note_grid_wait(Machine& machine, int warp, Mask lanes) {
  BlockState& block = machine.block->state;
  if (pass_milestone(machine, block.waits, warp, lanes))
    machine.grid_waits.push_back(block.waits.passages.back());
  machine.launch.overlap->waits_before_trigger |= block.triggers.passages.empty();
}

void run_grid_wait(Machine& machine, Warp& warp, const Instruction& /*instruction*/, Mask lanes) {
  if (!machine.launch.is_dependent) return;
  const std::scoped_lock lock(machine.launch.overlap->mutex);
  note_grid_wait(machine, warp.number, lanes);
}

void run_trigger(Machine& machine, Warp& warp, const Instruction& /*instruction*/, Mask lanes) {
  Overlap* overlap = machine.launch.overlap;
  if (overlap == nullptr || !pass_milestone(machine, machine.block->state.triggers, warp.number, lanes))
    return;
  const std::scoped_lock lock(overlap->mutex);
  each_lane(lanes, [&](int lane) {
    overlap->fences_before_trigger |= machine.checker.order.has_fenced_for_device(warp.thread(lane));
  });
}

void check_unfinished(Machine& machine, const Touch& touch, bool writes, bool is_atomic) {
  Overlap& overlap = *machine.launch.overlap;
  const Site& site = machine.checker.sites[touch.site];
  const Allocation& allocation = *static_cast<const Area&>(touch.region).allocation;
  const std::scoped_lock lock(overlap.mutex);
  const auto [known, is_new] = overlap.unfinished.try_emplace(&allocation);
  if (is_new) known->second = overlap.find_unfinished(allocation);
  for (const UnfinishedUse& use : known->second) {
    if (!writes && !use.writes) continue;
    const auto common = use.bytes->ranges(touch.offset, touch.bytes);
    if (common.empty()) continue;
    // A kernel may wait for a flag of the earlier one instead.
    if (site.steers && (!writes || use.is_atomic))
      return note_grid_wait(machine, touch.thread / warp_lanes, Mask{1} << touch.thread % warp_lanes);
    if (is_atomic && use.is_atomic) continue;
    if (!machine.checker.wants(FaultKind::async, site.address, nullptr) ||
        is_past(machine, machine.block->state.waits, touch.thread))
      return;
    if (follows_any(machine, machine.grid_waits, touch.thread))
      return note_grid_wait(machine, touch.thread / warp_lanes, Mask{1} << touch.thread % warp_lanes);
    machine.checker.findings.push_back(
        {.kind = FaultKind::async,
         .title = "missing griddepcontrol.wait",
         .site = site.address,
         .detail = machine.who(touch.thread) + (writes ? " writes byte " : " reads byte ") +
                   std::to_string(common.front().first) + " of " + allocation.name +
                   ", and comes after no wait",
         .other_detail = use.description + ", and a dependent launch does not wait for that"});
  }
}

void decode_grid_dependency(Decoder& d) {
  d.require_architecture(90);
  const bool waits = d.take("wait");
  require(waits || d.take("launch_dependents"));
  d.emit({.kind = Instruction::Kind::effect, .effect = waits ? run_grid_wait : run_trigger});
}

}  // namespace

void note_overlap(Machine& machine, const Touch& touch, bool writes) {
  // A run with other values for undefined ones is not the launch itself.
  if (machine.doubts.garbage) return;
  BlockState& block = machine.block->state;
  const Site& site = machine.checker.sites[touch.site];
  const bool is_atomic = site.updates || (site.scope != Scope::none && !site.is_volatile);
  const bool has_waited =
      (block.waits.behind[touch.thread / warp_lanes] >> touch.thread % warp_lanes & 1) != 0;
  if (machine.launch.is_dependent && !has_waited) check_unfinished(machine, touch, writes, is_atomic);
  if (!is_past(machine, block.triggers, touch.thread)) return;
  const std::scoped_lock lock(machine.launch.overlap->mutex);
  LateUse& late = machine.launch.overlap->late[static_cast<const Area&>(touch.region).allocation];
  (is_atomic ? late.atomic : writes ? late.written : late.read).add(touch.offset, touch.bytes);
}

const Opcodes& dependent_launch_opcodes() {
  static const Opcodes opcodes = {{"griddepcontrol", decode_grid_dependency}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
