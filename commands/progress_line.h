// One line on the terminal, which is redrawn during a run and erased after it.
#pragma once

#include <chrono>
#include <optional>

#include "commands/options.h"

namespace crossref::commands {

bool is_terminal(int descriptor);

class ProgressLine {
 public:
  /// `seconds` is the length of a run that ends by time, and 0 for any other.
  explicit ProgressLine(double seconds = 0) : seconds_(seconds) {}
  ~ProgressLine() { erase(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  /// Shows the progress of the caller's command, if standard error is a terminal. It must outlive the
  /// command.
  void follow(Caller& caller);

 private:
  void show(const harness::Progress& progress);
  void erase();

  std::chrono::duration<double> seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::time_point> drawn_;
};

}  // namespace crossref::commands
