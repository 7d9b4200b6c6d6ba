#include "sim/ptx/schedule/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "sim/ptx/schedule/joint_use.h"
#include "sim/ptx/schedule/schedule.h"

namespace crossref::sim::ptx {
namespace {

/// A thread takes a new Machine after so much work, which doubles each time. So blocks that share data are
/// found early, and the thread's shadows stay small.
constexpr u64 first_stint = 1 << 16, longest_stint = 1 << 21;

[[noreturn]] void leave_to_one_thread() { throw Halt{Ending::stopped, ""}; }

/// Whether its blocks have done nothing whose outcome depends on the blocks that it has not run.
bool has_kept_to_itself(const Machine& machine) {
  return machine.checker.findings.empty() && !machine.checker.clusters_share_data && machine.clock == 0;
}

/// What the threads have in common.
class Crew {
 public:
  Crew(Machine& lead, const LaunchShape& shape, const SharedWork& plan)
      : lead_(lead),
        shape_(shape),
        plan_(plan),
        launch_(lead.launch),
        batches_((plan.end - plan.first - 1) / plan.batch + 1),
        work_(lead.work),
        ended_(plan.first) {
    launch_.find = [this](u64 address) {
      const std::scoped_lock lock(finding_);
      return lead_.launch.find(address);
    };
    launch_.print = [](const std::string&) { leave_to_one_thread(); };
  }

  bool run() {
    use_.note_instructions(lead_, 0);
    if (!has_kept_to_itself(lead_) || !use_.add(lead_)) return false;
    {
      const std::vector<std::jthread> threads = start_threads();
      std::unique_lock lock(mutex_);
      while (!has_ended_.wait_for(lock, std::chrono::milliseconds(250),
                                  [&] { return threads_ended_ == threads.size(); })) {
        const u64 ended = ended_;
        lock.unlock();
        plan_.show_progress(ended);
        lock.lock();
      }
    }
    if (has_given_up_ || frontier_ != batches_) {
      undo_log_.undo();
      return false;
    }
    lead_.checker.undo_log.append(std::move(undo_log_));
    use_.move_to(lead_);
    lead_.work = work_;
    lead_.doubts.racing_loads.merge(racing_loads_);
    for (auto& [rank, finding] : doubts_) {
      if (lead_.doubts.is_new(finding.site)) lead_.doubts.findings.push_back(std::move(finding));
    }
    return true;
  }

 private:
  class Stint;

  /// The program's signals must go to its own threads. These inherit the floating-point environment.
  std::vector<std::jthread> start_threads() {
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, number);
    std::vector<std::jthread> threads;
    threads.reserve(plan_.threads);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    try {
      while (threads.size() < plan_.threads) threads.emplace_back([this] { work(); });
    } catch (const std::exception&) {
      if (threads.empty()) has_given_up_ = true;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return threads;
  }

  void work();

  /// Call it with the lock.
  void give_up() {
    has_given_up_ = true;
    for (std::condition_variable& turn : turns_) turn.notify_all();
  }

  /// Call it with the lock. The budget is judged in the order of the batches, as one thread would judge it.
  void end_batch(u64 batch, u64 work) {
    ended_ += start_of(batch + 1) - start_of(batch);
    ahead_[batch] = work;
    for (; !ahead_.empty() && ahead_.begin()->first == frontier_; ahead_.erase(ahead_.begin())) {
      work_ += ahead_.begin()->second;
      ++frontier_;
      if (work_ > lead_.budget || (frontier_ < batches_ && plan_.is_too_slow(work_, start_of(frontier_))))
        give_up();
    }
    turns_[frontier_ % turns_.size()].notify_all();
  }

  [[nodiscard]] u64 start_of(u64 batch) const {
    return std::min(plan_.first + batch * plan_.batch, plan_.end);
  }

  Machine& lead_;
  const LaunchShape& shape_;
  const SharedWork& plan_;
  Launch launch_;
  const u64 batches_;
  std::mutex finding_;
  SharedUndoLog undo_log_;
  std::atomic<bool> has_given_up_;
  std::atomic<u64> next_batch_;

  std::mutex mutex_;          ///< It guards all that follows.
  u64 frontier_{};            ///< The first batch that has not ended.
  std::map<u64, u64> ahead_;  ///< The work of each later batch that has.
  u64 work_;                  ///< Up to the frontier.
  u64 ended_;                 ///< In clusters.
  JointUse use_;
  std::multimap<u64, Finding> doubts_;  ///< By their batches.
  std::unordered_set<u64> racing_loads_;
  std::array<std::condition_variable, 64> turns_;  ///< By the batches that wait to be at the frontier.
  std::size_t threads_ended_{};
  std::condition_variable has_ended_;
};

/// The batches that one Machine of a thread runs.
class Crew::Stint final : public Schedule {
 public:
  Stint(Crew& crew, Machine& machine, u64 length)
      : crew_(crew), machine_(machine), length_(length), known_doubts_(machine.doubts.findings.size()) {
    machine.schedule = this;
    machine.inputs = crew.lead_.inputs;
    machine.budget = crew.lead_.budget - crew.lead_.work;
  }

  void run() {
    run_grid(machine_);
    // Races that are judged only at the end are left to one thread, even if they are only doubts.
    machine_.checker.takes_race = nullptr;
    machine_.checker.end_launch();
    const std::scoped_lock lock(crew_.mutex_);
    if (!has_kept_to_itself(machine_) || !crew_.use_.add(machine_)) leave_to_one_thread();
  }

  std::optional<Start> next(u64 waiting) override {
    if (waiting != 0) leave_to_one_thread();
    after_round();
    if (next_ != end_) return Start{next_++, false};
    if (end_ != 0) end_batch();
    if (machine_.work >= length_) return std::nullopt;
    batch_ = crew_.next_batch_++;
    if (batch_ >= crew_.batches_) return std::nullopt;
    next_ = crew_.start_of(batch_);
    end_ = crew_.start_of(batch_ + 1);
    work_before_ = machine_.work;
    has_turn_ = false;
    return Start{next_++, true};
  }

  void after_round() override {
    if (crew_.has_given_up_.load(std::memory_order_relaxed) || !has_kept_to_itself(machine_))
      leave_to_one_thread();
    if (machine_.work < next_comparison_) return;
    // A block that has lost a race may have read a count that keeps it busy for hours.
    next_comparison_ = 2 * machine_.work;
    const std::scoped_lock lock(crew_.mutex_);
    if (crew_.use_.meets(machine_)) leave_to_one_thread();
  }

  void before_strong_access(const Site& site) override {
    if (has_turn_ || site.is_volatile || site.scope != Scope::device) return;
    std::unique_lock lock(crew_.mutex_);
    crew_.turns_[batch_ % crew_.turns_.size()].wait(
        lock, [&] { return crew_.frontier_ == batch_ || crew_.has_given_up_; });
    if (crew_.has_given_up_) leave_to_one_thread();
    has_turn_ = true;
  }

 private:
  void end_batch() {
    const std::vector<Finding>& doubts = machine_.doubts.findings;
    const std::scoped_lock lock(crew_.mutex_);
    for (; known_doubts_ < doubts.size(); ++known_doubts_)
      crew_.doubts_.emplace(batch_, doubts[known_doubts_]);
    crew_.use_.note_instructions(machine_, batch_ + 1);
    crew_.end_batch(batch_, machine_.work - work_before_);
    next_ = end_ = 0;
  }

  Crew& crew_;
  Machine& machine_;
  const u64 length_;
  std::size_t known_doubts_;
  u64 batch_{}, next_{}, end_{}, work_before_{};
  u64 next_comparison_ = 2 * longest_stint;
  bool has_turn_{};
};

void Crew::work() {
  bool has_failed = false;
  try {
    Doubts doubts = lead_.doubts;
    const auto checker = std::make_unique<MemoryChecker>();
    checker->undo_log.forward_to(undo_log_);
    for (u64 length = first_stint; next_batch_ < batches_; length = std::min(2 * length, longest_stint)) {
      Machine machine(launch_, shape_, *checker, doubts);
      Stint(*this, machine, length).run();
    }
    const std::scoped_lock lock(mutex_);
    racing_loads_.merge(doubts.racing_loads);
  } catch (...) {
    // One thread will meet the same, and report it in its proper place.
    has_failed = true;
  }
  const std::scoped_lock lock(mutex_);
  if (has_failed) give_up();
  ++threads_ended_;
  has_ended_.notify_one();
}

}  // namespace

bool run_on_threads(Machine& machine, const LaunchShape& shape, const SharedWork& work) {
  return Crew(machine, shape, work).run();
}

}  // namespace crossref::sim::ptx
