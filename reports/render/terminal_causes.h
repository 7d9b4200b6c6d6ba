// The causes of failure, as the terminal shows them.
#pragma once

#include <span>
#include <string>

#include "reports/analysis/diagnosis.h"

namespace crossref::inline reports {

/// Describes the causes of one kernel's failures in `room` lines. To fit, the later causes are shortened, and
/// then only counted. `heading` is the word that opens each cause, and may be in colour.
std::string describe_causes(std::span<const Diagnosis* const> causes, int64_t room,
                            const std::string& heading, Reader reader);

/// The lines that say when the kernel fails and which option to add, each indented by two spaces.
std::string describe_advice(const Diagnosis& cause);

}  // namespace crossref::inline reports
