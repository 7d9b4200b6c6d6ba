// What a run was meant to check and did not. A gap fails the run, so that an unchecked op never looks as if
// it passed.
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

/// The gaps of the user's ops and of the ops that were named in full. An op that fails has none, since its
/// failures may be why cases were skipped. A shard and a partial report have none either. The gaps of a model
/// are the nodes that `bisect` could not judge.
std::vector<Gap> find_gaps(const Report& report, Reader reader = Reader::shell);

/// Whether the op is not one that LibTorch or crossref ships, or is checked against something other than its
/// own record.
bool is_users(const OpRun& run);

/// The dtypes in which all or nearly all valid cases were refused, by the kernel or by its backend.
std::vector<std::string> refused_dtypes(const OpSummary& summary);

/// A row whose `note` starts with the most common first line. `skipped` must not be empty.
const Result& commonest_skip(const Rows& skipped);

}  // namespace crossref::inline reports
