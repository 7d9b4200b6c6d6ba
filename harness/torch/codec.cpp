#include "harness/torch/codec.h"

#include <c10/util/BFloat16.h>
#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Float8_e4m3fnuz.h>
#include <c10/util/Float8_e5m2.h>
#include <c10/util/Float8_e5m2fnuz.h>
#include <c10/util/Half.h>

#include <cstring>
#include <type_traits>

namespace crossref::harness {
namespace {

/// Calls `use` with a value of the type that stores an element, or each part of a complex one.
template <class Use>
void with_storage_type(DType dtype, Use use) {
  switch (dtype) {
    case DType::boolean:
    case DType::uint8:
    case DType::float8_e8m0fnu:
    case DType::float4_e2m1fn_x2:
      return use(uint8_t{});
    case DType::int8:
      return use(int8_t{});
    case DType::int16:
      return use(int16_t{});
    case DType::int32:
      return use(int32_t{});
    case DType::int64:
    case DType::uint64:
      return use(int64_t{});
    case DType::uint16:
      return use(uint16_t{});
    case DType::uint32:
      return use(uint32_t{});
    case DType::float16:
      return use(c10::Half{});
    case DType::bfloat16:
      return use(c10::BFloat16{});
    case DType::float32:
    case DType::complex64:
      return use(float{});
    case DType::float64:
    case DType::complex128:
      return use(double{});
    case DType::float8_e4m3fn:
      return use(c10::Float8_e4m3fn{});
    case DType::float8_e5m2:
      return use(c10::Float8_e5m2{});
    case DType::float8_e4m3fnuz:
      return use(c10::Float8_e4m3fnuz{});
    case DType::float8_e5m2fnuz:
      return use(c10::Float8_e5m2fnuz{});
  }
}

/// Calls `visit(offset)` for each stored number in turn, in units of its size.
template <class Visit>
void for_each_part(DType dtype, Shape sizes, Shape strides, Visit visit) {
  if (is_complex(dtype)) {
    for (int64_t& stride : strides) stride *= 2;
    sizes.push_back(2);
    strides.push_back(1);
  }
  for_each_offset(sizes, strides, visit);
}

}  // namespace

void encode(const Array& array, const Shape& strides, std::byte* first) {
  with_storage_type(array.dtype, [&]<class T>(T /*tag*/) {
    // The stores are of bytes, which may alias anything, so the visitor holds its own copy of each pointer.
    const auto visit = [whole = array.whole.data(), real = array.real.data(), first](int64_t at) mutable {
      T element;
      if constexpr (std::is_integral_v<T>) {
        element = static_cast<T>(*whole++);
      } else {
        element = static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(*real++);
      }
      std::memcpy(first + at * static_cast<int64_t>(sizeof(T)), &element, sizeof(T));
    };
    for_each_part(array.dtype, array.sizes, strides, visit);
  });
}

Array decode(DType dtype, const Shape& sizes, const Shape& strides, const std::byte* first) {
  Array array = Array::zeros(dtype, sizes);
  array.strides = strides;
  with_storage_type(dtype, [&]<class T>(T /*tag*/) {
    int64_t next = 0;
    for_each_part(dtype, sizes, strides, [&](int64_t at) {
      T element;
      std::memcpy(static_cast<void*>(&element), first + at * static_cast<int64_t>(sizeof(T)), sizeof(T));
      if constexpr (std::is_integral_v<T>) {
        array.whole[next++] = element;  // NOLINT(bugprone-signed-char-misuse): an int8 is a number.
      } else {
        array.real[next++] = static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(element);
      }
    });
  });
  return array;
}

}  // namespace crossref::harness
