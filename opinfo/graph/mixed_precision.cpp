#include "opinfo/graph/mixed_precision.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

/// The code of the line that a node comes from. It is the line of a `forward`, so it may show only the call
/// of a function in which the node is made.
class SourceLine {
 public:
  explicit SourceLine(std::string_view source) {
    if (const std::size_t colon = source.find(": "); colon != npos) code_ = source.substr(colon + 2);
    code_ = code_.substr(0, code_.find('#'));
  }

  [[nodiscard]] bool says_float32() const { return names_float32(code_); }

  [[nodiscard]] bool shows_conversion() const {
    return says_float32() || !conversions().empty() || code_.find("dtype=") != npos;
  }

  /// For each method call that converts, from left to right, whether it asks for float32 by name.
  [[nodiscard]] std::vector<bool> conversions() const {
    std::vector<bool> to_float32;
    for (std::size_t at = 0; (at = code_.find('.', at)) != npos; ++at) {
      const std::size_t end = code_.find(')', at);
      const std::string_view call = code_.substr(at, end == npos ? npos : end + 1 - at);
      const bool converts = call == ".float()" || call.starts_with(".to(") || call.starts_with(".type(") ||
                            call.starts_with(".type_as(");
      const bool only_moves =
          call.find("device") != npos && call.find("dtype") == npos && !names_float32(call);
      if (converts && !only_moves) to_float32.push_back(names_float32(call));
    }
    return to_float32;
  }

  /// For `copy = original.to(...)`, the two names. Empty for any other line.
  [[nodiscard]] std::pair<std::string_view, std::string_view> copy_and_original() const {
    const std::size_t equals = code_.find('=');
    const std::size_t dot = code_.find('.');
    if (dot == npos || equals > dot || std::ranges::count(code_, '(') != 1) return {};
    const std::string_view copy = trimmed(code_.substr(0, equals));
    const std::string_view original = trimmed(code_.substr(equals + 1, dot - equals - 1));
    const bool are_names = std::ranges::all_of(copy, is_in_name) && std::ranges::all_of(original, is_in_name);
    if (!are_names || copy == original || !shows_conversion() || !trimmed(code_).ends_with(')')) return {};
    return {copy, original};
  }

  /// Whether the line reads the variable, other than for an attribute that a conversion keeps or is told.
  [[nodiscard]] bool reads(std::string_view variable) const {
    const std::size_t equals = code_.find('=');
    const std::string_view target = code_.substr(0, equals == npos ? 0 : equals);
    const bool assigns = !trimmed(target).empty() && std::ranges::all_of(trimmed(target), is_in_name);
    return has_word(assigns ? code_.substr(equals) : code_, variable,
                    {".dtype", ".device", ".shape", ".size("});
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  static bool is_in_name(char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
  }

  static std::string_view trimmed(std::string_view words) {
    while (words.starts_with(' ')) words.remove_prefix(1);
    while (words.ends_with(' ')) words.remove_suffix(1);
    return words;
  }

  static bool has_word(std::string_view code, std::string_view word,
                       std::initializer_list<std::string_view> not_before = {}) {
    for (std::size_t at = 0; !word.empty() && (at = code.find(word, at)) != npos; at += word.size()) {
      const std::string_view rest = code.substr(at + word.size());
      if ((at == 0 || !is_in_name(code[at - 1])) && (rest.empty() || !is_in_name(rest[0])) &&
          std::ranges::none_of(not_before, [&](std::string_view next) { return rest.starts_with(next); }))
        return true;
    }
    return false;
  }

  static bool names_float32(std::string_view code) {
    return code.find(".float()") != npos || has_word(code, "float32") || has_word(code, "torch.float");
  }

  std::string_view code_;
};

/// "add_" for "aten::add_.Tensor".
std::string_view bare_op_name(const Node& node) {
  const std::string_view name = std::string_view(node.op).substr(node.op.rfind(':') + 1);
  return name.substr(0, name.find('.'));
}

bool is_conversion(const Node& node) {
  return node.op.starts_with("aten::to.") || node.op == "aten::_to_copy" || node.op == "aten::type_as";
}

/// torch.export spells `x.to(device)` with the dtype that `x` has.
bool only_changes_device(const Node& node) {
  return node.op == "aten::to.dtype_layout" || (node.op == "aten::_to_copy" && !node.args.has("dtype"));
}

bool asks_for_float32(const Node& node) {
  const auto* dtype = node.args.get_if<std::string>("dtype");
  return dtype != nullptr && *dtype == "float32";
}

/// Whether the result has the dtype of the first argument, whatever the others have.
bool follows_first_argument(const Node& node) {
  const std::string_view name = bare_op_name(node);
  return name.ends_with("_as") || (name.ends_with('_') && !name.ends_with("__")) || name == "copy";
}

/// Whether the op takes tensors of different floating dtypes.
bool promotes_dtypes(const Node& node) {
  constexpr auto names = std::to_array<std::string_view>(
      {"add",   "sub", "rsub",  "mul",  "div", "pow", "addcmul", "addcdiv", "maximum", "minimum",
       "where", "cat", "stack", "copy", "eq",  "ne",  "lt",      "le",      "gt",      "ge"});
  std::string_view name = bare_op_name(node);
  if (name.ends_with('_')) name.remove_suffix(1);
  return name.ends_with("_as") || std::ranges::count(names, name) > 0;
}

/// Goes through the nodes in order. A float32 value is "wide" if it stays so, and "narrow" if it is cast.
class Float32Parts {
 public:
  explicit Float32Parts(Graph& graph) : graph_(graph), nodes_(std::exchange(graph.nodes, {})) {
    for (const Graph::Input& input : graph.inputs) {
      if (input.is_weight) weights_.insert(input.value);
    }
    for (const Node& node : nodes_) {
      const std::vector<std::size_t> uses = node.uses();
      if (uses.empty() || !std::ranges::all_of(uses, [&](std::size_t use) { return weights_.contains(use); }))
        continue;
      for (const std::size_t value : node.makes()) weights_.insert(value);
    }
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      const Node& node = nodes_[index];
      if (is_conversion(node) && !only_changes_device(node) && !node.makes().empty() &&
          has_dtype(node.makes()[0], DType::float32))
        by_line_[{node.module, node.source}].push_back(index);
    }
    find_what_reaches_floats();
  }

  std::set<std::size_t> separate() && {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      Node node = nodes_[index];
      restore_originals(node);
      const std::vector<std::size_t> floats = floats_read_by(node);
      const bool wide =
          is_conversion(node) ? converts_to_wide(index, node) : computes_wide(index, node, floats);
      if (!wide && std::ranges::any_of(floats, [&](std::size_t value) { return is_wide(value); }))
        last_narrowing_ = index;
      if (!is_conversion(node) && !promotes_dtypes(node) && is_mixed(floats)) convert_arguments(node, wide);
      for (const std::size_t value : node.makes()) {
        if (wide && has_dtype(value, DType::float32)) wide_.insert(value);
      }
      if (is_conversion(node)) remember_conversion(index, node);
      graph_.nodes.push_back(std::move(node));
    }
    return std::move(wide_);
  }

 private:
  /// A conversion that did nothing during the export, and that changes the dtype after the cast.
  struct Conversion {
    std::size_t node = 0;
    std::size_t original = 0;
  };

  [[nodiscard]] bool has_dtype(std::size_t value, DType dtype) const {
    const std::optional<TensorType>& type = graph_.values[value].type;
    return type && type->dtype == dtype;
  }

  [[nodiscard]] bool is_integral(std::size_t value) const {
    const std::optional<TensorType>& type = graph_.values[value].type;
    return !type || is_whole(type->dtype);
  }

  [[nodiscard]] std::size_t rank(std::size_t value) const {
    const std::optional<TensorType>& type = graph_.values[value].type;
    return type ? type->sizes.size() : 0;
  }

  [[nodiscard]] bool is_wide(std::size_t value) const {
    return wide_.contains(value) || has_dtype(value, DType::complex64);
  }

  [[nodiscard]] bool is_mixed(const std::vector<std::size_t>& floats) const {
    return std::ranges::any_of(floats,
                               [&](std::size_t value) { return is_wide(value) != is_wide(floats[0]); });
  }

  [[nodiscard]] std::vector<std::size_t> floats_read_by(const Node& node) const {
    std::vector<std::size_t> values = node.uses();
    std::erase_if(values, [&](std::size_t value) {
      return !has_dtype(value, DType::float32) && !has_dtype(value, DType::complex64);
    });
    return values;
  }

  void find_what_reaches_floats() {
    for (const Graph::Output& output : graph_.outputs) reaches_floats_.insert(output.value);
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      const Node& node = nodes_[index];
      const auto passes_on = [&](std::size_t value) {
        return !is_integral(value) && reaches_floats_.contains(value);
      };
      if (!follows_first_argument(node) && !node.makes().empty() &&
          std::ranges::none_of(node.makes(), passes_on))
        continue;
      for (const std::size_t value : node.uses()) reaches_floats_.insert(value);
    }
  }

  void remember_conversion(std::size_t index, const Node& node) {
    if (node.uses().empty() || node.makes().empty()) return;
    const std::size_t input = node.uses()[0];
    const std::size_t result = node.makes()[0];
    if (!has_dtype(input, DType::float32) || !has_dtype(result, DType::float32)) return;
    if (is_wide(input) != is_wide(result)) {
      conversions_[result] = {.node = index, .original = input};
    } else if (const auto earlier = conversions_.find(input); earlier != conversions_.end()) {
      conversions_[result] = earlier->second;
    }
  }

  /// Whether the node reads `value`, a conversion's result, where the model reads what was converted.
  [[nodiscard]] bool means_original(const Node& node, std::size_t value, const Conversion& conversion) const {
    const Node& converter = nodes_[conversion.node];
    const auto [copy, original] = SourceLine(converter.source).copy_and_original();
    if (const SourceLine line(node.source); node.module == converter.module &&
                                            node.source != converter.source &&
                                            line.reads(copy) != line.reads(original))
      return line.reads(original);
    if (!is_wide(value)) return false;
    if (node.op == "aten::type_as" && node.uses()[0] != value) return true;
    // Once a float32 part has ended, its input is still read by a residual connection or by another branch.
    const auto is_narrow_activation = [&](std::size_t other) {
      return !is_wide(other) && !weights_.contains(other) && rank(other) > 0;
    };
    return last_narrowing_ > conversion.node &&
           (node.module != converter.module || is_conversion(node) ||
            std::ranges::any_of(floats_read_by(node), is_narrow_activation));
  }

  void restore_originals(Node& node) const {
    const Node exported = node;
    for (auto& item : node.args.items) {
      walk_operand(item.value, [&](Expr& expr) {
        while (expr.kind == Expr::Kind::value) {
          const auto found = conversions_.find(expr.value);
          if (found == conversions_.end() || !means_original(exported, expr.value, found->second)) break;
          expr.value = found->second.original;
        }
      });
    }
  }

  /// Whether a later conversion in the same module takes what is computed from this node's result, with no
  /// matrix of weights between the two.
  [[nodiscard]] bool is_converted_back(std::size_t index) const {
    constexpr std::size_t longest_part = 200;
    const Node& first = nodes_[index];
    const std::vector<std::size_t> own = first.makes();
    std::set<std::size_t> part(own.begin(), own.end());
    const auto is_matrix = [&](std::size_t value) { return weights_.contains(value) && rank(value) >= 2; };
    for (std::size_t next = index + 1; next < std::min(nodes_.size(), index + longest_part); ++next) {
      const Node& node = nodes_[next];
      if (!first.module.empty() && node.module != first.module &&
          !node.module.starts_with(first.module + "."))
        break;
      const std::vector<std::size_t> uses = node.uses();
      if (std::ranges::none_of(uses, [&](std::size_t value) { return part.contains(value); })) continue;
      if (is_conversion(node) && !only_changes_device(node)) {
        const bool follows_work = uses[0] != own[0] || !is_conversion(first);
        return part.contains(uses[0]) && follows_work && node.module == first.module &&
               has_dtype(node.makes().at(0), DType::float32) && !SourceLine(node.source).says_float32();
      }
      if (std::ranges::any_of(uses, is_matrix)) break;
      for (const std::size_t value : node.makes()) {
        if (!is_integral(value)) part.insert(value);
      }
    }
    return false;
  }

  /// Whether the float32 that a node asks for is meant as such, and not as the model's dtype.
  [[nodiscard]] bool starts_part(std::size_t index) const {
    const Node& node = nodes_[index];
    if (!asks_for_float32(node) || node.makes().empty()) return false;
    const SourceLine line(node.source);
    if (line.shows_conversion()) return line.says_float32();
    if (std::ranges::all_of(node.uses(), [&](std::size_t value) { return is_integral(value); }))
      return !reaches_floats_.contains(node.makes()[0]);  // Arithmetic on indices, as for a histogram.
    return is_converted_back(index);
  }

  [[nodiscard]] bool converts_to_wide(std::size_t index, const Node& node) const {
    const std::vector<std::size_t> uses = node.uses();
    if (uses.empty() || node.makes().empty()) return false;
    if (node.op == "aten::type_as") return is_wide(uses.back());
    if (only_changes_device(node) && has_dtype(uses[0], DType::float32)) return is_wide(uses[0]);
    // A conversion to integers or to float64 takes its input as it is, and ends no part.
    if (!has_dtype(node.makes()[0], DType::float32)) return is_wide(uses[0]);
    const SourceLine line(node.source);
    const std::vector<bool> calls = line.conversions();
    const auto own = by_line_.find({node.module, node.source});
    if (own != by_line_.end() && !calls.empty() && own->second.size() % calls.size() == 0) {
      const std::size_t position = std::ranges::lower_bound(own->second, index) - own->second.begin();
      return calls[position % calls.size()];
    }
    // The line does not show each of its conversions.
    if (!is_wide(uses[0]) || conversions_.contains(uses[0])) return starts_part(index);
    return line.says_float32() && std::ranges::count(calls, false) == 0;
  }

  [[nodiscard]] bool computes_wide(std::size_t index, const Node& node,
                                   const std::vector<std::size_t>& floats) const {
    if (starts_part(index)) return true;
    if (floats.empty()) return false;
    if (!is_mixed(floats) || follows_first_argument(node)) return is_wide(floats[0]);
    const auto most_dimensions = [&](bool wide) {
      std::size_t most = 0;
      for (const std::size_t value : floats)
        most = is_wide(value) == wide ? std::max(most, rank(value)) : most;
      return most;
    };
    // A tensor without dimensions does not promote one that has some.
    if (promotes_dtypes(node)) return most_dimensions(true) > 0 || most_dimensions(false) == 0;
    // The export has skipped a conversion, such as one under `if weight.dtype == torch.float16`.
    return most_dimensions(false) < 2;
  }

  void convert_arguments(Node& node, bool wide) {
    int count = 0;
    for (auto& item : node.args.items) {
      walk_operand(item.value, [&](Expr& expr) {
        if (expr.kind != Expr::Kind::value || !has_dtype(expr.value, DType::float32) ||
            is_wide(expr.value) == wide)
          return;
        Node conversion{.name = ++count == 1 ? node.name + ".to" : text("{}.to_{}", node.name, count),
                        .op = "aten::to.dtype",
                        .module = node.module,
                        .call = node.call,
                        .source = node.source,
                        .step = node.step};
        conversion.args = {{"self", expr},
                           {"dtype", "float32"},
                           {"non_blocking", false},
                           {"copy", false},
                           {"memory_format", none}};
        expr = Expr::use(graph_.add_value(conversion.name, graph_.values[expr.value].type));
        if (wide) wide_.insert(expr.value);
        conversion.results = {expr};
        graph_.nodes.push_back(std::move(conversion));
      });
    }
  }

  Graph& graph_;
  const std::vector<Node> nodes_;  ///< As they were exported.
  std::set<std::size_t> weights_;  ///< With what is computed from them alone.
  /// The values from which a floating output is computed without a step through integers.
  std::set<std::size_t> reaches_floats_;
  /// The nodes that convert to float32, by module and source line. A line may have run several times.
  std::map<std::pair<std::string, std::string>, std::vector<std::size_t>> by_line_;
  std::set<std::size_t> wide_;
  std::map<std::size_t, Conversion> conversions_;  ///< By result.
  std::size_t last_narrowing_ = 0;                 ///< The last node that made a narrow value of a wide one.
};

}  // namespace

std::set<std::size_t> separate_float32_parts(Graph& graph) { return Float32Parts(graph).separate(); }

}  // namespace crossref::inline opinfo
