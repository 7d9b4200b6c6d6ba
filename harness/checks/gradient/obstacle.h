// Why a case gets no `gradient` check.
#pragma once

#include <optional>

#include "harness/checks/trial.h"

namespace crossref::harness {

inline bool takes_gradient(DType dtype) { return !is_whole(dtype) && facts(dtype).bytes > 1; }

/// The obstacle that is known before the kernel runs, if any. `differentiates` is Backend::differentiates().
std::optional<SkippedCheck> gradient_obstacle(const Subject& subject, const Case& call, bool differentiates);

/// The obstacle that the forward pass reveals, if any. `result` holds that pass's findings.
std::optional<SkippedCheck> gradient_obstacle(const Trial& trial, const Result& result);

}  // namespace crossref::harness
