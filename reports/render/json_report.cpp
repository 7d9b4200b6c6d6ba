#include <algorithm>
#include <utility>

#include "base/json_input.h"
#include "reports/analysis/coverage.h"
#include "reports/analysis/diagnosis.h"
#include "reports/analysis/gaps.h"
#include "reports/render/model_json.h"
#include "reports/render/render.h"

namespace crossref::inline reports {
namespace {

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
  if (const auto cases = std::ranges::count_if(
          summary.results, [](const Result* row) { return row->eager_only && row->status == Status::pass; });
      cases > 0)
    json["eager_only"] = cases;
  json["all_samples"] = run.all_samples;
  json["dtypes_left_out"] = run.dtypes_left_out;
  return json;
}

Json request_json(const Request& request) {
  Json tables = Json::array();
  for (const TableText& table : request.tables)
    tables.push_back({{"name", table.name}, {"json", table.json}});
  Json json = {{"selection", request.selection},
               {"replay_flags", request.replay_flags},
               {"tables", tables},
               {"shipped_tables", request.shipped_tables},
               {"all_samples", request.all_samples},
               {"named_ops", request.named_ops},
               {"filtered", request.filtered}};
  if (!request.named_dtypes.empty()) json["named_dtypes"] = request.named_dtypes;
  if (!request.not_covered.empty()) json["not_covered"] = request.not_covered;
  return json;
}

/// Writes what can be derived from the rows. read_report() ignores these members.
void write_conclusions(const Report& report, Reader reader, std::ostream& out) {
  Json causes = Json::array();
  for (const Diagnosis& cause : diagnose(report, reader)) {
    const Result& example = cause.group.example();
    causes.push_back({{"op", example.op},
                      {"backend", example.backend},
                      {"dtype", example.dtype},
                      {"sample", example.sample},
                      {"cases", cause.group.cases.size()},
                      {"message", cause.summary}});
  }
  Json gaps = Json::array();
  for (const Gap& gap : find_gaps(report, reader)) {
    gaps.push_back({{"kind", Gap::kind_names[static_cast<std::size_t>(gap.kind)]},
                    {"op", gap.op},
                    {"backend", gap.backend},
                    {"message", gap.message}});
  }
  Json omissions = Json::array();
  for (const Omission& omission : find_omissions(report, reader)) {
    omissions.push_back({{"kind", Omission::kind_names[static_cast<std::size_t>(omission.kind)]},
                         {"ops", omission.ops},
                         {"message", omission.message}});
  }
  out << ",\n\"causes\": " << dump(causes) << ",\n\"gaps\": " << dump(gaps)
      << ",\n\"not_covered\": " << dump(omissions);
}

}  // namespace

void write_json(const Report& report, std::ostream& out, Reader reader) {
  Json env = report.env;
  env["backends"] = report.backends;
  out << "{\"format\": " << report_format << ",\n\"env\": " << dump(env) << ",\n\"seed\": " << report.seed;
  if (!report.partial.empty()) out << ",\n\"partial\": " << dump(report.partial);
  if (!report.absent.empty()) out << ",\n\"absent\": " << dump(report.absent);
  if (report.shard)
    out << ",\n\"shard\": " << dump({{"index", report.shard->index}, {"count", report.shard->count}});
  out << ",\n\"request\": " << dump(request_json(report.request))
      << ",\n\"summary\": " << dump(counts_json(count(report)));
  write_conclusions(report, reader, out);
  out << (report.model ? model_members(*report.model) : "") << ",\n\"ops\": [";
  const char* separator = "\n";
  for (const OpSummary& summary : summarize(report))
    out << std::exchange(separator, ",\n") << dump(op_json(summary));
  out << "],\n\"results\": [";
  separator = "\n";
  for (const Result& result : report.results) out << std::exchange(separator, ",\n") << write_result(result);
  out << "]}\n";
}

}  // namespace crossref::inline reports
