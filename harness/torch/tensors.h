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

/// The tensors of one call, allocated on a device. Storage bytes that belong to no element are filled with
/// poison.
class Placement {
 public:
  /// On the meta device, only the tensors' descriptions are used. With `exact`, which is for the virtual GPU,
  /// each storage is an allocation of its own name and size, without guard zones.
  Placement(const Inputs& inputs, c10::Device device, std::byte poison, bool exact = false);

  /// Overwrites the tensors with Inputs::values, as `copy_` would. They start with Inputs::earlier, if there
  /// is any.
  void refill();

  /// Whether a tensor has a far stride, one so large that only the slices which hold elements are touched.
  [[nodiscard]] bool is_far() const;

  /// One value for each parameter.
  [[nodiscard]] torch::jit::Stack stack(const Schema& schema) const;

  /// Reads what the call returned. Throws Declined for anything but a number or a dense tensor, and if
  /// there are tensors but none is on the device.
  [[nodiscard]] std::vector<ObservedTensor> read_outputs(const torch::jit::Stack& returned) const;

  /// Compares each storage with its initial contents, and fills in `execution.arguments` and the `memory`
  /// check.
  void inspect(const std::vector<std::string>& watched, Execution& execution) const;

  /// The quoted name of the argument whose storage starts at this address, or "".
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
    /// The storage's contents before the call. With a far stride, only the slices.
    std::vector<std::byte> image;
    std::optional<FarSlices> far;
    std::size_t bytes = 0;
    c10::Storage storage;
    const std::byte* address = nullptr;
    at::Tensor padded;  ///< On devices other than the CPU, the buffer of the storage and its guard zones.
  };

  void allocate(Block& block) const;
  void fill(Block& block, const Args& earlier) const;
  /// Copies between the storage and a host buffer that is laid out like `Block::image`.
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
  int64_t guard_;  ///< The bytes of each guard zone of Block::padded.
  std::vector<Block> blocks_;
};

}  // namespace crossref::harness
