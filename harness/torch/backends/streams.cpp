#include "harness/torch/backends/streams.h"

#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>

#include "base/text.h"
#include "harness/torch/guarded_memory.h"

namespace crossref::harness {
namespace {

GraphCapture& graph_capture() {
  static GraphCapture capture;
  return capture;
}

/// Adds each storage that the values hold, once, as a tensor of bytes.
void add_storages(c10::ArrayRef<c10::IValue> values, std::vector<at::Tensor>& storages) {
  for (const c10::IValue& value : values) {
    if (value.isList()) add_storages(value.toListRef(), storages);
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    const at::Tensor& tensor = value.toTensor();
    if (std::ranges::any_of(storages, [&](const at::Tensor& known) { return known.is_alias_of(tensor); }))
      continue;
    storages.push_back(at::empty({0}, tensor.options().dtype(c10::kByte)).set_(tensor.storage()));
  }
}

/// The storages of a call's inputs, and copies of their contents.
struct SavedInputs {
  std::vector<at::Tensor> storages;
  std::vector<at::Tensor> copies;

  explicit SavedInputs(const torch::jit::Stack& stack) {
    add_storages(stack, storages);
    for (const at::Tensor& storage : storages) copies.push_back(storage.clone());
  }

  void restore() const {
    for (std::size_t i = 0; i < copies.size(); ++i) storages[i].copy_(copies[i]);
  }
};

void synchronize(c10::Device device) {
  if (!device.is_cpu()) c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
}

c10::Stream side_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getNewStream(device);
}

}  // namespace

Program on_side_stream(Program launch, c10::Device device) {
  return [launch = std::move(launch), device, stream = side_stream(device)](torch::jit::Stack& stack,
                                                                            Findings& findings) {
    const SavedInputs inputs(stack);
    for (const at::Tensor& storage : inputs.storages) storage.zero_();
    synchronize(device);
    const c10::StreamGuard guard(stream);
    // A gigabyte of writes keeps the stream busy for far longer than the host takes to queue the op.
    const at::Tensor ballast =
        at::empty({device.is_cpu() ? 0 : 256 << 20}, at::device(device).dtype(c10::kByte));
    for (int pass = 0; pass < 4; ++pass) ballast.fill_(pass);
    inputs.restore();
    launch(stack, findings);
    synchronize(device);
  };
}

Program from_captured_graph(Program launch, c10::Device device) {
  return [launch = std::move(launch), device, stream = side_stream(device)](torch::jit::Stack& stack,
                                                                            Findings& findings) {
    if (!graph_capture()) throw Declined("this build of crossref cannot capture graphs");
    const SavedInputs inputs(stack);
    synchronize(device);
    const c10::StreamGuard guard(stream);
    std::function<void()> replay;
    try {
      replay = graph_capture()([&] { launch(stack, findings); });
    } catch (const std::exception& error) {
      throw Declined(text("the op cannot be captured in a graph: {}", first_line(error.what())));
    }
    synchronize(device);
    std::vector<at::Tensor> storages = inputs.storages;
    add_storages(stack, storages);
    for (const at::Tensor& storage : storages) storage.fill_(static_cast<int64_t>(first_poison));
    inputs.restore();
    replay();
    synchronize(device);
  };
}

bool set_graph_capture(GraphCapture capture) {
  graph_capture() = std::move(capture);
  return true;
}

}  // namespace crossref::harness
