// The causes of failure, as the terminal shows them.
#pragma once

#include <span>
#include <string>

#include "reports/analysis/diagnosis.h"

namespace crossref::inline reports {

/// The causes of one kernel, in `room` lines. The later ones get shorter first, and are then only counted.
/// `heading` is the word that opens each, which may be in colour.
std::string describe_causes(std::span<const Diagnosis* const> causes, int64_t room,
                            const std::string& heading, Reader reader);

/// The lines that say when it fails and what to add, each indented by two spaces.
std::string describe_advice(const Diagnosis& cause);

}  // namespace crossref::inline reports
