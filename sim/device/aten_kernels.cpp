#include "sim/device/aten_kernels.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <string>
#include <vector>

#include "sim/device/process.h"
#include "sim/device/python.h"
#include "sim/device/report.h"

namespace crossref::sim::device {
namespace {

/// Empty unless the process has loaded that library.
std::filesystem::path folder_of_loaded(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return {};
  return std::filesystem::absolute(map->l_name).parent_path();
}

/// The one line that a command prints. Its standard error, where a build shows its progress, stays ours.
std::string line_printed_by(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  std::vector<char*> words(command.size() + 1);
  for (std::size_t index = 0; index < command.size(); ++index) words[index] = command[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const bool started = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string printed;
  std::array<char, 4096> piece{};
  for (ssize_t count = 0; (count = read(ends[0], piece.data(), piece.size())) != 0;) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) printed.append(piece.data(), count);
  }
  close(ends[0]);
  while (started && waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  if (printed.ends_with('\n')) printed.pop_back();
  return printed;
}

}  // namespace

void replace_aten_kernels() {
  static std::atomic<bool> is_done = false;
  if (is_done || the<Process>().drops_launches) return;
  const std::filesystem::path torch_lib = folder_of_loaded("libtorch_cuda.so");
  if (torch_lib.empty() || is_done.exchange(true)) return;

  const std::filesystem::path program = folder_of_loaded("libcuda.so.1") / "../../../bin/crossref";
  const std::string python = is_python_running() ? program_invocation_name : "";
  const std::string answer = line_printed_by({"/usr/bin/env", "CROSSREF_TORCH_LIB=" + torch_lib.string(),
                                              "CROSSREF_PYTHON=" + python, program, "--print-adapter"});
  const char* what = "ATen's ops without an adapter for this PyTorch";
  std::error_code ignored;
  if (!std::filesystem::is_directory(answer, ignored))
    return refuse(what, answer.empty() ? "cannot run " + program.string() : answer);
  void* library = dlopen((answer + "/libcrossref-virtual-aten.so").c_str(), RTLD_NOW);
  void* replace = library != nullptr ? dlsym(library, "crossref_replace_aten_kernels") : nullptr;
  if (replace == nullptr) return refuse(what, dlerror());
  reinterpret_cast<void (*)()>(replace)();
}

}  // namespace crossref::sim::device
