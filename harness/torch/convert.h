// Between the tensors of a running model and plain data.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <vector>

#include "harness/cases/inputs.h"
#include "opinfo/graph/graph.h"

namespace c10 {
struct IValue;
}

namespace crossref::harness {

/// Throws Declined for a tensor that cases cannot hold, such as a sparse or a quantized one.
DType plain_dtype(const at::Tensor& tensor);

/// A fresh CPU tensor of the value's dtype and strides. Throws InputError if an element does not fit.
at::Tensor make_input(const Graph::Value& value, const Graph::Input& input);

/// A copy, with the same strides.
TensorData as_data(const at::Tensor& tensor);

Array as_array(const at::Tensor& tensor);

/// In float64, unless the array is whole.
at::Tensor from_array(const Array& array);

/// The tensor itself if it has these strides or they cannot be written to, and else a copy that has.
at::Tensor with_strides(const at::Tensor& tensor, const Shape& strides);

/// The arguments of a call, with their real sizes, strides and values. Throws Declined and TooLarge.
Inputs describe_call(const Schema& schema, const std::vector<c10::IValue>& stack);

}  // namespace crossref::harness
