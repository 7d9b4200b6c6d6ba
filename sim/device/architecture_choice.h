// How a process of the virtual GPU learns which card it stands for.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include "sim/memory/architecture.h"

namespace crossref::sim {

/// The environment variable that holds the architecture's name.
inline constexpr const char* architecture_variable = "CROSSREF_SIM_ARCH";

/// Ten times the compute capability in a name such as "sm_90", "sm_90a", "SM90", "compute_90" or "9.0", or 0.
inline int architecture_number(std::string_view name) {
  std::string rest;
  for (const char letter : name)
    rest += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | ' ') : letter;
  for (const std::string_view prefix : {"sm", "compute", "_"}) {
    if (rest.starts_with(prefix)) rest.erase(0, prefix.size());
  }
  if (rest.ends_with('a') || rest.ends_with('f')) rest.pop_back();
  if (rest.size() > 2 && rest[rest.size() - 2] == '.') rest.erase(rest.size() - 2, 1);
  const bool is_number = rest.size() <= 3 && rest.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? static_cast<int>(std::strtol(rest.c_str(), nullptr, 10)) : 0;
}

/// The oldest that can run PTX for this target, or null.
inline const Architecture* architecture_for(int target) {
  for (const Architecture& each : architectures) {
    if (each.number >= target) return &each;
  }
  return nullptr;
}

/// An empty name means the default. Null if the virtual GPU has none of that name.
inline const Architecture* architecture_named(std::string_view name) {
  if (name.empty()) return architectures.data();
  const int number = architecture_number(name);
  const Architecture* found = architecture_for(number);
  return found != nullptr && found->number == number ? found : nullptr;
}

/// nvcc's argument of -gencode for PTX with all of the card's instructions.
inline std::string gencode_of(const Architecture& architecture) {
  const std::string target =
      "compute_" + std::to_string(architecture.number) + (architecture.number >= 90 ? "a" : "");
  return "arch=" + target + ",code=" + target;
}

}  // namespace crossref::sim
