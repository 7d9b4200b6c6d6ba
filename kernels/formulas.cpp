#include "kernels/formulas.h"

#include <cfloat>
#include <cmath>

#include "kernels/launch.h"
#include "reference/attention.h"
#include "reference/convolution.h"
#include "reference/eigen.h"
#include "reference/norm.h"
#include "reference/pooling.h"
#include "reference/softmax.h"
#include "reference/unary.h"

namespace fused::formula {
namespace {

namespace reference = crossref::reference;
using crossref::Array;
using crossref::bracketed;
using crossref::DType;
using crossref::Output;
using crossref::Shape;
using reference::flat;
using reference::outputs;
using reference::require;

/// The tensor whose dtype is the call's.
const Array& leading(const Args& args, std::string_view tensor, int64_t least_rank = 1,
                     int64_t most_rank = 64) {
  const Array& x = args.tensor(tensor);
  require(x.dtype == DType::float32 || is_half(x.dtype), "{} must be float32, float16 or bfloat16, got {}",
          tensor, name(x.dtype));
  require(x.rank() >= least_rank && x.rank() <= most_rank, "{} cannot have {} dimensions", tensor, x.rank());
  return x;
}

/// Checks a tensor's dtype and sizes, if the tensor is given.
void require_tensor(const Args& args, std::string_view tensor, DType dtype, const Shape& sizes) {
  const Array* x = args.optional_tensor(tensor);
  if (x == nullptr) return;
  require(x->dtype == dtype && x->sizes == sizes, "{} must be {} of sizes {}, got {} of {}", tensor,
          name(dtype), bracketed(sizes), name(x->dtype), bracketed(x->sizes));
}

Shape with_last_size(Shape sizes, int64_t last) {
  sizes.back() = last;
  return sizes;
}

Args over_last_dimension(const Args& args) {
  return args.with({{"normalized_shape", Shape{args.tensor("input").sizes.back()}}});
}

Args along_rows(Array scores) { return {{"self", std::move(scores)}, {"dim", -1}, {"half_to_float", false}}; }

Array rectified(Array x) { return std::move(reference::relu({{"self", std::move(x)}})[0].value); }

Args with_rectified_input(const Args& args) { return args.with({{"self", rectified(args.tensor("self"))}}); }

}  // namespace

Outputs add_rms_norm(const Args& args) {
  Array sum = leading(args, "input");
  require_tensor(args, "residual", sum.dtype, sum.sizes);
  require_tensor(args, "weight", sum.dtype, {sum.sizes.back()});
  flat(sum) += flat(args.tensor("residual"));
  // The op normalizes the rounded sum that it returns. In float32 that rounding is within the noise.
  const Array stored = is_half(sum.dtype) ? cast(sum, sum.dtype) : sum;
  Outputs normalized = reference::rms_norm(over_last_dimension(args).with({{"input", stored}}));
  return outputs(std::move(normalized[0]), std::move(sum));
}

Outputs layer_norm(const Args& args) {
  const Array& x = leading(args, "input");
  for (const char* parameter : {"weight", "bias"}) require_tensor(args, parameter, x.dtype, {x.sizes.back()});
  Outputs all = reference::native_layer_norm(over_last_dimension(args));
  for (Output* statistic : {&all[1], &all[2]}) {
    statistic->value.dtype = DType::float32;
    statistic->other_dtype.reset();
  }
  return all;
}

Outputs layer_norm_backward(const Args& args) {
  const Array& x = leading(args, "input");
  require_tensor(args, "grad_out", x.dtype, x.sizes);
  require_tensor(args, "weight", x.dtype, {x.sizes.back()});
  for (const char* statistic : {"mean", "rstd"})
    require_tensor(args, statistic, DType::float32, with_last_size(x.sizes, 1));
  Outputs all = reference::native_layer_norm_backward(
      over_last_dimension(args).with({{"output_mask", Args::Value::List{true, true, true}}}));
  all[0].may_raise = false;
  return all;
}

Outputs scaled_masked_softmax(const Args& args) {
  Array scores = leading(args, "input");
  flat(scores) *= args.number("scale");
  if (const Array* mask = args.optional_tensor("mask")) {
    require(mask->dtype == DType::boolean, "mask must be bool, got {}", name(mask->dtype));
    const Array keep = reference::broadcast_to(*mask, scores.sizes);
    for (int64_t i = 0; i < scores.numel(); ++i) {
      if (keep.whole[i] == 0) scores.real[i] = -HUGE_VAL;
    }
  }
  Outputs all = reference::softmax(along_rows(scores));
  const reference::Lines rows(scores.sizes, scores.rank() - 1);
  for (int64_t row = 0; row < rows.count && rows.length > 0; ++row) {
    if ((rows.of(scores.real, row) == -HUGE_VAL).all()) rows.of(all[0].value.real, row).setZero();
  }
  return all;
}

Outputs cross_entropy(const Args& args) {
  const Array& logits = leading(args, "logits");
  const int64_t classes = logits.sizes.back();
  const Shape rows(logits.sizes.begin(), logits.sizes.end() - 1);
  require(classes > 0, "logits must have at least one class");
  require_tensor(args, "target", DType::int64, rows);
  const Output logs = std::move(reference::log_softmax(along_rows(logits))[0]);
  Output loss{.value = Array::zeros(DType::float32, rows)};
  loss.cancels.resize(loss.value.real.size());
  for (int64_t row = 0; row < loss.value.numel(); ++row) {
    const int64_t target = args.tensor("target").whole[row];
    if (target == args.integer("ignore_index")) continue;
    if (target < 0 || target >= classes) {
      loss.value.real[row] = NAN;
    } else {
      loss.value.real[row] = -logs.value.real[row * classes + target];
      loss.cancels[row] = logs.cancels[row * classes + target];
    }
  }
  return outputs(std::move(loss));
}

Outputs silu_and_mul(const Args& args) {
  const Array& x = leading(args, "input");
  require(x.sizes.back() % 2 == 0, "input's last size must be even, got {}", x.sizes.back());
  const Shape sizes = with_last_size(x.sizes, x.sizes.back() / 2);
  const Array gate = strided_copy(x, sizes, crossref::contiguous_strides(x.sizes));
  const Array up = strided_copy(x, sizes, crossref::contiguous_strides(x.sizes), sizes.back());
  Output y = std::move(reference::silu({{"self", gate}})[0]);
  flat(y.value) *= flat(up);
  // The SiLU is a float32 intermediate, which may be flushed near the smallest normal number. The product
  // scales that loss, so the floor of the noise grows with `up`.
  constexpr double flushed = double{FLT_MIN} / (2 * FLT_EPSILON);
  y.cancels.resize(up.real.size());
  flat(y.cancels) = flat(up).abs() * flushed;
  return outputs(std::move(y));
}

Outputs rotary_embedding(const Args& args) {
  const Array& x = leading(args, "input", 4, 4);
  const Array& cos = leading(args, "cos", 2, 3);
  const Array& sin = args.tensor("sin");
  const int64_t pairs = cos.sizes.back();
  const int64_t width = x.sizes[3];
  require_tensor(args, "cos", x.dtype,
                 cos.rank() == 2 ? Shape{x.sizes[1], pairs} : Shape{x.sizes[0], x.sizes[1], pairs});
  require_tensor(args, "sin", x.dtype, cos.sizes);
  require(pairs <= width / 2, "a head of {} elements cannot have {} pairs", width, pairs);
  const bool interleaved = args.flag("interleaved");
  const Eigen::InnerStride<> step(interleaved ? 2 : 1);
  const int64_t partner = interleaved ? 1 : pairs;
  Array y = x;
  for (int64_t start = 0; start < x.numel() && pairs > 0; start += width) {
    const int64_t angles = start / width / x.sizes[2] * pairs % cos.numel();
    const auto c = flat(cos).segment(angles, pairs);
    const auto s = flat(sin).segment(angles, pairs);
    const reference::ConstLine a(&x.real[start], pairs, step);
    const reference::ConstLine b(&x.real[start + partner], pairs, step);
    reference::Line(&y.real[start], pairs, step) = a * c - b * s;
    reference::Line(&y.real[start + partner], pairs, step) = a * s + b * c;
  }
  return outputs(std::move(y));
}

Outputs conv_bias_relu(const Args& args) {
  Array input = leading(args, "input", 4, 4);
  Array weight = leading(args, "weight", 4, 4);
  require(weight.dtype == input.dtype, "weight must be {}, got {}", name(input.dtype), name(weight.dtype));
  require_tensor(args, "bias", input.dtype, {weight.sizes[0]});
  Output y = std::move(reference::convolution(args)[0]);
  y.value = rectified(std::move(y.value));
  // Rounding may lift a sum from just below zero, where the ReLU hides its sensitivity. So state the
  // sensitivity there explicitly, as the L2 norm of the sum's terms.
  flat(input) = flat(input).square();
  flat(weight) = flat(weight).square();
  const Args squares =
      args.with({{"input", std::move(input)}, {"weight", std::move(weight)}, {"bias", crossref::none}});
  y.cancels = std::move(reference::convolution(squares)[0].value.real);
  flat(y.cancels) = (flat(y.value) == 0).select(flat(y.cancels).sqrt(), 0);
  return outputs(std::move(y));
}

Outputs relu_max_pool2d(const Args& args) {
  leading(args, "self", 3, 4);
  return reference::max_pool(with_rectified_input(args), 2);
}

void settle_relu_max_pool2d(const Args& args, const std::vector<Array>& got, Outputs& want) {
  reference::settle_max_pool(with_rectified_input(args), 2, got, want);
}

Outputs attention(const Args& args) {
  const Array& query = leading(args, "query", 4, 4);
  const Array& key = leading(args, "key", 4, 4);
  require_tensor(args, "key", query.dtype, {query.sizes[0], key.sizes[1], key.sizes[2], query.sizes[3]});
  require_tensor(args, "value", query.dtype, key.sizes);
  require(query.sizes[3] <= Attention::max_width, "a head must have at most {} elements, got {}",
          Attention::max_width, query.sizes[3]);
  require(key.sizes[1] > 0, "key must have heads");
  Args general = args.with({{"enable_gqa", true}});
  if (general.has("attn_mask")) {
    Shape& sizes = general.tensor("attn_mask").sizes;
    while (sizes.size() < 2) sizes.insert(sizes.begin(), 1);
  }
  Outputs all = reference::scaled_dot_product_attention(general);
  all[0].may_raise = false;
  return all;
}

}  // namespace fused::formula
