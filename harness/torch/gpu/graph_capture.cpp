// The plug-in that gives the backends `cuda` and `rocm` LibTorch's graph capture.
#ifdef USE_ROCM
#include <ATen/hip/HIPGraph.h>
#else
#include <ATen/cuda/CUDAGraph.h>
#endif
#include <c10/core/CachingDeviceAllocator.h>

#include <memory>

#include "harness/torch/backends/streams.h"

namespace {

std::function<void()> capture(const std::function<void()>& launch) {
  // Each graph has its own memory pool, which is released only on request.
  c10::getDeviceAllocator(c10::kCUDA)->emptyCache();
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin();
  try {
    launch();
  } catch (...) {
    // The capture must be ended even after an error. If ending it raises too, that error is reported.
    graph->capture_end();
    throw;
  }
  graph->capture_end();
  return [graph] { graph->replay(); };
}

const bool registered = crossref::harness::set_graph_capture(capture);

}  // namespace
