// The interface of a check. To add one, write a CaseCheck and put it in the list in check_list.cpp.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/checks/expectation.h"
#include "harness/checks/trial.h"
#include "harness/run/activity.h"
#include "harness/torch/executor.h"

namespace crossref::harness {

/// What the checks of one case share.
struct CheckContext {
  const Trial& trial;
  const Expectation& expected;
  Result& result;
  Executor& executor;                       ///< Lets a check call the kernel again.
  const std::vector<std::string>& watched;  ///< The arguments that the op may write.
  /// Tells the parent process whose code runs next, so that a crash is blamed on the right party.
  const std::function<void(Phase)>& enter;
  bool& spoiled;        ///< A check sets this if the kernel has left the process unfit to run more cases.
  Undecided undecided;  ///< The value check fills this in, and the gradient check reads it.
};

enum class Next : uint8_t { go_on, stop };

/// Adds its findings to the result, and says whether the later checks can still judge the case.
using CaseCheck = std::function<Next(CheckContext&)>;

}  // namespace crossref::harness
