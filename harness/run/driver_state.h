// What this process can do with a GPU. The questions start no driver.
#pragma once

#include "harness/backends/virtual_gpu.h"

namespace crossref::harness {

/// Whether CUDA's or ROCm's driver has started. No fork can then use a GPU.
bool has_started_driver();

/// The variables with which a new program would be on the virtual GPU, or none if this process is on it.
/// `arch` is what `--arch` has given, and may be empty.
Variables variables_for_simulation(const std::string& arch);

/// The name of the architecture that this process runs on, or nothing if it is not on the virtual GPU.
std::string simulated_architecture();

}  // namespace crossref::harness
