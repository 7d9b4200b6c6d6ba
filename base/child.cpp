#include "base/child.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/input_error.h"
#include "base/python_interpreter.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

constexpr std::size_t header_bytes = 1 + sizeof(uint64_t);

void add_frame(std::string& frames, char kind, std::string_view body) {
  const uint64_t size = body.size();
  frames.reserve(frames.size() + header_bytes + size);
  frames.append(1, kind).append(reinterpret_cast<const char*>(&size), sizeof size).append(body);
}

/// LLVM's OpenMP registers each process in a shared memory file, and removes the file only at a normal exit,
/// which no child has. If a kill leaves the file empty, the next process with that ID dies of SIGBUS in its
/// first parallel op.
void remove_openmp_registration(pid_t process) {
  shm_unlink(text("/__KMP_REGISTERED_LIB_{}_{}", process, getuid()).c_str());
}

int reap(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  remove_openmp_registration(child);
  return status;
}

[[noreturn]] void run_child(const std::function<void(Channel&)>& main, int descriptor, pid_t parent) {
  remove_openmp_registration(getpid());
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  Channel channel(descriptor);
  try {
    main(channel);
  } catch (const InputError& error) {
    channel.send('I', error.what());
  } catch (const std::exception& error) {
    channel.send('E', error.what());
  }
  // The parent's static objects are not the child's to destroy.
  std::fflush(nullptr);
  _exit(0);
}

}  // namespace

Channel::~Channel() { close(descriptor_); }

void Channel::send(char kind, std::string_view body) const {
  std::string frame;
  add_frame(frame, kind, body);
  send_frames(frame);
}

void Channel::queue(char kind, std::string_view body) { add_frame(queued_, kind, body); }

void Channel::flush() {
  send_frames(queued_);
  queued_.clear();
}

bool Channel::has_news(int milliseconds) const {
  pollfd news{.fd = descriptor_, .events = POLLIN};
  return poll(&news, 1, milliseconds) > 0;
}

void Channel::send_frames(std::string_view frames) const {
  for (std::string_view rest = frames; !rest.empty();) {
    const ssize_t sent = ::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

bool Channel::read_more() {
  buffer_.erase(0, std::exchange(taken_, 0));
  std::array<char, 1 << 16> block;
  const ssize_t count = read(descriptor_, block.data(), block.size());
  if (count > 0) buffer_.append(block.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<Channel::Message> Channel::take() {
  if (buffer_.size() - taken_ < header_bytes) return std::nullopt;
  uint64_t size = 0;
  std::memcpy(&size, &buffer_[taken_ + 1], sizeof size);
  if (buffer_.size() - taken_ - header_bytes < size) return std::nullopt;
  Message message{.kind = buffer_[taken_], .body = buffer_.substr(taken_ + header_bytes, size)};
  taken_ += header_bytes + size;
  return message;
}

std::optional<Channel::Message> Channel::receive() {
  do {
    if (std::optional<Message> message = take()) return message;
  } while (read_more());
  return std::nullopt;
}

Child::Child(const std::function<void(Channel&)>& main) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  channel_.emplace(ends[0]);
  // Output that is still buffered would be written by both.
  std::fflush(nullptr);
  // GNU OpenMP would wait in the child for threads that a caller's own ops have started.
  constexpr int soft_pause = 1;
  if (void* pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all"))
    reinterpret_cast<int (*)(int)>(pause)(soft_pause);
  const pid_t parent = getpid();
  pid_ = fork_process();
  if (pid_ == 0) {
    close(ends[0]);
    run_child(main, ends[1], parent);
  }
  const int error = errno;
  close(ends[1]);
  if (pid_ < 0) throw std::system_error(error, std::generic_category(), "fork");
}

Child::~Child() {
  kill();
  if (pid_ > 0) reap(pid_);
}

void Child::kill() const {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
}

std::string Child::wait() {
  const int status = reap(std::exchange(pid_, -1));
  if (!WIFSIGNALED(status)) return text("exited with status {}", WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return text("was killed by SIG{} ({})", name != nullptr ? name : "NAL", strsignal(WTERMSIG(status)));
}

void rethrow(const Channel::Message& message) {
  if (message.kind == 'I') throw InputError(message.body);
  if (message.kind == 'E') throw std::runtime_error(message.body);
}

}  // namespace crossref::inline base
