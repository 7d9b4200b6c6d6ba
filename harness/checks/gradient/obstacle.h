// Why a case gets no `gradient` check.
#pragma once

#include <optional>

#include "harness/checks/trial.h"

namespace crossref::harness {

inline bool takes_gradient(DType dtype) { return !is_whole(dtype) && facts(dtype).bytes > 1; }

/// Whatever the kernel does. `differentiates` is the backend's answer.
std::optional<SkippedCheck> gradient_obstacle(const Subject& subject, const Case& call, bool differentiates);

/// After the forward pass, whose findings are in `result`.
std::optional<SkippedCheck> gradient_obstacle(const Trial& trial, const Result& result);

}  // namespace crossref::harness
