// The decoder's names: registers, constants, special registers and the addresses of variables.
#include <algorithm>
#include <charconv>

#include "sim/ptx/decoder.h"
#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {
namespace {

/// Each reading is later than the last by so much that a loop which waits for the clock soon ends.
void read_clock(Machine& machine, Warp& warp, const Instruction& instruction, Mask /*lanes*/) {
  constexpr u64 ticks = 10'000;
  std::fill_n(warp.values<u64>(instruction.d), warp_lanes, machine.clock += ticks);
}

}  // namespace

Register Decoder::allocate(bool is_wide) {
  const Register added{program_.register_bytes, is_wide};
  program_.register_bytes += warp_lanes * (is_wide ? 8 : 4);
  return added;
}

Register Decoder::new_register(bool is_wide) { return linked_->registers.emplace_back(allocate(is_wide)); }

Register Decoder::scratch(bool is_wide) {
  std::vector<Register>& pool = scratch_[is_wide ? 1 : 0];
  std::size_t& used = scratch_used_[is_wide ? 1 : 0];
  if (used == pool.size()) pool.push_back(allocate(is_wide));
  return pool[used++];
}

Register Decoder::carry() {
  if (!carry_) carry_ = allocate(false);
  return *carry_;
}

Register Decoder::preset(Preset::Kind kind, u64 value, u32 bytes) {
  const auto [known, is_new] = presets_.try_emplace({kind, value, bytes});
  if (is_new) {
    known->second = allocate(bytes == 8);
    program_.presets.push_back({kind, value, bytes, known->second});
  }
  return known->second;
}

Register Decoder::constant(u64 value, bool is_wide) {
  return preset(Preset::Kind::constant, is_wide ? value : static_cast<u32>(value), is_wide ? 8 : 4);
}

Decoder::Symbol Decoder::find(std::string_view name) const {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  for (u32 scope = scope_;; scope = function_->scopes[scope].parent) {
    const auto& variables = function_->scopes[scope].variables;
    constexpr std::size_t most_digits = 20;
    for (std::size_t length = name.size();
         length >= std::max<std::size_t>(digits, 1) && length + most_digits > name.size(); --length) {
      const auto found = variables.find(name.substr(0, length));
      if (found == variables.end()) continue;
      u64 number = 0;
      std::from_chars(name.data() + length, name.data() + name.size(), number);
      if (length == name.size() ? found->second.count == 0 : number < found->second.count)
        return {&found->second, number};
    }
    if (scope == 0) break;
  }
  const auto found = contents_.syntax.variables.find(name);
  return {found == contents_.syntax.variables.end() ? nullptr : &found->second, 0};
}

Register Decoder::register_of(const Symbol& symbol) {
  const Variable& variable = *symbol.first;
  if (variable.type.bits == 0 || variable.size * 8 != static_cast<std::size_t>(variable.type.bits))
    throw Unsupported("the register " + std::string(variable.name) + " is a vector, or has an unknown type");
  if (const auto known = registers_.find(symbol); known != registers_.end()) return known->second;
  return registers_[symbol] = new_register(variable.type.is_wide());
}

u32 Decoder::place_of(const Variable& variable) {
  if (const auto known = places_.find(&variable); known != places_.end()) return known->second;
  if (variable.space == StateSpace::shared) {
    if (variable.is_external) return dynamic_shared_address;
    constexpr std::size_t most_variables = 4096, most_bytes = 4 * shared_gap;
    if (program_.shared.size() == most_variables || variable.size > most_bytes)
      throw Unsupported("a kernel may have 4096 shared variables, each of at most 256 KiB");
    const std::string name = readable_name(variable.name);
    const u32 place = next_shared_ + shared_gap;
    next_shared_ = aligned_up(place + variable.size, shared_gap);
    program_.shared.push_back(
        {"shared '" + name.substr(name.rfind(':') + 1) + "'", place, static_cast<u32>(variable.size)});
    return places_[&variable] = place;
  }
  const std::size_t place = aligned_up(linked_->frame_bytes, variable.alignment);
  if (place + variable.size > most_local_bytes)
    throw Unsupported("a thread may have at most 512 KiB of local memory");
  linked_->frame_bytes = aligned_up(place + variable.size, 16);
  return places_[&variable] = place;
}

Decoder::Address Decoder::address_of(const Operand& name) {
  const Variable* variable = find(name.name).first;
  const Register zero{0, true};
  if (variable == nullptr || variable->space == StateSpace::global ||
      variable->space == StateSpace::constant) {
    const std::optional<u64> address = contents_.address_of(name.name);
    if (!address) throw Unsupported("the module does not define " + std::string(name.name));
    return {StateSpace::global, zero, *address + name.value};
  }
  if (variable->space == StateSpace::shared)
    return {StateSpace::shared, zero, place_of(*variable) + name.value};
  const auto parameter = std::ranges::find(function_->parameters, name.name);
  if (function_->is_kernel && parameter != function_->parameters.end() &&
      variable == &function_->scopes[0].variables.at(name.name))
    return {StateSpace::parameter, zero,
            kernel_.parameters[parameter - function_->parameters.begin()].offset + name.value};
  return {StateSpace::local, frame(), place_of(*variable) + name.value};
}

Decoder::Address Decoder::address(const Operand& operand, StateSpace space) {
  require(operand.kind == Operand::Kind::address && operand.items.size() == 1);
  const Operand& inside = operand.items[0];
  if (inside.kind == Operand::Kind::integer) return {space, {0, true}, inside.value};
  require(inside.kind == Operand::Kind::name);
  const Symbol symbol = find(inside.name);
  if (symbol.first == nullptr || symbol.first->space != StateSpace::registers) return address_of(inside);
  const Register base = register_of(symbol);
  read_.push_back(base.offset);
  return {space == StateSpace::parameter && !is_in_kernel() ? StateSpace::local : space, base, inside.value};
}

Register Decoder::special(std::string_view name, Type type) {
  using enum Preset::Kind;
  const std::pair<std::string_view, Preset::Kind> vectors[] = {
      {"%tid.", thread}, {"%ntid.", block_size}, {"%ctaid.", block}, {"%nctaid.", grid_size}};
  for (const auto& [prefix, kind] : vectors) {
    if (name.size() == prefix.size() + 1 && name.starts_with(prefix) && name.back() >= 'x' &&
        name.back() <= 'z')
      return preset(kind, name.back() - 'x');
  }
  if (name == "%laneid") return preset(lane);
  if (name == "%warpid") return preset(warp);
  if (name == "%envreg1" || name == "%envreg2") return preset(grid_workspace, name.back() == '1' ? 32 : 0);
  if (name == "%dynamic_smem_size") return preset(dynamic_shared_bytes);
  const std::pair<std::string_view, u64> numbers[] = {
      {"WARP_SZ", warp_lanes}, {"%nwarpid", 64}, {"%nsmid", multiprocessors}, {"%gridid", 1}};
  for (const auto& [known, value] : numbers) {
    if (name == known) return this->constant(value, type.is_wide());
  }
  if (name == "%smid") return apply_scalar([](u32 x) { return x % multiprocessors; }, preset(block));
  // The bits stand for the lanes below this one, this one, and those above.
  const std::pair<std::string_view, u32> masks[] = {{"%lanemask_lt", 1},
                                                    {"%lanemask_eq", 2},
                                                    {"%lanemask_le", 3},
                                                    {"%lanemask_gt", 4},
                                                    {"%lanemask_ge", 6}};
  for (const auto& [known, parts] : masks) {
    if (name != known) continue;
    const auto mask = [](u32 own_lane, Mode wanted) {
      const u32 own = 1U << own_lane % warp_lanes;
      return ((wanted.value & 1) != 0 ? own - 1 : 0) | ((wanted.value & 2) != 0 ? own : 0) |
             ((wanted.value & 4) != 0 ? ~(own - 1) << 1 : 0);
    };
    return apply_scalar(mask, preset(lane), {}, {}, parts);
  }
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer" || name == "%globaltimer_lo") {
    const Register time = scratch(true);
    emit({.kind = Instruction::Kind::effect, .d = time.offset, .effect = read_clock});
    return time;
  }
  throw Unsupported("there is no register " + std::string(name));
}

Register Decoder::source(const Operand& operand, Type type) {
  // Inline assembly often puts a single operand in braces.
  if (operand.kind == Operand::Kind::list && operand.items.size() == 1) return source(operand.items[0], type);
  require(operand.kind != Operand::Kind::list && operand.kind != Operand::Kind::address);
  if (program_.register_bytes > most_register_bytes)
    throw Unsupported("a warp's registers may have at most 16 MiB");
  if (operand.kind != Operand::Kind::name) return constant(operand.bits_as(type), type.is_wide());
  const Symbol symbol = find(operand.name);
  Register value;
  if (symbol.first != nullptr && symbol.first->space == StateSpace::registers) {
    require(operand.value == 0);
    value = register_of(symbol);
    read_.push_back(value.offset);
  } else if (symbol.first == nullptr && !contents_.address_of(operand.name)) {
    value = special(operand.name, type);
  } else if (const Address place = address_of(operand); place.base.offset == 0) {
    value = constant(place.offset, type.is_wide());
  } else {
    value = apply_scalar([](u64 a, u64 b) { return a + b; }, place.base, constant(place.offset, true));
  }
  if (type.is_wide() && !value.is_wide)
    throw Unsupported("an operand is narrower than the instruction's type");
  if (operand.is_negated) return apply([](u32 a) { return a ^ 1; }, value);
  return type.is_wide() ? value : narrowed(value);
}

Register Decoder::destination(const Operand& operand, Type type) {
  if (operand.kind == Operand::Kind::list && operand.items.size() == 1)
    return destination(operand.items[0], type);
  require(operand.kind == Operand::Kind::name);
  if (program_.register_bytes > most_register_bytes)
    throw Unsupported("a warp's registers may have at most 16 MiB");
  if (operand.name == "_") return new_register(type.is_wide());
  const Symbol symbol = find(operand.name);
  if (symbol.first == nullptr || symbol.first->space != StateSpace::registers)
    throw Unsupported("there is no register " + std::string(operand.name));
  const Register target = register_of(symbol);
  if (type.is_wide() && !target.is_wide)
    throw Unsupported("an operand is narrower than the instruction's type");
  written_.push_back(target.offset);
  return target;
}

CallValue Decoder::call_value(const Operand& operand) {
  if (operand.kind != Operand::Kind::name) return {true, source(operand, b64).offset, 8};
  const Symbol symbol = find(operand.name);
  if (symbol.first == nullptr) throw Unsupported("there is no parameter " + std::string(operand.name));
  if (symbol.first->space == StateSpace::registers) {
    const Register value = register_of(symbol);
    return {true, value.offset, value.is_wide ? 8U : 4U};
  }
  require(symbol.first->space == StateSpace::parameter);
  return {false, place_of(*symbol.first), static_cast<u32>(symbol.first->size)};
}

Register Decoder::narrowed(Register value) {
  return value.is_wide ? apply([](u64 a) { return static_cast<u32>(a); }, value) : value;
}

Register Decoder::widened(Register value, bool is_signed) {
  if (value.is_wide) return value;
  return is_signed ? apply([](i32 a) { return i64{a}; }, value) : apply([](u32 a) { return u64{a}; }, value);
}

Register Decoder::extended(Register value, Type type) {
  if (type.bits >= 32) return value;
  const u32 spare = 32 - type.bits;
  if (type.is_signed())
    return apply([](u32 a, Mode n) { return static_cast<i32>(a << n.value) >> n.value; }, value, {}, {},
                 spare);
  return apply([](u32 a, Mode n) { return a << n.value >> n.value; }, value, {}, {}, spare);
}

}  // namespace crossref::sim::ptx
