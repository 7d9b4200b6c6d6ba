#include "harness/torch/convert.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>

#include "base/input_error.h"
#include "harness/backends/backend.h"
#include "harness/torch/codec.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"
#include "opinfo/case/strides.h"

namespace crossref::harness {
namespace {

at::Tensor on_host(const at::Tensor& tensor) { return tensor.resolve_conj().resolve_neg().cpu(); }

/// Cases have no wrapped numbers, so this makes a 0-dim tensor that gives the same type promotion.
at::Tensor unwrapped(const at::Tensor& number, const torch::jit::Stack& stack) {
  for (const c10::IValue& other : stack) {
    if (!other.isTensor() || !other.toTensor().defined() || other.toTensor().is_same(number)) continue;
    const at::Tensor& tensor = other.toTensor();
    if (number.is_floating_point() && !tensor.is_floating_point() && !tensor.is_complex())
      return number.to(c10::kFloat);
    if (tensor.dim() == 0 && tensor.scalar_type() != c10::kBool) return number.to(tensor.scalar_type());
  }
  return number;
}

/// A CPU tensor that views the bytes without copying. It must not be written.
at::Tensor as_tensor(const TensorData& data) {
  const at::TensorOptions options = at::dtype(scalar_type(data.dtype));
  if (numel(data.sizes) == 0) return at::empty(data.sizes, options);
  const std::shared_ptr<const std::byte> held = data.bytes->hold();
  return at::from_blob(
      const_cast<std::byte*>(held.get()) + data.offset * facts(data.dtype).bytes, data.sizes, data.strides,
      /*deleter=*/[held](void*) {}, options);
}

/// Casts a tensor. Models use a dtype's lowest number as a mask, so that becomes the new dtype's lowest
/// number.
at::Tensor rounded(const at::Tensor& tensor, DType from, DType to, const std::string& name) {
  if (!is_floating(from) || facts(to).max >= facts(from).max || tensor.numel() == 0)
    return tensor.to(scalar_type(to));
  if (tensor.abs().max().item<double>() <= facts(to).max) return tensor.to(scalar_type(to));
  at::Tensor narrow = tensor.masked_fill(tensor.eq(-facts(from).max), -facts(to).max).to(scalar_type(to));
  if (!narrow.isfinite().equal(tensor.isfinite()))
    throw InputError(text("'{}' has values that overflow {}", name, crossref::name(to)));
  return narrow;
}

}  // namespace

DType plain_dtype(const at::Tensor& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
  if (!dtype || tensor.layout() != c10::kStrided)
    throw Declined(text("crossref cannot hold a {}", tensor.toString()));
  return *dtype;
}

at::Tensor make_input(const Graph::Value& value, const Graph::Input& input) {
  const TensorData& data = *input.data;
  const Shape strides =
      value.type->strides ? known(*value.type->strides).value_or(data.strides) : data.strides;
  at::Tensor source =
      rounded(as_tensor(data), data.dtype, input.rounded_to.value_or(value.type->dtype), value.name);
  // A user's input may vary along a dimension that was expanded when the model was traced.
  const bool expands = is_expanded(data.sizes, strides) && same_strides(data.sizes, strides, data.strides);
  for (int64_t dim = 0; dim < source.dim() && expands; ++dim) {
    if (strides[dim] == 0) source = source.narrow(dim, 0, 1);
  }
  const bool is_writable = expands || !is_expanded(data.sizes, strides);
  const at::Tensor fresh =
      at::empty_strided(source.sizes(), is_writable ? strides : data.strides, scalar_type(value.type->dtype))
          .copy_(source);
  return expands ? fresh.expand(data.sizes) : fresh;
}

TensorData as_data(const at::Tensor& tensor) {
  const at::Tensor host = on_host(tensor);
  TensorData data{.dtype = plain_dtype(tensor), .sizes = host.sizes().vec(), .strides = host.strides().vec()};
  const int64_t size =
      host.numel() == 0
          ? 0
          : TensorSpec{.sizes = data.sizes, .strides = data.strides}.storage_elements() * host.element_size();
  const auto* first = static_cast<const std::byte*>(host.const_data_ptr());
  data.bytes = in_memory({first, first + size});
  return data;
}

Array as_array(const at::Tensor& tensor) {
  const at::Tensor host = on_host(tensor);
  Array array = decode(plain_dtype(tensor), host.sizes().vec(), host.strides().vec(),
                       static_cast<const std::byte*>(host.const_data_ptr()));
  array.strides = tensor.strides().vec();
  return array;
}

at::Tensor from_array(const Array& array) {
  if (is_encoded(array.dtype)) return from_array(cast(array, DType::uint8)).view(scalar_type(array.dtype));
  const bool whole = is_whole(array.dtype);
  void* elements = whole ? static_cast<void*>(const_cast<int64_t*>(array.whole.data()))
                         : const_cast<double*>(array.real.data());
  const c10::ScalarType held = whole                     ? c10::kLong
                               : is_complex(array.dtype) ? c10::kComplexDouble
                                                         : c10::kDouble;
  at::Tensor tensor = at::empty(array.sizes, whole ? scalar_type(array.dtype) : held);
  return array.numel() == 0 ? tensor : tensor.copy_(at::from_blob(elements, array.sizes, held));
}

at::Tensor with_strides(const at::Tensor& tensor, const Shape& strides) {
  const Shape sizes = tensor.sizes().vec();
  if (strides.size() != sizes.size() || same_strides(sizes, tensor.strides().vec(), strides) ||
      is_expanded(sizes, strides))
    return tensor;
  return at::empty_strided(sizes, strides, tensor.options()).copy_(tensor);
}

Inputs describe_call(const Schema& schema, const torch::jit::Stack& stack) {
  // The storage offset matters only for alignment.
  constexpr int64_t alignment = 64;
  Inputs inputs;
  for (const Parameter& parameter : schema.parameters) {
    const c10::IValue& value = stack.at(inputs.specs.items.size());
    std::vector<at::Tensor> tensors;
    const auto describe = [&](const c10::IValue& item) -> Value {
      if (!item.isTensor() || !item.toTensor().defined())
        return item.isTensor() ? none : plain_value(parameter.kind, item);
      const bool is_wrapped = item.toTensor().unsafeGetTensorImpl()->is_wrapped_number();
      const at::Tensor& tensor =
          tensors.emplace_back(is_wrapped ? unwrapped(item.toTensor(), stack) : item.toTensor());
      return TensorSpec{.dtype = plain_dtype(tensor),
                        .sizes = tensor.sizes().vec(),
                        .strides = tensor.strides().vec(),
                        .offset = tensor.storage_offset() % alignment};
    };
    Value described = value.isList() ? Value::List() : describe(value);
    for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef<c10::IValue>())
      described.as<Value::List>()->push_back(describe(item));
    std::size_t next = 0;
    inputs.values.set(parameter.name, map_tensors<Array>(parameter.name, described,
                                                         [&](const std::string&, const TensorSpec&) {
                                                           return as_array(tensors[next++]);
                                                         }));
    inputs.specs.set(parameter.name, std::move(described));
  }
  return inputs;
}

}  // namespace crossref::harness
