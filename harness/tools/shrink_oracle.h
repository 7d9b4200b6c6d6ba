// Says whether a changed case still shows the fault of the first.
#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "harness/cases/subject.h"
#include "harness/run/job.h"
#include "harness/run/remote.h"

namespace crossref::harness {

class Backend;

/// Runs cases in a worker.
class Prober {
 public:
  Prober(const Job& job, Backend& backend, const std::string& backend_name);

  /// Throws InputError if the case does not fit its op.
  Result run(const Case& call);

 private:
  std::string backend_name_;
  Remote remote_;
};

class Oracle {
 public:
  enum class Answer : uint8_t {
    fails,
    passes,
    unclear,  ///< It is invalid or unchecked, fails only just or in another way, or the time is up.
  };

  Oracle(Prober& prober, const Subject& subject, const Failure& fault, double seconds);

  /// It settles `call` first, and changes it so.
  Answer ask(Case& call);

  [[nodiscard]] const Subject& subject() const { return subject_; }
  [[nodiscard]] Check check() const { return check_; }
  [[nodiscard]] int64_t runs() const { return std::ssize(known_); }
  [[nodiscard]] bool out_of_time() const { return std::chrono::steady_clock::now() > deadline_; }
  void allow(double seconds);

  /// The first of the result's failures that is this fault. Null if none is.
  [[nodiscard]] const Failure* fault_in(const Result& result) const;

 private:
  Prober& prober_;
  const Subject& subject_;
  Check check_;
  std::string symptom_;
  double least_error_;
  std::chrono::steady_clock::time_point deadline_;
  std::map<uint64_t, Answer> known_;
};

}  // namespace crossref::harness
