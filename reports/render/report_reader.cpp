#include "reports/render/report_reader.h"

#include <set>

#include "base/json_cursor.h"
#include "reports/analysis/digest.h"
#include "reports/render/render.h"
#include "reports/results/json_rows.h"

namespace crossref::inline reports {
namespace {

Counts parse_counts(const Json& summary) {
  Counts counts;
  for (std::size_t status = 0; status < status_names.size(); ++status) {
    counts.by_status[status] = member<int64_t>(summary, std::string(status_names[status]).c_str());
    if (counts.by_status[status] < 0 || counts.by_status[status] > int64_t{1} << 36)
      throw InputError(text("summary: {} is no count of cases", counts.by_status[status]));
  }
  return counts;
}

/// For now, `unlisted` counts all of its cases.
OpRun parse_op(std::string_view row) {
  const Json json = parse_object(row);
  OpRun run{.op = member<std::string>(json, "op"), .backend = member<std::string>(json, "backend")};
  take_member(json, "like", run.like);
  take_member(json, "pairing", run.pairing);
  take_member(json, "all_samples", run.all_samples);
  take_member(json, "dtypes_left_out", run.dtypes_left_out);
  take_member(json, "dropped", run.dropped);
  take_member(json, "spec", run.spec);
  take_member(json, "undecided", run.undecided);
  if (json.contains("summary")) run.unlisted = parse_counts(json["summary"]).by_status;
  return run;
}

/// Every renderer relies on a status that goes with the failures.
Result parse_judged(std::string_view row) {
  Result result = parse_result(row);
  const std::vector<Failure>& failures = result.findings.failures;
  const bool is_unexpected = std::ranges::count(failures, "", &Failure::excuse) > 0;
  if (is_unexpected != (result.status == Status::fail) ||
      (result.status == Status::xfail && failures.empty()) ||
      (result.status < Status::xfail && !failures.empty()))
    throw InputError(text("status: '{}' does not go with its failures", name(result.status)));
  return result;
}

Request parse_request(const Json& json) {
  Request request;
  take_member(json, "selection", request.selection);
  take_member(json, "replay_flags", request.replay_flags);
  take_member(json, "shipped_tables", request.shipped_tables);
  take_member(json, "all_samples", request.all_samples);
  take_member(json, "named_ops", request.named_ops);
  take_member(json, "filtered", request.filtered);
  take_member(json, "named_dtypes", request.named_dtypes);
  take_member(json, "not_covered", request.not_covered);
  for (const Json& table : list_member(json, "tables"))
    request.tables.push_back({member<std::string>(table, "name"), member<std::string>(table, "json")});
  return request;
}

void parse_env(const Json& env, Report& report) {
  if (!env.is_object()) throw InputError("env: expected an object");
  take_member(env, "backends", report.backends);
  for (const auto& field : env.items()) {
    if (field.key() != "backends") report.env[field.key()] = member<std::string>(env, field.key().c_str());
  }
}

/// All but the two long lists.
void parse_head(const Json& head, Report& report) {
  parse_env(member<Json>(head, "env"), report);
  take_member(head, "seed", report.seed);
  take_member(head, "absent", report.absent);
  take_member(head, "partial", report.partial);
  if (head.contains("request")) report.request = parse_request(head["request"]);
  if (head.contains("model")) report.model = parse_model_members(dump(head));
  if (!head.contains("shard")) return;
  const auto index = member<int64_t>(head["shard"], "index");
  const auto count = member<int64_t>(head["shard"], "count");
  if (index < 1 || index > count || count > INT32_MAX)
    throw InputError(text("shard: there is no shard {} of {}", index, count));
  report.shard = {.index = static_cast<int>(index), .count = static_cast<int>(count)};
}

void count_unlisted(Report& report, const Counts& summary) {
  std::map<std::pair<std::string_view, std::string_view>, OpRun*> runs;
  for (OpRun& run : report.ops) {
    if (!runs.try_emplace({run.op, run.backend}, &run).second)
      throw InputError(text("ops: {} on {} stands twice", run.op, run.backend));
  }
  for (const Result& result : report.results) {
    const auto run = runs.find({result.op, result.backend});
    if (run == runs.end())
      throw InputError(text("ops: {} on {} has results, but is not listed", result.op, result.backend));
    int64_t& unlisted = run->second->unlisted[static_cast<std::size_t>(result.status)];
    unlisted = std::max<int64_t>(unlisted - 1, 0);
  }
  // Only a fuzzing run counts cases that it does not list.
  if (!report.request.selection.contains("fuzz")) {
    for (OpRun& run : report.ops) run.unlisted = {};
  }
  if (count(report).by_status != summary.by_status)
    throw InputError(text("summary: it counts {}, and the results are {}", describe_counts(summary),
                          describe_counts(count(report))));
}

}  // namespace

Report parse_report(std::string_view content, const std::string& name) {
  const std::optional<std::string> converted = from_utf16(content, name);
  JsonCursor cursor(converted ? *converted : content, name);
  if (cursor.at_end()) throw InputError(name + ": the file is empty");
  Report report;
  Json head = Json::object();
  std::set<std::string> keys;
  const auto read_rows = [&](const std::string& key, auto& rows, const auto& parse) {
    cursor.items([&] {
      const std::string_view row = cursor.value();
      try {
        rows.push_back(parse(row));
      } catch (const InputError& error) {
        cursor.fail(text("{}[{}]: {}", key, rows.size(), error.what()));
      }
    });
  };
  cursor.members([&](const std::string& key) {
    if (!keys.insert(key).second) cursor.fail(text("the key '{}' stands twice", key));
    if (keys.size() > max_keys)
      cursor.fail(text("an object has more than {} keys, which is the limit", max_keys));
    if (key == "ops") return read_rows(key, report.ops, parse_op);
    if (key == "results") return read_rows(key, report.results, parse_judged);
    try {
      head[key] = Json::parse(cursor.value(), nullptr, true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
      cursor.fail(text("{}: {}", key, json_cause(error)));
    }
    // A later format is not to be mistaken for damage.
    if (key == "format") Field(head, name).require_format(report_format);
  });
  if (!cursor.at_end()) cursor.fail("there is more after the report's end");
  Field(head, name).require_format(report_format);
  try {
    if (!keys.contains("ops") || !keys.contains("results"))
      throw InputError(R"(this is no report of a run: it lacks "ops" or "results")");
    parse_head(head, report);
    count_unlisted(report, parse_counts(member<Json>(head, "summary")));
  } catch (const InputError& error) {
    throw InputError(text("{}: {}", name, error.what()));
  }
  return report;
}

Report read_report(const std::filesystem::path& path) {
  return parse_report(FileBytes(path, max_report_bytes).view(), path);
}

}  // namespace crossref::inline reports
