// Converts between crossref's dtypes and op names and LibTorch's.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>

#include "base/dtype.h"

namespace crossref::harness {

c10::ScalarType scalar_type(DType dtype);

/// Returns nullopt for a dtype that cases cannot represent, such as a quantized one.
std::optional<DType> dtype_of(c10::ScalarType type);

/// Looks up an op, which must exist.
c10::OperatorHandle operator_handle(const std::string& name);

/// Whether the op has a composite kernel, which serves every device.
bool has_composite_kernel(const c10::OperatorHandle& op);

}  // namespace crossref::harness
