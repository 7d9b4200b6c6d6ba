// Runs a warp's instructions. Lanes that diverge form separate paths. The path at the earliest instruction
// runs first, and paths that reach the same instruction merge. As on Volta and later, a path that waits lets
// the others go on.
#include <algorithm>
#include <utility>

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {
namespace {

using Step = Instruction::Kind;

/// After so many turns of loops, a path lets the others run, in case it waits for one of them.
constexpr u32 turns_before_parking = 1 << 12;

void branch_by_table(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<u32>& table = machine.program.branch_tables[instruction.mode];
  each_lane(lanes, [&](int lane) {
    const u32 index = warp.values<u32>(instruction.a)[lane];
    if (index >= table.size())
      machine.halt(Ending::trap, instruction, machine.who(warp, lane) + " branches past the end of a table");
    warp.make_ready({table[index], Mask{1} << lane});
  });
}

/// For an instruction that takes the lanes off their path.
void divert(Machine& machine, Warp& warp, const Instruction& instruction, Path after) {
  switch (instruction.kind) {
    case Step::branch_table:
      return branch_by_table(machine, warp, instruction, after.lanes);
    case Step::call:
      return enter_function(machine, warp, instruction, after.lanes);
    case Step::ret:
      return leave_function(machine, warp, after.lanes);
    case Step::barrier:
      return warp.at_barrier.push_back(after);
    default:
      warp.live &= ~after.lanes;
      machine.block->state.last_exit = &instruction;
  }
}

class PathRunner {
 public:
  PathRunner(Machine& machine, Warp& warp)
      : machine_(machine), warp_(warp), flag_changes_(machine.flag_changes) {}

  /// Returns when the path has met another, has split, or has left the warp's list.
  void run(Path path) {
    const Instruction* const code = machine_.program.code.data();
    const Instruction* const other = warp_.ready.empty() ? nullptr : code + warp_.ready.back().next;
    std::byte* const registers = warp_.registers;
    const Mask active = path.lanes, live = warp_.live;
    const Instruction *next = code + path.next, *counted = next;
    const auto number = [&] { return static_cast<u32>(next - code); };
    const auto count_work = [&] { machine_.work += next - counted; };
    do {
      const Instruction& instruction = *next++;
      Mask lanes = active;
      if (instruction.guard != 0) {
        const Mask holds = masks_.to_mask(warp_.values<u32>(instruction.guard));
        lanes &= instruction.is_negated ? ~holds : holds;
        if (lanes == 0) continue;
      }
      if (instruction.watch != 0 && warp_.state.last_product != 0) [[unlikely]] {
        check_registers(machine_, warp_, instruction, lanes);
      }
      if (instruction.kind == Step::compute) [[likely]] {
        const bool is_direct = lanes == live || instruction.is_scratch;
        instruction.compute(is_direct ? registers + instruction.d : results_.data(),
                            registers + instruction.a, registers + instruction.b, registers + instruction.c,
                            instruction.mode);
        if (!is_direct)
          (instruction.is_wide ? masks_.blend_wide : masks_.blend)(registers + instruction.d, results_.data(),
                                                                   lanes);
      } else if (instruction.kind == Step::effect) {
        instruction.effect(machine_, warp_, instruction, lanes);
        if (machine_.ends_turn) [[unlikely]] {
          machine_.ends_turn = false;
          count_work();
          warp_.make_ready({number(), active});
          return park_all();
        }
      } else if (instruction.kind != Step::collective || !arrive(machine_, warp_, instruction, lanes)) {
        count_work();
        if (lanes != active) warp_.make_ready({number(), active & ~lanes});
        if (instruction.kind == Step::collective) return;
        if (instruction.kind != Step::branch) {
          divert(machine_, warp_, instruction, {number(), lanes});
          return pause_if_due();
        }
        const Path taken{instruction.mode, lanes};
        if (taken.next < number() && should_park(instruction)) return warp_.parked.push_back(taken);
        if (!warp_.ready.empty()) return warp_.make_ready(taken);
        counted = next = code + taken.next;
      }
    } while (next != other);
    count_work();
    warp_.make_ready({number(), active});
  }

 private:
  /// Call it at a backward branch. A loop that has polled a flag and changed nothing waits for another
  /// thread.
  bool should_park(const Instruction& branch) {
    warp_.last_turn = &branch;
    const bool is_idle = std::exchange(flag_changes_, machine_.flag_changes) == machine_.flag_changes;
    return (std::exchange(machine_.has_polled, false) && is_idle) || ++turns_ >= turns_before_parking;
  }

  /// Calls and tables can form a loop too.
  void pause_if_due() {
    if (++turns_ > 4 * turns_before_parking) park_all();
  }

  void park_all() {
    warp_.parked.insert(warp_.parked.end(), warp_.ready.begin(), warp_.ready.end());
    warp_.ready.clear();
  }

  Machine& machine_;
  Warp& warp_;
  const MaskOperations masks_ = mask_operations();
  u64 flag_changes_;
  u32 turns_{};
  alignas(64) std::array<std::byte, warp_lanes * sizeof(u64)> results_;
};

}  // namespace

void Warp::make_ready(Path path) {
  auto later = ready.end();
  while (later != ready.begin() && (later - 1)->next < path.next) --later;
  if (later != ready.begin() && (later - 1)->next == path.next) {
    (later - 1)->lanes |= path.lanes;
  } else {
    ready.insert(later, path);
  }
}

void run_warp(Machine& machine, Warp& warp) {
  PathRunner runner(machine, warp);
  machine.has_polled = false;
  while (!warp.ready.empty()) {
    const Path path = warp.ready.back();
    warp.ready.pop_back();
    runner.run(path);
    if (warp.waiting != 0) complete_collectives(machine, warp);
  }
}

}  // namespace crossref::sim::ptx
