// Runs the blocks of a launch, and the warps of each block between its barriers.
//
// A block runs to its end before the next one starts, unless it polls global memory and changes nothing. Then
// it is set aside while others run, up to as many as the device could hold.
#include <algorithm>
#include <cstring>
#include <limits>

#include <utility>

#include "sim/ptx/hangs.h"

namespace crossref::sim::ptx {
namespace {

constexpr int idle_rounds_before_waiting = 8;
/// A block is watched for a hang once it has run so many instructions.
constexpr u64 work_before_watching = 1 << 18;

struct Resident {
  Block* block{};
  HangWatch watch;
  std::optional<u64> hung_at;  ///< The count of changes at which it was found to be in a cycle.
};

class Grid {
 public:
  explicit Grid(Machine& machine) : machine_(machine), program_(machine.program), launch_(machine.launch) {}

  void run() {
    const u64 count = launch_.grid.count();
    const u64 most_resident = multiprocessors * std::min<u64>(32, 2048 / launch_.block.count());
    std::deque<Resident> waiting;
    for (u64 started = 0; started < count || !waiting.empty();) {
      Resident resident;
      if (started < count && waiting.size() < most_resident) {
        require_pace(started, count);
        resident.block = &start(started++);
      } else {
        const auto next = std::ranges::find_if(
            waiting, [&](const Resident& each) { return each.hung_at != machine_.changes; });
        if (next == waiting.end())
          halt_hung(*waiting.front().block, started < count
                                                ? "waits for a block that cannot start until it ends"
                                                : "waits for a value that no thread writes");
        resident = *next;
        waiting.erase(next);
        enter(*resident.block);
        machine_.checker.order.resume_block(resident.block->order);
      }
      run_block(resident) ? spare_.push_back(resident.block) : waiting.push_back(resident);
    }
  }

 private:
  [[noreturn]] void halt_too_large(const Instruction& at,
                                   const char* why = "it is past the simulator's work budget") const {
    machine_.halt(Ending::too_large, at, why);
  }

  /// Gives up as soon as the pace shows that the budget will not do.
  void require_pace(u64 started, u64 count) const {
    const u64 work = machine_.work, budget = machine_.budget;
    const bool has_budget = budget != std::numeric_limits<u64>::max();
    if (work > budget ||
        (has_budget && work > budget / 32 && started >= 8 && work / started > budget / count))
      halt_too_large(program_.code[0]);
    require_clock(program_.code[0]);
  }

  void require_clock(const Instruction& at) const {
    if (machine_.checker.order.now > std::numeric_limits<Time>::max() / 8 * 7)
      halt_too_large(at, "it synchronises more often than the simulator can count");
  }

  [[nodiscard]] u64 value_of(const Preset& preset, const Warp& warp, int lane) const {
    const auto along = [&](const Dim3& index) {
      return preset.value == 0 ? index.x : preset.value == 1 ? index.y : index.z;
    };
    switch (preset.kind) {
      case Preset::Kind::constant:
        return preset.value;
      case Preset::Kind::thread:
        return along(launch_.block.at(warp.thread(lane)));
      case Preset::Kind::block:
        return along(launch_.grid.at(machine_.block->number));
      case Preset::Kind::block_size:
        return along(launch_.block);
      case Preset::Kind::grid_size:
        return along(launch_.grid);
      case Preset::Kind::lane:
        return lane;
      case Preset::Kind::warp:
        return warp.number;
      case Preset::Kind::dynamic_shared_bytes:
        return launch_.dynamic_shared;
      case Preset::Kind::grid_workspace:
        return static_cast<u32>(launch_.grid_workspace >> preset.value);
      case Preset::Kind::seed:
        return launch_.seed ^ launch_.seed >> 32;
      case Preset::Kind::parameter:
        break;
    }
    u64 value = 0;
    std::memcpy(&value, launch_.parameters.data() + preset.value, preset.bytes);
    return value;
  }

  void fill(const Preset& preset, const Warp& warp) const {
    const u64 first = value_of(preset, warp, 0);
    if (preset.target.is_wide) {
      std::fill_n(warp.values<u64>(preset.target.offset), warp_lanes, first);
    } else if (preset.kind == Preset::Kind::thread || preset.kind == Preset::Kind::lane) {
      for (int lane = 0; lane < warp_lanes; ++lane)
        warp.values<u32>(preset.target.offset)[lane] = value_of(preset, warp, lane);
    } else {
      std::fill_n(warp.values<u32>(preset.target.offset), warp_lanes, static_cast<u32>(first));
    }
  }

  Block& new_block() {
    Block& block = machine_.blocks.emplace_back();
    const std::size_t threads = launch_.block.count(), warps = (threads - 1) / warp_lanes + 1;
    const std::size_t register_bytes = warps * program_.register_bytes;
    const std::size_t memory_bytes = warps * warp_lanes * program_.local_bytes +
                                     launch_.kernel->static_shared_bytes + launch_.dynamic_shared;
    block.storage.resize((register_bytes + memory_bytes) / sizeof(Block::Line) + 1);
    auto* next = reinterpret_cast<std::byte*>(block.storage.data());
    const auto take = [&](std::size_t bytes) { return std::exchange(next, next + bytes); };
    block.memory = {next + register_bytes, memory_bytes};
    std::ranges::fill(block.memory, unset_byte);
    block.warps.resize(warps);
    for (std::size_t number = 0; number < warps; ++number) {
      Warp& warp = block.warps[number];
      warp.number = static_cast<int>(number);
      warp.present =
          every_lane >> (warp_lanes - std::min<std::size_t>(threads - number * warp_lanes, warp_lanes));
      warp.registers = take(program_.register_bytes);
    }
    for (Warp& warp : block.warps) warp.local = take(warp_lanes * std::size_t{program_.local_bytes});
    const auto add_shared = [&](u32 address, std::size_t size, const std::string& name) {
      block.shared.push_back({make_region(Space::shared, shared_window + address, size, take(size), name)});
    };
    add_shared(dynamic_shared_address, launch_.dynamic_shared, "dynamic shared memory");
    for (const SharedVariable& variable : program_.shared)
      add_shared(variable.address, variable.size, variable.name);
    enter(block);
    for (const Warp& warp : block.warps) {
      for (const Preset& preset : program_.presets) fill(preset, warp);
    }
    return block;
  }

  void enter(Block& block) {
    if (std::exchange(machine_.block, &block) == &block) return;
    for (Site& site : machine_.checker.sites) {
      if (site.region->space == Space::shared) site.region = &machine_.nowhere;
    }
  }

  Block& start(u64 number) {
    Block& block = spare_.empty() ? new_block() : *spare_.back();
    if (!spare_.empty()) spare_.pop_back();
    block.number = number;
    enter(block);
    machine_.checker.order.begin_block(block.order, block.number);
    if (block_presets_.empty())
      std::ranges::copy_if(program_.presets, std::back_inserter(block_presets_),
                           [](const Preset& p) { return p.kind == Preset::Kind::block; });
    // Local memory keeps what the last block left, as on a device, but counts as unset.
    std::ranges::fill(block.memory.last(launch_.kernel->static_shared_bytes + launch_.dynamic_shared),
                      unset_byte);
    for (Warp& warp : block.warps) {
      for (const Preset& preset : block_presets_) fill(preset, warp);
      warp.live = warp.present;
      warp.last_turn = nullptr;
      warp.local_set = {};
      warp.ready.assign(1, {0, warp.present});
      if (!program_.calls.empty()) warp.stacks = {};
    }
    return block;
  }

  /// Returns true when the block has ended, and false when it waits for another.
  bool run_block(Resident& resident) {
    Block& block = *resident.block;
    const u64 first_watch = machine_.work + work_before_watching;
    u64 changes = machine_.changes;
    machine_.is_watching = false;
    for (int idle_rounds = 0;;) {
      machine_.has_polled_global = false;
      for (Warp& warp : block.warps) run_warp(machine_, warp);
      if (std::ranges::all_of(block.warps, [](const Warp& warp) { return warp.live == 0; })) return true;
      if (!unpark(block)) release_barrier(block);
      if (std::exchange(changes, machine_.changes) != machine_.changes) idle_rounds = 0;
      const bool waits = machine_.has_polled_global && ++idle_rounds > idle_rounds_before_waiting;
      if (machine_.work > machine_.budget) halt_too_large(*whereabouts(block).instruction);
      if (!waits && machine_.work < first_watch) continue;

      require_clock(*whereabouts(block).instruction);

      machine_.is_watching = true;
      const bool is_hung = resident.watch.is_hung(machine_);
      if (is_hung && idle_rounds == 0)
        halt_hung(block, "keeps looping, and its exit condition comes no closer");
      if (is_hung) resident.hung_at = machine_.changes;
      if (waits || is_hung) return false;
    }
  }

  static bool unpark(Block& block) {
    bool has_any = false;
    for (Warp& warp : block.warps) {
      for (const Path& path : warp.parked) warp.make_ready(path);
      has_any |= !warp.parked.empty();
      warp.parked.clear();
    }
    return has_any;
  }

  struct Position {
    const Warp* warp{};
    int lane{};
    const Instruction* instruction{};
  };

  /// The first thread that is ready to run, and the loop that it is in.
  [[nodiscard]] Position whereabouts(const Block& block) const {
    const Warp& warp =
        *std::ranges::find_if(block.warps, [](const Warp& each) { return !each.ready.empty(); });
    return {&warp, std::countr_zero(warp.ready.back().lanes),
            warp.last_turn != nullptr ? warp.last_turn : &program_.code[warp.ready.back().next]};
  }

  [[noreturn]] void halt_hung(Block& block, const std::string& what) {
    const Position position = whereabouts(block);
    machine_.block = &block;
    machine_.halt(Ending::stopped, {.kind = FaultKind::endless_loop,
                                    .title = "endless loop",
                                    .site = position.instruction,
                                    .detail = machine_.who(*position.warp, position.lane) + " " + what});
  }

  /// Halts the launch unless the two threads wait at what counts as one barrier.
  void require_same_barrier(const Position& one, const Position& other) {
    const auto number = [](const Position& at) { return at.warp->values<u32>(at.instruction->a)[at.lane]; };
    const auto is_anywhere = [](const Position& at) {
      return at.instruction->mode == static_cast<u32>(Barrier::anywhere);
    };
    const u32 count = other.warp->values<u32>(other.instruction->b)[other.lane];
    if (other.instruction->b != 0 && count != machine_.block->warps.size() * warp_lanes)
      machine_.halt(Ending::unsupported, *other.instruction,
                    "a barrier among only some of a block's threads cannot be simulated");
    if (number(one) == number(other) &&
        (one.instruction == other.instruction || is_anywhere(one) || is_anywhere(other) ||
         machine_.contents.same_source(*one.instruction->statement, *other.instruction->statement))) {
      return;
    }
    machine_.halt(Ending::stopped,
                  {.kind = FaultKind::divergent_barrier,
                   .title = "divergent barrier",
                   .site = one.instruction,
                   .other_site = other.instruction,
                   .detail = machine_.who(*one.warp, one.lane) + " waits for the whole block",
                   .other_detail = machine_.who(*other.warp, other.lane) +
                                   " waits at another barrier, or by another path"});
  }

  /// Call it when no thread can run.
  void release_barrier(Block& block) {
    Position first;
    u32 arrived = 0, votes = 0;
    for (const Warp& warp : block.warps) {
      if (warp.waiting != 0) halt_at_absent_lane(machine_, warp);
      for (const Path& path : warp.at_barrier) {
        const Position position{&warp, std::countr_zero(path.lanes), &program_.code[path.next - 1]};
        if (first.warp == nullptr) first = position;
        require_same_barrier(first, position);
        if (position.instruction->c == 0) continue;
        arrived += std::popcount(path.lanes);
        votes +=
            std::popcount(path.lanes & mask_operations().to_mask(warp.values<u32>(position.instruction->c)));
      }
    }
    for (Warp& warp : block.warps) {
      for (const Path& path : warp.at_barrier) {
        warp.make_ready(path);
        const Instruction& barrier = program_.code[path.next - 1];
        if (barrier.d == 0) continue;
        const auto reduction = static_cast<Barrier>(barrier.mode);
        const u32 result = reduction == Barrier::count
                               ? votes
                               : static_cast<u32>(reduction == Barrier::all ? votes == arrived : votes != 0);
        each_lane(path.lanes, [&](int lane) { warp.values<u32>(barrier.d)[lane] = result; });
      }
      warp.at_barrier.clear();
    }
    machine_.checker.order.barrier();
  }

  Machine& machine_;
  const Program& program_;
  const Launch& launch_;
  std::vector<Block*> spare_;  ///< Blocks that have ended, whose memory the next ones take.
  std::vector<Preset> block_presets_;
};

}  // namespace

void run_grid(Machine& machine) { Grid(machine).run(); }

}  // namespace crossref::sim::ptx
