// Says whether a changed case still shows the fault of the first.
#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "harness/cases/subject.h"
#include "harness/tools/isolated_runner.h"

namespace crossref::harness {

class Oracle {
 public:
  enum class Answer : uint8_t {
    fails,
    passes,
    unclear,  ///< It is invalid or unchecked, fails only just or in another way, or the time is up.
  };

  Oracle(IsolatedRunner& runner, const Subject& subject, const Failure& fault, double seconds);

  /// Runs the case. It first adjusts `call` so that its arguments fit each other.
  Answer ask(Case& call);

  [[nodiscard]] const Subject& subject() const { return subject_; }
  [[nodiscard]] Check check() const { return check_; }
  [[nodiscard]] int64_t runs() const { return std::ssize(known_); }
  [[nodiscard]] bool out_of_time() const { return std::chrono::steady_clock::now() > deadline_; }
  void allow(double seconds);

  /// The first of the result's failures that is this fault. Null if none is.
  [[nodiscard]] const Failure* fault_in(const Result& result) const;

 private:
  IsolatedRunner& runner_;
  const Subject& subject_;
  Check check_;
  std::string symptom_;
  double least_error_;
  std::chrono::steady_clock::time_point deadline_;
  std::map<uint64_t, Answer> known_;
};

}  // namespace crossref::harness
