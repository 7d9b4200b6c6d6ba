#include "harness/torch/operands.h"

#include <ATen/ScalarOps.h>

#include <algorithm>

#include "base/text.h"
#include "harness/backends/backend.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

using Kind = Parameter::Kind;

c10::IValue number_value(Kind kind, const c10::Scalar& number) {
  if (kind == Kind::tensor) return at::native::wrapped_scalar_tensor(number);
  if (kind == Kind::real) return number.toDouble();
  return kind == Kind::boolean ? c10::IValue(number.toBool()) : c10::IValue(number);
}

c10::IValue item_value(Kind kind, const Operand& operand, c10::Device device, const FindValue& find) {
  if (const auto* flag = operand.as<bool>())
    return kind == Kind::integer ? int64_t{*flag} : number_value(kind, *flag);
  if (const auto* whole = operand.as<int64_t>()) return number_value(kind, *whole);
  if (const auto* real = operand.as<double>()) return number_value(kind, *real);
  if (const auto* word = operand.as<std::string>()) return named_value(kind, *word, device);
  const auto* expr = operand.as<Expr>();
  if (expr == nullptr) return kind == Kind::device ? c10::IValue(device) : c10::IValue();
  if (expr->kind == Expr::Kind::value) {
    const c10::IValue& value = find(expr->value);
    return value.isScalar() ? number_value(kind, value.toScalar()) : value;
  }
  if (expr->is_complex())
    return number_value(
        kind, c10::complex<double>(as_double(expr->operands[0].number), as_double(expr->operands[1].number)));
  const std::optional<Number> number = evaluate(*expr, [&](const Expr& leaf) -> std::optional<Number> {
    if (leaf.kind != Expr::Kind::value || !find(leaf.value).isScalar()) return std::nullopt;
    const c10::Scalar scalar = find(leaf.value).toScalar();
    return scalar.isFloatingPoint() ? Number(scalar.toDouble()) : Number(scalar.toLong());
  });
  if (!number) throw std::runtime_error("a symbolic argument has no value");
  return std::visit([&](auto each) { return number_value(kind, each); }, *number);
}

void store(const Operand& result, c10::IValue value, const FindValue& find) {
  if (const auto* expr = result.as<Expr>()) {
    find(expr->value) = std::move(value);
  } else if (const auto* list = result.as<Operand::List>()) {
    const std::size_t count = value.isList() ? value.toListRef().size() : 1;
    if (!value.isList() || count != list->size())
      throw std::runtime_error(text("it gives {} tensors, and the model expects {}", count, list->size()));
    for (std::size_t i = 0; i < count; ++i) store((*list)[i], value.toListRef()[i], find);
  }
}

}  // namespace

c10::IValue named_value(Kind kind, const std::string& word, c10::Device device) {
  // Whatever device a case names, it means the backend's.
  if (kind == Kind::device) return device;
  if (kind == Kind::dtype) return scalar_type(parse_dtype(word).value());
  if (kind == Kind::layout) return c10::kStrided;
  if (kind != Kind::memory_format) return word;
  return static_cast<int64_t>(std::ranges::find(memory_format_names(), word) - memory_format_names().begin());
}

c10::impl::GenericList list_for(const Parameter& parameter) {
  c10::TypePtr type = c10::IntType::get();
  if (parameter.kind == Kind::tensor) type = c10::TensorType::get();
  if (parameter.kind == Kind::real) type = c10::FloatType::get();
  if (parameter.kind == Kind::boolean) type = c10::BoolType::get();
  if (parameter.kind == Kind::scalar) type = c10::NumberType::get();
  if (parameter.kind == Kind::word) type = c10::StringType::get();
  return c10::impl::GenericList(parameter.optional_items ? c10::OptionalType::create(type) : type);
}

Value plain_value(Kind kind, const c10::IValue& value) {
  if (value.isList()) {
    Value::List list;
    for (const c10::IValue& item : value.toListRef()) list.push_back(plain_value(kind, item));
    return list;
  }
  if (value.isNone() || kind == Kind::other) return none;
  if (value.isBool()) return value.toBool();
  if (value.isDouble()) return value.toDouble();
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return c10::DeviceTypeName(value.toDevice().type(), /*lower_case=*/true);
  if (!value.isInt()) throw Declined(text("crossref cannot hold an argument that is a {}", value.tagKind()));
  switch (kind) {
    case Kind::real:
      return static_cast<double>(value.toInt());
    case Kind::dtype:
      if (const std::optional<DType> dtype = dtype_of(value.toScalarType())) return std::string(name(*dtype));
      throw Declined(text("crossref has no dtype {}", c10::toString(value.toScalarType())));
    case Kind::memory_format:
      return memory_format_names().at(value.toInt());
    case Kind::layout:
      if (value.toLayout() != c10::kStrided) throw Declined("crossref has only strided tensors");
      return "strided";
    default:
      return value.toInt();
  }
}

torch::jit::Stack evaluate_arguments(const Node& node, const Schema& schema, c10::Device device,
                                     const FindValue& find) {
  torch::jit::Stack stack;
  stack.reserve(schema.parameters.size());
  for (const Parameter& parameter : schema.parameters) {
    const Operand& operand = node.args.items.at(stack.size()).value;
    const auto* items = operand.as<Operand::List>();
    if (items == nullptr) {
      stack.push_back(item_value(parameter.kind, operand, device, find));
      continue;
    }
    const c10::impl::GenericList list = list_for(parameter);
    for (const Operand& item : *items) list.push_back(item_value(parameter.kind, item, device, find));
    stack.emplace_back(list);
  }
  return stack;
}

void store_results(const Node& node, torch::jit::Stack returned, const FindValue& find) {
  if (returned.size() < node.results.size())
    throw std::runtime_error(
        text("it gives {} results, and the model expects {}", returned.size(), node.results.size()));
  for (std::size_t i = 0; i < node.results.size(); ++i) store(node.results[i], std::move(returned[i]), find);
}

}  // namespace crossref::harness
