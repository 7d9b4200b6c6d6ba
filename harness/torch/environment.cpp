#include "harness/torch/environment.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/Logging.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "base/python_interpreter.h"
#include "base/text.h"
#include "harness/backends/installation.h"
#include "opinfo/case/settings.h"
#include "sim/device/control.h"

namespace crossref::harness {
namespace {

/// The fields of the first processor in /proc/cpuinfo.
std::map<std::string, std::string> cpu_facts() {
  std::map<std::string, std::string> fields;
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (colon != std::string::npos)
      fields[line.substr(0, line.find_last_not_of(" \t", colon - 1) + 1)] = line.substr(colon + 2);
  }
  return fields;
}

/// The best instruction set that the processor has, up to `limit` if that is not null, by oneDNN's names.
std::string best_isa(const std::string& flags, const char* limit) {
  const std::vector<std::pair<std::string, std::string>> ladder = {{"SSE41", "sse4_1"},
                                                                   {"AVX", "avx"},
                                                                   {"AVX2", "avx2"},
                                                                   {"AVX2_VNNI", "avx_vnni"},
                                                                   {"AVX2_VNNI_2", "avx_ne_convert"},
                                                                   {"AVX512_CORE", "avx512bw"},
                                                                   {"AVX512_CORE_VNNI", "avx512_vnni"},
                                                                   {"AVX512_CORE_BF16", "avx512_bf16"},
                                                                   {"AVX512_CORE_FP16", "avx512_fp16"},
                                                                   {"AVX512_CORE_AMX", "amx_bf16"},
                                                                   {"AVX512_CORE_AMX_FP16", "amx_fp16"}};
  std::string best = "other";
  for (const auto& [isa, flag] : ladder) {
    if ((" " + flags + " ").find(" " + flag + " ") != std::string::npos) best = isa;
    if (limit != nullptr && lowercase(limit) == lowercase(isa)) break;
  }
  return best;
}

/// The instruction set that oneDNN will use. Most LibTorch builds do not export oneDNN's own function for
/// this.
std::string onednn_isa(const std::string& flags) {
  if (!at::hasMKLDNN()) return "none";
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  return best_isa(flags, limit != nullptr ? limit : std::getenv("DNNL_MAX_CPU_ISA"));
}

/// A precision that is not set follows its backend's, and that the generic one. So all are set, and the older
/// flags too, since their getters raise if the two kinds disagree.
void set_float32_precisions(at::Context& context, bool tf32) {
  using Library = at::Float32Backend;
  using Op = at::Float32Op;
  constexpr auto full = at::Float32Precision::IEEE;
  context.setAllowTF32CuBLAS(tf32);
  context.setAllowTF32CuDNN(tf32);
  for (const Library library : {Library::GENERIC, Library::CUDA, Library::MKLDNN})
    context.setFloat32Precision(library, Op::ALL, at::Float32Precision::NONE);
  for (const Op op : {Op::MATMUL, Op::CONV, Op::RNN}) {
    context.setFloat32Precision(Library::CUDA, op, tf32 ? at::Float32Precision::TF32 : full);
    context.setFloat32Precision(Library::MKLDNN, op, full);
  }
}

/// LibTorch's getters hide whether a precision is set or inherited, and raise on some states that its setters
/// allow. No setter brings back the initial state. So these members are copied as they are. An explicit
/// instantiation may name a private member.
std::function<void()> save_float32_precisions(at::Context& context);

template <auto... members>
struct PrecisionMembers {
  friend std::function<void()> save_float32_precisions(at::Context& context) {
    return [&context, ... values = context.*members] { ((context.*members = values), ...); };
  }
};
template struct PrecisionMembers<&at::Context::fp32_precision, &at::Context::float32_matmul_precision,
                                 &at::Context::allow_tf32_cudnn>;

std::optional<Settings> applied;

class SilentWarnings : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

Env describe_environment(const Settings& settings) {
  std::map<std::string, std::string> cpu = cpu_facts();
  Env env = {{"crossref", crossref_version()},
             {"torch", describe_installation().torch_version},
             {"cpu", cpu["model name"]},
             {"cpu_vendor", cpu["vendor_id"]},
             {"cpu_isa", best_isa(cpu["flags"], nullptr)},
             {"cpu_capability", at::get_cpu_capability()},
             {"onednn_isa", onednn_isa(cpu["flags"])},
             {"meta_kernels", has_python() ? "python" : "libtorch"},
             {"python_version", python_version()}};
  for (const auto& entry : default_settings()) env[entry.first] = setting(settings, entry.first);
  return env;
}

const std::vector<std::string>& device_fields() {
  static const std::vector<std::string> fields = {"cuda", "cudnn",    "rocm",          "miopen",
                                                  "gpu",  "gpu_arch", "simulated_arch"};
  return fields;
}

std::string backend_of_device(const std::string& device) {
  if (device == "cuda" && sim::virtual_gpu() != nullptr) return "simcuda";
  return device == "cuda" && at::detail::getCUDAHooks().hasROCM() ? "rocm" : device;
}

const Settings& applied_settings() {
  static const Settings none;
  return applied ? *applied : none;
}

void pin_settings() {
  applied.reset();
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(c10::kFloat));
  apply_settings({});
}

void omit_stack_traces() {
  c10::SetStackTraceFetcher(std::function<std::string()>([] { return std::string(); }));
}

std::function<void()> saved_settings() {
  at::Context& context = at::globalContext();
  return [&context, dtype = c10::get_default_dtype(), warnings = c10::WarningUtils::get_warning_handler(),
          threads = at::get_num_threads(), benchmark = context.benchmarkCuDNN(),
          onednn = context.userEnabledMkldnn(), precisions = save_float32_precisions(context),
          fp16 = context.allowFP16ReductionCuBLAS(), bf16 = context.allowBF16ReductionCuBLAS(),
          accumulation = context.allowFP16AccumulationCuBLAS(), on_cpu = context.allowFP16ReductionCPU(),
          attention = context.allowFP16BF16ReductionMathSDP()] {
    using Reduction = at::CuBLASReductionOption;
    applied.reset();
    c10::set_default_dtype(dtype);
    c10::WarningUtils::set_warning_handler(warnings);
    at::set_num_threads(threads);
    context.setBenchmarkCuDNN(benchmark);
    context.setUserEnabledMkldnn(onednn);
    precisions();
    context.setAllowFP16ReductionCuBLAS(fp16 == Reduction::AllowReducedPrecisionWithSplitK,
                                        fp16 != Reduction::DisallowReducedPrecisionDisallowSplitK);
    context.setAllowBF16ReductionCuBLAS(bf16 == Reduction::AllowReducedPrecisionWithSplitK,
                                        bf16 != Reduction::DisallowReducedPrecisionDisallowSplitK);
    context.setAllowFP16AccumulationCuBLAS(accumulation);
    context.setAllowFP16ReductionCPU(on_cpu);
    context.setAllowFP16BF16ReductionMathSDP(attention);
  };
}

void apply_settings(const Settings& settings) {
  static SilentWarnings silent;
  if (applied == settings) return;
  applied = settings;
  c10::WarningUtils::set_warning_handler(&silent);
  const auto is_on = [&](const char* name) { return setting(settings, name) == "true"; };
  at::Context& context = at::globalContext();
  const int threads = std::stoi(setting(settings, "threads"));
  at::set_num_threads(threads);
  // The idle threads of LLVM's OpenMP would spin for 200 ms, on the cores of the other workers.
  if (void* set_spin_time = threads > 1 ? dlsym(RTLD_DEFAULT, "kmp_set_blocktime") : nullptr)
    reinterpret_cast<void (*)(int)>(set_spin_time)(0);
  set_float32_precisions(context, is_on("tf32"));
  context.setAllowFP16AccumulationCuBLAS(false);
  context.setAllowFP16ReductionCPU(false);
  context.setAllowFP16BF16ReductionMathSDP(false);
  context.setAllowFP16ReductionCuBLAS(is_on("reduced_precision_reductions"));
  context.setAllowBF16ReductionCuBLAS(is_on("reduced_precision_reductions"));
  context.setBenchmarkCuDNN(is_on("cudnn_benchmark"));
  context.setUserEnabledMkldnn(is_on("use_onednn"));
}

}  // namespace crossref::harness
