// The command `mutate`.
#include <algorithm>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/text.h"
#include "commands/commands.h"
#include "harness/tools/mutate_job.h"
#include "reports/render/render.h"
#include "reports/render/terminal_text.h"

namespace crossref::commands {

using namespace harness;

namespace {

using Tally = std::array<int64_t, fate_names.size()>;

std::size_t index_of(Fate fate) { return static_cast<std::size_t>(fate); }

void write_mutants(const std::vector<MutantResult>& results, const Tally& total, bool verbose,
                   std::ostream& out) {
  constexpr std::array<std::string_view, 4> words = {"caught", "MISSED", "HIDDEN", "left out"};
  std::map<std::string, Tally> by_op;
  std::size_t width = 2;
  for (const MutantResult& result : results) {
    ++by_op[result.op][index_of(result.fate)];
    width = std::max(width, result.op.size());
    if (verbose || result.fate == Fate::missed || result.fate == Fate::hidden)
      out << printable(text("{}  {}  {}  {}\n  {}\n", words[index_of(result.fate)], result.op, result.dtype,
                            result.mutant, result.detail));
  }
  const auto row = [&](auto op, auto... counts) {
    out << text("{:{}}  {:>6}  {:>6}  {:>6}  {:>8}\n", op, width, counts...);
  };
  const auto [caught, missed, hidden, left_out] = total;
  if (verbose || missed + hidden > 0) out << '\n';
  row("op", "caught", "missed", "hidden", "left out");
  for (const auto& [op, tally] : by_op) row(op, tally[0], tally[1], tally[2], tally[3]);
  const int64_t tried = caught + missed + hidden;
  // Rounded down, so that a miss never reads as 100%.
  const int64_t per_mille = 1000 * caught / std::max<int64_t>(tried, 1);
  out << text("\nThe samples catch {} of {} mutants ({}.{}%). {} more cannot change the result.\n", caught,
              tried, per_mille / 10, per_mille % 10, left_out);
  if (hidden > 0) out << text("The tables hide {} of the {} that are not caught.\n", hidden, missed + hidden);
}

Json report_json(const std::vector<MutantResult>& results, const Tally& total) {
  Json json = {{"format", report_format}, {"summary", Json::object()}, {"mutants", Json::array()}};
  for (std::size_t fate = 0; fate < total.size(); ++fate)
    json["summary"][std::string(fate_names[fate])] = total[fate];
  for (const MutantResult& result : results) {
    json["mutants"].push_back({{"op", result.op},
                               {"dtype", result.dtype},
                               {"mutant", result.mutant},
                               {"status", fate_names[index_of(result.fate)]},
                               {"detail", result.detail}});
  }
  return json;
}

}  // namespace

int mutate_ops(const Options& options) {
  Job job = to_job_on_one_backend(options);
  const std::vector<MutantResult> results = mutate_job(job);
  Tally total{};
  for (const MutantResult& result : results) ++total[index_of(result.fate)];
  if (total[index_of(Fate::left_out)] == std::ssize(results)) {
    throw InputError(text("nothing was checked: {} (see `crossref run`)",
                          results.empty()
                              ? "none of the selected ops has samples and a kernel for " + job.backends[0]
                              : "the kernel passes no sample as it is"));
  }
  write_mutants(results, total, options.verbose, terminal_of(options));
  write_json_output(options, [&](std::ostream& out) { out << dump(report_json(results, total)) << '\n'; });
  if (total[index_of(Fate::missed)] + total[index_of(Fate::hidden)] > 0) return 1;
  for (const std::string& pattern : job.ops) {
    const auto was_tried = [&](const MutantResult& result) {
      return result.op == canonical_op(pattern) && result.fate != Fate::left_out;
    };
    if (!is_glob(pattern) && std::ranges::none_of(results, was_tried))
      throw InputError(text("nothing was checked of {} (see `crossref run`)", canonical_op(pattern)));
  }
  return 0;
}

}  // namespace crossref::commands
