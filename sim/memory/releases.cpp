#include "sim/memory/releases.h"

#include <algorithm>
#include <new>
#include <utility>

namespace crossref::sim {
namespace {

constexpr std::size_t most_releases = std::size_t{1} << 26;

enum class Covered : std::uint8_t { block, warp_writes, warp_reads, thread };

std::uint64_t covered_key(std::uint32_t block, Covered what, int index) {
  return std::uint64_t{block} << 32 | static_cast<unsigned>(what) << 16 | index;
}

}  // namespace

void Releases::begin_launch(int warp_size) {
  warp_size_ = warp_size;
  if (nodes_.size() > 1) searches_ = {};
  nodes_ = std::vector<Node>(1);
  snapshots_.assign(1, {});
}

std::uint32_t Releases::keep(std::shared_ptr<const Clocks> clocks, Time cluster) {
  if (!clocks) return 0;
  if (snapshots_.back().clocks != clocks) snapshots_.push_back({std::move(clocks), cluster});
  return snapshots_.size() - 1;
}

Release Releases::add(const Node& node) {
  if (nodes_.size() == most_releases) throw std::bad_alloc();
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

Releases::Search& Releases::search_from(Release root) {
  if (auto* known = std::ranges::find(searches_, root, &Search::root); known != searches_.end())
    return *known;
  Search& search = searches_[oldest_search_++ % searches_.size()];
  search = {.root = root};
  search.frontier.push(root);
  return search;
}

void Releases::take_next(Search& search) const {
  const Release next = search.frontier.top();
  while (!search.frontier.empty() && search.frontier.top() == next) search.frontier.pop();
  const Node& node = nodes_[next];
  for (const Release earlier : {node.one, node.other}) {
    if (earlier != 0) search.frontier.push(earlier);
  }
  if (node.thread < 0) return;
  if (node.snapshot != 0 && std::exchange(search.last_snapshot, node.snapshot) != node.snapshot)
    search.clocks[snapshots_[node.snapshot].cluster].merge(*snapshots_[node.snapshot].clocks);
  const auto cover = [&](Covered what, int index, Time until) {
    Time& known = search.covered[covered_key(node.block, what, index)];
    known = std::max(known, until);
  };
  cover(Covered::block, 0, node.barrier);
  cover(Covered::warp_writes, node.thread / warp_size_, node.warp_writes);
  cover(Covered::warp_reads, node.thread / warp_size_, std::max(node.warp_reads, node.warp_writes));
  cover(Covered::thread, node.thread, node.time);
}

bool Releases::covers(Release release, const Event& access) {
  if (nodes_[release].time <= access.time) return false;
  Search& search = search_from(release);
  const auto is_before = [&](Covered what, int index) {
    const auto found = search.covered.find(covered_key(access.block, what, index));
    return found != search.covered.end() && access.time < found->second;
  };
  const auto is_covered = [&] {
    if (const auto found = search.clocks.find(access.cluster);
        found != search.clocks.end() && access.is_in(found->second))
      return true;
    return access.thread >= 0 && (is_before(Covered::block, 0) || is_before(Covered::thread, access.thread) ||
                                  is_before(access.writes ? Covered::warp_writes : Covered::warp_reads,
                                            access.thread / warp_size_));
  };
  if (is_covered()) return true;
  // Nodes are numbered in order of time, and none covers an access that is later than itself.
  while (!search.frontier.empty() && nodes_[search.frontier.top()].time > access.time) {
    const Node& node = nodes_[search.frontier.top()];
    const bool may_cover = node.block == access.block || snapshots_[node.snapshot].cluster == access.cluster;
    take_next(search);
    if (may_cover && is_covered()) return true;
  }
  return false;
}

}  // namespace crossref::sim
