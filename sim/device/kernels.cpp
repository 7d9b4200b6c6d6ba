#include "sim/device/kernels.h"

#include <cstdio>
#include <cstring>

#include "sim/device/architecture_choice.h"
#include "sim/device/host_lines.h"
#include "sim/device/long_launches.h"
#include "sim/device/report.h"
#include "sim/ptx/contents.h"
#include "sim/ptx/launch.h"

namespace crossref::sim::device {
namespace {

constexpr int hopper = 90;

std::string advice_for_target(int target) {
  const Architecture* needed = architecture_for(target);
  return needed != nullptr
             ? std::string("It needs --arch ") + needed->name + "."
             : "Blackwell and later cards cannot be simulated. Build it for sm_90 or an earlier one.";
}

[[noreturn]] void refuse_without_ptx(const std::string& what, Image& image) {
  refuse(what + ", which " + image.why_no_ptx(), image.advice_for_ptx());
  throw Failure{Error::no_kernel_image};
}

void require_legal_launch(const LaunchRequest& request, Function& function, int device) {
  const KernelTraits traits = traits_of(function);
  LaunchShape shape{.grid = request.grid,
                    .block = request.block,
                    .kernel_max_threads = traits.most_threads < max_threads ? traits.most_threads : 0,
                    .static_shared = traits.static_shared,
                    .dynamic_shared = request.dynamic_shared,
                    .dynamic_shared_allowed = function.dynamic_shared_allowed[device],
                    .most_shared = architecture().most_shared_bytes};
  const auto report_illegal = [&](const std::string& why) {
    report_here(FaultKind::illegal_launch, "kernel " + ptx::readable_name(function.name) +
                                               " cannot run with grid " + shape.grid.describe() +
                                               " and block " + shape.block.describe() + "\n" + why);
  };
  if (const std::string why = why_illegal(shape); !why.empty()) {
    report_illegal(why);
    const bool are_sizes_legal = why_illegal({.grid = request.grid, .block = request.block}).empty();
    throw Failure{are_sizes_legal || this_thread().in_driver ? Error::invalid_value
                                                             : Error::invalid_configuration};
  }
  if (traits.clusters.cluster_for(request.cluster).count() > 1) require_hopper("a launch with clusters");
  if (const std::string why = traits.clusters.why_illegal(request.grid, request.cluster); !why.empty()) {
    report_illegal(why);
    throw Failure{Error::invalid_cluster_size};
  }
  if (!request.is_cooperative) return;
  const std::uint64_t room = resident_blocks(function, request.block.count(), request.dynamic_shared);
  require(request.grid.count() <= room * architecture().multiprocessors, Error::cooperative_too_large);
}

std::vector<std::byte> pack_arguments(const LaunchRequest& request, const ptx::Kernel& kernel) {
  std::vector<std::byte> packed(kernel.parameter_bytes);
  if (request.arguments != nullptr) {
    for (std::size_t index = 0; index < kernel.parameters.size(); ++index) {
      require(request.arguments[index] != nullptr);
      std::memcpy(packed.data() + kernel.parameters[index].offset, request.arguments[index],
                  kernel.parameters[index].size);
    }
  } else if (!packed.empty()) {
    constexpr std::uint64_t buffer_key = 1, size_key = 2;
    const void* buffer = nullptr;
    std::size_t size = 0;
    for (void** pair = request.extra; pair != nullptr && pair[0] != nullptr; pair += 2) {
      if (address_of(pair[0]) == buffer_key) buffer = pair[1];
      if (address_of(pair[0]) == size_key) size = out(static_cast<const std::size_t*>(pair[1]));
    }
    require(buffer != nullptr && size >= kernel.parameters.back().offset + kernel.parameters.back().size);
    std::memcpy(packed.data(), buffer, std::min(size, packed.size()));
  }
  return packed;
}

Allocation* find_for_kernel(std::uint64_t address, int device) {
  Block* block = find_block(address);
  if (block == nullptr) return nullptr;
  const bool is_foreign = block->kind == MemoryKind::device && block->device != device;
  const std::string forbidden = is_foreign && !the<Process>().may_access_peer[device]
                                    ? "which is on device " + std::to_string(block->device)
                                    : "";
  // Another of the launch's threads may be reading it.
  if (block->forbidden != forbidden) block->forbidden = forbidden;
  return block;
}

void conclude(const ptx::Outcome& outcome, const Turn& turn, const char* name) {
  const std::string launched = "\nlaunched at " + describe(turn.queued_at);
  for (Fault fault : outcome.faults) {
    fault.message += launched;
    report(fault);
  }
  const bool is_endless = std::ranges::any_of(outcome.faults, never_ends);
  switch (outcome.ending) {
    case ptx::Ending::finished:
      return report(EventKind::launch, name);
    case ptx::Ending::illegal_launch:
      throw Failure{Error::invalid_value};
    case ptx::Ending::illegal_address:
      return fail_context(Error::illegal_address);
    case ptx::Ending::misaligned_address:
      return fail_context(Error::misaligned_address);
    case ptx::Ending::stopped:
      return fail_context(is_endless ? Error::launch_timeout : Error::launch_failure);
    case ptx::Ending::assertion:
    case ptx::Ending::trap:
      report(EventKind::launch, name);
      print_as_driver(outcome.message);
      return fail_context(outcome.ending == ptx::Ending::trap ? Error::launch_failure : Error::assertion);
    case ptx::Ending::unsupported:
    case ptx::Ending::too_large:
      report(outcome.ending == ptx::Ending::too_large ? EventKind::too_large : EventKind::refusal,
             "cannot simulate " + outcome.message + launched);
      throw Failure{Error::not_supported};
  }
}

/// The memory through which the blocks of a cooperative launch wait for each other.
std::shared_ptr<Block> make_grid_workspace(int device) {
  constexpr std::size_t bytes = 8;
  Block& block = allocate(bytes, MemoryKind::device, device, "the grid's barrier");
  std::memset(block.data, 0, bytes);
  block.set.add(0, bytes);
  return {&block, [](Block* used) { release(*used); }};
}

void report_imprecise(const ptx::Kernel& kernel) {
  // In the order of Kernel::Imprecise::Kind.
  constexpr EventKind kinds[] = {EventKind::tf32, EventKind::half_accumulator, EventKind::float8_accumulator,
                                 EventKind::fast_math};
  for (const auto& [kind, instruction, where] : kernel.imprecise)
    report(kinds[static_cast<std::size_t>(kind)], instruction + " " + describe(where));
}

void run_kernel(ptx::Launch launch, bool is_cooperative, const Turn& turn) {
  const std::shared_ptr<Block> workspace = is_cooperative ? make_grid_workspace(turn.device) : nullptr;
  if (workspace) launch.grid_workspace = workspace->address;
  launch.find = [&](std::uint64_t address) { return find_for_kernel(address, turn.device); };
  launch.print = [](const std::string& text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
  launch.launched_at = turn.queued_at;
  ptx::Overlap overlap{.find_unfinished = [&](const Allocation& allocation) {
    return unfinished_uses(turn, static_cast<const Block&>(allocation));
  }};
  launch.overlap = &overlap;
  launch.is_dependent = !turn.clock.unfinished.empty();
  Process& process = the<Process>();
  launch.budget =
      process.budget == 0 ? launch_budget() : process.budget - std::min(process.work, process.budget - 1);
  launch.threads = launch_threads();
  launch.progress = ProgressLines();
  ptx::Outcome outcome = [&] {
    report(EventKind::busy, "");
    const std::shared_ptr<void> at_end(nullptr, [](void*) { report(EventKind::idle, ""); });
    return ptx::run(launch);
  }();
  if (const std::optional<double> work = outcome.expected_work)
    outcome.message += " " + advise_budget(*work == 0 ? 0 : *work + static_cast<double>(process.work));
  if (process.budget != 0) process.work += outcome.work;
  for (Fault& fault : outcome.faults_in_scratch) fault.message += "\nlaunched at " + describe(turn.queued_at);
  for (ptx::Footprint& footprint : outcome.footprints) {
    auto& block = static_cast<Block&>(*footprint.allocation);
    // A launch that uses the same scratch memory again has read only what it wrote itself.
    for (const auto& [begin, end] : footprint.written.ranges(0, block.undefined.empty() ? 0 : block.size))
      block.undefined.remove(begin, end - begin);
    note_values_read(block, footprint.read);
    if (!footprint.undefined.empty()) {
      block.undefined.add(footprint.undefined);
      block.undefined_by = outcome.faults_in_scratch;
    }
    note_use(turn, block, UseKind::read, std::move(footprint.read), footprint.read_at);
    note_use(turn, block, UseKind::atomic, std::move(footprint.atomic), footprint.atomic_at);
    note_use(turn, block, UseKind::write, std::move(footprint.written), footprint.written_at);
    note_trigger(turn, block, overlap);
  }
  if (overlap.waits_before_trigger) turn.clock.unfinished.clear();
  report_imprecise(*launch.kernel);
  conclude(outcome, turn, launch.kernel->name.c_str());
}

}  // namespace

Image::~Image() {
  for (auto& modules : modules_) modules.clear();
  // Static destructors may still use the managed variables of a program that is ending.
  for (Block* block : variables_) {
    if (block->kind == MemoryKind::device) release(*block);
  }
}

const std::string& Image::why_no_ptx() {
  if (!ptx_) {
    ptx_ = extract_registered_ptx(wrapper_);
    name_ = file_of_code(wrapper_) + ".ptx";
  }
  if (!ptx_->texts.empty()) ptx_->why_none.clear();
  return ptx_->why_none;
}

std::string Image::advice_for_ptx() {
  if (!why_no_ptx().empty() && ptx_->later_target != 0) return advice_for_target(ptx_->later_target);
  return "Build it under `crossref simulate`, or give nvcc -gencode " + gencode_of(architecture()) + ".";
}

Block& Image::allocate_variable(const std::string& name, std::size_t size, int device) {
  const auto shared = managed.find(name);
  if (shared != managed.end() && *shared->second != nullptr) return *find_block(address_of(*shared->second));
  Block& block = allocate(std::max<std::size_t>(size, 1),
                          shared != managed.end() ? MemoryKind::managed : MemoryKind::device, device,
                          "'" + ptx::readable_name(name.c_str()) + "'");
  std::memset(block.data, 0, block.size);
  block.set.add(0, block.size);
  block.is_variable = true;
  variables_.push_back(&block);
  if (shared != managed.end()) *shared->second = pointer_to(block.address);
  return block;
}

void Image::load(int device) {
  if (!modules_[device].empty() || !why_no_ptx().empty()) return;
  // A module fills its variables, and the managed ones may be in use on the other device.
  std::vector<std::pair<Block*, std::vector<std::byte>>> in_use;
  for (Block* block : variables_) {
    if (block->kind == MemoryKind::managed)
      in_use.emplace_back(block, std::vector(block->data, block->data + block->size));
  }
  std::vector<std::unique_ptr<ptx::Module>> modules;
  try {
    for (const std::string& text : ptx_->texts) {
      modules.push_back(std::make_unique<ptx::Module>(
          text, name_,
          [this, device](const std::string& name, std::size_t size) -> Allocation& {
            return allocate_variable(name, size, device);
          },
          architecture()));
      const std::string target(modules.back()->target());
      if (architecture_number(target) <= architecture().number) continue;
      refuse("PTX for " + target, advice_for_target(architecture_number(target)));
      throw Failure{Error::invalid_ptx};
    }
  } catch (const ptx::SyntaxError& error) {
    refuse("PTX that cannot be read", error.what());
    throw Failure{Error::invalid_ptx};
  }
  for (const auto& [block, bytes] : in_use) std::ranges::copy(bytes, block->data);
  modules_[device] = std::move(modules);
}

const ptx::Kernel* Image::find_kernel(std::string_view name, int device) {
  load(device);
  for (const auto& module : modules_[device]) {
    if (const ptx::Kernel* kernel = module->find_kernel(name)) return kernel;
  }
  return nullptr;
}

Block* Image::find_variable(std::string_view name, int device) {
  if (!why_no_ptx().empty())
    refuse_without_ptx("the variable " + ptx::readable_name(std::string(name).c_str()), *this);
  load(device);
  for (const auto& module : modules_[device]) {
    if (Allocation* variable = module->find_variable(name)) return static_cast<Block*>(variable);
  }
  return nullptr;
}

void unload_image(void* handle) {
  for (const void* symbol : handles<Image>().at(handle)->symbols) {
    the<Registry>().functions.erase(symbol);
    the<Registry>().variables.erase(symbol);
  }
  handles<Image>().remove(handle);
}

Function& function_of(const void* handle) {
  const auto found = the<Registry>().functions.find(handle);
  require(found != the<Registry>().functions.end(),
          this_thread().in_driver ? Error::invalid_handle : Error::invalid_function);
  return found->second;
}

void* function_named(const std::shared_ptr<Image>& image, const char* name) {
  require(name != nullptr);
  require(!image->why_no_ptx().empty() || image->find_kernel(name, this_thread().device) != nullptr,
          Error::not_found);
  auto& [kept_name, handle] = *image->functions.try_emplace(name).first;
  handle = static_cast<void*>(&handle);
  if (the<Registry>().functions.try_emplace(handle, Function{image, kept_name.c_str()}).second)
    image->symbols.push_back(handle);
  return handle;
}

Block& variable_of(const void* symbol) {
  if (Block* managed = live_block(address_of(symbol)); managed != nullptr && managed->is_variable)
    return *managed;
  const auto found = the<Registry>().variables.find(symbol);
  require(found != the<Registry>().variables.end(), Error::invalid_symbol);
  Block* block = found->second.image->find_variable(found->second.name, this_thread().device);
  require(block != nullptr, Error::invalid_symbol);
  return *block;
}

KernelTraits traits_of(Function& function) {
  const ptx::Kernel* kernel = function.image->find_kernel(function.name, this_thread().device);
  ClusterRules clusters = function.clusters[this_thread().device];
  if (kernel == nullptr) return {.clusters = clusters};
  if (kernel->cluster.x != 0) clusters.required = kernel->cluster;
  clusters.most_blocks = kernel->most_cluster_blocks;
  clusters.must_be_set = kernel->needs_cluster;
  return {kernel->static_shared_bytes, kernel->max_threads, clusters};
}

int resident_blocks(Function& function, std::uint64_t threads, std::size_t dynamic_shared) {
  constexpr std::size_t warp = 32;
  const Architecture& card = architecture();
  require(threads > 0);
  const KernelTraits traits = traits_of(function);
  if (threads > traits.most_threads || dynamic_shared > card.most_shared_bytes) return 0;
  const std::size_t shared = traits.static_shared + dynamic_shared + reserved_shared_bytes;
  return static_cast<int>(std::min<std::size_t>(
      {card.most_resident_blocks, card.most_resident_threads / warp / ((threads + warp - 1) / warp),
       (card.most_shared_bytes + reserved_shared_bytes) / shared}));
}

void require_hopper(const std::string& what) {
  if (architecture().number >= hopper) return;
  refuse(what + " on " + architecture().name, advice_for_target(hopper));
  throw Failure{Error::not_supported};
}

Operation launching(const LaunchRequest& request, int device) {
  Function& function = function_of(request.function);
  require_legal_launch(request, function, device);
  const std::string name = "kernel " + ptx::readable_name(function.name);
  if (!function.image->why_no_ptx().empty()) {
    // The kernel of torch.cuda._sleep only takes time.
    const bool only_sleeps = name == "kernel at::cuda::(anonymous namespace)::spin_kernel";
    if (the<Process>().drops_launches || only_sleeps) return {NodeType::kernel, name};
    refuse_without_ptx(name, *function.image);
  }
  const ptx::Kernel* kernel = function.image->find_kernel(function.name, device);
  require(kernel != nullptr, Error::invalid_function);
  if (kernel->counts_clusters) {
    refuse(name + ", whose __block_size__ makes its grid count clusters");
    throw Failure{Error::not_supported};
  }
  const ptx::Launch launch{.kernel = kernel,
                           .grid = request.grid,
                           .block = request.block,
                           .cluster = traits_of(function).clusters.cluster_for(request.cluster),
                           .dynamic_shared = request.dynamic_shared,
                           .dynamic_shared_allowed = function.dynamic_shared_allowed[device]};
  return {NodeType::kernel, name,
          [launch, is_cooperative = request.is_cooperative, image = function.image,
           arguments = pack_arguments(request, *kernel)](const Turn& turn) {
            ptx::Launch whole = launch;
            whole.parameters = arguments;
            run_kernel(std::move(whole), is_cooperative, turn);
          },
          this_thread().line, request.is_dependent && architecture().number >= hopper};
}

void submit_launch(const LaunchRequest& request, Stream& stream) {
  require(this_thread().in_driver || stream.device == this_thread().device, Error::invalid_handle);
  submit(stream, launching(request, stream.device));
  Process& process = the<Process>();
  if (!process.blocks_launches || stream.capture) return;
  synchronize(stream);
  process.sticky_is_known = process.sticky != Error::none;
  require(process.sticky == Error::none, process.sticky);
}

}  // namespace crossref::sim::device
