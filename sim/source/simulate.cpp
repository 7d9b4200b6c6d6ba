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

#include "sim/memory/memory_check.h"
#include "sim/source/access_hooks.h"
#include "sim/source/engine_state.h"
#include "sim/source/kernel_memory.h"
#include "sim/source/progress.h"
#include "sim/source/scheduler.h"

namespace crossref::sim {
namespace {

constexpr std::size_t faults_kept = 4;
constexpr std::size_t allocation_guard = 4096;
/// The clock ticks at most twice for each unit of work.
constexpr std::uint64_t most_work_per_launch = std::numeric_limits<Time>::max() / 4;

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

std::uint64_t product(const abi::Index& index) { return std::uint64_t{index.x} * index.y * index.z; }

/// The limits are those of sm_80 for warps of 32, and of gfx90a for warps of 64.
std::string why_illegal(const abi::LaunchShape& shape, std::size_t static_shared) {
  const bool amd = shape.warp_size == 64;
  const abi::Index &grid = shape.grid, &block = shape.block;
  if (std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) == 0) {
    return "no size may be 0: return before the launch when there is nothing to do";
  }
  if (std::max(block.x, block.y) > max_threads || block.z > max_threads || product(block) > max_threads) {
    return "a block may have 1024 threads";
  }
  if (!amd && block.z > 64) return "blockDim.z may be 64 at most";
  if (submitted.kernel.max_threads != 0 && product(block) > submitted.kernel.max_threads) {
    return "its __launch_bounds__ allow " + std::to_string(submitted.kernel.max_threads) + " threads";
  }
  if (grid.y > 65535 || grid.z > 65535) return "gridDim.y and gridDim.z may be 65535 at most";
  if (grid.x > std::numeric_limits<int>::max()) return "gridDim.x may be 2^31 - 1 at most";
  if (amd && (std::uint64_t{grid.x} * block.x) >> 32 != 0) return "gridDim.x * blockDim.x must be below 2^32";

  const auto too_much = [&](std::size_t limit, const std::string& hint) {
    return "it needs " + std::to_string(static_shared) + " bytes of static and " +
           std::to_string(shape.dynamic_shared) + " of dynamic shared memory, but may have " +
           std::to_string(limit) + hint;
  };
  const auto exceeds = [&](std::size_t limit) {
    return shape.dynamic_shared > limit || static_shared > limit - shape.dynamic_shared;
  };
  const std::size_t most = (amd ? 64 : 163) << 10, usual = amd ? most : 48 << 10;
  if (exceeds(most)) return too_much(most, "");
  if (!exceeds(usual)) return "";
  const auto allowed =
      dynamic_shared_allowed.find(_Unwind_FindEnclosingFunction(const_cast<void*>(submitted.caller)));
  if (static_shared <= usual && allowed != dynamic_shared_allowed.end() &&
      shape.dynamic_shared <= allowed->second) {
    return "";
  }
  return too_much(usual, " unless cudaFuncSetAttribute allows it more dynamic memory");
}

void add_fault(Fault fault) {
  std::vector<Fault>& faults = simulation->outcome.faults;
  const bool known = std::ranges::any_of(faults, [&](const Fault& f) {
    return f.kind == fault.kind && ((f.where == fault.where && f.other == fault.other) ||
                                    (f.where == fault.other && f.other == fault.where));
  });
  if (!known && (faults.size() < faults_kept || fault.kind == FaultKind::endless_loop))
    faults.push_back(std::move(fault));
}

void add_fault(const Finding& finding) {
  Fault fault{
      .kind = finding.kind, .where = source_line(finding.site), .other = source_line(finding.other_site)};
  fault.message =
      finding.title + " at " + describe(fault.where) + ", in " + engine.kernel.name + "\n" + finding.detail;
  if (!finding.other_detail.empty()) fault.message += "\n" + finding.other_detail;
  if (finding.other_site != nullptr) fault.message += " (" + describe(fault.other) + ")";
  add_fault(std::move(fault));
}

void require_legal(const abi::LaunchShape& shape, std::size_t static_shared) {
  const std::string why = why_illegal(shape, static_shared);
  if (why.empty()) return;
  const SourceLine where{shape.file, shape.line};
  add_fault({.kind = FaultKind::illegal_launch,
             .where = where,
             .message = "illegal launch at " + describe(where) + ", of " + submitted.kernel.name + "\ngrid " +
                        describe_index(shape.grid) + ", block " + describe_index(shape.block) + ": " + why});
  simulation->outcome.stopped = true;
  throw Stop{};
}

void run_grid(const std::vector<Buffer>& buffers, std::uint8_t undefined_byte, std::uint64_t budget) {
  if (device.order.now > std::numeric_limits<Time>::max() / 4) {
    checker.regions.drop_shadows();
    device.order = {};
  }
  const abi::LaunchShape& shape = engine.shape;
  device.grid = {shape.grid.x, shape.grid.y, shape.grid.z};
  device.block = {shape.block.x, shape.block.y, shape.block.z};
  device.findings.clear();
  device.halted = device.too_large = false;
  engine.halted_at = nullptr;
  device.declined.clear();
  engine.trapped.clear();
  engine.work = 0;
  engine.budget = std::min(budget, most_work_per_launch);
  device.order.begin_launch(static_cast<int>(product(shape.block)), shape.warp_size);
  begin_kernel_memory(buffers);
  begin_polls();
  begin_threads(undefined_byte);
  begin_progress();
  crossref_sim_position.grid_size = shape.grid;
  crossref_sim_position.block_size = shape.block;

  const std::uint64_t blocks = product(shape.grid);
  for (std::uint64_t block = 0; block < blocks && !device.halted; ++block) {
    // Give up as soon as the pace shows that the budget will not do.
    if (engine.work > engine.budget / 32 && block >= 8 && engine.work / block > engine.budget / blocks) {
      device.declined = "it is past the simulator's work budget";
      device.halted = device.too_large = true;
      break;
    }
    crossref_sim_position.block = coordinates(block, shape.grid);
    device.order.begin_block();
    begin_block_memory();
    begin_block_progress();
    run_block();
    end_block_progress(block + 1 == blocks);
  }
  end_memory();
}

/// Runs the launch again with other undefined values. Sound kernels often shuffle in a value and drop it.
bool undefined_value_matters(const std::vector<Buffer>& buffers, std::uint64_t budget) {
  const Contents first = checker.undo_log.written();
  for (const std::uint8_t huge : {0x7b, 0xfb}) {
    checker.undo_log.undo();
    run_grid(buffers, huge, budget);
    if (device.halted || checker.undo_log.written() != first) return true;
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

  for (const Finding& finding : device.findings) add_fault(finding);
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
      add_fault(*shuffle);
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
