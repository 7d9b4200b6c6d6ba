#include "sim/device/host_lines.h"

#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string_view>
#include <vector>

#include "sim/device/process.h"
#include "sim/device/python.h"
#include "sim/memory/source_lines.h"

namespace crossref::sim::device {
namespace {

using Stack = std::vector<CallSite>;

constexpr std::string_view placeholder = "@host";

struct KnownLines {
  std::map<Stack, int> numbers;
  std::vector<const Stack*> stacks;  ///< By number, from 1.
  SourceLine last_in_python;
};

Stack current_stack(std::size_t most_frames) {
  struct Walk {
    Stack stack;
    std::size_t most_frames;
  } walk{{}, most_frames};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        Walk& walk = *static_cast<Walk*>(argument);
        // The frame that a signal interrupted holds its own instruction's address, and not the next one's.
        int was_interrupted = 0;
        const std::uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        walk.stack.push_back(reinterpret_cast<CallSite>(address + was_interrupted));
        return walk.stack.size() < walk.most_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return walk.stack;
}

bool is_users_file(std::string_view file) {
  constexpr std::string_view libraries[] = {"libc.",    "libc10",    "libcrossref", "libcu",     "libgomp",
                                            "libtorch", "libpython", "libnccl",     "libstdc++", "ld-linux"};
  return !file.empty() &&
         std::ranges::none_of(libraries, [&](std::string_view start) { return file.starts_with(start); });
}

std::string describe_stack(const Stack& stack) {
  std::string without_lines;
  for (const CallSite site : stack) {
    const std::string file = file_of_code(site);
    if (!is_users_file(file)) continue;
    const SourceLine line = source_line(site);
    if (line.line != 0 && !is_library_code(line)) return describe(line);
    if (line.line == 0 && without_lines.empty()) without_lines = file;
  }
  return without_lines.empty() ? "an unknown line" : "an unknown line of " + without_lines;
}

}  // namespace

SourceLine caller_line() {
  SourceLine line = python_line();
  const Lock lock;
  KnownLines& known = the<KnownLines>();
  if (line.line != 0) return known.last_in_python = line;
  // A thread of autograd's or OpenMP's works for the Python line that waits for it.
  if (known.last_in_python.line != 0 && is_python_running()) return known.last_in_python;
  constexpr std::size_t most_frames = 20;
  const auto [entry, is_new] =
      known.numbers.try_emplace(current_stack(most_frames), static_cast<int>(known.stacks.size()) + 1);
  if (is_new) known.stacks.push_back(&entry->first);
  return {std::string(placeholder), entry->second};
}

std::string with_host_lines(std::string message) {
  // In a worker, the caller's line is in another process.
  constexpr std::string_view in_worker = "<crossref worker>:1";
  for (std::size_t at = 0; (at = message.find(in_worker, at)) != std::string::npos;)
    message.replace(at, in_worker.size(), "the call of check()");
  const std::vector<const Stack*>& stacks = the<KnownLines>().stacks;
  for (std::size_t at = 0; (at = message.find(placeholder, at)) != std::string::npos; ++at) {
    const char* digits = message.c_str() + at + placeholder.size();
    if (*digits++ != ':') continue;
    char* end = nullptr;
    const std::size_t number = std::strtoul(digits, &end, 10);
    if (number == 0 || number > stacks.size()) continue;
    message.replace(at, end - (message.c_str() + at), describe_stack(*stacks[number - 1]));
  }
  return message;
}

std::string file_of_code(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) == 0 || found.dli_fname == nullptr) return "";
  const std::string_view path = found.dli_fname;
  return std::string(path.substr(path.rfind('/') + 1));
}

ForeignCall foreign_call() {
  constexpr std::size_t most_frames = 64;
  const std::string own = file_of_code(reinterpret_cast<const void*>(&foreign_call));
  ForeignCall call;
  for (const CallSite site : current_stack(most_frames)) {
    const std::string file = file_of_code(site);
    // pthread_once comes between two frames of one library.
    if (file == own || file.starts_with("libc.") || file.starts_with("libpthread")) continue;
    if (!call.file.empty() && file != call.file) break;
    Dl_info found{};
    dladdr(site, &found);
    call = {file, found.dli_sname != nullptr ? found.dli_sname : ""};
  }
  return call;
}

}  // namespace crossref::sim::device
