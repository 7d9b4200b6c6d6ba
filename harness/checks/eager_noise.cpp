#include "harness/checks/eager_noise.h"

#include <algorithm>
#include <cmath>

#include "harness/checks/fused_steps.h"

namespace crossref::harness {
namespace {

void spell_out_gelu(const Likeness& likeness, const Args& args, const Rounding& rounding, Array& result) {
  bool is_tanh = false;
  for (const auto& [theirs, mine] : likeness.pairs()) {
    if (const auto* word = args.get_if<std::string>(mine)) is_tanh = *word == "tanh";
    if (theirs == "self") result.real = args.tensor(mine).real;
  }
  for (double& element : result.real) element = gelu_in_steps(element, is_tanh, rounding, rounding.dtype);
}

}  // namespace

RoundedReference rounded_steps(const Stepwise& reference, const Args& args) {
  return [&](const Rounding& rounding) {
    if (!rounding.everywhere) return reference.evaluate(args, {.rounding = rounding});
    // Perturbing the inputs imitates the rounding that happens inside a step.
    Args moved = args;
    moved.for_each_tensor([&](const std::string& name, Array& input) {
      if (is_half(input.dtype)) FusedSteps::Operand{.name = name}.move(input.real, 1, rounding, input.dtype);
    });
    return reference.evaluate(moved, {.rounding = rounding});
  };
}

RoundedReference rounded_model(const Likeness& likeness, const Args& args) {
  const FusedSteps* fused = find_fused(likeness.model_schema().name);
  if (fused == nullptr) return nullptr;
  return [&, fused](const Rounding& rounding) {
    Args moved = args;
    for (const auto& [theirs, mine] : likeness.pairs()) {
      const FusedSteps::Operand* operand = fused->operand(theirs);
      if (operand == nullptr || moved.get_if<Array>(mine) == nullptr) continue;
      Array& input = moved.tensor(mine);
      operand->move(input.real, input.rank() == 0 ? 1 : input.sizes.back(), rounding, rounding.dtype);
    }
    Outputs outputs = likeness.info().reference(moved);
    if (rounding.spells_out_gelu) spell_out_gelu(likeness, args, rounding, outputs.at(0).value);
    const StepRounding round(rounding, rounding.dtype, 0, fused);
    for (double& element : outputs.at(0).value.real) element = round(element);
    return outputs;
  };
}

StepNoise guessed_noise(const Array& want, DType dtype) {
  const std::vector<double>& values = want.real;
  StepNoise noise{values, values};
  const double roundoff = unit_roundoff(dtype);
  const int64_t width = want.rank() == 0 ? 1 : want.sizes.back();
  for (int64_t row = 0; row < std::ssize(values); row += width) {
    double squares = 0;
    for (int64_t i = row; i < row + width; ++i)
      squares += std::isfinite(values[i]) ? values[i] * values[i] : 0;
    for (int64_t i = row; i < row + width; ++i) {
      const double size = std::sqrt(values[i] * values[i] + squares / static_cast<double>(width));
      noise.rms[i] = roundoff * size * 0.75;
      noise.peak[i] = roundoff * size * (width < min_elements_for_rmse ? 0.75 : 1.25);
    }
  }
  return noise;
}

EagerNoise::EagerNoise(RoundedReference reference, Rounding rounding, const Outputs& base)
    : reference_(std::move(reference)), rounding_(std::move(rounding)), base_(base) {
  rounding_.draw = 0;
  for (const Output& output : base) {
    const std::vector<double> zeros(output.value.real.size());
    noise_.push_back({zeros, zeros});
  }
}

void EagerNoise::draw_until(int count) {
  for (; rounding_.draw < count; ++rounding_.draw) {
    rounding_.gain = rounding_.draw == 0 ? 0 : 1;
    Outputs moved;
    try {
      moved = reference_(rounding_);
    } catch (const std::runtime_error&) {
      continue;
    }
    const double share = 1.0 / (rounding_.draw + 1);
    for (std::size_t output = 0; output < base_.size() && moved.size() == base_.size(); ++output) {
      const std::vector<double>& base = base_[output].value.real;
      if (moved[output].value.real.size() != base.size()) continue;
      auto& [rms, peak] = noise_[output];
      for (std::size_t i = 0; i < base.size(); ++i) {
        const double change = std::abs(moved[output].value.real[i] - base[i]);
        // Ignore a draw that leaves the op's domain, or whose change is too large to square.
        if (!(change < 1e150)) continue;
        peak[i] = std::max(peak[i], change);
        rms[i] = std::sqrt((1 - share) * rms[i] * rms[i] + share * change * change);
      }
    }
  }
}

}  // namespace crossref::harness
