// What happens in a run. Events pass from the workers through their fork server to the main process, which
// writes them to the journal and builds the report from them.
#pragma once

#include <functional>
#include <variant>

#include "reports/results/packed_result.h"

namespace crossref::harness {

/// The events that follow are those of the backend at this position in the job.
struct BackendStarted {
  std::size_t position = 0;
};

/// The result's `place` is the position of its case in the unit.
struct CaseFinished {
  std::size_t unit = 0;
  Packed<Result> result;
};
CROSSREF_PACKED_FIELDS(CaseFinished, unit, result)

/// A failure for a case that has been reported already, or for a row that is no case.
struct Blamed {
  std::size_t unit = 0;
  Packed<Result> result;
};
CROSSREF_PACKED_FIELDS(Blamed, unit, result)

/// The unit's results from this place onwards are withdrawn, and those cases run again.
struct RolledBack {
  std::size_t unit = 0;
  int64_t place = 0;
};

struct UnitFinished {
  std::size_t unit = 0;
  int64_t dropped = 0;  ///< The number of samples that --like could not express.
};

using Event = std::variant<BackendStarted, CaseFinished, Blamed, RolledBack, UnitFinished>;
using EventSink = std::function<void(const Event&)>;

}  // namespace crossref::harness
