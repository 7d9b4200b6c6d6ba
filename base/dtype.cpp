#include "base/dtype.h"

#include <array>
#include <limits>
#include <utility>

#include "base/text.h"

namespace crossref::inline base {
namespace {

template <class T>
constexpr DTypeFacts integer(std::string_view name) {
  return {.name = name,
          .category = Category::integer,
          .bytes = sizeof(T),
          .lowest = std::numeric_limits<T>::min(),
          .highest = std::numeric_limits<T>::max()};
}

constexpr double float_max = std::numeric_limits<float>::max();
constexpr double double_max = std::numeric_limits<double>::max();

constexpr std::array<DTypeFacts, 21> table = {{
    {.name = "bool", .category = Category::boolean, .bytes = 1, .highest = 1},
    integer<uint8_t>("uint8"),
    integer<int8_t>("int8"),
    integer<int16_t>("int16"),
    integer<int32_t>("int32"),
    integer<int64_t>("int64"),
    integer<uint16_t>("uint16"),
    integer<uint32_t>("uint32"),
    integer<int64_t>("uint64"),
    {"float16", Category::floating, 2, 11, -14, 65504.0},
    {"bfloat16", Category::floating, 2, 8, -126, 0x1.fep127},
    {"float32", Category::floating, 4, 24, -126, float_max},
    {"float64", Category::floating, 8, 53, -1022, double_max},
    {"float8_e4m3fn", Category::floating, 1, 4, -6, 448.0, false},
    {"float8_e5m2", Category::floating, 1, 3, -14, 57344.0},
    {"float8_e4m3fnuz", Category::floating, 1, 4, -7, 240.0, false},
    {"float8_e5m2fnuz", Category::floating, 1, 3, -15, 57344.0, false},
    {"complex64", Category::complex, 8, 24, -126, float_max},
    {"complex128", Category::complex, 16, 53, -1022, double_max},
    integer<uint8_t>("float8_e8m0fnu"),
    integer<uint8_t>("float4_e2m1fn_x2"),
}};

constexpr std::array<std::pair<std::string_view, DType>, 20> aliases = {{
    {"boolean", DType::boolean},  {"byte", DType::uint8},         {"char", DType::int8},
    {"short", DType::int16},      {"int", DType::int32},          {"i32", DType::int32},
    {"long", DType::int64},       {"i64", DType::int64},          {"half", DType::float16},
    {"fp16", DType::float16},     {"f16", DType::float16},        {"bf16", DType::bfloat16},
    {"float", DType::float32},    {"fp32", DType::float32},       {"f32", DType::float32},
    {"double", DType::float64},   {"fp64", DType::float64},       {"f64", DType::float64},
    {"cfloat", DType::complex64}, {"cdouble", DType::complex128},
}};

}  // namespace

const DTypeFacts& facts(DType dtype) { return table[static_cast<std::size_t>(dtype)]; }

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const DTypeFacts& type : table) names.emplace_back(type.name);
  return names;
}

std::optional<DType> parse_dtype(std::string_view spelling) {
  std::string plain = lowercase(spelling);
  if (plain.starts_with("torch.")) plain.erase(0, 6);
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (table[i].name == plain) return static_cast<DType>(i);
  }
  for (const auto& [alias, dtype] : aliases) {
    if (alias == plain) return dtype;
  }
  return std::nullopt;
}

int64_t wrap_to(DType dtype, int64_t value) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  const DTypeFacts& type = facts(dtype);
  const int spare = 64 - 8 * type.bytes;
  const uint64_t top = static_cast<uint64_t>(value) << spare;
  return type.lowest < 0 ? static_cast<int64_t>(top) >> spare : static_cast<int64_t>(top >> spare);
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (facts(a).category > facts(b).category) std::swap(a, b);
  if (is_complex(b)) return facts(a).precision == 53 ? DType::complex128 : b;
  if (facts(a).category != facts(b).category) return b;
  if (facts(a).bytes != facts(b).bytes) return facts(a).bytes > facts(b).bytes ? a : b;
  // Two types of one width, neither of which holds the other.
  return is_floating(a) ? DType::float32 : DType::int16;
}

}  // namespace crossref::inline base
