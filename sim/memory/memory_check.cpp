#include "sim/memory/memory_check.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "sim/memory/access_findings.h"

namespace crossref::sim {
namespace {

/// A cell of the release plane holds this in place of a stamp.
struct Released {
  Time time;
  Release release;
};

}  // namespace

bool MemoryChecker::begin_launch(const LaunchShape& shape) {
  const bool restarts = order.now > std::numeric_limits<Time>::max() / 4;
  if (restarts) order = {};
  shadows_.reset(restarts);
  grid = shape.grid;
  block = shape.block;
  order.begin_launch(static_cast<int>(block.count()), shape.warp_size);
  findings.clear();
  undo_log.clear();
  is_unsettled_ = clusters_share_data = false;
  last_ordered_ = {};
  unless_peeking_.clear();
  unless_steering_.clear();
  return restarts;
}

void MemoryChecker::end_launch() {
  for (const auto& [site, race] : unless_peeking_) {
    if (!sites[site].peeks) report(race);
  }
  for (const auto& [site, race] : unless_steering_) {
    if (!sites[site].peeks && !sites[site].steers) report(race);
  }
}

ShadowPage& MemoryChecker::prepare(const Touch& touch, std::size_t offset, bool writes) {
  ShadowPage& page = shadows_.page(touch.region, offset, std::countr_zero(touch.offset | touch.bytes | 16U));
  if (writes && touch.region.space == Space::statics) {
    // The rest of the page is the host's, and may be read-only.
    undo_log.save(touch.region.data + touch.offset, touch.bytes);
  } else if (writes && !page.is_saved) {
    undo_log.save(touch.region.data + offset / shadow_page_bytes * shadow_page_bytes, page.bytes);
    page.is_saved = true;
  }
  return page;
}

void MemoryChecker::write_after_others(const Touch& touch, ShadowPage& page, std::size_t cell, Stamp now,
                                       Time since) {
  compare_with(touch, page, poll_planes, cell, now, since);
  compare_with(touch, page, update_planes, cell, now, since);
  Stamp& first = page.planes[first_plane][cell];
  if (first.time >= since && conflict(touch, page, cell, now, first)) {
    now.repeats = first.writes;
    // This write may leave the value as it is, and the next one not.
    if (!first.writes) remember(page, read_planes, cell, first, since);
    page.has_plain_reads |= !first.writes;
  }
  first = now;
}

void MemoryChecker::require_proxy_fence(const Touch& touch) {
  each_cell<false>(touch, [&](const ShadowPage& page, std::size_t cell, Stamp now, Time since) {
    // NVIDIA's own kernels give wgmma the results of cp.async with no such fence.
    const Stamp write = page.planes[first_plane][cell];
    if (write.time < since || !write.writes || write.channel() != Channel::none ||
        order.is_before_proxy_fence(write, now.thread))
      return;
    const Site &mine = sites[now.site], &theirs = sites[write.site];
    if (wants(FaultKind::async, mine.address, theirs.address) && order.after(write, now.thread, false))
      findings.push_back(proxy_finding(*this, {&touch.region, touch.offset, now, write}, mine, theirs));
  });
}

bool MemoryChecker::is_set(const Touch& touch) {
  bool found = false;
  each_cell<false>(touch, [&](const ShadowPage& page, std::size_t cell, Stamp, Time since) {
    for (const Stamp* plane : {page.planes[first_plane], page.planes[update_planes]})
      found |= plane != nullptr && plane[cell].time >= since && plane[cell].writes;
  });
  return found;
}

bool MemoryChecker::strong(const Touch& touch, const StrongAccess& access) {
  const bool was_set = touch.region.space != Space::shared || is_set(touch);
  // An update that changes nothing, such as a failed attempt to take a lock, is only a read.
  const bool writes = access.writes && (!access.reads || access.before != access.after || !was_set);
  // The access is checked after its own acquire, and stamped with the time before its own release.
  const Time time = order.now;
  if (order.can_synchronise(access)) {
    Stamp& cell = [&]() -> Stamp& {
      ShadowPage& page = prepare(touch, touch.offset, false);
      return shadows_.plane(page, release_plane)[touch.offset % shadow_page_bytes >> page.shift];
    }();
    const auto before = std::bit_cast<Released>(cell);
    const Time since = touch.region.space == Space::shared ? order.block_start : order.launch_start;
    const Release after = order.synchronise(touch.thread, access, before.time >= since ? before.release : 0);
    cell = std::bit_cast<Stamp>(Released{order.now, after});
  }
  const auto check = [&](ShadowPage& page, std::size_t cell, Stamp now, Time since) {
    now.time = time;
    const Stamp first = page.planes[first_plane][cell];
    if (first.time >= since && (writes || first.writes)) conflict(touch, page, cell, now, first);
    compare_with(touch, page, update_planes, cell, now, since);
    if (writes) {
      compare_with(touch, page, read_planes, cell, now, since);
      compare_with(touch, page, poll_planes, cell, now, since);
    }
    page.has_strong = true;
    remember(page, writes ? update_planes : poll_planes, cell, now, since);
  };
  writes ? each_cell<true>(touch, check) : each_cell<false>(touch, check);
  ++order.now;
  return was_set;
}

// A thread that has read a flag or drawn a ticket comes after the strong writes to that same place, with no
// fence. So it may reset the flag, or read it again with a plain load.
bool MemoryChecker::has_observed(const ShadowPage& page, std::size_t cell, const Stamp& write, int thread) {
  for (int plane = poll_planes; plane < release_plane; ++plane) {
    if (page.planes[plane] == nullptr) continue;
    const Stamp& look = page.planes[plane][cell];
    if (look.time >= write.time && sites[look.site].steers && order.after(look, thread, true)) return true;
  }
  return false;
}

// In NVIDIA's idiom for a reduction, each block writes its part, fences and draws a ticket, and the last one
// reads all parts with no fence of its own. PTX's model asks for that fence, which drops stale lines from the
// cache. But no line can be stale unless it was read before the ticket was drawn.
bool MemoryChecker::is_last_in_line(const Touch& touch, const ShadowPage& page, std::size_t cell) const {
  constexpr std::size_t cache_line_bytes = 128;
  const Time ticket = order.ticket_of(touch.thread);
  if (ticket == 0 || touch.region.space == Space::shared) return ticket != 0;
  const std::size_t cells = cache_line_bytes >> page.shift, first = cell / cells * cells;
  for (int plane = first_plane; plane < poll_planes; ++plane) {
    for (std::size_t i = first;
         page.planes[plane] != nullptr && i < first + cells && i << page.shift < page.bytes; ++i) {
      const Stamp& stamp = page.planes[plane][i];
      if (stamp.time >= order.launch_start && stamp.time < ticket && (!stamp.writes || stamp.was_read))
        return false;
    }
  }
  return true;
}

bool MemoryChecker::judge_conflict(const Touch& touch, const ShadowPage& page, std::size_t cell, Stamp now,
                                   Stamp before) {
  const Site &mine = sites[now.site], &theirs = sites[before.site];
  const bool is_strong = mine.scope != Scope::none, was_strong = theirs.scope != Scope::none;
  const bool are_atomic =
      is_strong && was_strong &&
      (std::min(mine.scope, theirs.scope) == Scope::device || order.is_own_block(before.time));
  if (are_atomic && !mine.is_volatile && !theirs.is_volatile) return true;
  clusters_share_data |= before.time < order.block_start;
  // A strong load cannot hit a stale line of the cache, so reading the flag is enough to order it.
  if (order.after(before, now.thread, is_strong || was_strong || mine.skips_cache)) {
    last_ordered_ = pair_of(now, before);
    return false;
  }
  if (was_strong && before.writes && (are_atomic || !is_strong) &&
      has_observed(page, cell, before, now.thread))
    return false;
  // Each thread of a warp may write one value to one place, and then read it.
  if (before.repeats && before.channel() == Channel::none && !now.writes &&
      order.in_own_warp(before, now.thread))
    return false;

  const bool lacks_acquire = !is_strong && order.after(before, now.thread, true);
  if (lacks_acquire && is_last_in_line(touch, page, cell)) return false;
  const bool was_awaited = before.channel() != Channel::none && order.is_own_block(before.time) &&
                           order.after(before, before.thread, false);
  Race race{&touch.region, touch.offset, now, before, lacks_acquire, was_awaited};
  if (const Stamp& first = page.planes[first_plane][cell]; touch.region.space == Space::shared &&
                                                           kind_of(race) == FaultKind::async &&
                                                           !before.writes && !first.writes)
    race = {
        .region = &touch.region, .offset = touch.offset, .now = before, .before = now, .is_early_read = true};
  // Code from before Volta used volatile shared memory in place of __syncwarp, which is a race on later GPUs.
  const bool relies_on_lockstep = touch.region.space == Space::shared && mine.is_volatile &&
                                  theirs.is_volatile && order.in_own_warp(before, now.thread);
  const std::uint16_t reader = now.writes ? before.site : now.site;
  if (are_atomic && !relies_on_lockstep && (!now.writes || !before.writes)) {
    // A volatile read is sound if it polls a flag. Otherwise it reads data, which may be old or new.
    if (sites[reader].is_volatile) unless_steering_.try_emplace(reader, race);
  } else if (are_atomic && mine.updates) {
    unless_steering_.try_emplace(now.site, race);
  } else if (now.writes && !mine.updates) {
    if (!std::exchange(is_unsettled_, true)) {
      unsettled_.clear();
      overwritten_place_ = touch.region.data + touch.offset;
      overwritten_.assign(overwritten_place_, overwritten_place_ + touch.bytes);
    }
    constexpr std::size_t most_unsettled = 64;
    if (unsettled_.size() < most_unsettled) unsettled_.push_back(race);
  } else if (is_strong != was_strong && (!now.writes || !before.writes) &&
             sites[reader].scope == Scope::none) {
    unless_peeking_.try_emplace(reader, race);
  } else {
    report(race);
  }
  return true;
}

void MemoryChecker::judge_write() {
  is_unsettled_ = false;
  if (std::equal(overwritten_.begin(), overwritten_.end(), overwritten_place_)) return;
  for (const Race& race : unsettled_) report(race);
}

void MemoryChecker::report(const Race& race) {
  if (takes_race && takes_race(race)) return;
  const Site &now = sites[race.now.site], &before = sites[race.before.site];
  if (!wants(kind_of(race), now.address, before.address)) return;
  // A copy that nobody waits for also collides with the next one into its stage, which is the same fault.
  if (race.now.writes && race.before.writes && race.before.channel() != Channel::none &&
      std::ranges::any_of(findings, [&](const Finding& known) {
        return known.other_site == before.address ||
               (known.site == before.address && now.address == before.address);
      }))
    return;
  // The earlier read found the memory unset only because it won the race, so the race is the real fault.
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.kind == FaultKind::unset_shared && finding.site == before.address;
  });
  findings.push_back(race_finding(*this, race, now, before));
}

}  // namespace crossref::sim
