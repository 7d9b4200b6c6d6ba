// Turns a kernel's statements into instructions. Each family of opcodes has a file that uses this class.
//
// To add an opcode, write a function that takes its modifiers and operands and emits instructions, and list
// it in its family's table. A statement is refused if that function throws, or leaves a modifier untaken.
#pragma once

#include <deque>
#include <initializer_list>
#include <map>
#include <span>
#include <stdexcept>
#include <unordered_map>

#include "sim/ptx/contents.h"
#include "sim/ptx/lanes.h"
#include "sim/ptx/numbers.h"

namespace crossref::sim::ptx {

inline constexpr std::size_t most_register_bytes = std::size_t{16} << 20;
inline constexpr std::size_t most_local_bytes = std::size_t{512} << 10;

constexpr std::size_t aligned_up(std::size_t offset, std::size_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

/// The statement cannot be simulated. The message, if there is one, says why.
struct Unsupported : std::runtime_error {
  explicit Unsupported(const std::string& why = "") : std::runtime_error(why) {}
};

/// Throws Unsupported unless the condition holds.
inline void require(bool is_supported) {
  if (!is_supported) throw Unsupported();
}

class Decoder {
 public:
  Decoder(const Module::Contents& contents, const Kernel& kernel) : contents_(contents), kernel_(kernel) {}

  Program decode(std::size_t kernel_number);

  [[nodiscard]] const Architecture& architecture() const { return contents_.architecture; }
  /// Ten times the module's `.version`.
  [[nodiscard]] int ptx_version() const { return contents_.syntax.version; }
  /// Throws Unsupported if the device is older than sm_`number`.
  void require_architecture(int number) const {
    if (architecture().number < number) throw Unsupported("it needs --arch sm_" + std::to_string(number));
  }

  // The statement's modifiers.
  [[nodiscard]] std::string_view opcode() const { return statement_->opcode; }
  /// Those that are left.
  [[nodiscard]] const std::vector<std::string_view>& modifiers() const { return modifiers_; }
  bool take(std::string_view modifier);
  /// The index of the one that it has, or -1.
  int take_one_of(std::initializer_list<std::string_view> modifiers);
  /// Drops those that begin with the prefix, and returns whether there were any.
  bool take_prefixed(std::string_view prefix);
  /// The first type that is left.
  Type take_type();
  [[nodiscard]] bool has_float_type() const;
  /// .rn, .rz, .rm or .rp.
  std::optional<Rounding> take_rounding();

  // Its operands.
  [[nodiscard]] std::size_t operand_count() const { return statement_->operands.size(); }
  const Operand& operand(std::size_t index);
  Register source(const Operand& operand, Type type);
  Register source(std::size_t index, Type type) { return source(operand(index), type); }
  [[nodiscard]] bool is_predicate(const Operand& operand) const;
  /// The items of a list, or the parts of a register that is a vector or has 128 bits.
  [[nodiscard]] std::vector<Operand> elements(const Operand& operand) const;
  /// An integer that is narrower than its register, with the upper bits set as its sign demands.
  Register extended(Register value, Type type);
  Register widened(Register value, bool is_signed);
  Register narrowed(Register value);
  Register constant(u64 value, bool is_wide = false);
  Register preset(Preset::Kind kind, u64 value = 0, u32 bytes = 4);

  /// The register that an operand names. For `_` it is one that nothing reads.
  Register destination(const Operand& operand, Type type);
  /// Sets the first operand. This must be the statement's last step.
  void finish(Register value, Type type);
  /// Sets one of several destinations, after all their values have been computed.
  void assign(const Operand& operand, Register value, Type type);

  /// Emits `function` for each lane, into a scratch register. See lanes.h.
  template <class Function>
  Register apply(Function function, Register a, Register b = {}, Register c = {}, u32 mode = 0) {
    return compute(vectorized(function), SignatureOf<Function>::is_wide, a, b, c, mode);
  }
  template <class Function>
  Register apply_scalar(Function function, Register a, Register b = {}, Register c = {}, u32 mode = 0) {
    return compute(scalar(function), SignatureOf<Function>::is_wide, a, b, c, mode);
  }

  /// Emits an instruction under the statement's guard.
  void emit(Instruction instruction);
  /// Returns the index for Program::detail().
  u32 add_detail(std::any detail) {
    program_.details.push_back(std::move(detail));
    return program_.details.size() - 1;
  }
  void copy(Register to, Register from);
  Register scratch(bool is_wide);
  /// Unlike a scratch register, it keeps its value while the lanes wait for others.
  Register new_register(bool is_wide);
  Register carry();

  // Memory and control.
  struct Address {
    StateSpace space{};
    Register base;
    u64 offset{};
  };
  /// Of an operand in brackets. The parameters of calls lie in local memory, and those of the kernel do not.
  Address address(const Operand& operand, StateSpace space);
  Register generic_address(const Operand& operand, StateSpace space);
  [[nodiscard]] std::size_t parameter_bytes() const { return kernel_.parameter_bytes; }
  /// The first address and the size of each of the module's `.const` variables.
  [[nodiscard]] std::vector<std::pair<u64, u64>> constant_memory() const;
  /// Returns the index for Instruction::mode.
  u32 add_access(MemoryAccess access, const Site& site);
  /// Adds the access at that address, and emits the Effect that makes it.
  void emit_access(Effect effect, const Address& address, MemoryAccess access, const Site& site,
                   Register b = {}, Register c = {});
  /// Has every instruction watched that may touch these registers of a wgmma, and returns the list's index.
  u32 hold_registers(RegisterList registers);
  /// Note that the statement compares a value, or that it uses one as a compare-and-swap's old value.
  void note_compared(const Operand& value) { note_use(value, program_.dataflow.compared); }
  void note_swapped(const Operand& value) { note_use(value, program_.dataflow.swapped); }

  /// The number of the statement at a label. The decoder turns it into that of an instruction.
  u32 label(std::string_view name);
  u32 add_branch_table(std::string_view name);
  CallValue call_value(const Operand& operand);
  u32 add_call(Call call);
  /// The function that a direct call names, or null if the call is indirect.
  const Function* callee(const Operand& operand);
  [[nodiscard]] Register frame() const { return linked_->frame; }
  [[nodiscard]] bool is_in_kernel() const { return function_->is_kernel; }

 private:
  /// A name, and for one of a range such as %r<8> its number.
  using Symbol = std::pair<const Variable*, u64>;

  void link(std::size_t number);
  void decode_function(std::size_t number);
  void decode_statement(const Statement& statement);
  void refuse(const std::string& why);
  void note_use(const Operand& value, std::vector<u32>& uses);
  void note_dataflow();
  void mark_sites();
  void mark_watches();

  Register compute(Compute function, bool is_wide, Register a, Register b, Register c, u32 mode);
  Register allocate(bool is_wide);
  [[nodiscard]] Symbol find(std::string_view name) const;
  Register register_of(const Symbol& symbol, std::string_view selector = {});
  /// The offset of a variable in shared memory, in the kernel's parameters or in the function's frame.
  u32 place_of(const Variable& variable);
  Address address_of(const Operand& name);
  Register special(const Operand& operand, Type type);

  const Module::Contents& contents_;
  const Kernel& kernel_;
  Program program_;
  std::deque<std::size_t> undecoded_;
  bool has_indirect_calls_{};

  const Function* function_{};
  LinkedFunction* linked_{};
  const Statement* statement_{};
  u32 scope_{};
  std::vector<std::string_view> modifiers_;
  std::size_t operands_used_{};
  Register guard_;
  std::size_t first_instruction_{};

  std::map<Symbol, Register> registers_;
  std::map<const Variable*, u32> places_;
  std::map<std::tuple<Preset::Kind, u64, u32>, Register> presets_;
  std::array<std::vector<Register>, 2> scratch_;
  std::array<std::size_t, 2> scratch_used_{};
  std::optional<Register> carry_;
  u32 next_shared_ = most_shared_variable_bytes;
  std::vector<std::size_t> site_instructions_;  ///< The first of each site's statement.

  bool has_products_{};  ///< The kernel may run wgmma.
  /// If so, the registers of each other statement, by its last instruction.
  std::vector<std::pair<std::size_t, RegisterList>> statement_registers_;

  std::vector<u32> read_, written_;  ///< The statement's registers.
};

using Opcodes = std::unordered_map<std::string_view, void (*)(Decoder&)>;

/// Where integers and floats share an opcode, each family has an entry.
const Opcodes& integer_opcodes();
const Opcodes& float_opcodes();
/// These take any type.
const Opcodes& selection_opcodes();
const Opcodes& memory_opcodes();
const Opcodes& control_opcodes();
const Opcodes& video_opcodes();
const Opcodes& tensor_opcodes();
const Opcodes& tensor_map_opcodes();
const Opcodes& dependent_launch_opcodes();
void decode_conversion(Decoder& decoder);

/// One of the halves in a register, or a float, as a float. With `flushes`, a subnormal value becomes zero.
Register as_single(Decoder& decoder, Register value, Type type, int half, bool flushes);
/// Rounds a float to the nearest value of a half type.
Register as_half(Decoder& decoder, Register value, Type type);
/// Two float8 values in the low 16 bits, as two of float16.
Register widened_float8_pair(Decoder& decoder, Register pair, bool is_e4m3);
Register packed(Decoder& decoder, Register low, Register high);
Register flushed(Decoder& decoder, Register value, Type type);
/// Clamps a float to [0, 1], or to [0, infinity].
Register saturated(Decoder& decoder, Register value);
Register rectified(Decoder& decoder, Register value);

}  // namespace crossref::sim::ptx
