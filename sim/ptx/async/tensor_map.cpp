#include "sim/ptx/async/tensor_map.h"

#include <algorithm>
#include <cstring>

#include "sim/memory/architecture.h"

namespace crossref::sim::ptx {
namespace {

/// By the numbers of `tensormap.replace`. Those of the driver differ.
constexpr std::array<Type, 13> map_types{{{Type::Kind::unsigned_integer, 8},
                                          {Type::Kind::unsigned_integer, 16},
                                          {Type::Kind::unsigned_integer, 32},
                                          s32,
                                          {Type::Kind::unsigned_integer, 64},
                                          {Type::Kind::signed_integer, 64},
                                          {Type::Kind::real, 16},
                                          f32,
                                          f32,
                                          f64,
                                          {Type::Kind::bfloat, 16},
                                          f32,
                                          f32}};
constexpr unsigned first_tf32_map_type = 11;

/// A NaN in every floating type, and the one that `fma.oob` looks for.
constexpr std::uint64_t outside_nan = 0x7ff77ff77ff77ff7;

/// The swizzle's pattern repeats every few rows of this many bytes.
constexpr std::uint32_t swizzle_row_bytes = 128;

std::uint32_t swizzle_bytes(const TensorMap& map) { return chunk_bytes << map.swizzle; }

std::int64_t size_along(const TensorMap& map, std::size_t axis) {
  return std::int64_t{map.sizes[axis] - 1} + 1;
}

/// The indices that the rows of a box take along one axis. After the last, they start again, and the next
/// axis moves on.
struct AxisWalk {
  std::int64_t index{}, first{}, last{};
};

AxisWalk walk_along(const TensorMap& map, std::size_t axis, std::int64_t start) {
  if (map.is_im2col == 0) return {start, start, start + map.box[axis] - 1};
  // The last axis counts the images, and the pixels may run past its end.
  if (axis == map.last_axis) return {start, start, INT64_MAX};
  return {start, map.lower[axis - 1], size_along(map, axis) - 1 + map.upper[axis - 1]};
}

std::uint64_t rows_of_box(const TensorMap& map) {
  if (map.is_im2col != 0) return map.box[1];
  std::uint64_t rows = 1;
  for (std::size_t axis = 1; axis <= map.last_axis; ++axis)
    rows *= (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
  return rows;
}

std::string why_copy_is_illegal(const TensorMap& map, const BoxRequest& request) {
  const std::vector<std::int32_t>& coordinates = request.coordinates;
  if (const std::string why = map.why_invalid(); !why.empty()) return "its tensor map is not valid: " + why;
  if (coordinates.size() != map.last_axis + 1U) {
    return "it is for a tensor of rank " + std::to_string(coordinates.size()) +
           ", but its tensor map has rank " + std::to_string(map.last_axis + 1);
  }
  if (request.is_im2col != (map.is_im2col != 0))
    return request.is_im2col ? "its tensor map is not for im2col" : "its tensor map is for im2col";
  if (request.shared_address % swizzle_row_bytes != 0)
    return "its address in shared memory is not a multiple of 128";
  if (std::int64_t{coordinates[0]} * (map_types[map.type].bits / 8) % chunk_bytes != 0) {
    return "its box begins at element " + std::to_string(coordinates[0]) +
           " of a row, which is not at a multiple of 16 bytes";
  }
  if (const std::int32_t least = std::ranges::min(coordinates); request.is_store && least < 0)
    return "it stores a box at the coordinate " + std::to_string(least) +
           ", and only a load may have a negative one";
  for (std::size_t axis = 1; axis < map.last_axis; ++axis) {
    if (const AxisWalk walk = walk_along(map, axis, coordinates[axis]);
        walk.index < walk.first || walk.index > walk.last)
      return "its coordinate " + std::to_string(walk.index) + " lies outside the corners of its tensor map";
  }
  return "";
}

}  // namespace

std::string TensorMap::why_invalid() const {
  const auto wrong = [](const std::string& what, std::uint64_t value, const std::string& rule) {
    return what + " is " + std::to_string(value) + ", and must be " + rule;
  };
  if (last_axis >= most_tensor_rank) return wrong("the rank", std::uint64_t{last_axis} + 1, "from 1 to 5");
  if (type >= map_types.size()) return wrong("the element type", type, "from 0 to 12");
  if (interleave != 0) return wrong("the interleave", interleave, "0");
  if (swizzle > 3) return wrong("the swizzle", swizzle, "from 0 to 3");
  if (fill > 1) return wrong("the fill", fill, "0 or 1");
  if (fill == 1 && !map_types[type].is_float()) return "only a floating type can be filled with NaN";
  if (is_im2col != 0 && (box[1] < 1 || box[1] > 1024))
    return wrong("the number of pixels", box[1], "from 1 to 1024");
  if (address % chunk_bytes != 0) return "the tensor's address is not a multiple of 16";
  for (std::size_t axis = 0; axis <= last_axis; ++axis) {
    const auto of_axis = [&](const char* what) { return what + (" of dimension " + std::to_string(axis)); };
    const bool counts_pixels = is_im2col != 0 && axis > 0;
    if (!counts_pixels && (box[axis] < 1 || box[axis] > 256))
      return wrong(of_axis("the box's size"), box[axis], "from 1 to 256");
    if (counts_pixels && walk_along(*this, axis, 0).first > walk_along(*this, axis, 0).last)
      return of_axis("nothing lies between the corners");
    if (steps[axis] < 1 || steps[axis] > 8)
      return wrong(of_axis("the element stride"), steps[axis], "from 1 to 8");
    if (axis > 0 && (strides[axis - 1] % chunk_bytes != 0 || strides[axis - 1] >> 40 != 0))
      return wrong(of_axis("the stride in bytes"), strides[axis - 1], "a multiple of 16 below 2^40");
  }
  const std::uint32_t row = box[0] * map_types[type].bits / 8;
  if (row % chunk_bytes != 0) return wrong("the size in bytes of the box's rows", row, "a multiple of 16");
  if (swizzle != 0 && row > swizzle_bytes(*this))
    return wrong("the size in bytes of the box's rows", row,
                 "at most the swizzle's " + std::to_string(swizzle_bytes(*this)));
  return "";
}

Box box_at(std::span<const std::byte, tensor_map_bytes> bytes, const BoxRequest& request) {
  TensorMap map;
  std::memcpy(&map, bytes.data(), sizeof map);
  if (std::string why = why_copy_is_illegal(map, request); !why.empty())
    return {.why_illegal = std::move(why)};
  Box box{.fill = map.fill != 0 ? outside_nan : 0,
          .type = map_types[map.type],
          .rounds_to_tf32 = map.type >= first_tf32_map_type};

  const std::int64_t element = box.type.bits / 8, tensor_row = size_along(map, 0) * element;
  const std::uint32_t row_bytes = map.box[0] * element;
  // A row that is narrower than the swizzle still takes its whole width.
  const std::uint32_t pitch = map.swizzle != 0 ? swizzle_bytes(map) : row_bytes;
  const std::uint32_t swizzled_bits = swizzle_bytes(map) - chunk_bytes;
  const std::uint64_t rows = rows_of_box(map);
  if (rows * pitch > architectures.back().most_shared_bytes)
    return {.why_illegal =
                "its box has " + std::to_string(rows * pitch) + " bytes, which no shared memory holds"};

  std::array<AxisWalk, most_tensor_rank> walks;
  for (std::size_t axis = 1; axis <= map.last_axis; ++axis)
    walks[axis] = walk_along(map, axis, request.coordinates[axis]);
  box.chunks.reserve(rows * row_bytes / chunk_bytes);
  for (std::uint32_t row = 0; row < rows; ++row) {
    std::uint64_t row_address = map.address;
    bool is_inside = true, moves = true;
    for (std::size_t axis = 1; axis <= map.last_axis; ++axis) {
      AxisWalk& walk = walks[axis];
      const std::int64_t index = walk.index + request.offsets[axis];
      is_inside &= index >= 0 && index < size_along(map, axis);
      row_address += index * map.strides[axis - 1];
      if (moves) walk.index += map.steps[axis];
      moves = walk.index > walk.last;
      if (moves) walk.index = walk.first;
    }
    for (std::uint32_t byte = 0; byte < row_bytes; byte += chunk_bytes) {
      const std::int64_t offset = request.coordinates[0] * element + byte;
      const std::int64_t inside =
          is_inside && offset >= 0 ? std::clamp<std::int64_t>(tensor_row - offset, 0, chunk_bytes) : 0;
      const std::uint32_t plain = request.shared_address + row * pitch + byte;
      box.chunks.push_back({.global = row_address + offset,
                            .shared = plain ^ (plain / swizzle_row_bytes * chunk_bytes & swizzled_bits),
                            .end = static_cast<std::uint8_t>(inside)});
    }
  }
  return box;
}

}  // namespace crossref::sim::ptx
