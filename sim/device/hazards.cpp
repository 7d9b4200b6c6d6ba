#include "sim/device/hazards.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "sim/device/host_lines.h"
#include "sim/device/python.h"
#include "sim/device/report.h"

namespace crossref::sim::device {
namespace {

constexpr std::size_t most_pending_uses = 64, most_guarded_runs = 16;

struct Guards {
  std::set<std::uint64_t> blocks;  ///< The addresses of those with protected pages.
  int host_turns{};
  struct sigaction displaced{};
};

const char* verb(UseKind kind) {
  return kind == UseKind::read ? "reads" : kind == UseKind::write ? "writes" : "atomically updates";
}

std::string byte_of(const Block& block, std::uint64_t address) {
  return "byte " + std::to_string(static_cast<std::int64_t>(address - block.address)) + " of " + block.name;
}

std::string describe_use(const PendingUse& use) {
  return use.by + " " + verb(use.kind) + " it at " + describe(use.where) +
         (use.where == use.queued_at ? "" : ", queued at " + describe(use.queued_at));
}

/// A system call fails on a protected page and raises no signal. So a page that is only partly in use, whose
/// rest a sound program may be reading a file into, is protected only if there is no whole page to protect.
std::vector<std::pair<std::size_t, std::size_t>> pages_to_guard(const Block& block, const ByteSet& bytes) {
  std::vector<std::pair<std::size_t, std::size_t>> whole, partial;
  const std::size_t page = page_size();
  const auto down = [&](std::size_t offset) { return offset / page * page; };
  const auto up = [&](std::size_t offset) { return down(offset + page - 1); };
  for (const auto& [begin, end] : bytes.ranges(0, block.size)) {
    const std::size_t last = end == block.size ? up(end) : down(end);
    if (up(begin) < last) {
      whole.emplace_back(up(begin), last);
      if (whole.size() == most_guarded_runs) break;
    } else if (!partial.empty() && down(begin) <= partial.back().second) {
      partial.back().second = up(end);
    } else if (partial.size() < most_guarded_runs) {
      partial.emplace_back(down(begin), up(end));
    }
  }
  return whole.empty() ? partial : whole;
}

void forget_finished(Block& block) {
  std::erase_if(block.pending, [](const PendingUse& use) { return host_clock().has(use.moment); });
}

void protect(const Block& block) {
  mprotect(pointer_to(block.address), block.size, PROT_READ | PROT_WRITE);
  if (the<Guards>().host_turns > 0) return;
  for (const UseKind kind : {UseKind::read, UseKind::write}) {
    for (const PendingUse& use : block.pending) {
      if (use.kind != kind) continue;
      for (const auto& [begin, end] : use.guarded)
        mprotect(pointer_to(block.address + begin), end - begin,
                 kind == UseKind::read ? PROT_READ : PROT_NONE);
    }
  }
}

void refresh_guards(bool even_if_unchanged) {
  std::erase_if(the<Guards>().blocks, [&](std::uint64_t address) {
    Block* block = live_block(address);
    if (block == nullptr) return true;
    const std::size_t before = block->pending.size();
    forget_finished(*block);
    if (even_if_unchanged || block->pending.size() != before) protect(*block);
    return block->pending.empty();
  });
}

/// Where the processor does not say, it counts as a read.
bool is_write_fault([[maybe_unused]] const void* context) {
#ifdef __x86_64__
  return (static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
#else
  return false;
#endif
}

/// Reports the access if it is a fault. Returns whether the program can go on.
bool judge_host_access(std::uint64_t address, bool is_write) {
  // OpenMP's threads meet the page together, and the one that runs Python knows the line.
  if (is_python_running() && !is_python_thread()) usleep(50'000);
  const SourceLine line = caller_line();
  const Lock lock;
  Block* block = find_block(address);
  if (block == nullptr) return false;
  const std::string access =
      " at " + describe(line) + ": the host " + (is_write ? "writes " : "reads ") + byte_of(*block, address);
  const auto fatal = [&](FaultKind kind, const std::string& why) {
    report({.kind = kind, .where = line, .message = kind_name(kind) + access + why});
    return false;
  };
  if (!block->is_mapped()) return fatal(FaultKind::wrong_side, ", which is device memory");
  if (!block->is_live()) return fatal(FaultKind::use_after_free, ", which was freed at " + block->freed_at);
  const std::size_t offset = address - block->address, page = offset / page_size() * page_size();
  if (page >= block->size)
    return fatal(FaultKind::out_of_bounds, ", which has " + std::to_string(block->size) + " bytes");

  for (const PendingUse& use : block->pending) {
    if (use.guarded.empty() || (use.kind == UseKind::read && !is_write) || !use.bytes.contains(offset, 1))
      continue;
    report({.kind = FaultKind::stream_race,
            .where = line,
            .other = use.where,
            .message = "stream race" + access + " before a synchronize\n" + describe_use(use)});
    for (PendingUse& each : block->pending) each.guarded.clear();
    protect(*block);
    return true;
  }
  return mprotect(pointer_to(block->address + page), page_size(), PROT_READ | PROT_WRITE) == 0;
}

void on_segmentation_fault(int signal, siginfo_t* details, void* context) {
  const int error = errno;
  const std::uint64_t address = address_of(details->si_addr);
  const bool is_ours = details->si_code > 0 && is_reserved(address);
  if (!is_ours || !judge_host_access(address, is_write_fault(context))) {
    // The access is made again, and meets the handler that this one displaced. That may hand it back.
    const struct sigaction displaced = std::exchange(the<Guards>().displaced, {});
    sigaction(signal, &displaced, nullptr);
    if (details->si_code <= 0) raise(signal);
  }
  errno = error;
}

}  // namespace

void note_use(const Turn& turn, Block& block, UseKind kind, ByteSet bytes, const SourceLine& where,
              bool is_partial) {
  if (bytes.empty() || !block.is_live()) return;
  PendingUse use{turn.moment, kind,          std::move(bytes), where.line != 0 ? where : turn.queued_at,
                 turn.by,     turn.queued_at};
  use.is_partial = is_partial;
  forget_finished(block);
  std::erase_if(block.pending, [&](const PendingUse& earlier) {
    // Whatever would race with an earlier access that this one covers will race with this one.
    if (turn.clock.has(earlier.moment))
      return (kind == UseKind::write || kind == earlier.kind) && (!is_partial || earlier.is_partial) &&
             !earlier.bytes.first_outside(use.bytes);
    if (kind == earlier.kind && kind != UseKind::write) return false;
    if (is_partial && (earlier.is_partial || use.bytes.first_outside(earlier.bytes))) return false;
    if (earlier.is_partial && earlier.bytes.first_outside(use.bytes)) return false;
    const std::optional<std::size_t> common = use.bytes.first_common(earlier.bytes);
    if (!common) return false;
    report({.kind = FaultKind::stream_race,
            .where = use.where,
            .other = earlier.where,
            .message = "stream race at " + describe(use.where) + " and " + describe(earlier.where) +
                       ": nothing orders two uses of " + byte_of(block, block.address + *common) + "\n" +
                       describe_use(earlier) + "\n" + describe_use(use)});
    return false;
  });
  if (block.pending.size() >= most_pending_uses) block.pending.erase(block.pending.begin());
  // The host may poll what a kernel updates atomically.
  if (block.is_mapped() && kind != UseKind::atomic) use.guarded = pages_to_guard(block, use.bytes);
  block.pending.push_back(std::move(use));
  if (!block.is_mapped()) return;
  watch_host_accesses();
  the<Guards>().blocks.insert(block.address);
  protect(block);
}

void note_values_read(Block& block, const ByteSet& bytes) {
  if (block.undefined.empty()) return;
  for (const auto& [begin, end] : block.set.ranges(0, block.size)) block.undefined.remove(begin, end - begin);
  if (bytes.first_common(block.undefined)) {
    for (const Fault& fault : block.undefined_by) report(fault);
    block.undefined = {};
  }
  if (block.undefined.empty()) block.undefined_by.clear();
}

std::vector<ptx::UnfinishedUse> unfinished_uses(const Turn& turn, const Block& block) {
  std::vector<ptx::UnfinishedUse> uses;
  for (const PendingUse& use : block.pending) {
    // A kernel without a trigger has finished its reads, but its writes need not be visible yet.
    const bool writes = use.kind != UseKind::read;
    if (use.is_partial || (!writes && !use.late) ||
        std::ranges::count(turn.clock.unfinished, use.moment.tick, &Moment::tick) == 0)
      continue;
    uses.push_back(
        {use.late ? &*use.late : &use.bytes, writes, use.kind == UseKind::atomic, describe_use(use)});
  }
  return uses;
}

void note_trigger(const Turn& turn, Block& block, ptx::Overlap& overlap) {
  ptx::LateUse& late = overlap.late[&block];
  for (PendingUse& use : block.pending) {
    if (use.moment.tick != turn.moment.tick) continue;
    if (use.kind == UseKind::read) {
      use.late = std::move(late.read);
    } else if (overlap.fences_before_trigger) {
      use.late = std::move(use.kind == UseKind::write ? late.written : late.atomic);
    }
  }
}

Block* checked_block(const std::string& by, std::uint64_t address, std::size_t bytes) {
  Block* block = find_block(address);
  if (block != nullptr && block->is_live() && block->holds(address, bytes)) return block;
  const std::string use = by + " uses " + std::to_string(bytes) + " bytes from ";
  if (block == nullptr) {
    report_here(FaultKind::wrong_side, use + "an address that is not device memory");
  } else if (!block->is_live() && block->holds(address)) {
    report_here(FaultKind::use_after_free,
                use + byte_of(*block, address) + ", which was freed at " + block->freed_at);
  } else {
    report_here(FaultKind::out_of_bounds,
                use + byte_of(*block, address) + ", which has " + std::to_string(block->size) + " bytes");
  }
  return nullptr;
}

void host_waits_for(const Clock& clock) {
  host_clock().join(clock);
  refresh_guards(false);
}

void watch_host_accesses() {
  struct sigaction ours{}, present{};
  sigaction(SIGSEGV, nullptr, &present);
  if (present.sa_sigaction == on_segmentation_fault) return;
  ours.sa_sigaction = on_segmentation_fault;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &ours, &the<Guards>().displaced);
}

HostTurn::HostTurn() {
  ++the<Guards>().host_turns;
  refresh_guards(true);
}

HostTurn::~HostTurn() {
  --the<Guards>().host_turns;
  refresh_guards(true);
}

}  // namespace crossref::sim::device
