// A warp runs as far as it can before the next one starts, and its lanes run in order. Threads hand over to
// each other directly, through Boost's bare contexts: boost::context::fiber would unwind a dropped thread,
// which fails in noexcept device code.
#include "sim/source/scheduler.h"

#include <sys/mman.h>

#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "sim/source/engine_state.h"
#include "sim/source/progress.h"

namespace crossref::sim {
namespace {

namespace context = boost::context::detail;
using abi::WarpOp;

/// CUDA allows a thread 512 KiB. The odd part spreads the tops of the stacks over the cache's sets.
constexpr std::size_t stack_bytes = (std::size_t{1} << 20) + 320;
constexpr int switch_cost = 4;

struct Thread {
  context::fcontext_t context{};
  abi::Index index{};
  bool returned{};
  bool converged{};  ///< It waits for the lanes at the same call, and not for `mask`.
  WarpOp op{};
  int source{};
  CallSite site{};
  Lanes mask{};
  std::uint64_t value{}, result{};
};

struct Warp {
  Lanes present{}, live{}, ready{}, waiting{}, spinning{}, at_barrier{};
};

constexpr Lanes bit(int lane) { return Lanes{1} << lane; }

std::string hex(Lanes mask) {
  std::ostringstream out;
  out << "0x" << std::hex << mask;
  return out.str();
}

/// Whether two calls are one in the source. If their lines are unknown, the launch cannot be checked.
bool is_one_call(CallSite a, CallSite b) {
  if (source_line(a).line != 0 && source_line(b).line != 0) return same_source(a, b);
  device.declined = "threads wait at calls that cannot be told apart without addr2line and debug information";
  engine.halted_at = a;
  device.halted = true;
  return true;
}

class Scheduler {
 public:
  std::optional<Finding> undefined;

  void begin(std::uint8_t undefined_byte) {
    if (engine.stacks_size == 0) map_stacks();
    const abi::Index& size = engine.shape.block;
    count_ = static_cast<int>(size.x * size.y * size.z);
    lane_bits_ = std::countr_zero(static_cast<unsigned>(engine.shape.warp_size));
    warp_count_ = ((count_ - 1) >> lane_bits_) + 1;
    warps_.fill({});
    for (int t = 0; t < count_; ++t) {
      const Dim3 index = device.block.at(t);
      threads_[t].index = {index.x, index.y, index.z};
      warp_of(t).present |= bit(lane_of(t));
    }
    std::memset(&undefined_value_, undefined_byte, sizeof undefined_value_);
    undefined.reset();
  }

  void run_block() {
    for (int w = 0; w < warp_count_; ++w) {
      const Lanes present = warps_[w].present;
      warps_[w] = {.present = present, .live = present, .ready = present};
    }
    for (int t = 0; t < count_; ++t) {
      void* top = reinterpret_cast<void*>(engine.stacks + (t + 1) * stack_bytes);  // NOLINT
      threads_[t].context = context::make_fcontext(top, stack_bytes, start_thread);
      threads_[t].returned = false;
    }
    warp_ = 0;
    yes_ = 0;
    engine.running = true;
    switch_from(host_);
    engine.running = false;
  }

  abi::Tally barrier(bool predicate, CallSite site) {
    Thread& self = threads_[device.thread];
    self.site = site;
    self.returned = false;
    yes_ += static_cast<int>(predicate);
    warp_of(device.thread).at_barrier |= bit(lane_of(device.thread));
    switch_from(self.context);
    return tally_;
  }

  std::uint64_t warp_op(WarpOp op, bool converged, Lanes mask, std::uint64_t value, int source,
                        CallSite site) {
    Thread& self = threads_[device.thread];
    Warp& warp = warp_of(device.thread);
    self.returned = false;
    self.converged = converged;
    self.op = op;
    self.source = source;
    self.site = site;
    self.mask = mask & warp.present;
    self.value = value;
    if ((mask & bit(lane_of(device.thread))) == 0) {
      report_outside_mask(mask, site);
      device.halt();
    }
    warp.waiting |= bit(lane_of(device.thread));
    switch_from(self.context);
    return self.result;
  }

  void yield() {
    warp_of(device.thread).spinning |= bit(lane_of(device.thread));
    switch_from(threads_[device.thread].context);
  }

  void note_return() { threads_[device.thread].returned = true; }

  void abandon_thread() { jump(threads_[device.thread].context, host_); }

 private:
  static void map_stacks() {
    const std::size_t size = stack_bytes * max_threads;
    void* stacks =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) throw std::bad_alloc();
    madvise(stacks, size, MADV_NOHUGEPAGE);
    engine.stacks = reinterpret_cast<std::uintptr_t>(stacks);
    engine.stacks_size = size;
  }

  static void start_thread(context::transfer_t from);

  /// Whoever is jumped to stores the context of the one who jumped.
  static void jump(context::fcontext_t& self, context::fcontext_t target) {
    const context::transfer_t from = context::jump_fcontext(target, static_cast<void*>(&self));
    *static_cast<context::fcontext_t*>(from.data) = from.fctx;
  }

  void switch_from(context::fcontext_t& self) {
    device.settle_write();
    engine.last_poll = nullptr;
    engine.work += switch_cost;
    if (engine.work > engine.attention && &self != &host_) attend();
    const int next = next_thread();
    if (next < 0) return jump(self, host_);
    device.thread = next;
    crossref_sim_position.thread = threads_[next].index;
    if (&self != &threads_[next].context) jump(self, threads_[next].context);
  }

  [[nodiscard]] int lane_of(int thread) const { return thread & ((1 << lane_bits_) - 1); }
  Warp& warp_of(int thread) { return warps_[thread >> lane_bits_]; }
  [[nodiscard]] int number(int lane) const { return (warp_ << lane_bits_) + lane; }
  Thread& in_lane(int lane) { return threads_[number(lane)]; }

  /// -1 when the block is done or cannot go on.
  int next_thread() {
    Warp& warp = warps_[warp_];
    if (warp.ready == 0) [[unlikely]] {
      return wake_threads() ? next_thread() : -1;
    }
    const int lane = std::countr_zero(warp.ready);
    warp.ready &= warp.ready - 1;
    return number(lane);
  }

  [[gnu::noinline]] bool wake_threads() {
    for (; warp_ < warp_count_; ++warp_) {
      Warp& warp = warps_[warp_];
      if (warp.ready == 0 && warp.waiting != 0) complete_warp_ops(warp);
      if (device.halted) return false;
      if (warp.ready != 0) return true;
    }
    bool spinning = false, live = false;
    for (int w = 0; w < warp_count_; ++w) {
      warps_[w].ready = std::exchange(warps_[w].spinning, 0);
      spinning |= warps_[w].ready != 0;
      live |= warps_[w].live != 0;
    }
    if (!spinning && (!live || !release_barrier())) return false;
    warp_ = 0;
    return wake_threads();
  }

  void complete_warp_ops(Warp& warp) {
    for (Lanes rest = warp.waiting; rest != 0;) {
      const Thread& first = in_lane(std::countr_zero(rest));
      Lanes group = 0;
      each_lane(rest, [&](int lane) {
        const Thread& thread = in_lane(lane);
        if (thread.converged == first.converged && thread.mask == first.mask && thread.op == first.op) {
          group |= bit(lane);
        }
      });
      rest &= ~group;
      if (!first.converged && group == (first.mask & warp.live)) complete(warp, group);
    }
    if (warp.ready != 0 || warp.spinning != 0) return;

    // Lanes that took a branch are at an earlier address than those that wait where the paths join.
    const Thread* earliest = nullptr;
    each_lane(warp.waiting, [&](int lane) {
      const Thread& thread = in_lane(lane);
      if (thread.converged && (earliest == nullptr || thread.site < earliest->site)) earliest = &thread;
    });
    if (earliest == nullptr) return report_absent_lane(warp);
    Lanes group = 0;
    each_lane(warp.waiting, [&](int lane) {
      const Thread& thread = in_lane(lane);
      if (thread.converged && thread.op == earliest->op &&
          (thread.site == earliest->site || is_one_call(thread.site, earliest->site))) {
        group |= bit(lane);
      }
    });
    complete(warp, group);
  }

  void complete(Warp& warp, Lanes group) {
    const WarpOp op = in_lane(std::countr_zero(group)).op;
    const auto lanes_with = [&](auto matches) {
      Lanes found = 0;
      each_lane(group, [&](int lane) { found |= matches(in_lane(lane).value) ? bit(lane) : 0; });
      return found;
    };
    const Lanes votes = op == WarpOp::ballot ? lanes_with([](auto value) { return value != 0; }) : group;
    each_lane(group, [&](int lane) {
      Thread& thread = in_lane(lane);
      if (op == WarpOp::shuffle) {
        thread.result =
            (group & bit(thread.source)) != 0 ? in_lane(thread.source).value : read_absent(warp, lane);
      } else {
        thread.result =
            op == WarpOp::match ? lanes_with([&](auto value) { return value == thread.value; }) : votes;
      }
    });
    warp.waiting &= ~group;
    warp.ready |= group;
    // An AMD wavefront runs in lockstep, so there any meeting of lanes orders their memory.
    const bool lockstep = engine.shape.warp_size == 64;
    if (op != WarpOp::active || lockstep) {
      device.order.meet(warp_, group, group == warp.live, op == WarpOp::sync || lockstep);
    }
  }

  [[gnu::noinline]] std::uint64_t read_absent(const Warp& warp, int lane) {
    const Thread& thread = in_lane(lane);
    const bool exists = (warp.present & bit(thread.source)) != 0;
    const bool named = !thread.converged && (thread.mask & bit(thread.source)) != 0;
    const bool branched_around = named && !in_lane(thread.source).returned;
    if (branched_around ? !device.wants(FaultKind::warp_mask, thread.site, nullptr) : undefined.has_value()) {
      return undefined_value_;
    }
    Finding finding{
        .kind = FaultKind::warp_mask,
        .title = "shuffle from a lane that takes no part",
        .site = thread.site,
        .detail = device.who(number(lane)) + " reads lane " + std::to_string(thread.source) + ", which "};
    if (branched_around) {
      finding.detail += "the mask " + hex(thread.mask) + " names, but which does not make this call";
      device.findings.push_back(finding);
    } else {
      finding.detail += !exists            ? "lies past the end of the block"
                        : named            ? "has returned"
                        : thread.converged ? "does not make this call"
                                           : "is not in the mask " + hex(thread.mask);
      finding.detail += "; the value is undefined, and the kernel's result depends on it";
      undefined = finding;
    }
    return undefined_value_;
  }

  [[gnu::noinline]] void report_outside_mask(Lanes mask, CallSite site) const {
    const int lane = lane_of(device.thread);
    device.findings.push_back(
        {.kind = FaultKind::warp_mask,
         .title = "wrong warp mask",
         .site = site,
         .detail = device.who(device.thread) + " is lane " + std::to_string(lane) + ", which its mask " +
                   hex(mask) + " leaves out" +
                   (lane >= 32 && mask >> 32 == 0 ? "; a warp has 64 lanes here" : "")});
  }

  void report_absent_lane(const Warp& warp) {
    const int lane = std::countr_zero(warp.waiting);
    const Thread& thread = in_lane(lane);
    int absent = lane;
    each_lane(thread.mask & warp.live, [&](int other) {
      const Thread& named = in_lane(other);
      const bool agrees =
          (warp.waiting & bit(other)) != 0 && named.mask == thread.mask && named.op == thread.op;
      if (!agrees && absent == lane) absent = other;
    });
    const bool at_barrier = (warp.at_barrier & bit(absent)) != 0;
    device.findings.push_back(
        {.kind = FaultKind::warp_mask,
         .title = "wrong warp mask",
         .site = thread.site,
         .other_site = in_lane(absent).site,
         .detail = device.who(number(lane)) + " waits for the lanes of " + hex(thread.mask),
         .other_detail =
             device.who(number(absent)) + " is one of them, but waits " +
             (at_barrier ? "at a barrier" : "in a call with the mask " + hex(in_lane(absent).mask))});
    device.halted = true;
  }

  /// Every live thread is at a barrier. False if it is not the same one for all.
  bool release_barrier() {
    int first = -1, bypassed = -1, elsewhere = -1, arrived = 0;
    for (int t = 0; t < count_; ++t) {
      const Thread& thread = threads_[t];
      if ((warp_of(t).live & bit(lane_of(t))) == 0) {
        if (!thread.returned && bypassed < 0) bypassed = t;
        continue;
      }
      ++arrived;
      if (first < 0) first = t;
      const CallSite site = threads_[first].site;
      if (thread.site != site && elsewhere < 0 && !is_one_call(thread.site, site)) elsewhere = t;
    }
    if (bypassed >= 0 || elsewhere >= 0) {
      report_divergence(first, bypassed, elsewhere);
      return false;
    }
    tally_ = {.yes = std::exchange(yes_, 0), .all = arrived};
    for (int w = 0; w < warp_count_; ++w) warps_[w].ready = std::exchange(warps_[w].at_barrier, 0);
    device.order.barrier();
    return true;
  }

  void report_divergence(int waiting, int bypassed, int elsewhere) const {
    Finding finding{.kind = FaultKind::divergent_barrier,
                    .title = "divergent barrier",
                    .site = threads_[waiting].site,
                    .detail = device.who(waiting) + " waits for the whole block"};
    if (elsewhere >= 0) {
      finding.other_site = threads_[elsewhere].site;
      finding.other_detail = device.who(elsewhere) + " waits at another barrier, or by another path";
    } else {
      finding.other_detail = device.who(bypassed) + " branches around the barrier, to the end of the kernel";
    }
    device.findings.push_back(finding);
    device.halted = true;
  }

  std::array<Thread, max_threads> threads_;
  std::array<Warp, max_threads / 32> warps_;
  context::fcontext_t host_{};
  int count_{}, warp_count_{}, lane_bits_{};
  int warp_{};  ///< The one that is running.
  int yes_{};
  abi::Tally tally_{};
  std::uint64_t undefined_value_{};
};

Scheduler scheduler;

void Scheduler::start_thread(context::transfer_t from) {
  *static_cast<context::fcontext_t*>(from.data) = from.fctx;
  engine.kernel.run(engine.kernel.arguments);
  scheduler.warp_of(device.thread).live &= ~bit(scheduler.lane_of(device.thread));
  scheduler.switch_from(scheduler.threads_[device.thread].context);
  __builtin_unreachable();
}

void require_kernel() {
  if (!engine.running) throw std::logic_error("host code called a device function");
}

}  // namespace

void begin_threads(std::uint8_t undefined_byte) {
  device.abandon_thread = [] { scheduler.abandon_thread(); };
  scheduler.begin(undefined_byte);
}

void run_block() { scheduler.run_block(); }
std::optional<Finding> undefined_shuffle() { return scheduler.undefined; }
void yield_thread() { scheduler.yield(); }

abi::Tally abi::barrier(bool predicate) {
  require_kernel();
  return scheduler.barrier(predicate, __builtin_return_address(0));
}

std::uint64_t abi::warp_masked(WarpOp op, std::uint64_t mask, std::uint64_t value, int source) {
  require_kernel();
  return scheduler.warp_op(op, false, mask, value, source, __builtin_return_address(0));
}

std::uint64_t abi::warp_converged(WarpOp op, std::uint64_t value, int source) {
  require_kernel();
  return scheduler.warp_op(op, true, ~Lanes{0}, value, source, __builtin_return_address(0));
}

void abi::note_return() {
  if (engine.running) scheduler.note_return();
}

void abi::refuse(const char* what) {
  if (!engine.running) throw std::logic_error(std::string(what) + " cannot be simulated");
  device.declined = what;
  device.declined += " cannot be simulated";
  engine.halted_at = __builtin_return_address(0);
  device.halt();
}

void abi::trap(const char* why) {
  if (!engine.running) throw std::runtime_error(std::string("assertion failed: ") + why);
  engine.trapped = device.who(device.thread) + ": " + why;
  engine.halted_at = __builtin_return_address(0);
  device.halt();
}

}  // namespace crossref::sim
