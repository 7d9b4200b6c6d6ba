#include "sim/source/translate.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "sim/source/shifts.h"
#include "sim/source/tokens.h"

namespace crossref::sim {
namespace {

bool is_asm(std::string_view token) { return is_one_of(token, {"asm", "__asm", "__asm__"}); }

bool is_inline(std::string_view token) { return is_one_of(token, {"inline", "__inline", "__inline__"}); }

struct Refusal {
  std::string_view prefix;
  std::string_view what;
};

/// Functions and types whose names go on with a capital, as cublasSgemm does.
constexpr Refusal libraries[] = {
    {"cublas", "cuBLAS"},   {"hipblas", "hipBLAS"},   {"cudnn", "cuDNN"},          {"miopen", "MIOpen"},
    {"cufft", "cuFFT"},     {"cusparse", "cuSPARSE"}, {"cusolver", "cuSOLVER"},    {"curand", "cuRAND"},
    {"hiprand", "hipRAND"}, {"nccl", "NCCL"},         {"cudaTexture", "textures"},
};

constexpr Refusal prefixes[] = {
    {"__builtin_amdgcn_mfma", "tensor cores"},
    {"__builtin_amdgcn_wmma", "tensor cores"},
    {"fill_fragment", "tensor cores"},
    {"load_matrix_sync", "tensor cores"},
    {"mma_sync", "tensor cores"},
    {"__hip_fp8", "float8 intrinsics"},
    {"__hip_cvt_", "float8 intrinsics"},
    {"__nv_cvt_", "float8 intrinsics"},
    {"rocblas_", "rocBLAS"},
    {"getCurrentCUDABlas", "cuBLAS"},
    {"curand_", "cuRAND"},
    {"__pipeline_", "asynchronous copies"},
    {"__nv_fp8", "float8 intrinsics"},
    {"cudaLaunchCooperativeKernel", "grid-wide barriers"},
};

constexpr Refusal namespaces[] = {
    {"nvcuda", "tensor cores"}, {"wmma", "tensor cores"}, {"rocwmma", "tensor cores"},
    {"cutlass", "CUTLASS"},     {"cute", "CUTLASS"},
};

/// Declares `name` as the dynamic shared memory, with the type of the member `name` of `type`.
std::string bind_dynamic(const std::string& type, const std::string& name) {
  const std::string element = "std::remove_extent_t<decltype(" + type + "::" + name + ")>";
  return " static " + element + " (&" + name + ")[] = *reinterpret_cast<" + element +
         " (*)[]>(::crossref::sim::abi::dynamic_shared + ::crossref::sim::abi::shared_guard);";
}

/// Declares `name` as a variable between guard zones, and tells the runtime of it.
std::string bind_static(const std::string& type, const std::string& name, bool in_function) {
  const std::string storage = type + "_" + name;
  const std::string declare = " ::crossref::sim::abi::declare_shared((void*)__builtin_addressof(" + name +
                              "), sizeof " + name + ", \"" + name + "\", ";
  return " static constinit ::crossref::sim::Guarded<decltype(" + type + "::" + name + "), alignof(" + type +
         ")> " + storage + "; static constexpr auto& " + name + " = " + storage + ".value;" +
         (in_function ? declare + "false);"
                      : " static const bool " + storage + "_known =" + declare + "true);");
}

class Translator {
 public:
  explicit Translator(std::string_view source) : t_(source), bit_fields_(bit_fields(t_)) {}

  std::string run() {
    // Words first: the second pass moves tokens, and must take their edits along.
    for (std::size_t i = 0; i < t_.size(); ++i) translate_word(i);
    drop_host_overloads();
    device_end_ = 0;
    for (std::size_t i = 0; i < t_.size(); ++i) translate_construct(i);
    return t_.edited();
  }

 private:
  [[noreturn]] void fail(std::size_t i, const std::string& why) const {
    throw Untranslatable(t_.place(i) + ": " + why);
  }

  /// Whether token i is in the body of a __global__ or __device__ function. Call it for each token in turn.
  bool in_device_code(std::size_t i) {
    if (i >= device_end_ && is_one_of(t_[i], {"__global__", "__device__"})) {
      device_begin_ = t_.body_of(i);
      device_end_ = device_begin_ == 0 ? 0 : t_.closing(device_begin_);
    }
    return i > device_begin_ && i < device_end_;
  }

  void translate_word(std::size_t i) {
    const bool on_device = in_device_code(i);
    if (i == device_begin_ && device_end_ != 0 && !t_.at(i).in_system_header)
      translate_shifts(t_, i, bit_fields_);
    const std::string_view word = t_[i];
    if (word == "\"cuda\"" && is_one_of(t_[i - 2], {"device", "Device", "to"})) t_.replace(i, "\"cpu\"");
    if (!is_identifier(word)) return;
    // libstdc++ uses __noinline__ as the name of an attribute.
    if (is_one_of(word, {"__device__", "__host__"}) ||
        (word == "__noinline__" && !is_one_of(t_[i - 1], {"(", ",", "::"}))) {
      t_.erase(i, i + 1);
    }
    // nvcc takes `inline __forceinline__`.
    if (is_inline(word)) {
      std::size_t k = i - 1;
      while (is_one_of(t_[k], {"__device__", "__host__", "static", "constexpr"})) --k;
      if (is_inline(t_[k])) t_.erase(i, i + 1);
    }
    if (on_device) translate_device_word(i);
    if (!t_.at(i).in_system_header) {
      refuse_if_unsupported(i);
      translate_torch_word(i);
    }
  }

  void translate_device_word(std::size_t i) {
    const std::string_view word = t_[i];
    if (word == "return" && t_[i + 1] == ";") {
      t_.prepend(i, "{ ::crossref::sim::note_return(); ");
      t_.append(i + 1, " }");
    } else if (is_one_of(word, {"for", "while", "goto"})) {
      count_turns(i);
    } else if (word == "__assert_fail") {
      t_.replace(i, "::crossref::sim::assertion_failed");
    } else if (is_one_of(word, {"memcpy", "memset", "__builtin_memcpy", "__builtin_memset"}) &&
               !is_one_of(t_[i - 1], {".", "->"})) {
      const bool qualified = t_[i - 1] == "::";
      if (qualified && is_identifier(t_[i - 2]) && t_[i - 2] != "std") return;
      if (qualified) t_.erase(t_[i - 2] == "std" ? i - 2 : i - 1, i);
      t_.replace(i, "::crossref::sim::checked_" + std::string(word.substr(word.size() - 6)));
    }
  }

  /// The edits go on brackets and keywords, which no other edit replaces.
  void count_turns(std::size_t i) {
    const std::string turn = "::crossref::sim::note_turn()";
    if (t_[i] == "goto") {
      if (t_[i + 2] != ";" || is_asm(t_[i - 1])) return;
      t_.prepend(i, "{ " + turn + "; ");
      return t_.append(i + 2, " }");
    }
    const std::size_t close = t_.closing(i + 1);
    if (t_[i + 1] != "(" || close == t_.size()) return;
    int semicolons = 0;
    bool declares = false;
    for (std::size_t k = i + 2; k < close; k = t_.skip(k)) {
      semicolons += static_cast<int>(t_[k] == ";");
      declares |= t_[k] == "=" && t_[k + 1] != "=" && k > i + 3 && is_identifier(t_[i + 2]) &&
                  is_identifier(t_[k - 1]);
    }
    if (t_[i] == "for") {
      // A range is finite.
      if (semicolons == 2) t_.prepend(close, t_[close - 1] == ";" ? turn : ", " + turn);
    } else if (t_[close + 1] != ";") {
      // The condition may be a declaration, which can follow no comma.
      t_.replace(i, "for");
      t_.append(i + 1, "; ");
      t_.prepend(close, "; " + turn);
    } else if (!declares && !(close == i + 3 && is_one_of(t_[i + 2], {"0", "false"}))) {
      t_.append(i + 1, turn + ", ");
    }
  }

  /// The extension is handed CPU tensors, and must take them for the GPU's. Its registrations stay CUDA's.
  void translate_torch_word(std::size_t i) {
    const std::string_view word = t_[i];
    if (is_one_of(word, {"impl", "dispatch"}) && t_[i + 1] == "(") {
      registration_end_ = i + 2;
      while (registration_end_ < t_.size() && !is_one_of(t_[registration_end_], {")", "["})) {
        registration_end_ = t_.skip(registration_end_);
      }
    }
    if (i < registration_end_) return;
    const bool is_method = is_one_of(t_[i - 1], {".", "->"}) && t_[i + 1] == "(";
    if (is_method && is_one_of(word, {"is_cuda", "is_hip"})) t_.replace(i, "is_cpu");
    if (is_method && word == "cuda" && t_[i + 2] == ")") t_.replace(i, "cpu");
    if (is_one_of(word, {"kCUDA", "kHIP"})) t_.replace(i, "kCPU");
    if (is_one_of(word, {"CUDA", "HIP"}) && t_[i - 1] == "::" &&
        is_one_of(t_[i - 2], {"DeviceType", "Backend"})) {
      t_.replace(i, "CPU");
    }
    if (word == "aoti_torch_device_type_cuda") t_.replace(i, "aoti_torch_device_type_cpu");
  }

  /// Whether token i is in a using-directive or an alias of a namespace, which uses nothing yet.
  [[nodiscard]] bool names_a_namespace(std::size_t i) const {
    const std::size_t start = declaration_start(i);
    return t_[start + 1] == "namespace" || (t_[start] == "namespace" && t_[start + 2] == "=");
  }

  void refuse_if_unsupported(std::size_t i) const {
    const std::string_view word = t_[i];
    const auto refuse = [&](std::string_view what, std::string_view name) {
      fail(i, std::string(what) + " (" + std::string(name) + ") cannot be simulated");
    };
    for (const auto& [prefix, what] : libraries) {
      if (word.starts_with(prefix) && word.size() > prefix.size() && std::isupper(word[prefix.size()]) != 0) {
        refuse(what, word);
      }
    }
    for (const auto& [prefix, what] : prefixes) {
      if (word.starts_with(prefix)) refuse(what, word);
    }
    if (t_[i + 1] != "::") return;
    const std::string name = t_.joined(i, i + 3);
    for (const auto& [space, what] : namespaces) {
      if (word == space && !names_a_namespace(i)) refuse(what, name);
    }
    if (is_one_of(word, {"cub", "hipcub"}) && t_[i + 2].starts_with("Device"))
      refuse("CUB's device algorithms", name);
    if (word == "thrust" &&
        !is_one_of(t_[i + 2], {"complex", "pair", "make_pair", "tuple", "make_tuple", "get"})) {
      refuse("Thrust", name);
    }
    if (word == "blas" && t_[i - 2] == "cuda") refuse("cuBLAS", name);
  }

  /// HIP lets a __host__ and a __device__ function differ in nothing else. Both sides then get the device's.
  void drop_host_overloads() {
    std::map<std::string, std::size_t> on_host;
    std::set<std::string> on_device;
    std::vector<std::size_t> scopes{0};
    for (std::size_t i = 0; i < t_.size(); ++i) {
      if (t_[i] == "{") scopes.push_back(i);
      if (t_[i] == "}" && scopes.size() > 1) scopes.pop_back();
      const bool host = t_[i] == "__host__";
      if (!host && t_[i] != "__device__") continue;
      std::size_t open = i;
      while (open < t_.size() && !is_one_of(t_[open], {";", "{"}) &&
             (t_[open] != "(" || t_[open - 1] == "__attribute__")) {
        open = t_.skip(open);
      }
      bool on_both = false, is_template = false;
      for (std::size_t k = declaration_start(i); k < open; ++k) {
        on_both |= t_[k] == (host ? "__device__" : "__host__");
        is_template |= t_[k] == "template";
      }
      if (t_[open] != "(" || on_both || is_template || !is_identifier(t_[open - 1])) continue;
      const std::string signature = std::to_string(scopes.back()) + t_.joined(open - 1, t_.skip(open));
      if (host) on_host.emplace(signature, open - 1);
      if (!host) on_device.insert(signature);
    }
    for (const auto& [signature, name] : on_host) {
      if (on_device.contains(signature)) t_.prepend(name, "crossref_host_");
    }
  }

  void translate_construct(std::size_t i) {
    const bool on_device = in_device_code(i);
    const std::string_view word = t_[i];
    if (word == "__global__") translate_kernel(i);
    if (word == "__launch_bounds__" && !is_kernel_ahead(i)) t_.erase(i, t_.skip(i + 1));
    if (word == "__shared__") translate_shared(i, on_device);
    // Python.h makes this of PYBIND11_MODULE.
    if (word == "crossref_unused_module") t_.erase(t_.skip(i + 1) + 1, t_.closing(t_.skip(i + 1)));
    if (on_device && is_asm(word)) translate_asm(i);
    if (t_.spells(i, "<<<") && t_[i - 1] != "operator") translate_launch(i);
  }

  [[nodiscard]] std::size_t declaration_start(std::size_t i) const {
    while (i > 0 && !is_one_of(t_[i - 1], {";", "{", "}"})) --i;
    return i;
  }

  [[nodiscard]] bool is_kernel_ahead(std::size_t i) const {
    while (i < t_.size() && !is_one_of(t_[i], {";", "{", "__global__"})) i = t_.skip(i);
    return t_[i] == "__global__";
  }

  void translate_kernel(std::size_t i) {
    // The runtime knows a kernel by its address, so the compiler may neither inline nor clone it.
    t_.replace(i, "__attribute__((noipa))");
    const std::size_t body = t_.body_of(i);
    std::string bounds = "()";
    for (std::size_t k = declaration_start(i); k < std::max(i, body); ++k) {
      if (t_[k] != "__launch_bounds__") continue;
      bounds = t_.joined(k + 1, t_.skip(k + 1));
      t_.erase(k, t_.skip(k + 1));
    }
    if (body == 0) return;
    t_.append(body, " ::crossref::sim::submit(__func__, ::crossref::sim::max_threads_of" + bounds +
                        ", [=]() mutable {");
    t_.prepend(t_.closing(body), "}); ");
  }

  void translate_launch(std::size_t open) {
    std::size_t close = open + 3;
    while (close < t_.size() && t_[close] != ";" && !(t_.spells(close, ">>>") && t_[close + 3] == "(")) {
      close = t_.skip(close);
    }
    if (t_[close] != ">" || t_.closing(close + 3) == t_.size())
      fail(open, "this <<< has no >>>(...) after it");
    const Token& at = t_.at(open);
    t_.append(t_.closing(close + 3), ", ::crossref::sim::launch(\"" + std::string(at.file) + "\", " +
                                         std::to_string(at.line) + ", " + t_.joined(open + 3, close) + ")");
    t_.erase(open, close + 3);
  }

  void translate_asm(std::size_t i) {
    std::size_t open = i + 1;
    while (is_identifier(t_[open])) ++open;
    if (t_[open] != "(") return;
    std::string code;
    for (std::size_t k = open + 1; t_[k].starts_with('"'); ++k) code += t_[k].substr(1, t_[k].size() - 2);
    const std::size_t start = code.find_first_not_of("{ \t");
    t_.erase(i, t_.skip(open));
    if (start == std::string::npos) return;
    // The first word of the first instruction, if it comes without escapes.
    std::size_t begin = start;
    while (code.compare(begin, 1, "\\") == 0)
      begin = std::min(code.find_first_not_of("{ ", begin + 2), code.size());
    const std::string instruction = code.substr(begin, code.find_first_of(" ;\\\"", begin) - begin);
    const bool amd =
        instruction.starts_with("v_") || instruction.starts_with("s_") || instruction.starts_with("ds_");
    t_.replace(i, std::string("::crossref::sim::abi::refuse(\"inline ") + (amd ? "assembly" : "PTX") + " (" +
                      instruction + ")\")");
  }

  /// The names that the declaration in tokens [begin, end) declares.
  [[nodiscard]] std::vector<std::size_t> declared_names(std::size_t begin, std::size_t end) const {
    std::vector<std::size_t> names;
    std::size_t name = 0;
    int angles = 0;
    for (std::size_t k = begin; k <= end; k = t_.skip(k)) {
      angles += static_cast<int>(t_[k] == "<") - static_cast<int>(t_[k] == ">");
      if (t_[k] == "}" || t_[k] == "{") name = 0;
      if (angles > 0 && k != end) continue;
      if (is_identifier(t_[k]) && t_[k + 1] != "(") name = k;
      if ((t_[k] == "," || k == end) && name != 0) names.push_back(std::exchange(name, 0));
    }
    return names;
  }

  // The declaration becomes a struct, which spares us from parsing its types.
  void translate_shared(std::size_t marker, bool in_function) {
    std::size_t begin = declaration_start(marker), end = marker;
    while (end < t_.size() && t_[end] != ";") end = t_.skip(end);
    const std::vector<std::size_t> names = declared_names(begin, end);
    if (end >= t_.size() || names.empty()) fail(marker, "cannot read this __shared__ declaration");
    bool dynamic = false;
    for (std::size_t k = begin; k < end; k = t_.skip(k)) {
      dynamic |= t_[k] == "extern";
      if (t_[k] == "=") fail(k, "a __shared__ variable cannot have an initializer");
      if (is_one_of(t_[k], {"extern", "static", "__shared__"})) t_.erase(k, k + 1);
    }

    const std::string type = "CrossrefShared" + std::to_string(marker);
    std::string after = " };";
    for (const std::size_t k : names) {
      if (dynamic && t_[k + 1] == "[" && t_[k + 2] == "]") t_.append(k + 1, "1");
      const std::string name(t_[k]);
      after += dynamic ? bind_dynamic(type, name) : bind_static(type, name, in_function);
    }
    t_.prepend(begin, "struct " + type + " { ");
    t_.append(end, after);
  }

  Tokens t_;
  std::set<std::string_view> bit_fields_;
  std::size_t device_begin_{}, device_end_{};
  std::size_t registration_end_{};
};

}  // namespace

std::string translate(std::string_view preprocessed) { return Translator(preprocessed).run(); }

}  // namespace crossref::sim
