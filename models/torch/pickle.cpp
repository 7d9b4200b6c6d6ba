#include "models/torch/pickle.h"

#include <caffe2/serialize/in_memory_adapter.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include "harness/backends/backend.h"
#include "harness/torch/convert.h"

namespace crossref::models {

using namespace harness;

namespace {

void add_tensors(const c10::IValue& value, int depth, std::vector<TensorData>& tensors) {
  if (depth > 32) throw Declined("it is nested too deeply");
  if (value.isTensor()) {
    // The sizes and strides in the file have not been validated, so only the storage is read.
    const at::Tensor& tensor = value.toTensor();
    const auto* bytes = static_cast<const std::byte*>(tensor.storage().data());
    tensors.push_back({.dtype = plain_dtype(tensor),
                       .sizes = tensor.sizes().vec(),
                       .strides = tensor.strides().vec(),
                       .offset = tensor.storage_offset(),
                       .bytes = in_memory({bytes, bytes + tensor.storage().nbytes()})});
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) add_tensors(entry.value(), depth + 1, tensors);
  } else if (value.isTuple() || value.isList()) {
    for (const c10::IValue& item :
         value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef())
      add_tensors(item, depth + 1, tensors);
  }
}

}  // namespace

std::vector<TensorData> unpickle_tensors(const std::vector<std::byte>& file) {
  std::vector<TensorData> tensors;
  try {
    caffe2::serialize::PyTorchStreamReader reader(
        std::make_shared<caffe2::serialize::MemoryReadAdapter>(file.data(), std::ssize(file)));
    // The file names the device on which the model was exported, which this machine need not have.
    add_tensors(
        torch::jit::readArchiveAndTensors("data", "", "", std::nullopt, std::nullopt, c10::kCPU, reader), 0,
        tensors);
  } catch (const std::exception&) {
    tensors.clear();
  }
  return tensors;
}

}  // namespace crossref::models
