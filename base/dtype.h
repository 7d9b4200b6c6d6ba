// Element types, and rounding to them, without LibTorch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::inline base {

enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  float8_e4m3fn,
  float8_e5m2,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  complex64,
  complex128,
  float8_e8m0fnu,
  float4_e2m1fn_x2,
};

/// In the order of type promotion.
enum class Category : uint8_t { boolean, integer, floating, complex };

struct DTypeFacts {
  std::string_view name;
  Category category;
  int bytes;
  int precision = 0;     ///< Significant bits of a floating type, or of each part of a complex one.
  int min_exponent = 0;  ///< Its smallest normal number is 2 to this power.
  double max = 0;        ///< Its largest finite number.
  bool has_infinity = true;
  int64_t lowest = 0;  ///< The range of an integer type. A uint64 is held as the int64 with the same bits.
  int64_t highest = 0;
};

const DTypeFacts& facts(DType dtype);
inline std::string_view name(DType dtype) { return facts(dtype).name; }
inline bool is_floating(DType dtype) { return facts(dtype).category == Category::floating; }
inline bool is_complex(DType dtype) { return facts(dtype).category == Category::complex; }
/// Whether the dtype is bool or an integer type.
inline bool is_whole(DType dtype) { return facts(dtype).category <= Category::integer; }
inline bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
/// Whether it is a floating type of one byte, such as float8_e4m3fn. float8_e8m0fnu is_encoded() instead.
inline bool is_float8(DType dtype) { return is_floating(dtype) && facts(dtype).bytes == 1; }
/// Whether an array of this dtype holds the bytes that encode its numbers, as an array of uint8 would. Such a
/// dtype counts as an integer type, and reference/packed.h decodes it.
inline bool is_encoded(DType dtype) {
  return dtype == DType::float8_e8m0fnu || dtype == DType::float4_e2m1fn_x2;
}

std::vector<std::string> dtype_names();

/// Takes PyTorch's spellings in any letter case: "float32", "torch.float", "fp32", "bf16", "long".
std::optional<DType> parse_dtype(std::string_view spelling);

/// The nearest value of a floating type, ties to even, in one rounding. Overflow gives infinity, or NaN if
/// the type has none.
double round_to(DType dtype, double value);

/// The value modulo an integer type's range. For bool, whether it is not zero.
int64_t wrap_to(DType dtype, int64_t value);

/// PyTorch's type promotion for two tensors that both have at least one dimension.
DType promote(DType a, DType b);

/// Whether PyTorch lets a result of type `from` be written into a tensor of type `to`.
inline bool can_cast(DType from, DType to) { return facts(from).category <= facts(to).category; }

}  // namespace crossref::inline base
