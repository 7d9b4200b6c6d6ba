// Loading code, asking about kernels, and launching them. A module and a library are the same thing here, and
// so are a function and a kernel.
#include <cstdio>
#include <cstring>
#include <span>

#include "sim/device/api/exports.h"
#include "sim/device/host_lines.h"
#include "sim/device/kernels.h"
#include "sim/device/report.h"

namespace crossref::sim::device {
namespace {

/// What `<<<...>>>` has given, until the kernel's stub takes it.
struct Configuration {
  Dim3 grid{}, block{};
  std::size_t dynamic_shared{};
  void* stream{};
  SourceLine line;
};

struct Configurations {
  std::vector<Configuration> pushed;
  SourceLine popped_line;  ///< The stub's own line would be that of the kernel.
};

Configurations& configurations() {
  thread_local auto* const own = new Configurations();
  return *own;
}

struct LaunchAttribute {
  int id, padding;
  unsigned value[16];
};

/// cudaLaunchConfig_t and CUlaunchConfig differ in the type of one member.
template <class Size>
struct LaunchConfig {
  Dim3 grid, block;
  Size dynamic_shared;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// The registers that a kernel would need are unknown, so every block that is legal fits.
constexpr int assumed_registers = 32;

int launch_on(void* stream, const LaunchRequest& request) {
  const SourceLine line = std::exchange(configurations().popped_line, {});
  return traced_at(line.line != 0 ? line : caller_line(), [&] { submit_launch(request, stream_of(stream)); });
}

template <class Size>
LaunchRequest request_of(const LaunchConfig<Size>* config, const void* function) {
  constexpr int cooperative = 2, cluster = 4, dependent = 6, programmatic_event = 7, completion_event = 12;
  LaunchRequest request{function, out(config).grid, config->block, config->dynamic_shared};
  for (const LaunchAttribute& attribute : std::span(config->attributes, config->attribute_count)) {
    if (attribute.id == cooperative) request.is_cooperative = attribute.value[0] != 0;
    if (attribute.id == dependent) request.is_dependent = attribute.value[0] != 0;
    if (attribute.id == cluster)
      request.cluster = {attribute.value[0], attribute.value[1], attribute.value[2]};
    if (attribute.id == programmatic_event || attribute.id == completion_event) {
      refuse("a launch that records an event");
      throw Failure{Error::not_supported};
    }
  }
  return request;
}

template <class Size>
int launch_configured(const LaunchConfig<Size>* config, const void* function, void** arguments,
                      void** extra) {
  return traced([=] {
    LaunchRequest request = request_of(config, function);
    request.arguments = arguments;
    request.extra = extra;
    submit_launch(request, stream_of(config->stream));
  });
}

template <class Size>
int count_active_clusters(int* clusters, const void* handle, const LaunchConfig<Size>* config) {
  return traced([=] {
    require_hopper("a question about clusters");
    const LaunchRequest request = request_of(config, handle);
    Function& function = function_of(handle);
    const ClusterRules rules = traits_of(function).clusters;
    const Dim3 cluster = rules.cluster_for(request.cluster);
    require(rules.why_illegal(cluster, request.cluster).empty(), Error::invalid_cluster_size);
    out(clusters) = resident_clusters(
        cluster.count(), resident_blocks(function, request.block.count(), request.dynamic_shared));
  });
}

template <class Size>
int find_largest_cluster(int* blocks, const void* handle, const LaunchConfig<Size>* config) {
  return traced([=] {
    require_hopper("a question about clusters");
    Function& function = function_of(handle);
    const ClusterRules rules = traits_of(function).clusters;
    const bool fits = resident_blocks(function, out(config).block.count(), config->dynamic_shared) > 0;
    const std::uint64_t required = rules.required.count();
    out(blocks) = fits ? static_cast<int>(required != 0 ? required : rules.largest()) : 0;
  });
}

int driver_launch(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                  unsigned bz, unsigned shared, void* stream, void** arguments, void** extra) {
  return launch_on(stream, {function, {gx, gy, gz}, {bx, by, bz}, shared, arguments, extra});
}

int driver_launch_cooperative(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                              unsigned bz, unsigned shared, void* stream, void** arguments) {
  return launch_on(stream, {function, {gx, gy, gz}, {bx, by, bz}, shared, arguments, nullptr, true});
}

constexpr int dynamic_shared_attribute = 8, cluster_x_attribute = 11, large_cluster_attribute = 14;

/// By the driver's numbers.
int attribute_of_function(Function& function, int attribute) {
  const KernelTraits traits = traits_of(function);
  const std::size_t allowed = function.dynamic_shared_allowed[this_thread().device];
  switch (attribute) {
    case 0:
      return static_cast<int>(traits.most_threads);
    case 1:
      return static_cast<int>(traits.static_shared);
    case 4:
      return assumed_registers;
    case 5:  // The architectures of its PTX and of its machine code.
    case 6:
      return architecture().number;
    case dynamic_shared_attribute:
      return static_cast<int>(allowed != 0 ? allowed : usual_shared_bytes - traits.static_shared);
    case 9:
      return -1;  // It has no preference for the split of L1 and shared memory.
    case 10:
      return traits.clusters.must_be_set ? 1 : 0;
    case cluster_x_attribute:
      return static_cast<int>(traits.clusters.required.x);
    case cluster_x_attribute + 1:
      return static_cast<int>(traits.clusters.required.y);
    case cluster_x_attribute + 2:
      return static_cast<int>(traits.clusters.required.z);
    case large_cluster_attribute:
      return traits.clusters.may_be_large ? 1 : 0;
    default:
      return 0;
  }
}

void set_attribute(const void* handle, int attribute, int value, int device) {
  Function& function = function_of(handle);
  // Triton tries an attribute of later cards, and asks for more shared memory only if that fails.
  constexpr int last_attribute = 15;
  require(attribute >= dynamic_shared_attribute && attribute <= last_attribute);
  ClusterRules& clusters = function.clusters[device];
  if (attribute == large_cluster_attribute) clusters.may_be_large = value != 0;
  if (const int axis = attribute - cluster_x_attribute; axis >= 0 && axis < 3) {
    require(value >= 0);
    (axis == 0 ? clusters.required.x : axis == 1 ? clusters.required.y : clusters.required.z) = value;
  }
  if (attribute != dynamic_shared_attribute) return;
  require(value >= 0 && value + traits_of(function).static_shared <= architecture().most_shared_bytes);
  function.dynamic_shared_allowed[device] = value;
}

int function_attribute(int* value, int attribute, void* function) {
  return traced([=] { out(value) = attribute_of_function(function_of(function), attribute); });
}

int set_kernel_attribute(int attribute, int value, void* function, int device) {
  return traced([=] { set_attribute(function, attribute, value, valid_device(device)); });
}

int suggest_block_size(int* grid, int* block, void* handle, std::size_t (*shared_for)(int),
                       std::size_t shared, int limit) {
  constexpr int warp = 32;
  return traced([=] {
    Function& function = function_of(handle);
    out(grid) = out(block) = 0;
    const int most = static_cast<int>(traits_of(function).most_threads);
    for (int size = limit > 0 ? std::min(limit, most) : most; size > 0; size = (size - 1) / warp * warp) {
      const int blocks = resident_blocks(function, size, shared_for != nullptr ? shared_for(size) : shared) *
                         static_cast<int>(architecture().multiprocessors);
      if (blocks * size <= *grid * *block) continue;
      *grid = blocks;
      *block = size;
    }
  });
}

void* load_image(std::string_view bytes, const std::string& name) {
  const auto image = std::make_shared<Image>(extract_ptx(bytes), name);
  image->load(this_thread().device);
  return handles<Image>().add(image);
}

int same_handle(void** result, void* handle) {
  return query([=] { out(result) = handle; });
}

int lazy_loading_mode(int* mode) {
  return query([=] { out(mode) = 2; });
}

}  // namespace

// The calls that nvcc generates. They run before main(), and do not start the driver.
// NOLINTBEGIN(bugprone-reserved-identifier)
CROSSREF_EXPORT void* __cudaRegisterFatBinary(const void* wrapper) {
  const Lock lock;
  return handles<Image>().add(std::make_shared<Image>(wrapper));
}

CROSSREF_EXPORT void __cudaRegisterFatBinaryEnd() {}

CROSSREF_EXPORT void __cudaUnregisterFatBinary(void* image) {
  const Lock lock;
  if (handles<Image>().has(image)) unload_image(image);
}

CROSSREF_EXPORT void __cudaRegisterFunction(void* handle, const void* stub, const char*, const char* name) {
  const Lock lock;
  const std::shared_ptr<Image>& image = handles<Image>().at(handle);
  if (the<Registry>().functions.try_emplace(stub, Function{image, name}).second)
    image->symbols.push_back(stub);
}

CROSSREF_EXPORT void __cudaRegisterVar(void* handle, const void* shadow, const char*, const char* name) {
  const Lock lock;
  const std::shared_ptr<Image>& image = handles<Image>().at(handle);
  if (the<Registry>().variables.try_emplace(shadow, Variable{image, name}).second)
    image->symbols.push_back(shadow);
}

CROSSREF_EXPORT void __cudaRegisterManagedVar(void* handle, void** pointer, const char* address,
                                              const char* name) {
  const Lock lock;
  handles<Image>().at(handle)->managed[name] = pointer;
  __cudaRegisterVar(handle, static_cast<const void*>(pointer), address, name);
}

/// Host code calls it before it first uses a managed variable.
CROSSREF_EXPORT char __cudaInitModule(void* handle) {
  const int error = traced_query([=] {
    Image& image = *handles<Image>().at(handle);
    for (const auto& [name, pointer] : image.managed) image.find_variable(name, this_thread().device);
  });
  return error == 0 ? 1 : 0;
}

CROSSREF_EXPORT unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block, std::size_t dynamic_shared,
                                                     void* stream) {
  configurations().pushed.push_back({grid, block, dynamic_shared, stream, caller_line()});
  return 0;
}

CROSSREF_EXPORT int __cudaPopCallConfiguration(Dim3* grid, Dim3* block, std::size_t* dynamic_shared,
                                               void** stream) {
  Configurations& own = configurations();
  if (own.pushed.empty()) return query([] { throw Failure{Error::missing_configuration}; });
  Configuration& last = own.pushed.back();
  *grid = last.grid;
  *block = last.block;
  *dynamic_shared = last.dynamic_shared;
  *stream = last.stream;
  own.popped_line = std::move(last.line);
  own.pushed.pop_back();
  return 0;
}

CROSSREF_EXPORT int __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return 0;
}

CROSSREF_EXPORT int __cudaLaunchKernel(const void* function, Dim3 grid, Dim3 block, void** arguments,
                                       std::size_t dynamic_shared, void* stream) {
  return launch_on(stream, {function, grid, block, dynamic_shared, arguments});
}

CROSSREF_PER_THREAD(__cudaLaunchKernel)
// NOLINTEND(bugprone-reserved-identifier)

CROSSREF_EXPORT int cudaLaunchKernel(const void* function, Dim3 grid, Dim3 block, void** arguments,
                                     std::size_t dynamic_shared, void* stream) {
  return launch_on(stream, {function, grid, block, dynamic_shared, arguments});
}

CROSSREF_EXPORT int cudaLaunchCooperativeKernel(const void* function, Dim3 grid, Dim3 block, void** arguments,
                                                std::size_t dynamic_shared, void* stream) {
  return launch_on(stream, {function, grid, block, dynamic_shared, arguments, nullptr, true});
}

CROSSREF_EXPORT int cudaLaunchKernelExC(const LaunchConfig<std::size_t>* config, const void* function,
                                        void** arguments) {
  return launch_configured(config, function, arguments, nullptr);
}

CROSSREF_EXPORT int cudaGetKernel(const void** kernel, const void* stub) {
  return answer([=] {
    function_of(stub);
    out(kernel) = stub;
  });
}

CROSSREF_EXPORT int cudaGetFuncBySymbol(const void** function, const void* stub) {
  return cudaGetKernel(function, stub);
}

CROSSREF_EXPORT int cudaFuncGetName(const char** name, const void* function) {
  return query([=] { out(name) = function_of(function).name; });
}

CROSSREF_EXPORT int cudaFuncGetParamInfo(const void* handle, std::size_t index, std::size_t* offset,
                                         std::size_t* size) {
  return traced([=] {
    const Function& function = function_of(handle);
    const ptx::Kernel* kernel = function.image->find_kernel(function.name, this_thread().device);
    require(kernel != nullptr && index < kernel->parameters.size());
    out(offset) = kernel->parameters[index].offset;
    if (size != nullptr) *size = kernel->parameters[index].size;
  });
}

CROSSREF_EXPORT int cudaFuncGetAttributes(void* attributes, const void* handle) {
  struct Attributes {
    std::size_t static_shared, constant, local;
    int most_threads, registers, ptx_architecture, architecture, cache_mode, dynamic_shared, carveout,
        needs_cluster, cluster[3], cluster_policy, large_cluster, rest[16];
  };
  return traced([=] {
    const auto value = [&](int attribute) { return attribute_of_function(function_of(handle), attribute); };
    out(static_cast<Attributes*>(attributes)) = {static_cast<std::size_t>(value(1)),
                                                 0,
                                                 0,
                                                 value(0),
                                                 value(4),
                                                 value(5),
                                                 value(6),
                                                 0,
                                                 value(8),
                                                 value(9),
                                                 value(10),
                                                 {value(11), value(12), value(13)},
                                                 0,
                                                 value(14)};
  });
}

CROSSREF_EXPORT int cudaFuncSetAttribute(const void* function, int attribute, int value) {
  return traced([=] { set_attribute(function, attribute, value, this_thread().device); });
}

CROSSREF_EXPORT int cudaKernelSetAttributeForDevice(void* function, int attribute, int value, int device) {
  return set_kernel_attribute(attribute, value, function, device);
}

CROSSREF_EXPORT int cudaFuncSetCacheConfig() { return accept_call(); }
CROSSREF_EXPORT int cudaFuncSetSharedMemConfig() { return accept_call(); }

CROSSREF_EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                  int threads, std::size_t dynamic_shared) {
  return traced(
      [=] { out(blocks) = resident_blocks(function_of(function), std::max(threads, 0), dynamic_shared); });
}

CROSSREF_EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function,
                                                                           int threads,
                                                                           std::size_t dynamic_shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, dynamic_shared);
}

CROSSREF_EXPORT int cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                                   const LaunchConfig<std::size_t>* config) {
  return count_active_clusters(clusters, function, config);
}

CROSSREF_EXPORT int cudaOccupancyMaxPotentialClusterSize(int* blocks, const void* function,
                                                         const LaunchConfig<std::size_t>* config) {
  return find_largest_cluster(blocks, function, config);
}

CROSSREF_EXPORT int cudaGetSymbolAddress(std::uint64_t* address, const void* symbol) {
  return traced([=] { out(address) = variable_of(symbol).address; });
}

CROSSREF_EXPORT int cudaGetSymbolSize(std::size_t* size, const void* symbol) {
  return traced([=] { out(size) = variable_of(symbol).size; });
}

CROSSREF_EXPORT int cudaLibraryLoadData(void** library, const char* image) {
  return traced([=] { out(library) = load_image(whole_image(&out(image)), "loaded.ptx"); });
}

CROSSREF_EXPORT int cudaLibraryLoadFromFile(void** library, const char* path) {
  return traced([=] {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(&out(path), "rbe"), std::fclose);
    require(file != nullptr, Error::file_not_found);
    std::string bytes;
    std::array<char, 4096> piece{};
    while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get()))
      bytes.append(piece.data(), count);
    out(library) = load_image(bytes, path);
  });
}

CROSSREF_EXPORT int cudaLibraryUnload(void* library) {
  return traced_query([=] { unload_image(library); });
}

CROSSREF_EXPORT int cudaLibraryGetKernel(void** kernel, void* library, const char* name) {
  return traced([=] { out(kernel) = function_named(handles<Image>().at(library), name); });
}

CROSSREF_EXPORT int cudaLibraryGetGlobal(std::uint64_t* address, std::size_t* size, void* library,
                                         const char* name) {
  return traced([=] {
    const Block* variable = handles<Image>().at(library)->find_variable(&out(name), this_thread().device);
    require(variable != nullptr, Error::not_found);
    if (address != nullptr) *address = variable->address;
    if (size != nullptr) *size = variable->size;
  });
}

CROSSREF_DRIVER(cuModuleLoad, cudaLibraryLoadFromFile)
CROSSREF_DRIVER(cuModuleLoadData, cudaLibraryLoadData)
CROSSREF_DRIVER(cuModuleLoadDataEx, cudaLibraryLoadData)
CROSSREF_DRIVER(cuModuleLoadFatBinary, cudaLibraryLoadData)
CROSSREF_DRIVER(cuModuleUnload, cudaLibraryUnload)
CROSSREF_DRIVER(cuModuleGetFunction, cudaLibraryGetKernel)
CROSSREF_DRIVER(cuModuleGetGlobal_v2, cudaLibraryGetGlobal)
CROSSREF_DRIVER(cuModuleGetLoadingMode, lazy_loading_mode)
CROSSREF_DRIVER(cuLibraryLoadData, cudaLibraryLoadData)
CROSSREF_DRIVER(cuLibraryLoadFromFile, cudaLibraryLoadFromFile)
CROSSREF_DRIVER(cuLibraryUnload, cudaLibraryUnload)
CROSSREF_DRIVER(cuLibraryGetKernel, cudaLibraryGetKernel)
CROSSREF_DRIVER(cuLibraryGetGlobal, cudaLibraryGetGlobal)
CROSSREF_DRIVER(cuLibraryGetModule, same_handle)
CROSSREF_DRIVER(cuKernelGetFunction, same_handle)
CROSSREF_DRIVER(cuKernelGetAttribute, function_attribute)
CROSSREF_DRIVER(cuKernelSetAttribute, set_kernel_attribute)
CROSSREF_DRIVER(cuKernelSetCacheConfig, accept_call)
CROSSREF_DRIVER(cuKernelGetName, cudaFuncGetName)
CROSSREF_DRIVER(cuKernelGetParamInfo, cudaFuncGetParamInfo)
CROSSREF_DRIVER(cuFuncGetAttribute, function_attribute)
CROSSREF_DRIVER(cuFuncSetAttribute, cudaFuncSetAttribute)
CROSSREF_DRIVER(cuFuncSetCacheConfig, accept_call)
CROSSREF_DRIVER(cuFuncGetName, cudaFuncGetName)
CROSSREF_DRIVER(cuFuncGetParamInfo, cudaFuncGetParamInfo)
CROSSREF_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessor)
CROSSREF_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
                cudaOccupancyMaxActiveBlocksPerMultiprocessor)
CROSSREF_DRIVER(cuOccupancyMaxPotentialBlockSize, suggest_block_size)
CROSSREF_DRIVER(cuOccupancyMaxPotentialBlockSizeWithFlags, suggest_block_size)
CROSSREF_DRIVER(cuOccupancyMaxActiveClusters, count_active_clusters<unsigned>)
CROSSREF_DRIVER(cuOccupancyMaxPotentialClusterSize, find_largest_cluster<unsigned>)
CROSSREF_DRIVER(cuLaunchKernel, driver_launch)
CROSSREF_DRIVER(cuLaunchKernelEx, launch_configured<unsigned>)
CROSSREF_DRIVER(cuLaunchCooperativeKernel, driver_launch_cooperative)

CROSSREF_PER_THREAD(cudaLaunchKernel)
CROSSREF_PER_THREAD(cudaLaunchKernelExC)
CROSSREF_PER_THREAD(cudaLaunchCooperativeKernel)
CROSSREF_PER_THREAD(cuLaunchKernel)
CROSSREF_PER_THREAD(cuLaunchKernelEx)
CROSSREF_PER_THREAD(cuLaunchCooperativeKernel)

}  // namespace crossref::sim::device
