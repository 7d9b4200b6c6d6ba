// Calls of a module's functions, and of printf and assert, which the driver provides.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "sim/ptx/areas.h"

namespace crossref::sim::ptx {
namespace {

constexpr std::size_t deepest_call = 1024;

std::byte* place_of(const Machine& machine, const Warp& warp, int lane, const CallValue& value, u64 frame) {
  if (value.is_register) return warp.registers + value.offset + lane * value.bytes;
  return warp.local + lane * machine.local.size + frame + value.offset;
}

/// The bytes of some arguments or results, so that they can be copied between frames that share registers.
using Passed = std::vector<std::vector<std::byte>>;

Passed gather(const Machine& machine, const Warp& warp, int lane, const std::vector<CallValue>& values,
              u64 frame) {
  Passed passed;
  for (const CallValue& value : values) {
    const std::byte* from = place_of(machine, warp, lane, value, frame);
    passed.emplace_back(from, from + value.bytes);
  }
  return passed;
}

void scatter(const Machine& machine, Warp& warp, int lane, const std::vector<CallValue>& values, u64 frame,
             const Passed& passed) {
  for (std::size_t i = 0; i < std::min(values.size(), passed.size()); ++i) {
    const std::size_t bytes = std::min<std::size_t>(values[i].bytes, passed[i].size());
    std::byte* place = place_of(machine, warp, lane, values[i], frame);
    std::copy_n(passed[i].begin(), bytes, place);
    if (!values[i].is_register) warp.local_set.add(place - warp.local, bytes);
  }
}

CallValue as_value(Register held) { return {true, held.offset, held.is_wide ? 8U : 4U}; }

/// The next frame of a thread's stack.
Activation reserve(const Machine& machine, const std::vector<Activation>& stack,
                   const Instruction& instruction, u64 bytes, u64 alignment) {
  const Program& program = machine.program;
  const u64 top = stack.empty() ? program.functions.at(program.kernel).frame_bytes : stack.back().frame_end;
  const u64 frame = top + (0 - top) % alignment;
  if (stack.size() == deepest_call || frame > program.local_bytes || bytes > program.local_bytes - frame)
    machine.halt(Ending::unsupported, instruction,
                 "its calls are nested more than 1024 deep, or need more than 16 KiB of stack");
  return {.frame = frame, .frame_end = frame + bytes};
}

/// Frees what `alloca` has given the function in hand, down to a depth of the stack.
void release(std::vector<Activation>& stack, u64 depth) {
  while (stack.size() > depth && stack.back().callee == nullptr) stack.pop_back();
}

/// A call of a function that the driver provides, by one lane.
class BuiltinCall {
 public:
  BuiltinCall(Machine& machine, Warp& warp, const Instruction& instruction, int lane)
      : machine_(machine),
        warp_(warp),
        lane_(lane),
        call_(machine.program.calls[instruction.mode]),
        frame_(warp.values<u64>(instruction.b)[lane]) {}

  [[nodiscard]] u64 argument(std::size_t index) const {
    u64 value = 0;
    const CallValue& given = call_.arguments[index];
    std::memcpy(&value, place_of(machine_, warp_, lane_, given, frame_),
                std::min<std::size_t>(given.bytes, sizeof value));
    return value;
  }

  void give(u32 result) const {
    const auto* bytes = reinterpret_cast<const std::byte*>(&result);
    scatter(machine_, warp_, lane_, call_.results, frame_, {{bytes, bytes + sizeof result}});
  }

  [[nodiscard]] std::string string_at(u64 address) const {
    const std::span<const std::byte> bytes = peek(machine_, warp_, lane_, address);
    if (bytes.empty()) return "(null)";
    const auto* text = reinterpret_cast<const char*>(bytes.data());
    return {text, strnlen(text, bytes.size())};
  }

  /// Reads the next of printf's arguments, each of which is aligned to its size.
  template <class T>
  T next(u64& address) const {
    address = (address + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    const std::span<const std::byte> bytes = peek(machine_, warp_, lane_, address);
    address += sizeof(T);
    T value{};
    if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

 private:
  Machine& machine_;
  Warp& warp_;
  int lane_;
  const Call& call_;
  u64 frame_;
};

/// Formats one conversion. `flags` runs from the percent sign to the precision.
std::string formatted(const BuiltinCall& call, u64& arguments, const std::string& flags,
                      std::string_view length, char conversion) {
  const auto print = [&](const char* size, auto value) {
    const std::string format = flags + size + conversion;
    std::string text(std::max(std::snprintf(nullptr, 0, format.c_str(), value), 0), '\0');
    std::snprintf(text.data(), text.size() + 1, format.c_str(), value);
    return text;
  };
  const auto is = [&](std::string_view conversions) {
    return conversions.find(conversion) != std::string_view::npos;
  };
  if (is("fFeEgGaA")) return print("", call.next<double>(arguments));
  if (is("s")) return print("", call.string_at(call.next<u64>(arguments)).c_str());
  if (is("p")) return print("", std::bit_cast<void*>(call.next<u64>(arguments)));
  if (is("c")) return print("", call.next<i32>(arguments));
  if (!is("diouxX")) return conversion == '%' ? "%" : flags + std::string(length) + conversion;
  if (length.empty() || length[0] == 'h')
    return print(length == "hh" ? "hh" : length.empty() ? "" : "h", call.next<i32>(arguments));
  return print("ll", call.next<long long>(arguments));
}

bool has_huge_number(std::string_view flags) {
  int digits = 0;
  return std::ranges::any_of(flags, [&](char c) {
    digits = c >= (digits == 0 ? '1' : '0') && c <= '9' ? digits + 1 : 0;
    return digits > 4;
  });
}

void run_printf(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  each_lane(lanes, [&](int lane) {
    const BuiltinCall call(machine, warp, instruction, lane);
    const std::string format = call.string_at(call.argument(0));
    u64 arguments = call.argument(1);
    std::string text;
    u32 count = 0;
    for (std::size_t i = 0; i < format.size(); ++i) {
      const std::size_t length =
          format[i] == '%' ? format.find_first_not_of("-+ #0123456789.*", i + 1) : std::string::npos;
      const std::size_t end = format.find_first_not_of("hlzjt", length);
      if (end == std::string::npos) {
        text += format[i];
        continue;
      }
      std::string flags;
      for (; i < length; ++i) {
        count += format[i] == '*' ? 1 : 0;
        flags += format[i] == '*' ? std::to_string(call.next<i32>(arguments)) : std::string(1, format[i]);
      }
      if (has_huge_number(flags))
        machine.halt(Ending::unsupported, instruction,
                     "a width or a precision of printf may be at most 9999");
      text += formatted(call, arguments, flags, std::string_view(format).substr(length, end - length),
                        format[end]);
      count += format[end] == '%' ? 0 : 1;
      i = end;
    }
    if (machine.launch.print && !machine.doubts.garbage) machine.launch.print(text);
    call.give(count);
  });
}

void run_failed_assertion(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const int lane = std::countr_zero(lanes);
  const BuiltinCall call(machine, warp, instruction, lane);
  machine.halt(Ending::assertion, instruction,
               machine.who(warp, lane) + ": " + call.string_at(call.argument(1)) + ":" +
                   std::to_string(static_cast<u32>(call.argument(2))) + ": Assertion `" +
                   call.string_at(call.argument(0)) + "` failed");
}

}  // namespace

void enter_function(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const Program& program = machine.program;
  const Call& call = program.calls[instruction.mode];
  each_lane(lanes, [&](int lane) {
    const auto found = program.functions.find(warp.values<u64>(instruction.a)[lane] - function_window);
    if (found == program.functions.end())
      machine.halt(Ending::trap, instruction,
                   machine.who(warp, lane) + " calls an address that is no function's");
    const LinkedFunction& callee = found->second;
    if (callee.entry == 0)
      machine.halt(Ending::unsupported, instruction,
                   "the parameters of the function that it calls cannot be simulated");
    std::vector<Activation>& stack = warp.stacks[lane];
    Activation activation = reserve(machine, stack, instruction, callee.frame_bytes, callee.frame_alignment);
    activation.call = static_cast<u32>(&instruction - program.code.data());
    activation.callee = &callee;
    activation.caller_frame = warp.values<u64>(instruction.b)[lane];
    if (std::ranges::count(stack, &callee, &Activation::callee) > 0) {
      for (const Register held : callee.registers)
        activation.saved.push_back(held.is_wide ? warp.values<u64>(held.offset)[lane]
                                                : warp.values<u32>(held.offset)[lane]);
    }
    scatter(machine, warp, lane, callee.parameters, activation.frame,
            gather(machine, warp, lane, call.arguments, activation.caller_frame));
    warp.values<u64>(callee.frame.offset)[lane] = activation.frame;
    stack.push_back(std::move(activation));
    warp.make_ready({callee.entry, Mask{1} << lane});
  });
}

void leave_function(Machine& machine, Warp& warp, Mask lanes) {
  each_lane(lanes, [&](int lane) {
    release(warp.stacks[lane], 0);
    const Activation& activation = warp.stacks[lane].back();
    const LinkedFunction& callee = *activation.callee;
    const Passed results = gather(machine, warp, lane, callee.results, activation.frame);
    for (std::size_t i = 0; i < activation.saved.size(); ++i) {
      const CallValue held = as_value(callee.registers[i]);
      std::memcpy(place_of(machine, warp, lane, held, 0), &activation.saved[i], held.bytes);
    }
    const Call& call = machine.program.calls[machine.program.code[activation.call].mode];
    scatter(machine, warp, lane, call.results, activation.caller_frame, results);
    warp.make_ready({activation.call + 1, Mask{1} << lane});
    warp.stacks[lane].pop_back();
  });
}

void allocate_on_stack(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  each_lane(lanes, [&](int lane) {
    std::vector<Activation>& stack = warp.stacks[lane];
    stack.push_back(
        reserve(machine, stack, instruction, warp.values<u64>(instruction.a)[lane], instruction.mode));
    warp.values<u64>(instruction.d)[lane] = stack.back().frame;
  });
}

void save_stack(Machine& /*machine*/, Warp& warp, const Instruction& instruction, Mask lanes) {
  each_lane(lanes, [&](int lane) { warp.values<u64>(instruction.d)[lane] = warp.stacks[lane].size(); });
}

void restore_stack(Machine& /*machine*/, Warp& warp, const Instruction& instruction, Mask lanes) {
  each_lane(lanes, [&](int lane) { release(warp.stacks[lane], warp.values<u64>(instruction.a)[lane]); });
}

Effect find_builtin(std::string_view name, const Call& call) {
  if (name == "vprintf" && call.arguments.size() == 2) return run_printf;
  return name == "__assertfail" && call.arguments.size() >= 3 ? run_failed_assertion : nullptr;
}

}  // namespace crossref::sim::ptx
