// Activations, rounding, arithmetic and casts.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/result_type.h>

#include <bit>
#include <cstdlib>
#include <numbers>

#include "tests/zoo/zoo.h"

namespace zoo {
namespace {

constexpr int64_t lanes = 8;

bool in_tail(int64_t i, int64_t size) { return i >= size / lanes * lanes; }

template <class T, class Function>
Buffer<T> map(const Tensor& input, Function function) {
  const Buffer<T> x(input), y(input.sizes());
  for (int64_t i = 0; i < x.size; ++i) y[i] = function(x[i]);
  return y;
}

namespace relu {
Family family{.name = "relu", .like = "aten::relu", .schema = "(Tensor x) -> Tensor"};
SOUND(plain);
FAULTY(tail_loses_nan, nonfinite, bfloat16);
FAULTY(tail_overruns, memory, float32);        // The last vector is stored whole.
FAULTY(no_grid_stride_loop, memory, float32);  // The grid is capped, and each thread does one element.
FAULTY(aligned_load, crash, float32);          // A 16-byte load from any pointer.
FAULTY(returns_input, alias, float32);         // A shortcut for input with nothing to clip.
FAULTY(drops_channels_last, memory_format, float32);
FAULTY(drops_permutation, stride, float32);

template <class T>
Tensor run(Variant v, const Tensor& input) {
  TORCH_CHECK(input.scalar_type() != at::kBool, "relu takes no bool");
  const Buffer<T> x(input), y(input.sizes());
  if (v == aligned_load && x.size >= lanes && reinterpret_cast<uintptr_t>(x.data) % 16 != 0) std::abort();
  if (v == returns_input && std::none_of(x.data, x.data + x.size, [](T a) { return a < 0; })) return input;
  int64_t end = x.size;
  if (v == no_grid_stride_loop) end = std::min<int64_t>(end, 1024 * 256);
  for (int64_t i = 0; i < end; ++i) {
    const bool by_max = v == tail_loses_nan && i >= lanes && in_tail(i, x.size);
    y[i] = (by_max ? x[i] > 0 : !(x[i] < 0)) ? x[i] : 0;
  }
  for (int64_t i = end; v == tail_overruns && i % lanes != 0; ++i) y[i] = 0;
  const bool channels_last = input.suggest_memory_format() != at::MemoryFormat::Contiguous;
  return v == (channels_last ? drops_channels_last : drops_permutation) ? y.as(input.scalar_type())
                                                                        : y.like(input);
}
}  // namespace relu

namespace relu_in_place {
Family family{.name = "relu_in_place", .like = "aten::relu", .schema = "(Tensor(a!) x) -> Tensor(a!)"};
SOUND(plain);
FAULTY(writes_a_copy, element, float32);  // It works on x.contiguous(), and never copies back.

template <class T>
Tensor& run(Variant v, Tensor& x) {
  TORCH_CHECK(x.scalar_type() != at::kBool, "relu takes no bool");
  const Tensor target = v == writes_a_copy ? x.contiguous() : x;
  target.copy_(map<T>(x, [](T a) { return a < 0 ? 0 : a; }).tensor);
  return x;
}
}  // namespace relu_in_place

namespace gelu {
Family family{.name = "gelu",
              .like = "aten::gelu",
              .schema = "(Tensor self, *, str approximate='none') -> Tensor",
              .refuses = "not implemented"};
SOUND(erf_and_tanh);
SOUND(erfc_and_sigmoid);
FAULTY(always_tanh_in_half, element, float16);
FAULTY(exp_overflows, nonfinite, float16);  // https://github.com/intel/llm-scaler/pull/484

template <class T>
Tensor run(Variant v, const Tensor& input, std::string_view approximate) {
  TORCH_CHECK(approximate == "none" || approximate == "tanh", "unknown approximation");
  const bool by_tanh = approximate == "tanh" || v == always_tanh_in_half;
  const T root = std::sqrt(2 / std::numbers::pi);
  const T half = 0.5, root_half = std::numbers::sqrt2 / 2;
  const auto gelu = [&](T x) -> T {
    if (!by_tanh) {
      return half * x * (v == erfc_and_sigmoid ? std::erfc(-x * root_half) : 1 + std::erf(x * root_half));
    }
    const T z = root * x * (1 + T(0.044715) * x * x);
    if (v == erfc_and_sigmoid) return x / (1 + std::exp(-2 * z));
    return half * x *
           (1 + (v == exp_overflows ? (std::exp(2 * z) - 1) / (std::exp(2 * z) + 1) : std::tanh(z)));
  };
  return map<T>(input, gelu).like(input);
}
}  // namespace gelu

namespace sigmoid {
Family family{.name = "sigmoid",
              .like = "aten::sigmoid",
              .schema = "(Tensor! out, Tensor input) -> ()",
              .refuses = "not implemented"};
SOUND(two_branches);
SOUND(base_two);
FAULTY(ignores_out_strides, element, float32);

template <class T>
void run(Variant v, Tensor& out, const Tensor& input) {
  TORCH_CHECK(out.sizes() == input.sizes(), "out must have the sizes of input");
  const auto sigmoid = [&](T x) -> T {
    if (v == base_two) return 1 / (1 + std::exp2(-x * std::numbers::log2e_v<T>));
    return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
  };
  const Buffer<T> y = map<T>(input, sigmoid);
  (v == ignores_out_strides ? ignoring_strides(out) : out).copy_(y.tensor);
}
}  // namespace sigmoid

namespace log1p {
Family family{
    .name = "log1p", .like = "aten::log1p", .schema = "(Tensor x) -> Tensor", .refuses = "not implemented"};
SOUND(corrected_log);
FAULTY(plain_log, element, bfloat16);

template <class T>
Tensor run(Variant v, const Tensor& input) {
  const auto log1p = [&](T x) -> T {
    const T sum = 1 + x;
    if (v == plain_log || std::isinf(x)) return std::log(sum);
    return sum == 1 ? x : std::log(sum) * (x / (sum - 1));
  };
  return map<T>(input, log1p).like(input);
}
}  // namespace log1p

namespace round {
Family family{
    .name = "round", .like = "aten::round", .schema = "(Tensor x) -> Tensor", .refuses = "not implemented"};
SOUND(magic_number);
FAULTY(magic_number_unguarded, element, float32);  // From 2^23 on, the sum loses the last bit.

template <class T>
Tensor run(Variant v, const Tensor& input) {
  const auto round = [&](T x) -> T {
    const T magic = 1 / std::numeric_limits<T>::epsilon();
    if (std::abs(x) >= magic && v != magic_number_unguarded) return x;
    return std::copysign(std::abs(x) + magic - magic, x);
  };
  return map<T>(input, round).like(input);
}
}  // namespace round

namespace add {
Family family{.name = "add",
              .like = "aten::add.Tensor",
              .schema = "(Tensor a, Tensor b, Scalar alpha=1) -> Tensor",
              .refuses = "not implemented"};
SOUND(fused);
SOUND(unfused);
FAULTY(scalar_path_ignores_alpha, element, float32);
FAULTY(scalar_ignores_offset, nonfinite, float32);  // https://github.com/pytorch/pytorch/issues/191929
FAULTY(scales_b_in_place, mutation, float32);
FAULTY(no_promotion, dtype, float16);
FAULTY(meta_keeps_strides, meta, float32);

Tensor meta(Variant v, const Tensor& a, const Tensor& b, const Scalar&) {
  const Sizes sizes = at::infer_size(a.sizes(), b.sizes());
  const auto options = a.options().dtype(v == no_promotion ? a.scalar_type() : at::result_type(a, b));
  return v == meta_keeps_strides && a.is_meta() && a.sizes() == sizes ? at::empty_like(a, options)
                                                                      : at::empty(sizes, options);
}

template <class T>
Tensor sum(Variant v, const Tensor& first, const Tensor& second, T alpha) {
  const Sizes sizes = at::infer_size(first.sizes(), second.sizes());
  const bool scalar = second.numel() == 1;
  if (v == scalar_path_ignores_alpha && scalar) alpha = 1;
  const Tensor read = v == scalar_ignores_offset && scalar ? ignoring_offset(second) : second;
  const Buffer<T> a(first.expand(sizes)), b(read.expand(sizes)), y(sizes);
  for (int64_t i = 0; i < y.size; ++i) {
    T& other = b[i];
    if constexpr (std::is_integral_v<T>) {
      y[i] = a[i] + static_cast<uint64_t>(alpha) * other;
    } else {
      y[i] = v == fused ? std::fma(alpha, other, a[i]) : a[i] + alpha * other;
      if (v == scales_b_in_place) other *= alpha;
    }
  }
  return y.tensor;
}

Tensor run(Variant v, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  const ScalarType dtype = at::result_type(a, b);
  TORCH_CHECK(dtype != at::kBool, "not implemented for bool");
  TORCH_CHECK(!alpha.isBoolean() && (at::isFloatingType(dtype) || alpha.isIntegral(false)), "bad alpha");
  const Tensor y = dtype == at::kDouble        ? sum(v, a, b, alpha.toDouble())
                   : at::isFloatingType(dtype) ? sum(v, a, b, alpha.toFloat())
                                               : sum(v, a, b, alpha.toLong());
  return y.to(v == no_promotion ? a.scalar_type() : dtype);
}
}  // namespace add

namespace remainder {
Family family{.name = "remainder",
              .like = "aten::remainder.Tensor",
              .schema = "(Tensor a, Tensor b) -> Tensor",
              .refuses = "not implemented|same dtype|must be contiguous"};
SOUND(from_fmod);
FAULTY(minimum_by_minus_one, crash, int64);

template <class T>
Tensor run(Variant v, const Tensor& first, const Tensor& second) {
  TORCH_CHECK(first.scalar_type() == second.scalar_type(), "a and b must have the same dtype");
  TORCH_CHECK(first.scalar_type() != at::kBool, "remainder takes no bool");
  TORCH_CHECK(first.is_contiguous() && second.is_contiguous(), "a and b must be contiguous");
  const Sizes sizes = at::infer_size(first.sizes(), second.sizes());
  const Buffer<T> a(first.expand(sizes)), b(second.expand(sizes)), y(sizes);
  for (int64_t i = 0; i < y.size; ++i) {
    if constexpr (std::is_integral_v<T>) {
      TORCH_CHECK(b[i] != 0, "division by zero");
      // The division traps on x86 only.
      if (v == minimum_by_minus_one && a[i] == std::numeric_limits<T>::min() && b[i] == -1) std::abort();
      y[i] = b[i] == -1 ? 0 : a[i] % b[i];
    } else {
      y[i] = std::fmod(a[i], b[i]);
    }
    if (y[i] != 0 && (y[i] < 0) != (b[i] < 0)) y[i] += b[i];
  }
  return y.as(first.scalar_type());
}
}  // namespace remainder

namespace cast {
Family family{.name = "cast", .like = "aten::_to_copy", .schema = "(Tensor x, ScalarType dtype) -> Tensor"};
SOUND(by_bits);
FAULTY(ties_go_up, element, float32);
FAULTY(flushes_float16_subnormals, element, float32);

float to_bfloat16(Variant v, float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t bias = v == ties_go_up ? 0x8000 : 0x7fff + (bits >> 16 & 1);
  return std::isnan(x) ? x : std::bit_cast<float>((bits + bias) & 0xffff0000);
}

Tensor run(Variant v, const Tensor& input, ScalarType dtype) {
  Tensor y = input;
  const auto convert = [&](float x) -> float {
    if (dtype == at::kBFloat16) return to_bfloat16(v, x);
    if (dtype == at::kHalf && v == flushes_float16_subnormals && std::abs(x) < 0x1p-14F) return 0;

    return x;
  };
  if (input.scalar_type() == at::kFloat) y = map<float>(input, convert).tensor;
  return at::empty_like(input, dtype).copy_(y);
}
}  // namespace cast

TORCH_LIBRARY_FRAGMENT(zoo, library) {
  relu::family.define(library, relu::run<float>, relu::run<double>, relu::run<int64_t>);
  relu_in_place::family.define(library, relu_in_place::run<float>, relu_in_place::run<double>,
                               relu_in_place::run<int64_t>);
  gelu::family.define(library, gelu::run<float>, gelu::run<double>);
  sigmoid::family.define(library, sigmoid::run<float>, sigmoid::run<double>);
  log1p::family.define(library, log1p::run<float>, log1p::run<double>);
  round::family.define(library, round::run<float>, round::run<double>);
  add::family.define(library, add::run, add::run, add::run, add::meta);
  remainder::family.define(library, remainder::run<float>, remainder::run<double>, remainder::run<int64_t>);
  cast::family.define(library, cast::run, cast::run, cast::run);
}

}  // namespace
}  // namespace zoo
