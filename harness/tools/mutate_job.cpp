#include "harness/tools/mutate_job.h"

#include <algorithm>
#include <list>

#include "base/input_error.h"
#include "harness/cases/find_subject.h"
#include "harness/run/assignment.h"
#include "harness/run/backend_setup.h"
#include "harness/run/restarting_worker.h"
#include "harness/tools/mutant_probes.h"
#include "harness/torch/mutating_backend.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {

CROSSREF_PACKED_FIELDS(MutantResult, op, dtype, mutant, fate, detail)

namespace {

using Effect = Mutator::Effect;
constexpr int no_mutant = -1;

/// An op in one dtype: its cases and its mutants.
struct MutationSuite {
  MutationSuite(const Job& job, const Unit& unit, const Backend& backend) {
    Job all = job;
    all.samples.clear();
    int64_t dropped = 0;
    cases = unit_cases(all, unit, backend, dropped);
    std::erase_if(cases, [](const Case& call) { return call.outcome != Outcome::value || call.repeat; });
    if (cases.empty()) return;
    for (Case& call : cases) call.grads.clear();
    subject = &find_subject(cases[0].op, cases[0].like, cases[0].spec);
    // Small cases go first, since they are quick and catch most mutants.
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
struct MutantRun {
  Result result;
  Effect effect = Effect::none;
  bool spoiled = false;  ///< The kernel has left the worker unfit for more cases.
};
CROSSREF_PACKED_FIELDS(MutantRun, result, effect, spoiled)

struct MutantRequest {
  int mutant = no_mutant;
  std::size_t index = 0;  ///< The case to run.
};

/// Whether the failure is the mutant's: the unmutated kernel passes that check, or has less than half the
/// error.
bool is_new(const Failure& failure, const Result& unmutated) {
  return std::ranges::none_of(unmutated.findings.failures, [&](const Failure& own) {
    return own.check == failure.check && (!own.error || failure.error <= 2 * *own.error);
  });
}

/// Runs the mutants of one op and dtype in a worker, which inherits the suite when it is forked.
class MutationTester {
 public:
  MutationTester(const Assignment& assignment, const MutationSuite& suite)
      : assignment_(assignment),
        suite_(suite),
        mutator_(make_mutator(assignment.backend, *suite.subject)),
        inputs_(suite.cases.size()),
        unmutated_(suite.cases.size()),
        worker_([this](const MutantRequest& request,
                       Activity& activity) { return run_in_worker(request, activity); },
                assignment.job.timeout) {}

  MutantResult judge(int mutant) {
    std::string slips;
    std::string hides;
    bool changes = false;
    for (std::size_t i = 0; i < suite_.cases.size(); ++i) {
      const bool is_sample = i < suite_.samples;
      if (!is_sample && !hides.empty()) break;
      if (!can_tell(i)) continue;
      const MutantRun outcome = run(mutant, i);
      const std::string& sample = suite_.cases[i].sample;
      const std::vector<Failure>& failures = outcome.result.findings.failures;
      if (!failures.empty() && !is_sample)
        return {.fate = Fate::missed, .detail = "it would show where " + sample};
      if (assignment_.is_unexpected(outcome.result))
        return {.fate = Fate::caught,
                .detail = text("{} fails {}", sample, name(main_failure(outcome.result).check))};
      for (const Failure& failure : failures) {
        if (hides.empty() && is_new(failure, unmutated(i)))
          hides = text("{} fails {}, which {} excuses", sample, name(failure.check),
                       assignment_.excusing(outcome.result, failure)->place);
      }
      changes = changes || outcome.effect != Effect::none;
      if (is_sample && slips.empty() && outcome.effect == Effect::gross && outcome.result.unchecked.empty() &&
          failures.empty() && unmutated(i).findings.failures.empty())
        slips = sample;
    }
    if (!hides.empty()) return {.fate = Fate::hidden, .detail = hides};
    if (!slips.empty() && !suite_.mutants[mutant].may_be_right)
      return {.fate = Fate::missed,
              .detail = text("it changes the result of {}, and every check lets that through", slips)};
    return {.detail =
                changes ? "it changes only what is rounding noise, or left open" : "it changes no result"};
  }

 private:
  const Result& unmutated(std::size_t index) {
    if (!unmutated_[index]) unmutated_[index] = run(no_mutant, index).result;
    return *unmutated_[index];
  }

  /// Whether a failure of the case can be put down to a mutant: the kernel passes it, or it is a sample on
  /// which the kernel fails as a table expects, and in the same way each time.
  bool can_tell(std::size_t index) {
    if (assignment_.skipping(empty_result(suite_.cases[index], assignment_.backend_name)) != nullptr)
      return false;
    const Result& result = unmutated(index);
    const Findings& findings = result.findings;
    if (!result.unchecked.empty()) return false;
    return findings.failures.empty() ||
           (index < suite_.samples && !assignment_.is_unexpected(result) &&
            findings.passed(Check::determinism) && !findings.failed(Check::determinism) &&
            !findings.failed(Check::memory));
  }

  MutantRun run(int mutant, std::size_t index) {
    std::variant<MutantRun, Death> reply = worker_.call({mutant, index});
    if (const auto* death = std::get_if<Death>(&reply)) {
      Result result = empty_result(suite_.cases[index], assignment_.backend_name);
      result.leave_unchecked(Skip::died, "the worker died");
      if (death->check) result.findings.fail(*death->check, death->message);
      return {.result = std::move(result)};
    }
    if (std::get<MutantRun>(reply).spoiled) worker_.restart();
    return std::get<MutantRun>(std::move(reply));
  }

  /// Whether it changes a result that the op does not define, such as a buffer for its backward op.
  [[nodiscard]] bool is_private(const Mutant& mutant, const Inputs& inputs) const {
    if (mutant.result < 0 || mutator_->effect() != Effect::gross) return false;
    try {
      const Outputs want = suite_.subject->info.reference(inputs.values);
      return mutant.result < std::ssize(want) && want[mutant.result].absent;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

  MutantRun run_in_worker(const MutantRequest& request, Activity& activity) {
    const auto [mutant, index] = request;
    if (!runner_)
      runner_.emplace(mutator_->backend(), assignment_.backend_name, assignment_.job.refuses,
                      phase_recorder(assignment_.backend, activity));
    const Case& call = suite_.cases[index];
    if (!inputs_[index])
      inputs_[index] =
          make_inputs(bind_arguments(suite_.subject->op->schema, call.args, call.sample), call.seed);
    mutator_->plant(mutant == no_mutant ? nullptr : &suite_.mutants[mutant]);
    const Result result = runner_->run(call, *inputs_[index]);
    const bool slips = mutant != no_mutant && result.unchecked.empty() && result.findings.failures.empty();
    const Effect effect =
        slips && is_private(suite_.mutants[mutant], *inputs_[index]) ? Effect::slight : mutator_->effect();
    return {.result = result, .effect = effect, .spoiled = runner_->spoiled()};
  }

  const Assignment& assignment_;
  const MutationSuite& suite_;
  std::unique_ptr<Mutator> mutator_;
  std::optional<CaseRunner> runner_;
  std::vector<std::optional<Inputs>> inputs_;
  std::vector<std::optional<Result>> unmutated_;
  RestartingWorker<MutantRun, MutantRequest> worker_;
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

std::vector<MutantResult> mutate_here(const Job& job, Activity& activity) {
  const StartedBackend started = plan_backend(job, job.backends[0], activity);
  if (!started.plan.absent.empty())
    throw InputError(text("--backend {}: it is absent: {}", job.backends[0], started.plan.absent));
  for (const auto& [name, message] : started.plan.unknown) {
    if (std::ranges::count(job.ops, name) > 0) throw InputError("--op: " + message);
    if (std::ranges::count(job.specs, name) > 0) throw InputError(text("{}: {}", name, message));
  }
  require_inheritable(job, started, "mutate");
  const std::vector<Unit> units = chosen_units(job, started.plan);
  const int workers = workers_for(job, started.plan);
  const Assignment assignment(job, started.plan, *started.backend, job.backends[0]);
  std::list<Child<MutantResult>> testers;
  for (std::size_t first = 0; first < std::min<std::size_t>(workers, units.size()); ++first) {
    testers.emplace_back(
        ChildOptions{.name = "a process that tests mutants"}, [&](Parent<MutantResult>& parent) {
          // The results are only queued until the end, because the parent reads from one process at a time.
          for (std::size_t i = first; i < units.size(); i += workers) {
            const MutationSuite suite(job, units[i], *started.backend);
            if (suite.subject == nullptr) continue;
            MutationTester tester(assignment, suite);
            for (int mutant = 0; mutant < std::ssize(suite.mutants); ++mutant) {
              const MutantResult found = tester.judge(mutant);
              parent.queue(
                  {units[i].op, units[i].dtype, suite.mutants[mutant].name, found.fate, found.detail});
            }
          }
        });
  }
  std::vector<MutantResult> all;
  for (Child<MutantResult>& tester : testers) {
    std::ranges::move(tester.receive_all(), std::back_inserter(all));
    if (tester.death()) tester.throw_death();
  }
  std::ranges::stable_sort(all, {},
                           [](const MutantResult& result) { return std::tie(result.op, result.dtype); });
  return all;
}

}  // namespace

std::vector<MutantResult> mutate_job(const Job& job) {
  return run_in_child("the server of the backend " + job.backends[0],
                      [&](Activity& activity) { return mutate_here(job, activity); });
}

}  // namespace crossref::harness
