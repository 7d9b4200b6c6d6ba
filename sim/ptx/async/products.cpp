#include "sim/ptx/async/products.h"

#include <algorithm>

#include "sim/ptx/async/spans.h"
#include "sim/ptx/async/tensor_map.h"

namespace crossref::sim::ptx {
namespace {

constexpr u32 narrow_register_bytes = warp_lanes * sizeof(u32);

RegisterUse& use_of(Warp& warp, u32 offset) { return warp.state.uses[offset / narrow_register_bytes]; }
bool is_in_flight(const Warp& warp, const RegisterUse& use) {
  return use.product != nullptr && use.time > warp.state.products_finished;
}

void report_use(Machine& machine, const Warp& warp, const Instruction& instruction, Mask lanes,
                const RegisterUse& use, const char* verb) {
  if (!machine.checker.wants(FaultKind::async, &instruction, use.product)) return;
  // An epilogue has a hundred such instructions on one line.
  if (std::ranges::count(machine.checker.findings, use.product, &Finding::other_site) > 0) return;
  const char* what = use.is_written ? "an accumulator" : "a register of A";
  machine.checker.findings.push_back(
      {.kind = FaultKind::async,
       .title = std::string(use.is_written ? "accumulator" : "operand") + " touched while in flight",
       .site = &instruction,
       .other_site = use.product,
       .detail = machine.who(warp, std::countr_zero(lanes)) + " " + verb + " " + what,
       .other_detail =
           "its warp has started a wgmma that uses it, and no wgmma.wait_group that covers it comes before"});
}

/// For `max_num_imprecise_acc`, Triton adds up a `tl.dot`'s partial sums with no wait, and ptxas inserts one.
bool is_promotion(const Machine& machine, const Instruction& instruction, const RegisterUse& use) {
  return machine.program.is_from_triton && instruction.statement->opcode == "add" &&
         machine.contents.same_source(*instruction.statement,
                                      *static_cast<const Instruction*>(use.product)->statement);
}

// A compiler may move a register's computation across the fence, and ptxas then adds one. It cannot have done
// so if no fence follows the wait before that computation.
void require_product_fence(Machine& machine, const Warp& warp, const Instruction& product,
                           const RegisterUse& use) {
  std::vector<Finding>& findings = machine.checker.findings;
  if (use.unfenced_write == nullptr || use.time < warp.state.product_fence ||
      std::ranges::count(findings, &product, &Finding::site) > 0 ||
      !machine.checker.wants(FaultKind::async, &product, use.unfenced_write))
    return;
  findings.push_back(
      {.kind = FaultKind::async,
       .title = "missing wgmma.fence",
       .site = &product,
       .other_site = use.unfenced_write,
       .detail = machine.who(warp, 0) + " starts a wgmma",
       .other_detail =
           "it has written one of that wgmma's registers, and no wgmma.fence lies between the two"});
}

/// `mode` is an index into Program::register_lists, which has the accumulators as written and A's fragments
/// as read.
void start_product(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto halt = [&](const char* title, const char* why) {
    machine.halt(Ending::stopped, {.kind = FaultKind::async,
                                   .title = title,
                                   .site = &instruction,
                                   .detail = machine.who(warp, 0) + " starts a wgmma, but " + why});
  };
  const std::size_t last_warp = warp.number | (warpgroup_warps - 1);
  if (lanes != every_lane || last_warp >= machine.block->warps.size())
    halt("incomplete warpgroup", "its warpgroup has fewer than 128 threads");
  if (warp.state.product_fence == 0) halt("missing wgmma.fence", "its warp has run no wgmma.fence");
  warp.state.uses.resize(machine.program.register_bytes / narrow_register_bytes);
  const RegisterList& registers = machine.program.register_lists[instruction.mode];
  const Time now = warp.state.last_product = ++machine.checker.order.now;
  for (const u32 fragment : registers.read) {
    RegisterUse& use = use_of(warp, fragment);
    if (use.is_written && is_in_flight(warp, use))
      report_use(machine, warp, instruction, lanes, use, "gives wgmma as A");
    require_product_fence(machine, warp, instruction, use);
    use = {now, false, &instruction};
  }
  for (const u32 accumulator : registers.written) {
    require_product_fence(machine, warp, instruction, use_of(warp, accumulator));
    use_of(warp, accumulator) = {now, true, &instruction, true};
  }
}

void commit_products(Machine& machine, Warp& warp, const Instruction& /*instruction*/, Mask /*lanes*/) {
  Ordering& order = machine.checker.order;
  Signal& group =
      machine.block->state.product_groups[warp.number / warpgroup_warps][++warp.state.products_committed];
  order.send(group, warp.number, warp.present);
  order.finish_with(group, warp.number, warp.present, Channel::product);
  warp.state.product_commits.push_back(order.now);
}

void converge(Decoder& d) {
  d.emit({.kind = Instruction::Kind::collective,
          .c = d.constant(every_lane).offset,
          .mode = static_cast<u32>(Collective::sync)});
}

}  // namespace

bool decode_product_order(Decoder& d) {
  d.require_architecture(90);
  const int which = d.take_one_of({"fence", "commit_group", "wait_group"});
  if (which < 0) return false;
  require(d.take("sync") && d.take("aligned"));
  converge(d);
  if (which == 2) {
    d.emit({.kind = Instruction::Kind::barrier,
            .a = d.source(0, b32).offset,
            .mode = static_cast<u32>(Barrier::products)});
  } else {
    const Effect fence = [](Machine& machine, Warp& warp, const Instruction&, Mask) {
      warp.state.product_fence = ++machine.checker.order.now;
      warp.state.has_waited_since_fence = false;
    };
    d.emit({.kind = Instruction::Kind::effect, .effect = which == 0 ? fence : commit_products});
  }
  return true;
}

std::uint16_t begin_product(Decoder& d, std::span<const Register> accumulators,
                            std::span<const Register> fragments) {
  RegisterList registers;
  std::ranges::transform(accumulators, std::back_inserter(registers.written), &Register::offset);
  std::ranges::transform(fragments, std::back_inserter(registers.read), &Register::offset);
  converge(d);
  d.emit({.kind = Instruction::Kind::effect,
          .mode = d.hold_registers(std::move(registers)),
          .effect = start_product});
  return d.add_access({.space = StateSpace::shared}, {.channel = Channel::product});
}

void read_operand(Machine& machine, Warp& warp, std::uint16_t site, std::span<const u32> addresses,
                  std::byte* out) {
  SpanAccess access(machine, warp, 0, site);
  std::array<u64, SpanAccess::most_chunks> generic;
  for (std::size_t done = 0; done < addresses.size(); done += generic.size()) {
    const std::size_t count = std::min(generic.size(), addresses.size() - done);
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) generic[i] = shared_window + addresses[done + i];
    access.read_chunks({generic.data(), count}, out + done * chunk_bytes);
  }
}

// A product belongs to the whole warpgroup, so one thread may release a stage for all four warps.
bool pass_product_wait(Machine& machine, Warp& warp, const Instruction& wait) {
  WarpState& state = warp.state;
  const u32 kept = warp.values<u32>(wait.a)[0];
  if (state.product_commits.size() <= kept) return true;
  const u32 last = state.products_committed - kept;
  const auto group = std::span(machine.block->warps).subspan(warp.number - warp.number % warpgroup_warps);
  const auto peers = group.first(std::min<std::size_t>(group.size(), warpgroup_warps));
  if (std::ranges::any_of(peers, [&](const Warp& peer) { return peer.state.products_committed < last; }))
    return false;
  auto& groups = machine.block->state.product_groups[warp.number / warpgroup_warps];
  machine.checker.order.receive(groups[last], warp.number, warp.present);
  const auto first_kept = state.product_commits.end() - kept;
  state.products_finished = first_kept[-1];
  state.product_commits.erase(state.product_commits.begin(), first_kept);
  state.products_awaited = last;
  state.has_waited_since_fence = true;
  u32 oldest = last;
  for (const Warp& peer : peers) oldest = std::min(oldest, peer.state.products_awaited);
  groups.erase(groups.begin(), groups.upper_bound(oldest));
  return true;
}

// Compilers put moves between the products of a loop, and ptxas removes them. So a move is no access, and its
// target stands for its source. But no such move discards a result, as clearing an accumulator does.
void check_registers(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  const RegisterList& registers = machine.program.register_lists[instruction.watch];
  RegisterUse moved;
  for (const u32 source : registers.read) {
    RegisterUse& use = use_of(warp, source);
    if (use.unfenced_write != nullptr && moved.product == nullptr) moved = use;
    if (!use.is_written || !is_in_flight(warp, use)) continue;
    if (!registers.is_move && !is_promotion(machine, instruction, use))
      report_use(machine, warp, instruction, lanes, use, "reads");
    use.is_only_holder &= !registers.is_move;
    moved = use;
  }
  for (const u32 target : registers.written) {
    RegisterUse& use = use_of(warp, target);
    const bool discards = use.is_only_holder && moved.product == nullptr;
    if ((!registers.is_move || discards) && is_in_flight(warp, use))
      report_use(machine, warp, instruction, lanes, use, "writes");
    use = registers.is_move
              ? moved
              : RegisterUse{.time = machine.checker.order.now,
                            .unfenced_write = warp.state.has_waited_since_fence ? &instruction : nullptr};
  }
}

}  // namespace crossref::sim::ptx
