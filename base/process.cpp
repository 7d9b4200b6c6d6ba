#include "base/process.h"

#include <dlfcn.h>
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

#include "base/python_interpreter.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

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

[[noreturn]] void run_forked(const std::function<void(Channel&)>& main, int descriptor,
                             pid_t parent) noexcept {
  remove_openmp_registration(getpid());
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // A process learns of its child's death when their socket closes, so no grandchild may hold it open.
  static int to_parent = -1;
  if (const int inherited = std::exchange(to_parent, descriptor); inherited >= 0) close(inherited);
  Channel channel(descriptor);
  main(channel);
  // _exit() leaves the static objects alone, since they belong to the parent.
  std::fflush(nullptr);
  _exit(0);
}

}  // namespace

void prefer_huge_pages(void* block, std::size_t bytes) {
  // malloc reuses the pages of smaller blocks, and maps fresh ones for each block of this size.
  constexpr std::size_t large = std::size_t{32} << 20;
  if (bytes < large) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(block) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(block) - lead, lead + bytes, MADV_HUGEPAGE);
}

Process::Process(const std::function<void(Channel&)>& main) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  channel_.emplace(ends[0]);
  // Output that is still buffered would be written by both processes.
  std::fflush(nullptr);
  // GNU OpenMP would wait in the child for threads that a caller's own ops have started.
  constexpr int soft_pause = 1;
  if (void* pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all"))
    reinterpret_cast<int (*)(int)>(pause)(soft_pause);
  const pid_t parent = getpid();
  pid_ = fork_process();
  if (pid_ == 0) {
    close(ends[0]);
    run_forked(main, ends[1], parent);
  }
  const int error = errno;
  close(ends[1]);
  if (pid_ < 0) throw std::system_error(error, std::generic_category(), "fork");
}

Process::~Process() {
  kill();
  if (pid_ > 0) reap(pid_);
}

void Process::kill() const {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
}

std::string Process::wait() {
  const int status = reap(std::exchange(pid_, -1));
  if (!WIFSIGNALED(status)) return text("exited with status {}", WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return text("was killed by SIG{} ({})", name != nullptr ? name : "NAL", strsignal(WTERMSIG(status)));
}

}  // namespace crossref::inline base
