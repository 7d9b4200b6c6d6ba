// What a run was meant to check and did not. A gap fails the run, so that unchecked is never green.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "reports/analysis/advice.h"
#include "reports/analysis/traits.h"

namespace crossref::inline reports {

struct Gap {
  enum class Kind : uint8_t { op, dtype, required, gradient, sizes, most, sample };
  static constexpr std::array<std::string_view, 7> kind_names = {"op",    "dtype", "required", "gradient",
                                                                 "sizes", "most",  "sample"};
  Kind kind{};
  std::string op;  ///< Empty if it is about the whole run, as is `backend`.
  std::string backend;
  std::string message;  ///< What went unchecked, why, and the cure.
};

/// Those of the user's ops and of the ops that were named in full. An op that fails has none, since its
/// failures may be why cases were skipped. Nor has a shard, a partial report or a model's.
std::vector<Gap> find_gaps(const Report& report, Reader reader = Reader::shell);

/// Whether it is no op that LibTorch or crossref ships, or is held to something else than its own record.
bool is_users(const OpRun& run);

/// The dtypes in which all or nearly all valid cases were refused, by the kernel or by its backend.
std::vector<std::string> refused_dtypes(const OpSummary& summary);

/// One of the rows, with the first line of `note` that most of them have. There must be some.
const Result& commonest_skip(const Rows& skipped);

}  // namespace crossref::inline reports
