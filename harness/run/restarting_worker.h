// A worker that answers one request at a time, and is forked again after a kernel has killed it.
#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "harness/run/child.h"

namespace crossref::harness {

template <class Reply, class Request>
class RestartingWorker {
 public:
  /// It runs in the worker, whose output is discarded.
  using Handler = std::function<Reply(const Request&, Activity&)>;

  /// `timeout` is in seconds, for one call of a kernel.
  RestartingWorker(Handler handler, double timeout) : handler_(std::move(handler)), timeout_(timeout) {}

  /// Throws what the handler threw.
  std::variant<Reply, Death> call(const Request& request) {
    if (!child_ || child_->has_ended()) {
      child_.emplace(ChildOptions{.timeout = timeout_, .discards_output = true},
                     [&](Parent<Reply, Request>& parent) {
                       while (const std::optional<Request> next = parent.receive()) {
                         parent.activity().enter(Phase::inputs);
                         parent.send(handler_(*next, parent.activity()));
                       }
                     });
    }
    child_->send(request);
    if (std::optional<Reply> reply = child_->receive()) return *std::move(reply);
    return child_->death().value();
  }

  /// Makes the next call use a fresh process, for when a kernel may have damaged this one.
  void restart() { child_.reset(); }

 private:
  Handler handler_;
  double timeout_;
  std::optional<Child<Reply, Request>> child_;
};

}  // namespace crossref::harness
