// Runs one of ATen's ops on the host in place of its CUDA kernel, as work on the current stream.
#pragma once

#include <ATen/core/Generator.h>

#include "harness/torch/virtual/op_rules.h"

namespace crossref::harness::virtual_aten {

/// A call whose tensors are all CPU tensors.
struct HostCall {
  c10::OperatorHandle op;
  Stack arguments;
  /// For an op that draws random numbers. The state of the CUDA generator has seeded it.
  std::optional<at::Generator> generator;

  /// None if the op has no argument of that name.
  [[nodiscard]] c10::IValue operator[](std::string_view name) const {
    return argument_named(op, arguments, name);
  }
  /// Undefined for None.
  [[nodiscard]] at::Tensor tensor(std::string_view name) const;
  void set(std::string_view name, c10::IValue value);
};

/// Computes an op's results. It may be called more than once for a call, and with made-up values.
using HostKernel = Stack (*)(HostCall& call);

Stack cpu_kernel(HostCall& call);

/// Replaces the op's arguments on the stack with its results, as a boxed kernel does. An error that depends
/// on the tensors' values becomes a device-side assertion, and any other is thrown.
void run_on_host(const c10::OperatorHandle& op, Stack& stack, HostKernel kernel);

}  // namespace crossref::harness::virtual_aten
