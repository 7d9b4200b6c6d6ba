// What workers print. It goes on to standard error, since a report may be written to standard output.
//
// The last lines of the case that is running are held back until that case ends. If it ends in a crash, they
// go into its failure message instead. So the complaints of a corrupted heap stay off the terminal when a
// table expects the crash.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>

#include "harness/run/activity.h"

namespace crossref::harness {

/// It serves one worker at a time, and passes on at most 1 MiB in all.
class CapturedOutput {
 public:
  CapturedOutput();
  ~CapturedOutput();
  CapturedOutput(const CapturedOutput&) = delete;
  CapturedOutput& operator=(const CapturedOutput&) = delete;

  /// For the worker: sends its standard output and standard error here.
  void redirect() const;

  /// For the worker: waits until the parent has read all that was printed. The parent can then tell the
  /// output of one case from that of the next.
  void wait_until_read() const;

  /// It becomes readable when the worker prints.
  [[nodiscard]] int descriptor() const { return ends_[0]; }

  /// Reads what has been printed. The descriptor must be readable, or the worker dead.
  void read_more(const Activity& activity);

  /// For a worker that is alive: passes on what is held back if the case that printed it has ended, or has
  /// outlived it by a second.
  void release_if_due(const Activity& activity);

  /// Passes on what is held back.
  void release();

  /// What is held back, which is then not passed on.
  std::string take_held();

 private:
  void release_finished(const Activity& activity);
  void pass_on(std::size_t size);

  std::array<int, 2> ends_{};
  std::string held_;
  uint64_t messages_before_ = 0;  ///< The worker's Activity::messages_sent when it printed `held_`.
  std::chrono::steady_clock::time_point last_read_;
  std::size_t passed_on_ = 0;
};

}  // namespace crossref::harness
