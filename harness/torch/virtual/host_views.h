// Shows device tensors to CPU kernels as CPU tensors, and carries the results back.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <functional>
#include <map>

namespace crossref::harness::virtual_aten {

using torch::jit::Stack;

/// Calls `visit` for each defined tensor in a value, which may be a list.
void for_each_tensor(const c10::IValue& value, const std::function<void(const at::Tensor&)>& visit);

/// A copy of a value, with each defined tensor in it replaced.
c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& replace);

/// Whether all of a device tensor's elements lie in one live allocation.
bool is_accessible(const at::Tensor& tensor);

/// The same device memory, in a tensor that does not keep it alive, just as a CUDA graph does not.
at::Tensor without_ownership(const at::Tensor& tensor);

/// What the CPU tensors hold. All but `shared` are scratch memory, for a trial run that changes nothing.
enum class Contents : std::uint8_t { shared, zeros, ones, copied };

/// The CPU tensors for one call. Two of them are one tensor, or share a storage, if the device's do, so that
/// ATen's checks for overlap still work. A kernel may resize them.
class HostViews {
 public:
  explicit HostViews(Contents contents = Contents::shared) : contents_(contents) {}

  /// A CPU tensor is returned as it is.
  at::Tensor of(const at::Tensor& tensor);
  Stack of(const Stack& arguments);

  /// The device tensor that a CPU tensor stands for, or an undefined one.
  [[nodiscard]] at::Tensor source_of(const at::Tensor& view) const;

 private:
  c10::Storage storage_of(const c10::Storage& storage);

  Contents contents_;
  std::map<const c10::StorageImpl*, c10::Storage> storages_;
  std::map<const c10::TensorImpl*, std::pair<at::Tensor, at::Tensor>> tensors_;  ///< Sources and views.
};

/// A new tensor on the device for a CPU kernel's result, with its sizes and strides.
at::Tensor allocate_like(const at::Tensor& result, c10::Device device);

/// Gives a device tensor the sizes and strides that a CPU kernel has given its view.
void follow_resize(const at::Tensor& tensor, const at::Tensor& view);

/// Writes values into a device tensor, unless they lie there already.
void store(const at::Tensor& tensor, const at::Tensor& values);

}  // namespace crossref::harness::virtual_aten
