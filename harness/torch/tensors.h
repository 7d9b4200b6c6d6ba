// A call's arguments as LibTorch values, and its results as plain data.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <functional>
#include <string>
#include <vector>

#include "harness/cases/execution.h"
#include "harness/cases/inputs.h"
#include "opinfo/case/far_stride.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// The tensors of one call, on a device. What their storages hold besides their elements is poison.
class Placement {
 public:
  /// On the meta device, only the tensors' descriptions are used.
  Placement(const Inputs& inputs, c10::Device device, std::byte poison);

  /// The tensors start with the call's earlier values, if it has any. This puts its own in their place, as
  /// `copy_` would.
  void refill();

  /// Whether a tensor has a far stride.
  [[nodiscard]] bool is_far() const;

  /// One value for each parameter.
  [[nodiscard]] torch::jit::Stack stack(const Schema& schema) const;

  /// Reads what the call returned. Throws Declined for what is no dense tensor on the device, and no number.
  [[nodiscard]] std::vector<ObservedTensor> read_outputs(const torch::jit::Stack& returned) const;

  /// Compares each storage with what was put into it, and fills in `arguments` and the memory check.
  void inspect(const std::vector<std::string>& watched, Execution& execution) const;

  /// "'self'" if an argument's storage starts here, and else nothing.
  [[nodiscard]] std::string owner_of(const std::byte* address) const;

 private:
  struct View {
    std::string name;
    const TensorSpec* spec;
    const Array* values;
    Shape image_strides;
    at::Tensor tensor;
  };
  struct Block {
    std::string owner;
    std::vector<View> views;
    std::vector<std::byte> image;  ///< What the storage held before the call. Of a far one, only its slices.
    std::optional<FarSlices> far;
    std::size_t bytes = 0;
    c10::Storage storage;
    const std::byte* address = nullptr;
    at::Tensor padded;  ///< Off the CPU: the device memory of the storage and its guard zones.
  };

  void allocate(Block& block) const;
  void fill(Block& block, const Args& earlier) const;
  /// Copies between the storage and bytes that are laid out as its image.
  void transfer(const Block& block, std::byte* host, bool to_storage) const;
  void inspect(const Block& block, const std::byte* now, const std::vector<std::string>& watched,
               Execution& execution) const;
  void read_output(const c10::IValue& value, std::vector<ObservedTensor>& outputs,
                   std::vector<const void*>& starts) const;
  [[nodiscard]] ObservedTensor read(DType dtype, const Shape& sizes, const Shape& strides,
                                    const std::byte* first) const;

  const Inputs& inputs_;
  c10::Device device_;
  std::byte poison_;
  std::vector<Block> blocks_;
};

}  // namespace crossref::harness
