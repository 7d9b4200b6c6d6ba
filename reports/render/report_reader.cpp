#include "reports/render/report_reader.h"

#include <algorithm>

#include "base/input_error.h"
#include "base/json_reader.h"
#include "base/text.h"
#include "reports/analysis/digest.h"
#include "reports/render/model_json.h"
#include "reports/render/render.h"
#include "reports/render/result_json.h"

namespace crossref::inline reports {
namespace {

Counts read_counts(const Field& summary) {
  Counts counts;
  for (std::size_t status = 0; status < status_names.size(); ++status)
    counts.by_status[status] = summary.at(status_names[status]).integer(0, int64_t{1} << 36);
  return counts;
}

/// `unlisted` counts all of the op's cases until count_unlisted() subtracts those that have rows.
OpRun read_op(const Field& row) {
  OpRun run{.op = row.at("op").word(), .backend = row.at("backend").word()};
  row.take("like", run.like);
  row.take("pairing", run.pairing);
  row.take("all_samples", run.all_samples);
  row.take("dtypes_left_out", run.dtypes_left_out);
  row.take("dropped", run.dropped);
  row.take("spec", run.spec);
  row.take("undecided", run.undecided);
  if (const auto summary = row.find("summary")) run.unlisted = read_counts(*summary).by_status;
  return run;
}

/// Every renderer relies on a status that agrees with the failures.
Result read_judged(const Field& row) {
  Result result = read_result(row);
  const std::vector<Failure>& failures = result.findings.failures;
  const bool is_unexpected = std::ranges::count(failures, "", &Failure::excuse) > 0;
  if (is_unexpected != (result.status == Status::fail) ||
      (result.status == Status::xfail && failures.empty()) ||
      (result.status < Status::xfail && !failures.empty()))
    row.at("status").fail(text("'{}' does not go with its failures", name(result.status)));
  return result;
}

Request read_request(const Field& field) {
  Request request;
  field.take("selection", request.selection);
  field.take("replay_flags", request.replay_flags);
  field.take("shipped_tables", request.shipped_tables);
  field.take("all_samples", request.all_samples);
  field.take("named_ops", request.named_ops);
  field.take("filtered", request.filtered);
  field.take("named_dtypes", request.named_dtypes);
  field.take("not_covered", request.not_covered);
  if (const auto tables = field.find("tables")) {
    for (const Field& table : tables->items())
      request.tables.push_back({table.at("name").word(), table.at("json").word()});
  }
  return request;
}

/// Reads everything but the two long lists, "ops" and "results".
void read_head(const Field& head, Report& report) {
  for (const auto& [key, value] : head.at("env").entries()) {
    if (!spells(key, "backends")) report.env[key] = value.word();
  }
  head.at("env").take("backends", report.backends);
  head.take("seed", report.seed);
  head.take("absent", report.absent);
  head.take("partial", report.partial);
  if (const auto request = head.find("request")) report.request = read_request(*request);
  if (head.find("model")) report.model = read_model_members(head);
  if (const auto shard = head.find("shard")) {
    const int count = static_cast<int>(shard->at("count").integer(1, INT32_MAX));
    report.shard = {.index = static_cast<int>(shard->at("index").integer(1, count)), .count = count};
  }
}

void count_unlisted(Report& report, const Field& head) {
  std::map<std::pair<std::string_view, std::string_view>, OpRun*> runs;
  for (OpRun& run : report.ops) {
    if (!runs.try_emplace({run.op, run.backend}, &run).second)
      head.fail(text("ops: {} on {} appears twice", run.op, run.backend));
  }
  for (const Result& result : report.results) {
    const auto run = runs.find({result.op, result.backend});
    if (run == runs.end())
      head.fail(text("ops: {} on {} has results, but is not listed", result.op, result.backend));
    int64_t& unlisted = run->second->unlisted[static_cast<std::size_t>(result.status)];
    unlisted = std::max<int64_t>(unlisted - 1, 0);
  }
  // Only a fuzzing run counts cases that it does not list.
  if (!report.request.selection.contains("fuzz")) {
    for (OpRun& run : report.ops) run.unlisted = {};
  }
  const Counts summary = read_counts(head.at("summary"));
  if (count(report).by_status != summary.by_status)
    head.fail(text("summary: it counts {}, and the results are {}", describe_counts(summary),
                   describe_counts(count(report))));
}

}  // namespace

Report parse_report(std::string_view content, const std::string& name) {
  // A row's "skipped" names a check once for each part of it that was skipped.
  JsonReader reader(content, name, RepeatedKeys::keep_last);
  if (reader.at_end()) throw InputError(name + ": the file is empty");
  if (!reader.is_at('{')) reader.fail(not_json_text);
  Report report;
  // Each row is converted as soon as it is parsed, and the head keeps only an empty list in the rows' place.
  const auto read_rows = [&](const std::string& key, auto& rows, const auto& read) {
    reader.items([&] {
      const std::string origin = text("{}: line {}: {}[{}]", name, reader.line(), key, rows.size());
      rows.push_back(read(Field(reader.value(), origin)));
    });
    return Json::array();
  };
  Json members = Json::object();
  const Field head(members, name);
  reader.members([&](const std::string& key) {
    for (const auto& earlier : members.items()) {
      if (spells(key, earlier.key())) reader.fail(text("the key '{}' appears twice", key));
    }
    if (members.size() == max_keys)
      reader.fail(text("an object has more than {} keys, which is the limit", max_keys));
    members[key] = spells(key, "ops")       ? read_rows(key, report.ops, read_op)
                   : spells(key, "results") ? read_rows(key, report.results, read_judged)
                                            : reader.value();
    // This comes before the rows, so that those of a later format are not reported as damaged.
    if (spells(key, "format")) head.require_format(report_format);
  });
  if (!reader.at_end()) reader.fail("there is more after the report's end");
  head.require_format(report_format);
  if (!head.find("ops") || !head.find("results"))
    head.fail(R"(this is no report of a run: it lacks "ops" or "results")");
  read_head(head, report);
  count_unlisted(report, head);
  return report;
}

Report parse_comparison(std::string_view content, const std::string& name) {
  Report report;
  for_each_document(content, name, [&](const Field& head) {
    head.require_format(report_format);
    report.model = read_model_members(head);
    for (const Field& row : head.at("results").items()) {
      Result& result = report.results.emplace_back(read_judged(row));
      // A status must follow from the findings, since `report show` may work it out again.
      if (result.status == Status::skip && result.unchecked.empty()) result.unchecked = result.note;
    }
  });
  if (!report.model) throw InputError(name + ": the file is empty");
  add_op_runs(report);
  return report;
}

Report read_report(const std::filesystem::path& path) {
  return parse_report(FileBytes(path, max_report_bytes).view(), path);
}

}  // namespace crossref::inline reports
