#include "harness/run/captured_output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace crossref::harness {

CapturedOutput::CapturedOutput() {
  if (pipe2(ends_.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  fcntl(ends_[0], F_SETFL, O_NONBLOCK);
}

CapturedOutput::~CapturedOutput() {
  close(ends_[0]);
  close(ends_[1]);
}

void CapturedOutput::redirect() const {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(ends_[1], stream);
}

void CapturedOutput::wait_until_read() const {
  for (int unread = 0; ioctl(ends_[0], FIONREAD, &unread) == 0 && unread > 0;) usleep(50);
}

void CapturedOutput::read_more(const Activity& activity) {
  constexpr std::size_t most_held = 1000;
  // The worker cannot start its next case until the pipe is empty, so the count must be taken before the
  // read.
  release_finished(activity);
  std::array<char, 1 << 16> block;
  held_.append(block.data(), std::max<ssize_t>(read(ends_[0], block.data(), block.size()), 0));
  last_read_ = std::chrono::steady_clock::now();
  if (held_.size() > most_held) pass_on(held_.size() - most_held);
}

void CapturedOutput::release_finished(const Activity& activity) {
  if (const uint64_t now = activity.messages_sent; std::exchange(messages_before_, now) != now) release();
}

void CapturedOutput::release_if_due(const Activity& activity) {
  release_finished(activity);
  if (!held_.empty() && std::chrono::steady_clock::now() - last_read_ > std::chrono::seconds(1)) release();
}

void CapturedOutput::release() { pass_on(held_.size()); }

std::string CapturedOutput::take_held() {
  held_.erase(held_.find_last_not_of(" \n") + 1);
  return std::exchange(held_, "");
}

void CapturedOutput::pass_on(std::size_t size) {
  constexpr std::size_t most_passed_on = 1 << 20;
  if (size > 0 && passed_on_ < most_passed_on)
    passed_on_ += std::max<ssize_t>(write(STDERR_FILENO, held_.data(), size), 0);
  held_.erase(0, size);
}

}  // namespace crossref::harness
