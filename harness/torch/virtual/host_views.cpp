#include "harness/torch/virtual/host_views.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/CPUAllocator.h>

#include <cstring>

#include "harness/torch/virtual/runtime.h"

namespace crossref::harness::virtual_aten {
namespace {

std::byte* on_host(const void* address) {
  return address == nullptr ? nullptr : control().host_address(reinterpret_cast<std::uint64_t>(address));
}

/// The bytes from the start of the storage to the end of the last element.
std::size_t bytes_needed(const at::Tensor& tensor) {
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.element_size(),
                                          tensor.storage_offset());
}

at::Tensor same_layout_in(c10::Storage storage, c10::DispatchKey key, const at::Tensor& model) {
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), key, model.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  tensor._set_conj(model.is_conj());
  tensor._set_neg(model.is_neg());
  return tensor;
}

/// Writing needs each element to have a place of its own.
at::Tensor without_expansion(const at::Tensor& tensor) {
  std::vector<std::int64_t> sizes = tensor.sizes().vec();
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (tensor.strides()[dim] == 0) sizes[dim] = std::min<std::int64_t>(sizes[dim], 1);
  }
  return tensor.as_strided(sizes, tensor.strides());
}

}  // namespace

void for_each_tensor(const c10::IValue& value, const std::function<void(const at::Tensor&)>& visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!value.isList()) return;
  for (const c10::IValue& element : value.toListRef()) for_each_tensor(element, visit);
}

c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& replace) {
  if (value.isTensor() && value.toTensor().defined()) return replace(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) list.push_back(map_tensors(element, replace));
  return list;
}

bool is_accessible(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return true;
  const auto* first = static_cast<const std::byte*>(tensor.storage().data());
  const std::byte* start = on_host(first);
  const std::size_t last = bytes_needed(tensor) - 1;
  return start != nullptr && on_host(first + last) == start + last;
}

at::Tensor without_ownership(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  c10::DataPtr data(const_cast<void*>(storage.data()), tensor.device());
  return same_layout_in(c10::Storage({}, storage.nbytes(), std::move(data)), c10::DispatchKey::CUDA, tensor);
}

c10::Storage HostViews::storage_of(const c10::Storage& storage) {
  c10::Storage& view = storages_[storage.unsafeGetStorageImpl()];
  if (view) return view;
  std::byte* bytes = on_host(storage.data());
  const std::size_t size = storage.nbytes();
  c10::Allocator* allocator = c10::GetDefaultCPUAllocator();
  if (contents_ == Contents::shared) {
    view = c10::Storage({}, size, c10::DataPtr(bytes, c10::kCPU), allocator, /*resizable=*/true);
    return view;
  }
  view = c10::Storage({}, size, allocator, /*resizable=*/true);
  if (size == 0) return view;
  if (contents_ == Contents::copied && bytes != nullptr) {
    std::memcpy(view.mutable_data(), bytes, size);
  } else {
    std::memset(view.mutable_data(), 0, size);
  }
  return view;
}

at::Tensor HostViews::of(const at::Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  auto& [source, view] = tensors_[tensor.unsafeGetTensorImpl()];
  if (view.defined()) return view;
  source = tensor;
  view = same_layout_in(storage_of(tensor.storage()), c10::DispatchKey::CPU, tensor);
  if (contents_ == Contents::ones) without_expansion(view).fill_(1);
  return view;
}

Stack HostViews::of(const Stack& arguments) {
  Stack views;
  for (const c10::IValue& argument : arguments) {
    views.push_back(argument.isDevice()
                        ? c10::IValue(c10::Device(c10::kCPU))
                        : map_tensors(argument, [&](const at::Tensor& tensor) { return of(tensor); }));
  }
  return views;
}

at::Tensor HostViews::source_of(const at::Tensor& view) const {
  for (const auto& [key, pair] : tensors_) {
    if (pair.second.is_same(view)) return pair.first;
  }
  return {};
}

at::Tensor allocate_like(const at::Tensor& result, c10::Device device) {
  const at::TensorOptions options = at::TensorOptions(device).dtype(result.dtype());
  if (without_expansion(result).numel() < result.numel()) return at::empty(result.sizes(), options);
  return at::empty_strided(result.sizes(), result.strides(), options);
}

void follow_resize(const at::Tensor& tensor, const at::Tensor& view) {
  if (tensor.sizes() == view.sizes() && tensor.strides() == view.strides()) return;
  const auto span = static_cast<std::int64_t>(
      at::detail::computeStorageNbytes(view.sizes(), view.strides(), /*itemsize=*/1));
  tensor.resize_({span});
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(view.sizes(), view.strides());
}

void store(const at::Tensor& tensor, const at::Tensor& values) {
  if (tensor.numel() == 0) return;
  const at::Tensor target = HostViews().of(tensor);
  if (target.const_data_ptr() != values.const_data_ptr()) target.copy_(values);
}

}  // namespace crossref::harness::virtual_aten
