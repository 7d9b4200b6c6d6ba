// The `gradient` check of docs/gradients.md.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "harness/activity.h"
#include "harness/checks.h"
#include "harness/gradient/backward.h"

namespace crossref {

/// Asks for drawn incoming gradients in those of an op's samples that get the check.
void add_gradients(const Subject& subject, const Backend& backend, bool thorough, std::vector<Case>& samples);

/// The arguments that take a gradient.
std::vector<std::string> leaves_of(const Subject& subject, const Arguments& args);

/// The case's incoming gradients for results like these, in each layout that it asks for, by its name. Throws
/// InputError if it spells out some that do not fit.
std::vector<std::pair<std::string, Value::List>> incoming_gradients(const Case& call,
                                                                    const std::vector<TensorSpec>& results);

class GradientCheck {
 public:
  GradientCheck(Backend& backend, std::function<void(Phase)> on_phase);

  /// For a case with `grads`, whose forward pass is right.
  void check(const Trial& trial, Findings& findings);

 private:
  class Run;

  bool differentiates_;
  Backward backward_;
  std::function<void(Phase)> on_phase_;
  std::set<std::pair<std::string, std::string>> constants_;  ///< ATen's ops, and arguments without a formula.
};

}  // namespace crossref
