// How a model's float64 results differ from those of a stored run. A verdict against this build's own float64
// cannot see a change that is in every dtype, such as one in the model's code.
//
// The stored run may be of another graph, whose names mean other values. So outputs are paired by their
// order, and the values before them by what they hold.
#pragma once

#include <optional>
#include <vector>

#include "models/stored_run.h"

namespace crossref::models {

class Drift {
 public:
  /// `reference` and `outputs` are of the graph's float64 run.
  Drift(const Graph& graph, const Trace& reference, const std::vector<Array>& outputs,
        const StoredRun& stored);

  /// The stored value that stands for this one of the graph. Null if none does.
  [[nodiscard]] const StoredRun::Value* twin(std::size_t value) const { return twins_[value]; }

  /// The stored candidate's error in that output. Nothing for a probe that the stored graph lacks.
  [[nodiscard]] std::optional<Deviation> stored_error(std::size_t output) const;

  /// The RMS of the change in an output that is no probe. NaN if the stored run does not tell.
  [[nodiscard]] double of_output(std::size_t output) const { return changes_.at(output); }

  /// The nodes on the way to the output whose results the stored run lacks, in order.
  [[nodiscard]] std::vector<std::size_t> changed_nodes(std::size_t output) const;

  /// The shortest prefix of changed_nodes() that is sure to contain a change.
  [[nodiscard]] std::vector<std::size_t> origin(std::size_t output) const;

 private:
  void pair_values();
  [[nodiscard]] double measure(std::size_t output) const;
  /// The nodes that make the value, back to values that the stored run has too.
  [[nodiscard]] std::vector<std::size_t> changed_before(std::size_t value) const;
  [[nodiscard]] bool is_sketched(std::size_t node) const;

  const Graph& graph_;
  const Trace& reference_;
  const std::vector<Array>& outputs_;
  const StoredRun& stored_;
  bool same_names_ = false;  ///< The graphs call the same ops in the same order, if with other arguments.
  std::vector<const StoredRun::Value*> twins_;
  std::vector<bool> is_unchanged_;  ///< By value.
  std::vector<double> changes_;
};

}  // namespace crossref::models
