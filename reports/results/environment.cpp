#include "reports/results/environment.h"

#include "base/text.h"

namespace crossref::inline reports {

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

Env fields_for(const Report& report, const std::string& backend) {
  Env fields = report.backends.contains(backend) ? report.backends.at(backend) : Env();
  fields.insert(report.env.begin(), report.env.end());
  return fields;
}

}  // namespace crossref::inline reports
