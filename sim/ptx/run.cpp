// Runs a launch, and runs it again if it has read values that are undefined.
#include <algorithm>
#include <cfenv>
#include <mutex>
#include <new>

#include "sim/ptx/launch.h"
#include "sim/ptx/machine.h"
#include "sim/ptx/schedule/in_order.h"
#include "sim/ptx/schedule/scratch.h"

namespace crossref::sim::ptx {
namespace {

/// The host may flush subnormal numbers, or round in another direction.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&host_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&host_); }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;

 private:
  std::fenv_t host_{};
};

Halt run_to_end(Machine& machine) {
  try {
    run_grid(machine);
    machine.checker.end_launch();
    return {};
  } catch (const Halt& halt) {
    return halt;
  } catch (const std::bad_alloc&) {
    return {Ending::too_large, "kernel " + readable_name(machine.launch.kernel->name) +
                                   ": its tensors are too large for the simulator's memory"};
  }
}

/// Runs the launch again with other values for the doubtful ones, and returns those that change its results.
/// If they change only scratch memory, it fills `scratch`. The memory is left as the first run left it.
std::vector<Finding> doubts_that_matter(const Machine& first, const LaunchShape& shape,
                                        const Selection& clusters, Scratch& scratch) {
  MemoryChecker& checker = first.checker;
  Doubts& doubts = first.doubts;
  const Contents results = checker.undo_log.written();
  const auto changes_results = [&](CallSite only, Scratch& changed) {
    // As floats these are huge, with either sign. As integers one is negative.
    return std::ranges::any_of(std::initializer_list<std::uint8_t>{0x7b, 0xfb, 0}, [&](std::uint8_t garbage) {
      checker.undo_log.undo();
      doubts.garbage = garbage;
      doubts.only = only;
      Machine again(first.launch, shape, checker, doubts);
      again.budget = 4 * first.work + 100'000;
      InOrder schedule(again, shape, &clusters);
      return run_to_end(again).ending != Ending::finished ||
             !differ_only_in_scratch(first, results, checker.undo_log.written(), changed);
    });
  };
  // A kernel that adds to a fresh output also reads what it writes, so only unset shared memory is excused.
  const auto is_padding = [](const Finding& each) { return each.kind == FaultKind::unset_shared; };
  const bool is_in_results = changes_results(nullptr, scratch) ||
                             (!scratch.empty() && !std::ranges::all_of(doubts.findings, is_padding));
  if (is_in_results) scratch.clear();
  if (!is_in_results && scratch.empty()) return {};
  const auto matters = [&](const Finding& each) {
    Scratch changed;
    return changes_results(each.site, changed) || (!changed.empty() && !(is_in_results && is_padding(each)));
  };
  // A race can lead a thread on to unset memory, and is then the real fault.
  std::ranges::stable_partition(doubts.findings,
                                [](const Finding& each) { return each.kind == FaultKind::global_race; });
  // An unset buffer may be read by hundreds of instructions, and naming one that matters is enough.
  constexpr std::size_t most_tried = 32;
  const auto tried = std::span(doubts.findings).first(std::min(doubts.findings.size(), most_tried));
  const auto guilty = tried.size() == 1 ? tried.end() : std::ranges::find_if(tried, matters);
  checker.undo_log.undo();
  for (const auto& [place, bytes] : results) std::ranges::copy(bytes, place);
  return {guilty != tried.end() ? *guilty : tried.front()};
}

/// Kernels wrap their inline PTX in small functions, whose own lines say little about which use is at fault.
std::string describe_callers(const Machine& machine, const Finding& finding) {
  constexpr std::size_t most_callers = 4;
  std::string text;
  for (const CallSite site :
       {finding.site, finding.other_site == finding.site ? nullptr : finding.other_site}) {
    if (site == nullptr) continue;
    const std::vector<SourceLine> callers =
        machine.contents.callers_of(*static_cast<const Instruction*>(site)->statement);
    for (std::size_t i = 0; i < std::min(callers.size(), most_callers); ++i)
      text += (i == 0 ? "\n" + describe(machine.line_of(site)) + " is called from " : ", from ") +
              describe(callers[i]);
  }
  return text;
}

Outcome run_and_judge(const Launch& launch, const LaunchShape& shape, MemoryChecker& checker,
                      bool guesses_inputs) {
  const Kernel& kernel = *launch.kernel;
  Doubts doubts;
  Machine machine(launch, shape, checker, doubts);
  InOrder schedule(machine, shape);
  if (guesses_inputs) schedule.guess_inputs();
  Halt halt = run_to_end(machine);
  Outcome outcome{.ending = halt.ending,
                  .message = std::move(halt.message),
                  .work = machine.work,
                  .threads = schedule.threads()};
  if (schedule.is_sampling() ? halt.ending == Ending::finished || halt.ending == Ending::too_large
                             : halt.ending == Ending::too_large && machine.work > machine.budget) {
    if (outcome.message.empty())
      outcome.message = "kernel " + readable_name(kernel.name) + ": it is past the simulator's work budget";
    outcome.ending = Ending::too_large;
    outcome.message += ". " + schedule.describe_part();
    outcome.expected_work = schedule.expected_work();
  }
  std::vector<Finding> findings = checker.findings;
  Scratch scratch;
  if (findings.empty() && halt.ending == Ending::finished && !doubts.findings.empty())
    findings = doubts_that_matter(machine, shape, schedule.started(), scratch);
  checker.undo_log.clear();
  std::vector<Fault>& faults = scratch.empty() ? outcome.faults : outcome.faults_in_scratch;
  for (const Finding& finding : findings) {
    const std::size_t known = faults.size();
    add_fault(faults, finding, readable_name(kernel.name),
              [&](CallSite site) { return machine.line_of(site); });
    if (faults.size() > known) faults.back().message += describe_callers(machine, finding);
  }

  for (auto& [allocation, area] : machine.areas) {
    if (area.read.empty() && area.written.empty() && area.atomic.empty()) continue;
    ByteSet& undefined = scratch[area.allocation];
    for (const auto& [begin, end] : undefined.ranges(0, area.size)) area.set.remove(begin, end - begin);
    area.allocation->set = std::move(area.set);
    outcome.footprints.push_back({area.allocation, std::move(area.read), std::move(area.written),
                                  std::move(area.atomic), std::move(undefined), machine.line_of(area.read_by),
                                  machine.line_of(area.written_by), machine.line_of(area.atomic_by)});
  }
  return outcome;
}

}  // namespace

Outcome run(const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  const LaunchShape shape{.grid = launch.grid,
                          .block = launch.block,
                          .kernel_max_threads = kernel.max_threads,
                          .static_shared = kernel.static_shared_bytes,
                          .dynamic_shared = launch.dynamic_shared,
                          .dynamic_shared_allowed = launch.dynamic_shared_allowed,
                          .most_shared = kernel.module->contents().architecture.most_shared_bytes};
  std::string why = why_illegal(shape);
  if (launch.parameters.size() < kernel.parameter_bytes)
    why = "its parameters need " + std::to_string(kernel.parameter_bytes) + " bytes";
  if (!why.empty()) {
    const SourceLine& where = launch.launched_at.line != 0 ? launch.launched_at : kernel.where;
    return {.ending = Ending::illegal_launch,
            .faults = {illegal_launch(shape, why, readable_name(kernel.name), where)}};
  }

  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  // It is never destroyed, because a program may launch kernels while it exits.
  static MemoryChecker& checker = *new MemoryChecker;
  const DefaultArithmetic arithmetic;
  // A launch that starts again would print twice.
  const Module::Contents& contents = kernel.module->contents();
  const bool may_print = contents.syntax.function_numbers.contains("vprintf") &&
                         !contents.kernels.find(kernel.name)->second.program.calls.empty();
  try {
    return run_and_judge(launch, shape, checker, /*guesses_inputs=*/!may_print);
  } catch (const InputWritten&) {
    checker.undo_log.undo();
    return run_and_judge(launch, shape, checker, /*guesses_inputs=*/false);
  }
}

}  // namespace crossref::sim::ptx
