#include "harness/torch/spec/script.h"

#include <torch/csrc/jit/api/compilation_unit.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/frontend/sugared_value.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <cmath>
#include <numbers>
#include <sstream>

#include "base/input_error.h"
#include "harness/torch/catalog.h"
#include "harness/torch/executor.h"
#include "harness/torch/torch_types.h"
#include "opinfo/spec/packed_tensors.h"

namespace crossref::harness {
namespace {

namespace jit = torch::jit;

bool any_op_starts_with(const std::string& prefix) {
  return std::ranges::any_of(operator_names(), [&](const std::string& op) { return op.starts_with(prefix); });
}

/// A module such as `torch` or `math`. Each offers all ATen ops, the dtypes, and the namespaces of other ops.
struct Namespace : jit::SugaredValue {
  [[nodiscard]] std::string kind() const override { return "namespace"; }

  std::shared_ptr<SugaredValue> attr(const jit::SourceRange& place, jit::GraphFunction& function,
                                     const std::string& name) override {
    if (std::shared_ptr<SugaredValue> found = find(name, function)) return found;
    throw jit::ErrorReport(place) << "there is no op aten::" << name;
  }

  static std::shared_ptr<SugaredValue> find(const std::string& name, jit::GraphFunction& function) {
    const auto constant = [&](const c10::IValue& value) {
      return std::make_shared<jit::SimpleValue>(function.graph()->insertConstant(value));
    };
    const std::map<std::string, double> numbers = {{"inf", HUGE_VAL}, {"nan", NAN}, {"pi", std::numbers::pi}};
    if (numbers.contains(name)) return constant(numbers.at(name));
    for (const char* space : {"torch", "math", "F", "nn", "functional", "ops", "aten"}) {
      if (name == space) return std::make_shared<Namespace>();
    }
    if (const std::optional<DType> dtype = parse_dtype(name); dtype && name.size() > 3)
      return constant(scalar_type(*dtype));
    const c10::Symbol symbol = c10::Symbol::aten(name);
    if (!jit::getAllOperatorsFor(symbol).empty())
      return std::make_shared<jit::BuiltinFunction>(symbol, std::nullopt);
    return any_op_starts_with(name + "::") ? std::make_shared<jit::BuiltinModule>(name) : nullptr;
  }
};

struct Names : jit::Resolver {
  std::shared_ptr<jit::SugaredValue> resolveValue(const std::string& name, jit::GraphFunction& function,
                                                  const jit::SourceRange& /*place*/) override {
    return Namespace::find(name, function);
  }
};

std::string type_of(const Parameter& parameter, bool may_be_none) {
  using Kind = Parameter::Kind;
  const std::map<Kind, std::string> names = {{Kind::tensor, "Tensor"}, {Kind::real, "float"},
                                             {Kind::boolean, "bool"},  {Kind::scalar, "number"},
                                             {Kind::word, "str"},      {Kind::device, "Device"}};
  std::string type = names.contains(parameter.kind) ? names.at(parameter.kind) : "int";
  if (parameter.optional_items) type = text("Optional[{}]", type);
  if (parameter.list) type = text("List[{}]", type);
  return may_be_none ? text("Optional[{}]", type) : type;
}

/// An optional argument that the spec always gives needs no test for None.
bool may_be_none(const Spec& spec, const Parameter& parameter) {
  const auto arg = std::ranges::find(spec.args, parameter.name, &SpecArgument::name);
  if (arg == spec.args.end()) return parameter.default_value->is_none();
  return arg->tensor ? arg->tensor->optional : std::ranges::any_of(arg->choices, &BasicValue<Expr>::is_none);
}

bool mentions(const std::string& script, const std::string& name) {
  const auto is_letter = [&](std::size_t at) {
    return at < script.size() &&
           (std::isalnum(static_cast<unsigned char>(script[at])) != 0 || script[at] == '_');
  };
  for (std::size_t at = script.find(name); at != std::string::npos; at = script.find(name, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + name.size())) return true;
  }
  return false;
}

/// The script as the body of a function that also returns the written arguments.
std::string body_of(const Spec& spec, const Schema& schema, const std::vector<std::string>& written) {
  std::vector<std::string> lines;
  std::istringstream stream(with_dequantize_spelt_out(spec));
  for (std::string line; std::getline(stream, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty()) lines.push_back(line);
  }
  const bool gives_values = std::ranges::count(schema.returns, "") > 0;
  if (gives_values && lines.size() == 1 && !lines[0].starts_with("return ")) lines[0].insert(0, "return ");
  for (const std::string& name : written) {
    if (!mentions(spec.script, name))
      throw InputError(text("{}: reference: it never gives '{}' a value", spec.path, name));
  }
  std::vector<std::string> results = written;
  for (std::string& line : lines) {
    const std::size_t indent = line.find_first_not_of(" \t");
    if (line.compare(indent, 7, "return ") != 0) continue;
    if (indent > 0) throw InputError(text("{}: reference: only the last statement can return", spec.path));
    line.replace(0, 6, "returned =");
    results.insert(results.begin(), "returned");
  }
  if (gives_values && results.size() == written.size())
    throw InputError(
        text("{}: reference: {} returns a value, so the last line must too", spec.path, schema.name));
  return text("  {}\n  return ({},)\n", join(lines, "\n  "), join(results, ", "));
}

}  // namespace

void flatten(const c10::IValue& value, jit::Stack& values) {
  if (!value.isTuple() && !value.isList()) return values.push_back(value);
  for (const c10::IValue& item :
       value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef())
    flatten(item, values);
}

Script compile_script(const Spec& spec, const Schema& schema, const std::vector<std::string>& written) {
  std::vector<std::string> parameters;
  std::vector<bool> takes_none;
  for (const Parameter& parameter : schema.parameters) {
    takes_none.push_back(may_be_none(spec, parameter));
    parameters.push_back(text("{}: {}", parameter.name, type_of(parameter, takes_none.back())));
  }
  std::vector<std::string> sizes;
  for (const SpecSize& size : spec.sizes) {
    if (size.name == leading_dims || schema.find(size.name) != nullptr || !mentions(spec.script, size.name))
      continue;
    sizes.push_back(size.name);
    parameters.push_back(size.name + ": int");
  }
  const std::string source =
      text("def reference({}):\n{}", join(parameters, ", "), body_of(spec, schema, written));
  const auto unit = std::make_shared<jit::CompilationUnit>();
  std::shared_ptr<jit::Code> code;
  try {
    jit::Function& function = *unit->define(std::nullopt, source, std::make_shared<Names>(), nullptr).at(0);
    // Use only the interpreter. The graph executor would fuse ops with a compiler that is itself under test.
    code = std::make_shared<jit::Code>(jit::toGraphFunction(function).graph(), "reference");
  } catch (const std::exception& error) {
    std::string cause = message_of(error);
    cause.erase(0, cause.find_first_not_of('\n'));
    throw InputError(text("{}: reference: {}", spec.path, cause));
  }
  return [unit, code, sizes, takes_none](jit::Stack stack, const Sizes& known) {
    for (std::size_t i = 0; i < takes_none.size(); ++i) {
      if (stack[i].isNone() && !takes_none[i]) throw Uncovered("the spec has no None for an argument");
    }
    for (const std::string& size : sizes) {
      if (!known.contains(size)) throw Uncovered(text("the arguments do not show the size '{}'", size));
      stack.emplace_back(known.at(size));
    }
    jit::InterpreterState(*code).run(stack);
    jit::Stack values;
    flatten(stack.at(0), values);
    return values;
  };
}

}  // namespace crossref::harness
