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
  using Outcome = std::variant<Reply, Death>;

  /// `timeout` is in seconds, for one call of a kernel.
  RestartingWorker(Handler handler, double timeout) : handler_(std::move(handler)), timeout_(timeout) {}

  /// From now on, workers are forked from a copy of this process as it is now. So this process may go on to
  /// start a driver, and the handler must not rely on anything that happens later.
  void keep_present_state() {
    keeper_.emplace(ChildOptions{.name = "the process that starts workers"},
                    [&](Parent<Outcome, Order>& parent) {
                      while (const std::optional<Order> order = parent.receive()) {
                        if (*order) {
                          parent.send(call_child(**order));
                        } else {
                          child_.reset();
                        }
                      }
                    });
  }

  /// Undoes keep_present_state().
  void follow_this_process() { keeper_.reset(); }

  /// Throws what the handler threw.
  Outcome call(const Request& request) {
    if (!keeper_) return call_child(request);
    keeper_->send(request);
    return keeper_->expect();
  }

  /// Makes the next call use a fresh process, for when a kernel may have damaged this one.
  void restart() {
    if (keeper_) keeper_->send(std::nullopt);
    child_.reset();
  }

 private:
  /// A request, or nothing for a restart.
  using Order = std::optional<Request>;

  Outcome call_child(const Request& request) {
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

  Handler handler_;
  double timeout_;
  std::optional<Child<Reply, Request>> child_;
  std::optional<Child<Outcome, Order>> keeper_;
};

}  // namespace crossref::harness
