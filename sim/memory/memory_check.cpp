// Kernels are compiled with -fsanitize=thread,alignment, and this file stands in for the sanitizers'
// runtimes.
#include "sim/memory/memory_check.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "sim/memory/regions.h"
#include "sim/source/progress.h"
#include "sim/source/scheduler.h"

namespace crossref::sim {

bool write_unsettled = false;

namespace {

/// Atomics do not race with each other. Volatile accesses to global memory count as atomic, as in PTX.
enum class Access : std::uint8_t { read, write, atomic_read, atomic_write };

constexpr std::size_t max_dynamic_shared = std::size_t{256} << 10;
constexpr std::size_t site_slots = 1 << 16;
constexpr int polls_before_yield = 8;
/// What a launch may access of tensors of 2 GiB or more, each byte of which has a cell.
constexpr std::size_t most_huge_bytes = std::size_t{16} << 20;
constexpr std::byte poison{0xff};  // NaN in every floating type

/// An instruction that accesses memory.
struct Site {
  CallSite address{};
  Region* region{};  ///< Where its last access went.
  Access access{};
  bool peeks{};  ///< It reads a value in order to compare-and-swap it.
};

struct Race {
  const Region* region{};
  std::uintptr_t address{};
  Stamp now{}, before{};
};

struct Saved {
  std::byte* place{};
  std::vector<std::byte> bytes;
};

struct State {
  Regions regions;
  Region nowhere;
  std::array<Site, site_slots> sites;
  std::vector<std::uint16_t> used_sites;

  Race unsettled;
  Saved overwritten;
  /// Races between a plain read and an atomic, by the site of the read.
  std::map<std::uint16_t, Race> unless_peeking;
  std::uintptr_t last_read{};
  std::uint16_t last_read_site{};

  std::uintptr_t polled{};
  int polls{};

  std::vector<Saved> originals;
  std::vector<Buffer> file_scope_shared;
  std::size_t static_shared{};
  std::size_t huge_bytes{};
} state;

std::byte* pointer(std::uintptr_t address) { return reinterpret_cast<std::byte*>(address); }  // NOLINT

std::string verb(Access access) {
  constexpr const char* verbs[] = {"reads", "writes", "atomically reads", "atomically writes"};
  return verbs[static_cast<int>(access)];
}

void report(const Race& race) {
  const bool shared = race.region->space == Space::shared;
  const FaultKind kind = shared ? FaultKind::shared_race : FaultKind::global_race;
  const Site &now = state.sites[race.now.site], &before = state.sites[race.before.site];
  if (!device.wants(kind, now.address, before.address)) return;
  // That read found nothing only because it ran first.
  std::erase_if(device.findings, [&](const Finding& finding) {
    return finding.kind == FaultKind::unset_shared && finding.site == before.address;
  });
  const auto who = [](const Stamp& stamp) {
    return device.who(device.order.block_at(stamp.time), stamp.thread);
  };
  device.findings.push_back(
      {.kind = kind,
       .title = shared ? "race on shared memory" : "race on global memory",
       .site = now.address,
       .other_site = before.address,
       .detail = who(race.now) + " " + verb(now.access) + " " + describe_place(*race.region, race.address),
       .other_detail = who(race.before) + " " + verb(before.access) + " it, and nothing orders the two"});
}

[[gnu::noinline]] void conflict(const Race& race, std::size_t bytes) {
  const Access now = state.sites[race.now.site].access, before = state.sites[race.before.site].access;
  if (now == Access::write) {
    if (write_unsettled) return;
    write_unsettled = true;
    state.unsettled = race;
    state.overwritten.place = pointer(race.address);
    state.overwritten.bytes.assign(pointer(race.address), pointer(race.address) + bytes);
  } else if (now == Access::read && before == Access::atomic_write) {
    state.unless_peeking.try_emplace(race.now.site, race);
  } else if (now == Access::atomic_write && before == Access::read) {
    state.unless_peeking.try_emplace(race.before.site, race);
  } else {
    report(race);
  }
}

[[gnu::noinline]] void report_unset(const Region& region, std::uintptr_t address, const Site& site) {
  if (!device.wants(FaultKind::unset_shared, site.address, nullptr)) return;
  device.findings.push_back({.kind = FaultKind::unset_shared,
                             .title = "read of unset shared memory",
                             .site = site.address,
                             .detail = device.who(device.thread) + " " +
                                       (site.access == Access::atomic_write ? "updates " : "reads ") +
                                       describe_place(region, address) +
                                       ", which its block has not written"});
}

[[gnu::noinline]] void report_stray(std::uintptr_t address, std::size_t bytes, const Site& site) {
  const bool writes = site.access == Access::write || site.access == Access::atomic_write;
  device.findings.push_back({.kind = FaultKind::out_of_bounds,
                             .title = writes ? "out-of-bounds write" : "out-of-bounds read",
                             .site = site.address,
                             .detail = device.who(device.thread) + " " + verb(site.access) + " " +
                                       std::to_string(bytes) + " bytes " +
                                       state.regions.describe_stray(address)});
}

[[gnu::noinline]] void report_misaligned(std::uintptr_t address, std::size_t alignment, CallSite site) {
  const Region* region = state.regions.find(address, 1);
  device.findings.push_back(
      {.kind = FaultKind::misaligned,
       .title = "misaligned access",
       .site = site,
       .detail = device.who(device.thread) + " needs an address that is a multiple of " +
                 std::to_string(alignment) + ", but is " + std::to_string(address % alignment) + " past one" +
                 (region != nullptr ? ", at " + describe_place(*region, address) : "")});
}

[[gnu::noinline]] std::uint16_t find_site(CallSite address, Access access) {
  auto slot = static_cast<std::uint16_t>(reinterpret_cast<std::uintptr_t>(address));
  while (state.sites[slot].address != nullptr && state.sites[slot].address != address) ++slot;
  if (state.sites[slot].address == nullptr) {
    if (state.used_sites.size() > site_slots / 2) {
      device.declined = "it has too many memory instructions for the simulator";
      halt();
    }
    state.sites[slot] = {.address = address, .region = &state.nowhere, .access = access};
    state.used_sites.push_back(slot);
  }
  return slot;
}

/// Finds the region of an access and readies its shadow. Null if there is nothing to check.
[[gnu::noinline]] Region* place(Site& site, std::uintptr_t address, std::size_t bytes, bool writes) {
  Region* region = state.regions.find(address, bytes);
  if (region == nullptr || (writes && region->space == Space::constant)) {
    report_stray(address, bytes, site);
    halt();
  }
  if (region->space == Space::constant) return nullptr;
  try {
    if (region->cells == nullptr ||
        (((address - region->begin) | bytes) & ((1U << region->shift) - 1)) != 0) {
      state.regions.refine(*region, address, bytes, device.order.launch_start);
    }
    if (region->size >> 31 != 0) {
      state.huge_bytes += bytes;
      if (state.huge_bytes > most_huge_bytes) throw std::bad_alloc();
    }
    if (writes && region->is_sparse()) {
      state.originals.push_back({pointer(address), {pointer(address), pointer(address) + bytes}});
    } else if (writes && region->space == Space::global && !std::exchange(region->written, true)) {
      state.originals.push_back({region->data(), {region->data(), region->data() + region->size}});
    }
  } catch (const std::bad_alloc&) {
    device.declined = "its tensors are too large for the simulator's memory";
    device.too_large = true;
  }
  if (!device.declined.empty()) halt();
  // Each write to a sparse region is saved here. Also, the module's data must not answer for the shared
  // variables that it surrounds.
  if (!region->is_sparse()) site.region = region;
  return region;
}

template <Access access>
[[gnu::always_inline]] inline void check_cell(Cell& cell, const Stamp& now, const Region& region,
                                              std::uintptr_t address, std::size_t bytes, Time since) {
  const Ordering& order = device.order;
  const auto check = [&](const Stamp& before, bool was_write) {
    if (before.time >= since && !order.after(before, was_write, now.thread)) [[unlikely]] {
      conflict({&region, address, now, before}, bytes);
    }
  };
  check(cell.write, true);
  if (cell.latest.time >= since) {
    const auto check_reader = [&](const Stamp& before) {
      const Access other = state.sites[before.site].access;
      if (access == Access::write || (access == Access::read && other == Access::atomic_write) ||
          (access == Access::atomic_write && other == Access::read)) {
        check(before, other == Access::atomic_write);
      }
    };
    if (access != Access::read || region.has_atomics) {
      check_reader(cell.latest);
      check_reader(cell.earlier);
    }
    // Of three unordered readers, keep one in another warp: it is the last that a writer hears from.
    if (access != Access::write && !order.plainly_after(cell.latest, now.thread)) {
      const Stamp& kept = cell.earlier;
      if (kept.time < since || order.plainly_after(kept, now.thread) ||
          (kept.time >= order.block_start && order.same_warp(kept.thread, now.thread))) {
        cell.earlier = cell.latest;
      }
    }
  }
  (access == Access::write ? cell.write : cell.latest) = now;
}

/// `needs_value`: the access is wrong if nothing has been written there.
template <Access access>
[[gnu::always_inline]] inline void check(std::uintptr_t address, std::size_t bytes, CallSite caller,
                                         bool needs_value) {
  constexpr bool writes = access == Access::write || access == Access::atomic_write;
  if (device.is_local(address) || !device.running) {
    if (device.watching) attend_to_access(address, caller);
    return;
  }
  if (writes) settle_write();
  if (++device.work > device.attention) attend_to_access(address, caller);

  auto slot = static_cast<std::uint16_t>(reinterpret_cast<std::uintptr_t>(caller));
  if (state.sites[slot].address != caller) slot = find_site(caller, access);
  Site& site = state.sites[slot];
  Region* region = site.region;
  if (!region->holds(address, bytes) ||
      (((address - region->begin) | bytes) & ((1U << region->shift) - 1)) != 0) {
    region = place(site, address, bytes, writes);
    if (region == nullptr) return;
  }
  if (access == Access::read) {
    state.last_read = address;
    state.last_read_site = slot;
  }

  if (access == Access::atomic_write) region->has_atomics = true;

  const bool shared = region->space == Space::shared;
  const Time since = shared ? device.order.block_start : device.order.launch_start;
  const Stamp now{device.order.now, static_cast<std::uint16_t>(device.thread), slot};
  Cell* const first = region->cells + ((address - region->begin) >> region->shift);
  Cell* const end = first + (bytes >> region->shift);
  bool set = false;
  for (Cell* cell = first; cell != end; ++cell) {
    set |= cell->write.time >= since;
    check_cell<access>(*cell, now, *region, address, bytes, since);
  }
  // A struct's padding and a vector's unused lanes may be unset. The poison shows if they are used.
  if (!shared || set || access == Access::write) return;
  if (needs_value) return report_unset(*region, address, site);
  for (Cell* cell = first; cell != end; ++cell) cell->write = {device.order.block_start, now.thread, slot};
}

[[gnu::always_inline]] inline void read(const void* address, std::size_t bytes, CallSite caller) {
  check<Access::read>(reinterpret_cast<std::uintptr_t>(address), bytes, caller, true);
}

[[gnu::always_inline]] inline void write(const void* address, std::size_t bytes, CallSite caller) {
  check<Access::write>(reinterpret_cast<std::uintptr_t>(address), bytes, caller, false);
}

void yield_if_spinning(std::uintptr_t address) {
  state.polls = address == state.polled ? state.polls + 1 : 0;
  state.polled = address;
  // A thread may spin on several flags, and must not look hung for want of the others' turns.
  if (state.polls < polls_before_yield && !(device.watching && should_yield())) return;
  state.polls = 0;
  yield_thread();
}

void atomic(const volatile void* place, std::size_t bytes, abi::AtomicOp op, CallSite caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  if (device.is_local(address) || !device.running) return;
  if (address % bytes != 0) {
    report_misaligned(address, bytes, caller);
    halt();
  }
  if (op == abi::AtomicOp::guarded_update && state.last_read == address) {
    state.sites[state.last_read_site].peeks = true;
  }
  const bool reads = op != abi::AtomicOp::store, writes = op != abi::AtomicOp::load;
  if (reads) yield_if_spinning(address);
  device.order.atomic(device.thread, address, reads, false);
  if (writes) {
    check<Access::atomic_write>(address, bytes, caller, reads && op != abi::AtomicOp::exchange);
    device.order.atomic(device.thread, address, false, true);
  } else {
    check<Access::atomic_read>(address, bytes, caller, true);
  }
  if (reads && device.watching && state.regions.find(address, bytes)->space != Space::shared)
    note_poll(address, bytes);
}

// Volatile shared memory is how code from before Volta did without __syncwarp, which is now a race.
void volatile_access(const void* place, std::size_t bytes, bool writes, CallSite caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  if (device.is_local(address) || !device.running) return;
  const Region* region = state.regions.find(address, bytes);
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
  if (!device.running) return;
  if (op != abi::AtomicOp::load && order >= __ATOMIC_RELEASE) device.order.fence(device.thread, true);
  atomic(place, bytes, op, caller);
}

void add_shared(const void* variable, std::size_t size, std::string name) {
  std::fill_n(state.regions.add(Space::shared, variable, size, std::move(name)).data(), size, poison);
}

}  // namespace

void begin_memory(const std::vector<Buffer>& buffers) {
  for (const std::uint16_t slot : state.used_sites) state.sites[slot] = {};
  state.used_sites.clear();
  state.unless_peeking.clear();
  state.originals.clear();
  state.static_shared = state.huge_bytes = 0;
  state.last_read = state.polled = 0;
  write_unsettled = false;
  state.regions.reset(buffers, reinterpret_cast<const void*>(device.kernel.run));
  state.regions.add(Space::constant, device.kernel.arguments, device.kernel.arguments_size, "");
  add_shared(abi::dynamic_shared + abi::shared_guard,
             std::min(device.shape.dynamic_shared, max_dynamic_shared), "dynamic shared memory");
  for (const Buffer& variable : state.file_scope_shared)
    add_shared(variable.begin, variable.size, variable.name);
}

void begin_block_memory() {
  for (const Region* region : state.regions.shared()) std::fill_n(region->data(), region->size, poison);
}

void end_memory() {
  if (device.halted) return;
  for (const auto& [slot, race] : state.unless_peeking) {
    if (!state.sites[slot].peeks) report(race);
  }
}

void judge_write() {
  write_unsettled = false;
  const Saved& old = state.overwritten;
  if (!std::equal(old.bytes.begin(), old.bytes.end(), old.place)) report(state.unsettled);
}

std::size_t static_shared_bytes() { return state.static_shared; }

Contents written_memory() {
  Contents contents;
  for (const Saved& saved : state.originals) {
    contents[reinterpret_cast<std::uintptr_t>(saved.place)].assign(saved.place,
                                                                   saved.place + saved.bytes.size());
  }
  return contents;
}

void undo_writes() {
  for (; !state.originals.empty(); state.originals.pop_back()) {
    std::ranges::copy(state.originals.back().bytes, state.originals.back().place);
  }
}

void forget_accesses() { state.regions.drop_shadows(); }

bool abi::declare_shared(void* variable, std::size_t size, const char* name, bool at_file_scope) {
  const auto is_it = [&](const Region* region) { return region->data() == variable; };
  if (!at_file_scope && (!device.running || std::ranges::any_of(state.regions.shared(), is_it))) return true;
  const std::string label = std::string("shared '") + name + "'";
  if (at_file_scope) {
    state.file_scope_shared.push_back({variable, size, label});
  } else {
    add_shared(variable, size, label);
    state.static_shared += size;
  }
  return true;
}

alignas(1024) char abi::dynamic_shared[max_dynamic_shared + 2 * shared_guard];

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
  if (device.running) device.order.fence(device.thread, whole_device);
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
// Kernels are linked to this name, since ASan and UBSan have the plain one, and would take its calls.
void __wrap___ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, std::uintptr_t address) {
  if (!device.running || device.is_local(address)) return;
  report_misaligned(address, std::size_t{1} << mismatch->log_alignment, CALLER);
  halt();
}
}
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace crossref::sim
