// The decoder's passes over functions and statements. operands.cpp has its names and registers.
#include "sim/ptx/decoder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {
namespace {

/// A thread's stack, if its calls can be recursive.
constexpr std::size_t recursion_bytes = std::size_t{16} << 10;

void refuse_at_run_time(Machine& machine, Warp& /*warp*/, const Instruction& instruction, Mask /*lanes*/) {
  machine.halt(Ending::unsupported, instruction, machine.program.refusals[instruction.mode]);
}

/// What users know a family of instructions as, if the engine lacks it.
std::string family_of(const Statement& statement) {
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, statement.opcode) > 0;
  };
  if (is({"tex", "tld4", "txq", "suld", "sust", "sured", "suq", "istypep"}))
    return "it is for textures and surfaces";
  return "";
}

}  // namespace

Program Decoder::decode(std::size_t kernel_number) {
  program_.kernel = kernel_number;
  const std::vector<Function>& functions = contents_.syntax.functions;
  has_products_ = std::ranges::any_of(functions, [&](const Function& function) {
    return (!function.is_kernel || &function == &functions[kernel_number]) &&
           std::ranges::count(function.statements, "wgmma", &Statement::opcode) > 0;
  });
  allocate(true);
  link(kernel_number);
  for (; !undecoded_.empty(); undecoded_.pop_front()) decode_function(undecoded_.front());
  std::size_t local_bytes = program_.calls.empty() ? 0 : recursion_bytes;
  for (const auto& [number, function] : program_.functions) local_bytes += function.frame_bytes;
  program_.local_bytes = std::min(local_bytes, most_local_bytes);
  mark_sites();
  mark_watches();
  return std::move(program_);
}

void Decoder::link(std::size_t number) {
  if (contents_.syntax.functions[number].has_body && program_.functions.try_emplace(number).second)
    undecoded_.push_back(number);
}

void Decoder::decode_function(std::size_t number) {
  function_ = &contents_.syntax.functions[number];
  linked_ = &program_.functions[number];
  linked_->entry = program_.code.size();
  linked_->frame = function_->is_kernel ? Register{0, true} : new_register(true);
  const std::size_t first_table = program_.branch_tables.size();
  std::vector<u32> starts;
  static const Statement implied_return{.opcode = "ret"};
  for (const Statement& statement : function_->statements) {
    starts.push_back(program_.code.size());
    decode_statement(statement);
  }
  starts.push_back(program_.code.size());
  decode_statement(implied_return);

  for (std::size_t i = linked_->entry; i < program_.code.size(); ++i) {
    if (program_.code[i].kind == Instruction::Kind::branch)
      program_.code[i].mode = starts[program_.code[i].mode];
  }
  for (std::size_t i = first_table; i < program_.branch_tables.size(); ++i) {
    for (u32& target : program_.branch_tables[i]) target = starts[target];
  }
  if (function_->is_kernel) return;
  try {
    for (const std::string_view name : function_->parameters)
      linked_->parameters.push_back(call_value({.name = name}));
    for (const std::string_view name : function_->results)
      linked_->results.push_back(call_value({.name = name}));
  } catch (const Unsupported&) {
    // A call of it is then refused, as one of a function that the module lacks.
    program_.functions.at(number).entry = 0;
  }
}

void Decoder::decode_statement(const Statement& statement) {
  statement_ = &statement;
  scope_ = statement.scope;
  modifiers_ = statement.modifiers;
  operands_used_ = 0;
  first_instruction_ = program_.code.size();
  scratch_used_ = {};
  guard_ = {};
  try {
    if (statement.guard) {
      const Register given = destination({.name = statement.guard->name}, pred);
      // The first of several results may replace the guard.
      const bool is_replaced =
          !statement.operands.empty() &&
          std::ranges::count(statement.operands[0].items, statement.guard->name, &Operand::name) > 0;
      const Register kept = is_replaced ? new_register(false) : given;
      if (is_replaced) copy(kept, given);
      first_instruction_ = program_.code.size();
      guard_ = kept;
    }
    read_.clear();
    written_.clear();

    const Opcodes* families[] = {
        &memory_opcodes(),           &control_opcodes(),
        &selection_opcodes(),        &video_opcodes(),
        &tensor_opcodes(),           &tensor_map_opcodes(),
        &dependent_launch_opcodes(), has_float_type() ? &float_opcodes() : &integer_opcodes()};
    const auto* const* family =
        std::ranges::find_if(families, [&](const Opcodes* f) { return f->contains(opcode()); });
    if (family == std::end(families)) throw Unsupported(family_of(statement));
    (*family)->at(opcode())(*this);
    require(modifiers_.empty() && operands_used_ == operand_count());

    note_dataflow();
    if (has_products_ && opcode() != "wgmma" && program_.code.size() > first_instruction_)
      statement_registers_.push_back({program_.code.size() - 1, {read_, written_, opcode() == "mov"}});
  } catch (const Unsupported& error) {
    refuse(error.what());
  }
}

void Decoder::refuse(const std::string& why) {
  std::string name(opcode());
  for (const std::string_view modifier : statement_->modifiers) (name += '.') += modifier;
  program_.code.resize(first_instruction_);
  program_.dataflow.accesses.resize(program_.sites.size());
  program_.refusals.push_back("the instruction " + name + " cannot be simulated" +
                              (why.empty() ? "" : ": " + why));
  emit({.kind = Instruction::Kind::effect,
        .mode = static_cast<u32>(program_.refusals.size() - 1),
        .effect = refuse_at_run_time});
}

void Decoder::note_dataflow() {
  Dataflow& flow = program_.dataflow;
  flow.read.insert(flow.read.end(), read_.begin(), read_.end());
  if (guard_.offset != 0) flow.guards.push_back(guard_.offset);
  if (opcode() == "brx") flow.guards.insert(flow.guards.end(), read_.begin(), read_.end());
  if (flow.accesses.size() < program_.sites.size()) {
    return flow.accesses.resize(program_.sites.size(),
                                {read_, written_, written_.empty() || program_.sites.back().updates});
  }
  for (const u32 result : written_) {
    for (const u32 input : read_) flow.computed_from.emplace(result, input);
  }
}

void Decoder::mark_sites() {
  const Dataflow& flow = program_.dataflow;
  const std::set<u32> compared = flow.with_inputs(flow.compared, false),
                      swapped = flow.with_inputs(flow.swapped, false),
                      used(flow.read.begin(), flow.read.end());
  for (std::size_t number = 0; number < flow.accesses.size(); ++number) {
    Site& site = program_.sites[number];
    site.address = &program_.code[site_instructions_[number]];
    for (const u32 result : flow.accesses[number].results) {
      site.steers |= site.scope != Scope::none && (site.is_volatile ? compared : used).contains(result);
      site.peeks |= swapped.contains(result);
    }
  }
  for (const Instruction& instruction : program_.code) {
    if (is_memory_access(instruction))
      program_.sites[program_.accesses[instruction.mode].site].address = &instruction;
  }
}

void Decoder::mark_watches() {
  std::set<u32> held;
  for (const RegisterList& product : program_.register_lists) {
    held.insert(product.read.begin(), product.read.end());
    held.insert(product.written.begin(), product.written.end());
  }
  const auto has_held = [&](const std::vector<u32>& registers) {
    return std::ranges::any_of(registers, [&](u32 each) { return held.contains(each); });
  };
  for (std::size_t count = 0; std::exchange(count, held.size()) != held.size();) {
    for (const auto& [instruction, registers] : statement_registers_) {
      if (registers.is_move && has_held(registers.read))
        held.insert(registers.written.begin(), registers.written.end());
      if (registers.is_move && has_held(registers.written))
        held.insert(registers.read.begin(), registers.read.end());
    }
  }
  for (auto& [instruction, registers] : statement_registers_) {
    if (has_held(registers.read) || has_held(registers.written))
      program_.code[instruction].watch = hold_registers(std::move(registers));
  }
}

u32 Decoder::hold_registers(RegisterList registers) {
  program_.register_lists.push_back(std::move(registers));
  return program_.register_lists.size() - 1;
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::take_one_of(std::initializer_list<std::string_view> modifiers) {
  const auto* found =
      std::ranges::find_if(modifiers, [&](std::string_view modifier) { return take(modifier); });
  return found == modifiers.end() ? -1 : static_cast<int>(found - modifiers.begin());
}

bool Decoder::take_prefixed(std::string_view prefix) {
  return std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); }) >
         0;
}

Type Decoder::take_type() {
  const auto found =
      std::ranges::find_if(modifiers_, [](std::string_view word) { return type_named(word).has_value(); });
  require(found != modifiers_.end());
  const Type type = *type_named(*found);
  modifiers_.erase(found);
  return type;
}

bool Decoder::has_float_type() const {
  return std::ranges::any_of(modifiers_,
                             [](std::string_view word) { return type_named(word).value_or(b32).is_float(); });
}

std::optional<Rounding> Decoder::take_rounding() {
  const int found = take_one_of({"rn", "rz", "rm", "rp"});
  return found < 0 ? std::nullopt : std::optional(static_cast<Rounding>(found));
}

const Operand& Decoder::operand(std::size_t index) {
  if (index >= operand_count()) throw Unsupported("it has too few operands");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_->operands[index];
}

void Decoder::emit(Instruction instruction) {
  instruction.guard = guard_.offset;
  instruction.is_negated = guard_.offset != 0 && statement_->guard->is_negated;
  instruction.statement = statement_;
  program_.code.push_back(instruction);
}

Register Decoder::compute(Compute function, bool is_wide, Register a, Register b, Register c, u32 mode) {
  const Register result = scratch(is_wide);
  program_.code.push_back({.is_wide = is_wide,
                           .is_scratch = true,
                           .d = result.offset,
                           .a = a.offset,
                           .b = b.offset,
                           .c = c.offset,
                           .mode = mode,
                           .compute = function,
                           .statement = statement_});
  return result;
}

void Decoder::copy(Register to, Register from) {
  emit({.is_wide = to.is_wide,
        .d = to.offset,
        .a = from.offset,
        .compute = to.is_wide ? vectorized([](u64 a) { return a; }) : vectorized([](u32 a) { return a; })});
}

void Decoder::assign(const Operand& operand, Register value, Type type) {
  const Register target = destination(operand, type);
  copy(target, target.is_wide && !value.is_wide ? widened(value, type.is_signed()) : value);
}

void Decoder::finish(Register value, Type type) {
  assign(operand(0), value, type);
  // The instruction that computed the value can write the destination itself.
  if (program_.code.size() < first_instruction_ + 2) return;
  const Instruction move = program_.code.back();
  Instruction& last = program_.code[program_.code.size() - 2];
  if (!last.is_scratch || last.d != move.a || last.is_wide != move.is_wide) return;
  last.is_scratch = false;
  last.d = move.d;
  last.guard = move.guard;
  last.is_negated = move.is_negated;
  program_.code.pop_back();
}

u32 Decoder::add_access(MemoryAccess access, const Site& site) {
  if (program_.sites.size() > std::numeric_limits<std::uint16_t>::max())
    throw Unsupported("a kernel may have at most 65536 memory instructions");
  access.site = program_.sites.size();
  program_.sites.push_back(site);
  site_instructions_.push_back(first_instruction_);
  program_.accesses.push_back(access);
  return program_.accesses.size() - 1;
}

void Decoder::emit_access(Effect effect, const Address& address, MemoryAccess access, const Site& site,
                          Register b, Register c) {
  access.space = address.space;
  access.has_wide_address = address.base.is_wide;
  access.offset = address.offset;
  emit({.kind = Instruction::Kind::effect,
        .a = address.base.offset,
        .b = b.offset,
        .c = c.offset,
        .mode = add_access(access, site),
        .effect = effect});
}

void Decoder::note_use(const Operand& value, std::vector<u32>& uses) {
  if (const auto known = registers_.find(find(value.name)); known != registers_.end())
    uses.push_back(known->second.offset);
}

u32 Decoder::label(std::string_view name) {
  for (u32 scope = scope_;; scope = function_->scopes[scope].parent) {
    const auto& labels = function_->scopes[scope].labels;
    if (const auto found = labels.find(name); found != labels.end()) return found->second;
    if (scope == 0) throw Unsupported("there is no label " + std::string(name));
  }
}

u32 Decoder::add_branch_table(std::string_view name) {
  for (u32 scope = scope_;; scope = function_->scopes[scope].parent) {
    const auto& lists = function_->scopes[scope].branch_targets;
    if (const auto found = lists.find(name); found != lists.end()) {
      std::vector<u32> table;
      for (const std::string_view target : found->second) table.push_back(label(target));
      program_.branch_tables.push_back(table);
      return program_.branch_tables.size() - 1;
    }
    if (scope == 0) throw Unsupported("there is no list of targets " + std::string(name));
  }
}

u32 Decoder::add_call(Call call) {
  program_.calls.push_back(std::move(call));
  return program_.calls.size() - 1;
}

const Function* Decoder::callee(const Operand& operand) {
  const Syntax& syntax = contents_.syntax;
  if (const auto found = syntax.function_numbers.find(operand.name); found != syntax.function_numbers.end()) {
    require(!syntax.functions[found->second].is_kernel);
    link(found->second);
    return &syntax.functions[found->second];
  }
  // Another kernel may have stored the pointer, so it can be to any function of the module.
  for (std::size_t number = 0; !has_indirect_calls_ && number < syntax.functions.size(); ++number) {
    if (!syntax.functions[number].is_kernel) link(number);
  }
  has_indirect_calls_ = true;
  return nullptr;
}

}  // namespace crossref::sim::ptx
