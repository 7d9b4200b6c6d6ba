// Launch modes that expose a kernel which ignores the current stream, by making it give wrong values.
#pragma once

#include <functional>
#include <vector>

#include "harness/torch/backends/torch_backend.h"

namespace crossref::harness {

/// What the modes need of a device. Each function acts on the current stream, and calls its argument once.
struct StreamControl {
  /// Holds back what its argument queues, so that work on other streams runs first.
  std::function<void(const std::function<void()>& queue)> delay;
  /// Records what its argument queues, and returns a function that replays it. Throws if it cannot.
  std::function<std::function<void()>(const std::function<void()>& queue)> capture;
};

/// A stream that the op under test is unlikely to take for its own.
c10::Stream new_side_stream(c10::Device device);

/// Launches on `stream`, on which the inputs are written late, so that work on any other stream reads zeros.
/// The results are what that stream holds after the launch, without any work that it has not waited for.
Program with_late_inputs(const Program& launch, c10::Stream stream, const StreamControl& control);

/// `launch` must only queue its work, and not wait for the device. There are two modes:
///
/// - It launches on a new stream, as with_late_inputs() does.
/// - It captures the launch in a graph, restores the inputs, poisons the outputs, and replays the graph. Work
///   that escaped the capture is not repeated. An op that cannot be captured is declined, as that is no bug.
std::vector<LaunchMode> stream_modes(const Program& launch, c10::Device device, const StreamControl& control);

}  // namespace crossref::harness
