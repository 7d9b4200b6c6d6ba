#include "harness/cases/find_subject.h"

#include <array>
#include <map>

#include "harness/torch/spec/spec_subject.h"

namespace crossref::harness {

namespace {

/// Keyed by op, `like` and spec.
std::map<std::array<std::string, 3>, Subject> subjects;
std::map<std::string, Subject> fallbacks;
std::map<std::string, std::string> specs;

}  // namespace

const Subject& find_subject(const std::string& op, const std::string& like, const std::string& spec) {
  const std::array<std::string, 3> key = {op, like, spec.empty() && like.empty() ? assigned_spec(op) : spec};
  if (const auto found = subjects.find(key); found != subjects.end()) return found->second;
  const Operator& known = *find_operator(op);
  return subjects.emplace(key, key[2].empty() ? record_subject(known, like) : spec_subject(known, key[2]))
      .first->second;
}

const Subject& fallback_subject(const std::string& op) {
  if (!fallbacks.contains(op)) fallbacks.emplace(op, float64_subject(*find_operator(op)));
  return fallbacks.at(op);
}

void assign_spec(const std::string& op, const std::string& path) { specs[op] = path; }
std::string assigned_spec(const std::string& op) { return specs.contains(op) ? specs.at(op) : ""; }

void forget_subjects() {
  subjects.clear();
  fallbacks.clear();
  specs.clear();
  forget_operators();
}

}  // namespace crossref::harness
