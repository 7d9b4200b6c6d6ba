#include "harness/torch/catalog.h"

#include <algorithm>
#include <array>
#include <map>

#include "harness/torch/operands.h"
#include "harness/torch/python_host.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

using Kind = Parameter::Kind;

/// In the order of DType.
constexpr std::array scalar_types = {c10::kBool,
                                     c10::kByte,
                                     c10::kChar,
                                     c10::kShort,
                                     c10::kInt,
                                     c10::kLong,
                                     c10::kUInt16,
                                     c10::kUInt32,
                                     c10::kUInt64,
                                     c10::kHalf,
                                     c10::kBFloat16,
                                     c10::kFloat,
                                     c10::kDouble,
                                     c10::kFloat8_e4m3fn,
                                     c10::kFloat8_e5m2,
                                     c10::kFloat8_e4m3fnuz,
                                     c10::kFloat8_e5m2fnuz,
                                     c10::kComplexFloat,
                                     c10::kComplexDouble,
                                     c10::kFloat8_e8m0fnu,
                                     c10::kFloat4_e2m1fn_x2};

std::map<std::string, Operator> operators;

std::optional<c10::OperatorHandle> find_handle(const std::string& name) {
  const std::size_t dot = std::min(name.find('.'), name.size());
  return c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), name.substr(std::min(dot + 1, name.size()))});
}

Kind kind_of(const c10::TypePtr& type) {
  switch (type->kind()) {
    case c10::TypeKind::TensorType:
      return Kind::tensor;
    case c10::TypeKind::IntType:
    case c10::TypeKind::SymIntType:
      return Kind::integer;
    case c10::TypeKind::FloatType:
    case c10::TypeKind::SymFloatType:
      return Kind::real;
    case c10::TypeKind::BoolType:
    case c10::TypeKind::SymBoolType:
      return Kind::boolean;
    case c10::TypeKind::NumberType:
      return Kind::scalar;
    case c10::TypeKind::StringType:
      return Kind::word;
    case c10::TypeKind::ScalarTypeType:
      return Kind::dtype;
    case c10::TypeKind::MemoryFormatType:
      return Kind::memory_format;
    case c10::TypeKind::LayoutType:
      return Kind::layout;
    case c10::TypeKind::DeviceObjType:
      return Kind::device;
    default:
      return Kind::other;
  }
}

/// Replaces an optional type with its element type, and returns whether it was optional.
bool unwrap_optional(c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  if (optional) type = optional->getElementType();
  return optional != nullptr;
}

Parameter describe(const c10::Argument& argument) {
  c10::TypePtr type = argument.real_type();
  Parameter parameter{.name = argument.name(), .type = type->str(), .optional = unwrap_optional(type)};
  if (const auto list = type->cast<c10::ListType>()) {
    type = list->getElementType();
    parameter.list = true;
    parameter.optional_items = unwrap_optional(type);
    parameter.fixed_length = argument.N().value_or(0);
  }
  parameter.kind = kind_of(type);
  parameter.keyword_only = argument.kwarg_only();
  if (argument.default_value())
    parameter.default_value = plain_value(parameter.kind, *argument.default_value());
  if (const c10::AliasInfo* alias = argument.alias_info()) {
    parameter.may_alias = true;
    parameter.written =
        alias->isWrite() || std::ranges::any_of(alias->containedTypes(), &c10::AliasInfo::isWrite);
    parameter.is_out = parameter.written && argument.kwarg_only();
  }
  return parameter;
}

Operator describe(const std::string& name, const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  Operator op{
      .schema = {.name = name},
      .is_aten = name.starts_with("aten::"),
      .is_core = handle.hasTag(at::Tag::core),
      .pointwise = handle.hasTag(at::Tag::pointwise),
      .random = handle.hasTag(at::Tag::nondeterministic_seeded),
      .loose_schema = handle.hasTag(at::Tag::maybe_aliasing_or_mutating) ||
                      (name.starts_with("aten::") &&
                       (name.find("unsafe_") != std::string::npos ||
                        handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd)))};
  for (const c10::Argument& argument : schema.arguments()) op.schema.parameters.push_back(describe(argument));
  // Older releases name this parameter "grad", and a case must work on every release.
  if (name == "aten::_cdist_backward" || name == "aten::_pdist_backward")
    op.schema.parameters[0].name = "grad_output";
  for (const c10::Argument& result : schema.returns()) {
    const auto is_result = [&](const c10::Argument& argument) {
      const c10::AliasInfo* theirs = result.alias_info();
      const c10::AliasInfo* mine = argument.alias_info();
      return theirs != nullptr && mine != nullptr && theirs->isWrite() &&
             theirs->beforeSets() == mine->beforeSets();
    };
    const auto found = std::ranges::find_if(schema.arguments(), is_result);
    op.schema.returns.push_back(found != schema.arguments().end() ? found->name() : "");
  }
  op.schema.returns_list =
      schema.returns().size() == 1 && schema.returns()[0].type()->kind() == c10::TypeKind::ListType;
  const auto has_kernel = [&](c10::DispatchKey key) { return handle.hasKernelForDispatchKey(key); };
  if (has_kernel(c10::DispatchKey::Autograd) || has_kernel(c10::DispatchKey::AutogradCPU) ||
      has_kernel(c10::DispatchKey::AutogradCUDA)) {
    op.autograd = Autograd::own;
  } else if (has_kernel(c10::DispatchKey::CompositeImplicitAutograd)) {
    op.autograd = Autograd::composite;
  }
  bool has_meta = handle.hasKernelForDispatchKey(c10::DispatchKey::Meta);
  if (has_python() && !op.is_aten) {
    const torch::jit::Stack traits = call_python("traits", {name, handle.debug()});
    op.is_python = traits.at(0).toBool();
    op.is_plain = traits.at(1).toBool();
    // torch.library.custom_op registers a meta kernel that only raises, until it is given one.
    has_meta = has_meta && !traits.at(2).toBool();
    // It registers an autograd kernel that only raises, too.
    if (traits.at(3).toBool()) op.autograd = Autograd::none;
    op.is_interpreted = traits.at(4).toBool();
  }
  if (has_meta) {
    op.meta = MetaKernel::own;
  } else if (op.is_aten && has_composite_kernel(handle)) {
    // Only ATen's composites count. A user's would read data, which a meta tensor does not have.
    op.meta = MetaKernel::composite;
  }
  return op;
}

}  // namespace

c10::ScalarType scalar_type(DType dtype) { return scalar_types[static_cast<std::size_t>(dtype)]; }

std::optional<DType> dtype_of(c10::ScalarType type) {
  const auto* found = std::ranges::find(scalar_types, type);
  if (found == scalar_types.end()) return std::nullopt;
  return static_cast<DType>(found - scalar_types.begin());
}

c10::OperatorHandle operator_handle(const std::string& name) { return find_handle(name).value(); }

bool has_composite_kernel(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) ||
         op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd) ||
         op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional);
}

const Operator* find_operator(const std::string& name) {
  if (const auto found = operators.find(name); found != operators.end()) return &found->second;
  const std::optional<c10::OperatorHandle> handle = find_handle(name);
  return handle ? &operators.emplace(name, describe(name, *handle)).first->second : nullptr;
}

void forget_operators() { operators.clear(); }

bool has_autocast_rule(const std::string& op, const std::string& device) {
  return operator_handle(op).hasKernelForDispatchKey(device == "cpu" ? c10::DispatchKey::AutocastCPU
                                                                     : c10::DispatchKey::AutocastCUDA);
}

bool has_core_tag(const std::string& op) { return operator_handle(op).hasTag(at::Tag::core); }

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const c10::OperatorName& op : c10::Dispatcher::singleton().getAllOpNames()) {
    names.push_back(op.overload_name.empty() ? op.name : op.name + "." + op.overload_name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace crossref::harness
