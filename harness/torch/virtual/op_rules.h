// How an op behaves on CUDA, apart from its values: the devices that it accepts, what it writes, whether it
// waits for the device, and whether it draws random numbers.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string_view>

#include "harness/torch/virtual/host_views.h"

namespace crossref::harness::virtual_aten {

/// "add_" for aten::add_.Tensor.
std::string_view base_name(const c10::OperatorHandle& op);

/// The argument of that name, or None if the op has none.
c10::IValue argument_named(const c10::OperatorHandle& op, const Stack& arguments, std::string_view name);

/// The device of the call. Throws as ATen does if the tensors are on several. Copies to the device those CPU
/// tensors that CUDA's kernel would copy, such as indices.
c10::Device settle_device(const c10::OperatorHandle& op, Stack& arguments);

bool writes_argument(const c10::OperatorHandle& op, const Stack& arguments, std::size_t index);

/// Whether the op uses only those elements of the argument that its indices or its mask choose.
bool uses_in_part(const c10::OperatorHandle& op, std::size_t index);

/// Whether the host waits for the stream, as it must when the shape of a result depends on values.
bool synchronises(const c10::OperatorHandle& op, const Stack& arguments);

bool draws_random_numbers(const c10::OperatorHandle& op, const Stack& arguments);

}  // namespace crossref::harness::virtual_aten
