// A minimal out-of-tree device, "toy", at an early stage of development. It does not depend on crossref.
//
// It has its own memory, the few ops that any device needs, and kernels for relu, _softmax and mm in float32.
// It hands sigmoid to LibTorch's CPU fallback, and lacks the rest. Its relu has a bug, which toy.json
// expects.
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <cmath>
#include <cstdlib>
#include <numeric>

namespace {

using at::Tensor;

constexpr c10::DeviceType toy = c10::kPrivateUse1;

struct Memory : c10::Allocator {
  c10::DataPtr allocate(std::size_t size) override {
    void* data = std::malloc(size);
    return {data, data, &std::free, {toy, 0}};
  }
  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }
} memory;

struct Hooks : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
} hooks;

[[maybe_unused]] const bool registered = [] {
  c10::register_privateuse1_backend("toy");
  c10::SetAllocator(toy, &memory);
  at::RegisterPrivateUse1HooksInterface(&hooks);
  return true;
}();

C10_REGISTER_GUARD_IMPL(PrivateUse1, c10::impl::NoOpDeviceGuardImpl<toy>);

Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
             std::optional<at::Device> /*device*/, std::optional<bool> /*pin*/,
             std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &memory, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                     std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                     std::optional<bool> /*pin*/) {
  return at::detail::empty_strided_generic(sizes, strides, &memory,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

/// The copy engine: the host can address the device's memory.
Tensor copy_from(const Tensor& source, const Tensor& target, bool /*non_blocking*/) {
  const auto mapped = [](const Tensor& tensor) {
    return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                         at::dtype(tensor.scalar_type()));
  };
  mapped(target).copy_(mapped(source));
  return target;
}

Tensor dense_floats(const Tensor& tensor) {
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.scalar_type() == at::kFloat, "toy has only float32");
  return tensor.contiguous();
}

Tensor relu(const Tensor& self) {
  const Tensor input = dense_floats(self);
  const Tensor result = input.new_empty(input.sizes());
  for (int64_t i = 0; i < input.numel(); ++i)
    result.data_ptr<float>()[i] = std::fmax(input.data_ptr<float>()[i], 0.0F);
  return at::empty_like(self).copy_(result);
}

Tensor softmax(const Tensor& self, int64_t dim, bool /*half_to_float*/) {
  const Tensor rows = dense_floats(self.transpose(dim, -1)).clone();
  const int64_t width = rows.dim() == 0 ? 1 : rows.size(-1);
  for (int64_t start = 0; start < rows.numel(); start += width) {
    float* row = rows.data_ptr<float>() + start;
    float highest = -INFINITY;
    float total = 0;
    for (int64_t i = 0; i < width; ++i) highest = std::fmax(highest, row[i]);
    for (int64_t i = 0; i < width; ++i) total += row[i] = std::exp(row[i] - highest);
    for (int64_t i = 0; i < width; ++i) row[i] /= total;
  }
  return rows.transpose(dim, -1).contiguous();
}

Tensor mm(const Tensor& self, const Tensor& mat2) {
  const Tensor left = dense_floats(self);
  TORCH_CHECK(
      self.dim() == 2 && mat2.dim() == 2 && self.size(1) == mat2.size(0) && self.dtype() == mat2.dtype(),
      "mm: the factors do not fit");
  const Tensor right = dense_floats(mat2.t());
  const int64_t depth = left.size(1);
  Tensor result = left.new_empty({left.size(0), right.size(0)});
  for (int64_t i = 0; i < result.numel(); ++i) {
    const float* row = left.data_ptr<float>() + i / right.size(0) * depth;
    const float* column = right.data_ptr<float>() + i % right.size(0) * depth;
    result.data_ptr<float>()[i] = std::inner_product(row, row + depth, column, 0.0F);
  }
  return result;
}

void on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) { at::native::cpu_fallback(op, stack); }

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", &empty);
  library.impl("empty_strided", &empty_strided);
  library.impl("as_strided", &at::native::as_strided_tensorimpl);
  library.impl("view", &at::native::view);
  library.impl("_copy_from", &copy_from);
  library.impl("relu", &relu);
  library.impl("_softmax", &softmax);
  library.impl("mm", &mm);
  library.impl("sigmoid", torch::CppFunction::makeFromBoxedFunction<&on_cpu>());
}
