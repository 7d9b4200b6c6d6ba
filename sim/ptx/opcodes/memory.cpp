// Loads, stores, atomics and fences, and conversions between address spaces.
#include <algorithm>

#include "sim/ptx/decoder.h"
#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {
namespace {

StateSpace take_space(Decoder& d) {
  using enum StateSpace;
  constexpr StateSpace spaces[] = {generic,  global,    shared,    shared,   local,
                                   constant, parameter, parameter, parameter};
  return spaces[1 + d.take_one_of({"global", "shared", "shared::cta", "local", "const", "param",
                                   "param::entry", "param::func"})];
}

/// The two devices have no way to run side by side, so the system's scope is the device's.
std::optional<Scope> take_scope(Decoder& d) {
  const int scope = d.take_one_of({"cta", "gpu", "gl", "sys"});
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

void emit_access(Decoder& d, Effect effect, const Decoder::Address& address, MemoryAccess access,
                 const Site& site, Register b = {}, Register c = {}) {
  access.space = address.space;
  access.has_wide_address = address.base.is_wide;
  access.offset = address.offset;
  d.emit({.kind = Instruction::Kind::effect,
          .a = address.base.offset,
          .b = b.offset,
          .c = c.offset,
          .mode = d.add_access(access, site),
          .effect = effect});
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
  if (!is_parameter) emit_access(d, run_load, address, access, site);
  for (const auto& [operand, loaded] : unfinished)
    d.assign(*operand, type.is_signed() ? d.extended(loaded, type) : loaded, type);
}

void decode_store(Decoder& d) {
  auto [address, type, values, access, site] = take_transfer(d, 0, 1);
  for (u32 i = 0; i < access.elements; ++i) access.values[i] = d.source(values[i], type).offset;
  emit_access(d, run_store, address, access, site);
}

using Update = u64 (*)(u64 old, u64 b, u64 c);

template <class T>
Update extreme_update(bool is_least) {
  if (is_least)
    return [](u64 old, u64 b, u64) -> u64 { return std::min(static_cast<T>(old), static_cast<T>(b)); };
  return [](u64 old, u64 b, u64) -> u64 { return std::max(static_cast<T>(old), static_cast<T>(b)); };
}

float single(u64 bits) { return std::bit_cast<float>(static_cast<u32>(bits)); }

template <float (*from)(u32), u32 (*to)(float)>
u64 add_halves(u64 old, u64 b, u64 /*c*/) {
  const auto half = [&](int shift) {
    return to(from(old >> shift & 0xffff) + from(b >> shift & 0xffff)) << shift;
  };
  return half(0) | half(16);
}

void take_float_update(Decoder& d, Type type, MemoryAccess& access) {
  require(d.take("add") && d.take("noftz") == type.is_half());
  if (type == f64) {
    access.update = [](u64 old, u64 b, u64) {
      return std::bit_cast<u64>(std::bit_cast<double>(old) + std::bit_cast<double>(b));
    };
  } else if (type == f32) {
    access.update = [](u64 old, u64 b, u64) -> u64 {
      return std::bit_cast<u32>(canonical(single(old) + single(b)));
    };
    access.update_global = [](u64 old, u64 b, u64) -> u64 {
      return std::bit_cast<u32>(canonical(flushed(flushed(single(old)) + flushed(single(b)))));
    };
  } else {
    access.update = type.kind == Type::Kind::bfloat ? add_halves<from_bfloat16, to_bfloat16>
                                                    : add_halves<from_float16, to_float16>;
  }
}

Update take_integer_update(Decoder& d, Type type) {
  if (const int extreme = d.take_one_of({"min", "max"}); extreme >= 0) {
    require(type.bits >= 32);
    return !type.is_signed() ? extreme_update<u64>(extreme == 0)
           : type.is_wide()  ? extreme_update<i64>(extreme == 0)
                             : extreme_update<i32>(extreme == 0);
  }
  constexpr Update updates[] = {[](u64 old, u64 b, u64) { return old + b; },
                                [](u64 old, u64 b, u64) { return old & b; },
                                [](u64 old, u64 b, u64) { return old | b; },
                                [](u64 old, u64 b, u64) { return old ^ b; },
                                [](u64 old, u64 b, u64) { return old >= b ? 0 : old + 1; },
                                [](u64 old, u64 b, u64) { return old == 0 || old > b ? b : old - 1; }};
  const int found = d.take_one_of({"add", "and", "or", "xor", "inc", "dec"});
  require(found >= 0);
  return updates[found];
}

/// atom and red.
void decode_atomic(Decoder& d) {
  const std::size_t first = d.opcode() == "atom" ? 1 : 0;
  const Decoder::Address address = d.address(d.operand(first), take_space(d));
  const Type type = d.take_type();
  require(type != pred);
  MemoryAccess access{.element_bytes = static_cast<u32>(type.bits / 8),
                      .elements = 1,
                      .order = take_order(d).value_or(Order{}),
                      .swaps = d.take("cas"),
                      .exchanges = d.take("exch")};
  if (access.swaps) {
    access.update = [](u64 old, u64 b, u64 c) { return old == b ? c : old; };
    d.note_swapped(d.operand(first + 1));
  } else if (access.exchanges) {
    access.update = [](u64, u64 b, u64) { return b; };
  } else if (type.is_float()) {
    take_float_update(d, type, access);
  } else {
    access.update = take_integer_update(d, type);
  }
  drop_cache_hints(d, first + 2);
  const Register b = d.source(first + 1, type), c = access.swaps ? d.source(first + 2, type) : Register{};
  const Register old = first == 1 ? d.destination(d.operand(0), type) : d.scratch(type.is_wide());
  require(old.is_wide == type.is_wide());
  access.values[0] = old.offset;
  emit_access(d, run_atomic, address, access,
              {.scope = take_scope(d).value_or(Scope::device), .updates = true}, b, c);
}

void run_fence(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const Order order{(instruction.mode & 1) != 0, (instruction.mode & 2) != 0};
  each_lane(lanes, [&](int lane) {
    machine.checker.order.fence(warp.thread(lane), static_cast<Scope>(instruction.mode >> 2), order);
  });
}

/// membar and fence.
void decode_fence(Decoder& d) {
  // No two addresses reach the same memory.
  if (d.take("proxy")) return require(d.take("alias"));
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

void test_space(Decoder& d) {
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
      {"ld", decode_load},           {"ldu", decode_load},       {"st", decode_store},
      {"atom", decode_atomic},       {"red", decode_atomic},     {"membar", decode_fence},
      {"fence", decode_fence},       {"cvta", convert_address},  {"isspacep", test_space},
      {"prefetch", ignore_hint},     {"prefetchu", ignore_hint}, {"applypriority", ignore_hint},
      {"createpolicy", ignore_hint}, {"discard", ignore_hint},   {"pmevent", ignore_hint}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
