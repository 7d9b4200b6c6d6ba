#include "harness/run/remote.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/input_error.h"
#include "harness/run/worker.h"

namespace crossref::harness {

Remote::Reply Remote::ask(const std::string& question) {
  if (!worker_) {
    activity_->enter(Phase::idle);
    worker_.emplace([&](Channel& channel) {
      const int nowhere = open("/dev/null", O_WRONLY);
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
      prepare_worker(*activity_);
      while (const std::optional<Channel::Message> asked = channel.receive()) {
        activity_->enter(Phase::inputs);
        const std::string answer = answer_(asked->body, *activity_);
        activity_->enter(Phase::idle);
        channel.send(message::result, answer);
      }
    });
  }
  constexpr int patience_ms = 50;
  Channel& channel = worker_->channel();
  channel.send(message::task, question);
  Reply reply;
  while (!reply.death) {
    if (!channel.has_news(patience_ms)) {
      reply.death = activity_->overdue(timeout_);
    } else if (!channel.read_more()) {
      reply.death = activity_->crash(worker_->wait());
    } else if (std::optional<Channel::Message> received = channel.take()) {
      if (received->kind != message::result) replace_worker();
      rethrow(*received);
      return {.answer = std::move(received->body)};
    }
  }
  replace_worker();
  return reply;
}

Errand::Errand(const std::function<std::string(const Send&)>& work)
    : child_([&](const Channel& parent) { parent.send(message::result, work(parent.sender())); }) {}

std::string Errand::finish() {
  std::string loading;
  while (std::optional<Channel::Message> received = child_.channel().receive()) {
    rethrow(*received);
    if (received->kind == message::result) return std::move(received->body);
    loading = received->body;
  }
  if (loading.empty()) throw std::runtime_error("the backend's server " + child_.wait());
  throw InputError(
      text("{}: cannot load the library: the process that loaded it {}", loading, child_.wait()));
}

}  // namespace crossref::harness
