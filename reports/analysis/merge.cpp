#include "reports/analysis/merge.h"

#include <algorithm>
#include <iterator>

#include "base/input_error.h"
#include "base/text.h"
#include "reports/results/identity.h"

namespace crossref::inline reports {
namespace {

Env identity(const Report& report, const std::vector<Entry>& entries) {
  Env fields = run_identity(report, entries);
  std::string ops;
  for (const OpRun& run : report.ops) ops += run.op + " " + run.backend + "\n";
  fields["the list of ops"] = text("{} ({})", report.ops.size(), hex_digest(ops));
  return fields;
}

void require_one_run(const std::vector<NamedReport>& shards) {
  std::map<int, const std::string*> names;
  for (const auto& [name, report] : shards) {
    if (!report.shard) throw InputError(text("{}: it is no shard: that run had no --shard", name));
    if (!report.partial.empty())
      throw InputError(text("{}: the shard is partial: {}. Finish it with --resume", name, report.partial));
  }
  const std::vector<Entry> entries = entries_of(shards[0].report.request);
  const Env first = identity(shards[0].report, entries);
  const int count = shards[0].report.shard.value().count;
  for (const auto& [name, report] : shards) {
    if (const std::vector<std::string> found = differences(first, identity(report, entries)); !found.empty())
      throw InputError(
          text("{} and {} are shards of different runs: {}", shards[0].name, name, join(found, "; ")));
    const int index = report.shard.value().index;
    if (const auto [earlier, is_new] = names.emplace(index, &name); !is_new)
      throw InputError(
          text("{}: shard {}/{} is repeated: {} is that shard too", name, index, count, *earlier->second));
  }
  constexpr std::size_t most_named = 20;
  std::vector<std::string> missing;
  for (int64_t index = 1; index <= count && missing.size() < most_named; ++index) {
    if (!names.contains(static_cast<int>(index))) missing.push_back(text("{}/{}", index, count));
  }
  if (!missing.empty()) {
    throw InputError(text("missing shard{}: {}{}", missing.size() == 1 ? "" : "s", join(missing, ", "),
                          missing.size() + names.size() < count ? ", and more" : ""));
  }
}

void add_machines(Env& fields, const Env& more) {
  for (const auto& [key, value] : more) {
    if (fields[key].find(value) == std::string::npos) fields[key] += " + " + value;
  }
}

}  // namespace

Report merge_shards(std::vector<NamedReport> shards) {
  require_one_run(shards);
  std::ranges::sort(shards, {}, [](const NamedReport& shard) { return shard.report.shard.value().index; });
  Report whole = std::move(shards[0].report);
  for (auto shard = shards.begin() + 1; shard != shards.end(); ++shard) {
    add_machines(whole.env, shard->report.env);
    for (const auto& [backend, fields] : shard->report.backends)
      add_machines(whole.backends[backend], fields);
    std::ranges::move(shard->report.results, std::back_inserter(whole.results));
    shard->report = {};
  }
  whole.shard.reset();
  std::ranges::stable_sort(whole.results, {}, &Result::place);
  const auto twice = std::ranges::adjacent_find(whole.results, [](const Result& one, const Result& next) {
    // Rows that do not stand for a case have odd `place` numbers, and may share one.
    return one.place == next.place && one.place % 2 == 0;
  });
  if (twice != whole.results.end()) {
    throw InputError(text("the shards overlap, at {} {} {}: they do not come from one build of crossref",
                          twice->op, twice->dtype, twice->sample));
  }
  for (Result& result : whole.results) result.place = 0;
  for (OpRun& run : whole.ops) run.all_samples = whole.request.all_samples;
  return whole;
}

}  // namespace crossref::inline reports
