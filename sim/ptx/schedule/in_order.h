// The schedule of a whole launch. Clusters start in the order of their numbers, and that order defines the
// launch's results and faults. A long launch is offered to several threads, which must give the same. Of one
// that is past its budget, only a sample runs.
#pragma once

#include <vector>

#include "sim/ptx/machine.h"
#include "sim/ptx/schedule/progress.h"
#include "sim/ptx/schedule/schedule.h"
#include "sim/ptx/schedule/threads.h"

namespace crossref::sim::ptx {

/// The clusters that have started: the first so many, and then those of the sample.
struct Selection {
  u64 first{};
  std::vector<u64> sample;
};

class InOrder final : public Schedule {
 public:
  /// It becomes the machine's schedule. With `again`, it starts exactly those clusters.
  InOrder(Machine& machine, const LaunchShape& shape, const Selection* again = nullptr);

  /// Lets it fill Machine::inputs once the launch has proved long, so InputWritten may be thrown.
  void guess_inputs() { guesses_inputs_ = true; }

  std::optional<Start> next(u64 waiting) override;
  void after_round() override { show_progress(); }
  void before_strong_access(const Site& site) override;

  [[nodiscard]] const Selection& started() const { return started_; }
  /// How many threads shared the work.
  [[nodiscard]] unsigned threads() const { return threads_; }

  /// Whether it has given up the order of the clusters for a sample.
  [[nodiscard]] bool is_sampling() const { return is_sampling_; }
  /// The work of the whole launch at its pace so far, or 0 if no cluster has ended.
  [[nodiscard]] double expected_work() const;
  /// Sentences that say what ran of a launch that is past its budget, and how long all would take.
  [[nodiscard]] std::string describe_part() const;

 private:
  [[nodiscard]] bool is_too_slow(u64 work, u64 clusters) const;
  void mark_inputs();
  bool share_among_threads();
  std::optional<Start> next_of_sample();
  void show_progress();

  Machine& machine_;
  const LaunchShape& shape_;
  const Selection* again_;
  const Dim3 grid_;  ///< In clusters.
  const u64 count_;
  const double processor_start_;
  Progress progress_;

  Selection started_;
  u64 ended_{}, work_of_ended_{}, next_look_;
  u64 batch_{}, next_batch_{};  ///< Its size is 0 until the launch has shown its pace.
  bool may_share_, is_sampling_{}, guesses_inputs_{};
  unsigned threads_ = 1;
  std::vector<u64> sample_;
};

}  // namespace crossref::sim::ptx
