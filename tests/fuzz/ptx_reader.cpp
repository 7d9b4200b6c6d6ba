// It needs only sim/, so that it can be built without LibTorch.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <deque>
#include <stdexcept>
#include <vector>

#include "sim/ptx/launch.h"
#include "tests/fuzz/readers.h"

namespace crossref::fuzz {
namespace {

using namespace crossref::sim;

struct OutOfMemory {};

class DeviceMemory {
 public:
  Allocation& allocate(const std::string& name, std::size_t size) {
    if (size > spacing / 4 || allocations_.size() == 64) throw OutOfMemory();
    std::byte* data = contents_.emplace_back(size).data();
    allocations_.push_back(
        {.address = spacing * (allocations_.size() + 1), .size = size, .data = data, .name = name});
    return allocations_.back();
  }

  Allocation* find(std::uint64_t address) {
    const std::uint64_t index = (address + spacing / 2) / spacing - 1;
    return index < allocations_.size() ? &allocations_[index] : nullptr;
  }

 private:
  static constexpr std::uint64_t spacing = 1 << 20;
  std::deque<std::vector<std::byte>> contents_;
  std::deque<Allocation> allocations_;
};

/// Each parameter of 8 bytes gets the address of its own memory. False if the kernel is refused.
bool run_briefly(const ptx::Kernel& kernel, DeviceMemory& memory) {
  std::vector<std::byte> parameters(kernel.parameter_bytes, std::byte{1});
  for (const auto& [offset, size] : kernel.parameters) {
    if (size != sizeof(std::uint64_t)) continue;
    Allocation& buffer = memory.allocate("", 2048);
    for (std::size_t i = 0; i < buffer.size; ++i) buffer.data[i] = static_cast<std::byte>(i * i % 7 * 51);
    buffer.set.add(0, buffer.size / 2);
    std::memcpy(parameters.data() + offset, &buffer.address, size);
  }
  const ptx::Outcome outcome = ptx::run({.kernel = &kernel,
                                         .block = {34, 1, 1},
                                         .dynamic_shared = 256,
                                         .parameters = parameters,
                                         .find = [&](std::uint64_t address) { return memory.find(address); },
                                         .budget = 2000});
  if (outcome.ending != ptx::Ending::finished && outcome.message.empty() && outcome.faults.empty())
    throw std::logic_error("a launch has stopped, and does not say why");
  return outcome.ending != ptx::Ending::unsupported;
}

void require_line(std::string_view message, std::string_view bytes) {
  constexpr std::string_view start = "fuzz.ptx:";
  long line = 0;
  if (message.starts_with(start))
    std::from_chars(message.data() + start.size(), message.data() + message.size(), line);
  if (line < 1 || line > 1 + std::ranges::count(bytes, '\n'))
    throw std::logic_error("this error names no line of the text: " + std::string(message));
}

}  // namespace

bool feed_ptx(std::string_view bytes) {
  DeviceMemory memory;
  try {
    ptx::Module module(std::string(bytes), "fuzz.ptx",
                       [&](const std::string& name, std::size_t size) -> Allocation& {
                         return memory.allocate(name, size);
                       });
    return std::ranges::all_of(module.kernel_names(), [&](const std::string& name) {
      const ptx::Kernel* kernel = module.find_kernel(name);
      if (kernel == nullptr) throw std::logic_error("a listed kernel cannot be found: " + name);
      return run_briefly(*kernel, memory);
    });
  } catch (const ptx::SyntaxError& error) {
    require_line(error.what(), bytes);
    return false;
  } catch (const OutOfMemory&) {
    return false;
  }
}

}  // namespace crossref::fuzz
