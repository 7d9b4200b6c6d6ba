// Hands units to workers, watches them for crashes and hangs, and replaces those that end.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>
#include <system_error>
#include <utility>

#include "harness/worker.h"
#include "reports/render.h"

namespace crossref {
namespace {

constexpr int hangs_before_cut = 2;
/// For an op that a table expects to hang on some cases.
constexpr int expected_hangs_before_cut = 20;

/// A worker's standard error. It is passed on, up to a limit, and its end is kept for a crash's message.
class ErrorOutput {
 public:
  ErrorOutput() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
    fcntl(ends_[0], F_SETFL, O_NONBLOCK);
  }
  ~ErrorOutput() {
    close(ends_[0]);
    close(ends_[1]);
  }
  ErrorOutput(const ErrorOutput&) = delete;
  ErrorOutput& operator=(const ErrorOutput&) = delete;

  [[nodiscard]] int descriptor() const { return ends_[0]; }
  void become_stderr() const { dup2(ends_[1], STDERR_FILENO); }

  void read_more(const Activity& activity) {
    constexpr std::size_t kept = 1000;
    constexpr std::size_t most_passed_on = 1 << 20;
    std::string block(1 << 16, 0);
    block.resize(std::max<ssize_t>(read(ends_[0], block.data(), block.size()), 0));
    if (passed_on_ < most_passed_on)
      passed_on_ += std::max<ssize_t>(write(STDERR_FILENO, block.data(), block.size()), 0);
    // The worker runs ahead of its results, so only it knows which case is speaking.
    if (const uint64_t now = activity.position; std::exchange(speaker_, now) != now) tail_.clear();
    tail_ += block;
    if (tail_.size() > kept) tail_.erase(0, tail_.size() - kept);
  }

  std::string take_tail() {
    tail_.erase(tail_.find_last_not_of(" \n") + 1);
    return std::exchange(tail_, "");
  }

 private:
  std::array<int, 2> ends_{};
  std::string tail_;
  uint64_t speaker_ = 0;
  std::size_t passed_on_ = 0;
};

/// A place in the pool. Its worker may be replaced while its task goes on.
struct Slot {
  Task task;
  std::shared_ptr<Activity> activity = shared_activity();
  ErrorOutput errors;
  std::optional<Child> worker;
  std::string last_row;  ///< The last result of this worker.
  bool retired = false;
};

class Pool {
 public:
  Pool(const Assignment& assignment, const Channel& parent)
      : assignment_(assignment), plan_(assignment.plan), parent_(parent) {}

  void run() {
    while (std::ssize(slots_) < assignment_.job.workers && has_next_unit())
      take_next_unit(slots_.emplace_back());
    slots_.remove_if([](const Slot& slot) { return slot.retired; });
    while (!slots_.empty()) {
      std::vector<pollfd> watched;
      for (Slot& slot : slots_) {
        watched.push_back({.fd = slot.worker->channel().descriptor(), .events = POLLIN});
        watched.push_back({.fd = slot.errors.descriptor(), .events = POLLIN});
      }
      constexpr int patience_ms = 20;
      poll(watched.data(), watched.size(), patience_ms);
      const pollfd* events = watched.data();
      for (Slot& slot : slots_) {
        if (events[1].revents != 0) slot.errors.read_more(*slot.activity);
        events[0].revents != 0 ? listen(slot) : check_deadline(slot);
        events += 2;
      }
      slots_.remove_if([](const Slot& slot) { return slot.retired; });
    }
  }

 private:
  [[nodiscard]] const std::string& op_of(std::size_t unit) const {
    return plan_.units[unit % plan_.units.size()].op;
  }

  [[nodiscard]] bool has_next_unit() const {
    const std::chrono::duration<double> limit(assignment_.job.fuzz_seconds);
    if (limit.count() == 0) return next_unit_ < plan_.units.size();
    return next_unit_ == 0 || std::chrono::steady_clock::now() - start_ < limit;
  }

  void take_next_unit(Slot& slot) {
    slot.retired = !has_next_unit();
    if (slot.retired) return;
    // What a user's kernel has done to the process must not be laid at another op's door.
    const std::string& last_op = op_of(slot.task.unit);
    if (last_op != op_of(next_unit_) && !last_op.starts_with("aten::")) slot.worker.reset();
    slot.task = {.unit = next_unit_++};
    send_task(slot);
  }

  void send_task(Slot& slot) {
    if (!slot.worker) {
      slot.activity->phase = Phase::idle;
      slot.last_row.clear();
      slot.worker.emplace([&](Channel& channel) {
        slot.errors.become_stderr();
        close(parent_.descriptor());
        work(assignment_, channel, *slot.activity);
      });
    }
    const std::string& op = op_of(slot.task.unit);
    const bool may_hang = std::ranges::any_of(assignment_.job.entries, [&](const Entry& entry) {
      return entry.op == op && entry.backend == assignment_.backend_name && entry.check == Check::timeout;
    });
    slot.task.cut_short = hangs_[op] >= (may_hang ? expected_hangs_before_cut : hangs_before_cut);
    slot.worker->channel().send(message::task, write_task(slot.task));
  }

  void forward(const Slot& slot, const Channel::Message& received) {
    if (std::exchange(announced_, slot.task.unit) != slot.task.unit)
      parent_.send(message::unit, std::to_string(slot.task.unit));
    parent_.send(received.kind, received.body);
  }

  void listen(Slot& slot) {
    const bool alive = slot.worker->channel().read_more();
    while (std::optional<Channel::Message> received = slot.worker->channel().take()) {
      rethrow(*received);
      if (received->kind == message::spoiled) return replace(slot);
      forward(slot, *received);
      if (received->kind == message::done) return take_next_unit(slot);
      slot.task = {.unit = slot.task.unit, .next = slot.task.next + 1};
      slot.last_row = std::move(received->body);
    }
    if (alive) return;
    const std::string end = slot.worker->wait();
    slot.errors.read_more(*slot.activity);
    const std::string last_words = slot.errors.take_tail();
    Death death = slot.activity->crash(end);
    if (!last_words.empty()) death.message += "\n" + last_words;
    bury(slot, std::move(death));
  }

  void check_deadline(Slot& slot) {
    std::optional<Death> death = slot.activity->overdue(assignment_.job.timeout);
    // The worker may have sent its result and begun the next case since the poll.
    pollfd news{.fd = slot.worker->channel().descriptor(), .events = POLLIN};
    if (!death || poll(&news, 1, 0) != 0) return;
    if (death->check) ++hangs_[op_of(slot.task.unit)];
    bury(slot, *std::move(death));
  }

  /// The next worker reports the death, since only workers make cases.
  void bury(Slot& slot, Death death) {
    if (slot.activity->phase >= Phase::inputs) {
      slot.task.death = std::move(death);
    } else if (!slot.last_row.empty()) {
      blame_earlier_cases(slot, death.message);
    } else if (++retries_[slot.task.unit] > 1) {
      // No case was under way, and a fresh worker did no better.
      throw std::runtime_error(
          text("making the samples of {} failed twice: {}", op_of(slot.task.unit), death.message));
    }
    replace(slot);
  }

  /// A death between two cases has a row of its own, since the last case has been reported.
  void blame_earlier_cases(const Slot& slot, const std::string& death) {
    const Result last = parse_result(slot.last_row);
    Result result{.op = last.op,
                  .backend = last.backend,
                  .dtype = last.dtype,
                  .sample = last.sample + "/afterwards",
                  .unchecked = "it is no case"};
    result.findings.fail(Check::crash, death);
    forward(slot, {.kind = message::result, .body = write_result(result)});
  }

  void replace(Slot& slot) {
    slot.worker.reset();
    send_task(slot);
  }

  const Assignment& assignment_;
  const Plan& plan_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const Channel& parent_;
  std::list<Slot> slots_;
  std::size_t next_unit_ = 0;
  std::size_t announced_ = SIZE_MAX;
  std::map<std::string, int> hangs_;
  std::map<std::size_t, int> retries_;
};

}  // namespace

void run_pool(const Assignment& assignment, const Channel& parent) { Pool(assignment, parent).run(); }

}  // namespace crossref
