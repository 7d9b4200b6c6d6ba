#include "reports/render/model_json.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

namespace crossref::inline reports {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OutputError, name, candidate, baseline, limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Culprit, node, op, replacement, module, source, check, message, region,
                                   steps, confirmed, sample, replay, module_class, call, error, case_file)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeError, node, step, op, module, candidate, baseline, growth, status)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepError, step, candidate, baseline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WeightDifference, name, message, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Unpaired, side, kind, name, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelReport, path, candidate, baseline, bisected, passed, outputs,
                                   broken_promise, culprits, amplifies, nodes, stage, only_with, notes, runs,
                                   layers, compared, ranked, steps, weights, unpaired)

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

/// A culprit's members whose keys are keywords of C++, with those keys.
constexpr std::array<std::pair<const char*, const char*>, 2> keyword_members = {
    {{"module_class", "class"}, {"case_file", "case"}}};

void rename_member(nlohmann::json& object, const char* from, const char* to) {
  if (!object.contains(from)) return;
  nlohmann::json value = std::move(object[from]);
  object.erase(from);
  object[to] = std::move(value);
}

/// Gives an object the members that it may lack: those that the first release did not write, and in a
/// comparison also those that only a graph has.
void add_defaults(nlohmann::json& object, const nlohmann::json& defaults, bool all,
                  std::initializer_list<std::string_view> later) {
  for (const auto& member : defaults.items()) {
    if (all || std::ranges::count(later, member.key()) > 0) object.emplace(member.key(), member.value());
  }
}

}  // namespace

ModelReport read_model_members(const Field& head) {
  // The library would cast any number to an int, so the integers are checked first.
  std::ignore = head.at("runs").as<int>();
  for (const Field& node : head.at("model").at("nodes").items()) std::ignore = node.at("step").as<int>();
  std::vector<Field> culprits = head.at("culprits").items();
  const std::optional<Field> broken = head.at("model").find("broken_promise");
  if (broken) culprits.push_back(*broken);
  for (const Field& culprit : culprits) {
    std::ignore = culprit.at("steps").as<std::vector<int>>();
    if (const auto call = culprit.find("call")) std::ignore = call->as<int>();
  }
  if (const auto steps = head.at("model").find("steps")) {
    for (const Field& step : steps->items()) std::ignore = step.at("step").as<int>();
  }
  bool compared = false;
  head.at("model").take("compared", compared);
  try {
    nlohmann::json json = head.at("model").json();
    for (const char* key : {"runs", "culprits"}) json[key] = head.at(key).json();
    json["broken_promise"] = nlohmann::json::array();
    if (broken) json["broken_promise"].emplace_back(broken->json());
    add_defaults(json, ModelReport(), compared,
                 {"layers", "compared", "ranked", "steps", "weights", "unpaired"});
    for (const char* list : {"culprits", "broken_promise"}) {
      for (nlohmann::json& culprit : json[list]) {
        for (const auto& [member, key] : keyword_members) rename_member(culprit, key, member);
        add_defaults(culprit, Culprit(), compared, {"module_class", "call", "error", "case_file"});
      }
    }
    restore_numbers(json);
    return json.get<ModelReport>();
  } catch (const nlohmann::json::exception& error) {
    head.at("model").fail(json_cause(error));
  }
}

std::string model_members(const ModelReport& report) {
  nlohmann::json json = report;
  limit_infinities(json);
  for (const char* list : {"culprits", "broken_promise"}) {
    for (nlohmann::json& culprit : json[list]) {
      for (const auto& [member, key] : keyword_members) rename_member(culprit, member, key);
    }
  }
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
