// Loads, stores, atomics and fences, and conversions between address spaces.
#include <algorithm>

#include "sim/ptx/async/copies.h"
#include "sim/ptx/async/mbarriers.h"
#include "sim/ptx/machine.h"
#include "sim/ptx/opcodes/updates.h"

namespace crossref::sim::ptx {
namespace {

StateSpace take_space(Decoder& d) {
  using enum StateSpace;
  constexpr StateSpace spaces[] = {generic, global,   shared,    shared,    shared,
                                   local,   constant, parameter, parameter, parameter};
  return spaces[1 + d.take_one_of({"global", "shared", "shared::cta", "shared::cluster", "local", "const",
                                   "param", "param::entry", "param::func"})];
}

/// The two devices have no way to run side by side, so the system's scope is the device's. So is a cluster's.
std::optional<Scope> take_scope(Decoder& d) {
  const int scope = d.take_one_of({"cta", "cluster", "gpu", "gl", "sys"});
  return scope < 0 ? std::nullopt : std::optional(scope == 0 ? Scope::block : Scope::device);
}

std::optional<Order> take_order(Decoder& d) {
  const int order = d.take_one_of({"relaxed", "acquire", "release", "acq_rel"});
  return order < 0 ? std::nullopt : std::optional(Order{(order & 1) != 0, (order & 2) != 0});
}

/// Hints for the caches change no result. A cache policy is one more operand, at `policy`.
void drop_cache_hints(Decoder& d, std::size_t policy) {
  if (d.take("L2::cache_hint")) d.operand(policy);
  for (const char* level : {"L1::", "L2::"}) d.take_prefixed(level);
}

/// What ld and st have in common.
struct Transfer {
  Decoder::Address address;
  Type type;
  std::vector<Operand> values;
  MemoryAccess access;
  Site site;
};

Transfer take_transfer(Decoder& d, std::size_t address, std::size_t values) {
  const bool is_quad = d.take("b128");
  Transfer transfer{.address = d.address(d.operand(address), take_space(d)),
                    .type = is_quad ? b64 : d.take_type(),
                    .values = d.elements(d.operand(values))};
  const u32 elements = is_quad ? 2 : 1U << (1 + d.take_one_of({"v2", "v4", "v8"}));
  transfer.access = {.element_bytes = static_cast<u32>(transfer.type.bits / 8), .elements = elements};
  require(transfer.values.size() == elements && transfer.access.bytes() <= 16 && transfer.type != pred);

  Site& site = transfer.site;
  site.is_volatile = d.take("volatile");
  site.skips_cache = d.take_one_of({"cg", "cv"}) >= 0;
  if (site.is_volatile) site.scope = Scope::device;
  if (const std::optional<Order> order = take_order(d)) {
    transfer.access.order = *order;
    site.scope = take_scope(d).value_or(Scope::device);
  }
  for (const char* hint : {"weak", "mmio", "nc", "ca", "cs", "lu", "wb", "wt"}) d.take(hint);
  drop_cache_hints(d, 2);
  return transfer;
}

void decode_load(Decoder& d) {
  auto [address, type, values, access, site] = take_transfer(d, 1, 0);
  const bool is_parameter = address.space == StateSpace::parameter && address.base.offset == 0 &&
                            address.offset < d.parameter_bytes() &&
                            access.bytes() <= d.parameter_bytes() - address.offset;
  std::vector<std::pair<const Operand*, Register>> unfinished;
  for (u32 i = 0; i < access.elements; ++i) {
    Register target = d.destination(values[i], type);
    // A load itself only extends with zeros, and only to 32 bits.
    if (is_parameter || target.is_wide != type.is_wide() || (type.is_signed() && type.bits < 32)) {
      target = is_parameter ? d.preset(Preset::Kind::parameter, address.offset + i * access.element_bytes,
                                       access.element_bytes)
                            : d.scratch(type.is_wide());
      unfinished.emplace_back(&values[i], target);
    }
    access.values[i] = target.offset;
  }
  if (!is_parameter) d.emit_access(run_load, address, access, site);
  for (const auto& [operand, loaded] : unfinished)
    d.assign(*operand, type.is_signed() ? d.extended(loaded, type) : loaded, type);
}

void decode_store(Decoder& d) {
  if (d.take("async")) return decode_async_store(d);
  auto [address, type, values, access, site] = take_transfer(d, 0, 1);
  for (u32 i = 0; i < access.elements; ++i) access.values[i] = d.source(values[i], type).offset;
  d.emit_access(run_store, address, access, site);
}

/// An atomic on a vector or on 128 bits. Its values hold the operands, and then what was in memory.
void emit_vector_atomic(Decoder& d, std::size_t first, const Decoder::Address& address, MemoryAccess access,
                        Type type, const Site& site) {
  d.require_architecture(90);
  require(access.bytes() <= 16 &&
          (type.is_float() ? access.update_global != nullptr : access.swaps || access.exchanges));
  std::vector<Register> values;
  for (std::size_t operand = first + 1; operand <= first + (access.swaps ? 2 : 1); ++operand) {
    const std::vector<Operand> items = d.elements(d.operand(operand));
    require(items.size() == access.elements);
    for (const Operand& item : items) {
      d.copy(values.emplace_back(d.scratch(type.is_wide())), d.source(item, type));
      access.values[values.size() - 1] = values.back().offset;
    }
  }
  d.emit_access(run_atomic, address, access, site);
  if (first == 0 || d.operand(0).name == "_") return;
  const std::vector<Operand> targets = d.elements(d.operand(0));
  require(targets.size() == access.elements);
  for (u32 i = 0; i < access.elements; ++i) d.assign(targets[i], values[i], type);
}

/// atom and red.
void decode_atomic(Decoder& d) {
  if (d.take("async")) return decode_async_store(d);
  const std::size_t first = d.opcode() == "atom" ? 1 : 0;
  const Decoder::Address address = d.address(d.operand(first), take_space(d));
  const bool is_quad = d.take("b128");
  const Type type = is_quad ? b64 : d.take_type();
  require(type != pred);
  MemoryAccess access{
      .element_bytes = static_cast<u32>(type.bits / 8),
      .elements = is_quad ? 2 : 1U << (1 + (type.is_float() ? d.take_one_of({"v2", "v4", "v8"}) : -1)),
      .order = take_order(d).value_or(Order{}),
      .swaps = d.take("cas"),
      .exchanges = d.take("exch")};
  if (access.swaps) {
    access.update = [](u64 old, u64 b, u64 c) { return old == b ? c : old; };
    d.note_swapped(d.operand(first + 1));
  } else if (access.exchanges) {
    access.update = [](u64, u64 b, u64) { return b; };
  } else {
    const Reduction reduction = take_reduction(d);
    access.update = update_for(reduction, type, false);
    access.update_global = update_for(reduction, type, true);
    require(access.update != nullptr && d.take("noftz") == type.is_half());
  }
  drop_cache_hints(d, first + 2);
  const Site site{.scope = take_scope(d).value_or(Scope::device), .updates = true};
  if (access.elements > 1) return emit_vector_atomic(d, first, address, access, type, site);
  const Register b = d.source(first + 1, type), c = access.swaps ? d.source(first + 2, type) : Register{};
  const Register old = first == 1 ? d.destination(d.operand(0), type) : d.scratch(type.is_wide());
  require(old.is_wide == type.is_wide());
  access.values[0] = old.offset;
  d.emit_access(run_atomic, address, access, site, b, c);
}

void run_fence(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const Order order{(instruction.mode & 1) != 0, (instruction.mode & 2) != 0};
  each_lane(lanes, [&](int lane) {
    machine.checker.order.fence(warp.thread(lane), static_cast<Scope>(instruction.mode >> 2), order);
  });
}

void decode_proxy_fence(Decoder& d) {
  // No two addresses reach the same memory, and no tensor map is cached.
  if (d.take("alias")) return;
  d.require_architecture(90);
  if (d.take("tensormap::generic")) {
    d.take_prefixed("");
    if (d.operand_count() > 0) d.operand(1);
    return;
  }
  require(d.take_one_of({"async", "async::generic"}) >= 0);
  // The fence is required only for shared memory.
  const bool is_for_global = d.take("global");
  d.take_prefixed("");
  if (is_for_global) return;
  d.emit({.kind = Instruction::Kind::effect,
          .effect = [](Machine& machine, Warp& warp, const Instruction&, Mask lanes) {
            machine.checker.order.fence_proxy(warp.number, lanes);
          }});
}

/// membar and fence.
void decode_fence(Decoder& d) {
  if (d.take("proxy")) return decode_proxy_fence(d);
  if (d.take("mbarrier_init")) {
    require(d.take("release") && d.take("cluster"));
    return d.emit(
        {.kind = Instruction::Kind::effect, .effect = [](Machine& machine, Warp&, const Instruction&, Mask) {
           machine.block->state.has_init_fence = true;
         }});
  }
  d.take_prefixed("sync_restrict::");
  d.take("sc");
  const Order order = take_order(d).value_or(Order{true, true});
  const std::optional<Scope> scope = take_scope(d);
  require(scope.has_value());
  const u32 mode = static_cast<u32>(*scope) << 2 | (order.releases ? 2 : 0) | (order.acquires ? 1 : 0);
  d.emit({.kind = Instruction::Kind::effect, .mode = mode, .effect = run_fence});
}

void convert_address(Decoder& d) {
  const bool is_from_generic = d.take("to");
  const u64 window = window_of(take_space(d));
  const Type type = d.take_type();
  require(type.is_wide());
  const Register address = d.source(1, type);
  d.finish(window == 0 ? address
                       : d.apply([](u64 a, u64 b) { return a + b; }, address,
                                 d.constant(is_from_generic ? 0 - window : window, true)),
           type);
}

/// mapa and getctarank.
void map_address(Decoder& d) {
  d.require_architecture(90);
  d.take("shared::cluster");
  const Type type = d.take_type();
  const Register address = d.widened(d.source(1, type), false), own = d.preset(Preset::Kind::rank);
  if (d.opcode() == "getctarank")
    return d.finish(d.apply_scalar([](u64 a, u32 rank) { return is_remote_address(a) ? rank_in(a) : rank; },
                                   address, own),
                    b32);
  const Register mapped =
      d.apply_scalar([](u64 a, u32 rank, u32 own_rank) { return address_in_block(a, rank, own_rank); },
                     address, d.source(2, b32), own);
  d.finish(type.is_wide() ? mapped : d.narrowed(mapped), type);
}

void test_space(Decoder& d) {
  if (d.take_one_of({"shared", "shared::cta"}) >= 0)
    return d.finish(d.apply_scalar([](u64 a) { return a - shared_window < remote_bit; }, d.source(1, b64)),
                    pred);
  const StateSpace space = take_space(d);
  require(space != StateSpace::generic);
  if (space == StateSpace::constant) {
    const Register address = d.source(1, b64);
    Register found;
    for (const auto& [begin, size] : d.constant_memory()) {
      const Register is_here = d.apply_scalar([](u64 a, u64 b, u64 c) { return a - b < c; }, address,
                                              d.constant(begin, true), d.constant(size, true));
      found = d.apply_scalar([](u32 a, u32 b) { return a | b; }, found, is_here);
    }
    return d.finish(found, pred);
  }
  const auto is_inside = [](u64 a, u64 window) {
    return window == 0 ? a < first_reserved_address : a - window < window_bytes;
  };
  d.finish(d.apply_scalar(is_inside, d.source(1, b64), d.constant(window_of(space), true)), pred);
}

/// Instructions that only advise the caches or the profiler.
void ignore_hint(Decoder& d) {
  d.take_prefixed("");
  d.operand(d.operand_count() - 1);
  if (d.opcode() == "createpolicy") d.finish(d.constant(0, true), b64);
}

}  // namespace

const Opcodes& memory_opcodes() {
  static const Opcodes opcodes = {
      {"ld", decode_load},           {"ldu", decode_load},          {"st", decode_store},
      {"atom", decode_atomic},       {"red", decode_atomic},        {"membar", decode_fence},
      {"fence", decode_fence},       {"cvta", convert_address},     {"isspacep", test_space},
      {"prefetch", ignore_hint},     {"prefetchu", ignore_hint},    {"applypriority", ignore_hint},
      {"createpolicy", ignore_hint}, {"discard", ignore_hint},      {"pmevent", ignore_hint},
      {"cp", decode_copy},           {"mbarrier", decode_mbarrier}, {"mapa", map_address},
      {"getctarank", map_address}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
