// The `gradient` check of docs/gradients.md.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/pattern.h"
#include "harness/checks/checks.h"
#include "harness/run/activity.h"
#include "harness/torch/autograd/backward.h"
#include "harness/torch/autograd/draws.h"

namespace crossref::harness {

/// Asks for drawn incoming gradients in those of an op's samples that get the check.
void add_gradients(const Subject& subject, const Backend& backend, bool thorough, std::vector<Case>& samples);

/// Whether the user has said that this tensor, or the list that it is in, must get a gradient.
bool is_trainable(const Subject& subject, const std::string& leaf);

/// The arguments that take a gradient.
std::vector<std::string> leaves_of(const Subject& subject, const Arguments& args);

/// The case's incoming gradients for results like these, in each layout that it asks for and accepts, by its
/// name. Throws InputError if it spells out some that do not fit.
std::vector<std::pair<std::string, Value::List>> incoming_gradients(const Case& call,
                                                                    const std::vector<TensorSpec>& results);

class GradientCheck {
 public:
  GradientCheck(Backend& backend, std::vector<Regex> refuses, std::function<void(Phase)> on_phase);

  /// `undecided` and `result` have what the forward pass showed. False if no backward pass was tried.
  bool check(const Trial& trial, const Undecided& undecided, Result& result);

 private:
  class Run;

  bool differentiates_;
  Backward backward_;
  std::vector<Regex> refuses_;
  DrawCache draws_;
  std::function<void(Phase)> on_phase_;
  std::set<std::pair<std::string, std::string>> constants_;  ///< ATen's ops, and arguments without a formula.
};

}  // namespace crossref::harness
