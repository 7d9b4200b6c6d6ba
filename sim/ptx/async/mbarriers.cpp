#include "sim/ptx/async/mbarriers.h"

#include <cstring>

#include "sim/ptx/async/clusters.h"
#include "sim/ptx/async/spans.h"

namespace crossref::sim::ptx {
namespace {

constexpr u32 most_mbarrier_count = (1 << 20) - 1;

/// An instruction has these flags in `mode`, and its site in the upper half. Its address is `a`.
enum MbarrierFlag : std::uint8_t {
  relaxed = 1,
  drops = 2,
  expects = 4,
  no_complete = 8,
  by_parity = 16,
  no_increment = 32
};

std::uint16_t mbarrier_site(const Instruction& instruction) { return instruction.mode >> 16; }

[[noreturn]] void halt_at_mbarrier(Machine& machine, const char* title, const Position& at,
                                   const std::string& what, const Position& other = {},
                                   const std::string& what_else = "") {
  machine.halt(Ending::stopped,
               {.kind = FaultKind::async,
                .title = title,
                .site = at.instruction,
                .other_site = other.instruction,
                .detail = machine.checker.who(at.block, at.thread) + " " + what,
                .other_detail = other.instruction == nullptr
                                    ? ""
                                    : machine.checker.who(other.block, other.thread) + " " + what_else});
}

Position initializer_of(const Machine& machine, const Mbarrier& mbarrier) {
  const Stamp& stamp = mbarrier.initialized;
  return {machine.checker.order.block_at(stamp.time), stamp.thread,
          static_cast<const Instruction*>(machine.checker.sites[stamp.site].address)};
}

/// Keeps its state in its bytes, so that an overwrite shows, and so does a change while a block is watched
/// for a hang.
void store_state(Machine& machine, Mbarrier& mbarrier) {
  mbarrier.contents = u64{0x6b5} << 52 | u64{mbarrier.phase & 1} << 51 | u64{mbarrier.pending} << 30 |
                      ((mbarrier.expected_bytes - mbarrier.delivered_bytes) & ((1 << 30) - 1));
  std::memcpy(mbarrier.place, &mbarrier.contents, sizeof mbarrier.contents);
  ++machine.flag_changes;
}

void complete_if_due(Machine& machine, Mbarrier& mbarrier, bool is_by_copy) {
  if (mbarrier.pending == 0 && mbarrier.expected_bytes == mbarrier.delivered_bytes) {
    mbarrier.completed_before_at = std::exchange(mbarrier.completed_at, ++machine.checker.order.now);
    mbarrier.gathered.clocks.raise(mbarrier.slot, mbarrier.completed_at);
    mbarrier.completed = mbarrier.gathered;
    mbarrier.pending = mbarrier.arrivals;
    mbarrier.expected_bytes = mbarrier.delivered_bytes = 0;
    mbarrier.was_completed_by_copy = is_by_copy;
    ++mbarrier.phase;
  }
  store_state(machine, mbarrier);
}

/// Calls visit(mbarrier, lanes) for each set of lanes that name the same one.
template <class Visit>
void by_mbarrier(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes, Visit visit) {
  const u64* addresses = warp.values<u64>(instruction.a);
  while (lanes != 0) {
    const int first = std::countr_zero(lanes);
    Mask same = 0;
    each_lane(lanes,
              [&](int lane) { same |= static_cast<Mask>(addresses[lane] == addresses[first]) << lane; });
    visit(mbarrier_at(machine, warp, first, mbarrier_site(instruction), addresses[first]), same);
    lanes &= ~same;
  }
}

void initialize_mbarrier(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  each_lane(lanes, [&](int lane) {
    const u64 address = warp.values<u64>(instruction.a)[lane];
    const u32 count = warp.values<u32>(instruction.b)[lane];
    if (count == 0 || count > most_mbarrier_count) {
      halt_at_mbarrier(machine, "wrong arrival count", machine.position(warp, lane, instruction),
                       "initializes an mbarrier for " + std::to_string(count) +
                           " arrivals, but the count must be from 1 to 2^20 - 1");
    }
    SpanAccess access(machine, warp, lane, mbarrier_site(instruction));
    Area& area = access.require(address, sizeof(u64), sizeof(u64), true);
    Ordering& order = machine.checker.order;
    const Touch touch{area, address - area.begin, sizeof(u64), warp.thread(lane), mbarrier_site(instruction)};
    Mbarrier& mbarrier = machine.block->state.mbarriers[offset_in_block(address)];
    mbarrier = {.slot = order.mbarrier_slot(u64{machine.block->rank} << 32 | offset_in_block(address)),
                .region = &area,
                .place = area.data + touch.offset,
                .initialized = touch.stamp(order.now, true),
                .cluster_phase = machine.cluster->state.phase,
                .arrivals = count,
                .pending = count};
    machine.checker.write(touch);
    store_state(machine, mbarrier);
    machine.checker.settle_write();
  });
}

void invalidate_mbarrier(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  // Several threads may invalidate one mbarrier, so it need not be valid.
  each_lane(lanes, [&](int lane) {
    const u64 address = warp.values<u64>(instruction.a)[lane];
    SpanAccess(machine, warp, lane, mbarrier_site(instruction))
        .require(address, sizeof(u64), sizeof(u64), true);
    auto& known = machine.block->state.mbarriers;
    if (const auto found = known.find(offset_in_block(address)); found != known.end())
      found->second.invalidation = machine.position(warp, lane, instruction);
  });
}

void expect_bytes(Machine& machine, Mbarrier& mbarrier, const Position& at, u32 bytes) {
  mbarrier.expected_bytes += bytes;
  mbarrier.last_expectation = at;
  if (mbarrier.expected_bytes - mbarrier.delivered_bytes > most_mbarrier_count)
    halt_at_mbarrier(machine, "wrong byte count", at, "makes an mbarrier expect more than 2^20 - 1 bytes");
}

void count_arrivals(Machine& machine, Mbarrier& mbarrier, const Position& at, u32 count) {
  if (count > mbarrier.pending) {
    halt_at_mbarrier(machine, "wrong arrival count", at,
                     "counts " + std::to_string(count) + " on an mbarrier whose phase " +
                         std::to_string(mbarrier.phase) + " lacks " + std::to_string(mbarrier.pending) +
                         " arrivals and " +
                         std::to_string(mbarrier.expected_bytes - mbarrier.delivered_bytes) + " bytes",
                     initializer_of(machine, mbarrier),
                     "initializes it for " + std::to_string(mbarrier.arrivals) + " arrivals");
  }
  mbarrier.pending -= count;
}

/// `b` is the count of arrivals, or with `expects` that of bytes.
void arrive_at_mbarrier(Machine& machine, Warp& warp, const Instruction& instruction, Mask all_lanes) {
  // Otherwise a warp that lacks a wait would run laps ahead of the others, and show only as their deadlock.
  machine.ends_turn = true;
  by_mbarrier(machine, warp, instruction, all_lanes, [&](Mbarrier& mbarrier, Mask lanes) {
    Ordering& order = machine.checker.order;
    (instruction.mode & relaxed) != 0 ? order.send_relaxed(mbarrier.gathered, warp.number, lanes)
                                      : order.send(mbarrier.gathered, warp.number, lanes);
    each_lane(lanes, [&](int lane) {
      const Position at = machine.position(warp, lane, instruction);
      const u32 phase = mbarrier.phase, given = warp.values<u32>(instruction.b)[lane],
                count = (instruction.mode & expects) != 0 ? 1 : given;
      warp.values<u64>(instruction.d)[lane] = u64{mbarrier.pending} << 32 | phase;
      if ((instruction.mode & expects) != 0) expect_bytes(machine, mbarrier, at, given);
      count_arrivals(machine, mbarrier, at, count);
      if ((instruction.mode & drops) != 0) mbarrier.arrivals -= std::min(count, mbarrier.arrivals);
      complete_if_due(machine, mbarrier, false);
      if ((instruction.mode & no_complete) != 0 && mbarrier.phase != phase)
        halt_at_mbarrier(machine, "wrong arrival count", at,
                         "completes a phase with an arrival that is marked .noComplete");
    });
  });
}

/// expect_tx, or without `expects` complete_tx.
void count_bytes(Machine& machine, Warp& warp, const Instruction& instruction, Mask all_lanes) {
  by_mbarrier(machine, warp, instruction, all_lanes, [&](Mbarrier& mbarrier, Mask lanes) {
    each_lane(lanes, [&](int lane) {
      const u32 bytes = warp.values<u32>(instruction.b)[lane];
      if ((instruction.mode & expects) == 0) return deliver(machine, warp, lane, mbarrier, bytes);
      expect_bytes(machine, mbarrier, machine.position(warp, lane, instruction), bytes);
      complete_if_due(machine, mbarrier, false);
    });
  });
}

void arrive_after_copies(Machine& machine, Warp& warp, const Instruction& instruction, Mask all_lanes) {
  by_mbarrier(machine, warp, instruction, all_lanes, [&](Mbarrier& mbarrier, Mask lanes) {
    machine.checker.order.send(mbarrier.gathered, warp.number, lanes);
    machine.checker.order.finish_with(mbarrier.gathered, warp.number, lanes, Channel::copy);
    each_lane((instruction.mode & no_increment) != 0 ? lanes : 0, [&](int lane) {
      count_arrivals(machine, mbarrier, machine.position(warp, lane, instruction), 1);
      complete_if_due(machine, mbarrier, false);
    });
  });
}

// A wait gives only a parity. If the thread is not ordered after the end of the last phase, a card may show
// it the phase before that, so the wait is judged by that view. It then passes at once, and orders nothing.
void wait_for_mbarrier(Machine& machine, Warp& warp, const Instruction& instruction, Mask all_lanes) {
  by_mbarrier(machine, warp, instruction, all_lanes, [&](Mbarrier& mbarrier, Mask lanes) {
    Ordering& order = machine.checker.order;
    Mask learning = 0;
    each_lane(lanes, [&](int lane) {
      const u32 parity = warp.values<u32>(instruction.b)[lane] & 1;
      const auto is_after = [&](Time time) {
        return order.is_after_phase(mbarrier.slot, time, warp.thread(lane));
      };
      const bool is_over = parity != (mbarrier.phase & 1);
      const bool passes =
          is_over || ((instruction.mode & by_parity) != 0 && !is_after(mbarrier.completed_at) &&
                      is_after(mbarrier.completed_before_at));
      if (is_over) learning |= Mask{1} << lane;
      if (!passes)
        warp.state.stall = {&instruction, lane, &mbarrier,
                            mbarrier.phase >= 2 && !is_after(mbarrier.completed_before_at)};
      warp.values<u32>(instruction.d)[lane] = passes ? 1 : 0;
      machine.has_polled |= !passes;
    });
    if (learning != 0 && mbarrier.phase != 0) order.receive(mbarrier.completed, warp.number, learning);
  });
}

void emit_mbarrier(Decoder& d, Effect effect, std::size_t address, u32 flags, Register b = {},
                   Register result = {}) {
  const StateSpace space = d.take_one_of({"shared", "shared::cta", "shared::cluster"}) >= 0
                               ? StateSpace::shared
                               : StateSpace::generic;
  require(d.take_type() == b64);
  const Register place = d.generic_address(d.operand(address), space);
  d.emit({.kind = Instruction::Kind::effect,
          .d = result.offset,
          .a = place.offset,
          .b = b.offset,
          .mode = d.add_access({.space = StateSpace::shared}, {}) << 16 | flags,
          .effect = effect});
}

void decode_arrival(Decoder& d, u32 flags) {
  flags |= (d.take("expect_tx") ? expects : 0) | (d.take("noComplete") ? no_complete : 0);
  if ((flags & expects) != 0) d.require_architecture(90);
  const Register count = d.operand_count() > 2 ? d.source(2, b32) : d.constant(1);
  emit_mbarrier(d, arrive_at_mbarrier, 1, flags, count, d.destination(d.operand(0), b64));
}

void decode_mbarrier_wait(Decoder& d) {
  const bool has_parity = d.take("parity");
  if (d.operand_count() > 3) d.source(3, b32);
  const Register phase = has_parity ? d.source(2, b32) : d.narrowed(d.source(2, b64));
  emit_mbarrier(d, wait_for_mbarrier, 1, has_parity ? by_parity : 0, phase,
                d.destination(d.operand(0), pred));
}

}  // namespace

Mbarrier& mbarrier_at(Machine& machine, Warp& warp, int lane, std::uint16_t site, u64 address) {
  Area& area = SpanAccess(machine, warp, lane, site).require(address, sizeof(u64), sizeof(u64), true);
  BlockState& owner = (area.owner != nullptr ? *area.owner : *machine.block).state;
  auto& known = owner.mbarriers;
  const Position at =
      machine.position(warp, lane, *static_cast<const Instruction*>(machine.checker.sites[site].address));
  const auto uses = [&] { return "uses the mbarrier at " + describe_place(area, address - area.begin); };
  const auto found = known.find(offset_in_block(address));
  if (found == known.end())
    halt_at_mbarrier(
        machine, "mbarrier that is not initialized", at,
        uses() + ", before any mbarrier.init; if another thread initializes it, a barrier must follow that");
  Mbarrier& mbarrier = found->second;
  if (mbarrier.invalidation.instruction != nullptr)
    halt_at_mbarrier(machine, "mbarrier that is not initialized", at, uses(), mbarrier.invalidation,
                     "has invalidated it");
  if (std::memcmp(mbarrier.place, &mbarrier.contents, sizeof mbarrier.contents) != 0) {
    halt_at_mbarrier(machine, "mbarrier that is not initialized", at,
                     uses() + ", which a store or a copy has overwritten", initializer_of(machine, mbarrier),
                     "had initialized it");
  }
  // After fence.mbarrier_init, even a relaxed barrier of the cluster publishes the initialization.
  const bool has_met = warp.state.cluster_phase > mbarrier.cluster_phase;
  auto is_checked = mbarrier.users[std::size_t{machine.block->rank} * most_warps + warp.number];
  if (!is_checked && !(has_met && owner.has_init_fence) &&
      !machine.checker.order.after(mbarrier.initialized, warp.thread(lane), true)) {
    halt_at_mbarrier(
        machine, "mbarrier that is not initialized", at, uses(), initializer_of(machine, mbarrier),
        has_met ? "initializes it, and the relaxed barrier between the two needs a fence.mbarrier_init"
                : "initializes it, and no barrier orders the two");
  }
  is_checked = true;
  if (area.owner != nullptr) {
    // Its owner knows that this use is over once it has waited for the phase.
    ++machine.checker.order.now;
    count_on(machine, mbarrier, at.thread);
    visit_block(machine, {area, 0, 0, at.thread, site, Channel::transaction}, false);
  }
  return mbarrier;
}

void count_on(Machine& machine, const Mbarrier& mbarrier, int thread) {
  Ordering& order = machine.checker.order;
  const bool is_surplus = mbarrier.was_completed_by_copy && mbarrier.expected_bytes == 0 &&
                          !order.is_after_phase(mbarrier.slot, mbarrier.completed_at, thread);
  order.begin_transaction({order.now, mbarrier.slot, mbarrier.phase, is_surplus});
}

void deliver(Machine& machine, Warp& warp, int lane, Mbarrier& mbarrier, u32 bytes) {
  machine.checker.order.send_phases(mbarrier.gathered, warp.number, Mask{1} << lane);
  mbarrier.delivered_bytes += bytes;
  complete_if_due(machine, mbarrier, true);
}

std::string describe_stall(const Machine& machine, const WarpState::Stall& stall) {
  const Mbarrier& mbarrier = *stall.mbarrier;
  const auto line = [&](const Position& at) {
    return " (" + describe(machine.line_of(at.instruction)) + ")";
  };
  std::string text = "phase " + std::to_string(mbarrier.phase) + " of the mbarrier at " +
                     describe_place(*mbarrier.region, mbarrier.place - mbarrier.region->data) + ", ";
  if (mbarrier.expected_bytes != mbarrier.delivered_bytes) {
    text += "which expects " + std::to_string(mbarrier.expected_bytes) + " bytes" +
            (mbarrier.expected_bytes != 0 ? line(mbarrier.last_expectation) : "") + ", but copies deliver " +
            std::to_string(mbarrier.delivered_bytes) + (mbarrier.pending != 0 ? ", and " : "");
  }
  if (mbarrier.pending == 0) return text;
  text += "which has " + std::to_string(mbarrier.arrivals - std::min(mbarrier.arrivals, mbarrier.pending)) +
          " of its " + std::to_string(mbarrier.arrivals) + " arrivals" +
          line(initializer_of(machine, mbarrier));
  if (stall.is_lapped)
    return text +
           "; two phases ended before it saw either, so that count may be too low, or those who arrive do "
           "not wait for it";
  if (mbarrier.pending == mbarrier.arrivals && mbarrier.phase > 0)
    text +=
        "; if the wait is meant for phase " + std::to_string(mbarrier.phase - 1) + ", its parity is wrong";
  return text;
}

void decode_copy_arrival(Decoder& d) {
  emit_mbarrier(d, arrive_after_copies, 0, d.take("noinc") ? no_increment : 0);
}

// Production kernels signal other blocks with the default scope, which is the block's, and cards allow that.
// So scopes are not checked.
void decode_mbarrier(Decoder& d) {
  d.take_one_of({"cta", "cluster"});
  const u32 flags = d.take_one_of({"relaxed", "release", "acquire"}) == 0 ? relaxed : 0;
  if (const int arrival = d.take_one_of({"arrive", "arrive_drop"}); arrival >= 0)
    return decode_arrival(d, flags | (arrival == 1 ? drops : 0));
  if (d.take("test_wait")) return decode_mbarrier_wait(d);
  if (d.take("init")) return emit_mbarrier(d, initialize_mbarrier, 0, 0, d.source(1, b32));
  if (d.take("inval")) return emit_mbarrier(d, invalidate_mbarrier, 0, 0);
  if (d.take("pending_count"))
    return d.finish(
        d.apply_scalar([](u64 state) { return static_cast<u32>(state >> 32); }, d.source(1, d.take_type())),
        b32);
  d.require_architecture(90);
  if (d.take("try_wait")) return decode_mbarrier_wait(d);
  const int count = d.take_one_of({"expect_tx", "complete_tx"});
  require(count >= 0);
  emit_mbarrier(d, count_bytes, 0, count == 0 ? expects : 0, d.source(1, b32));
}

}  // namespace crossref::sim::ptx
