// Reads the structure of a module. It knows no opcodes, so an instruction that the engine lacks is refused
// only if a thread reaches it.
#include <algorithm>
#include <bit>
#include <charconv>
#include <tuple>
#include <utility>

#include "sim/memory/launch_limits.h"
#include "sim/ptx/lexer.h"
#include "sim/ptx/module.h"
#include "sim/ptx/syntax.h"

namespace crossref::sim::ptx {
namespace {

using TokenKind = Token::Kind;

std::optional<StateSpace> declared_space(std::string_view word) {
  if (word == "global") return StateSpace::global;
  if (word == "shared") return StateSpace::shared;
  if (word == "local") return StateSpace::local;
  if (word == "const") return StateSpace::constant;
  if (word == "param") return StateSpace::parameter;
  if (word == "reg") return StateSpace::registers;
  return std::nullopt;
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& name) : in_(text, name) {}

  Syntax parse_module() {
    if (!take("version")) in_.fail_expecting("'.version', with which PTX begins");
    in_.expect(TokenKind::number, "a version");
    bool is_external = false;
    while (in_.peek().kind != TokenKind::end) {
      if (take("extern")) {
        is_external = true;
      } else if (!take("visible") && !take("weak") && !take("common")) {
        parse_directive(std::exchange(is_external, false));
      }
    }
    return std::move(syntax_);
  }

 private:
  bool take(std::string_view directive) { return in_.take(TokenKind::directive, directive); }
  [[nodiscard]] bool at(TokenKind kind) const { return in_.peek().kind == kind; }
  [[nodiscard]] bool at_declaration() const {
    return at(TokenKind::directive) && declared_space(in_.peek().text);
  }
  std::string_view name() { return in_.expect(TokenKind::name, "a name"); }

  void skip_past(char mark) {
    while (!in_.take(mark)) at(TokenKind::end) ? in_.expect(mark) : void(in_.next());
  }

  void require_shallow(int depth) const {
    if (depth > most_nesting)
      in_.fail("brackets are nested more than " + std::to_string(most_nesting) + " deep");
  }

  void parse_directive(bool is_external) {
    if (take("target")) {
      do name();
      while (in_.take(','));
    } else if (take("address_size")) {
      if (integer() != 64) in_.fail("addresses must have 64 bits");
    } else if (take("file")) {
      parse_file();
    } else if (take("section")) {
      skip_past('}');
    } else if (take("pragma")) {
      skip_past(';');
    } else if (take("alias")) {
      const std::string_view alias = name();
      in_.expect(',');
      const auto found = syntax_.function_numbers.find(name());
      if (found == syntax_.function_numbers.end()) in_.fail("the alias names no function");
      syntax_.function_numbers[alias] = std::size_t{found->second};
      in_.expect(';');
    } else if (take("entry")) {
      parse_function(true);
    } else if (take("func")) {
      parse_function(false);
    } else if (at_declaration()) {
      for (Variable& variable : declaration()) {
        variable.is_external = is_external;
        if (!is_external || !syntax_.variables.contains(variable.name))
          syntax_.variables[variable.name] = std::move(variable);
      }
    } else {
      in_.fail_expecting("a kernel, a function or a variable");
    }
  }

  void parse_file() {
    std::string& path = syntax_.files[integer()];
    // LLVM may give the folder and the file apart.
    for (path.clear(); at(TokenKind::string);) {
      const std::string_view part = in_.next().text;
      if (!path.empty()) path += '/';
      for (std::size_t i = 0; i < part.size(); ++i) {
        unsigned octal = 0;
        const char* digits = part.data() + i + 1;
        if (part[i] == '\\' && i + 3 < part.size() &&
            std::from_chars(digits, digits + 3, octal, 8).ptr == digits + 3) {
          path += static_cast<char>(octal);
          i += 3;
        } else {
          path += part[part[i] == '\\' ? ++i : i];
        }
      }
    }
    while (in_.take(',')) integer();
  }

  Operand number() {
    if (!at(TokenKind::number)) in_.fail_expecting("a number");
    std::string_view text = in_.peek().text;
    Operand result{.kind = Operand::Kind::integer};
    const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
    std::from_chars_result read{};
    if (text.find('.') != std::string_view::npos) {
      double real = 0;
      read = std::from_chars(text.data(), text.data() + text.size(), real);
      result = {.kind = Operand::Kind::real, .value = std::bit_cast<std::uint64_t>(real)};
    } else {
      if (prefix == 'f' || prefix == 'd')
        result.kind = prefix == 'f' ? Operand::Kind::single : Operand::Kind::real;
      const int base = prefix == 'x' || prefix == 'f' || prefix == 'd' ? 16
                       : prefix == 'b'                                 ? 2
                       : text[0] == '0'                                ? 8
                                                                       : 10;
      if (base == 16 || base == 2) text.remove_prefix(2);
      if (text.ends_with('U')) text.remove_suffix(1);
      read = std::from_chars(text.data(), text.data() + text.size(), result.value, base);
    }
    if (read.ec != std::errc() || read.ptr != text.data() + text.size())
      in_.fail_expecting("a number of at most 64 bits");
    in_.next();
    return result;
  }

  std::uint64_t integer() { return number().value; }

  std::vector<Operand> operands_until(char end, int depth) {
    std::vector<Operand> items;
    if (in_.take(end)) return items;
    do items.push_back(operand(depth + 1));
    while (in_.take(','));
    in_.expect(end);
    return items;
  }

  Operand term(int depth) {
    require_shallow(depth);
    if (in_.take('[')) return {.kind = Operand::Kind::address, .items = operands_until(']', depth)};
    if (in_.take('{')) return {.kind = Operand::Kind::list, .items = operands_until('}', depth)};
    if (in_.take('(')) return {.kind = Operand::Kind::list, .items = operands_until(')', depth)};
    if (in_.take('-')) {
      Operand negative = number();
      const int sign_bit = negative.kind == Operand::Kind::single ? 31 : 63;
      negative.value = negative.kind == Operand::Kind::integer
                           ? 0 - negative.value
                           : negative.value ^ std::uint64_t{1} << sign_bit;
      return negative;
    }
    Operand result;
    if (at(TokenKind::number)) {
      result = number();
    } else {
      result.is_negated = in_.take('!');
      result.name = in_.expect(TokenKind::name, "an operand");
      // The component of a special register, as in %tid.x.
      if (at(TokenKind::directive) && in_.peek().text.data() == result.name.data() + result.name.size() + 1)
        result.name = {result.name.data(), result.name.size() + 1 + in_.next().text.size()};
    }
    // An initializer takes an address with generic(name), and one of its bytes with 0xff00(name).
    if ((result.kind == Operand::Kind::integer || result.name == "generic") && in_.take('(')) {
      Operand inner = operand(depth + 1);
      if (result.value != 0) inner.shift = std::countr_zero(result.value);
      in_.expect(')');
      return inner;
    }
    return result;
  }

  Operand operand(int depth) {
    Operand result = term(depth);
    while (in_.take('+') || in_.at('-')) {
      const Operand offset = term(depth + 1);
      if (offset.kind != Operand::Kind::integer) in_.fail("an offset must be an integer");
      result.value += offset.value;
    }
    if (!in_.take('|')) return result;
    return {.kind = Operand::Kind::list, .items = {std::move(result), term(depth + 1)}};
  }

  /// The directives that begin a declaration. A type that the engine lacks has no bits.
  Variable qualifiers() {
    if (!at_declaration()) in_.fail_expecting("a state space, such as '.param'");
    Variable kind{.space = *declared_space(in_.next().text)};
    std::size_t lanes = 1;
    for (bool is_pointer = false; at(TokenKind::directive);) {
      const std::string_view word = in_.next().text;
      is_pointer |= word == "ptr";
      if (word == "align") {
        const std::uint64_t alignment = integer();
        constexpr std::size_t most_alignment = 1 << 16;
        if (!std::has_single_bit(alignment) || alignment > most_alignment)
          in_.fail("an alignment must be a power of two, and at most 65536");
        if (!is_pointer) kind.alignment = alignment;
      } else if (word == "attribute") {
        skip_past(')');
      } else if (word == "v2" || word == "v4") {
        lanes = word[1] - '0';
      } else if (const std::optional<Type> type = type_named(word)) {
        kind.type = *type;
      }
    }
    kind.size = lanes * kind.type.bits / 8;
    kind.alignment = std::max({kind.alignment, kind.size, std::size_t{1}});
    return kind;
  }

  static void flatten(Operand& initializer, std::vector<Operand>& elements) {
    if (initializer.kind != Operand::Kind::list) return elements.push_back(std::move(initializer));
    for (Operand& item : initializer.items) flatten(item, elements);
  }

  Variable declarator(Variable variable) {
    variable.name = name();
    if (in_.take('<')) {
      variable.count = integer();
      in_.expect('>');
    }
    bool is_open = false;
    while (in_.take('[')) {
      is_open |= in_.at(']');
      const std::uint64_t length = in_.at(']') ? 1 : integer();
      if (length > most_variable_bytes / std::max<std::size_t>(variable.size, 1))
        in_.fail("a variable may have at most 4 GiB");
      variable.size *= length;
      in_.expect(']');
    }
    if (in_.take('=')) {
      Operand initializer = operand(0);
      flatten(initializer, variable.initializer);
    }
    const std::size_t initialized = variable.initializer.size() * variable.type.bits / 8;
    if (is_open) variable.size = initialized;
    if (initialized > variable.size) in_.fail("the initializer is longer than its variable");
    return variable;
  }

  std::vector<Variable> declaration() {
    const Variable kind = qualifiers();
    std::vector<Variable> variables;
    do variables.push_back(declarator(kind));
    while (in_.take(','));
    in_.expect(';');
    return variables;
  }

  std::vector<std::string_view> parameter_list(Function& function) {
    std::vector<std::string_view> names;
    if (!in_.take('(') || in_.take(')')) return names;
    do {
      const Variable parameter = declarator(qualifiers());
      function.scopes[0].variables[names.emplace_back(parameter.name)] = parameter;
    } while (in_.take(','));
    in_.expect(')');
    return names;
  }

  void parse_function(bool is_kernel) {
    Function function{.is_kernel = is_kernel, .line = in_.peek().line};
    function.scopes.emplace_back();
    if (!is_kernel) function.results = parameter_list(function);
    function.name = name();
    function.parameters = parameter_list(function);
    while (at(TokenKind::directive)) {
      const std::string_view word = in_.next().text;
      if (word == "pragma") skip_past(';');
      std::uint64_t threads = 1;
      for (bool more = at(TokenKind::number); more; more = in_.take(','))
        threads =
            std::min<std::uint64_t>(threads * std::min<std::uint64_t>(integer(), max_threads), max_threads);
      if (word == "maxntid" || word == "reqntid") function.max_threads = threads;
      function.has_fixed_block |= word == "reqntid";
    }
    function.has_body = !in_.take(';');
    if (function.has_body) {
      in_.expect('{');
      location_ = 0;
      parse_scope(function, 0, 0);
    }
    const auto [number, is_new] =
        syntax_.function_numbers.try_emplace(function.name, syntax_.functions.size());
    if (is_new) {
      syntax_.functions.push_back(std::move(function));
    } else if (function.has_body) {
      syntax_.functions[number->second] = std::move(function);
    }
  }

  void parse_scope(Function& function, std::uint32_t scope, int depth) {
    require_shallow(depth);
    while (!in_.take('}')) {
      if (in_.take('{')) {
        function.scopes.push_back({.parent = scope});
        parse_scope(function, function.scopes.size() - 1, depth + 1);
      } else if (take("loc")) {
        parse_location();
      } else if (take("pragma")) {
        skip_past(';');
      } else if (at_declaration()) {
        for (const Variable& variable : declaration())
          function.scopes[scope].variables[variable.name] = variable;
      } else if (!in_.take(';')) {
        parse_statement(function, scope);
      }
    }
  }

  // `inlined_at` gives only the caller's position. The last `.loc` at that position says who called it in
  // turn.
  void parse_location() {
    // LLVM counts the lines of inline assembly as lines of the source, which is wrong for Triton's accesses.
    const bool counts = !in_.is_in_inline_asm();
    Location location{.file = integer(), .line = integer(), .column = integer()};
    const auto add = [&](const Location& added) {
      syntax_.locations.push_back(added);
      return last_at_[{added.file, added.line, added.column}] = syntax_.locations.size() - 1;
    };
    while (in_.take(',')) {
      if (in_.take(TokenKind::name, "inlined_at")) {
        const Location caller{.file = integer(), .line = integer(), .column = integer()};
        const auto known = last_at_.find({caller.file, caller.line, caller.column});
        location.inlined_at = known != last_at_.end() ? known->second : add(caller);
      } else {
        name();
        at(TokenKind::directive) ? void(in_.next()) : void(name());
        if (in_.take('+')) integer();
      }
    }
    if (const std::uint32_t added = add(location); counts && location.line != 0) location_ = added;
  }

  void parse_statement(Function& function, std::uint32_t scope) {
    Statement statement{.scope = scope, .location = location_, .line = in_.peek().line};
    if (in_.take('@')) statement.guard = Operand{.is_negated = in_.take('!'), .name = name()};
    statement.opcode = in_.expect(TokenKind::name, "an instruction");
    if (!statement.guard && in_.take(':')) return parse_label(function, scope, statement.opcode);
    while (at(TokenKind::directive)) statement.modifiers.push_back(in_.next().text);
    statement.operands = operands_until(';', 0);
    function.statements.push_back(std::move(statement));
  }

  void parse_label(Function& function, std::uint32_t scope, std::string_view label) {
    if (take("callprototype") || take("calltargets")) return skip_past(';');
    if (!take("branchtargets")) {
      function.scopes[scope].labels[label] = function.statements.size();
      return;
    }
    for (const Operand& target : operands_until(';', 0))
      function.scopes[scope].branch_targets[label].push_back(target.name);
  }

  Lexer in_;
  Syntax syntax_;
  std::uint32_t location_{};
  std::map<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>, std::uint32_t> last_at_;
};

}  // namespace

Syntax parse(std::string_view text, const std::string& name) {
  if (text.size() > most_text_bytes)
    throw SyntaxError(name + ":1: a module may have at most 256 MiB of text");
  return Parser(text, name).parse_module();
}

}  // namespace crossref::sim::ptx
