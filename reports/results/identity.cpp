#include "reports/results/identity.h"

#include <set>

#include "base/text.h"

namespace crossref::inline reports {

std::string hex_digest(std::string_view content) {
  return text("{:016x}", std::hash<std::string_view>()(content));
}

std::vector<std::string> differences(const Env& one, const Env& other) {
  Env all = one;
  all.insert(other.begin(), other.end());
  std::vector<std::string> found;
  for (const auto& field : all) {
    const auto value = [&](const Env& env) {
      return env.contains(field.first) ? "'" + env.at(field.first) + "'" : "not set";
    };
    if (value(one) != value(other))
      found.push_back(text("{} is {} in the one and {} in the other", field.first, value(one), value(other)));
  }
  return found;
}

Env all_fields(const Report& report) {
  Env fields = report.env;
  for (const auto& [backend, own] : report.backends) {
    fields["backend " + backend] = "present";
    for (const auto& [key, value] : own) fields[text("{}.{}", backend, key)] = value;
  }
  return fields;
}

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

Env fields_for(const Report& report, const std::string& backend) {
  Env fields = report.backends.contains(backend) ? report.backends.at(backend) : Env();
  fields.insert(report.env.begin(), report.env.end());
  return fields;
}

}  // namespace crossref::inline reports
