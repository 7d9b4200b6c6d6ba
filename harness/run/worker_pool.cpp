#include "harness/run/worker_pool.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <list>
#include <utility>

#include "harness/backends/backend.h"
#include "harness/run/backend_setup.h"
#include "harness/run/child.h"
#include "harness/run/confirmation.h"
#include "harness/run/rerun.h"
#include "harness/run/unit_runner.h"

namespace crossref::harness {
namespace {

unsigned workers_in_pool = 1;

/// Workers wake the pool with this. Their results otherwise wait in the socket for a moment, since waking the
/// pool for each result would take a core away from the workers.
class Wakeup {
 public:
  Wakeup() = default;
  ~Wakeup() { close(descriptor_); }
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void signal() const { eventfd_write(descriptor_, 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(descriptor_, &count);
  }

 private:
  int descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
};

/// Whether the worker waits for the pool after it has sent this.
bool ends_request(const WorkerReply& reply) {
  if (const auto* event = std::get_if<Event>(&reply)) return std::holds_alternative<UnitFinished>(*event);
  return std::holds_alternative<Handover>(reply) || std::holds_alternative<ConfirmReply>(reply);
}

void serve_requests(const Assignment& assignment, const Wakeup& wakeup,
                    Parent<WorkerReply, WorkerRequest>& pool) {
  // A socket holds about 200 KB, and charges each message about 600 bytes besides its own size.
  constexpr std::size_t most_unread = 100'000;
  constexpr std::size_t overhead = 600;
  std::size_t unread = 0;
  const ReplySink send = [&](const WorkerReply& reply) {
    unread += pool.send(reply) + overhead;
    if (unread <= most_unread && !ends_request(reply)) return;
    wakeup.signal();
    unread = 0;
  };
  CaseRunner runner = assignment.make_runner(pool.activity());
  while (std::optional<WorkerRequest> request = pool.receive()) {
    pool.activity().enter(Phase::samples);
    if (const auto* failures = std::get_if<ConfirmRequest>(&*request)) {
      send(confirm_failures(runner, *failures));
    } else if (Task& task = std::get<Task>(*request); !run_task(assignment, runner, task, send)) {
      send(Handover{std::move(task)});
    }
  }
}

/// The main function of a worker.
void work(const WorkerSetup& setup, int device, const Wakeup& wakeup,
          Parent<WorkerReply, WorkerRequest>& pool) {
  std::shared_ptr<Backend> backend = setup.backend;
  std::optional<Rerunner> rerunner;
  if (!backend) {
    rerunner.emplace(setup.job, setup.plan, setup.backend_name);
    backend = load_in_worker(setup.job, setup.backend_name, pool.activity());
  }
  backend->choose_device(device);
  Assignment assignment(setup.job, setup.plan, *backend, setup.backend_name);
  if (rerunner) assignment.rerunner = &*rerunner;
  serve_requests(assignment, wakeup, pool);
}

/// A place in the pool. Its worker may be replaced while its task goes on.
struct Slot {
  int device = 0;
  CapturedOutput output;
  std::optional<Child<WorkerReply, WorkerRequest>> worker;
  std::optional<Packed<Result>> last_result;  ///< The last that this worker sent.
  Task task;
  FailureBatch batch;
  bool is_confirming = false;   ///< The worker is running the batch, and not the task.
  std::deque<Task> unfinished;  ///< Tasks that each need a fresh worker. They go before any new unit.
  bool is_retired = false;
};

class WorkerPool {
 public:
  WorkerPool(const WorkerSetup& setup, const WorkOrder& order, const EventSink& report)
      : setup_(setup), order_(order), report_(report) {}

  void run(const std::function<void()>& flush) {
    for (int worker = 0; worker < workers_for(setup_.job, setup_.plan); ++worker) {
      if (order_.fuzz_seconds == 0 && worker == std::ssize(order_.units)) break;
      slots_.emplace_back().device = setup_.job.device.value_or(worker % setup_.plan.devices);
    }
    for (Slot& slot : slots_) start_next(slot);
    while (slots_.remove_if([](const Slot& slot) { return slot.is_retired; }), !slots_.empty()) {
      wait_for_workers();
      for (Slot& slot : slots_) listen(slot);
      flush();
    }
  }

 private:
  [[nodiscard]] const std::string& op_of(std::size_t unit) const {
    return setup_.plan.units[unit % setup_.plan.units.size()].op;
  }

  [[nodiscard]] bool has_next_unit() const {
    if (order_.fuzz_seconds == 0) return taken_ < order_.units.size();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    return taken_ == 0 || elapsed.count() < order_.fuzz_seconds;
  }

  void wait_for_workers() {
    std::vector<pollfd> sources = {{.fd = wakeup_.descriptor(), .events = POLLIN}};
    for (Slot& slot : slots_) {
      sources.push_back({.fd = slot.output.descriptor(), .events = POLLIN});
      // With no events, only the worker's death ends the wait.
      sources.push_back({.fd = slot.worker->descriptor(), .events = 0});
    }
    constexpr int patience_ms = 20;
    poll(sources.data(), sources.size(), patience_ms);
    wakeup_.clear();
  }

  /// Gives the slot its next piece of work, or retires it.
  void start_next(Slot& slot) {
    const bool has_unit = has_next_unit();
    if (!has_unit || !slot.unfinished.empty() || slot.batch.is_due()) slot.worker.reset();
    if (!slot.worker && !slot.batch.empty()) {
      slot.is_confirming = true;
      send_request(slot, slot.batch.request());
    } else if (!slot.unfinished.empty()) {
      slot.task = std::move(slot.unfinished.front());
      slot.unfinished.pop_front();
      send_request(slot, slot.task);
    } else if (has_unit) {
      slot.task = {.unit = order_.fuzz_seconds == 0 ? order_.units[taken_] : taken_, .defers = true};
      ++taken_;
      send_request(slot, slot.task);
    } else {
      slot.is_retired = true;
    }
  }

  void send_request(Slot& slot, const WorkerRequest& request) {
    if (!slot.worker) {
      slot.last_result.reset();
      slot.worker.emplace(ChildOptions{.timeout = setup_.job.timeout, .output = &slot.output},
                          [&](Parent<WorkerReply, WorkerRequest>& pool) {
                            workers_in_pool = slots_.size();
                            work(setup_, slot.device, wakeup_, pool);
                          });
    }
    slot.worker->send(request);
  }

  void listen(Slot& slot) {
    while (std::optional<WorkerReply> reply = slot.worker->receive(0)) {
      std::visit([&](auto& message) { take(slot, message); }, *reply);
      if (ends_request(*reply)) return start_next(slot);
    }
    if (!slot.worker->has_ended()) return;
    take_death(slot, slot.worker->death().value());
    start_next(slot);
  }

  void take(Slot& slot, Event& event) {
    const auto* finished = std::get_if<UnitFinished>(&event);
    if (finished != nullptr && slot.batch.has_unit(finished->unit)) {
      slot.batch.hold(*finished);
    } else {
      report_(event);
    }
    // Each unit of a user's op has a worker to itself, so that any damage can be traced within the unit.
    if (finished != nullptr && !op_of(finished->unit).starts_with("aten::")) slot.worker.reset();
    if (auto* one_case = std::get_if<CaseFinished>(&event)) {
      slot.task.advance();
      slot.last_result = std::move(one_case->result);
    }
  }

  static void take(Slot& slot, Checkpoint& checkpoint) { slot.task = std::move(checkpoint.task); }

  static void take(Slot& slot, Handover& handover) { slot.unfinished.push_front(std::move(handover.task)); }

  static void take(Slot& slot, DeferredFailure& failure) { slot.batch.add(std::move(failure)); }

  void take(Slot& slot, const ConfirmReply& reply) {
    slot.is_confirming = false;
    slot.worker.reset();
    for (Task& task : slot.batch.settle(reply, report_)) {
      std::erase_if(slot.unfinished, [&](const Task& later) { return later.unit == task.unit; });
      slot.unfinished.push_back(std::move(task));
    }
  }

  /// A death during a case is left for the next worker to report, since only workers make cases.
  void take_death(Slot& slot, const Death& death) {
    if (slot.is_confirming) return take(slot, slot.batch.doubt_all());
    if (slot.worker->activity().phase >= Phase::inputs) {
      slot.task.death = death;
    } else if (slot.last_result) {
      blame_earlier_cases(slot, death.message);
    } else if (++retries_[slot.task.unit] > 1) {
      // No case was under way, and a fresh worker did no better.
      throw std::runtime_error(
          text("making the samples of {} failed twice: {}", op_of(slot.task.unit), death.message));
    }
    slot.unfinished.push_front(slot.task);
  }

  /// A death between two cases gets a row of its own, since the last case has been reported already.
  void blame_earlier_cases(const Slot& slot, const std::string& death) {
    const Result last = slot.last_result->unpacked();
    Result result{.op = last.op,
                  .backend = last.backend,
                  .dtype = last.dtype,
                  .sample = last.sample + "/afterwards",
                  .unchecked = "it is no case"};
    result.findings.fail(Check::crash, death);
    report_(Blamed{slot.task.unit, Packed(result)});
  }

  const WorkerSetup& setup_;
  const WorkOrder& order_;
  const EventSink& report_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Wakeup wakeup_;
  std::list<Slot> slots_;
  std::size_t taken_ = 0;
  std::map<std::size_t, int> retries_;
};

}  // namespace

unsigned pool_size() { return workers_in_pool; }

void run_on_workers(const WorkerSetup& setup, const WorkOrder& order, const EventSink& report,
                    const std::function<void()>& flush) {
  WorkerPool(setup, order, report).run(flush);
}

}  // namespace crossref::harness
