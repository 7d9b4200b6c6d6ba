// The few calls of CUDA's or HIP's runtime that LibTorch has no device-generic interface for. They are looked
// up when they are made, so crossref needs neither vendor's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace crossref::harness {

enum class Vendor : uint8_t { nvidia, amd };

/// Its streams are LibTorch's current ones, on the device of the given index.
class GpuRuntime {
 public:
  /// Gives a function's address, or null.
  using FindSymbol = std::function<void*(const std::string& name)>;

  /// The runtime that the loaded LibTorch uses.
  explicit GpuRuntime(Vendor vendor);
  GpuRuntime(Vendor vendor, FindSymbol find) : vendor_(vendor), find_(std::move(find)) {}

  /// The report's fields `gpu`, `gpu_arch`, and `cuda` or `rocm`, as far as the runtime gives them.
  [[nodiscard]] std::map<std::string, std::string> describe(int device) const;

  /// Whether the code of a sticky error means that a kernel failed an assertion.
  [[nodiscard]] bool is_assertion(int error) const;

  /// Clears this thread's last error, and returns its text. Empty if there is none.
  std::string take_last_error() const;  // NOLINT(modernize-use-nodiscard)

  /// Fills device memory and waits. It does nothing while the stream is being captured.
  void fill(int device, void* data, std::size_t size, std::byte value) const;

  /// Calls `queue`, and keeps the stream from starting that work until the default stream is idle afterwards.
  /// If `queue` itself waits for the stream, the stream starts after a few hundredths of a second.
  void delay(int device, const std::function<void()>& queue) const;

  /// Records what `queue` puts on the stream, and returns a function that replays it. Throws if that cannot
  /// be captured. Unlike LibTorch's graphs, it leaves the allocator and the generators alone, so a failure
  /// does them no harm. In return, nothing may be allocated on the stream before the replay.
  [[nodiscard]] std::function<void()> capture(int device, const std::function<void()>& queue) const;

 private:
  /// `name` has no prefix, as "GetLastError". Returns the runtime's error code.
  template <class... Arguments>
  int call(const std::string& name, Arguments... arguments) const;
  /// Throws std::runtime_error, unless `error` is 0.
  void require(int error) const;
  [[nodiscard]] void* function(const std::string& name) const;
  [[nodiscard]] void* current_stream(int device) const;
  [[nodiscard]] std::string error_text(int error) const;

  Vendor vendor_;
  FindSymbol find_;
};

}  // namespace crossref::harness
