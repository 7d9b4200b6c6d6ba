#include "reports/results/identity.h"

#include <set>

#include "base/text.h"

namespace crossref::inline reports {

Env run_identity(const Report& report, const std::vector<Entry>& entries) {
  std::set<std::string> names = {"cpu", "cpu_vendor", "cpu_isa", "gpu"};
  for (const Entry& entry : entries) {
    for (const auto& limit : entry.env) names.erase(limit.first);
  }
  Env fields = all_fields(report);
  std::erase_if(fields, [&](const auto& field) {
    return names.contains(field.first.substr(field.first.rfind('.') + 1));
  });
  for (const auto& [flag, value] : report.request.selection) fields["--" + flag] = value;
  fields["--seed"] = std::to_string(report.seed);
  if (report.shard) fields["the number of shards"] = std::to_string(report.shard->count);
  if (!report.request.shipped_tables) fields["--no-expect"] = "on";
  for (const TableText& table : report.request.tables)
    fields["--expect"] += text("({})", hex_digest(table.json));
  return fields;
}

}  // namespace crossref::inline reports
