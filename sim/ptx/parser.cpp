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
    const std::string_view version = in_.expect(TokenKind::number, "a version");
    for (const char digit : version.substr(0, 4)) {
      if (digit >= '0' && digit <= '9') syntax_.version = 10 * syntax_.version + (digit - '0');
    }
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
      in_.fail("brackets or operators are nested more than " + std::to_string(most_nesting) + " deep");
  }

  void require_undefined(std::string_view function, int line) const {
    const auto known = syntax_.function_numbers.find(function);
    if (known != syntax_.function_numbers.end() && syntax_.functions[known->second].has_body)
      in_.fail_at(line, "the function " + std::string(function) + " is defined twice");
  }

  void parse_directive(bool is_external) {
    if (take("target")) {
      do {
        if (const std::string_view word = name(); word.starts_with("sm_")) syntax_.target = word;
      } while (in_.take(','));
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
      const std::size_t number = found->second;
      require_undefined(alias, in_.peek().line);
      syntax_.function_numbers[alias] = number;
      in_.expect(';');
    } else if (take("entry")) {
      parse_function(true);
    } else if (take("func")) {
      parse_function(false);
    } else if (at_declaration()) {
      for (Variable& variable : declaration()) {
        if (variable.space == StateSpace::local || variable.space >= StateSpace::parameter)
          in_.fail_at(variable.line, "outside a function, a variable must be .global, .const or .shared");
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
    const std::optional<Operand> result = at(TokenKind::number) ? number_in(in_.peek().text) : std::nullopt;
    if (!result) in_.fail_expecting("a number of at most 64 bits");
    in_.next();
    return *result;
  }

  std::uint64_t integer() { return integer_in(number()); }

  [[nodiscard]] std::uint64_t integer_in(const Operand& constant) const {
    if (constant.kind != Operand::Kind::integer) in_.fail("a constant integer is needed here");
    return constant.value;
  }

  /// In a call, parentheses hold lists. Elsewhere they hold expressions.
  std::vector<Operand> operands_until(char end, int depth, bool is_call = false) {
    std::vector<Operand> items;
    if (in_.take(end)) return items;
    do {
      items.push_back(is_call && in_.take('(')
                          ? Operand{.kind = Operand::Kind::list, .items = operands_until(')', depth)}
                          : operand(depth + 1));
    } while (in_.take(','));
    in_.expect(end);
    return items;
  }

  Operand enclosed(char end, int depth) {
    Operand inner = operand(depth + 1);
    in_.expect(end);
    return inner;
  }

  Operand named(int depth) {
    Operand result{.name = in_.expect(TokenKind::name, "an operand")};
    if (result.name == "WARP_SZ") return {.kind = Operand::Kind::integer, .value = 32};
    if (result.name == "generic" && in_.take('(')) return enclosed(')', depth);
    if (at(TokenKind::directive)) result.selector = in_.next().text;
    result.is_element = in_.take('[');
    if (result.is_element) result.value = integer_in(enclosed(']', depth));
    return result;
  }

  Operand negative(Operand operand) const {
    using enum Operand::Kind;
    if (operand.kind == list || operand.kind == address) in_.fail("a list or an address cannot be negative");
    if (operand.kind == name) {
      operand.has_minus = !operand.has_minus;
    } else {
      const std::uint64_t sign = std::uint64_t{1} << (operand.kind == single ? 31 : 63);
      operand.value = operand.kind == integer ? 0 - operand.value : operand.value ^ sign;
    }
    return operand;
  }

  Operand term(int depth) {
    require_shallow(depth);
    const auto whole = [](std::uint64_t value, bool is_unsigned) {
      return Operand{.kind = Operand::Kind::integer, .is_unsigned = is_unsigned, .value = value};
    };
    if (in_.take('[')) return {.kind = Operand::Kind::address, .items = operands_until(']', depth)};
    if (in_.take('{')) return {.kind = Operand::Kind::list, .items = operands_until('}', depth)};
    if (in_.take('(')) {
      const bool is_unsigned = take("u64");
      if (!is_unsigned && !take("s64")) return enclosed(')', depth);
      in_.expect(')');
      return whole(integer_in(term(depth + 1)), is_unsigned);
    }
    if (in_.take('+')) return term(depth + 1);
    if (in_.take('-')) return negative(term(depth + 1));
    if (in_.take('~')) return whole(~integer_in(term(depth + 1)), true);
    if (in_.take('!')) {
      Operand inner = term(depth + 1);
      inner.is_negated = !inner.is_negated;
      return inner.kind == Operand::Kind::name ? inner : whole(integer_in(inner) == 0 ? 1 : 0, false);
    }
    if (!at(TokenKind::number)) return named(depth);
    Operand result = number();
    // An initializer takes one byte of an address or an integer with 0xff00(value).
    if (!in_.take('(')) return result;
    Operand inner = enclosed(')', depth);
    inner.shift = std::countr_zero(integer_in(result)) % 64;
    if (inner.kind == Operand::Kind::integer) inner.value >>= inner.shift;
    return inner;
  }

  /// Takes the binary operators that bind more tightly than `above`.
  Operand expression(int depth, int above) {
    Operand left = term(depth);
    while (at(TokenKind::mark) && precedence_of(in_.peek().text) > above) {
      const std::string_view mark = in_.next().text;
      Operand right = expression(depth, precedence_of(mark));
      if (mark == "|" && left.kind == Operand::Kind::name)
        return {.kind = Operand::Kind::list, .items = {std::move(left), std::move(right)}};
      const std::optional<Operand> result = evaluated(left, mark, right);
      if (!result) in_.fail("'" + std::string(mark) + "' has no value for these operands");
      left = *result;
    }
    return left;
  }

  Operand operand(int depth) {
    Operand first = expression(depth, 0);
    if (!in_.take('?')) return first;
    const bool holds = integer_in(first) != 0;
    Operand yes = enclosed(':', depth), no = operand(depth + 1);
    yes.is_unsigned = no.is_unsigned = yes.is_unsigned || no.is_unsigned;
    return holds ? yes : no;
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
      } else if (word == "b128") {
        kind.type = b64;
        lanes = 2;
      } else if (const std::optional<Type> type = type_named(word)) {
        kind.type = *type;
      }
    }
    kind.size = lanes * kind.type.bits / 8;
    kind.alignment = std::max({kind.alignment, kind.size, std::size_t{1}});
    return kind;
  }

  /// The ISA fills a short inner list with zeros. This follows ptxas, which does not.
  void flatten(Operand& initializer, std::vector<Operand>& elements) const {
    if (initializer.kind == Operand::Kind::address) in_.fail("an initializer cannot have square brackets");
    if (initializer.kind != Operand::Kind::list) return elements.push_back(std::move(initializer));
    for (Operand& item : initializer.items) flatten(item, elements);
  }

  Variable declarator(Variable variable) {
    variable.line = in_.peek().line;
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
    // The first length is open, so the size so far is that of one row.
    if (is_open && variable.size != 0) variable.size *= (initialized + variable.size - 1) / variable.size;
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

  void require_few_parameters(const Function& kernel) const {
    std::size_t bytes = 0;
    for (const std::string_view name : kernel.parameters) {
      const Variable& parameter = kernel.scopes[0].variables.at(name);
      bytes += (0 - bytes) % parameter.alignment + parameter.size;
    }
    if (bytes > most_parameter_bytes)
      in_.fail_at(kernel.line, "a kernel's parameters may have at most 32764 bytes");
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
      std::array<unsigned, 3> sizes{1, 1, 1};
      std::size_t axis = 0;
      for (bool more = at(TokenKind::number); more; more = in_.take(',')) {
        const unsigned size = std::min<std::uint64_t>(integer(), max_threads);
        if (axis < sizes.size()) sizes[axis++] = size;
        threads = std::min<std::uint64_t>(threads * size, max_threads);
      }
      if (word == "reqnctapercluster") function.cluster = sizes;
      if (word == "maxclusterrank") function.most_cluster_blocks = sizes[0];
      function.needs_cluster |= word == "explicitcluster";
      function.counts_clusters |= word == "blocksareclusters";
      if (word == "maxntid" || word == "reqntid") function.max_threads = threads;
      function.has_fixed_block |= word == "reqntid";
    }
    function.has_body = !in_.take(';');
    if (function.has_body) {
      require_undefined(function.name, function.line);
      in_.expect('{');
      location_ = 0;
      parse_scope(function, 0, 0);
      if (is_kernel) require_few_parameters(function);
    }
    const auto [number, is_new] =
        syntax_.function_numbers.try_emplace(function.name, syntax_.functions.size());
    if (is_new) {
      syntax_.functions.push_back(std::move(function));
    } else if (function.has_body) {
      syntax_.functions[number->second] = std::move(function);
    }
  }

  void declare(NameScope& scope, const Variable& variable) {
    scope.variables[variable.name] = variable;
    const bool is_on_device = variable.space == StateSpace::global || variable.space == StateSpace::constant;
    if (is_on_device && !syntax_.variables.try_emplace(variable.name, variable).second)
      in_.fail_at(variable.line,
                  "a function's .global or .const variable must have a name that is new in the module");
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
        for (const Variable& variable : declaration()) declare(function.scopes[scope], variable);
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
    if (!statement.guard && in_.take(':'))
      return parse_label(function, scope, statement.opcode, statement.line);
    while (at(TokenKind::directive)) statement.modifiers.push_back(in_.next().text);
    statement.operands = operands_until(';', 0, statement.opcode == "call");
    function.statements.push_back(std::move(statement));
  }

  void parse_label(Function& function, std::uint32_t scope, std::string_view label, int line) {
    if (take("callprototype") || take("calltargets")) return skip_past(';');
    if (!take("branchtargets")) {
      if (!function.scopes[scope].labels.try_emplace(label, function.statements.size()).second)
        in_.fail_at(line, "the label " + std::string(label) + " is defined twice");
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
