#include "harness/torch/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <cstring>

#include "base/process.h"
#include "harness/backends/backend.h"
#include "harness/torch/codec.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"
#include "sim/device/control.h"

namespace crossref::harness {
namespace {

using Kind = Parameter::Kind;
using FindTensor = std::function<at::Tensor(const std::string& name)>;

c10::IValue argument_item(Kind kind, const std::string& name, const Value& value, c10::Device device,
                          const FindTensor& tensor) {
  if (value.as<TensorSpec>() != nullptr) return tensor(name);
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* whole = value.as<int64_t>()) return *whole;
  if (const auto* real = value.as<double>()) return *real;
  if (const auto* word = value.as<std::string>()) return named_value(kind, *word, device);
  return kind == Kind::device ? c10::IValue(device) : c10::IValue();
}

c10::Storage new_storage(int64_t bytes, c10::Allocator* allocator) {
  return {c10::Storage::use_byte_size_t(), bytes, allocator, /*resizable=*/true};
}

std::size_t byte_offset(const TensorSpec& spec) { return spec.offset * facts(spec.dtype).bytes; }

const std::byte* bytes_of(const at::Tensor& tensor) {
  return static_cast<const std::byte*>(tensor.const_data_ptr());
}

void add_devices(c10::ArrayRef<c10::IValue> values, std::vector<c10::Device>& devices) {
  for (const c10::IValue& value : values) {
    if (value.isList()) add_devices(value.toListRef(), devices);
    if (value.isTensor() && value.toTensor().defined()) devices.push_back(value.toTensor().device());
  }
}

/// Whether `names` has this tensor, or the list that it is in.
bool is_watched(const std::vector<std::string>& names, const std::string& tensor) {
  return std::ranges::count(names, tensor.substr(0, tensor.find('['))) > 0;
}

/// A faulty op may leave a tensor larger than its storage. A device would refuse to copy that, so it reads as
/// unset memory.
at::Tensor readable_on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu())
    return tensor.is_conj() || tensor.is_neg() ? tensor.resolve_conj().resolve_neg() : tensor;
  const std::size_t needed = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                              tensor.itemsize(), tensor.storage_offset());
  if (tensor.has_storage() && needed > tensor.storage().nbytes())
    return at::empty(tensor.sizes(), at::TensorOptions(tensor.scalar_type()));
  return tensor.resolve_conj().resolve_neg().cpu();
}

}  // namespace

Placement::Placement(const Inputs& inputs, c10::Device device, std::byte poison, bool exact)
    : inputs_(inputs), device_(device), poison_(poison), guard_(exact ? 0 : guard_bytes) {
  std::vector<const Array*> arrays;
  inputs.values.for_each_tensor([&](const std::string&, const Array& array) { arrays.push_back(&array); });
  std::size_t next = 0;
  inputs.specs.for_each_tensor([&](const std::string& name, const TensorSpec& spec) {
    const std::string& owner = spec.view_of.empty() ? name : spec.view_of;
    auto block = std::ranges::find(blocks_, owner, &Block::owner);
    if (block == blocks_.end()) block = blocks_.insert(blocks_.end(), {.owner = owner});
    block->views.push_back(
        {.name = name, .spec = &spec, .values = arrays[next], .image_strides = arrays[next]->strides});
    ++next;
  });
  for (Block& block : blocks_) {
    allocate(block);
    if (exact && block.bytes > 0) {
      sim::virtual_gpu()->name_allocation(reinterpret_cast<std::uintptr_t>(block.address),
                                          text("'{}'", block.owner).c_str());
    }
    if (!device_.is_meta()) fill(block, inputs.earlier);
    for (View& view : block.views) {
      const c10::ScalarType type = scalar_type(view.spec->dtype);
      const c10::DispatchKey key = c10::computeDispatchKey(type, c10::kStrided, device_);
      view.tensor = at::detail::make_tensor<c10::TensorImpl>(
          c10::Storage(block.storage), c10::DispatchKeySet(key), c10::scalarTypeToTypeMeta(type));
      view.tensor.unsafeGetTensorImpl()->set_sizes_and_strides(view.spec->sizes, view.values->strides,
                                                               view.spec->offset);
    }
  }
}

void Placement::allocate(Block& block) const {
  int64_t size = 0;
  for (const View& view : block.views)
    size = std::max(size, view.spec->storage_elements() * facts(view.spec->dtype).bytes);
  View& first = block.views[0];
  block.far = block.views.size() == 1 ? far_slices(*first.spec) : std::nullopt;
  const int64_t width = facts(first.spec->dtype).bytes;
  if (block.far) {
    first.image_strides[block.far->dim] = block.far->length;
    size = ((block.far->count - 1) * block.far->stride + block.far->length) * width;
  }
  block.bytes = size;
  if (device_.is_meta()) {
    block.storage = new_storage(size, c10::GetAllocator(c10::kMeta));
    return;
  }
  const int64_t image_bytes = block.far ? block.far->count * block.far->length * width : size;
  block.image.reserve(image_bytes);
  prefer_huge_pages(block.image.data(), image_bytes);
  block.image.resize(image_bytes);
  const auto no_room = [&] { return TooLarge(text("{} MiB cannot be mapped for a far stride", size >> 20)); };
  if (!device_.is_cpu()) {
    // A device's allocator keeps no guard zones, so there the storage is the middle of a larger buffer.
    try {
      // A new device may implement no ops other than `empty` and `copy_`.
      block.padded = at::empty({size + 2 * guard_}, at::TensorOptions(c10::kByte).device(device_));
    } catch (const c10::OutOfMemoryError&) {
      throw block.far ? no_room() : TooLarge("the device has no room for the arguments");
    }
    void* middle = static_cast<std::byte*>(block.padded.data_ptr()) + guard_;
    block.storage =
        c10::Storage(c10::Storage::use_byte_size_t(), size, c10::DataPtr(middle, block.padded.device()),
                     block.padded.storage().allocator(), /*resizable=*/true);
  } else if (block.far) {
    std::byte* data = map_untouched(size);
    if (data == nullptr) throw no_room();
    block.storage = c10::Storage(c10::Storage::use_byte_size_t(), size,
                                 c10::DataPtr(data, data, &release_memory, c10::kCPU), c10::GetCPUAllocator(),
                                 /*resizable=*/true);
  } else {
    block.storage = new_storage(size, c10::GetCPUAllocator());
  }
  block.address = static_cast<const std::byte*>(block.storage.data());
}

void Placement::fill(Block& block, const Args& earlier) const {
  std::ranges::fill(block.image, poison_);
  for (const View& view : block.views) {
    if (view.spec->fill.kind == Fill::Kind::unset) continue;
    const Array* before = earlier.optional_tensor(view.name);
    encode(before != nullptr ? *before : *view.values, view.image_strides,
           block.image.data() + byte_offset(*view.spec));
  }
  if (device_.is_cpu() || block.far) return transfer(block, block.image.data(), /*to_storage=*/true);
  const at::Tensor host = at::detail::empty_cpu(block.padded.sizes(), c10::kByte);
  auto* first = static_cast<std::byte*>(host.data_ptr());
  std::fill_n(std::ranges::copy(block.image, std::fill_n(first, guard_, poison_)).out, guard_, poison_);
  block.padded.copy_(host);
}

void Placement::transfer(const Block& block, std::byte* host, bool to_storage) const {
  const int64_t count = block.far ? block.far->count : 1;
  const int64_t length = std::ssize(block.image) / count;
  const int64_t stride = block.far ? block.far->stride * facts(block.views[0].spec->dtype).bytes : 0;
  for (int64_t i = 0; i < count; ++i, host += length) {
    if (device_.is_cpu()) {
      std::byte* slice = static_cast<std::byte*>(block.storage.mutable_data()) + i * stride;
      to_storage ? std::copy_n(host, length, slice) : std::copy_n(slice, length, host);
    } else {
      const at::Tensor slice = block.padded.narrow(0, guard_ + i * stride, length);
      const at::Tensor near = at::from_blob(host, {length}, c10::kByte);
      to_storage ? slice.copy_(near) : near.copy_(slice);
    }
  }
}

void Placement::refill() {
  for (Block& block : blocks_) {
    // The kernel may have resized an argument that it writes.
    if (block.storage.data() != block.address) continue;
    fill(block, {});
    for (const View& view : block.views) {
      if (inputs_.earlier.has(view.name) && !view.tensor.is_inference())
        view.tensor.unsafeGetTensorImpl()->bump_version();
    }
  }
}

bool Placement::is_far() const {
  return std::ranges::any_of(blocks_, [](const Block& block) { return block.far.has_value(); });
}

torch::jit::Stack Placement::stack(const Schema& schema) const {
  const FindTensor tensor = [&](const std::string& name) {
    for (const Block& block : blocks_) {
      if (const auto view = std::ranges::find(block.views, name, &View::name); view != block.views.end())
        return view->tensor;
    }
    return at::Tensor();
  };
  torch::jit::Stack stack;
  stack.reserve(schema.parameters.size());
  for (const Parameter& parameter : schema.parameters) {
    const Value& value = inputs_.specs.items[stack.size()].value;
    const auto* items = value.as<Value::List>();
    if (items == nullptr) {
      stack.push_back(argument_item(parameter.kind, parameter.name, value, device_, tensor));
      continue;
    }
    c10::impl::GenericList list = list_for(parameter);
    for (const Value& item : *items) {
      const bool needs_name = item.as<TensorSpec>() != nullptr;
      const std::string name = needs_name ? text("{}[{}]", parameter.name, list.size()) : "";
      list.push_back(argument_item(parameter.kind, name, item, device_, tensor));
    }
    stack.emplace_back(std::move(list));
  }
  return stack;
}

ObservedTensor Placement::read(DType dtype, const Shape& sizes, const Shape& strides,
                               const std::byte* first) const {
  ObservedTensor seen{.value = decode(dtype, sizes, strides, first)};
  const int64_t width = facts(dtype).bytes;
  int64_t index = 0;
  for_each_offset(sizes, strides, [&](int64_t at) {
    const std::byte* element = first + at * width;
    if (element[width - 1] == poison_ && std::count(element, element + width, poison_) == width)
      seen.poisoned.push_back(index);
    ++index;
  });
  return seen;
}

void Placement::read_output(const c10::IValue& value, std::vector<ObservedTensor>& outputs,
                            std::vector<const void*>& starts) const {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) read_output(item, outputs, starts);
    return;
  }
  starts.push_back(nullptr);
  if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) {
    outputs.push_back({.defined = false});
  } else if (value.isDouble()) {
    outputs.push_back({.value = {.dtype = DType::float64, .real = {value.toDouble()}}});
  } else if (value.isInt() || value.isBool()) {
    outputs.push_back({.value = {.dtype = value.isInt() ? DType::int64 : DType::boolean,
                                 .whole = {value.toScalar().toLong()}}});
  } else if (!value.isTensor()) {
    throw Declined(text("the op returns a {}, which crossref cannot compare", value.tagKind()));
  } else {
    const at::Tensor& tensor = value.toTensor();
    const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
    if (!dtype || tensor.layout() != c10::kStrided || tensor.is_nested()) {
      throw Declined(text("the op returns a {}, which crossref cannot compare", tensor.toString()));
    }
    ObservedTensor seen{.value = {.dtype = *dtype, .sizes = tensor.sizes().vec()}};
    // A resize that raises may leave the negative sizes that it was asked for.
    if (!device_.is_meta() && std::ranges::all_of(seen.value.sizes, [](int64_t size) { return size >= 0; })) {
      const at::Tensor host = readable_on_host(tensor);
      seen = read(*dtype, seen.value.sizes, host.strides().vec(), bytes_of(host));
      if (tensor.numel() > 0) starts.back() = tensor.const_data_ptr();
      const auto earlier = std::find(starts.begin(), starts.end() - 1, starts.back());
      if (starts.back() != nullptr && earlier != starts.end() - 1)
        seen.overlaps_output = static_cast<int>(earlier - starts.begin());
    }
    seen.value.strides = tensor.strides().vec();
    // The address also finds a tensor that from_blob() made over an argument's memory.
    const auto* start = static_cast<const std::byte*>(starts.back());
    for (const Block& block : blocks_) {
      const bool inside = start != nullptr && block.address == block.storage.data() &&
                          start >= block.address && start < block.address + block.storage.nbytes();
      if (inside || tensor.storage().is_alias_of(block.storage)) seen.storage_of = block.owner;
    }
    outputs.push_back(std::move(seen));
  }
}

std::vector<ObservedTensor> Placement::read_outputs(const torch::jit::Stack& returned) const {
  std::vector<c10::Device> devices;
  add_devices(returned, devices);
  if (!devices.empty() && !device_.is_meta() &&
      std::ranges::count(devices, device_.type(), &c10::Device::type) == 0)
    throw Declined(text("the op ran on {}, not on the backend", devices[0].str()));
  std::vector<ObservedTensor> outputs;
  std::vector<const void*> starts;
  for (const c10::IValue& value : returned) read_output(value, outputs, starts);
  return outputs;
}

void Placement::inspect(const std::vector<std::string>& watched, Execution& execution) const {
  for (const Block& block : blocks_) {
    if (block.storage.data() != block.address || block.storage.nbytes() != block.bytes) {
      // The op resized it, so the memory that was filled is gone.
      for (const View& view : block.views) {
        execution.arguments[view.name] = {
            .after = read_outputs({view.tensor}).at(0), .changed = true, .reshaped = true};
      }
    } else if (block.far) {
      std::vector<std::byte> now(block.image.size());
      transfer(block, now.data(), /*to_storage=*/false);
      inspect(block, now.data(), watched, execution);
    } else if (device_.is_cpu()) {
      inspect(block, block.address, watched, execution);
    } else {
      const at::Tensor host = block.padded.cpu();
      const std::byte* now = bytes_of(host) + guard_;
      const std::string where = guard_ == 0 ? "" : describe_damage(now, block.image.size(), poison_);
      if (!where.empty())
        execution.findings.fail(Check::memory, text("it wrote {} of '{}'", where, block.owner));
      inspect(block, now, watched, execution);
    }
  }
}

void Placement::inspect(const Block& block, const std::byte* now, const std::vector<std::string>& watched,
                        Execution& execution) const {
  const std::size_t size = block.image.size();
  const bool intact = size == 0 || std::memcmp(now, block.image.data(), size) == 0;
  // What the storage would hold if only the views' elements had been written.
  std::vector<std::byte> expected = intact ? std::vector<std::byte>() : block.image;
  bool reshaped = false;
  for (const View& view : block.views) {
    const TensorSpec& spec = *view.spec;
    ObservedArgument touched{.reshaped = view.tensor.sizes() != c10::IntArrayRef(spec.sizes) ||
                                         view.tensor.strides() != c10::IntArrayRef(view.values->strides)};
    const int64_t width = facts(spec.dtype).bytes;
    if (!intact) {
      for_each_offset(spec.sizes, view.image_strides, [&](int64_t at) {
        const std::size_t place = byte_offset(spec) + at * width;
        touched.changed = touched.changed || std::memcmp(now + place, &block.image[place], width) != 0;
        std::memcpy(&expected[place], now + place, width);
      });
    }
    reshaped = reshaped || touched.reshaped;
    if (!touched.changed && !touched.reshaped && !is_watched(watched, view.name)) continue;
    touched.after = touched.reshaped
                        ? read_outputs({view.tensor}).at(0)
                        : read(spec.dtype, spec.sizes, view.image_strides, now + byte_offset(spec));
    if (!touched.reshaped) touched.after.value.strides = view.values->strides;
    execution.arguments[view.name] = std::move(touched);
  }
  if (intact || reshaped) return;
  const auto stray =
      static_cast<std::size_t>(std::mismatch(expected.begin(), expected.end(), now).first - expected.begin());
  if (stray == size) return;
  const TensorSpec& spec = *block.views[0].spec;
  execution.findings.fail(
      Check::memory, text("it wrote between the elements of '{}' (sizes {}, strides {}, offset {}), first at "
                          "element {} of its storage",
                          block.owner, bracketed(spec.sizes), bracketed(spec.actual_strides()), spec.offset,
                          stray / facts(spec.dtype).bytes));
}

std::string Placement::owner_of(const std::byte* address) const {
  const auto block = std::ranges::find(blocks_, address, &Block::address);
  return block == blocks_.end() ? "" : text("'{}'", block->owner);
}

}  // namespace crossref::harness
