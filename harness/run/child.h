// The one way to run something in another process. A Child forks, exchanges typed messages with its parent,
// rethrows its exceptions in the parent, and is watched for crashes, hangs and runaway memory.
//
//   Child<double> child({.timeout = 30}, [](Parent<double>& parent) { parent.send(compute()); });
//   if (const std::optional<double> value = child.receive()) use(*value);
//   else report(child.death()->message);
//
// Messages are of any type that base/packing.h can pack. A std::variant carries several kinds.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/process.h"
#include "harness/run/activity.h"
#include "harness/run/captured_output.h"

namespace crossref::harness {

struct ChildOptions {
  /// What to call it in the error for its death.
  std::string name = "the worker";
  /// A child with a timeout is a worker: it runs kernels, and is killed if one call takes more seconds than
  /// this or it takes too much memory.
  std::optional<double> timeout;
  /// Where its output goes. By default it shares its parent's standard output and standard error.
  CapturedOutput* output = nullptr;
  bool discards_output = false;
};

/// The first byte of each message from a child.
enum class Envelope : uint8_t { reply, input_error, other_error, finished };

/// The part of Parent that does not depend on the types of the messages.
class ParentLink {
 public:
  ParentLink(Channel& channel, Activity& activity, const ChildOptions& options)
      : channel_(channel), activity_(activity), options_(options) {}

  [[nodiscard]] Activity& activity() const { return activity_; }

  /// Sends the queued messages, and returns their size. A worker is then idle until it enters another phase,
  /// so that waiting for a busy parent does not count as a hang.
  std::size_t flush();

 protected:
  std::optional<std::string_view> receive_bytes();
  [[nodiscard]] Channel& channel() const { return channel_; }

 private:
  Channel& channel_;
  Activity& activity_;
  const ChildOptions& options_;
};

/// The parent, as the code in the child sees it.
template <class Reply, class Request = std::monostate>
class Parent : public ParentLink {
 public:
  explicit Parent(const ParentLink& link) : ParentLink(link) {}

  /// Returns the size of the message.
  std::size_t send(const Reply& reply) {
    queue(reply);
    return flush();
  }

  /// Holds a message back until flush(), so that many wake the parent only once.
  void queue(const Reply& reply) { channel().queue(Envelope::reply, reply); }

  /// Waits for the next request. Returns nothing if the parent is gone.
  std::optional<Request> receive() {
    const std::optional<std::string_view> bytes = receive_bytes();
    return bytes ? std::optional(unpack<Request>(*bytes)) : std::nullopt;
  }
};

/// The part of Child that does not depend on the types of the messages.
class ChildLink {
 public:
  ChildLink(ChildOptions options, const std::function<void(ParentLink&)>& main);
  ~ChildLink();
  ChildLink(const ChildLink&) = delete;
  ChildLink& operator=(const ChildLink&) = delete;

  [[nodiscard]] const Activity& activity() const { return *activity_; }

  /// Whether receive() has seen it finish, throw or die.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  /// Set once receive() has seen it crash or exit early, or has killed it for its time or memory.
  [[nodiscard]] const std::optional<Death>& death() const { return death_; }

  /// Throws its death: as an InputError if it was loading a user's file, and else as a std::runtime_error.
  [[noreturn]] void throw_death() const;

  void kill() const { process_.kill(); }

  /// For a caller that polls several children. It hangs up when the child dies.
  [[nodiscard]] int descriptor() { return channel().descriptor(); }

 protected:
  static constexpr int forever = -1;

  std::optional<std::string_view> receive_bytes(int milliseconds);
  [[nodiscard]] Channel& channel() { return process_.channel(); }

 private:
  std::optional<std::string_view> open_envelope(std::string_view message);
  bool await_input(int milliseconds);
  void record_crash();
  void enforce_limits();

  ChildOptions options_;
  std::shared_ptr<Activity> activity_ = shared_activity();
  Process process_;
  bool has_ended_ = false;
  std::optional<Death> death_;
};

/// It is killed when this object is destroyed or its parent dies.
template <class Reply, class Request = std::monostate>
class Child : public ChildLink {
 public:
  /// Forks at once, and runs `main` in the child.
  Child(ChildOptions options, const std::function<void(Parent<Reply, Request>&)>& main)
      : ChildLink(std::move(options), [&](const ParentLink& link) {
          Parent<Reply, Request> parent(link);
          main(parent);
        }) {}

  /// If the child is dead, the request is lost, and receive() reports the death.
  void send(const Request& request) {
    channel().queue(request);
    channel().flush();
  }

  /// The next reply, or nothing if the child has ended or the time has passed. Throws what the child threw:
  /// an InputError as such, and any other exception as a std::runtime_error.
  std::optional<Reply> receive(int milliseconds = forever) {
    const std::optional<std::string_view> bytes = receive_bytes(milliseconds);
    return bytes ? std::optional(unpack<Reply>(*bytes)) : std::nullopt;
  }

  /// The next reply of a child whose death is an error. See throw_death().
  Reply expect() {
    std::optional<Reply> reply = receive();
    if (!reply) throw_death();
    return *std::move(reply);
  }

  /// Every reply until the child ends.
  std::vector<Reply> receive_all() {
    std::vector<Reply> replies;
    while (std::optional<Reply> reply = receive()) replies.push_back(*std::move(reply));
    return replies;
  }
};

/// Returns what `work` returns in a child, or throws what it throws. `name` is as in ChildOptions.
template <class Work, class Value = std::invoke_result_t<Work, Activity&>>
Value run_in_child(const std::string& name, const Work& work) {
  return Child<Value>({.name = name}, [&](Parent<Value>& parent) { parent.send(work(parent.activity())); })
      .expect();
}

}  // namespace crossref::harness
