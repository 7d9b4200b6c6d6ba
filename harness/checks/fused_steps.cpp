#include "harness/checks/fused_steps.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/pattern.h"
#include "base/random.h"
#include "harness/checks/accuracy.h"

namespace crossref::harness {
namespace {

/// The low bits that mark an element as already perturbed. A copy keeps them, and arithmetic destroys them.
constexpr uint64_t mark_bits = 0xfffff;
constexpr uint64_t mark = 0x5a5a5;

/// Softmax rounds `score - max`, whose magnitude is at most that of the probability's logarithm.
double shifted_score(double probability, DType /*dtype*/) {
  return probability > 0 ? -probability * std::log(probability) : 0;
}

/// log_softmax and logsumexp round the sum inside the logarithm.
double logged_sum(double result, DType /*dtype*/) { return result == 0 ? 0 : 2; }

/// In silu, the sigmoid becomes subnormal before its product with the input does.
double subnormal_sigmoid(double result, DType dtype) {
  return std::min(std::abs(result) / unit_roundoff(dtype), std::ldexp(16, facts(dtype).min_exponent));
}

/// A pseudo-random number between -1 and 1.
double random_share(uint64_t key) {
  return static_cast<double>(static_cast<int64_t>(scramble(key))) * 0x1p-63;
}

}  // namespace

const FusedSteps* find_fused(const std::string& op) {
  // Scaling a key scales its scores, and scaling a value scales its probabilities.
  static const std::vector<FusedSteps> all = {
      {.ops = {"aten::scaled_dot_product_attention"},
       .operands = {{.name = "key", .by_rows = true, .roundoffs = 2},
                    {.name = "value", .by_rows = true, .meets_tensor_cores = true},
                    {.name = "attn_mask"}}},
      {.ops = {"aten::*layer_norm", "aten::*rms_norm", "aten::*group_norm", "aten::*batch_norm",
               "aten::instance_norm"},
       .operands = {{.name = "weight", .roundoffs = 2}}},
      {.ops = {"aten::linear", "aten::conv?d", "aten::convolution"}, .operands = {{.name = "bias"}}},
      {.ops = {"aten::addmm", "aten::addmv", "aten::baddbmm", "aten::addcmul", "aten::addcdiv",
               "aten::lerp.*"},
       .operands = {{.name = "self", .roundoffs = 2}}},
      {.ops = {"aten::softmax.int", "aten::_softmax", "aten::_safe_softmax"}, .hidden = shifted_score},
      {.ops = {"aten::log_softmax.int", "aten::_log_softmax", "aten::logsumexp", "aten::cross_entropy_loss"},
       .hidden = logged_sum,
       .is_shared = true},
      {.ops = {"aten::gelu", "aten::gelu_"}, .is_gelu = true},
      {.ops = {"aten::silu", "aten::silu_", "aten::mish"}, .hidden = subnormal_sigmoid},
  };
  const auto found = std::ranges::find_if(all, [&](const FusedSteps& fused) {
    return std::ranges::any_of(fused.ops, [&](std::string_view glob) { return glob_matches(glob, op); });
  });
  return found == all.end() ? nullptr : &*found;
}

const FusedSteps::Operand* FusedSteps::operand(std::string_view name) const {
  const auto found = std::ranges::find(operands, name, &Operand::name);
  return found == operands.end() ? nullptr : &*found;
}

void FusedSteps::Operand::move(std::span<double> values, int64_t width, const Rounding& rounding,
                               DType dtype) const {
  const Random random(rounding.draw, name);
  const double step = roundoffs * unit_roundoff(dtype) * (rounding.gain == 0 ? 1 : rounding.gain);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] *= 1 + step * (2 * random.uniform(by_rows ? i / width : i) - 1);
}

double gelu_in_steps(double x, bool is_tanh, const Rounding& rounding, DType dtype) {
  // Libraries compute the argument of tanh in different ways, so allow it a few roundings.
  const double slip = rounding.gain == 0 ? 0 : (rounding.draw % 2 == 0 ? 3 : -3) * unit_roundoff(dtype);
  const double odd =
      is_tanh ? std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x) * (1 + slip))
              : std::erf(round_to(dtype, x / std::numbers::sqrt2));
  return x / 2 * round_to(dtype, 1 + round_to(dtype, odd));
}

StepRounding::StepRounding(const Rounding& rounding, DType dtype, int step, const FusedSteps* fused)
    : dtype_(dtype),
      gain_(rounding.gain),
      key_(scramble(scramble(rounding.draw + 1) + step)),
      hidden_(fused == nullptr ? nullptr : fused->hidden),
      is_shared_(fused != nullptr && fused->is_shared),
      roundoff_(unit_roundoff(dtype)),
      least_normal_(std::ldexp(1, facts(dtype).min_exponent)),
      dropped_bits_((uint64_t{1} << (53 - facts(dtype).precision)) - 1) {}

double StepRounding::operator()(double element) const {
  const double size = std::abs(element);
  const auto bits = std::bit_cast<uint64_t>(size);
  if (size == 0 || !std::isfinite(size) || (bits & mark_bits) == mark) return element;
  const double hidden = hidden_ == nullptr ? 0 : hidden_(element, dtype_);
  const bool is_normal = size >= least_normal_;
  if (hidden == 0) {
    if (gain_ == 0 && is_normal) {
      const uint64_t to_even = (bits & (dropped_bits_ + 1)) != 0 ? 1 : 0;
      return std::copysign(std::bit_cast<double>((bits + dropped_bits_ / 2 + to_even) & ~dropped_bits_),
                           element);
    }
    if (gain_ == 0) return round_to(dtype_, element);
    if ((bits & dropped_bits_) == 0 && (is_normal || round_to(dtype_, size) == size)) return element;
  }
  const double share = random_share(bits ^ key_);
  const double within = (is_shared_ ? random_share(key_) : share) * roundoff_ * hidden;
  const double error = share * std::min(size, roundoff_ * std::max(size, least_normal_)) + within;
  const double moved = element + (gain_ == 0 ? 1 : gain_) * error * std::copysign(1.0, element);
  return std::bit_cast<double>((std::bit_cast<uint64_t>(moved) & ~mark_bits) | mark);
}

}  // namespace crossref::harness
