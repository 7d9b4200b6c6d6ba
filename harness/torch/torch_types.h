// LibTorch's types for ours.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>

#include "base/dtype.h"

namespace crossref::harness {

c10::ScalarType scalar_type(DType dtype);

/// Nothing for a type that cases cannot hold, such as a quantized one.
std::optional<DType> dtype_of(c10::ScalarType type);

/// The op must exist.
c10::OperatorHandle operator_handle(const std::string& name);

/// Whether it has one kernel for every device.
bool has_composite_kernel(const c10::OperatorHandle& op);

}  // namespace crossref::harness
