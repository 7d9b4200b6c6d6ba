#include "harness/torch/backends/streams.h"

#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "harness/torch/executor.h"
#include "harness/torch/guarded_memory.h"

namespace crossref::harness {
namespace {

/// Adds each storage on the device that the values hold, once, as a tensor of bytes. The host computes a
/// result that is not on the device, so no replay would restore it.
void add_storages(c10::ArrayRef<c10::IValue> values, c10::Device device, std::vector<at::Tensor>& storages) {
  for (const c10::IValue& value : values) {
    if (value.isList()) add_storages(value.toListRef(), device, storages);
    if (!value.isTensor() || !value.toTensor().defined() || value.toTensor().device() != device) continue;
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.has_storage() || tensor._is_zerotensor()) continue;
    if (std::ranges::any_of(storages, [&](const at::Tensor& known) { return known.is_alias_of(tensor); }))
      continue;
    storages.push_back(at::empty({0}, tensor.options().dtype(c10::kByte)).set_(tensor.storage()));
  }
}

/// The storages of a call's values, and copies of their contents.
struct SavedStorages {
  std::vector<at::Tensor> storages;
  std::vector<at::Tensor> copies;

  SavedStorages(const torch::jit::Stack& stack, c10::Device device) {
    add_storages(stack, device, storages);
    for (const at::Tensor& storage : storages) copies.push_back(storage.clone());
  }

  void restore() const {
    for (std::size_t i = 0; i < copies.size(); ++i) storages[i].copy_(copies[i]);
  }
};

void synchronize_streams(c10::Device device) {
  if (!device.is_cpu()) c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
}

Program from_captured_graph(const Program& launch, c10::Stream stream, const StreamControl& control) {
  return [=](torch::jit::Stack& stack, Findings& findings) {
    const c10::Device device = stream.device();
    const SavedStorages inputs(stack, device);
    synchronize_streams(device);
    const c10::StreamGuard guard(stream);
    std::function<void()> replay;
    try {
      replay = control.capture([&] { launch(stack, findings); });
    } catch (const std::exception& error) {
      throw Declined(text("the op cannot be captured in a graph: {}", first_line(message_of(error))));
    }
    synchronize_streams(device);
    std::vector<at::Tensor> storages = inputs.storages;
    add_storages(stack, device, storages);
    for (const at::Tensor& storage : storages) storage.fill_(static_cast<int64_t>(first_poison));
    inputs.restore();
    replay();
    synchronize_streams(device);
  };
}

}  // namespace

c10::Stream new_side_stream(c10::Device device) {
  // LibTorch hands out the few streams of each priority in turn, and an op usually asks for the default one.
  constexpr int high_priority = -1;
  return c10::impl::VirtualGuardImpl(device.type()).getNewStream(device, high_priority);
}

Program with_late_inputs(const Program& launch, c10::Stream stream, const StreamControl& control) {
  return [=](torch::jit::Stack& stack, Findings& findings) {
    const c10::Device device = stream.device();
    const SavedStorages inputs(stack, device);
    for (const at::Tensor& storage : inputs.storages) storage.zero_();
    synchronize_streams(device);
    const c10::StreamGuard guard(stream);
    // The op may write its results into its arguments.
    torch::jit::Stack values = stack;
    std::optional<SavedStorages> results;
    control.delay([&] {
      inputs.restore();
      launch(stack, findings);
      values.insert(values.end(), stack.begin(), stack.end());
      results.emplace(values, device);
    });
    synchronize_streams(device);
    if (results) results->restore();
    synchronize_streams(device);
  };
}

std::vector<LaunchMode> stream_modes(const Program& launch, c10::Device device,
                                     const StreamControl& control) {
  // They share a stream, so the first mode creates what a library keeps for each stream, such as a workspace.
  const c10::Stream stream = new_side_stream(device);
  return {{"on a side stream", with_late_inputs(launch, stream, control)},
          {"replayed from a graph", from_captured_graph(launch, stream, control)}};
}

}  // namespace crossref::harness
