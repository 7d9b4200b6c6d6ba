// Kernels are compiled with -fsanitize=thread,alignment. This file defines the functions that those
// sanitizers call, and passes each access on to the checks in sim/memory.
#include "sim/source/access_hooks.h"

#include <cstring>

#include "sim/memory/memory_check.h"
#include "sim/source/engine_state.h"
#include "sim/source/progress.h"
#include "sim/source/scheduler.h"

namespace crossref::sim {
namespace {

constexpr int polls_before_yield = 8;

/// The address of the last atomic or volatile read, and how often in a row it has been read again.
std::uintptr_t polled = 0;
int polls = 0;

template <Access access>
[[gnu::always_inline]] inline void check(std::uintptr_t address, std::size_t bytes, CallSite caller,
                                         bool needs_value) {
  if (engine.is_local(address) || !engine.running) {
    if (engine.watching) attend_to_access(address, caller);
    return;
  }
  if (is_write(access)) settle_write();
  if (++engine.work > engine.attention) attend_to_access(address, caller);
  check_access<access>(address, bytes, caller, needs_value);
}

[[gnu::always_inline]] inline void read(const void* address, std::size_t bytes, CallSite caller) {
  check<Access::read>(reinterpret_cast<std::uintptr_t>(address), bytes, caller, true);
}

[[gnu::always_inline]] inline void write(const void* address, std::size_t bytes, CallSite caller) {
  check<Access::write>(reinterpret_cast<std::uintptr_t>(address), bytes, caller, false);
}

void yield_if_spinning(std::uintptr_t address) {
  polls = address == polled ? polls + 1 : 0;
  polled = address;
  // A thread that spins on several flags must yield too, or it would look hung while the others wait to run.
  if (polls < polls_before_yield && !(engine.watching && should_yield())) return;
  polls = 0;
  yield_thread();
}

void atomic(const volatile void* place, std::size_t bytes, abi::AtomicOp op, CallSite caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  if (engine.is_local(address) || !engine.running) return;
  if (address % bytes != 0) halt_misaligned(address, bytes, caller);
  if (op == abi::AtomicOp::guarded_update) excuse_last_read(address);
  const bool reads = op != abi::AtomicOp::store, writes = op != abi::AtomicOp::load;
  if (reads) yield_if_spinning(address);
  device.order.atomic(device.thread, address, reads, false);
  if (writes) {
    check<Access::atomic_write>(address, bytes, caller, reads && op != abi::AtomicOp::exchange);
    device.order.atomic(device.thread, address, false, true);
  } else {
    check<Access::atomic_read>(address, bytes, caller, true);
  }
  if (reads && engine.watching && checker.regions.find(address, bytes)->space != Space::shared)
    note_poll(address, bytes);
}

// Code from before Volta used volatile shared memory in place of __syncwarp. That is a race on later GPUs, so
// such accesses count as plain ones.
void volatile_access(const void* place, std::size_t bytes, bool writes, CallSite caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  if (engine.is_local(address) || !engine.running) return;
  const Region* region = checker.regions.find(address, bytes);
  if (region == nullptr || region->space != Space::shared) {
    return atomic(place, bytes, writes ? abi::AtomicOp::store : abi::AtomicOp::load, caller);
  }
  if (writes) return write(place, bytes, caller);
  yield_if_spinning(address);
  read(place, bytes, caller);
}

/// For the compiler's own __atomic builtins, whose memory order stands for the fence.
void builtin_atomic(const volatile void* place, std::size_t bytes, abi::AtomicOp op, int order,
                    CallSite caller) {
  if (!engine.running) return;
  if (op != abi::AtomicOp::load && order >= __ATOMIC_RELEASE) device.order.fence(device.thread, true);
  atomic(place, bytes, op, caller);
}

}  // namespace

void begin_polls() { polled = 0; }

std::uint64_t abi::atomic_begin(const volatile void* address, int bytes, AtomicOp op) {
  atomic(address, bytes, op, __builtin_return_address(0));
  std::uint64_t value = 0;
  std::memcpy(&value, const_cast<const void*>(address), bytes);
  return value;
}

void abi::atomic_end(volatile void* address, int bytes, std::uint64_t value) {
  std::memcpy(const_cast<void*>(address), &value, bytes);
}

void abi::fence(bool whole_device) {
  if (engine.running) device.order.fence(device.thread, whole_device);
}

void abi::check_read(const void* address, std::size_t bytes) {
  if (bytes != 0) read(address, bytes, __builtin_return_address(0));
}

void abi::check_write(void* address, std::size_t bytes) {
  if (bytes != 0) write(address, bytes, __builtin_return_address(0));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CALLER __builtin_return_address(0)

#define ACCESS_HOOKS(n)                                                                       \
  void __tsan_read##n(void* address) { read(address, n, CALLER); }                            \
  void __tsan_write##n(void* address) { write(address, n, CALLER); }                          \
  void __tsan_volatile_read##n(void* address) { volatile_access(address, n, false, CALLER); } \
  void __tsan_volatile_write##n(void* address) { volatile_access(address, n, true, CALLER); }

#define UPDATE_HOOK(bits, name, builtin, op)                                               \
  std::uint##bits##_t __tsan_atomic##bits##_##name(volatile std::uint##bits##_t* address,  \
                                                   std::uint##bits##_t value, int order) { \
    builtin_atomic(address, bits / 8, abi::AtomicOp::op, order, CALLER);                   \
    return builtin(address, value, __ATOMIC_SEQ_CST);                                      \
  }

#define SWAP_HOOK(bits, name)                                                                                \
  bool __tsan_atomic##bits##_##name(volatile std::uint##bits##_t* address, std::uint##bits##_t* expected,    \
                                    std::uint##bits##_t value, int order, int) {                             \
    builtin_atomic(address, bits / 8, abi::AtomicOp::guarded_update, order, CALLER);                         \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }

#define ATOMIC_HOOKS(bits)                                                                                 \
  std::uint##bits##_t __tsan_atomic##bits##_load(const volatile std::uint##bits##_t* address, int order) { \
    builtin_atomic(address, bits / 8, abi::AtomicOp::load, order, CALLER);                                 \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                                     \
  }                                                                                                        \
  void __tsan_atomic##bits##_store(volatile std::uint##bits##_t* address, std::uint##bits##_t value,       \
                                   int order) {                                                            \
    builtin_atomic(address, bits / 8, abi::AtomicOp::store, order, CALLER);                                \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                                    \
  }                                                                                                        \
  UPDATE_HOOK(bits, exchange, __atomic_exchange_n, exchange)                                               \
  UPDATE_HOOK(bits, fetch_add, __atomic_fetch_add, update)                                                 \
  UPDATE_HOOK(bits, fetch_sub, __atomic_fetch_sub, update)                                                 \
  UPDATE_HOOK(bits, fetch_and, __atomic_fetch_and, update)                                                 \
  UPDATE_HOOK(bits, fetch_or, __atomic_fetch_or, update)                                                   \
  UPDATE_HOOK(bits, fetch_xor, __atomic_fetch_xor, update)                                                 \
  SWAP_HOOK(bits, compare_exchange_strong)                                                                 \
  SWAP_HOOK(bits, compare_exchange_weak)

extern "C" {

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

void __tsan_read_range(void* address, std::size_t bytes) { read(address, bytes, CALLER); }
void __tsan_write_range(void* address, std::size_t bytes) { write(address, bytes, CALLER); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_atomic_signal_fence(int) {}

void __tsan_atomic_thread_fence(int) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  abi::fence(true);
}

struct TypeMismatch {
  const char* file;
  unsigned line, column;
  const void* type;
  unsigned char log_alignment, kind;
};

// A cast of a thread's own array to a vector type is harmless on a GPU, where both are registers.
// Kernels are linked to the wrapped name, because ASan and UBSan define the plain one and would take the
// calls.
void __wrap___ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, std::uintptr_t address) {
  if (!engine.running || engine.is_local(address)) return;
  halt_misaligned(address, std::size_t{1} << mismatch->log_alignment, CALLER);
}
}
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace crossref::sim
