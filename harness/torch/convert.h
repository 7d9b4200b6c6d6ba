// Converts between the tensors of a running model and crossref's plain data types.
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

/// Copies a tensor to the host, with the same strides.
TensorData as_data(const at::Tensor& tensor);

Array as_array(const at::Tensor& tensor);

/// A contiguous CPU tensor in float64 or complex128. An integer or bool array keeps its dtype.
at::Tensor from_array(const Array& array);

/// A copy of the tensor with these strides. Returns the tensor itself if it already has them, or if they are
/// expanded and so cannot be written.
at::Tensor with_strides(const at::Tensor& tensor, const Shape& strides);

/// The arguments of a call, with their real sizes, strides and values. Throws Declined and TooLarge.
Inputs describe_call(const Schema& schema, const std::vector<c10::IValue>& stack);

}  // namespace crossref::harness
