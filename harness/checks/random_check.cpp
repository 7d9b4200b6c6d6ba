#include "harness/checks/random_check.h"

#include <algorithm>

#include "harness/torch/guarded_memory.h"

namespace crossref::harness {
namespace {

/// The kernel's outputs, or nothing if their sizes or dtypes differ from those that the formula gives.
std::vector<Array> drawn(const Execution& execution, const Outputs& want) {
  const std::vector<const ObservedTensor*> seen = pair_outputs(execution, want);
  std::vector<Array> got;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const Array& wanted = want[i].value;
    if (seen[i] == nullptr || seen[i]->value.sizes != wanted.sizes || seen[i]->value.dtype != wanted.dtype)
      return {};
    got.push_back(seen[i]->value);
  }
  return got;
}

bool same(const std::vector<Array>& first, const std::vector<Array>& second) {
  return std::ranges::equal(first, second, have_same_values);
}

void check_randomness(const Trial& trial, Executor& executor, Result& result) {
  const Randomness& random = trial.subject.info.random;
  const Args& args = trial.inputs.values;
  Findings& findings = result.findings;
  const std::vector<Array> got = drawn(trial.first, *trial.want);
  if (got.empty())
    return findings.skip(Check::random, "the outputs have other sizes or dtypes than they should");
  try {
    if (const std::string misfit = random.misfit(args, got); !misfit.empty())
      return findings.fail(Check::random, misfit);
  } catch (const Uncovered& error) {
    result.unchecked = error.what();
    return findings.skip(Check::random, error.what());
  }
  // The determinism check ignores elements that the formula leaves undefined, so compare the two runs here.
  const bool ran_twice = !trial.second.raised && trial.second.declined.empty();
  if (ran_twice && trial.nondeterminism().empty() && !same(got, drawn(trial.second, *trial.want)))
    return findings.fail(Check::random, "the same seed gives other numbers, or some are never written");
  if (random.varies && random.varies(args)) {
    const auto repeats = [&] {
      return same(got, drawn(executor.run(*trial.subject.op, trial.inputs, {}, first_poison, std::nullopt),
                             *trial.want));
    };
    if (repeats())
      return findings.fail(Check::random,
                           "the next call draws the same numbers: the generator does not advance");
    executor.seed(trial.call.seed + 1);
    if (repeats()) return findings.fail(Check::random, "another seed gives the same numbers");
  }
  findings.pass(Check::random);
}

}  // namespace

Next random_check(CheckContext& context) {
  if (!context.trial.subject.info.random.misfit || context.trial.want == nullptr) return Next::go_on;
  context.enter(Phase::kernel);
  check_randomness(context.trial, context.executor, context.result);
  context.enter(Phase::reference);
  return Next::go_on;
}

}  // namespace crossref::harness
