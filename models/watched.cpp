#include "models/watched.h"

#include <cstdio>

#include "harness/run/worker.h"

namespace crossref::models {

using namespace harness;

Watched::Watched(const std::function<void(Activity&, const Send&)>& work)
    : worker_([&](const Channel& channel) {
        prepare_worker(*activity_);
        activity_->enter(Phase::inputs);
        work(*activity_, [&](std::string_view body) {
          // The watcher may be busy with another worker, and the wait for it is no hang.
          activity_->enter(Phase::idle);
          channel.send(message::result, body);
        });
        std::fflush(nullptr);
        channel.send(message::finished);
      }) {}

Watched::Ending Watched::finish(double timeout) {
  constexpr int patience_ms = 50;
  Ending ending;
  Channel& channel = worker_.channel();
  while (!ending.death) {
    if (!channel.has_news(patience_ms)) {
      ending.death = activity_->overdue(timeout);
    } else if (!channel.read_more()) {
      ending.death = activity_->crash(worker_.wait());
    }
    while (std::optional<Channel::Message> received = channel.take()) {
      rethrow(*received);
      if (received->kind == message::finished) return ending;
      ending.messages.push_back(std::move(received->body));
    }
  }
  ending.position = activity_->position;
  return ending;
}

}  // namespace crossref::models
