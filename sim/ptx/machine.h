// The state of a launch in progress, which the parts of the engine share.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <unordered_set>

#include "sim/memory/memory_check.h"
#include "sim/ptx/async/state.h"
#include "sim/ptx/contents.h"
#include "sim/ptx/lanes.h"
#include "sim/ptx/schedule/schedule.h"

namespace crossref::sim::ptx {

struct Block;

/// A region, with what the engine keeps about it. Its addresses are generic ones.
struct Area : Region {
  Allocation* allocation{};  ///< For global memory.
  ByteSet set;               ///< The allocation's, with what this launch has written.
  ByteSet read, written, atomic;
  const Instruction *read_by{}, *written_by{}, *atomic_by{};
  bool is_input{};  ///< It is among Machine::inputs.
  Block* owner{};   ///< For shared memory as other blocks of the cluster reach it.
};

/// Lanes that are at the same instruction.
struct Path {
  u32 next{};
  Mask lanes{};
};

/// A call that has not returned, or memory from `alloca`, which has no callee.
struct Activation {
  u32 call{};  ///< The number of the instruction.
  const LinkedFunction* callee{};
  u64 caller_frame{}, frame{}, frame_end{};
  std::vector<u64> saved;  ///< The callee's registers, if the call is recursive.
};

/// A lane that waits for others in a Collective.
struct Arrival {
  const Instruction* instruction{};
  Mask mask{};
  u32 source{};
  u64 value{};
};

struct Warp {
  int number{};
  std::byte* registers{};
  std::byte* local{};  ///< Each lane has Program::local_bytes of it.
  ByteSet local_set;   ///< The bytes of `local` that its threads have written.
  Mask present{}, live{};

  std::vector<Path> ready;   ///< The one with the earliest instruction is last.
  std::vector<Path> parked;  ///< These have let the block's other threads go first.
  std::vector<Path> at_barrier;
  bool has_arrived{};  ///< All its lanes wait at one of the block's barriers, which has counted it.
  const Instruction* last_turn{};  ///< The last backward branch.
  Mask waiting{};
  std::array<Arrival, warp_lanes> arrivals;
  std::array<std::vector<Activation>, warp_lanes> stacks;
  WarpState state;

  template <class T>
  [[nodiscard]] T* values(u32 offset) const {
    return reinterpret_cast<T*>(registers + offset);
  }
  [[nodiscard]] int thread(int lane) const { return number * warp_lanes + lane; }
  void make_ready(Path path);
};

struct Block {
  u32 number{}, rank{};
  bool has_ended{};
  BlockOrder order;
  BlockState state;
  std::vector<Warp> warps;
  std::deque<Area> shared, remote;  ///< The same memory, as it and the other blocks reach it.
  /// The warps' registers and local memory, and the block's shared memory.
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> storage;
  std::span<std::byte> memory;  ///< The part after the registers.
};

struct Cluster {
  std::deque<Block> blocks;
  ClusterState state;
};

/// Values that PTX leaves undefined, or that a race leaves open. Sound kernels often read such a value and
/// drop it, so the launch is run again with other values, and it is a fault only if the results differ.
struct Doubts {
  std::vector<Finding> findings;  ///< One for each instruction.
  /// The loads of a Triton kernel that race with a store of the same block.
  std::unordered_set<u64> racing_loads;
  std::optional<std::uint8_t> garbage;  ///< In a second run, every byte of those values.
  CallSite only{};                      ///< If it is set, only this instruction gets them.

  [[nodiscard]] bool is_new(CallSite site) const;
  [[nodiscard]] bool spoils(CallSite site) const { return garbage && (only == nullptr || only == site); }
  [[nodiscard]] u64 garbage_value() const { return *garbage * 0x0101010101010101U; }
};

/// Ends the launch from within an instruction.
struct Halt {
  Ending ending{};
  std::string message;
};

/// A write to one of Machine::inputs. The launch must start again, and take nothing for an input.
struct InputWritten {};

class Machine {
 public:
  Machine(const Launch& launch, const LaunchShape& shape, MemoryChecker& checker, Doubts& doubts);

  const Launch& launch;
  const Module::Contents& contents;
  const Program& program;
  MemoryChecker& checker;
  Doubts& doubts;
  Schedule* schedule{};

  std::list<Cluster> clusters;
  Cluster* cluster{};  ///< The running ones.
  Block* block{};
  std::map<const Allocation*, Area> areas;
  /// The allocations that a long launch has only read so far. Their reads cannot race, and get no shadow.
  std::unordered_set<const Allocation*> inputs;
  Area nowhere, local, parameters;
  std::vector<Passage> grid_waits;  ///< Those of all blocks, since a flag can pass one on.

  u64 work{}, budget{}, clock{};
  u64 changes{};       ///< Counts writes that may have changed global memory.
  u64 flag_changes{};  ///< Counts strong writes that have changed any memory.
  bool is_watching{};  ///< A store counts as a change only if it is one.
  /// A strong read has steered since the last backward branch, or one of global memory since the last round.
  bool has_polled{}, has_polled_global{};
  bool ends_turn{};           ///< The running warp lets the others run after this instruction.
  bool has_narrow_atomics{};  ///< An atomic on global memory had less than the device's scope.

  [[nodiscard]] std::string who(const Warp& warp, int lane) const {
    return checker.who(block->number, warp.thread(lane));
  }
  [[nodiscard]] std::string who(int thread) const { return checker.who(block->number, thread); }
  [[nodiscard]] Position position(const Warp& warp, int lane, const Instruction& instruction) const {
    return {block->number, warp.thread(lane), &instruction};
  }
  /// Call it before each access that may be atomic or volatile, and before looking at the memory.
  void before_access(const Site& site, const Area& area) {
    if (site.scope == Scope::none || area.space != Space::global) return;
    has_narrow_atomics |= site.scope != Scope::device;
    schedule->before_strong_access(site);
  }
  /// Makes it the running block, and returns whether another one was.
  bool enter(Block& next);
  [[nodiscard]] SourceLine line_of(CallSite site) const;

  [[noreturn]] void halt(Ending ending, const Instruction& instruction, const std::string& what) const;
  [[noreturn]] void halt(Ending ending, Finding finding);
};

/// Runs the clusters of the machine's schedule. Throws Halt.
void run_grid(Machine& machine);

/// Runs the warp's ready lanes until each has exited, waits or is parked.
void run_warp(Machine& machine, Warp& warp);

// The Effects that access memory.
void run_load(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
void run_store(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
void run_atomic(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
inline bool is_memory_access(const Instruction& instruction) {
  return instruction.effect == run_load || instruction.effect == run_store ||
         instruction.effect == run_atomic;
}

/// Offers a race to Doubts::racing_loads, and returns whether it belongs there.
bool doubt_race(Machine& machine, const Race& race);

/// For an instruction with a `watch`, once its warp has started a product.
void check_registers(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);

/// The lanes reach a Collective. Returns true if it is complete, and false if they wait for others.
bool arrive(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
/// Completes each Collective whose lanes have all arrived or exited, and makes them ready.
void complete_collectives(Machine& machine, Warp& warp);
/// For a warp whose waiting lanes can never go on.
[[noreturn]] void halt_at_absent_lane(Machine& machine, const Warp& warp);

/// These make the lanes ready at the callee's first instruction, or after the call.
void enter_function(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
void leave_function(Machine& machine, Warp& warp, Mask lanes);
// The Effects of alloca, stacksave and stackrestore. The size or the saved value is `a`, and the alignment
// `mode`.
void allocate_on_stack(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
void save_stack(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
void restore_stack(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);
/// The Effect of a function that the driver provides, such as vprintf. Null if the engine lacks it.
Effect find_builtin(std::string_view name, const Call& call);

}  // namespace crossref::sim::ptx
