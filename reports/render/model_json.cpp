#include "reports/render/model_json.h"

#include <limits>
#include <tuple>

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

ModelReport read_model_members(const Field& head) {
  // The library would cast any number to an int, so the integers are checked first.
  std::ignore = head.at("runs").as<int>();
  for (const Field& node : head.at("model").at("nodes").items()) std::ignore = node.at("step").as<int>();
  std::vector<Field> culprits = head.at("culprits").items();
  const std::optional<Field> broken = head.at("model").find("broken_promise");
  if (broken) culprits.push_back(*broken);
  for (const Field& culprit : culprits) std::ignore = culprit.at("steps").as<std::vector<int>>();
  try {
    nlohmann::json json = head.at("model").json();
    for (const char* key : {"runs", "culprits"}) json[key] = head.at(key).json();
    json["broken_promise"] = nlohmann::json::array();
    if (broken) json["broken_promise"].emplace_back(broken->json());
    restore_numbers(json);
    return json.get<ModelReport>();
  } catch (const nlohmann::json::exception& error) {
    head.at("model").fail(json_cause(error));
  }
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
