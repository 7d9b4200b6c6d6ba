#include <cmath>

#include "base/json_input.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/domain.h"
#include "opinfo/case/fill_format.h"

namespace crossref::inline opinfo {
namespace {

Json to_json(double number) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  return number;
}

Json to_json(const Number& number) {
  const auto* whole = std::get_if<int64_t>(&number);
  return whole != nullptr ? Json(*whole) : to_json(std::get<double>(number));
}

/// The value as the tensor would hold it, since the reader refuses a value that an integer dtype cannot hold.
Json element(const Number& number, DType dtype) {
  return is_whole(dtype) ? Json(generate(fill::constant(number), dtype, {}, 0, "").whole[0])
                         : to_json(number);
}

void add_fill(Json& json, const TensorSpec& tensor) {
  const Fill& fill = tensor.fill;
  const DType dtype = tensor.dtype;
  const FillFormat& format = fill_formats()[static_cast<std::size_t>(fill.kind)];
  Json list = Json::array();
  if (format.parameters.empty()) {
    for (const Number& number : fill.numbers) list.push_back(element(number, dtype));
  }
  if (fill.kind == Fill::Kind::values) {
    // The reader would refuse a list that is longer than the tensor, as a mistake in the sizes.
    const int64_t used = numel(tensor.sizes) * (is_complex(dtype) ? 2 : 1);
    if (used < std::ssize(list)) list.erase(list.begin() + used, list.end());
    json["values"] = list;
  } else if (fill.kind == Fill::Kind::choice) {
    json["fill"] = {{"kind", format.name}, {"values", list}};
  } else if (fill.numbers == format.defaults.numbers) {
    json["fill"] = format.name;
  } else {
    json["fill"]["kind"] = format.name;
    for (std::size_t i = 0; i < format.parameters.size(); ++i)
      json["fill"][format.parameters[i]] = to_json(fill.numbers[i]);
  }
  for (const Patch& patch : fill.patches) {
    Json entry = {{"start", patch.start}};
    if (patch.count != 1) entry["count"] = patch.count;
    if (patch.step != 1) entry["step"] = patch.step;
    entry["value"] = element(patch.value, dtype);
    json["patches"].push_back(entry);
  }
}

Json to_json(const Arguments& args);

Json to_json(const TensorSpec& tensor) {
  Json json = {{"dtype", name(tensor.dtype)}, {"sizes", tensor.sizes}};
  if (tensor.strides) json["strides"] = *tensor.strides;
  if (tensor.offset != 0) json["offset"] = tensor.offset;
  if (!tensor.view_of.empty()) json["view_of"] = tensor.view_of;
  if (tensor.from) {
    json["from"] = {
        {"op", tensor.from->op}, {"args", to_json(tensor.from->args)}, {"output", tensor.from->output}};
  } else if (tensor.stored) {
    json["file"] = tensor.stored->file;
    json["key"] = tensor.stored->key;
  } else {
    add_fill(json, tensor);
  }
  if (!tensor.fill_name.empty()) json["fill_name"] = tensor.fill_name;
  return json;
}

Json to_json(const Value& value) {
  if (const auto* tensor = value.as<TensorSpec>()) return to_json(*tensor);
  if (const auto* real = value.as<double>()) return to_json(*real);
  if (const auto* whole = value.as<int64_t>()) return *whole;
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* word = value.as<std::string>()) return *word;
  if (value.is_none()) return nullptr;
  Json list = Json::array();
  for (const Value& item : *value.as<Value::List>()) list.push_back(to_json(item));
  return list;
}

Json to_json(const Arguments& args) {
  Json json = Json::object();
  for (const auto& [name, value] : args.items) json[name] = to_json(value);
  return json;
}

}  // namespace

int64_t input_elements(const Case& call) {
  int64_t count = 0;
  call.args.for_each_tensor(
      [&](const std::string&, const TensorSpec& tensor) { count += numel(tensor.sizes); });
  return count;
}

std::string write_case(const Case& call) {
  Json json = {{"format", case_format}, {"op", call.op}};
  if (!call.like.empty()) json["like"] = call.like;
  if (!call.spec.empty()) json["spec"] = call.spec;
  if (!call.sample.empty()) json["sample"] = call.sample;
  if (call.dtype) json["dtype"] = name(*call.dtype);
  json["seed"] = call.seed;
  if (call.outcome != Outcome::as_reference)
    json["outcome"] = outcome_names[static_cast<std::size_t>(call.outcome)];
  if (!call.settings.empty()) json["settings"] = call.settings;
  if (const std::vector<std::string> words = words_of(call.accepts); !words.empty()) json["accepts"] = words;
  json["args"] = to_json(call.args);
  if (!call.earlier.items.empty()) json["earlier"] = to_json(call.earlier);
  if (!call.required.empty()) json["required"] = call.required;
  if (!call.grads.empty())
    json["grads"] = to_json(call.grads[0].as<std::string>() != nullptr ? call.grads[0] : Value(call.grads));
  if (call.repeat) json["repeat"] = {{"args", call.repeat->args}, {"times", call.repeat->times}};
  for (const ExpectedOutput& promise : call.promises) {
    Json& entry = json["promises"].emplace_back(Json::object());
    if (promise.dtype) entry["dtype"] = name(*promise.dtype);
    if (promise.sizes) entry["sizes"] = *promise.sizes;
    if (promise.strides) entry["strides"] = *promise.strides;
    if (promise.finite) entry["finite"] = true;
  }
  return dump(json);
}

}  // namespace crossref::inline opinfo
