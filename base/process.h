// The system calls behind a forked process. Code that runs work in one uses harness/run/child.h.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "base/channel.h"

namespace crossref::inline base {

/// Call it on a large block before its first use. Huge pages take far fewer faults to fill, and a fork copies
/// far fewer entries for them. A small block, or a system without them, is left as it is.
void prefer_huge_pages(void* block, std::size_t bytes);

/// A forked process with a channel to it. It is killed when this object is destroyed or its parent dies.
class Process {
 public:
  /// Forks, and runs `main` in the new process, which then exits. `main` must not throw.
  explicit Process(const std::function<void(Channel&)>& main);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] Channel& channel() { return *channel_; }
  [[nodiscard]] pid_t id() const { return pid_; }

  void kill() const;

  /// Waits for it to end, and says how: "was killed by SIGSEGV (Segmentation fault)" or "exited with status
  /// 3".
  std::string wait();

 private:
  pid_t pid_ = -1;
  std::optional<Channel> channel_;
};

}  // namespace crossref::inline base
