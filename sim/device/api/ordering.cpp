// Streams, events, host functions and capture. Work is done when it is queued, so a query always finds it
// finished, and counts as waiting for it.
#include "sim/device/api/exports.h"
#include "sim/device/streams.h"

namespace crossref::sim::device {
namespace {

constexpr unsigned non_blocking_flag = 1, external_flag = 1, no_timing_flag = 2;
constexpr int highest_priority = -5;

CaptureMode capture_mode_of(unsigned number) {
  require(number <= static_cast<unsigned>(CaptureMode::relaxed));
  return static_cast<CaptureMode>(number);
}

const std::shared_ptr<Event>& event_of(void* handle) { return handles<Event>().at(handle); }

int stream_context(void* stream, void** context) {
  return query([=] { out(context) = context_of(stream_of(stream).device); });
}

}  // namespace

CROSSREF_EXPORT int cudaStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return answer([=] {
    require(flags <= non_blocking_flag);
    out(stream) = create_stream(flags != non_blocking_flag, std::clamp(priority, highest_priority, 0));
  });
}

CROSSREF_EXPORT int cudaStreamCreateWithFlags(void** stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}
CROSSREF_EXPORT int cudaStreamCreate(void** stream) { return cudaStreamCreateWithPriority(stream, 0, 0); }

CROSSREF_EXPORT int cudaStreamDestroy(void* stream) {
  return answer([=] { destroy_stream(stream); });
}

CROSSREF_EXPORT int cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  return query([=] {
    if (lowest != nullptr) *lowest = 0;
    if (highest != nullptr) *highest = highest_priority;
  });
}

CROSSREF_EXPORT int cudaStreamGetPriority(void* stream, int* priority) {
  return query([=] { out(priority) = stream_of(stream).priority; });
}

CROSSREF_EXPORT int cudaStreamGetFlags(void* handle, unsigned* flags) {
  return query([=] {
    const Stream& stream = stream_of(handle);
    out(flags) = stream.is_blocking || stream.is_legacy ? 0 : non_blocking_flag;
  });
}

CROSSREF_EXPORT int cudaStreamGetDevice(void* stream, int* device) {
  return query([=] { out(device) = stream_of(stream).device; });
}

CROSSREF_EXPORT int cudaStreamGetId(void* stream, std::uint64_t* id) {
  return query([=] { out(id) = stream_of(stream).lane; });
}

CROSSREF_EXPORT int cudaStreamSetAttribute() { return accept_call(); }

CROSSREF_EXPORT int cudaStreamSynchronize(void* stream) {
  return answer([=] {
    require_no_capture();
    synchronize(stream_of(stream));
  });
}

CROSSREF_EXPORT int cudaStreamQuery(void* stream) { return cudaStreamSynchronize(stream); }

CROSSREF_EXPORT int cudaStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return answer([=] { wait_for_event(stream_of(stream), event_of(event), flags == external_flag); });
}

CROSSREF_EXPORT int cudaLaunchHostFunc(void* stream, void (*function)(void*), void* data) {
  return traced([=] {
    require(function != nullptr);
    submit(stream_of(stream), calling([=] { function(data); }));
  });
}

CROSSREF_EXPORT int cudaStreamAddCallback(void* handle, void (*function)(void*, int, void*), void* data) {
  return traced([=] {
    Stream& stream = stream_of(handle);
    require(function != nullptr);
    if (stream.capture) stream.capture->is_invalid = true;
    require(!stream.capture, Error::capture_unsupported);
    submit(stream, calling([=] { function(handle, 0, data); }));
  });
}

CROSSREF_EXPORT int cudaEventCreateWithFlags(void** event, unsigned flags) {
  return answer([=] { out(event) = handles<Event>().add(std::make_shared<Event>(Event{.flags = flags})); });
}

CROSSREF_EXPORT int cudaEventCreate(void** event) { return cudaEventCreateWithFlags(event, 0); }

CROSSREF_EXPORT int cudaEventDestroy(void* event) {
  return query([=] { handles<Event>().remove(event); });
}

CROSSREF_EXPORT int cudaEventRecordWithFlags(void* event, void* stream, unsigned flags) {
  return answer([=] { record_event(event_of(event), stream_of(stream), flags == external_flag); });
}

CROSSREF_EXPORT int cudaEventRecord(void* event, void* stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

CROSSREF_EXPORT int cudaEventSynchronize(void* event) {
  return answer([=] {
    if (event_of(event)->capture.expired()) require_no_capture();
    synchronize(*event_of(event));
  });
}

CROSSREF_EXPORT int cudaEventQuery(void* event) { return cudaEventSynchronize(event); }

CROSSREF_EXPORT int cudaEventElapsedTime(float* milliseconds, void* start, void* end) {
  return answer([=] {
    for (void* handle : {start, end}) {
      const Event& event = *event_of(handle);
      require(event.is_recorded && (event.flags & no_timing_flag) == 0, Error::invalid_handle);
      synchronize(event);
    }
    out(milliseconds) = static_cast<float>(event_of(end)->time - event_of(start)->time);
  });
}

CROSSREF_EXPORT int cudaEventElapsedTime_v2(float* milliseconds, void* start, void* end) {
  return cudaEventElapsedTime(milliseconds, start, end);
}

CROSSREF_EXPORT int cudaStreamBeginCapture(void* stream, unsigned mode) {
  return answer([=] { begin_capture(stream_of(stream), capture_mode_of(mode)); });
}

CROSSREF_EXPORT int cudaStreamEndCapture(void* stream, void** graph) {
  return traced([=] {
    out(graph) = nullptr;
    *graph = end_capture(stream_of(stream));
  });
}

CROSSREF_EXPORT int cudaStreamGetCaptureInfo(void* handle, int* status, std::uint64_t* id, void** graph,
                                             const Node* const** nodes, const void** edges,
                                             std::size_t* count) {
  return query([=] {
    const Stream& stream = stream_of(handle);
    require_no_implicit_capture(stream, false);
    out(status) = !stream.capture ? 0 : stream.capture->is_invalid ? 2 : 1;
    if (!stream.capture) return;
    if (id != nullptr) *id = stream.capture->id;
    if (graph != nullptr) *graph = stream.capture->graph.get();
    if (nodes != nullptr) *nodes = stream.last_nodes.data();
    if (edges != nullptr) *edges = nullptr;
    if (count != nullptr) *count = stream.last_nodes.size();
  });
}

CROSSREF_EXPORT int cudaStreamGetCaptureInfo_v2(void* stream, int* status, std::uint64_t* id, void** graph,
                                                const Node* const** nodes, std::size_t* count) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, nodes, nullptr, count);
}

CROSSREF_EXPORT int cudaStreamIsCapturing(void* stream, int* status) {
  return cudaStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

CROSSREF_EXPORT int cudaThreadExchangeStreamCaptureMode(unsigned* mode) {
  return query([=] {
    const CaptureMode wanted = capture_mode_of(out(mode));
    *mode = static_cast<unsigned>(std::exchange(this_thread().capture_mode, wanted));
  });
}

CROSSREF_DRIVER(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange)
CROSSREF_DRIVER(cuStreamCreate, cudaStreamCreateWithFlags)
CROSSREF_DRIVER(cuStreamDestroy_v2, cudaStreamDestroy)
CROSSREF_DRIVER(cuStreamGetCtx, stream_context)
CROSSREF_DRIVER(cuEventCreate, cudaEventCreateWithFlags)
CROSSREF_DRIVER(cuEventDestroy_v2, cudaEventDestroy)
CROSSREF_DRIVER(cuStreamBeginCapture_v2, cudaStreamBeginCapture)
CROSSREF_DRIVER(cuStreamGetCaptureInfo_v3, cudaStreamGetCaptureInfo)
CROSSREF_DRIVER(cuStreamCreateWithPriority, cudaStreamCreateWithPriority)
CROSSREF_DRIVER(cuEventSynchronize, cudaEventSynchronize)
CROSSREF_DRIVER(cuEventQuery, cudaEventQuery)
CROSSREF_DRIVER(cuEventElapsedTime, cudaEventElapsedTime)
CROSSREF_DRIVER(cuEventElapsedTime_v2, cudaEventElapsedTime_v2)
CROSSREF_DRIVER(cuThreadExchangeStreamCaptureMode, cudaThreadExchangeStreamCaptureMode)
CROSSREF_DRIVER(cuStreamGetPriority, cudaStreamGetPriority)
CROSSREF_DRIVER(cuStreamGetFlags, cudaStreamGetFlags)
CROSSREF_DRIVER(cuStreamGetDevice, cudaStreamGetDevice)
CROSSREF_DRIVER(cuStreamGetId, cudaStreamGetId)
CROSSREF_DRIVER(cuStreamSynchronize, cudaStreamSynchronize)
CROSSREF_DRIVER(cuStreamQuery, cudaStreamQuery)
CROSSREF_DRIVER(cuStreamWaitEvent, cudaStreamWaitEvent)
CROSSREF_DRIVER(cuLaunchHostFunc, cudaLaunchHostFunc)
CROSSREF_DRIVER(cuStreamAddCallback, cudaStreamAddCallback)
CROSSREF_DRIVER(cuEventRecord, cudaEventRecord)
CROSSREF_DRIVER(cuEventRecordWithFlags, cudaEventRecordWithFlags)
CROSSREF_DRIVER(cuStreamEndCapture, cudaStreamEndCapture)
CROSSREF_DRIVER(cuStreamGetCaptureInfo_v2, cudaStreamGetCaptureInfo_v2)
CROSSREF_DRIVER(cuStreamIsCapturing, cudaStreamIsCapturing)

CROSSREF_PER_THREAD(cudaStreamGetPriority)
CROSSREF_PER_THREAD(cudaStreamGetFlags)
CROSSREF_PER_THREAD(cudaStreamGetDevice)
CROSSREF_PER_THREAD(cudaStreamGetId)
CROSSREF_PER_THREAD(cudaStreamSynchronize)
CROSSREF_PER_THREAD(cudaStreamQuery)
CROSSREF_PER_THREAD(cudaStreamWaitEvent)
CROSSREF_PER_THREAD(cudaLaunchHostFunc)
CROSSREF_PER_THREAD(cudaStreamAddCallback)
CROSSREF_PER_THREAD(cudaEventRecord)
CROSSREF_PER_THREAD(cudaEventRecordWithFlags)
CROSSREF_PER_THREAD(cudaStreamEndCapture)
CROSSREF_PER_THREAD(cudaStreamGetCaptureInfo_v2)
CROSSREF_PER_THREAD(cudaStreamIsCapturing)
CROSSREF_PER_THREAD(cudaStreamSetAttribute)
CROSSREF_PER_THREAD(cudaStreamBeginCapture)
CROSSREF_PER_THREAD(cudaStreamGetCaptureInfo)
CROSSREF_PER_THREAD(cuStreamGetPriority)
CROSSREF_PER_THREAD(cuStreamGetFlags)
CROSSREF_PER_THREAD(cuStreamGetDevice)
CROSSREF_PER_THREAD(cuStreamGetId)
CROSSREF_PER_THREAD(cuStreamSynchronize)
CROSSREF_PER_THREAD(cuStreamQuery)
CROSSREF_PER_THREAD(cuStreamWaitEvent)
CROSSREF_PER_THREAD(cuLaunchHostFunc)
CROSSREF_PER_THREAD(cuStreamAddCallback)
CROSSREF_PER_THREAD(cuEventRecord)
CROSSREF_PER_THREAD(cuEventRecordWithFlags)
CROSSREF_PER_THREAD(cuStreamEndCapture)
CROSSREF_PER_THREAD(cuStreamGetCaptureInfo_v2)
CROSSREF_PER_THREAD(cuStreamIsCapturing)
CROSSREF_PER_THREAD(cuStreamBeginCapture_v2)
CROSSREF_PER_THREAD(cuStreamGetCaptureInfo_v3)

}  // namespace crossref::sim::device
