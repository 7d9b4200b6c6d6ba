#include "sim/ptx/schedule/progress.h"

#include <algorithm>
#include <cmath>

#include "sim/ptx/contents.h"

namespace crossref::sim::ptx {

std::string describe_seconds(double seconds) {
  const auto whole = [](double number) { return std::to_string(std::max(1LL, std::llround(number))); };
  if (seconds < 100) return whole(seconds) + " s";
  if (seconds < 100 * 60) return whole(seconds / 60) + " min";
  return seconds < 100 * 3600 ? whole(seconds / 3600) + " h" : whole(seconds / (24 * 3600)) + " days";
}

void Progress::measure_from(std::uint64_t clusters) {
  since_ = Clock::now();
  clusters_before_ = clusters;
}

void Progress::show(std::uint64_t clusters) const {
  if (!launch_.progress) return;
  launch_.progress([&] {
    const std::uint64_t size = launch_.cluster.count(), count = launch_.grid.count() / size;
    std::string words = "kernel " + readable_name(launch_.kernel->name) +
                        (is_again_ ? ", run again to test its undefined values: " : ": ") +
                        std::to_string(clusters * size) + " of " + std::to_string(count * size) +
                        " blocks done";
    if (clusters <= clusters_before_) return words;
    const double pace = std::chrono::duration<double>(Clock::now() - since_).count() /
                        static_cast<double>(clusters - clusters_before_);
    return words + ", about " + describe_seconds(pace * static_cast<double>(count - clusters)) + " left";
  });
}

}  // namespace crossref::sim::ptx
