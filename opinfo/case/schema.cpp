#include "opinfo/case/schema.h"

#include <algorithm>
#include <cmath>

#include "base/input_error.h"
#include "base/text.h"
#include "opinfo/case/case_file.h"

namespace crossref::inline opinfo {
namespace {

using Kind = Parameter::Kind;

std::string describe(const Value& value) {
  if (const auto* word = value.as<std::string>()) return text("the string '{}'", word->substr(0, 80));
  if (const auto* whole = value.as<int64_t>()) return std::to_string(*whole);
  if (const auto* real = value.as<double>()) return text("{}", *real);
  if (const auto* flag = value.as<bool>()) return text("{}", *flag);
  if (value.is_none()) return "null";
  return value.as<TensorSpec>() != nullptr ? "a tensor" : "a list";
}

Value named_constant(Kind kind, const std::string& word, const std::string& place) {
  const auto unknown = [&](std::string_view what, const std::vector<std::string>& known) {
    return InputError(text("{}: {}", place, unknown_name(what, word, known)));
  };
  if (kind == Kind::dtype) {
    const std::optional<DType> dtype = parse_dtype(word);
    if (!dtype) throw unknown("dtype", dtype_names());
    return std::string(name(*dtype));
  }
  std::string plain = lowercase(word);
  if (plain.starts_with("torch.")) plain.erase(0, 6);
  if (plain.ends_with("_format")) plain.resize(plain.size() - 7);
  const std::vector<std::string> known = kind == Kind::memory_format ? memory_format_names()
                                         : kind == Kind::layout      ? std::vector<std::string>{"strided"}
                                                                : std::vector<std::string>{"cpu", "cuda"};
  if (std::ranges::count(known, plain) == 0) {
    throw unknown(kind == Kind::memory_format ? "memory format"
                  : kind == Kind::layout      ? "layout"
                                              : "device",
                  known);
  }
  return plain;
}

std::optional<Value> bind_item(Kind kind, const Value& value, const std::string& place) {
  const auto* whole = value.as<int64_t>();
  const auto* real = value.as<double>();
  const auto* word = value.as<std::string>();
  const auto keep_if = [&](const void* held) {
    return held != nullptr ? std::optional(value) : std::nullopt;
  };
  switch (kind) {
    case Kind::tensor:
      return keep_if(value.as<TensorSpec>());
    case Kind::word:
      return keep_if(word);
    case Kind::boolean:
      if (whole != nullptr && (*whole == 0 || *whole == 1)) return Value(*whole == 1);
      return keep_if(value.as<bool>());
    case Kind::integer:
      if (real != nullptr && std::abs(*real) < 0x1p53 && *real == std::trunc(*real))
        return Value(static_cast<int64_t>(*real));
      return keep_if(whole);
    case Kind::real:
    case Kind::scalar:
      if (word != nullptr) return parse_nonfinite(*word);
      if (whole != nullptr) return kind == Kind::real ? Value(static_cast<double>(*whole)) : value;
      return kind == Kind::scalar && value.as<bool>() != nullptr ? value : keep_if(real);
    case Kind::dtype:
    case Kind::memory_format:
    case Kind::layout:
    case Kind::device:
      return word != nullptr ? std::optional(named_constant(kind, *word, place)) : std::nullopt;
    case Kind::other:
      break;
  }
  return std::nullopt;
}

/// The parameter of this name, or else the one that differs only in letter case.
const Parameter* find_loosely(const Schema& schema, const std::string& name) {
  if (const Parameter* exact = schema.find(name)) return exact;
  const auto found = std::ranges::find(schema.parameters, lowercase(name),
                                       [](const Parameter& p) { return lowercase(p.name); });
  return found == schema.parameters.end() ? nullptr : &*found;
}

void check_views(const Arguments& args, const std::string& origin) {
  args.for_each_tensor([&](const std::string& name, const TensorSpec& view) {
    if (view.view_of.empty()) return;
    const TensorSpec* base = nullptr;
    std::vector<std::string> names;
    args.for_each_tensor([&](const std::string& other, const TensorSpec& tensor) {
      if (!tensor.view_of.empty()) return;
      names.push_back(other);
      if (other == view.view_of) base = &tensor;
    });
    const std::string place = text("{}: args.{}.view_of", origin, name);
    if (base == nullptr)
      throw InputError(
          text("{}: {}", place, unknown_name("tensor with a storage of its own", view.view_of, names)));
    if (base->dtype != view.dtype)
      throw InputError(text("{}: two views of one storage need the same dtype", place));
  });
}

}  // namespace

const Parameter* Schema::find(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  return found == parameters.end() ? nullptr : &*found;
}

const std::vector<std::string>& memory_format_names() {
  static const std::vector<std::string> names = {"contiguous", "preserve", "channels_last",
                                                 "channels_last_3d"};
  return names;
}

Value bind_value(const Parameter& parameter, const Value& value, const std::string& place) {
  if (value.is_none() && parameter.optional) return none;
  const auto item = [&](const Value& given) {
    std::optional<Value> bound =
        given.is_none() && parameter.optional_items ? given : bind_item(parameter.kind, given, place);
    if (bound) return *std::move(bound);
    if (parameter.kind == Kind::other)
      throw InputError(text("{}: a case cannot hold a value of type {}", place, parameter.type));
    throw InputError(text("{}: expected {}, got {}", place, parameter.type, describe(given)));
  };
  if (!parameter.list) return item(value);
  const auto* given = value.as<Value::List>();
  if (given == nullptr && parameter.fixed_length > 0) return Value::List(parameter.fixed_length, item(value));
  if (given == nullptr)
    throw InputError(text("{}: expected a list, {}, got {}", place, parameter.type, describe(value)));
  Value::List list;
  for (const Value& each : *given) list.push_back(item(each));
  return list;
}

Arguments bind_arguments(const Schema& schema, const Arguments& given, const std::string& origin) {
  std::vector<const Value*> values(schema.parameters.size());
  for (const auto& [name, value] : given.items) {
    const Parameter* parameter = find_loosely(schema, name);
    if (parameter == nullptr) {
      std::vector<std::string> names;
      names.reserve(schema.parameters.size());
      for (const Parameter& known : schema.parameters) names.push_back(known.name);
      throw InputError(
          text("{}: args: for {}, {}", origin, schema.name, unknown_name("argument", name, names)));
    }
    const Value*& slot = values[parameter - schema.parameters.data()];
    if (slot != nullptr) throw InputError(text("{}: args: '{}' is given twice", origin, parameter->name));
    slot = &value;
  }
  Arguments bound;
  bound.items.reserve(values.size());
  std::string place = origin + ": args.";
  const std::size_t prefix = place.size();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    if (values[i] == nullptr && !parameter.default_value) {
      throw InputError(text("{}: args: {} needs the argument '{}' ({})", origin, schema.name, parameter.name,
                            parameter.type));
    }
    place.replace(prefix, std::string::npos, parameter.name);
    bound.items.push_back({parameter.name, values[i] != nullptr ? bind_value(parameter, *values[i], place)
                                                                : *parameter.default_value});
    visit_tensors(parameter.name, bound.items.back().value,
                  [&](const std::string&, const TensorSpec& tensor) {
                    if (tensor.fill.kind == Fill::Kind::unset && !parameter.written) {
                      throw InputError(text("{}: only an argument that the op writes can be unset", place));
                    }
                  });
  }
  check_views(bound, origin);
  return bound;
}

}  // namespace crossref::inline opinfo
