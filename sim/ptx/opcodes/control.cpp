// Branches, calls, barriers, and the operations that the lanes of a warp do together.
#include "sim/ptx/async/barriers.h"
#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

using Step = Instruction::Kind;

void decode_branch(Decoder& d) {
  d.take("uni");
  if (d.opcode() == "bra") return d.emit({.kind = Step::branch, .mode = d.label(d.operand(0).name)});
  require(d.take("idx"));
  d.note_compared(d.operand(0));
  d.emit({.kind = Step::branch_table,
          .a = d.source(0, b32).offset,
          .mode = d.add_branch_table(d.operand(1).name)});
}

void decode_return(Decoder& d) {
  d.take("uni");
  d.emit({.kind = d.opcode() == "exit" || d.is_in_kernel() ? Step::exit : Step::ret});
}

void decode_call(Decoder& d) {
  d.take("uni");
  std::size_t next = 0;
  const auto take_values = [&](const Function* receiver) {
    std::vector<CallValue> values;
    if (next == d.operand_count() || d.operand(next).kind != Operand::Kind::list) return values;
    for (const Operand& item : d.operand(next++).items) {
      if (item.kind != Operand::Kind::real) {
        values.push_back(d.call_value(item));
        continue;
      }
      // A constant such as 1.5 takes its precision from the parameter.
      require(receiver != nullptr && values.size() < receiver->parameters.size());
      const bool is_wide = receiver->scopes[0].variables.at(receiver->parameters[values.size()]).size == 8;
      values.push_back({true, d.source(item, is_wide ? f64 : f32).offset, is_wide ? 8U : 4U});
    }
    return values;
  };
  Call call{.results = take_values(nullptr)};
  const Operand& target = d.operand(next++);
  const Function* callee = d.callee(target);
  call.arguments = take_values(callee);
  // An indirect call ends with its prototype.
  if (callee == nullptr) d.operand(next);
  if (callee == nullptr || callee->has_body)
    return d.emit({.kind = Step::call,
                   .a = d.source(target, b64).offset,
                   .b = d.frame().offset,
                   .mode = d.add_call(call)});
  const Effect builtin = find_builtin(callee->name, call);
  if (builtin == nullptr)
    throw Unsupported("it calls " + readable_name(callee->name) + ", which the module does not define");
  d.emit({.kind = Step::effect, .b = d.frame().offset, .mode = d.add_call(call), .effect = builtin});
}

/// alloca, stacksave and stackrestore.
void decode_stack(Decoder& d) {
  const Type type = d.take_type();
  const auto number = [&](std::size_t index) { return d.widened(d.source(index, type), false).offset; };
  if (d.opcode() == "stackrestore")
    return d.emit({.kind = Step::effect, .a = number(0), .effect = restore_stack});
  const Register result = d.scratch(true);
  if (d.opcode() == "stacksave") {
    d.emit({.kind = Step::effect, .d = result.offset, .effect = save_stack});
  } else {
    const u64 alignment = d.operand_count() > 2 ? d.operand(2).value : 1;
    require(std::has_single_bit(alignment) && alignment <= most_local_bytes);
    // Only a program with calls has a stack.
    d.add_call({});
    d.emit({.kind = Step::effect,
            .d = result.offset,
            .a = number(1),
            .mode = std::max<u32>(alignment, 16),
            .effect = allocate_on_stack});
  }
  d.finish(type.is_wide() ? result : d.narrowed(result), type);
}

void emit_collective(Decoder& d, Collective operation, Register mask, Register value = {},
                     Register result = {}, Register sources = {}) {
  require(!result.is_wide);
  d.emit({.kind = Step::collective,
          .d = result.offset,
          .a = value.offset,
          .b = sources.offset,
          .c = mask.offset,
          .mode = static_cast<u32>(operation)});
}

void decode_cluster_barrier(Decoder& d) {
  d.require_architecture(90);
  d.take("aligned");
  const bool is_relaxed = d.take_one_of({"relaxed", "release", "acquire"}) == 0;
  if (d.take("wait")) return d.emit({.kind = Step::barrier, .mode = static_cast<u32>(Barrier::cluster)});
  require(d.take("arrive"));
  d.emit({.kind = Step::effect, .mode = is_relaxed ? 1U : 0U, .effect = arrive_at_cluster});
}

/// bar and barrier.
void decode_barrier(Decoder& d) {
  if (d.take("cluster")) return decode_cluster_barrier(d);
  if (d.take("warp")) {
    require(d.take("sync"));
    return emit_collective(d, Collective::sync, d.source(0, b32));
  }
  d.take("cta");
  const bool is_aligned = d.take("aligned") || d.opcode() == "bar";
  if (d.take("sync")) {
    const bool has_count = d.operand_count() > 1;
    return d.emit(
        {.kind = Step::barrier,
         .a = d.source(0, b32).offset,
         .b = has_count ? d.source(1, b32).offset : 0,
         .mode = static_cast<u32>(is_aligned && !has_count ? Barrier::aligned : Barrier::anywhere)});
  }
  if (d.take("arrive"))
    return d.emit({.kind = Step::barrier,
                   .a = d.source(0, b32).offset,
                   .b = d.source(1, b32).offset,
                   .mode = static_cast<u32>(Barrier::arrive)});
  require(d.take("red"));
  const int reduction = d.take_one_of({"popc", "and", "or"});
  const Register result = d.destination(d.operand(0), d.take_type());
  require(reduction >= 0 && !result.is_wide);
  const bool has_count = d.operand_count() > 3;
  d.emit({.kind = Step::barrier,
          .d = result.offset,
          .a = d.source(1, b32).offset,
          .b = has_count ? d.source(2, b32).offset : 0,
          .c = d.source(has_count ? 3 : 2, pred).offset,
          .mode = static_cast<u32>(Barrier::count) + reduction});
}

/// The first of `d|p`, or `d` alone.
const Operand& first_result(Decoder& d) {
  return d.operand(0).items.size() == 2 ? d.operand(0).items[0] : d.operand(0);
}

void decode_shuffle(Decoder& d) {
  enum Direction : std::uint8_t { up, down, butterfly, index };
  const int direction = d.take_one_of({"up", "down", "bfly", "idx"});
  require(direction >= 0 && d.take("sync") && d.take_type() == b32);
  // It gives the lane to read, plus 32 if the lane that was asked for is in range.
  const auto source_lane = [](u32 own, u32 b, u32 c, Mode way) {
    const auto lane = static_cast<i32>(own), step = static_cast<i32>(b & 31),
               segment = static_cast<i32>(c >> 8 & 31);
    const i32 limit = (lane & segment) | (static_cast<i32>(c & 31) & ~segment);
    const auto only_if = [&](Direction wanted, i32 value) {
      return value & -static_cast<i32>(way.value == wanted);
    };
    const i32 asked = only_if(up, lane - step) | only_if(down, lane + step) |
                      only_if(butterfly, lane ^ step) | only_if(index, (lane & segment) | (step & ~segment));
    return (only_if(up, limit - asked) | only_if(down, asked - limit) | only_if(butterfly, asked - limit) |
            only_if(index, asked - limit)) <= 0
               ? asked + 32
               : lane;
  };
  const Register sources =
      d.apply(source_lane, d.preset(Preset::Kind::lane), d.source(2, b32), d.source(3, b32), direction);
  if (d.operand(0).items.size() == 2)
    d.assign(d.operand(0).items[1], d.apply([](u32 a) { return a >> 5; }, sources), pred);
  emit_collective(d, Collective::shuffle, d.source(4, b32), d.source(1, b32),
                  d.destination(first_result(d), b32), sources);
}

void decode_vote(Decoder& d) {
  const int vote = d.take_one_of({"ballot", "all", "any", "uni"});
  require(vote >= 0 && d.take("sync"));
  const Register result = d.destination(d.operand(0), d.take_type());
  emit_collective(d, static_cast<Collective>(static_cast<int>(Collective::ballot) + vote), d.source(2, b32),
                  d.source(1, pred), result);
}

void decode_match(Decoder& d) {
  const int all = d.take_one_of({"any", "all"});
  require(all >= 0 && d.take("sync"));
  const Type type = d.take_type();
  const Register result = d.destination(first_result(d), b32);
  const int operation = static_cast<int>(Collective::match_any) + 2 * all + (type.is_wide() ? 1 : 0);
  emit_collective(d, static_cast<Collective>(operation), d.source(2, b32), d.source(1, type), result);
  if (d.operand(0).items.size() == 2)
    d.assign(d.operand(0).items[1], d.apply_scalar([](u32 a) { return a != 0; }, result), pred);
}

void decode_reduction(Decoder& d) {
  using enum Collective;
  const int reduction = d.take_one_of({"add", "min", "max", "and", "or", "xor"});
  const Type type = d.take_type();
  require(reduction >= 0 && d.take("sync") && type.bits == 32 && !type.is_float());
  const Collective operations[] = {add,
                                   type.is_signed() ? min_signed : min_unsigned,
                                   type.is_signed() ? max_signed : max_unsigned,
                                   bit_and,
                                   bit_or,
                                   bit_xor};
  emit_collective(d, operations[reduction], d.source(2, b32), d.source(1, type),
                  d.destination(d.operand(0), type));
}

void decode_election(Decoder& d) {
  d.require_architecture(90);
  require(d.take("sync") && d.operand(0).items.size() == 2);
  const Register lanes = d.new_register(false);
  emit_collective(d, Collective::ballot, d.source(1, b32), d.constant(1), lanes);
  const Register leader = d.apply_scalar([](u32 a) { return std::countr_zero(a); }, lanes);
  d.assign(d.operand(0).items[0], leader, b32);
  d.assign(d.operand(0).items[1],
           d.apply([](u32 a, u32 b) { return a == b; }, leader, d.preset(Preset::Kind::lane)), pred);
}

/// Registers are not counted.
void decode_register_limit(Decoder& d) {
  d.require_architecture(90);
  require(d.take_one_of({"inc", "dec"}) >= 0 && d.take("sync") && d.take("aligned"));
  d.source(0, d.take_type());
}

void decode_active_mask(Decoder& d) {
  const Register lanes = d.scratch(false);
  d.emit({.kind = Step::effect,
          .d = lanes.offset,
          .effect = [](Machine&, Warp& warp, const Instruction& self, Mask active) {
            std::fill_n(warp.values<u32>(self.d), warp_lanes, active);
          }});
  d.finish(lanes, d.take_type());
}

void decode_sleep(Decoder& d) { d.source(0, d.take_type()); }

void decode_trap(Decoder& d) {
  d.emit(
      {.kind = Step::effect, .effect = [](Machine& machine, Warp& warp, const Instruction& self, Mask lanes) {
         machine.halt(Ending::trap, self, machine.who(warp, std::countr_zero(lanes)) + " runs a trap");
       }});
}

}  // namespace

const Opcodes& control_opcodes() {
  static const Opcodes opcodes = {{"bra", decode_branch},      {"brx", decode_branch},
                                  {"ret", decode_return},      {"exit", decode_return},
                                  {"call", decode_call},       {"bar", decode_barrier},
                                  {"barrier", decode_barrier}, {"shfl", decode_shuffle},
                                  {"vote", decode_vote},       {"match", decode_match},
                                  {"redux", decode_reduction}, {"activemask", decode_active_mask},
                                  {"nanosleep", decode_sleep}, {"trap", decode_trap},
                                  {"brkpt", decode_trap},      {"alloca", decode_stack},
                                  {"stacksave", decode_stack}, {"stackrestore", decode_stack},
                                  {"elect", decode_election},  {"setmaxnreg", decode_register_limit}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
