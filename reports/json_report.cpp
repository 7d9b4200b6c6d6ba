#include <algorithm>
#include <cmath>
#include <limits>

#include "opinfo/json_input.h"
#include "reports/render.h"

namespace crossref {
namespace {

/// JSON has no infinity.
double finite(double number) { return std::isfinite(number) ? number : std::numeric_limits<double>::max(); }

Json counts_json(const Counts& counts) {
  Json json = Json::object();
  for (const Status status : {Status::pass, Status::fail, Status::xfail, Status::xpass, Status::skip}) {
    json[std::string(name(status))] = counts[status];
  }
  return json;
}

Json op_json(const OpSummary& summary) {
  const OpRun& run = *summary.run;
  Json json = {{"op", run.op},
               {"backend", run.backend},
               {"status", name(summary.counts.worst())},
               {"summary", counts_json(summary.counts)},
               {"reference", summary.reference()}};
  if (!run.like.empty()) {
    json["like"] = run.like;
    json["pairing"] = run.pairing;
    json["dropped"] = run.dropped;
  }
  if (!run.spec.empty()) json["spec"] = run.spec;
  if (const std::string why = why_skipped(summary); !why.empty()) json["skipped"] = why;
  if (run.undecided) json["undecided"] = true;
  json["all_samples"] = run.all_samples;
  json["dtypes_left_out"] = run.dtypes_left_out;
  return json;
}

template <class Enum, std::size_t size>
Enum from_name(const std::array<std::string_view, size>& names, const std::string& name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

}  // namespace

std::string write_result(const Result& result) {
  Json json = {{"op", result.op},         {"backend", result.backend},     {"dtype", result.dtype},
               {"sample", result.sample}, {"status", name(result.status)}, {"failures", Json::array()},
               {"passed", Json::array()}};
  for (const Failure& failure : result.findings.failures) {
    Json entry = {{"check", name(failure.check)}, {"message", failure.message}};
    if (failure.error) entry["error"] = finite(*failure.error);
    if (!failure.excuse.empty()) entry["expected"] = failure.excuse;
    if (const std::optional<Witness>& witness = failure.witness) {
      entry["witness"] = {{"output", witness->output},
                          {"argument", witness->argument},
                          {"index", witness->index},
                          {"want", witness->want},
                          {"tolerance", finite(witness->tolerance)}};
    }
    json["failures"].push_back(std::move(entry));
  }
  Json& passed = json["passed"];
  for (std::size_t check = 0; check < check_names.size(); ++check) {
    if (result.findings.passes[check]) passed.push_back(check_names[check]);
  }
  for (const SkippedCheck& skip : result.findings.skips)
    json["skipped"][std::string(name(skip.check))] = skip.reason;
  if (!result.ran) json["ran"] = false;
  for (const auto& [key, words] : {std::pair{"unchecked", &result.unchecked},
                                   {"message", &result.note},
                                   {"reference", &result.reference},
                                   {"refusal", &result.refusal},
                                   {"replay", &result.replay}}) {
    if (!words->empty()) json[key] = *words;
  }
  if (result.rmse) json["rmse"] = finite(*result.rmse);
  if (result.noise) json["noise"] = finite(std::round(*result.noise * 100) / 100);
  json["seconds"] = std::round(result.seconds * 1e6) / 1e6;
  std::string row = dump(json);
  if (!result.case_json.empty()) row.insert(row.size() - 1, ",\"case\":" + result.case_json);
  return row;
}

Result parse_result(std::string_view row) {
  const Json json = Json::parse(row);
  const auto number = [](const Json& object, const char* key) {
    return object.contains(key) ? std::optional(object[key].get<double>()) : std::nullopt;
  };
  Result result{.op = json.at("op"),
                .backend = json.at("backend"),
                .dtype = json.at("dtype"),
                .sample = json.at("sample"),
                .unchecked = json.value("unchecked", ""),
                .ran = json.value("ran", true),
                .reference = json.value("reference", ""),
                .refusal = json.value("refusal", ""),
                .rmse = number(json, "rmse"),
                .noise = number(json, "noise"),
                .seconds = json.at("seconds"),
                .case_json = json.contains("case") ? dump(json["case"]) : "",
                .replay = json.value("replay", ""),
                .status = from_name<Status>(status_names, json.at("status")),
                .note = json.value("message", "")};
  for (const Json& failure : json.at("failures")) {
    result.findings.failures.push_back({.check = from_name<Check>(check_names, failure.at("check")),
                                        .message = failure.at("message"),
                                        .error = number(failure, "error"),
                                        .excuse = failure.value("expected", "")});
    if (const auto witness = failure.find("witness"); witness != failure.end()) {
      result.findings.failures.back().witness = {.output = witness->at("output"),
                                                 .argument = witness->at("argument"),
                                                 .index = witness->at("index"),
                                                 .want = witness->at("want"),
                                                 .tolerance = witness->at("tolerance")};
    }
  }
  for (const Json& check : json.at("passed")) result.findings.pass(from_name<Check>(check_names, check));
  if (json.contains("skipped")) {
    for (const auto& skip : json["skipped"].items())
      result.findings.skip(from_name<Check>(check_names, skip.key()), skip.value());
  }
  return result;
}

void write_json(const Report& report, std::ostream& out) {
  Json env = report.env;
  env["backends"] = report.backends;
  out << "{\"format\": " << report_format << ",\n\"env\": " << dump(env) << ",\n\"seed\": " << report.seed
      << ",\n\"summary\": " << dump(counts_json(count(report)))
      << (report.model ? model_members(*report.model) : "") << ",\n\"ops\": [";
  const char* separator = "\n";
  for (const OpSummary& summary : summarize(report))
    out << std::exchange(separator, ",\n") << dump(op_json(summary));
  out << "],\n\"results\": [";
  separator = "\n";
  for (const Result& result : report.results) out << std::exchange(separator, ",\n") << write_result(result);
  out << "]}\n";
}

}  // namespace crossref
