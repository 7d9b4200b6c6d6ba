#include "sim/device/streams.h"

#include <set>

namespace crossref::sim::device {
namespace {

struct DeviceStreams {
  Stream legacy{.is_legacy = true};
  Clock of_blocking, of_all;  ///< All that the blocking streams, and all the streams, have been given.
};

struct Streams {
  std::array<DeviceStreams, most_devices> devices;
  std::vector<std::shared_ptr<Capture>> captures;
  std::uint64_t created{}, captured{};

  Streams() {
    for (int device = 0; device < most_devices; ++device) {
      devices[device].legacy.device = device;
      devices[device].legacy.name =
          "the default stream" + (device > 0 ? " of device " + std::to_string(device) : "");
    }
  }
};

DeviceStreams& streams_of(int device) { return the<Streams>().devices[device]; }

[[noreturn]] void spoil(Capture& capture, Error error) {
  capture.is_invalid = true;
  throw Failure{error};
}

/// Spoils every capture that the predicate holds for, and throws if there is one.
template <class Predicate>
void spoil_if(Error error, Predicate is_affected) {
  bool found = false;
  for (const std::shared_ptr<Capture>& capture : the<Streams>().captures) {
    if (is_affected(*capture)) found = capture->is_invalid = true;
  }
  require(!found, error);
}

void order_with_legacy(Stream& stream) {
  require_no_implicit_capture(stream, true);
  const DeviceStreams& device = streams_of(stream.device);
  if (stream.is_legacy) stream.clock.join(device.of_blocking);
  if (stream.is_blocking) stream.clock.join(device.legacy.clock);
}

void publish(const Stream& stream) {
  DeviceStreams& device = streams_of(stream.device);
  if (stream.is_blocking) device.of_blocking.join(stream.clock);
  device.of_all.join(stream.clock);
  device.of_blocking.forget(host_clock());
  device.of_all.forget(host_clock());
}

/// Whether every node leads to one of the last nodes of the stream that began the capture.
bool is_joined(const Capture& capture) {
  const std::vector<const Node*>& last = capture.streams.front()->last_nodes;
  std::set<const Node*> followed(last.begin(), last.end());
  for (const auto& node : capture.graph->nodes)
    followed.insert(node->dependencies.begin(), node->dependencies.end());
  return followed.size() == capture.graph->nodes.size();
}

void close_capture(const std::shared_ptr<Capture>& capture) {
  std::erase(the<Streams>().captures, capture);
  for (Stream* stream : capture->streams) {
    stream->capture.reset();
    stream->last_nodes.clear();
  }
}

}  // namespace

Stream& stream_of(void* handle) {
  constexpr std::uint64_t legacy = 1, per_thread = 2;
  const Thread& thread = this_thread();
  const std::uint64_t number = handle != nullptr          ? address_of(handle)
                               : thread.per_thread_stream ? per_thread
                                                          : legacy;
  if (number == legacy) return streams_of(thread.device).legacy;
  if (number == per_thread) {
    thread_local std::array<void*, most_devices> own{};
    if (own[thread.device] == nullptr) own[thread.device] = create_stream(true, 0);
    handle = own[thread.device];
  }
  return *handles<Stream>().at(handle);
}

void* create_stream(bool is_blocking, int priority) {
  return handles<Stream>().add(
      std::make_shared<Stream>(Stream{.device = this_thread().device,
                                      .is_blocking = is_blocking,
                                      .priority = priority,
                                      .name = "stream " + std::to_string(++the<Streams>().created)}));
}

void destroy_stream(void* handle) {
  Stream& stream = *handles<Stream>().at(handle);
  if (const std::shared_ptr<Capture> capture = stream.capture) {
    if (capture->streams.front() == &stream) {
      close_capture(capture);
      handles<Graph>().remove(capture->graph.get());
    }
    std::erase(capture->streams, &stream);
  }
  handles<Stream>().remove(handle);
}

void submit(Stream& stream, Operation operation) {
  if (stream.capture) {
    require(!stream.capture->is_invalid, Error::capture_invalidated);
    stream.last_nodes = {&stream.capture->graph->add(std::move(operation), stream.last_nodes)};
    return;
  }
  order_with_legacy(stream);
  try {
    run_operation(operation, stream.lane, stream.clock, stream.device, "on " + stream.name);
  } catch (const Failure&) {
    publish(stream);
    throw;
  }
  publish(stream);
}

void synchronize(Stream& stream) {
  if (stream.capture) spoil(*stream.capture, Error::capture_unsupported);
  if (stream.is_legacy) order_with_legacy(stream);
  host_waits_for(stream.clock);
}

void synchronize(const Event& event) {
  if (const std::shared_ptr<Capture> capture = event.capture.lock()) spoil(*capture, Error::captured_event);
  host_waits_for(event.clock);
}

void synchronize_device(int device) {
  spoil_if(Error::capture_unsupported,
           [&](const Capture& capture) { return capture.streams.front()->device == device; });
  wait_for_queued_work(device);
}

void wait_for_queued_work(int device) { host_waits_for(streams_of(device).of_all); }

Operation recording(const std::shared_ptr<Event>& event) {
  return {NodeType::record, "an event", [event](const Turn& turn) {
            *event = {
                .flags = event->flags, .is_recorded = true, .clock = turn.clock, .time = virtual_time()};
          }};
}

Operation waiting_for(const std::shared_ptr<Event>& event) {
  return {NodeType::wait, "a wait", [event](const Turn& turn) { turn.clock.join(event->clock); }};
}

Operation calling(std::function<void()> function) {
  return {NodeType::host, "a host function", [function = std::move(function)](const Turn& turn) {
            // The function may tell the program's other threads that the stream has come this far.
            host_waits_for(turn.clock);
            const HostTurn unprotected;
            function();
          }};
}

void record_event(const std::shared_ptr<Event>& event, Stream& stream, bool is_external) {
  if (!stream.capture || is_external) return submit(stream, recording(event));
  require(!stream.capture->is_invalid, Error::capture_invalidated);
  *event = {.flags = event->flags, .capture = stream.capture, .nodes = stream.last_nodes};
}

void wait_for_event(Stream& stream, const std::shared_ptr<Event>& event, bool is_external) {
  const std::shared_ptr<Capture> capture = event->capture.lock();
  if (!capture || is_external) {
    if (stream.capture && !is_external) {
      if (event->is_recorded) spoil(*stream.capture, Error::capture_isolation);
      return;
    }
    return submit(stream, waiting_for(event));
  }
  if (stream.is_legacy) spoil(*capture, Error::capture_implicit);
  if (stream.capture && stream.capture != capture) {
    capture->is_invalid = true;
    spoil(*stream.capture, Error::capture_merge);
  }
  if (!stream.capture) {
    stream.capture = capture;
    capture->streams.push_back(&stream);
  }
  for (const Node* node : event->nodes) {
    if (std::ranges::count(stream.last_nodes, node) == 0) stream.last_nodes.push_back(node);
  }
}

void begin_capture(Stream& stream, CaptureMode mode) {
  require(!stream.is_legacy, Error::capture_unsupported);
  require(!stream.capture, Error::illegal_state);
  Streams& all = the<Streams>();
  stream.capture = std::make_shared<Capture>(Capture{++all.captured, mode, &this_thread(), {&stream}});
  all.captures.push_back(stream.capture);
  handles<Graph>().add(stream.capture->graph);
}

void* end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, Error::illegal_state);
  if (capture->streams.front() != &stream) spoil(*capture, Error::capture_unmatched);
  require(capture->mode == CaptureMode::relaxed || capture->thread == &this_thread(),
          Error::capture_wrong_thread);
  const bool was_joined = is_joined(*capture);
  close_capture(capture);
  if (was_joined && !capture->is_invalid) return capture->graph.get();
  handles<Graph>().remove(capture->graph.get());
  throw Failure{capture->is_invalid ? Error::capture_invalidated : Error::capture_unjoined};
}

void require_no_capture() {
  const Thread& thread = this_thread();
  if (thread.capture_mode == CaptureMode::relaxed) return;
  spoil_if(Error::capture_unsupported, [&](const Capture& capture) {
    if (capture.thread == &thread) return capture.mode != CaptureMode::relaxed;
    return capture.mode == CaptureMode::global && thread.capture_mode == CaptureMode::global;
  });
}

void require_no_implicit_capture(const Stream& stream, bool spoils_it) {
  if (!stream.is_legacy) return;
  const auto is_affected = [&](const Capture& capture) {
    return std::ranges::any_of(capture.streams, [&](const Stream* other) {
      return other->is_blocking && other->device == stream.device;
    });
  };
  if (spoils_it) return spoil_if(Error::capture_implicit, is_affected);
  for (const std::shared_ptr<Capture>& capture : the<Streams>().captures)
    require(!is_affected(*capture), Error::capture_implicit);
}

void keep_in_captures(int device, const std::shared_ptr<void>& object) {
  for (const std::shared_ptr<Capture>& capture : the<Streams>().captures) {
    if (capture->streams.front()->device == device) capture->graph->kept.push_back(object);
  }
}

}  // namespace crossref::sim::device
