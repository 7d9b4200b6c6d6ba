// Allocating, freeing and describing memory.
#include <cstring>

#include "sim/device/api/copies.h"
#include "sim/device/api/exports.h"
#include "sim/device/host_lines.h"
#include "sim/device/report.h"

namespace crossref::sim::device {
namespace {

/// Without its cache, PyTorch's allocator calls cudaMalloc and cudaFree for each tensor. Those calls must
/// behave as the cache would: they wait for nothing, work during a capture, and work after a sticky error.
bool is_torch_allocator(const void* caller) {
  const Lock lock;
  struct Callers : std::unordered_map<const void*, bool> {};
  const auto [entry, is_new] = the<Callers>().try_emplace(caller);
  if (is_new) entry->second = file_of_code(caller) == "libc10_cuda.so";
  return entry->second;
}

void* allocate_here(std::size_t size, MemoryKind kind, const char* noun, unsigned flags = 0) {
  if (size == 0) return nullptr;
  Block& block = allocate(size, kind, this_thread().device, noun + (" from " + describe(this_thread().line)));
  block.flags = flags;
  watch_host_accesses();
  return pointer_to(block.address);
}

std::shared_ptr<void> lease_on(void* pointer) {
  return {pointer, [](void* start) {
            if (Block* block = live_block(address_of(start))) release(*block);
          }};
}

/// To allocate or free in a stream's order counts as writing every byte, and leaves them unset.
Operation changing_owner(NodeType type, const char* name, void* pointer) {
  return {type, name, [pointer](const Turn& turn) {
            Block* block = live_block(address_of(pointer));
            if (block == nullptr || block->kind != MemoryKind::device) return;
            ByteSet all;
            all.add(0, block->size);
            note_use(turn, *block, UseKind::write, std::move(all));
            block->set = {};
          }};
}

void* allocate_tensor(std::size_t size) {
  const int device = this_thread().device;
  this_thread().has_context = the<Process>().is_active[device] = true;
  void* pointer = allocate_here(size, MemoryKind::device, "the tensor");
  if (pointer == nullptr) return nullptr;
  Block* block = find_block(address_of(pointer));
  block->lease = lease_on(pointer);
  keep_in_captures(device, block->lease);
  if (const TensorWatcher watcher = the<Process>().tensor_watcher) watcher(device, size, false);
  return pointer;
}

/// The block that a pointer is the start of. Freeing one twice is a fault.
Block& block_to_free(void* pointer, bool is_pinned) {
  Block* block = find_block(address_of(pointer));
  require(block != nullptr && block->address == address_of(pointer) && !block->is_variable);
  if (!block->is_live()) {
    report_here(FaultKind::use_after_free,
                block->name + " is freed again, and was freed at " + block->freed_at);
    throw Failure{Error::invalid_value};
  }
  require(block->kind != MemoryKind::registered && (block->kind == MemoryKind::pinned) == is_pinned);
  return *block;
}

void wait_before_freeing() {
  require_no_capture();
  for (int device = 0; device < the<Process>().device_count; ++device) wait_for_queued_work(device);
}

int free_after_waiting(void* pointer, bool is_pinned) {
  return traced([=] {
    if (pointer == nullptr) return;
    Block& block = block_to_free(pointer, is_pinned);
    wait_before_freeing();
    release(block);
  });
}

int allocate_pinned(void** pointer, std::size_t size, unsigned flags) {
  return traced([=] {
    require_no_capture();
    out(pointer) = allocate_here(size, MemoryKind::pinned, "the pinned memory", flags);
  });
}

Block& host_block(const void* pointer) {
  Block* block = live_block(address_of(pointer));
  require(block != nullptr && block->kind != MemoryKind::device);
  return *block;
}

/// CUDA's numbers for memory that is unknown, the host's, the device's and managed.
int memory_type(const Block* block) {
  if (block == nullptr) return 0;
  return block->kind == MemoryKind::device ? 2 : block->kind == MemoryKind::managed ? 3 : 1;
}

/// A pointer just past a block, or to a freed one, counts too. The kernel that uses it is then reported, with
/// its line, where CUDA's error would only make Triton say that the tensor is on the CPU.
const Block* described_block(std::uint64_t address) { return find_block(address); }

void write_pointer_attribute(void* value, int attribute, std::uint64_t address) {
  const Block* block = described_block(address);
  const bool is_known = block != nullptr;
  const auto put = [&]<class T>(T result) { out(static_cast<T*>(value)) = result; };
  switch (attribute) {
    case 1:
      return put(is_known ? context_of(block->device) : nullptr);
    case 2:
      return put(std::min(memory_type(block), 2));
    case 3:
      return put(is_known ? address : 0);
    case 4:
      return put(is_known && block->kind != MemoryKind::device ? address : 0);
    case 7:  // The buffer's identifier.
    case 11:
      return put(is_known ? block->address : 0);
    case 8:
      return put(is_known && block->kind == MemoryKind::managed);
    case 9:
      return put(is_known ? block->device : -2);
    case 12:
      return put(is_known ? block->size : 0);
    case 13:
      return put(is_known);
    default:
      refuse("the pointer attribute " + std::to_string(attribute));
      throw Failure{Error::not_supported};
  }
}

int pointer_attribute(void* value, int attribute, std::uint64_t address) {
  return query([=] {
    require(described_block(address) != nullptr);
    write_pointer_attribute(value, attribute, address);
  });
}

int pointer_attributes(unsigned count, const int* attributes, void** values, std::uint64_t address) {
  return query([=] {
    for (unsigned index = 0; index < count; ++index)
      write_pointer_attribute(values[index], attributes[index], address);
  });
}

int address_range(std::uint64_t* start, std::size_t* size, std::uint64_t address) {
  return answer([=] {
    const Block* block = live_block(address);
    require(block != nullptr, Error::not_found);
    if (start != nullptr) *start = block->address;
    if (size != nullptr) *size = block->size;
  });
}

/// A pool only names a device, since every allocation is fresh.
struct Pool {
  std::array<std::uint64_t, 9> attributes{};
};

/// The first three attributes are ints.
std::size_t pool_attribute_bytes(unsigned attribute) {
  require(attribute >= 1 && attribute < Pool{}.attributes.size());
  return attribute <= 3 ? sizeof(int) : sizeof(std::uint64_t);
}

}  // namespace

CROSSREF_EXPORT int cudaMalloc(void** pointer, std::size_t size) {
  if (is_torch_allocator(__builtin_return_address(0)))
    return traced_query([=] { out(pointer) = allocate_tensor(size); });
  return traced([=] {
    out(pointer) = nullptr;
    require_no_capture();
    *pointer = allocate_here(size, MemoryKind::device, "the allocation");
  });
}

CROSSREF_EXPORT int cudaFree(void* pointer) {
  if (pointer == nullptr || !is_torch_allocator(__builtin_return_address(0)))
    return free_after_waiting(pointer, false);
  // An error would end the process, from a tensor's destructor.
  if (is_bad_fork()) return 0;
  return traced_query([=] {
    Block* block = live_block(address_of(pointer));
    if (block == nullptr || block->lease == nullptr) return;
    if (const TensorWatcher watcher = the<Process>().tensor_watcher)
      watcher(block->device, block->size, true);
    std::exchange(block->lease, nullptr);
  });
}

CROSSREF_EXPORT int cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width,
                                    std::size_t height) {
  constexpr std::size_t alignment = 512;
  return traced([=] {
    require_no_capture();
    require(width <= device_capacity && height <= device_capacity / std::max(width, alignment),
            Error::out_of_memory);
    out(pitch) = (width + alignment - 1) / alignment * alignment;
    out(pointer) = allocate_here(*pitch * height, MemoryKind::device, "the allocation");
  });
}

CROSSREF_EXPORT int cudaMalloc3D(PitchedPointer* result, Extent extent) {
  if (result == nullptr) return static_cast<int>(Error::invalid_value);
  *result = {.width = extent.width, .height = extent.height};
  return cudaMallocPitch(&result->pointer, &result->pitch, extent.width, extent.height * extent.depth);
}

CROSSREF_EXPORT int cudaMallocManaged(void** pointer, std::size_t size) {
  return traced([=] {
    require_no_capture();
    out(pointer) = allocate_here(size, MemoryKind::managed, "the managed memory");
  });
}

CROSSREF_EXPORT int cudaHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return allocate_pinned(pointer, size, flags);
}
CROSSREF_EXPORT int cudaMallocHost(void** pointer, std::size_t size) {
  return allocate_pinned(pointer, size, 0);
}
CROSSREF_EXPORT int cudaFreeHost(void* pointer) { return free_after_waiting(pointer, true); }

CROSSREF_EXPORT int cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return traced([=] {
    require(pointer != nullptr && size > 0);
    require_no_capture();
    register_host_memory(pointer, size).flags = flags;
  });
}

CROSSREF_EXPORT int cudaHostUnregister(void* pointer) {
  return traced([=] {
    Block* block = live_block(address_of(pointer));
    require(block != nullptr && block->kind == MemoryKind::registered && block->data == pointer,
            Error::not_registered);
    wait_before_freeing();
    release(*block);
  });
}

CROSSREF_EXPORT int cudaHostGetDevicePointer(void** on_device, void* pointer) {
  return answer([=] {
    host_block(pointer);
    out(on_device) = pointer;
  });
}

CROSSREF_EXPORT int cudaHostGetFlags(unsigned* flags, void* pointer) {
  return answer([=] { out(flags) = host_block(pointer).flags; });
}

CROSSREF_EXPORT int cudaMallocAsync(void** pointer, std::size_t size, void* handle) {
  return traced([=] {
    Stream& stream = stream_of(handle);
    out(pointer) = nullptr;
    if (size == 0) return;
    Block& block = allocate(size, MemoryKind::device, stream.device,
                            "the allocation from " + describe(this_thread().line));
    *pointer = pointer_to(block.address);
    watch_host_accesses();
    submit(stream, changing_owner(NodeType::allocate, "cudaMallocAsync", *pointer));
  });
}

CROSSREF_EXPORT int cudaMallocFromPoolAsync(void** pointer, std::size_t size, void*, void* stream) {
  return cudaMallocAsync(pointer, size, stream);
}

CROSSREF_EXPORT int cudaFreeAsync(void* pointer, void* handle) {
  return traced([=] {
    if (pointer == nullptr) return;
    Stream& stream = stream_of(handle);
    Block& block = block_to_free(pointer, false);
    submit(stream, changing_owner(NodeType::free, "cudaFreeAsync", pointer));
    if (!stream.capture) return release(block);
    // Each launch of the graph uses the same address.
    stream.capture->graph->kept.push_back(lease_on(pointer));
  });
}

CROSSREF_EXPORT int cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return answer([=] {
    if (free_bytes != nullptr) *free_bytes = device_capacity - bytes_in_use(this_thread().device);
    if (total_bytes != nullptr) *total_bytes = device_capacity;
  });
}

CROSSREF_EXPORT int cudaPointerGetAttributes(void* attributes, void* pointer) {
  struct Attributes {
    int type, device;
    void *on_device, *on_host;
  };
  return query([=] {
    const Block* block = described_block(address_of(pointer));
    out(static_cast<Attributes*>(attributes)) = {
        memory_type(block), block != nullptr ? block->device : -2, block != nullptr ? pointer : nullptr,
        block != nullptr && block->kind == MemoryKind::device ? nullptr : pointer};
  });
}

CROSSREF_EXPORT int cudaDeviceGetDefaultMemPool(void** pool, int device) {
  return answer([=] {
    static std::array<void*, most_devices> pools{};
    void*& own = pools[valid_device(device)];
    if (own == nullptr) own = handles<Pool>().add(std::make_shared<Pool>());
    out(pool) = own;
  });
}

CROSSREF_EXPORT int cudaDeviceGetMemPool(void** pool, int device) {
  return cudaDeviceGetDefaultMemPool(pool, device);
}

CROSSREF_EXPORT int cudaMemPoolCreate(void** pool) {
  return answer([=] { out(pool) = handles<Pool>().add(std::make_shared<Pool>()); });
}

CROSSREF_EXPORT int cudaMemPoolDestroy(void* pool) {
  return answer([=] { handles<Pool>().remove(pool); });
}

CROSSREF_EXPORT int cudaMemPoolSetAttribute(void* pool, unsigned attribute, const char* value) {
  return answer([=] {
    const std::size_t bytes = pool_attribute_bytes(attribute);
    std::memcpy(&handles<Pool>().at(pool)->attributes[attribute], &out(value), bytes);
  });
}

CROSSREF_EXPORT int cudaMemPoolGetAttribute(void* pool, unsigned attribute, char* value) {
  return answer([=] {
    const std::size_t bytes = pool_attribute_bytes(attribute);
    std::memcpy(&out(value), &handles<Pool>().at(pool)->attributes[attribute], bytes);
  });
}

CROSSREF_EXPORT int cudaMemPoolTrimTo() { return accept_call(); }
CROSSREF_EXPORT int cudaDeviceGraphMemTrim() { return accept_call(); }
CROSSREF_EXPORT int cudaMemAdvise() { return accept_call(); }
CROSSREF_EXPORT int cudaMemAdvise_v2() { return accept_call(); }
CROSSREF_EXPORT int cudaMemPrefetchAsync() { return accept_call(); }
CROSSREF_EXPORT int cudaMemPrefetchAsync_v2() { return accept_call(); }
CROSSREF_EXPORT int cudaStreamAttachMemAsync() { return accept_call(); }

CROSSREF_PER_THREAD(cudaMallocAsync)
CROSSREF_PER_THREAD(cudaMallocFromPoolAsync)
CROSSREF_PER_THREAD(cudaFreeAsync)
CROSSREF_PER_THREAD(cudaMemPrefetchAsync)
CROSSREF_PER_THREAD(cudaStreamAttachMemAsync)
CROSSREF_DRIVER(cuMemAlloc_v2, cudaMalloc)
CROSSREF_DRIVER(cuMemAllocPitch_v2, cudaMallocPitch)
CROSSREF_DRIVER(cuMemAllocManaged, cudaMallocManaged)
CROSSREF_DRIVER(cuMemAllocHost_v2, cudaMallocHost)
CROSSREF_DRIVER(cuMemHostAlloc, cudaHostAlloc)
CROSSREF_DRIVER(cuMemFree_v2, cudaFree)
CROSSREF_DRIVER(cuMemFreeHost, cudaFreeHost)
CROSSREF_DRIVER(cuMemAllocAsync, cudaMallocAsync)
CROSSREF_DRIVER(cuMemFreeAsync, cudaFreeAsync)
CROSSREF_DRIVER(cuMemHostRegister_v2, cudaHostRegister)
CROSSREF_DRIVER(cuMemHostUnregister, cudaHostUnregister)
CROSSREF_DRIVER(cuMemHostGetDevicePointer_v2, cudaHostGetDevicePointer)
CROSSREF_DRIVER(cuMemHostGetFlags, cudaHostGetFlags)
CROSSREF_DRIVER(cuMemGetInfo_v2, cudaMemGetInfo)
CROSSREF_DRIVER(cuMemGetAddressRange_v2, address_range)
CROSSREF_DRIVER(cuPointerGetAttribute, pointer_attribute)
CROSSREF_DRIVER(cuPointerGetAttributes, pointer_attributes)
CROSSREF_PER_THREAD(cuMemAllocAsync)
CROSSREF_PER_THREAD(cuMemFreeAsync)

}  // namespace crossref::sim::device
