// A node's operands as LibTorch values.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "opinfo/graph/graph.h"

namespace crossref::harness {

/// A graph's values by their numbers, while it runs.
using FindValue = std::function<c10::IValue&(std::size_t)>;

/// One for each parameter. A number that stands for a tensor is wrapped, as Python's are.
torch::jit::Stack evaluate_arguments(const Node& node, const Schema& schema, c10::Device device,
                                     const FindValue& find);

/// Throws std::runtime_error if the op gave fewer results than the node names.
void store_results(const Node& node, torch::jit::Stack returned, const FindValue& find);

/// A dtype, memory format, layout or device by its name, or a plain string.
c10::IValue named_value(Parameter::Kind kind, const std::string& word, c10::Device device);

/// An empty list of the parameter's type.
c10::impl::GenericList list_for(const Parameter& parameter);

/// A value that holds no tensor, as a case or a graph spells it. Throws Declined for one that neither holds.
Value plain_value(Parameter::Kind kind, const c10::IValue& value);

}  // namespace crossref::harness
