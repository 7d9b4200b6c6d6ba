// Converts between a graph node's operands and LibTorch values.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "opinfo/graph/graph.h"

namespace crossref::harness {

/// Looks up a running graph's value by its index.
using FindValue = std::function<c10::IValue&(std::size_t)>;

/// Returns one value for each parameter. A number given for a tensor becomes a wrapped number, as in Python.
torch::jit::Stack evaluate_arguments(const Node& node, const Schema& schema, c10::Device device,
                                     const FindValue& find);

/// Throws std::runtime_error if the op gave fewer results than the node names.
void store_results(const Node& node, torch::jit::Stack returned, const FindValue& find);

/// A dtype, memory format, layout or device by its name, or a plain string.
c10::IValue named_value(Parameter::Kind kind, const std::string& word, c10::Device device);

/// An empty list of the parameter's type.
c10::impl::GenericList list_for(const Parameter& parameter);

/// Converts a non-tensor value to the form used in cases and graphs. Throws Declined if they cannot represent
/// it.
Value plain_value(Parameter::Kind kind, const c10::IValue& value);

}  // namespace crossref::harness
