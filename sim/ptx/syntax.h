// A PTX module as it is written. Every name is a view into the module's text.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace crossref::sim::ptx {

inline constexpr std::size_t most_text_bytes = std::size_t{256} << 20;
inline constexpr int most_nesting = 64;
inline constexpr std::size_t most_variable_bytes = std::size_t{1} << 32;
inline constexpr std::size_t most_parameter_bytes = 32764;

struct Type {
  enum class Kind : std::uint8_t { untyped, unsigned_integer, signed_integer, real, bfloat, predicate };

  Kind kind{};
  int bits{};  ///< Of the whole value, so 32 for a pair.
  bool is_pair{};

  [[nodiscard]] bool is_signed() const { return kind == Kind::signed_integer; }
  [[nodiscard]] bool is_float() const { return kind == Kind::real || kind == Kind::bfloat; }
  [[nodiscard]] bool is_half() const { return is_float() && (bits == 16 || is_pair); }
  [[nodiscard]] bool is_wide() const { return bits == 64; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type b16{Type::Kind::untyped, 16}, b32{Type::Kind::untyped, 32},
    b64{Type::Kind::untyped, 64};
inline constexpr Type s32{Type::Kind::signed_integer, 32}, f16x2{Type::Kind::real, 32, true};
inline constexpr Type f32{Type::Kind::real, 32}, f64{Type::Kind::real, 64}, pred{Type::Kind::predicate, 32};

/// The type that a word such as "f32" names.
std::optional<Type> type_named(std::string_view word);

struct Operand {
  enum class Kind : std::uint8_t {
    name,  ///< `name + value`, and `!name` if it is negated.
    integer,
    single,   ///< `value` has the bits of a float.
    real,     ///< `value` has the bits of a double.
    address,  ///< `[items...]`
    list,     ///< `{items...}`, `(items...)` or `item|item`
  };

  Kind kind{};
  bool is_negated{};
  bool has_minus{};      ///< It is `-name`.
  bool is_element{};     ///< It is `name[value]`.
  bool is_unsigned{};    ///< Of an integer in a constant expression.
  std::uint8_t shift{};  ///< In an initializer, the bits of an address below this one are dropped.
  std::string_view name;
  std::string_view selector;  ///< The `x` of `%tid.x`, or the `b0` of `%r1.b0`.
  std::uint64_t value{};
  std::vector<Operand> items;

  /// The bits of a number, as a value of this type.
  [[nodiscard]] std::uint64_t bits_as(Type type) const;
};

/// Nothing if the text is no number, or needs more than 64 bits.
std::optional<Operand> number_in(std::string_view text);

/// How tightly a binary operator of constant expressions binds, from 1 up. For any other text it is 0.
int precedence_of(std::string_view mark);

/// The value of `left mark right`. Nothing if the operator does not take those operands.
std::optional<Operand> evaluated(const Operand& left, std::string_view mark, const Operand& right);

enum class StateSpace : std::uint8_t { generic, global, shared, local, constant, parameter, registers };

struct Variable {
  std::string_view name;
  StateSpace space{};
  Type type;
  std::size_t size{}, alignment{};
  std::uint64_t count{};  ///< It stands for `name0`, `name1` and so on, if this is not 0.
  bool is_external{};
  int line{};
  std::vector<Operand> initializer;
};

/// What a `.loc` directive says. Locations refer to each other by index, and 0 is none.
struct Location {
  std::uint64_t file{}, line{}, column{};
  std::uint32_t inlined_at{};
};

struct Statement {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::uint32_t scope{}, location{};
  int line{};  ///< In the PTX text.
};

/// What a pair of braces declares.
struct NameScope {
  std::uint32_t parent{};  ///< Scope 0 is the function's own.
  std::unordered_map<std::string_view, Variable> variables;
  std::unordered_map<std::string_view, std::size_t> labels;  ///< By the number of the statement that follows.
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_targets;
};

struct Function {
  std::string_view name;
  bool is_kernel{}, has_body{};
  unsigned max_threads{};
  bool has_fixed_block{};             ///< It has `.reqntid`.
  std::array<unsigned, 3> cluster{};  ///< From `.reqnctapercluster`, or zeros.
  unsigned most_cluster_blocks{};
  bool needs_cluster{}, counts_clusters{};
  int line{};
  std::vector<std::string_view> parameters, results;  ///< They are variables of scope 0.
  std::deque<NameScope> scopes;
  std::vector<Statement> statements;
};

struct Syntax {
  int version{};            ///< Ten times that of PTX.
  std::string_view target;  ///< Such as "sm_90a". It may be empty.
  std::vector<Function> functions;
  std::unordered_map<std::string_view, std::size_t> function_numbers;
  std::map<std::string_view, Variable> variables;
  std::map<std::uint64_t, std::string> files;
  std::vector<Location> locations{1};
};

/// Throws SyntaxError, whose message begins with `name`.
Syntax parse(std::string_view text, const std::string& name);

}  // namespace crossref::sim::ptx
