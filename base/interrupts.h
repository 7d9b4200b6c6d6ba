// Catches Ctrl-C and a scheduler's request to stop, so that a run can end with a partial report.
#pragma once

#include <csignal>
#include <map>

namespace crossref::inline base {

/// It catches the first SIGINT, SIGTERM and SIGHUP for as long as it lives. A second one kills.
class Interrupts {
 public:
  Interrupts();
  ~Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;

  /// The number of the signal that was caught, or zero.
  static int caught();

 private:
  std::map<int, struct sigaction> before_;
};

}  // namespace crossref::inline base
