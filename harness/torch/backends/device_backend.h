// The backends `cuda` and `rocm`. They reach the device through LibTorch's device-generic interfaces alone,
// so they compile against any LibTorch, and run where it has a device.
#pragma once

#include <memory>

#include "harness/backends/backend.h"

namespace crossref {

enum class Vendor : uint8_t { nvidia, amd };

std::unique_ptr<Backend> make_device_backend(Vendor vendor);

}  // namespace crossref
