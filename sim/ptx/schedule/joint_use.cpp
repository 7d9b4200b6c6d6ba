#include "sim/ptx/schedule/joint_use.h"

#include <algorithm>

#include "sim/ptx/areas.h"

namespace crossref::sim::ptx {

bool JointUse::meets(const Machine& machine) const {
  const auto clash = [](const auto& one, const auto& other) {
    return one.written.first_common(other.read) || one.written.first_common(other.atomic) ||
           one.atomic.first_common(other.read);
  };
  return std::ranges::any_of(machine.areas, [&](const auto& entry) {
    const Area& area = entry.second;
    const auto found = uses_.find(area.allocation);
    return found != uses_.end() && (area.written.first_common(found->second.written) ||
                                    clash(area, found->second) || clash(found->second, area));
  });
}

bool JointUse::add(const Machine& machine) {
  if (meets(machine)) return false;
  has_other_atomics_ |= machine.has_narrow_atomics;
  for (const auto& [allocation, area] : machine.areas) {
    Use& use = uses_[area.allocation];
    shares_atomics_ = shares_atomics_ || area.atomic.first_common(use.atomic);
    has_other_atomics_ = has_other_atomics_ || area.atomic.first_outside(allocation->set);
    use.read.add(area.read);
    use.written.add(area.written);
    use.atomic.add(area.atomic);
    if (use.set.empty() || !area.written.empty() || !area.atomic.empty()) use.set.add(area.set);
  }
  return !shares_atomics_ || !has_other_atomics_;
}

void JointUse::note_instructions(const Machine& machine, u64 rank) {
  const auto note = [&](FirstUser& first, const Instruction* instruction) {
    if (instruction != nullptr && (first.instruction == nullptr || rank < first.rank))
      first = {rank, instruction};
  };
  for (const auto& [allocation, area] : machine.areas) {
    Use& use = uses_[area.allocation];
    note(use.read_by, area.read_by);
    note(use.written_by, area.written_by);
    note(use.atomic_by, area.atomic_by);
  }
}

void JointUse::move_to(Machine& machine) {
  for (auto& [allocation, use] : uses_) {
    Area& area = area_of(machine, *allocation);
    area.set = std::move(use.set);
    area.read = std::move(use.read);
    area.written = std::move(use.written);
    area.atomic = std::move(use.atomic);
    area.read_by = use.read_by.instruction;
    area.written_by = use.written_by.instruction;
    area.atomic_by = use.atomic_by.instruction;
  }
}

}  // namespace crossref::sim::ptx
