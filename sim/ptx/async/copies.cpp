#include "sim/ptx/async/copies.h"

#include <algorithm>
#include <cstring>

#include "sim/ptx/async/bulk_copies.h"
#include "sim/ptx/async/mbarriers.h"
#include "sim/ptx/async/spans.h"
#include "sim/ptx/opcodes/updates.h"

namespace crossref::sim::ptx {
namespace {

/// The load of a cp.async that reads only `b` bytes, and fills the rest with zeros.
void load_some_bytes(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const MemoryAccess& access = machine.program.accesses[instruction.mode];
  const u32* sizes = warp.values<u32>(instruction.b);
  Mask whole = 0;
  u32 differences = 0;
#pragma omp simd reduction(| : differences)
  for (int lane = 0; lane < warp_lanes; ++lane) differences |= sizes[lane] ^ access.bytes();
  if (differences == 0) return run_load(machine, warp, instruction, lanes);
  each_lane(lanes, [&](int lane) { whole |= static_cast<Mask>(sizes[lane] == access.bytes()) << lane; });
  if (whole != 0) run_load(machine, warp, instruction, whole);
  each_lane(lanes & ~whole, [&](int lane) {
    if (sizes[lane] > access.bytes()) {
      machine.halt(Ending::stopped,
                   {.kind = FaultKind::async,
                    .title = "wrong byte count",
                    .site = &instruction,
                    .detail = machine.who(warp, lane) + " reads " + std::to_string(sizes[lane]) +
                              " bytes for a copy of " + std::to_string(access.bytes())});
    }
    std::array<u32, 4> words{};
    if (sizes[lane] != 0) {
      const u64 address = warp.values<u64>(instruction.a)[lane] + access.offset;
      SpanAccess source(machine, warp, lane, access.site);
      source.require(address, sizes[lane], access.bytes(), false);
      source.read(address, std::as_writable_bytes(std::span(words)).first(sizes[lane]));
    }
    for (u32 i = 0; i < access.elements; ++i) warp.values<u32>(access.values[i])[lane] = words[i];
  });
}

/// The operands of a hint for the caches, at the end.
std::size_t operands_before_policy(Decoder& d) {
  const bool has_policy = d.take("L2::cache_hint");
  d.take_prefixed("L2::");
  if (has_policy) d.operand(d.operand_count() - 1);
  return d.operand_count() - (has_policy ? 1 : 0);
}

void decode_small_copy(Decoder& d) {
  require(d.take_one_of({"ca", "cg"}) >= 0 && d.take_one_of({"shared", "shared::cta"}) >= 0 &&
          d.take("global"));
  const u64 bytes = d.operand(2).value;
  require(d.operand(2).kind == Operand::Kind::integer && (bytes == 4 || bytes == 8 || bytes == 16));
  Register size;
  if (operands_before_policy(d) > 3) {
    size = d.is_predicate(d.operand(3))
               ? d.apply([](u32 ignores, Mode all) { return ignores != 0 ? 0 : all.value; },
                         d.source(3, pred), {}, {}, bytes)
               : d.source(3, b32);
  }
  MemoryAccess access{.element_bytes = 4, .elements = static_cast<u32>(bytes / 4)};
  for (u32 i = 0; i < access.elements; ++i) access.values[i] = d.scratch(false).offset;
  const auto emit = [&](const Decoder::Address& address, Effect effect) {
    require(address.base.is_wide || address.space == StateSpace::shared);
    d.emit_access(effect, address, access, {.channel = Channel::copy}, size);
  };
  emit(d.address(d.operand(1), StateSpace::global), size.offset != 0 ? load_some_bytes : run_load);
  emit(d.address(d.operand(0), StateSpace::shared), run_store);
}

/// `mode` is the Channel that the groups' wait ends.
std::vector<Commit>& commits_of(Warp& warp, const Instruction& instruction) {
  return static_cast<Channel>(instruction.mode) == Channel::copy ? warp.state.copies : warp.state.bulk_copies;
}

void commit_copies(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  commits_of(warp, instruction).push_back({++machine.checker.order.now, lanes});
}

/// Each lane waits for all its groups but the last `a`.
void wait_for_copies(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  std::vector<Commit>& commits = commits_of(warp, instruction);
  Ordering& order = machine.checker.order;
  const u32 kept = warp.values<u32>(instruction.a)[0];
  const auto channel = static_cast<Channel>(instruction.mode);
  std::array<u32, warp_lanes> newer{};
  Mask settled = 0;
  for (auto commit = commits.rbegin(); commit != commits.rend(); ++commit) {
    Mask last = 0;
    each_lane(commit->lanes & lanes & ~settled,
              [&](int lane) { last |= static_cast<Mask>(newer[lane]++ == kept) << lane; });
    settled |= last;
    if (last != 0) order.finish(warp.number, last, channel, commit->time);
    if (last != 0 && channel == Channel::bulk_write)
      order.finish(warp.number, last, Channel::bulk_read, commit->time);
    // After a wait for their reads alone, the lanes may still wait for the writes.
    if (channel == Channel::bulk_read && settled == lanes) return;
    if (channel != Channel::bulk_read) commit->lanes &= ~settled;
  }
  std::erase_if(commits, [](const Commit& commit) { return commit.lanes == 0; });
}

/// Returns false unless it is commit_group, wait_group or wait_all.
bool decode_copy_group(Decoder& d, Channel channel) {
  const int which = d.take_one_of({"commit_group", "wait_group", "wait_all"});
  const auto mode = static_cast<u32>(channel);
  if (which == 0 || which == 2)
    d.emit({.kind = Instruction::Kind::effect, .mode = mode, .effect = commit_copies});
  if (which >= 1)
    d.emit({.kind = Instruction::Kind::effect,
            .a = which == 1 ? d.source(0, b32).offset : 0,
            .mode = mode,
            .effect = wait_for_copies});
  return which >= 0;
}

void emit_bulk_copy(Decoder& d, BulkCopy copy, StateSpace from, StateSpace to) {
  const bool is_counted = copy.mbarrier != 0;
  copy.read_site =
      d.add_access({.space = from}, {.channel = is_counted ? Channel::transaction : Channel::bulk_read});
  copy.write_site =
      d.add_access({.space = to}, {.scope = copy.reduction ? Scope::device : Scope::none,
                                   .channel = is_counted ? Channel::transaction : Channel::bulk_write,
                                   .updates = copy.reduction.has_value()});
  copy.map_site = d.add_access({}, {});
  copy.mbarrier_site = d.add_access({.space = StateSpace::shared}, {});
  d.emit({.kind = Instruction::Kind::effect, .mode = d.add_detail(std::move(copy)), .effect = run_bulk_copy});
}

/// The first of the state spaces that are left.
StateSpace take_copy_space(Decoder& d) {
  for (const std::string_view word : d.modifiers()) {
    if (word != "global" && !word.starts_with("shared")) continue;
    d.take(word);
    return word == "global" ? StateSpace::global : StateSpace::shared;
  }
  throw Unsupported();
}

void decode_bulk_copy(Decoder& d, bool reduces) {
  if (d.take("prefetch")) {
    d.take_prefixed("");
    return void(d.operand(d.operand_count() - 1));
  }
  if (d.take_prefixed("cta_group") || d.take_prefixed("tile::") || d.take_prefixed("im2col::") ||
      d.take("cp_mask"))
    throw Unsupported("it is for Blackwell");
  BulkCopy copy;
  const StateSpace to = take_copy_space(d), from = take_copy_space(d);
  const bool is_store = to == StateSpace::global, has_map = d.take("tensor");
  require(d.take(is_store ? "bulk_group" : "mbarrier::complete_tx::bytes") &&
          (!is_store || from == StateSpace::shared));
  const auto address = [&](std::size_t index, StateSpace space) {
    Operand place = d.operand(index);
    if (!has_map || space == StateSpace::shared) return d.generic_address(place, space).offset;
    const int rank = 1 + d.take_one_of({"1d", "2d", "3d", "4d", "5d"});
    require(place.items.size() == 2 && rank > 0);
    for (const Operand& coordinate : d.elements(place.items[1]))
      copy.coordinates.push_back(d.source(coordinate, s32).offset);
    require(std::cmp_equal(copy.coordinates.size(), rank));
    place.items.pop_back();
    d.take("tile");
    return d.generic_address(place, StateSpace::generic).offset;
  };
  copy.target = address(0, to);
  copy.source = address(1, from);
  require(has_map != copy.coordinates.empty());
  std::size_t next = 2;
  if (!has_map) copy.size = d.source(next++, b32).offset;
  if (!is_store) copy.mbarrier = d.generic_address(d.operand(next++), StateSpace::shared).offset;
  copy.is_im2col = d.take(is_store ? "im2col_no_offs" : "im2col");
  if (copy.is_im2col && !is_store) {
    for (const Operand& offset : d.elements(d.operand(next++)))
      copy.offsets.push_back(d.source(offset, b16).offset);
    require(copy.offsets.size() + 2 == copy.coordinates.size());
  }
  if (d.take("multicast::cluster")) copy.blocks = d.source(next++, b16).offset;
  require(operands_before_policy(d) == next);
  if (reduces) {
    d.take("noftz");
    copy.reduction = take_reduction(d);
    if (!has_map) copy.type = d.take_type();
  }
  emit_bulk_copy(d, std::move(copy), from, to);
}

}  // namespace

void decode_copy(Decoder& d) {
  const bool reduces = d.take("reduce");
  require(d.take("async"));
  if (d.take("bulk")) {
    d.require_architecture(90);
    if (!decode_copy_group(d, d.take("read") ? Channel::bulk_read : Channel::bulk_write))
      decode_bulk_copy(d, reduces);
  } else if (d.take("mbarrier")) {
    require(d.take("arrive"));
    decode_copy_arrival(d);
  } else if (!decode_copy_group(d, Channel::copy)) {
    decode_small_copy(d);
  }
}

void decode_async_store(Decoder& d) {
  d.require_architecture(90);
  if (!d.take("mbarrier::complete_tx::bytes")) throw Unsupported("it is for Blackwell");
  for (const char* word : {"weak", "relaxed", "cluster"}) d.take(word);
  const StateSpace space = d.take("shared::cluster") ? StateSpace::shared : StateSpace::generic;
  BulkCopy copy{.target = d.generic_address(d.operand(0), space).offset,
                .mbarrier = d.generic_address(d.operand(2), space).offset,
                .type = d.take_type()};
  if (d.opcode() == "red") copy.reduction = take_reduction(d);
  for (const Operand& value : d.elements(d.operand(1)))
    copy.values.push_back(d.source(value, copy.type).offset);
  const std::size_t bytes = copy.values.size() * copy.type.bits / 8;
  require(copy.values.size() == 1U << (1 + d.take_one_of({"v2", "v4"})) && copy.type.bits >= 32 &&
          bytes <= 16);
  copy.size = d.constant(bytes).offset;
  emit_bulk_copy(d, std::move(copy), StateSpace::shared, StateSpace::shared);
}

}  // namespace crossref::sim::ptx
