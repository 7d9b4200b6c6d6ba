// CUDA's descriptions of copies and fills, which graphs take too.
#pragma once

#include "sim/device/transfers.h"

namespace crossref::sim::device {

struct PitchedPointer {
  void* pointer;
  std::size_t pitch, width, height;
};

/// cudaMemcpy3DParms
struct BoxCopy {
  struct End {
    void* array;
    std::size_t x, y, z;
    PitchedPointer memory;
  } from, to;
  Extent extent;
  unsigned direction;
};

/// These throw if the description is invalid.
Copy copy_of(const BoxCopy* box);
Copy copy_of(void* to, const void* from, std::size_t bytes, unsigned direction);

}  // namespace crossref::sim::device
