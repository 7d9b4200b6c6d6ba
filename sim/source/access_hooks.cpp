// Kernels are compiled with -fsanitize=thread,alignment. This file defines the functions that those
// sanitizers call, and passes each access on to the checks in sim/memory.
#include "sim/source/access_hooks.h"

#include <cstring>
#include <new>

#include "sim/memory/access_findings.h"
#include "sim/source/engine_state.h"
#include "sim/source/kernel_memory.h"
#include "sim/source/progress.h"
#include "sim/source/scheduler.h"

namespace crossref::sim {
namespace {

using abi::AtomicOp;

constexpr int polls_before_yield = 8;
constexpr std::size_t site_slots = 1 << 16;

/// The address of the last atomic or volatile read, and how often in a row it has been read again.
std::uintptr_t polled = 0;
int polls = 0;

std::vector<std::uint16_t> used_sites;
Region nowhere;  ///< The region of a site that has made no access yet.
/// The last plain or volatile read, which may turn out to begin a compare-and-swap loop.
std::uintptr_t last_read = 0;
std::uint16_t last_read_site = 0;

/// The atomic between atomic_begin() and atomic_end().
struct PendingAtomic {
  void* place{};
  std::size_t bytes{};
  AtomicOp op{};
  std::uint16_t site{};
  Region* region{};  ///< Null if the access is not checked.
  StrongAccess access;
} pending;

std::uintptr_t address_of(const volatile void* place) { return reinterpret_cast<std::uintptr_t>(place); }

/// The sites form a hash table, by the low bits of the instruction's address.
[[gnu::noinline]] std::uint16_t add_site(Site site) {
  auto slot = static_cast<std::uint16_t>(address_of(site.address));
  while (device.sites[slot].address != nullptr && device.sites[slot].address != site.address) ++slot;
  if (device.sites[slot].address != nullptr) return slot;
  if (used_sites.size() > site_slots / 2) {
    device.declined = "it has too many memory instructions for the simulator";
    device.halt();
  }
  site.region = &nowhere;
  device.sites[slot] = site;
  used_sites.push_back(slot);
  return slot;
}

[[gnu::noinline]] void report_stray(const Site& site, std::uintptr_t address, std::size_t bytes,
                                    bool writes) {
  device.findings.push_back(stray_finding(device.who(device.thread), site, writes, bytes,
                                          describe_stray(nearest_region(address), address)));
}

[[gnu::noinline]] void report_unset(const Touch& touch) {
  const Site& site = device.sites[touch.site];
  if (device.wants(FaultKind::unset_shared, site.address, nullptr))
    device.findings.push_back(unset_finding(device.who(device.thread), site, touch.region, touch.offset));
}

[[gnu::noinline]] void report_misaligned(std::uintptr_t address, std::size_t alignment, CallSite site) {
  device.findings.push_back(
      misaligned_finding(device.who(device.thread), site, find_region(address, 1), address, alignment));
}

// A cast of a thread's own array to a vector type is harmless on a GPU, where both are registers.
void require_aligned(std::uintptr_t address, std::size_t alignment, CallSite site) {
  if (!engine.running || engine.is_local(address) || address % alignment == 0) return;
  report_misaligned(address, alignment, site);
  device.halt();
}

/// Halts the launch if the access is out of bounds. Returns null if there is nothing to check.
[[gnu::noinline]] Region* locate(Site& site, std::uintptr_t address, std::size_t bytes, bool writes) {
  Region* region = find_region(address, bytes);
  if (region == nullptr || (writes && region->space == Space::constant)) {
    report_stray(site, address, bytes, writes);
    device.halt();
  }
  if (region->space == Space::constant) return nullptr;
  // A module's data surrounds its shared variables, whose accesses would be taken for its own.
  if (region->space != Space::statics) site.region = region;
  return region;
}

/// Counts an access as work, and finds its site and region.
[[gnu::always_inline]] inline std::pair<std::uint16_t, Region*> begin_access(const Site& kind,
                                                                             std::uintptr_t address,
                                                                             std::size_t bytes, bool writes) {
  if (writes) device.settle_write();
  if (++engine.work > engine.attention) attend_to_access(address, kind.address);
  engine.last_poll = nullptr;
  auto slot = static_cast<std::uint16_t>(address_of(kind.address));
  if (device.sites[slot].address != kind.address) slot = add_site(kind);
  Site& site = device.sites[slot];
  return {slot, site.region->holds(address, bytes) ? site.region : locate(site, address, bytes, writes)};
}

/// Runs a check, and halts the launch if there is no memory for it.
template <class Check>
[[gnu::always_inline]] inline void within_memory(Check check) {
  try {
    return check();
  } catch (const std::bad_alloc&) {
    device.declined = "its tensors are too large for the simulator's memory";
    device.too_large = true;
  }
  device.halt();
}

template <bool writes>
[[gnu::always_inline]] inline void plain_access(const void* place, std::size_t bytes, const Site& kind) {
  const std::uintptr_t address = address_of(place);
  if (engine.is_local(address) || !engine.running) {
    if (engine.watching) attend_to_access(address, kind.address);
    return;
  }
  const auto found = begin_access(kind, address, bytes, writes);
  if (found.second == nullptr) return;
  const Touch touch{*found.second, address - found.second->begin, bytes, device.thread, found.first};
  within_memory([&]() __attribute__((always_inline)) {
    if (writes) return device.write(touch);
    last_read = address;
    last_read_site = touch.site;
    // A struct's padding and a vector's unused lanes may be unset. They hold NaN, which shows if they are
    // used.
    if (!device.read(touch).any && touch.region.space == Space::shared) report_unset(touch);
  });
}

[[gnu::always_inline]] inline void read(const void* address, std::size_t bytes, CallSite caller) {
  plain_access<false>(address, bytes, {.address = caller});
}

[[gnu::always_inline]] inline void write(const void* address, std::size_t bytes, CallSite caller) {
  plain_access<true>(address, bytes, {.address = caller});
}

void yield_if_spinning(std::uintptr_t address) {
  polls = address == polled ? polls + 1 : 0;
  polled = address;
  // A thread that spins on several flags must yield too, or it would look hung while the others wait to run.
  if (polls < polls_before_yield && !(engine.watching && should_yield())) return;
  polls = 0;
  yield_thread();
}

Order order_of(int order) {
  return {.acquires = order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE,
          .releases = order >= __ATOMIC_RELEASE};
}

/// Checks the bounds of a strong access, and makes it the pending one.
void begin_strong(const volatile void* place, std::size_t bytes, AtomicOp op, int order, Site kind) {
  const std::uintptr_t address = address_of(place);
  const bool reads = op != AtomicOp::store, writes = op != AtomicOp::load,
             swaps = op == AtomicOp::compare_and_swap;
  PendingAtomic next{.place = const_cast<void*>(place), .bytes = bytes, .op = op};
  if (!engine.is_local(address) && engine.running) {
    if (!kind.is_volatile) require_aligned(address, bytes, kind.address);
    if (swaps && last_read == address) device.sites[last_read_site].peeks = true;
    if (reads) yield_if_spinning(address);
    kind.updates = reads && writes;
    kind.steers = swaps;
    std::tie(next.site, next.region) = begin_access(kind, address, bytes, writes);
    const Order asked = order_of(order);
    next.access = {.address = address,
                   .scope = kind.scope,
                   .order = {reads && asked.acquires, writes && asked.releases},
                   .reads = reads,
                   .writes = writes,
                   .swaps = swaps,
                   .exchanges = op == AtomicOp::exchange};
  }
  pending = next;
}

void check_pending() {
  if (pending.region == nullptr) return;
  const StrongAccess& access = pending.access;
  const Touch touch{*pending.region, access.address - pending.region->begin, pending.bytes, device.thread,
                    pending.site};
  within_memory([&] {
    if (!device.strong(touch, access) && access.reads && !access.exchanges) report_unset(touch);
  });
  if (!access.reads) return;
  engine.last_poll = &device.sites[pending.site];
  if (!access.writes) std::tie(last_read, last_read_site) = std::pair(access.address, pending.site);
  if (engine.watching && touch.region.space != Space::shared) note_poll(access.address, pending.bytes);
}

std::uint64_t begin_atomic(const volatile void* place, std::size_t bytes, AtomicOp op, Scope scope, int order,
                           CallSite caller) {
  begin_strong(place, bytes, op, order, {.address = caller, .scope = scope});
  std::memcpy(&pending.access.before, pending.place, bytes);
  return pending.access.before;
}

void volatile_access(const void* place, std::size_t bytes, AtomicOp op, CallSite caller) {
  begin_strong(place, bytes, op, __ATOMIC_RELAXED,
               {.address = caller, .scope = Scope::device, .is_volatile = true});
  check_pending();
}

/// One of the compiler's own __atomic builtins. It stores change(old), and returns old.
template <class Word, class Change>
Word builtin_atomic(const volatile Word* place, AtomicOp op, int order, CallSite caller, Change change) {
  if (!engine.running) {
    // Host code has real threads.
    Word old = __atomic_load_n(place, __ATOMIC_SEQ_CST);
    while (op != AtomicOp::load &&
           !__atomic_compare_exchange_n(const_cast<volatile Word*>(place), &old, change(old), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    }
    return old;
  }
  const auto old = static_cast<Word>(begin_atomic(place, sizeof(Word), op, Scope::device, order, caller));
  abi::atomic_end(static_cast<Word>(change(old)));
  return old;
}

}  // namespace

void begin_accesses() {
  device.sites.resize(site_slots);
  for (const std::uint16_t slot : used_sites) device.sites[slot] = {};
  used_sites.clear();
  polled = last_read = 0;
}

std::uint64_t abi::atomic_begin(const volatile void* address, int bytes, AtomicOp op, bool whole_device,
                                int order) {
  return begin_atomic(address, bytes, op, whole_device ? Scope::device : Scope::block, order,
                      __builtin_return_address(0));
}

void abi::atomic_end(std::uint64_t value) {
  pending.access.after = value;
  check_pending();
  if (pending.op != AtomicOp::load) std::memcpy(pending.place, &value, pending.bytes);
}

void abi::load_uncached(void* value, const void* address, std::size_t bytes, std::size_t alignment) {
  require_aligned(address_of(address), alignment, __builtin_return_address(0));
  plain_access<false>(address, bytes, {.address = __builtin_return_address(0), .skips_cache = true});
  std::memcpy(value, address, bytes);
}

void abi::fence(bool whole_device) {
  if (!engine.running) return;
  within_memory([&] {
    device.order.fence(device.thread, whole_device ? Scope::device : Scope::block,
                       order_of(__ATOMIC_SEQ_CST));
  });
}

void abi::check_read(const void* address, std::size_t bytes) {
  if (bytes != 0) read(address, bytes, __builtin_return_address(0));
}

void abi::check_write(void* address, std::size_t bytes) {
  if (bytes != 0) write(address, bytes, __builtin_return_address(0));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CALLER __builtin_return_address(0)

#define ACCESS_HOOKS(n)                                                                                \
  void __tsan_read##n(void* address) { read(address, n, CALLER); }                                     \
  void __tsan_write##n(void* address) { write(address, n, CALLER); }                                   \
  void __tsan_volatile_read##n(void* address) { volatile_access(address, n, AtomicOp::load, CALLER); } \
  void __tsan_volatile_write##n(void* address) { volatile_access(address, n, AtomicOp::store, CALLER); }

#define UPDATE_HOOK(Word, name, op, changed)                                   \
  Word name(volatile Word* address, Word value, int order) {                   \
    return builtin_atomic(address, AtomicOp::op, order, CALLER,                \
                          [&]([[maybe_unused]] Word old) { return changed; }); \
  }

#define SWAP_HOOK(Word, name)                                                          \
  bool name(volatile Word* address, Word* expected, Word value, int order, int) {      \
    const Word wanted = *expected;                                                     \
    *expected = builtin_atomic(address, AtomicOp::compare_and_swap, order, CALLER,     \
                               [&](Word old) { return old == wanted ? value : old; }); \
    return *expected == wanted;                                                        \
  }

#define ATOMIC_HOOKS(Word, prefix)                                                               \
  Word prefix##load(const volatile Word* address, int order) {                                   \
    return builtin_atomic(address, AtomicOp::load, order, CALLER, [](Word old) { return old; }); \
  }                                                                                              \
  UPDATE_HOOK(Word, prefix##store, store, value)                                                 \
  UPDATE_HOOK(Word, prefix##exchange, exchange, value)                                           \
  UPDATE_HOOK(Word, prefix##fetch_add, update, old + value)                                      \
  UPDATE_HOOK(Word, prefix##fetch_sub, update, old - value)                                      \
  UPDATE_HOOK(Word, prefix##fetch_and, update, old& value)                                       \
  UPDATE_HOOK(Word, prefix##fetch_or, update, old | value)                                       \
  UPDATE_HOOK(Word, prefix##fetch_xor, update, old ^ value)                                      \
  SWAP_HOOK(Word, prefix##compare_exchange_strong)                                               \
  SWAP_HOOK(Word, prefix##compare_exchange_weak)

extern "C" {

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
ATOMIC_HOOKS(std::uint8_t, __tsan_atomic8_)
ATOMIC_HOOKS(std::uint16_t, __tsan_atomic16_)
ATOMIC_HOOKS(std::uint32_t, __tsan_atomic32_)
ATOMIC_HOOKS(std::uint64_t, __tsan_atomic64_)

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

// Kernels are linked to the wrapped name, because ASan and UBSan define the plain one and would take the
// calls.
void __wrap___ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, std::uintptr_t address) {
  require_aligned(address, std::size_t{1} << mismatch->log_alignment, CALLER);
}
}
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace crossref::sim
