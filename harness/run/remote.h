// Asks a forked worker one question at a time, and replaces it when a kernel kills it.
#pragma once

#include <functional>
#include <string>

#include "base/child.h"
#include "harness/run/activity.h"

namespace crossref::harness {

class Remote {
 public:
  /// It runs in the worker, whose output goes nowhere.
  using Answer = std::function<std::string(const std::string& question, Activity& activity)>;

  struct Reply {
    std::string answer;
    std::optional<Death> death;
  };

  /// `timeout` is that of one call of a kernel.
  Remote(Answer answer, double timeout) : answer_(std::move(answer)), timeout_(timeout) {}

  /// Throws what the answer threw.
  Reply ask(const std::string& question);

  /// For when a kernel may have damaged the worker.
  void replace_worker() { worker_.reset(); }

 private:
  Answer answer_;
  double timeout_;
  std::shared_ptr<Activity> activity_ = shared_activity();
  std::optional<Child> worker_;
};

/// Work in a child process, which may load plug-ins. It starts at once.
class Errand {
 public:
  explicit Errand(const std::function<std::string(const Send& tell)>& work);

  /// Gives what the work returned, or throws what it threw.
  std::string finish();

 private:
  Child child_;
};

}  // namespace crossref::harness
