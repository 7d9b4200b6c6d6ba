// Hands units to workers, watches them for crashes and hangs, and replaces those that end.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>
#include <system_error>
#include <utility>

#include "harness/backends/backend.h"
#include "harness/run/worker.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {
namespace {

/// What a worker prints. It is passed on to standard error, since a report may take standard output, up to a
/// limit, and its end is kept for a crash's message.
class WorkerOutput {
 public:
  WorkerOutput() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
    fcntl(ends_[0], F_SETFL, O_NONBLOCK);
  }
  ~WorkerOutput() {
    close(ends_[0]);
    close(ends_[1]);
  }
  WorkerOutput(const WorkerOutput&) = delete;
  WorkerOutput& operator=(const WorkerOutput&) = delete;

  [[nodiscard]] int descriptor() const { return ends_[0]; }
  void capture() const {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(ends_[1], stream);
  }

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

/// Results wait in their socket until a worker rings, or for a moment. To wake the pool for each would take a
/// core from the workers.
class Bell {
 public:
  Bell() = default;
  ~Bell() { close(descriptor_); }
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void ring() const { eventfd_write(descriptor_, 1); }
  void silence() const {
    eventfd_t rings = 0;
    eventfd_read(descriptor_, &rings);
  }

 private:
  int descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
};

/// A place in the pool. Its worker may be replaced while its task goes on.
struct Slot {
  int device = 0;
  Task task;
  std::shared_ptr<Activity> activity = shared_activity();
  WorkerOutput output;
  std::optional<Child> worker;
  std::string last_row;  ///< The last result of this worker.
  bool retired = false;
};

class Pool {
 public:
  Pool(const Assignment& assignment, double fuzz_seconds, Channel& parent)
      : assignment_(assignment), plan_(assignment.plan), fuzz_time_(fuzz_seconds), parent_(parent) {}

  void run() {
    for (int worker = 0; worker < assignment_.job.workers && has_next_unit(); ++worker) {
      slots_.emplace_back().device = worker % plan_.devices;
      take_next_unit(slots_.back());
    }
    slots_.remove_if([](const Slot& slot) { return slot.retired; });
    while (!slots_.empty()) {
      std::vector<pollfd> watched = {{.fd = bell_.descriptor(), .events = POLLIN}};
      for (Slot& slot : slots_) {
        watched.push_back({.fd = slot.output.descriptor(), .events = POLLIN});
        // Only its end is news.
        watched.push_back({.fd = slot.worker->channel().descriptor(), .events = 0});
      }
      constexpr int patience_ms = 20;
      poll(watched.data(), watched.size(), patience_ms);
      bell_.silence();
      const pollfd* output = &watched[1];
      for (Slot& slot : slots_) {
        if (output->revents != 0) slot.output.read_more(*slot.activity);
        output += 2;
        while (!slot.retired && slot.worker->channel().has_news() && listen(slot)) continue;
        if (!slot.retired) check_limits(slot);
      }
      parent_.flush();
      slots_.remove_if([](const Slot& slot) { return slot.retired; });
    }
  }

 private:
  [[nodiscard]] const std::string& op_of(std::size_t unit) const {
    return plan_.units[unit % plan_.units.size()].op;
  }

  [[nodiscard]] bool has_next_unit() const {
    if (fuzz_time_.count() == 0) return taken_ < assignment_.units.size();
    return taken_ == 0 || std::chrono::steady_clock::now() - start_ < fuzz_time_;
  }

  void take_next_unit(Slot& slot) {
    slot.retired = !has_next_unit();
    if (slot.retired) return slot.output.read_more(*slot.activity);
    // What a user's kernel has done to the process can then be traced within its unit.
    if (!op_of(slot.task.unit).starts_with("aten::")) slot.worker.reset();
    slot.task = {.unit = fuzz_time_.count() == 0 ? assignment_.units[taken_] : taken_};
    ++taken_;
    send_task(slot);
  }

  void be_worker(const Slot& slot, Channel& channel) const {
    slot.output.capture();
    close(parent_.descriptor());
    assignment_.backend.choose_device(slot.device);
    // A socket holds some 200 messages or 200 KB.
    constexpr std::size_t most_waiting = 100'000;
    std::size_t waiting = 0;
    work(assignment_, channel, *slot.activity, [&](char kind, std::string_view body) {
      waiting += body.size() + 600;
      if (waiting > most_waiting) {
        bell_.ring();
        waiting = 0;
      }
      channel.send(kind, body);
      if (kind != message::done) return;
      bell_.ring();
      waiting = 0;
    });
  }

  void send_task(Slot& slot) {
    if (!slot.worker) {
      slot.activity->phase = Phase::idle;
      slot.last_row.clear();
      slot.worker.emplace([&](Channel& channel) { be_worker(slot, channel); });
    }
    slot.worker->channel().send(message::task, write_task(slot.task));
  }

  void forward(const Slot& slot, const Channel::Message& received) {
    if (std::exchange(announced_, slot.task.unit) != slot.task.unit)
      parent_.queue(message::unit, std::to_string(slot.task.unit));
    parent_.queue(received.kind, received.body);
  }

  /// False if the worker has ended, or its unit has.
  bool listen(Slot& slot) {
    const bool alive = slot.worker->channel().read_more();
    while (std::optional<Channel::Message> received = slot.worker->channel().take()) {
      rethrow(*received);
      if (received->kind == message::task || received->kind == message::spoiled) {
        slot.task = parse_task(received->body);
      } else {
        forward(slot, *received);
      }
      if (received->kind == message::spoiled || received->kind == message::done) {
        received->kind == message::done ? take_next_unit(slot) : replace(slot);
        return false;
      }
      if (received->kind != message::result) continue;
      ++slot.task.next;
      slot.task.death = {};
      slot.task.suspect.clear();
      slot.task.is_doubted = false;
      slot.last_row = std::move(received->body);
    }
    if (alive) return true;
    const std::string end = slot.worker->wait();
    slot.output.read_more(*slot.activity);
    const std::string last_words = slot.output.take_tail();
    Death death = slot.activity->crash(end);
    if (!last_words.empty()) death.message += "\n" + last_words;
    bury(slot, std::move(death));
    return false;
  }

  void check_limits(Slot& slot) {
    std::optional<Death> death = slot.activity->overdue(assignment_.job.timeout);
    // The worker may have sent its result and begun the next case since it was last heard.
    if (death && !slot.worker->channel().has_news()) bury(slot, *std::move(death));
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
    const Result last = unpack_result(slot.last_row);
    Result result{.op = last.op,
                  .backend = last.backend,
                  .dtype = last.dtype,
                  .sample = last.sample + "/afterwards",
                  .unchecked = "it is no case"};
    result.findings.fail(Check::crash, death);
    forward(slot, {.kind = message::blame, .body = pack(result)});
  }

  void replace(Slot& slot) {
    slot.worker.reset();
    send_task(slot);
  }

  const Assignment& assignment_;
  const Plan& plan_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> fuzz_time_;
  Channel& parent_;
  Bell bell_;
  std::list<Slot> slots_;
  std::size_t taken_ = 0;
  std::size_t announced_ = SIZE_MAX;
  std::map<std::size_t, int> retries_;
};

}  // namespace

void run_pool(const Assignment& assignment, double fuzz_seconds, Channel& parent) {
  Pool(assignment, fuzz_seconds, parent).run();
}

}  // namespace crossref::harness
