// The environment that puts a process on the virtual GPU.
//
// `crossref simulate` gives it to its command, and the backend simcuda to its workers:
//
//   for (const auto& [name, value] : virtual_gpu_environment(prefix, chosen_architecture()))
//     setenv(name.c_str(), value.c_str(), 1);   // and then exec, since the device is preloaded
//
// Such a process finds the device with sim::virtual_gpu(). Unless it sets a sink, its faults go to the
// nearest `crossref simulate` above it, or else to its stderr.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "sim/memory/architecture.h"

namespace crossref::harness {

using Variables = std::vector<std::pair<std::string, std::string>>;

/// The one that `--arch` has given, or else that of CROSSREF_SIM_ARCH, or else the default. Throws InputError
/// if the virtual GPU lacks it.
const sim::Architecture& chosen_architecture(const std::string& given = "");

/// The variables to set, on top of this process's own. A process that has them already gets the same again.
/// `prefix` holds crossref's bin and lib. Throws InputError if the device is not installed there.
Variables virtual_gpu_environment(const std::filesystem::path& prefix, const sim::Architecture& architecture);

}  // namespace crossref::harness
