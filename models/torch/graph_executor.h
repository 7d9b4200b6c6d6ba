// Runs a model in this process, node by node. It holds only the values that are still needed, and makes each
// weight when it is first used.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/pattern.h"
#include "harness/backends/backend.h"
#include "harness/cases/inputs.h"
#include "harness/run/activity.h"
#include "models/trace.h"
#include "opinfo/graph/graph.h"

namespace crossref::models {

enum class Way : uint8_t {
  /// The node's op, on the backend if that has a kernel for it. Its results are held to their promises.
  candidate,
  /// The model's own op in eager ATen, given the promised strides, and ideal where it raises or overflows.
  baseline,
  /// The model's own op in float64, rounded once and given the promised strides. A result that would overflow
  /// stays in float64, and whatever reads it is ideal too.
  ideal,
};

/// One for each node.
using Ways = std::vector<Way>;

class GraphExecutor {
 public:
  struct Options {
    harness::Backend* backend = nullptr;  ///< Null for the CPU.
    std::vector<Regex> refuses;
    bool sketches = false;
    bool isolates = false;  ///< Each node runs by itself, and its results are copied to fresh memory.
    /// Sees each of the model's choices (see choices.h), and may give another.
    std::function<const Array*(std::size_t value, Array made, Trace& trace)> choose;
  };

  /// The graph and the activity must outlive it.
  GraphExecutor(const Graph& graph, Options options, harness::Activity& activity);
  ~GraphExecutor();

  /// Runs the nodes that are left before `end`, unless one stops the run. Throws InputError for an input that
  /// its dtype cannot hold.
  void run_until(std::size_t end, const Ways& ways);

  /// The call that the next node is about to make. Throws Declined and TooLarge.
  [[nodiscard]] harness::Inputs next_call();

  /// The nodes from the next one up to `end` as a model of their own, with the values that they now have.
  [[nodiscard]] Graph region(std::size_t end);

  /// After the last node.
  [[nodiscard]] Array output(std::size_t index);

  [[nodiscard]] Trace& trace();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace crossref::models
