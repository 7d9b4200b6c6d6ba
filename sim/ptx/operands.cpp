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

void read_shared_size(Machine& machine, Warp& warp, const Instruction& instruction, Mask /*lanes*/) {
  constexpr std::size_t unit = 128;
  const std::size_t bytes = machine.launch.kernel->static_shared_bytes + machine.launch.dynamic_shared;
  std::fill_n(warp.values<u32>(instruction.d), warp_lanes, aligned_up(bytes, unit) + instruction.mode);
}

constexpr std::string_view axes = "xyzw";

std::size_t lanes_of(const Variable& variable) { return variable.size * 8 / std::max(variable.type.bits, 1); }

/// The special registers that are vectors.
std::optional<Preset::Kind> place_named(std::string_view name) {
  if (name == "%tid") return Preset::Kind::thread;
  if (name == "%ntid") return Preset::Kind::block_size;
  if (name == "%ctaid") return Preset::Kind::block;
  if (name == "%cluster_ctaid") return Preset::Kind::block_in_cluster;
  if (name == "%cluster_nctaid") return Preset::Kind::cluster_size;
  if (name == "%nclusterid") return Preset::Kind::clusters;
  return name == "%nctaid" ? std::optional(Preset::Kind::grid_size) : std::nullopt;
}

void require_room(const Program& program) {
  if (program.register_bytes > most_register_bytes)
    throw Unsupported("a warp's registers may have at most 16 MiB");
}

/// Whether it is `prefix`, a number below `count`, and `ending`.
bool is_numbered(std::string_view name, std::string_view prefix, int count, std::string_view ending = "") {
  for (int number = 0; number < count && name.starts_with(prefix); ++number) {
    if (name.substr(prefix.size()) == std::to_string(number) + std::string(ending)) return true;
  }
  return false;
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
  if (!carry_) carry_ = new_register(false);
  read_.push_back(carry_->offset);
  written_.push_back(carry_->offset);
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

Register Decoder::register_of(const Symbol& symbol, std::string_view selector) {
  const Variable& variable = *symbol.first;
  const std::size_t lanes = lanes_of(variable);
  const std::size_t lane =
      selector.size() == 1 ? std::min(axes.find(selector), std::string_view("rgba").find(selector)) : 0;
  if (lanes == 0 || lanes > axes.size() || lane >= lanes || selector.size() != (lanes == 1 ? 0 : 1))
    throw Unsupported("the register " + std::string(variable.name) + " has a type that it cannot take");
  const Symbol element{&variable, symbol.second * lanes + lane};
  if (const auto known = registers_.find(element); known != registers_.end()) return known->second;
  require_room(program_);
  Register& added = linked_->registers.emplace_back(allocate(variable.type.is_wide()));
  added.is_short = variable.type.bits <= 16;
  return registers_[element] = added;
}

std::vector<Operand> Decoder::elements(const Operand& operand) const {
  if (operand.kind == Operand::Kind::list) return operand.items;
  const Variable* variable = find(operand.name).first;
  const bool is_register = variable != nullptr && variable->space == StateSpace::registers;
  const std::size_t lanes = is_register ? lanes_of(*variable) : place_named(operand.name) ? axes.size() : 1;
  if (lanes < 2 || lanes > axes.size() || !operand.selector.empty()) return {operand};
  std::vector<Operand> parts(lanes, operand);
  for (std::size_t lane = 0; lane < lanes; ++lane) parts[lane].selector = axes.substr(lane, 1);
  return parts;
}

std::vector<std::pair<u64, u64>> Decoder::constant_memory() const {
  std::vector<std::pair<u64, u64>> ranges;
  for (const auto& [name, allocation] : contents_.variables) {
    if (contents_.syntax.variables.at(name).space == StateSpace::constant)
      ranges.emplace_back(allocation->address, allocation->size);
  }
  return ranges;
}

u32 Decoder::place_of(const Variable& variable) {
  if (const auto known = places_.find(&variable); known != places_.end()) return known->second;
  if (variable.count != 0) throw Unsupported("only registers can be declared as a range, as in %r<8>");
  if (variable.space == StateSpace::shared) {
    if (variable.is_external) return dynamic_shared_address;
    constexpr std::size_t most_variables = 4096;
    if (program_.shared.size() == most_variables || variable.size > most_shared_variable_bytes)
      throw Unsupported("a kernel may have 4096 shared variables, each of at most 256 KiB");
    const std::string name = readable_name(variable.name);
    u32 place = next_shared_ + shared_gap;
    if (has_products_) {
      // A matrix descriptor reaches only 256 KiB, so the variables lie downwards from there, with small gaps.
      constexpr u32 gap = 128, swizzle_period = 1024;
      const u32 alignment =
          std::max<u32>(variable.alignment, variable.size >= swizzle_period ? swizzle_period : gap);
      if (variable.size + gap + alignment > next_shared_)
        throw Unsupported("its shared variables are too large");
      next_shared_ = place = (next_shared_ - gap - variable.size) / alignment * alignment;
    } else {
      next_shared_ = aligned_up(place + variable.size, shared_gap);
    }
    program_.shared.push_back(
        {"shared '" + name.substr(name.rfind(':') + 1) + "'", place, static_cast<u32>(variable.size)});
    return places_[&variable] = place;
  }
  const std::size_t place = aligned_up(linked_->frame_bytes, variable.alignment);
  if (place + variable.size > most_local_bytes)
    throw Unsupported("a thread may have at most 512 KiB of local memory");
  linked_->frame_bytes = aligned_up(place + variable.size, 16);
  linked_->frame_alignment = std::max<u32>(linked_->frame_alignment, variable.alignment);
  return places_[&variable] = place;
}

Decoder::Address Decoder::address_of(const Operand& name) {
  const Variable* variable = find(name.name).first;
  if (name.is_element) {
    require(variable != nullptr);
    return address_of({.name = name.name, .value = name.value * variable->type.bits / 8});
  }
  require(name.selector.empty() && !name.has_minus);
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
  require(operand.is_element || (operand.kind == Operand::Kind::address && operand.items.size() == 1));
  const Operand& inside = operand.is_element ? operand : operand.items[0];
  if (inside.kind == Operand::Kind::integer) return {space, {0, true}, inside.value};
  require(inside.kind == Operand::Kind::name);
  const Symbol symbol = find(inside.name);
  if (symbol.first == nullptr || symbol.first->space != StateSpace::registers) return address_of(inside);
  require(!inside.is_element && !inside.has_minus);
  const Register base = register_of(symbol, inside.selector);
  read_.push_back(base.offset);
  return {space == StateSpace::parameter && !is_in_kernel() ? StateSpace::local : space, base, inside.value};
}

Register Decoder::generic_address(const Operand& operand, StateSpace space) {
  const Address place = address(operand, space);
  if (place.base.is_wide)
    return apply([](u64 a, u64 b) { return a + b; }, place.base,
                 constant(window_of(place.space) + place.offset, true));
  return apply([](u32 a, u64 window, Mode offset) { return window + static_cast<i32>(a + offset.value); },
               place.base, constant(window_of(place.space), true), {}, place.offset);
}

bool Decoder::is_predicate(const Operand& operand) const {
  const Variable* variable = find(operand.name).first;
  return variable != nullptr && variable->type == pred;
}

Register Decoder::special(const Operand& operand, Type type) {
  using enum Preset::Kind;
  const std::string_view name = operand.name, selector = operand.selector;
  require(operand.value == 0 && !operand.is_element);
  if (const std::optional<Preset::Kind> kind = place_named(name)) {
    require(selector.size() == 1 && axes.find(selector) < axes.size());
    return selector == "w" ? Register{} : preset(*kind, axes.find(selector));
  }
  if (name == "%clusterid") {
    const std::size_t axis = axes.find(selector);
    require(selector.size() == 1 && axis < axes.size());
    return selector == "w" ? Register{}
                           : apply_scalar([](u32 a, u32 b) { return a / b; }, preset(block, axis),
                                          preset(cluster_size, axis));
  }
  require(selector.empty());
  const u32 multiprocessors = architecture().multiprocessors;
  if (name == "%cluster_ctarank") return preset(rank);
  if (name == "%cluster_nctarank") return preset(ranks);
  if (name == "%is_explicit_cluster") return apply_scalar([](u32 count) { return count > 1; }, preset(ranks));
  if (name == "%laneid") return preset(lane);
  if (name == "%warpid") return preset(warp);
  if (name == "%envreg1" || name == "%envreg2") return preset(grid_workspace, name.back() == '1' ? 32 : 0);
  if (name == "%dynamic_smem_size") return preset(dynamic_shared_bytes);
  const std::pair<std::string_view, u64> numbers[] = {
      {"%nwarpid", architecture().most_resident_threads / warp_lanes},
      {"%nsmid", multiprocessors},
      {"%gridid", 1}};
  for (const auto& [known, value] : numbers) {
    if (name == known) return this->constant(value, type.is_wide());
  }
  // The ISA leaves the values of these to the driver and the profiler.
  if (is_numbered(name, "%envreg", 32) || is_numbered(name, "%pm", 8) || is_numbered(name, "%pm", 8, "_64"))
    return this->constant(0, type.is_wide());
  if (name == "%total_smem_size" || name == "%aggr_smem_size") {
    // The driver reserves the bytes below the dynamic memory.
    const u32 reserved = name == "%aggr_smem_size" ? dynamic_shared_address : 0;
    const Register bytes = scratch(false);
    emit(
        {.kind = Instruction::Kind::effect, .d = bytes.offset, .mode = reserved, .effect = read_shared_size});
    return bytes;
  }
  if (name == "%smid")
    return apply_scalar([](u32 x, Mode count) { return x % count.value; }, preset(block), {}, {},
                        multiprocessors);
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
  const bool is_high = name == "%clock_hi" || name == "%globaltimer_hi";
  if (is_high || name == "%clock" || name == "%clock64" || name == "%globaltimer" ||
      name == "%globaltimer_lo") {
    const Register time = scratch(true);
    emit({.kind = Instruction::Kind::effect, .d = time.offset, .effect = read_clock});
    return is_high ? apply_scalar([](u64 ticks) { return ticks >> 32; }, time) : time;
  }
  throw Unsupported("there is no register " + std::string(name));
}

Register Decoder::source(const Operand& operand, Type type) {
  // Inline assembly often puts a single operand in braces.
  if (operand.kind == Operand::Kind::list && operand.items.size() == 1) return source(operand.items[0], type);
  require(operand.kind != Operand::Kind::list && operand.kind != Operand::Kind::address &&
          !operand.has_minus);
  require(!operand.is_negated || type == pred);
  require_room(program_);
  if (operand.kind != Operand::Kind::name) return constant(operand.bits_as(type), type.is_wide());
  const Symbol symbol = find(operand.name);
  Register value;
  if (symbol.first != nullptr && symbol.first->space == StateSpace::registers) {
    require(operand.value == 0 && !operand.is_element);
    value = register_of(symbol, operand.selector);
    read_.push_back(value.offset);
  } else if (symbol.first == nullptr && !contents_.address_of(operand.name)) {
    value = special(operand, type);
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
  require(operand.kind == Operand::Kind::name && operand.value == 0 && !operand.is_negated &&
          !operand.has_minus);
  require_room(program_);
  if (operand.name == "_") return new_register(type.is_wide());
  const Symbol symbol = find(operand.name);
  if (symbol.first == nullptr || symbol.first->space != StateSpace::registers)
    throw Unsupported("there is no register " + std::string(operand.name));
  const Register target = register_of(symbol, operand.selector);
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
    const Register value = register_of(symbol, operand.selector);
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
