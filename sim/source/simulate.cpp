#include "sim/source/simulate.h"

#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>

#include "sim/source/access_hooks.h"
#include "sim/source/engine_state.h"
#include "sim/source/kernel_memory.h"
#include "sim/source/progress.h"
#include "sim/source/scheduler.h"

namespace crossref::sim {
namespace {

constexpr std::size_t allocation_guard = 4096;
/// The clock ticks at most six times for each unit of work.
constexpr std::uint64_t most_work_per_launch = std::numeric_limits<Time>::max() / 8;

/// Ends the host code. It is no std::exception, so that a handler for those does not swallow it.
struct Stop {};

struct Simulation {
  const Options& options;
  Outcome outcome;
};

Simulation* simulation = nullptr;

struct Submitted {
  abi::Kernel kernel{};
  CallSite caller{};
  std::vector<std::byte> storage;
} submitted;

std::map<const void*, std::size_t> dynamic_shared_allowed;
std::map<const void*, std::size_t> device_allocations;

LaunchShape shape_of(const abi::LaunchShape& shape, std::size_t static_shared) {
  const auto allowed =
      dynamic_shared_allowed.find(_Unwind_FindEnclosingFunction(const_cast<void*>(submitted.caller)));
  return {.grid = {shape.grid.x, shape.grid.y, shape.grid.z},
          .block = {shape.block.x, shape.block.y, shape.block.z},
          .warp_size = shape.warp_size,
          .kernel_max_threads = submitted.kernel.max_threads,
          .static_shared = static_shared,
          .dynamic_shared = shape.dynamic_shared,
          .dynamic_shared_allowed = allowed == dynamic_shared_allowed.end() ? 0 : allowed->second};
}

void add_finding(const Finding& finding) {
  add_fault(simulation->outcome.faults, finding, engine.kernel.name, source_line);
}

void require_legal(const abi::LaunchShape& given, std::size_t static_shared) {
  const LaunchShape shape = shape_of(given, static_shared);
  const std::string why = why_illegal(shape);
  if (why.empty()) return;
  simulation->outcome.faults.push_back(
      illegal_launch(shape, why, submitted.kernel.name, {given.file, given.line}));
  simulation->outcome.stopped = true;
  throw Stop{};
}

void run_grid(const std::vector<Buffer>& buffers, std::uint8_t undefined_byte, std::uint64_t budget) {
  const abi::LaunchShape& shape = engine.shape;
  if (device.begin_launch(shape_of(shape, 0))) device.running_block = {};
  device.halted = device.too_large = false;
  engine.halted_at = nullptr;
  device.declined.clear();
  engine.trapped.clear();
  engine.work = 0;
  engine.budget = std::min(budget, most_work_per_launch);
  begin_kernel_memory(buffers);
  begin_accesses();
  begin_threads(undefined_byte);
  begin_progress();
  crossref_sim_position.grid_size = shape.grid;
  crossref_sim_position.block_size = shape.block;

  const std::uint64_t blocks = device.grid.count();
  for (std::uint64_t block = 0; block < blocks && !device.halted; ++block) {
    // Give up as soon as the pace shows that the budget will not do.
    if (engine.work > engine.budget / 32 && block >= 8 && engine.work / block > engine.budget / blocks) {
      device.declined = std::string("it is past the simulator's work budget") + raising_budget;
      device.halted = device.too_large = true;
      break;
    }
    const Dim3 index = device.grid.at(block);
    crossref_sim_position.block = {index.x, index.y, index.z};
    device.order.begin_block(device.running_block, block);
    begin_block_memory();
    begin_block_progress();
    run_block();
    end_block_progress(block + 1 == blocks);
  }
  if (!device.halted) device.end_launch();
}

/// Runs the launch again with other undefined values. Sound kernels often shuffle in a value and drop it.
bool undefined_value_matters(const std::vector<Buffer>& buffers, std::uint64_t budget) {
  const Contents first = device.undo_log.written();
  for (const std::uint8_t huge : {0x7b, 0xfb}) {
    device.undo_log.undo();
    run_grid(buffers, huge, budget);
    if (device.halted || device.undo_log.written() != first) return true;
  }
  return false;
}

/// Whether another library defines the hooks that kernels call and comes first, so that no access would be
/// checked.
bool hooks_are_taken() {
  Dl_info first{}, own{};
  return dladdr(dlsym(RTLD_DEFAULT, "__tsan_read4"), &first) != 0 && dladdr(&submitted, &own) != 0 &&
         first.dli_fbase != own.dli_fbase;
}

}  // namespace

void abi::submit(const Kernel& kernel) {
  if (engine.running) refuse("a launch from device code");
  constexpr std::size_t alignment = 128;
  submitted.storage.resize(kernel.arguments_size + alignment);
  void* copy = submitted.storage.data();
  std::size_t room = submitted.storage.size();
  std::memcpy(std::align(alignment, kernel.arguments_size, copy, room), kernel.arguments,
              kernel.arguments_size);
  submitted.kernel = kernel;
  submitted.kernel.arguments = copy;
  submitted.caller = __builtin_return_address(0);
}

void abi::launch(const LaunchShape& shape) {
  if (simulation == nullptr) {
    throw std::runtime_error("this kernel was built for the simulator, and runs only on the backend sim" +
                             std::to_string(shape.warp_size));
  }
  Outcome& outcome = simulation->outcome;
  if (static const bool taken = hooks_are_taken(); taken) {
    outcome.declined = "the simulator cannot check kernels in a process that runs under ThreadSanitizer";
    outcome.unsupported = true;
  }
  if (outcome.stopped || !outcome.declined.empty()) throw Stop{};
  if (submitted.kernel.run == nullptr)
    throw std::logic_error("the function that was launched is not __global__");
  require_legal(shape, 0);
  engine.kernel = submitted.kernel;
  engine.shape = shape;

  const Options& options = simulation->options;
  std::vector<Buffer> buffers = options.allocations ? options.allocations() : std::vector<Buffer>{};
  for (const auto& [begin, size] : device_allocations)
    buffers.push_back({begin, size, "memory from cudaMalloc"});
  const std::uint64_t budget = options.budget - std::min(options.budget, outcome.work);
  run_grid(buffers, 0xff, budget);
  outcome.work += engine.work;
  require_legal(shape, static_shared_bytes());
  submitted.kernel.run = nullptr;

  for (const Finding& finding : device.findings) add_finding(finding);
  const std::string place =
      engine.halted_at == nullptr ? "" : " at " + describe(source_line(engine.halted_at));
  if (!engine.trapped.empty()) {
    throw std::runtime_error("device-side assertion failed" + place + ", " + engine.trapped);
  }
  if (!device.declined.empty()) {
    outcome.declined = std::string("kernel ") + engine.kernel.name + place + ": " + device.declined;
    outcome.unsupported = engine.halted_at != nullptr;
    outcome.too_large = device.too_large;
    throw Stop{};
  }
  if (const std::optional<Finding> shuffle = undefined_shuffle(); shuffle && device.findings.empty()) {
    if (undefined_value_matters(buffers, budget)) {
      add_finding(*shuffle);
      device.halted = true;
    }
  }
  if (device.halted) {
    outcome.stopped = true;
    throw Stop{};
  }
  ++outcome.launches;
}

void abi::allow_dynamic_shared(const void* kernel, int bytes) {
  dynamic_shared_allowed[kernel] = std::max(bytes, 0);
}

void* abi::allocate(std::size_t bytes) {
  auto* block = static_cast<std::byte*>(::operator new(bytes + 2 * allocation_guard, std::align_val_t{256}));
  std::memset(block + allocation_guard, 0xff, bytes);
  device_allocations[block + allocation_guard] = bytes;
  return block + allocation_guard;
}

void abi::release(void* memory) {
  if (device_allocations.erase(memory) == 0) return;
  ::operator delete(static_cast<std::byte*>(memory) - allocation_guard, std::align_val_t{256});
}

Outcome simulate(const Options& options, const std::function<void()>& host) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  Simulation current{.options = options};
  simulation = &current;
  try {
    host();
  } catch (...) {
    const bool ours = current.outcome.stopped || !current.outcome.declined.empty();
    if (!ours) current.outcome.error = std::current_exception();
  }
  simulation = nullptr;
  return std::move(current.outcome);
}

}  // namespace crossref::sim
