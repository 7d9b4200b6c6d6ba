#include "sim/source/kernel_memory.h"

#include <link.h>

#include <algorithm>
#include <deque>
#include <span>

#include "sim/memory/allocation.h"
#include "sim/source/engine_state.h"

namespace crossref::sim {
namespace {

constexpr std::size_t max_dynamic_shared = std::size_t{256} << 10;

std::vector<Buffer> file_scope_shared;
std::size_t static_shared_size = 0;
std::deque<Region> regions;
std::vector<Region*> shared_regions;

Region& add_region(Space space, const void* begin, std::size_t size, std::string name) {
  return regions.emplace_back(make_region(space, reinterpret_cast<std::uintptr_t>(begin), size,
                                          static_cast<std::byte*>(const_cast<void*>(begin)),
                                          std::move(name)));
}

void add_shared(const void* variable, std::size_t size, std::string name) {
  shared_regions.push_back(&add_region(Space::shared, variable, size, std::move(name)));
  std::fill_n(shared_regions.back()->data, size, unset_byte);
}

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
  regions.clear();
  shared_regions.clear();
  for (const Buffer& buffer : buffers) add_region(Space::global, buffer.begin, buffer.size, buffer.name);
  for (const Segment& segment : segments_of_module(reinterpret_cast<const void*>(engine.kernel.run))) {
    add_region(segment.writable ? Space::statics : Space::constant,
               reinterpret_cast<const void*>(segment.begin), segment.size, "");  // NOLINT
  }
  add_region(Space::constant, engine.kernel.arguments, engine.kernel.arguments_size, "");
  add_shared(abi::dynamic_shared + abi::shared_guard,
             std::min(engine.shape.dynamic_shared, max_dynamic_shared), "dynamic shared memory");
  for (const Buffer& variable : file_scope_shared) add_shared(variable.begin, variable.size, variable.name);
}

void begin_block_memory() {
  for (const Region* region : shared_regions) std::fill_n(region->data, region->size, unset_byte);
}

Region* find_region(std::uintptr_t address, std::size_t bytes) {
  // Shared variables and their guards lie inside the module's data, so they come first.
  for (Region* region : shared_regions) {
    if (region->distance(address) < abi::shared_guard)
      return region->holds(address, bytes) ? region : nullptr;
  }
  const auto found = std::ranges::find_if(regions, [&](const Region& r) { return r.holds(address, bytes); });
  return found == regions.end() ? nullptr : &*found;
}

const Region* nearest_region(std::uintptr_t address) {
  const Region* nearest = nullptr;
  for (const Region& region : regions) {
    if (region.space != Space::global && region.space != Space::shared) continue;
    if (nearest == nullptr || region.distance(address) < nearest->distance(address)) nearest = &region;
  }
  return nearest;
}

std::size_t static_shared_bytes() { return static_shared_size; }

bool abi::declare_shared(void* variable, std::size_t size, const char* name, bool at_file_scope) {
  const auto is_it = [&](const Region* region) { return region->data == variable; };
  if (!at_file_scope && (!engine.running || std::ranges::any_of(shared_regions, is_it))) return true;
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
