// A PTX module on one device: its kernels, and its variables in that device's memory.
//
//   ptx::Module module(text, "scale.ptx", allocate);
//   const ptx::Outcome outcome = ptx::run({.kernel = module.find_kernel("scale"), ...});
//
// The text is parsed at once, and each kernel is decoded at its first launch. docs/virtual-gpu.md gives the
// parser's limits.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sim/memory/allocation.h"
#include "sim/memory/architecture.h"
#include "sim/memory/fault.h"
#include "sim/memory/launch_limits.h"

namespace crossref::sim::ptx {

/// The text is not PTX, or is past a limit. The message begins with the module's name and a line.
struct SyntaxError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Module;

struct Kernel {
  struct Parameter {
    std::size_t offset{}, size{};
  };

  /// An instruction that gives up precision for speed.
  struct Imprecise {
    enum class Kind : std::uint8_t { tf32, half_accumulator, float8_accumulator, fast_math };

    Kind kind{};
    std::string instruction;
    SourceLine where;
  };

  std::string name;  ///< As in the PTX, and so perhaps mangled.
  std::vector<Parameter> parameters;
  std::size_t parameter_bytes{};
  std::size_t static_shared_bytes{};
  unsigned max_threads = 1024;     ///< From `.maxntid` or `.reqntid`.
  Dim3 cluster{};                  ///< From `.reqnctapercluster`, or zeros.
  unsigned most_cluster_blocks{};  ///< From `.maxclusterrank`, or 0.
  bool needs_cluster{};            ///< It has `.explicitcluster`.
  bool counts_clusters{};          ///< It has `.blocksareclusters`.
  SourceLine where;                ///< Its first line in CUDA or Python, or else in the PTX.
  std::vector<Imprecise> imprecise;
  Module* module{};
};

class Module {
 public:
  /// Gives memory for a `.global` or `.const` variable, which must outlive the module. The module fills it.
  using Allocate = std::function<Allocation&(const std::string& name, std::size_t size)>;

  /// `name` stands for the text in messages about code without `.loc` lines. Throws SyntaxError.
  Module(std::string text, std::string name, const Allocate& allocate,
         const Architecture& architecture = architectures[0]);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Null if there is none of that name.
  [[nodiscard]] const Kernel* find_kernel(std::string_view name);
  [[nodiscard]] Allocation* find_variable(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> kernel_names() const;
  /// What `.target` names, such as "sm_90a". It may be empty.
  [[nodiscard]] std::string_view target() const;

  struct Contents;
  [[nodiscard]] Contents& contents() const { return *contents_; }

 private:
  std::unique_ptr<Contents> contents_;
};

}  // namespace crossref::sim::ptx
