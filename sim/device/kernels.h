// The code that a program has loaded, and launches of its kernels.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "sim/device/clusters.h"
#include "sim/device/images.h"
#include "sim/device/streams.h"
#include "sim/memory/launch_limits.h"
#include "sim/ptx/module.h"

namespace crossref::sim::device {

inline constexpr std::size_t usual_shared_bytes = std::size_t{48} << 10;

/// A module or library. PyTorch registers thousands of kernels, so nothing is read until it is used.
class Image {
 public:
  /// For the record that nvcc's start-up code registers, which stays where it is.
  explicit Image(const void* wrapper) : wrapper_(wrapper) {}
  Image(ImagePtx ptx, std::string name) : ptx_(std::move(ptx)), name_(std::move(name)) {}
  ~Image();
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  /// Empty if it has PTX.
  const std::string& why_no_ptx();
  /// What the user can do about that.
  std::string advice_for_ptx();

  /// These give null if there is none of the name. If the PTX cannot be parsed, they report it and throw.
  const ptx::Kernel* find_kernel(std::string_view name, int device);
  Block* find_variable(std::string_view name, int device);
  void load(int device);

  /// The variables that the host and all devices share, and where the program wants their addresses.
  std::map<std::string, void**> managed;
  /// Its functions' handles, by name.
  std::map<std::string, void*, std::less<>> functions;
  /// Its keys in the Registry.
  std::vector<const void*> symbols;

 private:
  Block& allocate_variable(const std::string& name, std::size_t size, int device);

  const void* wrapper_{};
  std::optional<ImagePtx> ptx_;
  std::string name_;
  std::array<std::vector<std::unique_ptr<ptx::Module>>, most_devices> modules_;
  std::vector<Block*> variables_;
};

/// One object serves as a kernel's function on every device.
struct Function {
  std::shared_ptr<Image> image;
  const char* name{};
  std::array<std::size_t, most_devices> dynamic_shared_allowed{};
  std::array<ClusterRules, most_devices> clusters{};  ///< As its attributes have set them.
};

struct Variable {
  std::shared_ptr<Image> image;
  const char* name{};
};

/// What nvcc's start-up code has registered, by the addresses that host code knows it by.
struct Registry {
  std::unordered_map<const void*, Function> functions;
  std::unordered_map<const void*, Variable> variables;
};

/// A graph that has one of its kernels keeps the image alive.
void unload_image(void* handle);

/// For a registered address, or a handle from function_named().
Function& function_of(const void* handle);

/// Throws if the image has PTX without that kernel.
void* function_named(const std::shared_ptr<Image>& image, const char* name);

/// The variable on the current device.
Block& variable_of(const void* symbol);

/// A kernel without PTX has the traits of an empty one.
struct KernelTraits {
  std::size_t static_shared{};
  unsigned most_threads = max_threads;
  ClusterRules clusters;
};
KernelTraits traits_of(Function& function);

int resident_blocks(Function& function, std::uint64_t threads, std::size_t dynamic_shared);

struct LaunchRequest {
  const void* function{};
  Dim3 grid{}, block{};
  std::size_t dynamic_shared{};
  void** arguments{};
  void** extra{};  ///< The driver's other way to pass arguments: as one buffer.
  bool is_cooperative{};
  Dim3 cluster{};       ///< Zeros if the launch gives none.
  bool is_dependent{};  ///< It has the attribute for programmatic stream serialization.
};

/// Unless the device is an sm_90, reports `what` as something that needs one, and throws.
void require_hopper(const std::string& what);

/// Copies the arguments. An illegal launch, or a kernel without PTX, is reported and throws.
Operation launching(const LaunchRequest& request, int device);

void submit_launch(const LaunchRequest& request, Stream& stream);

}  // namespace crossref::sim::device
