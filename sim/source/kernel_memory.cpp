#include "sim/source/kernel_memory.h"

#include <link.h>

#include <algorithm>
#include <span>

#include "sim/memory/memory_check.h"
#include "sim/source/engine_state.h"

namespace crossref::sim {
namespace {

constexpr std::size_t max_dynamic_shared = std::size_t{256} << 10;

std::vector<Buffer> file_scope_shared;
std::size_t static_shared_size = 0;

struct Segment {
  std::uintptr_t begin{};
  std::size_t size{};
  bool writable{};
};

/// The loaded segments of the library that holds `code`.
std::vector<Segment> segments_of_module(const void* code) {
  struct Search {
    std::uintptr_t code{};
    std::vector<Segment> segments;
  } search{.code = reinterpret_cast<std::uintptr_t>(code)};
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* data) {
        auto& [code, segments] = *static_cast<Search*>(data);
        segments.clear();
        for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type != PT_LOAD) continue;
          segments.push_back(
              {module->dlpi_addr + header.p_vaddr, header.p_memsz, (header.p_flags & PF_W) != 0});
        }
        const auto at = code;
        return static_cast<int>(
            std::ranges::any_of(segments, [&](auto& s) { return at - s.begin < s.size; }));
      },
      &search);
  return search.segments;
}

}  // namespace

void begin_kernel_memory(const std::vector<Buffer>& buffers) {
  static_shared_size = 0;
  begin_memory(buffers, abi::shared_guard);
  for (const Segment& segment : segments_of_module(reinterpret_cast<const void*>(engine.kernel.run))) {
    checker.regions.add(segment.writable ? Space::statics : Space::constant,
                        reinterpret_cast<const void*>(segment.begin), segment.size, "");  // NOLINT
  }
  checker.regions.add(Space::constant, engine.kernel.arguments, engine.kernel.arguments_size, "");
  add_shared(abi::dynamic_shared + abi::shared_guard,
             std::min(engine.shape.dynamic_shared, max_dynamic_shared), "dynamic shared memory");
  for (const Buffer& variable : file_scope_shared) add_shared(variable.begin, variable.size, variable.name);
}

std::size_t static_shared_bytes() { return static_shared_size; }

bool abi::declare_shared(void* variable, std::size_t size, const char* name, bool at_file_scope) {
  const auto is_it = [&](const Region* region) { return region->data() == variable; };
  if (!at_file_scope && (!engine.running || std::ranges::any_of(checker.regions.shared(), is_it)))
    return true;
  const std::string label = std::string("shared '") + name + "'";
  if (at_file_scope) {
    file_scope_shared.push_back({variable, size, label});
  } else {
    add_shared(variable, size, label);
    static_shared_size += size;
  }
  return true;
}

alignas(1024) char abi::dynamic_shared[max_dynamic_shared + 2 * shared_guard];

}  // namespace crossref::sim
