#include <limits>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/json_whole.h"
#include "reports/render/render.h"

namespace crossref::inline reports {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OutputError, name, candidate, baseline, limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Culprit, node, op, replacement, module, source, check, message, region,
                                   steps, confirmed, sample, replay)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeError, node, step, op, module, candidate, baseline, growth, status)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelReport, path, candidate, baseline, bisected, passed, outputs,
                                   broken_promise, culprits, amplifies, nodes, stage, only_with, notes, runs)

namespace {

/// JSON has no infinity. NaN is written as null.
void limit_infinities(nlohmann::json& json) {
  if (json.is_number_float() && std::isinf(json.get<double>())) json = std::numeric_limits<double>::max();
  if (!json.is_structured()) return;
  for (nlohmann::json& item : json) limit_infinities(item);
}

void restore_numbers(nlohmann::json& json) {
  if (json.is_null()) json = NAN;
  if (json == std::numeric_limits<double>::max()) json = HUGE_VAL;
  if (!json.is_structured()) return;
  for (nlohmann::json& item : json) restore_numbers(item);
}

}  // namespace

ModelReport parse_model_members(const std::string& object) {
  try {
    const auto top = nlohmann::json::parse(object, nullptr, true, /*ignore_comments=*/true);
    nlohmann::json json = top.at("model");
    for (const char* key : {"runs", "culprits"}) json[key] = top.at(key);
    const nlohmann::json promise = json.at("broken_promise");
    json["broken_promise"] = promise.is_null() ? nlohmann::json::array() : nlohmann::json::array({promise});
    whole_number<int>(json["runs"]);
    for (const nlohmann::json& node : json.at("nodes")) whole_number<int>(node.at("step"));
    for (const nlohmann::json& culprit : json["culprits"]) {
      for (const nlohmann::json& step : culprit.at("steps")) whole_number<int>(step);
    }
    restore_numbers(json);
    return json.get<ModelReport>();
  } catch (const std::range_error& error) {
    throw InputError(text("a step, or the count of runs: {}", error.what()));
  } catch (const nlohmann::json::exception& error) {
    throw InputError(json_cause(error));
  }
}

std::string pack(const ModelReport& report) {
  std::string packed;
  nlohmann::json::to_cbor(report, packed);
  return packed;
}

ModelReport unpack_model_report(const std::string& packed) {
  return nlohmann::json::from_cbor(packed).get<ModelReport>();
}

std::string model_members(const ModelReport& report) {
  nlohmann::json json = report;
  limit_infinities(json);
  nlohmann::json top = {{"rmse", json["outputs"].empty() ? nlohmann::json() : json["outputs"][0]},
                        {"runs", json["runs"]},
                        {"culprits", json["culprits"]}};
  json["broken_promise"] = report.broken_promise.empty() ? nlohmann::json() : json["broken_promise"][0];
  for (const char* key : {"runs", "culprits"}) json.erase(key);
  top["model"] = json;
  std::string members;
  for (const auto& member : top.items())
    members +=
        ",\n\"" + member.key() + "\": " + member.value().dump(-1, ' ', false, Json::error_handler_t::replace);
  return members;
}

}  // namespace crossref::inline reports
