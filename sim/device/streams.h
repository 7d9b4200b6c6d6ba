// Streams and events, and the capture of their work into graphs, with CUDA's rules and errors.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/device/graphs.h"

namespace crossref::sim::device {

struct Capture;

struct Stream {
  int device{};
  bool is_legacy{};
  bool is_blocking{};  ///< It and the legacy stream of its device wait for each other.
  int priority{};
  std::string name;
  Lane lane = new_lane();
  Clock clock;
  std::shared_ptr<Capture> capture;
  std::vector<const Node*> last_nodes;  ///< Those that the next captured node will depend on.
};

struct Event {
  unsigned flags{};
  bool is_recorded{};
  Clock clock;
  double time{};
  /// If it was last recorded in a capture, that and the nodes that it stands for.
  std::weak_ptr<Capture> capture;
  std::vector<const Node*> nodes;
};

struct Capture {
  std::uint64_t id{};
  CaptureMode mode{};
  const Thread* thread{};
  std::vector<Stream*> streams;  ///< The first is the one that began it.
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  bool is_invalid{};
};

/// The stream that a handle means in this thread and call.
Stream& stream_of(void* handle);

void* create_stream(bool is_blocking, int priority);
void destroy_stream(void* handle);

/// Runs the operation, or adds it to the graph that the stream is being captured into.
void submit(Stream& stream, Operation operation);

void synchronize(Stream& stream);
void synchronize(const Event& event);
void synchronize_device(int device);
/// As synchronize_device(), but a capture is no obstacle.
void wait_for_queued_work(int device);

/// An external record or wait becomes a node of its own in a capture, and not an edge.
void record_event(const std::shared_ptr<Event>& event, Stream& stream, bool is_external);
void wait_for_event(Stream& stream, const std::shared_ptr<Event>& event, bool is_external);
Operation recording(const std::shared_ptr<Event>& event);
Operation waiting_for(const std::shared_ptr<Event>& event);

/// An operation that calls a function of the program's.
Operation calling(std::function<void()> function);

void begin_capture(Stream& stream, CaptureMode mode);
/// Returns the graph's handle.
void* end_capture(Stream& stream);

/// For a call such as cudaMalloc, which spoils the captures that their modes protect from this thread.
void require_no_capture();

/// Throws if this is a legacy stream that would have to wait for a stream that is being captured.
void require_no_implicit_capture(const Stream& stream, bool spoils_it);

/// Makes each graph that is being captured on the device keep the object.
void keep_in_captures(int device, const std::shared_ptr<void>& object);

}  // namespace crossref::sim::device
