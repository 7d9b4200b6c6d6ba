#include "sim/device/long_launches.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <optional>

#include "sim/device/process.h"
#include "sim/device/report.h"

namespace crossref::sim::device {
namespace {

std::optional<double> number_in(const char* variable, double most, const char* expected) {
  const char* given = std::getenv(variable);
  if (given == nullptr) return std::nullopt;
  char* end = nullptr;
  const double number = std::strtod(given, &end);
  if (*end == '\0' && number >= 1 && number <= most) return number;
  report(EventKind::refusal, std::string(variable) + ": expected " + expected + ", but got '" + given + "'");
  throw Failure{Error::not_supported};
}

/// Empty if it cannot be read.
std::string start_of_file(const std::string& path) {
  std::string text(4096, '\0');
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return "";
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

/// The cores' worth of time that this process's control groups allow it, as in a container.
double processor_quota() {
  double least = std::numeric_limits<double>::infinity();
  const auto limit = [&](const std::string& quota_and_period) {
    char* rest = nullptr;
    const double quota = std::strtod(quota_and_period.c_str(), &rest), period = std::strtod(rest, nullptr);
    if (quota > 0 && period > 0) least = std::min(least, std::ceil(quota / period));
  };
  const std::string root = "/sys/fs/cgroup", groups = "\n" + start_of_file("/proc/self/cgroup");
  limit(start_of_file(root + "/cpu/cpu.cfs_quota_us") + start_of_file(root + "/cpu/cpu.cfs_period_us"));
  const std::size_t line = groups.find("\n0::/");
  std::string group = line == std::string::npos ? "" : groups.substr(line + 4);
  for (group = group.substr(0, group.find('\n'));; group.erase(group.rfind('/'))) {
    limit(start_of_file(root + group + "/cpu.max"));
    if (group.empty()) return least;
  }
}

}  // namespace

unsigned launch_threads() {
  if (const auto given = number_in("CROSSREF_SIM_THREADS", 1024, "a number from 1 to 1024"))
    return static_cast<unsigned>(*given);
  static const double quota = processor_quota();
  cpu_set_t allowed;
  const double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return static_cast<unsigned>(std::ceil(std::min(cores, quota) / the<Process>().workers));
}

std::uint64_t launch_budget() {
  return static_cast<std::uint64_t>(
      number_in("CROSSREF_SIM_BUDGET", 1e18, "a positive number such as 1e9").value_or(3e10));
}

std::string advise_budget(double work) {
  if (work == 0) return "To let it run longer, raise CROSSREF_SIM_BUDGET";
  // Blocks differ, so leave some room.
  const double enough = 1.25 * work, exponent = std::floor(std::log10(enough));
  const int digit = static_cast<int>(std::ceil(enough / std::pow(10, exponent)));
  return "To run it whole, set CROSSREF_SIM_BUDGET=" + std::to_string(digit == 10 ? 1 : digit) + "e" +
         std::to_string(static_cast<int>(exponent) + digit / 10);
}

void ProgressLines::operator()(const std::function<std::string()>& describe) {
  const double now = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const bool is_for_log = now >= for_log_;
  if (now < for_terminal_ && !is_for_log) return;
  for_terminal_ = now + std::min(now, 30.0);
  if (is_for_log) for_log_ = now + std::min(5 * now, 600.0);
  report_progress(describe(), is_for_log);
}

}  // namespace crossref::sim::device
