// The driver's functions that make tensor maps.
#include <cstdio>
#include <cstring>

#include "sim/device/api/exports.h"
#include "sim/device/host_lines.h"
#include "sim/device/kernels.h"
#include "sim/device/report.h"
#include "sim/ptx/async/tensor_map.h"

namespace crossref::sim::device {
namespace {

/// The error is the program's to handle, and no fault. A real driver does not give the reason.
[[noreturn]] void reject_map(const std::string& why) {
  const std::string message =
      "crossref: the tensor map at " + describe(this_thread().line) + " is not valid: " + why;
  std::fprintf(stderr, "%s\n", with_host_lines(message).c_str());
  throw Failure{Error::invalid_value};
}

void require_map_place(const void* place) {
  require_hopper("a tensor map");
  require(place != nullptr);
  if (address_of(place) % 64 != 0) reject_map("its own address is not a multiple of 64");
}

void store_map(void* place, const ptx::TensorMap& map) {
  if (const std::string why = map.why_invalid(); !why.empty()) reject_map(why);
  std::memcpy(place, &map, sizeof map);
}

int encode_tiled_map(void* place, unsigned type, unsigned rank, std::uint64_t address,
                     const std::uint64_t* sizes, const std::uint64_t* strides, const unsigned* box,
                     const unsigned* steps, unsigned interleave, unsigned swizzle, unsigned promotion,
                     unsigned fill) {
  return traced([=] {
    require_map_place(place);
    const auto require_within = [](const std::string& what, std::uint64_t value, std::uint64_t least,
                                   std::uint64_t most) {
      if (value >= least && value <= most) return;
      reject_map(what + " is " + std::to_string(value) + ", and must be from " + std::to_string(least) +
                 " to " + std::to_string(most));
    };
    // The later types and swizzles are Blackwell's.
    constexpr std::uint16_t types_in_ptx[] = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12};
    require_within("the element type", type, 0, std::size(types_in_ptx) - 1);
    require_within("the swizzle", swizzle, 0, 3);
    require_within("the interleave", interleave, 0, 2);
    require_within("the L2 promotion", promotion, 0, 3);
    require_within("the fill", fill, 0, 1);
    require_within("the rank", rank, interleave != 0 ? 3 : 1, ptx::most_tensor_rank);
    require(sizes != nullptr && box != nullptr && steps != nullptr && (strides != nullptr || rank == 1));
    if (interleave != 0) {
      refuse("a tensor map of an interleaved tensor");
      throw Failure{Error::not_supported};
    }
    ptx::TensorMap map{.address = address,
                       .last_axis = rank - 1,
                       .type = types_in_ptx[type],
                       .swizzle = static_cast<std::uint16_t>(swizzle),
                       .fill = static_cast<std::uint16_t>(fill)};
    for (unsigned axis = 0; axis < rank; ++axis) {
      require_within("the size of dimension " + std::to_string(axis), sizes[axis], 1, std::uint64_t{1} << 32);
      map.sizes[axis] = static_cast<std::uint32_t>(sizes[axis]);
      map.box[axis] = box[axis];
      map.steps[axis] = steps[axis];
      if (axis > 0) map.strides[axis - 1] = strides[axis - 1];
    }
    store_map(place, map);
  });
}

int replace_map_address(void* place, std::uint64_t address) {
  return traced([=] {
    require_map_place(place);
    ptx::TensorMap map;
    std::memcpy(&map, place, sizeof map);
    map.address = address;
    store_map(place, map);
  });
}

}  // namespace

CROSSREF_DRIVER(cuTensorMapEncodeTiled, encode_tiled_map)
CROSSREF_DRIVER(cuTensorMapReplaceAddress, replace_map_address)

}  // namespace crossref::sim::device
