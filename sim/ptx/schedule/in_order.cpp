#include "sim/ptx/schedule/in_order.h"

#include <algorithm>
#include <cmath>
#include <ctime>

namespace crossref::sim::ptx {
namespace {

/// A batch is at most a few milliseconds of work, and a thread is worth starting for a few of those.
constexpr u64 work_of_batch = 1 << 15, work_for_thread = 1 << 17;
/// A large budget is not used up in proportion, just to learn that it will not do.
constexpr u64 most_work_for_pace = 100'000'000;

double processor_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// Clusters from `first` on, the most telling first. Faults are commonest at the far edges of a grid. The
/// others are spread by the golden ratio, which keeps step with no period of the grid.
std::vector<u64> choose_sample(const Dim3& grid, u64 first) {
  constexpr std::size_t most = 12;
  const u64 count = grid.count(), plane = u64{grid.x} * grid.y;
  std::vector<u64> sample;
  const auto add = [&](u64 cluster) {
    if (cluster >= first && std::ranges::count(sample, cluster) == 0) sample.push_back(cluster);
  };
  for (const u64 corner : {count - 1, u64{grid.x} - 1, plane - grid.x, count - plane, count - 2}) {
    if (corner < count) add(corner);
  }
  for (int step = 1; step < 64 && sample.size() < most; ++step) {
    const double share = std::fmod(step * (std::sqrt(5.0) - 1) / 2, 1.0);
    add(first + static_cast<u64>(share * static_cast<double>(count - first)));
  }
  return sample;
}

}  // namespace

InOrder::InOrder(Machine& machine, const LaunchShape& shape, const Selection* again)
    : machine_(machine),
      shape_(shape),
      again_(again),
      grid_{machine.launch.grid.x / machine.launch.cluster.x,
            machine.launch.grid.y / machine.launch.cluster.y,
            machine.launch.grid.z / machine.launch.cluster.z},
      count_(grid_.count()),
      processor_start_(processor_seconds()),
      progress_(machine.launch, again != nullptr),
      next_look_(work_for_thread),
      may_share_(machine.launch.threads > 1 && (again == nullptr || again->first == count_)) {
  machine.schedule = this;
}

std::optional<Schedule::Start> InOrder::next(u64 waiting) {
  u64& started = started_.first;
  const u64 work = machine_.work;
  ended_ = started + started_.sample.size() - waiting;
  if (waiting == 0) work_of_ended_ = work;
  may_share_ = may_share_ && waiting == 0;
  show_progress();
  if (is_sampling_) return next_of_sample();
  if (started == count_) return std::nullopt;

  // Batches depend on nothing but the work, so they are the same for any number of threads.
  if (batch_ == 0 && work >= work_for_thread) {
    constexpr u64 fewest_batches = 256;
    batch_ = std::max<u64>(1, std::min(work_of_batch * started / work, (count_ - started) / fewest_batches));
    next_batch_ = started;
    if (guesses_inputs_ && waiting == 0) mark_inputs();
  }
  const bool begins_batch = batch_ != 0 && started == next_batch_;
  if (again_ != nullptr
          ? started == again_->first
          : work > machine_.budget || ((batch_ == 0 || begins_batch) && is_too_slow(work, started))) {
    is_sampling_ = true;
    // The blocks that wait would look hung without those that are left out.
    if (waiting != 0) throw Halt{Ending::too_large, ""};
    sample_ = again_ != nullptr ? again_->sample : choose_sample(grid_, started);
    return next_of_sample();
  }
  if (begins_batch) {
    if (share_among_threads()) return std::nullopt;
    next_batch_ += batch_;
  }
  return Start{started++, begins_batch};
}

bool InOrder::is_too_slow(u64 work, u64 clusters) const {
  const u64 budget = machine_.budget;
  // A second run must end as the first did, whatever its pace.
  if (again_ != nullptr || machine_.launch.budget == 0 || count_ - clusters < 2) return false;
  const bool knows_pace = clusters >= 8
                              ? work > std::min(budget / 32, most_work_for_pace)
                              : clusters >= 2 && work > std::min(budget / 2, 10 * most_work_for_pace);
  return knows_pace && work / clusters > budget / count_;
}

void InOrder::mark_inputs() {
  for (auto& [allocation, area] : machine_.areas) {
    area.is_input = area.written.empty() && area.atomic.empty();
    if (area.is_input) machine_.inputs.insert(allocation);
  }
}

bool InOrder::share_among_threads() {
  const u64 work = machine_.work, batches = (count_ - started_.first) / batch_;
  if (!may_share_ || (again_ == nullptr && expected_work() > static_cast<double>(machine_.budget)))
    return false;
  const double worthwhile = (expected_work() - static_cast<double>(work)) / work_for_thread;
  const auto threads = static_cast<unsigned>(
      std::min({worthwhile, static_cast<double>(batches), static_cast<double>(machine_.launch.threads)}));
  if (threads < 2) return false;
  may_share_ = false;
  progress_.measure_from(ended_);
  const bool has_run =
      run_on_threads(machine_, shape_,
                     {.first = started_.first,
                      .end = count_,
                      .batch = batch_,
                      .threads = threads,
                      .is_too_slow = [&](u64 so_far, u64 clusters) { return is_too_slow(so_far, clusters); },
                      .show_progress = [&](u64 clusters) { progress_.show(clusters); }});
  if (has_run) {
    started_.first = ended_ = count_;
    threads_ = threads;
  }
  progress_.measure_from(ended_);
  return has_run;
}

std::optional<Schedule::Start> InOrder::next_of_sample() {
  const std::size_t taken = started_.sample.size();
  const u64 allowed = taken == 0 ? machine_.budget : std::min(machine_.budget / 8, 2 * most_work_for_pace);
  if (taken == sample_.size() || (again_ == nullptr && machine_.work > allowed)) return std::nullopt;
  return Start{started_.sample.emplace_back(sample_[taken]), true};
}

// Until a block reads a flag or a counter, a sound kernel lets it do the same whichever blocks have run.
// After that it may rely on one that was left out.
void InOrder::before_strong_access(const Site& site) {
  if (is_sampling_ && site.steers) throw Halt{Ending::too_large, ""};
}

void InOrder::show_progress() {
  if (machine_.work < next_look_) return;
  next_look_ = machine_.work + work_for_thread;
  if (!is_sampling_) progress_.show(ended_);
}

double InOrder::expected_work() const {
  if (work_of_ended_ == 0) return 0;
  const auto work = static_cast<double>(machine_.work);
  return std::max(
      work, static_cast<double>(work_of_ended_) / static_cast<double>(ended_) * static_cast<double>(count_));
}

std::string InOrder::describe_part() const {
  const auto name = [&](u64 cluster) {
    return count_ == grid_.x ? std::to_string(cluster) : grid_.at(cluster).describe();
  };
  std::vector<std::string> parts{name(0) + (started_.first > 1 ? " to " + name(started_.first - 1) : "")};
  std::vector<u64> sample = started_.sample;
  std::ranges::sort(sample);
  std::ranges::transform(sample, std::back_inserter(parts), name);
  std::string list = parts[0];
  for (std::size_t i = 1; i < parts.size(); ++i) list += (i + 1 == parts.size() ? " and " : ", ") + parts[i];

  const u64 started = started_.first + sample.size(), unfinished = started - ended_;
  const std::string unit = machine_.launch.cluster.count() == 1 ? "block" : "cluster";
  std::string words = "Its grid " + machine_.launch.grid.describe() + " has " + std::to_string(count_) + " " +
                      unit + (count_ == 1 ? "" : "s") + ", of which " + std::to_string(ended_) +
                      " ran to the end";
  if (unfinished != 0) words += " and " + std::to_string(unfinished) + " ran in part";
  words += ": " + list + ". No result was checked.";
  const double seconds = processor_seconds() - processor_start_;
  if (expected_work() == 0) return words + " It was stopped after " + describe_seconds(seconds) + ".";
  return words + " All would take about " +
         describe_seconds(seconds * expected_work() / static_cast<double>(machine_.work)) + " on one core.";
}

}  // namespace crossref::sim::ptx
