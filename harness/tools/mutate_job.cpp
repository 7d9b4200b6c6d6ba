#include "harness/tools/mutate_job.h"

#include <algorithm>
#include <list>
#include <sstream>

#include "base/input_error.h"
#include "base/json_input.h"
#include "harness/cases/find_subject.h"
#include "harness/run/fork_server.h"
#include "harness/run/remote.h"
#include "harness/tools/mutant_probes.h"
#include "harness/torch/mutating_backend.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MutantResult, op, dtype, mutant, fate, detail)

namespace {

using Effect = Mutator::Effect;
constexpr int no_mutant = -1;

/// An op in one dtype: its cases and its mutants.
struct Trials {
  Trials(const Job& job, const Unit& unit, const Backend& backend) {
    Job all = job;
    all.samples.clear();
    int64_t dropped = 0;
    cases = unit_cases(all, unit, backend, dropped);
    std::erase_if(cases, [](const Case& call) { return call.outcome != Outcome::value || call.repeat; });
    if (cases.empty()) return;
    for (Case& call : cases) call.grads.clear();
    subject = &find_subject(cases[0].op, cases[0].like, cases[0].spec);
    // The small ones are quick, and catch most.
    std::ranges::stable_partition(cases, [](const Case& call) { return input_elements(call) <= 1 << 12; });
    std::vector<Case> beyond = probes_beyond(*subject, cases);
    const auto others = std::ranges::stable_partition(
        cases, [&](const Case& call) { return selects_sample(job, call.sample); });
    samples = others.begin() - cases.begin();
    for (Case& call : others) call.sample = "the sample is " + call.sample;
    std::ranges::move(beyond, std::back_inserter(cases));
    const Schema& schema = subject->op->schema;
    const auto writes_besides = [&](const Parameter& parameter) {
      return (parameter.written || std::ranges::count(subject->info.writes, parameter.name) > 0) &&
             std::ranges::count(schema.returns, parameter.name) == 0;
    };
    mutants = mutants_of(*subject, parse_dtype(unit.dtype).value(),
                         static_cast<int>(std::ssize(schema.returns) +
                                          std::ranges::count_if(schema.parameters, writes_besides)));
  }

  const Subject* subject = nullptr;
  std::vector<Case> cases;  ///< The samples that are judged, and then the calls that show what they miss.
  std::size_t samples = 0;
  std::vector<Mutant> mutants;
};

/// What one case says of one mutant.
struct Sighting {
  Result result;
  Effect effect = Effect::none;
};

/// Whether the kernel does not fail so on its own, or by less than half as much.
bool is_new(const Failure& failure, const Result& unmutated) {
  return std::ranges::none_of(unmutated.findings.failures, [&](const Failure& own) {
    return own.check == failure.check && (!own.error || failure.error <= 2 * *own.error);
  });
}

/// Runs the trials of one op and dtype in a worker, which is forked with them.
class Hunt {
 public:
  Hunt(const Assignment& assignment, const Trials& trials)
      : assignment_(assignment),
        trials_(trials),
        mutator_(make_mutator(assignment.backend, *trials.subject)),
        inputs_(trials.cases.size()),
        unmutated_(trials.cases.size()),
        remote_(
            [this](const std::string& question, Activity& activity) { return answer(question, activity); },
            assignment.job.timeout) {}

  MutantResult judge(int mutant) {
    std::string slips;
    std::string hides;
    bool changes = false;
    for (std::size_t i = 0; i < trials_.cases.size(); ++i) {
      const bool is_sample = i < trials_.samples;
      if (!is_sample && !hides.empty()) break;
      if (!can_tell(i)) continue;
      const Sighting seen = see(mutant, i);
      const std::string& sample = trials_.cases[i].sample;
      const std::vector<Failure>& failures = seen.result.findings.failures;
      if (!failures.empty() && !is_sample)
        return {.fate = Fate::missed, .detail = "it would show where " + sample};
      if (assignment_.is_unexpected(seen.result))
        return {.fate = Fate::caught,
                .detail = text("{} fails {}", sample, name(main_failure(seen.result).check))};
      for (const Failure& failure : failures) {
        if (hides.empty() && is_new(failure, unmutated(i)))
          hides = text("{} fails {}, which {} excuses", sample, name(failure.check),
                       assignment_.excusing(seen.result, failure)->place);
      }
      changes = changes || seen.effect != Effect::none;
      if (is_sample && slips.empty() && seen.effect == Effect::gross && seen.result.unchecked.empty() &&
          failures.empty() && unmutated(i).findings.failures.empty())
        slips = sample;
    }
    if (!hides.empty()) return {.fate = Fate::hidden, .detail = hides};
    if (!slips.empty() && !trials_.mutants[mutant].may_be_right)
      return {.fate = Fate::missed,
              .detail = text("it changes the result of {}, and every check lets that through", slips)};
    return {.detail =
                changes ? "it changes only what is rounding noise, or left open" : "it changes no result"};
  }

 private:
  const Result& unmutated(std::size_t index) {
    if (!unmutated_[index]) unmutated_[index] = see(no_mutant, index).result;
    return *unmutated_[index];
  }

  /// Whether a failure of the case can be put down to a mutant: the kernel passes it, or it is a sample on
  /// which the kernel fails as a table expects, and in the same way each time.
  bool can_tell(std::size_t index) {
    if (assignment_.skipping(empty_result(trials_.cases[index], assignment_.backend_name)) != nullptr)
      return false;
    const Result& result = unmutated(index);
    const Findings& findings = result.findings;
    if (!result.unchecked.empty()) return false;
    return findings.failures.empty() ||
           (index < trials_.samples && !assignment_.is_unexpected(result) &&
            findings.passed(Check::determinism) && !findings.failed(Check::determinism) &&
            !findings.failed(Check::memory));
  }

  Sighting see(int mutant, std::size_t index) {
    const Remote::Reply reply = remote_.ask(text("{} {}", mutant, index));
    if (reply.death) {
      Result result = empty_result(trials_.cases[index], assignment_.backend_name);
      result.leave_unchecked(Skip::died, "the worker died");
      if (reply.death->check) result.findings.fail(*reply.death->check, reply.death->message);
      return {.result = std::move(result)};
    }
    if (reply.answer[0] == '1') remote_.replace_worker();
    return {.result = unpack_result(std::string_view(reply.answer).substr(2)),
            .effect = static_cast<Effect>(reply.answer[1] - '0')};
  }

  /// Whether it changes a result that the op does not define, such as a buffer for its backward op.
  [[nodiscard]] bool is_private(const Mutant& mutant, const Inputs& inputs) const {
    if (mutant.result < 0 || mutator_->effect() != Effect::gross) return false;
    try {
      const Outputs want = trials_.subject->info.reference(inputs.values);
      return mutant.result < std::ssize(want) && want[mutant.result].absent;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

  /// A digit for whether the worker is spoiled, one for the effect, and the packed result.
  std::string answer(const std::string& question, Activity& activity) {
    int mutant = 0;
    std::size_t index = 0;
    std::istringstream(question) >> mutant >> index;
    if (!runner_)
      runner_.emplace(mutator_->backend(), assignment_.backend_name, assignment_.job.refuses,
                      [&activity](Phase phase) { activity.enter(phase); });
    const Case& call = trials_.cases[index];
    if (!inputs_[index])
      inputs_[index] =
          make_inputs(bind_arguments(trials_.subject->op->schema, call.args, call.sample), call.seed);
    mutator_->plant(mutant == no_mutant ? nullptr : &trials_.mutants[mutant]);
    const Result result = runner_->run(call, *inputs_[index]);
    const bool slips = mutant != no_mutant && result.unchecked.empty() && result.findings.failures.empty();
    const Effect effect =
        slips && is_private(trials_.mutants[mutant], *inputs_[index]) ? Effect::slight : mutator_->effect();
    return text("{:d}{}{}", runner_->spoiled(), static_cast<int>(effect), pack(result));
  }

  const Assignment& assignment_;
  const Trials& trials_;
  std::unique_ptr<Mutator> mutator_;
  std::optional<CaseRunner> runner_;
  std::vector<std::optional<Inputs>> inputs_;
  std::vector<std::optional<Result>> unmutated_;
  Remote remote_;
};

std::vector<Unit> chosen_units(const Job& job, const Plan& plan) {
  std::vector<Unit> units;
  for (const Unit& unit : plan.units) {
    const bool is_usual = unit.dtype == "float32" || unit.dtype == "bfloat16" || unit.dtype == "int64";
    const bool is_first = units.empty() || units.back().op != unit.op;
    if (!unit.dtype.empty() && (is_usual || is_first || !job.dtypes.empty())) units.push_back(unit);
  }
  return units;
}

std::string serialized(const std::vector<MutantResult>& results) {
  return nlohmann::json(results).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<MutantResult> mutate_here(const Job& job, const Send& tell) {
  const StartedBackend started = plan_backend(job, job.backends[0], tell);
  if (!started.plan.absent.empty())
    throw InputError(text("--backend {}: it is absent: {}", job.backends[0], started.plan.absent));
  for (const auto& [name, message] : started.plan.unknown) {
    if (std::ranges::count(job.ops, name) > 0) throw InputError("--op: " + message);
    if (std::ranges::count(job.specs, name) > 0) throw InputError(text("{}: {}", name, message));
  }
  const std::vector<Unit> units = chosen_units(job, started.plan);
  const Assignment assignment = assign(job, job.backends[0], started, {});
  std::list<Errand> errands;
  for (std::size_t first = 0; first < std::min<std::size_t>(job.workers, units.size()); ++first) {
    errands.emplace_back([&](const Send&) {
      std::vector<MutantResult> results;
      for (std::size_t i = first; i < units.size(); i += job.workers) {
        const Trials trials(job, units[i], *started.backend);
        if (trials.subject == nullptr) continue;
        Hunt hunt(assignment, trials);
        for (int mutant = 0; mutant < std::ssize(trials.mutants); ++mutant) {
          const MutantResult found = hunt.judge(mutant);
          results.push_back(
              {units[i].op, units[i].dtype, trials.mutants[mutant].name, found.fate, found.detail});
        }
      }
      return serialized(results);
    });
  }
  std::vector<MutantResult> all;
  for (Errand& errand : errands)
    std::ranges::move(nlohmann::json::parse(errand.finish()).get<std::vector<MutantResult>>(),
                      std::back_inserter(all));
  std::ranges::stable_sort(all, {},
                           [](const MutantResult& result) { return std::tie(result.op, result.dtype); });
  return all;
}

}  // namespace

std::vector<MutantResult> mutate_job(const Job& job) {
  Errand errand([&](const Send& tell) { return serialized(mutate_here(job, tell)); });
  return nlohmann::json::parse(errand.finish()).get<std::vector<MutantResult>>();
}

}  // namespace crossref::harness
