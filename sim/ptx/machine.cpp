#include "sim/ptx/machine.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace crossref::sim::ptx {

bool Doubts::is_new(CallSite site) const {
  return !garbage && std::ranges::find(findings, site, &Finding::site) == findings.end();
}

Machine::Machine(const Launch& launch, const LaunchShape& shape, MemoryChecker& checker, Doubts& doubts)
    : launch(launch),
      contents(launch.kernel->module->contents()),
      program(contents.kernels.find(launch.kernel->name)->second.program),
      checker(checker),
      doubts(doubts),
      local{{.begin = local_window,
             .size = program.local_bytes,
             .space = Space::constant,
             .name = "the thread's local memory"}},
      parameters{{.begin = parameter_window,
                  .size = launch.parameters.size(),
                  .data = const_cast<std::byte*>(launch.parameters.data()),
                  .space = Space::constant,
                  .name = "the kernel's parameters"}},
      budget(launch.budget == 0 ? std::numeric_limits<u64>::max() : launch.budget) {
  checker.begin_launch(shape);
  checker.sites = program.sites;
  for (Site& site : checker.sites) site.region = &nowhere;
  checker.takes_race = [this](const Race& race) { return doubt_race(*this, race); };
}

bool Machine::enter(Block& next) {
  if (std::exchange(block, &next) == &next) return false;
  for (Site& site : checker.sites) {
    if (site.region->space == Space::shared) site.region = &nowhere;
  }
  return true;
}

SourceLine Machine::line_of(CallSite site) const {
  return site == nullptr ? SourceLine{} : contents.line_of(*static_cast<const Instruction*>(site)->statement);
}

void Machine::halt(Ending ending, const Instruction& instruction, const std::string& what) const {
  throw Halt{ending, "kernel " + readable_name(launch.kernel->name) + " at " +
                         describe(line_of(&instruction)) + ": " + what};
}

void Machine::halt(Ending ending, Finding finding) {
  checker.findings.push_back(std::move(finding));
  throw Halt{ending, ""};
}

}  // namespace crossref::sim::ptx
