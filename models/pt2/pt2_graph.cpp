// Reads the graph of an exported program. torch/_export/serde/schema.py is the specification.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/cases/subject.h"
#include "harness/torch/catalog.h"
#include "models/pt2/known_ops.h"
#include "models/pt2/pt2_format.h"
#include "models/writes.h"
#include "opinfo/case/case_file.h"

namespace crossref::models::pt2 {

using namespace harness;

namespace {

constexpr std::size_t most_nodes = 1'000'000;
/// Sizes are folded into trees, which a chain of reused results would make grow without bound.
constexpr std::size_t most_terms = 2000;

/// A union is an object with one key.
std::pair<std::string, const Tree&> only(const Tree& choice) {
  if (!choice.is_object() || choice.size() != 1) throw Refusal("expected an object with one key");
  return {choice.begin().key(), choice.begin().value()};
}

DType read_dtype(const Tree& code) {
  const auto* found = std::ranges::find(dtype_codes, read_integer(code));
  if (found == dtype_codes.end())
    throw Refusal(text("crossref has no dtype with the code {}", read_integer(code)));
  return static_cast<DType>(found - dtype_codes.begin());
}

double read_real(const Tree& number) {
  return number.is_string() ? parse_nonfinite(number.get<std::string>()).value() : number.get<double>();
}

/// An expression that cannot be read stands as a symbol that nothing binds.
Expr read_size(const Tree& size, Symbols& symbols) {
  if (const auto [kind, number] = only(size); kind != "as_expr") return Expr::constant(read_integer(number));
  const std::optional<Expr> expr = parse_expr(size["as_expr"].at("expr_str").get<std::string>(), symbols);
  return expr ? *expr : Expr::of(std::make_shared<const Symbol>());
}

/// Python's integers have no largest, and a bound beyond 64 bits is none.
std::optional<int64_t> read_bound(const Tree& range, const char* key) {
  const Tree bound = range.value(key, Tree());
  if (!bound.is_number() || std::abs(bound.get<double>()) >= 0x1p63) return std::nullopt;
  return read_integer(bound);
}

/// Gives each symbol its range and its hint, before anything refers to it.
void add_symbols(const Tree& program, const Tree& tree, Symbols& symbols) {
  if (!tree.is_structured()) return;
  if (!tree.contains("expr_str")) {
    for (const Tree& item : tree) add_symbols(program, item, symbols);
    return;
  }
  Symbols met;
  const std::optional<Expr> expr = parse_expr(tree["expr_str"].get<std::string>(), met);
  for (const auto& [name, bare] : met) {
    Symbol symbol = symbols.contains(name) ? *symbols[name] : *bare;
    const Tree range = program.value("range_constraints", Tree::object()).value(name, Tree::object());
    symbol.least = read_bound(range, "min_val").value_or(symbol.least);
    symbol.most = read_bound(range, "max_val").value_or(symbol.most);
    const Tree hint = tree.value("hint", Tree());
    if (expr && expr->symbol && hint.contains("as_int") && !name.starts_with('u'))
      symbol.hint = read_integer(hint["as_int"]);
    symbols[name] = std::make_shared<const Symbol>(symbol);
  }
}

/// "blocks.0.mlp" from "L__self__,,M;L__self__blocks.0.mlp,blocks.0.mlp,Mlp".
std::string module_of(const std::string& stack) {
  const std::string last = stack.substr(stack.rfind(';') + 1);
  const std::size_t start = last.find(',') + 1;
  return last.substr(start, last.find(',', start) - start);
}

/// 2 from "L__self__,,M;L__self__norm@2,norm,Norm". A module's first call has no number.
int call_of(const std::string& stack) {
  const std::string last = stack.substr(stack.rfind(';') + 1);
  const std::string key = last.substr(0, last.find(','));
  const std::size_t at = key.rfind('@');
  int call = 0;
  if (at != std::string::npos) std::from_chars(key.data() + at + 1, key.data() + key.size(), call);
  return std::max(call, 0);
}

/// The innermost frame that is not PyTorch's own, or else the innermost.
std::string source_of(const std::string& trace) {
  std::string source;
  bool is_users = false;
  for (std::size_t at = 0; (at = trace.find("File \"", at)) != std::string::npos;) {
    at += 6;
    const std::size_t quote = trace.find("\", line ", at);
    if (quote == std::string::npos) break;
    const std::string file = trace.substr(at, quote - at);
    const bool in_torch = file.find("/torch/") != std::string::npos;
    const bool in_exporter = file.find("/torch/_dynamo/") != std::string::npos;
    if ((in_torch && is_users) || in_exporter) continue;
    is_users = !in_torch;
    source = text("{}:{}", file, std::atoi(trace.c_str() + quote + 8));
    const std::size_t code = trace.find_first_not_of(" \n", trace.find('\n', quote));
    if (code != std::string::npos && trace.compare(code, 6, "File \"") != 0)
      source += ": " + trace.substr(code, trace.find('\n', code) - code);
  }
  return source;
}

class Reader {
 public:
  Reader(const Tree& program, std::string origin) : program_(program), origin_(std::move(origin)) {}

  ExportedProgram read() {
    try {
      const Tree& module = program_.at("graph_module");
      add_symbols(program_, module.at("graph"), symbols_);
      Scope scope{.graph = module.at("graph")};
      read_inputs(module.at("signature").at("input_specs"), scope);
      read_nodes(scope);
      place_ = "the outputs";
      read_outputs(module.at("signature").at("output_specs"), scope);
    } catch (const std::exception& error) {
      // Users need not know the JSON library's numbers for its errors.
      const std::string_view cause = error.what();
      throw InputError(text("{}: {}: {}", origin_, place_,
                            cause.substr(cause.starts_with("[json.") ? cause.find(' ') + 1 : 0)));
    }
    return std::move(result_);
  }

 private:
  /// The top graph, or that of a wrapper, which has names of its own.
  struct Scope {
    const Tree& graph;
    std::map<std::string, Operand> names;
    std::string autocast;  ///< The device type, where autocast is on.
  };

  Graph& graph() { return result_.graph; }

  Operand define(const std::string& name, Scope& scope) {
    const Tree& tensors = scope.graph.at("tensor_values");
    std::optional<TensorType> type;
    if (tensors.contains(name)) {
      type = read_type(tensors[name], symbols_);
      if (tensors[name].at("device").at("type") == "cuda") graph().device = "cuda";
    }
    return scope.names[name] = Expr::use(graph().add_value(name, std::move(type)));
  }

  static Operand lookup(const Tree& name, const Scope& scope) {
    const auto found = scope.names.find(name);
    if (found == scope.names.end())
      throw Refusal(text("nothing before it makes '{}'", name.get<std::string>()));
    return found->second;
  }

  /// `named` gives the operand for the name of a value.
  static Operand argument(const Tree& choice, const std::function<Operand(const Tree&)>& named) {
    const auto [kind, content] = only(choice);
    if (kind == "as_none") return none;
    if (kind == "as_tensor") return named(content.at("name"));
    if (kind == "as_name") return named(content);
    if (kind == "as_int") return read_integer(content);
    if (kind == "as_float") return read_real(content);
    if (kind == "as_complex")
      return Expr::complex(read_real(content.at("real")), read_real(content.at("imag")));
    if (kind == "as_bool") return content.get<bool>();
    if (kind == "as_string") return content.get<std::string>();
    if (kind == "as_device") return content.at("type").get<std::string>();
    if (kind == "as_scalar_type") return std::string(name(read_dtype(content)));
    if (kind == "as_layout" && content == strided_code) return "strided";
    if (kind == "as_memory_format")
      return memory_format_names().at(std::ranges::find(memory_format_codes, read_integer(content)) -
                                      memory_format_codes.begin());
    if (kind == "as_sym_int" || kind == "as_sym_float" || kind == "as_sym_bool" ||
        kind == "as_optional_tensor")
      return argument(content, named);
    if (!content.is_array() || kind.ends_with("_lists") || kind == "as_nested_tensors")
      throw Refusal(text("crossref reads no argument of the kind {}", kind));
    Operand::List list;
    for (const Tree& item : content)
      list.push_back(argument({{kind.substr(0, kind.size() - 1), item}}, named));
    return list;
  }

  static Operand used(const Tree& choice, const Scope& scope) {
    return argument(choice, [&](const Tree& name) { return lookup(name, scope); });
  }

  void read_inputs(const Tree& specs, Scope& scope) {
    for (const Tree& item : specs) {
      const auto [kind, spec] = only(item);
      place_ = text("input {}", result_.inputs.size());
      InputSpec& input = result_.inputs.emplace_back();
      if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        input = {.kind = InputSpec::Kind::weight,
                 .key = spec.at(kind + "_name"),
                 .value = define(spec.at("arg").at("name"), scope).as<Expr>()->value};
      } else if (kind == "user_input" && spec.at("arg").contains("as_tensor")) {
        input = {.kind = InputSpec::Kind::user,
                 .value = define(spec["arg"]["as_tensor"].at("name"), scope).as<Expr>()->value};
      } else if (kind == "user_input" && spec["arg"].contains("as_sym_int")) {
        const std::string name = spec["arg"]["as_sym_int"].at("as_name");
        scope.names[name] = read_size(scope.graph.at("sym_int_values").at(name), symbols_);
      } else if (kind != "constant_input" && kind != "user_input") {
        throw Refusal(text("crossref reads no input of the kind {}", kind));
      }
      if (input.kind != InputSpec::Kind::other && !graph().values[input.value].type)
        throw Refusal("the graph does not describe its tensor");
    }
  }

  void read_outputs(const Tree& specs, const Scope& scope) {
    const Tree& outputs = scope.graph.at("outputs");
    int results = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto [kind, spec] = only(specs.at(i));
      const Operand operand = used(outputs[i], scope);
      Graph::Output output{.name = kind == "loss_output" ? "loss"
                                                         : spec.value("name", text("output {}", results))};
      if (kind == "user_output") ++results;
      for (const char* key : {"parameter_name", "buffer_name", "user_input_name"}) {
        if (spec.contains(key))
          output.name = spec[key].get<std::string>() + (kind.starts_with("gradient") ? ".grad" : "");
      }
      if (kind.ends_with("_mutation")) output.kind = Graph::Output::Kind::state;
      const auto* expr = operand.as<Expr>();
      if (expr == nullptr || expr->kind != Expr::Kind::value || !graph().values[expr->value].type) continue;
      output.value = expr->value;
      graph().outputs.push_back(std::move(output));
    }
    // Unless it was made functional, a graph updates its buffers in place, and does not list them.
    if (!program_.contains("crossref"))
      std::ranges::move(written_inputs(graph()), std::back_inserter(graph().outputs));
    if (graph().outputs.empty()) throw Refusal("none is a tensor, so there is nothing to compare");
  }

  void read_nodes(Scope& scope) {
    for (const Tree& node : scope.graph.at("nodes")) {
      place_ = text("node {}", graph().nodes.size());
      const std::string target = node.at("target");
      std::string name = node.value("name", Tree()).is_string() ? node["name"].get<std::string>() : "";
      // Files before PyTorch 2.11 name only a node's results.
      for (const Tree& output : node.at("outputs")) {
        argument(output,
                 [&](const Tree& result) { return name = name.empty() ? result.get<std::string>() : name; });
      }
      place_ = text("the node {} ({})", name, target);
      if (graph().nodes.size() == most_nodes)
        throw Refusal(text("more than {} nodes, which is the limit", most_nodes));
      if (target.starts_with("torch.ops.higher_order.")) {
        read_wrapper(node, target.substr(target.rfind('.') + 1), scope);
      } else if (target.starts_with("torch.ops.")) {
        read_call(node, {.name = name, .op = canonical_op(target)}, scope);
      } else {
        read_arithmetic(node, target, scope);
      }
    }
  }

  static void name_results(const Tree& node, const Operand::List& operands, Scope& scope) {
    std::size_t next = 0;
    for (const Tree& output : node.at("outputs")) {
      if (output.contains("as_none")) ++next;
      argument(output, [&](const Tree& name) { return scope.names[name] = operands.at(next++); });
    }
  }

  /// Python's arithmetic on sizes becomes part of the arguments that use it.
  static void read_arithmetic(const Tree& node, const std::string& target, Scope& scope) {
    Expr call = Expr::call(canonical_function(target), {});
    if (call.function.empty()) throw Refusal("crossref does not know this function");
    for (const Tree& input : node.at("inputs")) {
      const Operand operand = used(input.at("arg"), scope);
      const Operands held = {{"x", operand}};
      call.operands.push_back(operand.as<Expr>() != nullptr
                                  ? *operand.as<Expr>()
                                  : Expr::constant(operand.as<double>() != nullptr ? Number(held.number("x"))
                                                                                   : held.integer("x")));
    }
    std::size_t terms = 0;
    walk(call, [&](const Expr&) { ++terms; });
    if (terms > most_terms)
      throw Refusal(text("its expression has more than {} terms, which is the limit", most_terms));
    name_results(node, {call}, scope);
  }

  /// Inlines its graph. Nothing here has gradients, so the no-grad wrapper changes nothing.
  void read_wrapper(const Tree& node, const std::string& wrapper, Scope& scope) {
    const bool is_autocast = wrapper == "wrap_with_autocast";
    if (!is_autocast && wrapper != "wrap_with_set_grad_enabled")
      throw Refusal("of the higher-order ops, crossref reads only the no-grad and autocast wrappers");
    const Tree& inputs = node.at("inputs");
    std::size_t next = is_autocast ? 4 : 1;
    Scope inner{.graph = inputs.at(next++).at("arg").at("as_graph").at("graph"), .autocast = scope.autocast};
    if (is_autocast)
      inner.autocast =
          inputs[2].at("arg").at("as_bool") ? inputs[0].at("arg").at("as_string").get<std::string>() : "";
    for (const Tree& input : inner.graph.at("inputs")) {
      const Operand outer = used(inputs.at(next++).at("arg"), scope);
      argument(input, [&](const Tree& name) { return inner.names[name] = outer; });
    }
    read_nodes(inner);
    Operand::List results;
    for (const Tree& output : inner.graph.at("outputs")) results.push_back(used(output, inner));
    name_results(node, results, scope);
  }

  /// Makes autocast's conversions nodes of their own. They give each input the dtype of the result.
  void add_casts(Node& node) {
    const std::optional<TensorType> result =
        node.makes().empty() ? std::nullopt : graph().values[node.makes()[0]].type;
    if (!result || !is_floating(result->dtype)) return;
    for (auto& item : node.args.items) {
      walk_operand(item.value, [&](Expr& expr) {
        std::optional<TensorType> type =
            expr.kind == Expr::Kind::value ? graph().values[expr.value].type : std::nullopt;
        if (!type || !is_floating(type->dtype) || type->dtype == result->dtype ||
            type->dtype == DType::float64)
          return;
        Node cast{.name = unique(text("{}.{}", node.name, item.name), node.step),
                  .op = "aten::to.dtype",
                  .module = node.module,
                  .call = node.call,
                  .source = node.source};
        cast.args = {{"self", expr},
                     {"dtype", std::string(name(result->dtype))},
                     {"non_blocking", false},
                     {"copy", false},
                     {"memory_format", none}};
        expr =
            Expr::use(graph().add_value(cast.name, TensorType{.dtype = result->dtype, .sizes = type->sizes}));
        cast.results = {expr};
        graph().nodes.push_back(std::move(cast));
      });
    }
  }

  std::string unique(const std::string& name, int step) {
    const int use = ++node_names_[{name, step}];
    return use == 1 ? name : text("{}#{}", name, use);
  }

  /// The size that `sym_size` gives, if the model's inputs decide it.
  std::optional<Expr> decided_size(const Tree& node, const Scope& scope) {
    const Tree& result = node.at("outputs").at(0).at("as_sym_int");
    if (!result.contains("as_name")) return Expr::constant(read_integer(result.at("as_int")));
    Expr size =
        read_size(scope.graph.at("sym_int_values").at(result["as_name"].get<std::string>()), symbols_);
    bool decided = true;
    walk(size, [&](const Expr& expr) { decided = decided && (!expr.symbol || expr.symbol->hint); });
    return decided ? std::optional(size) : std::nullopt;
  }

  void read_call(const Tree& tree, Node node, Scope& scope) {
    // Export's own assertions hold dtypes and devices, which a candidate may change.
    if (node.op.starts_with("aten::_assert_") || node.op.starts_with("aten::sym_constrain_range") ||
        node.op.starts_with("profiler::"))
      return;
    if (const std::optional<Expr> size =
            node.op == "aten::sym_size.int" ? decided_size(tree, scope) : std::nullopt)
      return name_results(tree, {*size}, scope);
    if (node.op == "aten::detach_") node.op = "aten::detach";
    const Tree metadata = tree.value("metadata", Tree::object());
    node.source = metadata.value("source", source_of(metadata.value("stack_trace", "")));
    Operands given;
    for (const Tree& input : tree.at("inputs"))
      given.set(input.at("name").get<std::string>(), used(input.at("arg"), scope));
    adopt_known_op(node, given, graph(), result_.notes);
    const Operator* op = find_operator(node.op);
    if (op == nullptr && node.op.starts_with("aten::")) throw Refusal("this LibTorch has no such op");
    if (op == nullptr)
      throw Refusal(
          text("no such op is registered. Name the library that defines it with --load, or the Python "
               "module with --import{}",
               node.source.empty() ? "" : ". It is called from " + node.source));
    for (const auto& item : given.items) {
      if (op->schema.find(item.name) == nullptr)
        throw Refusal(text("the op has no argument \"{}\"", item.name));
    }
    for (const Parameter& parameter : op->schema.parameters) {
      const Operand* operand = given.find(parameter.name);
      if (operand == nullptr && !parameter.default_value)
        throw Refusal(text("it lacks the argument '{}'", parameter.name));
      node.args.set(parameter.name,
                    operand != nullptr ? *operand : constant_operand(*parameter.default_value));
      const Operand& bound = node.args.items.back().value;
      if (parameter.fixed_length > 0 && bound.as<int64_t>() != nullptr)
        node.args.set(parameter.name, Operand::List(parameter.fixed_length, bound));
    }
    if (draws_random_numbers(*op, node.args))
      throw Refusal("it draws random numbers, so no two runs can be compared. Export the model after eval()");
    for (const Tree& output : tree.at("outputs")) {
      const Operand result = argument(output, [&](const Tree& name) { return define(name, scope); });
      node.results.push_back(result.as<Expr>() != nullptr || result.as<Operand::List>() != nullptr ? result
                                                                                                   : none);
    }
    node.results.resize(op->schema.returns.size());

    node.module = module_of(metadata.value("nn_module_stack", ""));
    node.call = call_of(metadata.value("nn_module_stack", ""));
    node.step = std::stoi(metadata.value("step", "0"));
    node.name = unique(node.name.empty() ? node.op.substr(node.op.find("::") + 2) : node.name, node.step);
    if (scope.autocast == graph().device && has_autocast_rule(node.op, scope.autocast)) add_casts(node);
    graph().nodes.push_back(std::move(node));
  }

  const Tree& program_;
  std::string origin_;
  std::string place_ = "the graph";
  Symbols symbols_;
  std::map<std::pair<std::string, int>, int> node_names_;
  ExportedProgram result_;
};

}  // namespace

int64_t read_integer(const Tree& number) {
  if (!number.is_number_integer() || (number.is_number_unsigned() && number.get<int64_t>() < 0))
    throw Refusal(
        text("expected a 64-bit integer, got {}", number.is_number() ? number.dump() : number.type_name()));
  return number.get<int64_t>();
}

TensorType read_type(const Tree& meta, Symbols& symbols) {
  if (meta.at("layout") != strided_code) throw Refusal("crossref reads no sparse or opaque tensors");
  TensorType type{.dtype = read_dtype(meta.at("dtype")), .strides = std::vector<Expr>()};
  for (const Tree& size : meta.at("sizes")) type.sizes.push_back(read_size(size, symbols));
  for (const Tree& stride : meta.at("strides")) type.strides->push_back(read_size(stride, symbols));
  if (type.sizes.size() > max_rank || type.sizes.size() != type.strides->size())
    throw Refusal(text("a tensor has {} sizes and {} strides", type.sizes.size(), type.strides->size()));
  return type;
}

ExportedProgram read_program(const Tree& program, const std::string& origin) {
  return Reader(program, origin).read();
}

}  // namespace crossref::models::pt2
