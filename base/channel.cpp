#include "base/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

namespace crossref::inline base {
namespace {

/// Each message starts with the size of its body.
using MessageSize = uint64_t;

}  // namespace

Channel::~Channel() { close(descriptor_); }

std::size_t Channel::begin_message() { return outgoing_.append(sizeof(MessageSize), 0).size(); }

void Channel::end_message(std::size_t start) {
  const MessageSize size = outgoing_.size() - start;
  std::memcpy(&outgoing_[start - sizeof size], &size, sizeof size);
}

std::size_t Channel::flush() {
  const std::size_t size = outgoing_.size();
  for (std::string_view rest = outgoing_; !rest.empty();) {
    const ssize_t sent = send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) break;
    if (sent > 0) rest.remove_prefix(sent);
  }
  outgoing_.clear();
  // A buffer that has held a model's tensor is not worth keeping.
  if (size > 1 << 20) outgoing_.shrink_to_fit();
  return size;
}

bool Channel::is_readable() const {
  pollfd request{.fd = descriptor_, .events = POLLIN};
  return poll(&request, 1, 0) > 0;
}

bool Channel::read_more() {
  incoming_.erase(0, std::exchange(taken_, 0));
  std::array<char, 1 << 16> block;
  const ssize_t count = read(descriptor_, block.data(), block.size());
  if (count > 0) incoming_.append(block.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string_view> Channel::take() {
  const std::string_view rest = std::string_view(incoming_).substr(taken_);
  MessageSize size = 0;
  if (rest.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, rest.data(), sizeof size);
  if (rest.size() - sizeof size < size) return std::nullopt;
  taken_ += sizeof size + size;
  return rest.substr(sizeof size, size);
}

}  // namespace crossref::inline base
