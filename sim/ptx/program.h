// A kernel and the functions that it calls, decoded for the engine.
//
// A warp has one array of registers, and a register holds a value for each of the 32 lanes: 32 bits wide,
// or 64. The bits above a narrower value mean nothing, and a predicate is 0 or 1. Constants, parameters and
// special registers lie in the same array, so every operand is an offset into it. One PTX statement becomes
// one or more instructions.
#pragma once

#include <any>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sim/memory/ordering.h"
#include "sim/ptx/dataflow.h"
#include "sim/ptx/launch.h"
#include "sim/ptx/syntax.h"

namespace crossref::sim::ptx {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

inline constexpr int warp_lanes = 32;
using Mask = u32;
inline constexpr Mask every_lane = ~Mask{0};

/// Generic addresses reach the other state spaces through windows of 4 GiB.
inline constexpr u64 window_bytes = u64{1} << 32;
inline constexpr u64 shared_window = first_reserved_address, local_window = shared_window + 2 * window_bytes,
                     parameter_window = local_window + 2 * window_bytes,
                     function_window = parameter_window + 2 * window_bytes;

constexpr u64 window_of(StateSpace space) {
  return space == StateSpace::shared      ? shared_window
         : space == StateSpace::local     ? local_window
         : space == StateSpace::parameter ? parameter_window
                                          : 0;
}

/// An address in the shared memory of another block of the cluster has this bit, and that block's rank above
/// the offset.
inline constexpr u32 remote_bit = 1 << 30, rank_stride = 1 << 24;

/// These take an address in the shared state space, or a generic one.
constexpr bool is_remote_address(u64 address) { return static_cast<u32>(address) / remote_bit == 1; }
constexpr u32 rank_in(u64 address) { return address % remote_bit / rank_stride; }
constexpr u32 offset_in_block(u64 address) {
  return is_remote_address(address) ? address % rank_stride : static_cast<u32>(address);
}
constexpr u64 address_in_block(u64 address, u32 rank, u32 own_rank) {
  return address / window_bytes * window_bytes + offset_in_block(address) +
         (rank == own_rank ? 0 : remote_bit + rank * rank_stride % remote_bit);
}

struct Register {
  u32 offset{};  ///< In bytes. The register at 0 holds zeros.
  bool is_wide{};
  bool is_short{};  ///< It is declared with 16 bits or fewer.
};

class Machine;
struct Warp;
struct Instruction;

/// Computes all lanes of `d`, whichever are active.
using Compute = void (*)(void* d, const void* a, const void* b, const void* c, u32 mode);
/// Does anything else that leaves the lanes on their path.
using Effect = void (*)(Machine&, Warp&, const Instruction&, Mask);

struct Instruction {
  enum class Kind : std::uint8_t {
    compute,
    effect,
    branch,
    branch_table,
    call,
    ret,
    exit,
    barrier,
    collective
  };

  Kind kind{};
  bool is_negated{};  ///< Of the guard.
  bool is_wide{};     ///< Of `d`.
  bool is_scratch{};  ///< `d` is used only within this statement, so inactive lanes need not be kept.
  u32 guard{};        ///< A predicate register, or 0.
  u32 d{}, a{}, b{}, c{};
  u32 mode{};   ///< A setting, the target of a branch, or an index into one of Program's tables.
  u32 watch{};  ///< If it may touch the registers of a wgmma, an index into Program::register_lists.
                ///< Otherwise 0.
  Compute compute{};
  Effect effect{};
  const Statement* statement{};
};

using Update = u64 (*)(u64 old, u64 b, u64 c);
enum class Reduction : std::uint8_t { add, bit_and, bit_or, bit_xor, increment, decrement, min, max };

/// A load, a store or an atomic. Its address is the register `a` plus `offset`.
struct MemoryAccess {
  StateSpace space{};
  bool has_wide_address{};
  u64 offset{};
  u32 element_bytes{}, elements{};
  std::array<u32, 8> values{};  ///< The registers that are loaded or stored.
  std::uint16_t site{};
  Order order;
  /// An atomic stores update(old, b, c).
  Update update{};
  /// For memory other than shared memory, if that differs.
  Update update_global{};
  bool swaps{}, exchanges{};

  [[nodiscard]] u32 bytes() const { return element_bytes * elements; }
};

/// The registers of a statement.
struct RegisterList {
  std::vector<u32> read, written;
  bool is_move{};
};

/// An operation on the lanes of the mask in `c`, with the values in `a`. A shuffle reads the lanes in `b`.
enum class Collective : std::uint8_t {
  sync,
  converge,  ///< As `sync`, but it orders no writes.
  shuffle,
  ballot,
  all,
  any,
  uniform,
  match_any,
  match_any_wide,
  match_all,
  match_all_wide,
  add,
  min_signed,
  max_signed,
  min_unsigned,
  max_unsigned,
  bit_and,
  bit_or,
  bit_xor,
};

/// A barrier's number is in `a`, its count of threads in `b` unless that is 0, and its predicate in `c`.
/// The last two are the waits for the cluster and for products. The groups that may stay in flight are in
/// `a`.
enum class Barrier : std::uint8_t { aligned, anywhere, arrive, count, all, any, cluster, products };

/// An argument or a result of a call: a register, or bytes in a function's frame of local memory.
struct CallValue {
  bool is_register{};
  u32 offset{}, bytes{};
};

struct LinkedFunction {
  u32 entry{};
  Register frame;  ///< The local address of its frame.
  u32 frame_bytes{}, frame_alignment = 16;
  std::vector<CallValue> parameters, results;
  std::vector<Register> registers;  ///< A recursive call saves these.
};

/// The callee's address is in the register `a`, and the caller's frame in `b`.
struct Call {
  std::vector<CallValue> arguments, results;
};

/// A register that the engine fills before a block starts.
struct Preset {
  enum class Kind : std::uint8_t {
    constant,
    parameter,  ///< `bytes` bytes at the offset `value`.
    thread,
    block,
    block_size,
    grid_size,
    block_in_cluster,
    cluster_size,
    clusters,  ///< These are along the axis `value`.
    rank,
    ranks,
    lane,
    warp,
    dynamic_shared_bytes,
    grid_workspace,  ///< The 32 bits of its address from bit `value` up.
    seed,
  };

  Kind kind{};
  u64 value{};
  u32 bytes{};
  Register target;
};

struct SharedVariable {
  std::string name;
  u32 address{}, size{};
};

/// The gap between shared variables, which turns a wrong index into an out-of-bounds access.
inline constexpr u32 shared_gap = 1 << 16;
inline constexpr u32 most_shared_variable_bytes = 4 * shared_gap;
inline constexpr u32 dynamic_shared_address = 1024;
/// A descriptor of wgmma keeps an address modulo this.
inline constexpr u32 descriptor_reach = 1 << 18;

struct Program {
  std::vector<Instruction> code;
  std::vector<MemoryAccess> accesses;
  std::vector<Site> sites;
  Dataflow dataflow;
  std::vector<std::vector<u32>> branch_tables;
  std::vector<Call> calls;
  std::vector<RegisterList> register_lists{1};
  std::vector<std::string> refusals;
  /// What an Effect needs beyond the fields of its instruction.
  std::vector<std::any> details;
  std::map<std::size_t, LinkedFunction> functions;  ///< By their numbers in the module.
  std::size_t kernel{};

  std::vector<Preset> presets;
  u32 register_bytes{};
  u32 local_bytes{};  ///< For each thread.
  std::vector<SharedVariable> shared;
  /// Triton made it. Its warps never diverge, and several threads may load one element that only one uses.
  bool is_from_triton{};

  template <class Detail>
  [[nodiscard]] const Detail& detail(u32 index) const {
    return *std::any_cast<Detail>(&details[index]);
  }
};

}  // namespace crossref::sim::ptx
