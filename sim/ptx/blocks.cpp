#include "sim/ptx/blocks.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace crossref::sim::ptx {

ClusterMaker::ClusterMaker(Machine& machine)
    : machine_(machine),
      program_(machine.program),
      launch_(machine.launch),
      clusters_{launch_.grid.x / launch_.cluster.x, launch_.grid.y / launch_.cluster.y,
                launch_.grid.z / launch_.cluster.z} {
  std::ranges::copy_if(program_.presets, std::back_inserter(block_presets_),
                       [](const Preset& preset) { return preset.kind == Preset::Kind::block; });
  if (launch_.cluster.count() > 1 && !program_.shared.empty() &&
      program_.shared.back().address >= rank_stride - most_shared_variable_bytes)
    machine.halt(Ending::unsupported, program_.code[0], "it has too many shared variables for a cluster");
}

u64 ClusterMaker::value_of(const Preset& preset, const Block& block, const Warp& warp, int lane) const {
  const auto along = [&](const Dim3& index) {
    return preset.value == 0 ? index.x : preset.value == 1 ? index.y : index.z;
  };
  switch (preset.kind) {
    case Preset::Kind::constant:
      return preset.value;
    case Preset::Kind::thread:
      return along(launch_.block.at(warp.thread(lane)));
    case Preset::Kind::block:
      return along(launch_.grid.at(block.number));
    case Preset::Kind::block_size:
      return along(launch_.block);
    case Preset::Kind::grid_size:
      return along(launch_.grid);
    case Preset::Kind::block_in_cluster:
      return along(launch_.cluster.at(block.rank));
    case Preset::Kind::cluster_size:
      return along(launch_.cluster);
    case Preset::Kind::clusters:
      return along(clusters_);
    case Preset::Kind::rank:
      return block.rank;
    case Preset::Kind::ranks:
      return launch_.cluster.count();
    case Preset::Kind::lane:
      return lane;
    case Preset::Kind::warp:
      return warp.number;
    case Preset::Kind::dynamic_shared_bytes:
      return launch_.dynamic_shared;
    case Preset::Kind::grid_workspace:
      return static_cast<u32>(launch_.grid_workspace >> preset.value);
    case Preset::Kind::seed:
      return launch_.seed ^ launch_.seed >> 32;
    case Preset::Kind::parameter:
      break;
  }
  u64 value = 0;
  std::memcpy(&value, launch_.parameters.data() + preset.value, preset.bytes);
  return value;
}

void ClusterMaker::fill(const Preset& preset, const Block& block, const Warp& warp) const {
  const u64 first = value_of(preset, block, warp, 0);
  if (preset.target.is_wide) {
    std::fill_n(warp.values<u64>(preset.target.offset), warp_lanes, first);
  } else if (preset.kind == Preset::Kind::thread || preset.kind == Preset::Kind::lane) {
    for (int lane = 0; lane < warp_lanes; ++lane)
      warp.values<u32>(preset.target.offset)[lane] = value_of(preset, block, warp, lane);
  } else {
    std::fill_n(warp.values<u32>(preset.target.offset), warp_lanes, static_cast<u32>(first));
  }
}

void ClusterMaker::wipe(Block& block) const {
  std::ranges::fill(block.memory, unset_byte);
  for (const Warp& warp : block.warps) {
    std::memset(warp.registers, 0, program_.register_bytes);
    for (const Preset& preset : program_.presets) fill(preset, block, warp);
  }
}

void ClusterMaker::give_memory(Block& block) const {
  const std::size_t threads = launch_.block.count(), warps = (threads - 1) / warp_lanes + 1;
  const std::size_t register_bytes = warps * program_.register_bytes;
  const std::size_t memory_bytes = warps * warp_lanes * program_.local_bytes +
                                   launch_.kernel->static_shared_bytes + launch_.dynamic_shared;
  block.storage.resize((register_bytes + memory_bytes) / sizeof(Block::Line) + 1);
  auto* next = reinterpret_cast<std::byte*>(block.storage.data());
  const auto take = [&](std::size_t bytes) { return std::exchange(next, next + bytes); };
  block.memory = {next + register_bytes, memory_bytes};
  block.warps.resize(warps);
  for (std::size_t number = 0; number < warps; ++number) {
    Warp& warp = block.warps[number];
    warp.number = static_cast<int>(number);
    warp.present =
        every_lane >> (warp_lanes - std::min<std::size_t>(threads - number * warp_lanes, warp_lanes));
    warp.registers = take(program_.register_bytes);
  }
  wipe(block);
  for (Warp& warp : block.warps) warp.local = take(warp_lanes * std::size_t{program_.local_bytes});
  const auto add_shared = [&](u32 address, std::size_t size, const std::string& name) {
    const Area& own = block.shared.emplace_back(
        Area{make_region(Space::shared, shared_window + address, size, take(size), name)});
    if (launch_.cluster.count() == 1) return;
    block.remote.push_back({alias_of(own, address_in_block(own.begin, block.rank, most_cluster_blocks))});
    block.remote.back().name += " of the block of rank " + std::to_string(block.rank);
    block.remote.back().owner = &block;
  };
  add_shared(dynamic_shared_address, launch_.dynamic_shared, "dynamic shared memory");
  for (const SharedVariable& variable : program_.shared)
    add_shared(variable.address, variable.size, variable.name);
}

Cluster& ClusterMaker::new_cluster() {
  Cluster& cluster = machine_.clusters.emplace_back();
  for (u32 rank = 0; rank < launch_.cluster.count(); ++rank) {
    cluster.blocks.emplace_back().rank = rank;
    give_memory(cluster.blocks.back());
  }
  return cluster;
}

void ClusterMaker::start_block(Block& block) const {
  machine_.enter(block);
  machine_.checker.order.begin_block(block.order, block.number, static_cast<int>(block.rank));
  block.has_ended = false;
  block.state.clear();
  for (Area& area : block.shared) Shadows::forget(area);
  // Local memory keeps what the last block left, as on a device, but counts as unset.
  std::ranges::fill(block.memory.last(launch_.kernel->static_shared_bytes + launch_.dynamic_shared),
                    unset_byte);
  for (Warp& warp : block.warps) {
    for (const Preset& preset : block_presets_) fill(preset, block, warp);
    warp.live = warp.present;
    warp.last_turn = nullptr;
    warp.local_set = {};
    warp.state = {};
    warp.ready.assign(1, {0, warp.present});
    if (!program_.calls.empty()) warp.stacks = {};
  }
}

Cluster& ClusterMaker::start(Schedule::Start start) {
  const bool is_used = !spare_.empty();
  Cluster& cluster = is_used ? *spare_.back() : new_cluster();
  if (is_used) spare_.pop_back();
  if (cluster.state.phase != 0 || cluster.state.has_arrivals) cluster.state = {};
  const Dim3 place = clusters_.at(start.cluster), &size = launch_.cluster, &grid = launch_.grid;
  for (Block& block : cluster.blocks) {
    const Dim3 within = size.at(block.rank);
    block.number = ((place.z * size.z + within.z) * grid.y + place.y * size.y + within.y) * grid.x +
                   place.x * size.x + within.x;
    if (is_used && start.is_fresh) wipe(block);
    start_block(block);
  }
  return cluster;
}

}  // namespace crossref::sim::ptx
