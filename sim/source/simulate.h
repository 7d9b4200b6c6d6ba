// Runs GPU kernels on the CPU, one fiber to a GPU thread, and reports what a GPU would do wrong or refuse.
//
//   const sim::Outcome outcome = sim::simulate({.allocations = list_buffers}, [&] { launch_my_kernel(x); });
//
// The kernels must have been built for the simulator: see cmake/Simulator.cmake. This library knows nothing
// of LibTorch. One simulation runs at a time.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "sim/memory/fault.h"
#include "sim/source/buffer.h"

namespace crossref::sim {

/// A memory access counts as one unit of work, as do eight turns of a loop, and a switch of threads as four.
inline constexpr std::uint64_t default_budget = 150'000'000;

struct Options {
  /// Asked at each launch. What cudaMalloc gave need not be listed.
  std::function<std::vector<Buffer>()> allocations;
  std::uint64_t budget = default_budget;  ///< For all launches together.
};

struct Outcome {
  int launches{};             ///< How many ran to their end.
  std::vector<Fault> faults;  ///< The first few, no two with the same kind and lines.
  bool stopped{};             ///< A fault ended the host code, so its results mean nothing.
  std::string declined;       ///< Why the simulator gave up, if it did. That too ends the host code.
  bool unsupported{};         ///< It gave up at something that it can never run.
  bool too_large{};           ///< It gave up at the size of the launch.
  std::exception_ptr error;   ///< What the host code threw. A failed device assertion counts.
  std::uint64_t work{};
};

/// Calls `host`, and runs each kernel that it launches to the end before the launch returns.
Outcome simulate(const Options& options, const std::function<void()>& host);

}  // namespace crossref::sim
