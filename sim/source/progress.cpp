// Kernels are compiled with -fsanitize-coverage=trace-cmp, and the translator makes each loop count its
// turns.
#include "sim/source/progress.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "sim/source/engine_state.h"

namespace crossref::sim {
namespace {

constexpr unsigned turns_per_unit_of_work = 8;
/// A block is first watched after this much work, and again whenever it has done four times as much.
constexpr std::uint64_t first_watch = 8'000'000;
/// The block in which the budget ends is watched too, if it has done a fair part of the work.
constexpr std::uint64_t least_work_to_watch = 10'000;

// A watch has its own clock, which counts comparisons, accesses and turns of loops.
constexpr std::uint64_t least_patience = 1'000'000;
constexpr std::uint64_t most_patience = 32'000'000;
/// A hang is this long without progress, plus `stall_factor` times as long as there was some.
constexpr std::uint64_t least_stall = 2'000'000;
constexpr std::uint64_t stall_factor = 8;
constexpr std::uint64_t time_slice = 256;
/// Once one block has hung, later ones are judged this many times sooner, since there may be many of them.
constexpr std::uint64_t haste = 32;

std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const std::uint64_t x = (a ^ std::rotl(a, 29) ^ b) * 0x9e3779b97f4a7c15 + b;
  return (x ^ (x >> 32)) * 0xd6e8feb86659fd93;
}

std::uint64_t load(std::uintptr_t address, std::size_t bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, reinterpret_cast<const void*>(address), std::min(bytes, sizeof value));  // NOLINT
  return value;
}

/// `loop` is null if the block was not seen to turn in one.
[[noreturn]] void halt_over_budget(CallSite loop) {
  device.declined = "it is past the simulator's work budget";
  if (loop != nullptr) device.declined += ", in the loop at " + describe(source_line(loop));
  device.declined += raising_budget;
  device.too_large = true;
  device.halt();
}

struct Poll {
  std::size_t bytes{};
  std::uint64_t value{};
  bool varies{};
};

class Progress {
 public:
  void begin_launch() {
    hang_.reset();
    awaited_.clear();
  }

  void begin_block() {
    block_start_ = engine.work;
    next_watch_ = first_watch / (hang_ ? haste * 4 : 1);
    is_hung_ = had_last_watch_ = false;
    last_loop_ = nullptr;
    stop_watching();
  }

  void end_block(bool is_last) {
    engine.watching = false;
    if (!hang_ || (device.halted && !is_hung_)) return;
    const bool is_answered = std::ranges::any_of(
        awaited_, [](const auto& each) { return load(each.first, each.second.bytes) != each.second.value; });
    device.halted = is_answered || is_last || awaited_.empty();
    if (is_answered) {
      device.declined = "a block waits for a later one, and the simulator runs blocks in order";
    } else if (device.halted) {
      device.findings.push_back(*hang_);
    }
  }

  void attend() {
    if (engine.watching) return;
    const std::uint64_t done = engine.work - block_start_;
    if (engine.work <= engine.budget) {
      next_watch_ = 4 * done;
    } else if (std::exchange(had_last_watch_, true) ||
               done < std::max(engine.budget / 8, least_work_to_watch)) {
      halt_over_budget(last_loop_);
    }
    start_watching(std::clamp(done / 8, least_patience, most_patience));
  }

  void access(std::uintptr_t address, CallSite site) { tick(is_new(mix(place(site), address))); }

  void compare(std::uint64_t a, std::uint64_t b, double gap, CallSite site) {
    const std::uint64_t key = place(site);
    Gap& last = gaps_[key >> (64 - gap_bits)];
    // A gap too large for a double to count in is taken to shrink.
    const bool is_closer = last.key != key || gap < last.gap || (gap == last.gap && gap > 0x1p53);
    last = {key, gap};
    tick(is_new(mix(mix(key, a), b)) && is_closer);
  }

  void turn(CallSite site) {
    last_loop_ = site;
    if (is_stalled()) {
      if (turns_.empty()) witness_ = device.thread;
      if (device.thread == witness_) ++turns_[site];
    }
    tick(false);
  }

  void poll(std::uintptr_t address, std::size_t bytes) {
    if (!is_stalled()) return;
    const std::uint64_t value = load(address, bytes);
    Poll& known = polls_.try_emplace(address, Poll{bytes, value}).first->second;
    known.varies |= known.value != value;
  }

  bool should_yield() {
    if (now_ - last_yield_ < time_slice) return false;
    last_yield_ = now_;
    return true;
  }

 private:
  struct Gap {
    std::uint64_t key{};
    double gap{};
  };
  static constexpr int gap_bits = 16;

  static std::uint64_t place(CallSite site) {
    return mix(reinterpret_cast<std::uintptr_t>(site), device.thread);
  }

  /// If the block still makes progress after `patience` ticks, the watch ends and the block runs on.
  void start_watching(std::uint64_t patience) {
    engine.watching = true;
    engine.attention = 0;
    patience_ = patience;
    now_ = last_progress_ = last_yield_ = 0;
    seen_.assign(std::bit_ceil(patience) / 8, 0);
    gaps_.assign(std::size_t{1} << gap_bits, {});
    note_progress();
  }

  void stop_watching() {
    engine.watching = false;
    engine.attention = std::min(engine.budget, block_start_ + next_watch_);
  }

  /// Whether the hash has not been seen, according to a Bloom filter. It may miss one new hash in eight, but
  /// not the long series that would look like a stall.
  bool is_new(std::uint64_t hash) {
    std::uint64_t& word = seen_[(hash >> 32) & (seen_.size() - 1)];
    const std::uint64_t bit = std::uint64_t{1} << ((hash >> 26) & 63);
    return (std::exchange(word, word | bit) & bit) == 0;
  }

  void note_progress() {
    last_progress_ = now_;
    stall_ = stall_factor * now_ + least_stall / (hang_ ? haste : 1);
    turns_.clear();
    polls_.clear();
  }

  /// Whether a stall is in its second half, during which the block's loops and polls are recorded.
  [[nodiscard]] bool is_stalled() const { return now_ - last_progress_ > stall_ / 2; }

  void tick(bool is_progress) {
    ++now_;
    if (is_progress) {
      if (now_ > patience_) return stop_watching();
      note_progress();
    } else if (now_ - last_progress_ > stall_) {
      // Without a loop of the kernel's own, this is code whose comparisons may not be seen.
      if (turns_.empty()) return stop_watching();
      note_hang();
      device.halt();
    }
  }

  void note_hang() {
    is_hung_ = true;
    std::erase_if(polls_, [](const auto& each) { return each.second.varies; });
    const bool waits = !polls_.empty();
    awaited_.merge(polls_);
    if (hang_) return;
    // The loops inside the endless one turn at least as often as it does, and have later lines.
    const auto outermost = std::ranges::min_element(turns_, {}, [](const auto& each) {
      return std::pair(each.second - each.second / 64, source_line(each.first).line);
    });
    hang_ = {
        .kind = FaultKind::endless_loop,
        .title = "endless loop",
        .site = outermost->first,
        .detail = device.who(witness_) + (waits ? " waits for a value that no thread writes"
                                                : " keeps looping, and its exit condition comes no closer")};
  }

  std::uint64_t block_start_{}, next_watch_{};
  bool is_hung_{}, had_last_watch_{};
  CallSite last_loop_{};  ///< The last that turned during a watch of this block.

  std::uint64_t patience_{}, now_{}, last_progress_{}, stall_{}, last_yield_{};
  std::vector<std::uint64_t> seen_;
  std::vector<Gap> gaps_;  ///< The latest of each thread's comparisons.
  int witness_{};
  std::map<CallSite, std::uint64_t> turns_;  ///< Of the witness's loops.
  std::map<std::uintptr_t, Poll> polls_;

  std::optional<Finding> hang_;  ///< The launch's first.
  std::map<std::uintptr_t, Poll> awaited_;
};

Progress progress;
unsigned turns = 0;

template <class T>
[[gnu::noinline]] void compare(T a, T b, CallSite site) {
  if constexpr (std::is_floating_point_v<T>) {
    progress.compare(std::bit_cast<std::uint64_t>(double{a}), std::bit_cast<std::uint64_t>(double{b}),
                     std::abs(double{a} - b), site);
  } else {
    // The hook does not say whether they have a sign, so the gap is the shorter way round.
    progress.compare(a, b, static_cast<double>(std::min<T>(a - b, b - a)), site);
  }
}

[[gnu::noinline]] void attend_to_turn(CallSite site) {
  progress.attend();
  progress.turn(site);
}

}  // namespace

void begin_progress() {
  turns = 0;
  progress.begin_launch();
}

void begin_block_progress() { progress.begin_block(); }
void end_block_progress(bool is_last) { progress.end_block(is_last); }
void attend() { progress.attend(); }
void note_poll(std::uintptr_t address, std::size_t bytes) { progress.poll(address, bytes); }
bool should_yield() { return progress.should_yield(); }

void attend_to_access(std::uintptr_t address, CallSite site) {
  progress.attend();
  progress.access(address, site);
}

void abi::note_turn() {
  if (!engine.running) return;
  engine.work += ++turns % turns_per_unit_of_work == 0 ? 1 : 0;
  if (engine.work > engine.attention) [[unlikely]] {
    attend_to_turn(__builtin_return_address(0));
  }
}

// Kernels are linked to these names, since the sanitizers have the plain ones, and would take their calls.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define COMPARE_HOOK(name, Type)                                     \
  void __wrap___sanitizer_cov_trace_##name(Type a, Type b) {         \
    engine.note_comparison();                                        \
    if (engine.watching) compare(a, b, __builtin_return_address(0)); \
  }

extern "C" {

COMPARE_HOOK(cmp1, std::uint8_t)
COMPARE_HOOK(cmp2, std::uint16_t)
COMPARE_HOOK(cmp4, std::uint32_t)
COMPARE_HOOK(cmp8, std::uint64_t)
COMPARE_HOOK(const_cmp1, std::uint8_t)
COMPARE_HOOK(const_cmp2, std::uint16_t)
COMPARE_HOOK(const_cmp4, std::uint32_t)
COMPARE_HOOK(const_cmp8, std::uint64_t)
COMPARE_HOOK(cmpf, float)
COMPARE_HOOK(cmpd, double)

void __wrap___sanitizer_cov_trace_switch(std::uint64_t value, const void* /*cases*/) {
  engine.note_comparison();
  if (engine.watching) progress.access(value, __builtin_return_address(0));
}
}
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace crossref::sim
