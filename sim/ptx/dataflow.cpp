#include "sim/ptx/dataflow.h"

namespace crossref::sim::ptx {

std::set<std::uint32_t> Dataflow::with_inputs(Registers registers, bool through_loads) const {
  std::unordered_multimap<std::uint32_t, const Access*> loaded_by;
  for (const Access& access : accesses) {
    for (const std::uint32_t result : access.results) {
      if (through_loads) loaded_by.emplace(result, &access);
    }
  }
  std::set<std::uint32_t> all;
  while (!registers.empty()) {
    const std::uint32_t next = registers.back();
    registers.pop_back();
    if (!all.insert(next).second) continue;
    for (auto [input, end] = computed_from.equal_range(next); input != end; ++input)
      registers.push_back(input->second);
    for (auto [load, end] = loaded_by.equal_range(next); load != end; ++load)
      registers.insert(registers.end(), load->second->operands.begin(), load->second->operands.end());
  }
  return all;
}

}  // namespace crossref::sim::ptx
