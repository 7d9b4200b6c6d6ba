#include <utility>

#include "opinfo/json_input.h"
#include "reports/digest.h"
#include "reports/render.h"

namespace crossref {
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
  json["all_samples"] = run.all_samples;
  json["dtypes_left_out"] = run.dtypes_left_out;
  return json;
}

Json request_json(const Request& request) {
  Json tables = Json::array();
  for (const TableText& table : request.tables)
    tables.push_back({{"name", table.name}, {"json", table.json}});
  return {{"selection", request.selection},
          {"replay_flags", request.replay_flags},
          {"tables", tables},
          {"shipped_tables", request.shipped_tables},
          {"all_samples", request.all_samples},
          {"named_ops", request.named_ops},
          {"filtered", request.filtered}};
}

}  // namespace

void write_json(const Report& report, std::ostream& out) {
  Json env = report.env;
  env["backends"] = report.backends;
  out << "{\"format\": " << report_format << ",\n\"env\": " << dump(env) << ",\n\"seed\": " << report.seed;
  if (!report.partial.empty()) out << ",\n\"partial\": " << dump(report.partial);
  if (!report.absent.empty()) out << ",\n\"absent\": " << dump(report.absent);
  if (report.shard)
    out << ",\n\"shard\": " << dump({{"index", report.shard->index}, {"count", report.shard->count}});
  out << ",\n\"request\": " << dump(request_json(report.request))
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
