// `crossref mutate`: plants generic faults in ops, and finds which their samples miss.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "harness/run/job.h"

namespace crossref::harness {

/// A mutant is hidden if it fails samples, but the job's tables excuse every such failure.
enum class Fate : uint8_t { caught, missed, hidden, left_out };
inline constexpr std::array<std::string_view, 4> fate_names = {"caught", "missed", "hidden", "left_out"};

struct MutantResult {
  std::string op;
  std::string dtype;
  std::string mutant;
  Fate fate = Fate::left_out;
  /// The sample and check that catch it, the call that shows a miss, the entry that hides it, or why it is
  /// left out.
  std::string detail;
};

/// On the job's one backend. Without dtypes, it takes float32, bfloat16 and int64, or else an op's first.
/// Throws InputError.
std::vector<MutantResult> mutate_job(const Job& job);

}  // namespace crossref::harness
