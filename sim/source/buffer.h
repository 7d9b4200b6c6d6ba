// The memory that a kernel is allowed to access.
#pragma once

#include <cstddef>
#include <string>

namespace crossref::sim {

/// Memory that stands for a device allocation. A kernel may touch nothing else but its own variables.
struct Buffer {
  const void* begin{};
  std::size_t size{};
  std::string name;  ///< For messages; may be empty.
};

}  // namespace crossref::sim
