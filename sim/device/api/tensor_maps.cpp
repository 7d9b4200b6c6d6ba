// The driver's functions that make tensor maps.
#include <algorithm>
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

void require_within(const std::string& what, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value >= least && value <= most) return;
  reject_map(what + " is " + std::to_string(value) + ", and must be from " + std::to_string(least) + " to " +
             std::to_string(most));
}

/// The arguments that both kinds of map have.
struct MapArguments {
  unsigned type, rank;
  std::uint64_t address;
  const std::uint64_t *sizes, *strides;
  const unsigned* steps;
  unsigned interleave, swizzle, promotion, fill;
};

/// It checks what would not fit the map's fields, and TensorMap::why_invalid() checks the rest.
ptx::TensorMap map_without_box(const MapArguments& given, bool is_im2col) {
  // The later types and swizzles are Blackwell's.
  constexpr std::uint8_t types_in_ptx[] = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12};
  require_within("the element type", given.type, 0, std::ssize(types_in_ptx) - 1);
  require_within("the swizzle", given.swizzle, 0, 3);
  require_within("the interleave", given.interleave, 0, 2);
  require_within("the L2 promotion", given.promotion, 0, 3);
  require_within("the fill", given.fill, 0, 1);
  require_within("the rank", given.rank, given.interleave != 0 || is_im2col ? 3 : 1, ptx::most_tensor_rank);
  require(given.sizes != nullptr && given.steps != nullptr && (given.strides != nullptr || given.rank == 1));
  if (given.interleave != 0) {
    refuse("a tensor map of an interleaved tensor");
    throw Failure{Error::not_supported};
  }
  ptx::TensorMap map{.address = given.address,
                     .last_axis = static_cast<std::uint8_t>(given.rank - 1),
                     .type = types_in_ptx[given.type],
                     .swizzle = static_cast<std::uint8_t>(given.swizzle),
                     .fill = static_cast<std::uint8_t>(given.fill),
                     .is_im2col = static_cast<std::uint8_t>(is_im2col)};
  for (unsigned axis = 0; axis < given.rank; ++axis) {
    const std::string of_axis = " of dimension " + std::to_string(axis);
    require_within("the size" + of_axis, static_cast<std::int64_t>(given.sizes[axis]), 1,
                   std::int64_t{1} << 32);
    require_within("the element stride" + of_axis, given.steps[axis], 1, 8);
    map.sizes[axis] = static_cast<std::uint32_t>(given.sizes[axis]);
    map.steps[axis] = given.steps[axis];
    if (axis > 0) map.strides[axis - 1] = given.strides[axis - 1];
  }
  return map;
}

int encode_tiled_map(void* place, unsigned type, unsigned rank, std::uint64_t address,
                     const std::uint64_t* sizes, const std::uint64_t* strides, const unsigned* box,
                     const unsigned* steps, unsigned interleave, unsigned swizzle, unsigned promotion,
                     unsigned fill) {
  return traced([=] {
    require_map_place(place);
    ptx::TensorMap map =
        map_without_box({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill},
                        /*is_im2col=*/false);
    std::copy_n(&out(box), rank, map.box.begin());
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

/// It has too many arguments for CROSSREF_DRIVER.
CROSSREF_EXPORT int cuTensorMapEncodeIm2col(void* place, unsigned type, unsigned rank, std::uint64_t address,
                                            const std::uint64_t* sizes, const std::uint64_t* strides,
                                            const int* lower, const int* upper, unsigned channels,
                                            unsigned pixels, const unsigned* steps, unsigned interleave,
                                            unsigned swizzle, unsigned promotion, unsigned fill) {
  const bool was_in_driver = std::exchange(this_thread().in_driver, true);
  const int error = traced([=] {
    require_map_place(place);
    ptx::TensorMap map =
        map_without_box({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill},
                        /*is_im2col=*/true);
    require(lower != nullptr && upper != nullptr);
    map.box = {channels, pixels};
    // The axes of the image share 16 bits.
    const int limit = 1 << (16 / (rank - 2) - 1);
    for (unsigned axis = 0; axis < rank - 2; ++axis) {
      for (const int corner : {lower[axis], upper[axis]})
        require_within("a corner of dimension " + std::to_string(axis + 1), corner, -limit, limit - 1);
      map.lower[axis] = static_cast<std::int16_t>(lower[axis]);
      map.upper[axis] = static_cast<std::int16_t>(upper[axis]);
    }
    store_map(place, map);
  });
  this_thread().in_driver = was_in_driver;
  return error;
}

CROSSREF_DRIVER(cuTensorMapEncodeTiled, encode_tiled_map)
CROSSREF_DRIVER(cuTensorMapReplaceAddress, replace_map_address)

}  // namespace crossref::sim::device
