#include "sim/device/api/copies.h"

#include "sim/device/api/exports.h"
#include "sim/device/kernels.h"

namespace crossref::sim::device {
namespace {

constexpr unsigned inferred = static_cast<unsigned>(Direction::inferred);

/// The stream of a call: the one that it was given, or for a plain call the default one.
struct Queue {
  void* stream{};
  Wait wait = Wait::as_plain_call;
};

Queue on(void* stream) { return {stream, Wait::as_async_call}; }

Direction direction_of(unsigned number) {
  require(number <= inferred, Error::invalid_direction);
  return static_cast<Direction>(number);
}

template <class Describe>
int queue_copy(Queue queue, Describe describe) {
  return traced([&] { submit_copy(describe(), stream_of(queue.stream), queue.wait); });
}

int copy_bytes(void* to, const void* from, std::size_t bytes, unsigned direction, Queue queue = {}) {
  return queue_copy(queue, [&] { return copy_of(to, from, bytes, direction); });
}

int copy_rows(Rows to, Rows from, Extent extent, unsigned direction, Queue queue = {}) {
  return queue_copy(queue, [&] { return Copy{to, from, extent, direction_of(direction)}; });
}

void* in_variable(const void* symbol, std::size_t offset) {
  return pointer_to(variable_of(symbol).address + offset);
}

int queue_fill(const Fill& fill, Queue queue = {}) {
  return traced([&] { submit_fill(fill, stream_of(queue.stream), queue.wait); });
}

Fill fill_of(const PitchedPointer& to, int value, Extent extent) {
  return {
      {address_of(to.pointer), to.pitch, to.pitch * to.height}, extent, static_cast<std::uint32_t>(value)};
}

template <unsigned direction>
int driver_copy(void* to, const void* from, std::size_t bytes) {
  return copy_bytes(to, from, bytes, direction);
}

template <unsigned direction>
int driver_copy_async(void* to, const void* from, std::size_t bytes, void* stream) {
  return copy_bytes(to, from, bytes, direction, on(stream));
}

template <class T>
int driver_fill(std::uint64_t to, T value, std::size_t count) {
  return queue_fill({{to}, {count * sizeof value}, value, sizeof value});
}

template <class T>
int driver_fill_async(std::uint64_t to, T value, std::size_t count, void* stream) {
  return queue_fill({{to}, {count * sizeof value}, value, sizeof value}, on(stream));
}

}  // namespace

Copy copy_of(void* to, const void* from, std::size_t bytes, unsigned direction) {
  return {{address_of(to)}, {address_of(from)}, {bytes}, direction_of(direction)};
}

Copy copy_of(const BoxCopy* box) {
  const auto rows = [](const BoxCopy::End& end) {
    require(end.array == nullptr);
    const std::size_t pitch = end.memory.pitch, slice = pitch * end.memory.height;
    return Rows{address_of(end.memory.pointer) + end.x + end.y * pitch + end.z * slice, pitch, slice};
  };
  return {rows(out(box).to), rows(box->from), box->extent, direction_of(box->direction)};
}

CROSSREF_EXPORT int cudaMemcpy(void* to, const void* from, std::size_t bytes, unsigned direction) {
  return copy_bytes(to, from, bytes, direction);
}

CROSSREF_EXPORT int cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, unsigned direction,
                                    void* stream) {
  return copy_bytes(to, from, bytes, direction, on(stream));
}

CROSSREF_EXPORT int cudaMemcpy2D(Word to, std::size_t to_pitch, Word from, std::size_t from_pitch,
                                 std::size_t width, std::size_t height, unsigned direction) {
  return copy_rows({to, to_pitch}, {from, from_pitch}, {width, height}, direction);
}

CROSSREF_EXPORT int cudaMemcpy2DAsync(Word to, std::size_t to_pitch, Word from, std::size_t from_pitch,
                                      std::size_t width, std::size_t height, unsigned direction,
                                      void* stream) {
  return copy_rows({to, to_pitch}, {from, from_pitch}, {width, height}, direction, on(stream));
}

CROSSREF_EXPORT int cudaMemcpy3D(const BoxCopy* box) {
  return queue_copy({}, [=] { return copy_of(box); });
}

CROSSREF_EXPORT int cudaMemcpy3DAsync(const BoxCopy* box, void* stream) {
  return queue_copy(on(stream), [=] { return copy_of(box); });
}

/// It comes after all earlier work of both devices, and before all later work.
CROSSREF_EXPORT int cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                                   std::size_t bytes) {
  return traced([=] {
    for (const int device : {to_device, from_device}) synchronize_device(valid_device(device));
    submit_copy(copy_of(to, from, bytes, inferred), stream_of(nullptr), Wait::as_plain_call);
    synchronize(stream_of(nullptr));
  });
}

CROSSREF_EXPORT int cudaMemcpyPeerAsync(void* to, int, const void* from, int, std::size_t bytes,
                                        void* stream) {
  return copy_bytes(to, from, bytes, inferred, on(stream));
}

CROSSREF_EXPORT int cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t bytes,
                                       std::size_t offset, unsigned direction) {
  return queue_copy({}, [=] { return copy_of(in_variable(symbol, offset), from, bytes, direction); });
}

CROSSREF_EXPORT int cudaMemcpyToSymbolAsync(const void* symbol, const void* from, std::size_t bytes,
                                            std::size_t offset, unsigned direction, void* stream) {
  return queue_copy(on(stream), [=] { return copy_of(in_variable(symbol, offset), from, bytes, direction); });
}

CROSSREF_EXPORT int cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t bytes, std::size_t offset,
                                         unsigned direction) {
  return queue_copy({}, [=] { return copy_of(to, in_variable(symbol, offset), bytes, direction); });
}

CROSSREF_EXPORT int cudaMemcpyFromSymbolAsync(void* to, const void* symbol, std::size_t bytes,
                                              std::size_t offset, unsigned direction, void* stream) {
  return queue_copy(on(stream), [=] { return copy_of(to, in_variable(symbol, offset), bytes, direction); });
}

CROSSREF_EXPORT int cudaMemset(void* to, int value, std::size_t bytes) {
  return queue_fill(fill_of({to}, value, {bytes}));
}

CROSSREF_EXPORT int cudaMemsetAsync(void* to, int value, std::size_t bytes, void* stream) {
  return queue_fill(fill_of({to}, value, {bytes}), on(stream));
}

CROSSREF_EXPORT int cudaMemset2D(void* to, std::size_t pitch, int value, std::size_t width,
                                 std::size_t height) {
  return queue_fill(fill_of({to, pitch}, value, {width, height}));
}

CROSSREF_EXPORT int cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width,
                                      std::size_t height, void* stream) {
  return queue_fill(fill_of({to, pitch}, value, {width, height}), on(stream));
}

CROSSREF_EXPORT int cudaMemset3D(PitchedPointer to, int value, Extent extent) {
  return queue_fill(fill_of(to, value, extent));
}

CROSSREF_EXPORT int cudaMemset3DAsync(PitchedPointer to, int value, Extent extent, void* stream) {
  return queue_fill(fill_of(to, value, extent), on(stream));
}

CROSSREF_DRIVER(cuMemcpy, driver_copy<inferred>)
CROSSREF_DRIVER(cuMemcpyHtoD_v2, driver_copy<1>)
CROSSREF_DRIVER(cuMemcpyDtoH_v2, driver_copy<2>)
CROSSREF_DRIVER(cuMemcpyDtoD_v2, driver_copy<3>)
CROSSREF_DRIVER(cuMemcpyAsync, driver_copy_async<inferred>)
CROSSREF_DRIVER(cuMemcpyHtoDAsync_v2, driver_copy_async<1>)
CROSSREF_DRIVER(cuMemcpyDtoHAsync_v2, driver_copy_async<2>)
CROSSREF_DRIVER(cuMemcpyDtoDAsync_v2, driver_copy_async<3>)
CROSSREF_DRIVER(cuMemsetD8_v2, driver_fill<std::uint8_t>)
CROSSREF_DRIVER(cuMemsetD16_v2, driver_fill<std::uint16_t>)
CROSSREF_DRIVER(cuMemsetD32_v2, driver_fill<std::uint32_t>)
CROSSREF_DRIVER(cuMemsetD8Async, driver_fill_async<std::uint8_t>)
CROSSREF_DRIVER(cuMemsetD16Async, driver_fill_async<std::uint16_t>)
CROSSREF_DRIVER(cuMemsetD32Async, driver_fill_async<std::uint32_t>)

CROSSREF_PER_THREAD_PLAIN(cudaMemcpy)
CROSSREF_PER_THREAD(cudaMemcpyAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemcpy2D)
CROSSREF_PER_THREAD(cudaMemcpy2DAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemcpy3D)
CROSSREF_PER_THREAD(cudaMemcpy3DAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemcpyToSymbol)
CROSSREF_PER_THREAD(cudaMemcpyToSymbolAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemcpyFromSymbol)
CROSSREF_PER_THREAD(cudaMemcpyFromSymbolAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemset)
CROSSREF_PER_THREAD(cudaMemsetAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemset2D)
CROSSREF_PER_THREAD(cudaMemset2DAsync)
CROSSREF_PER_THREAD_PLAIN(cudaMemset3D)
CROSSREF_PER_THREAD(cudaMemset3DAsync)
CROSSREF_PER_THREAD_PLAIN(cuMemcpy)
CROSSREF_PER_THREAD_PLAIN(cuMemcpyHtoD_v2)
CROSSREF_PER_THREAD_PLAIN(cuMemcpyDtoH_v2)
CROSSREF_PER_THREAD_PLAIN(cuMemcpyDtoD_v2)
CROSSREF_PER_THREAD_PLAIN(cuMemsetD8_v2)
CROSSREF_PER_THREAD_PLAIN(cuMemsetD16_v2)
CROSSREF_PER_THREAD_PLAIN(cuMemsetD32_v2)
CROSSREF_PER_THREAD(cuMemcpyAsync)
CROSSREF_PER_THREAD(cuMemcpyHtoDAsync_v2)
CROSSREF_PER_THREAD(cuMemcpyDtoHAsync_v2)
CROSSREF_PER_THREAD(cuMemcpyDtoDAsync_v2)
CROSSREF_PER_THREAD(cuMemsetD8Async)
CROSSREF_PER_THREAD(cuMemsetD16Async)
CROSSREF_PER_THREAD(cuMemsetD32Async)

}  // namespace crossref::sim::device
