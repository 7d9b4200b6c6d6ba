#include "harness/run/memory_use.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/array.h"
#include "base/text.h"

namespace crossref::harness {
namespace {

int64_t machine_bytes() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

int64_t available_bytes() {
  std::ifstream file("/proc/meminfo");
  for (std::string word; file >> word;) {
    if (int64_t kilobytes = 0; word == "MemAvailable:" && file >> kilobytes) return kilobytes << 10;
  }
  return INT64_MAX;
}

}  // namespace

int64_t resident_bytes(int process) {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream(text("/proc/{}/statm", process)) >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

bool is_too_much(int64_t bytes) {
  static const int64_t machine = machine_bytes();
  return bytes > std::min(16 * memory_limit() + (int64_t{1} << 30), machine / 4 * 3) ||
         (bytes > machine / 8 && available_bytes() < machine / 20);
}

void volunteer_to_be_killed() { std::ofstream("/proc/self/oom_score_adj") << 1000; }

}  // namespace crossref::harness
