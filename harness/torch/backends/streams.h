// Launch modes that expose a kernel which ignores the current stream, by making it give wrong values. In
// both, `launch` must only queue its work, and not wait for the device.
#pragma once

#include <functional>
#include "harness/torch/backends/torch_backend.h"

namespace crossref::harness {

/// Launches on a new stream, on which the inputs are written after a delay. Work on any other stream reads
/// zeros.
Program on_side_stream(Program launch, c10::Device device);

/// Captures the launch in a graph, restores the inputs, poisons the outputs, and replays the graph. Work that
/// escaped the capture is not repeated. An op that cannot be captured is declined, since that is not a bug.
Program from_captured_graph(Program launch, c10::Device device);

/// Records what its argument queues on the current stream, and returns a function that replays it.
using GraphCapture = std::function<std::function<void()>(const std::function<void()>& launch)>;

/// LibTorch's graph class exists only in its GPU builds, so a plug-in of each GPU backend supplies it.
/// Returns true.
bool set_graph_capture(GraphCapture capture);

}  // namespace crossref::harness
