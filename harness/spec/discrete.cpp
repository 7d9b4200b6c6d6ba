#include "harness/spec/discrete.h"

#include <algorithm>
#include <cmath>

#include "harness/accuracy.h"
#include "harness/sensitivity.h"

namespace crossref {
namespace {

/// An element in which the kernel differs from the reference.
struct Dispute {
  std::size_t output;
  int64_t index;
};

double step_for(const Args& args, const Accuracy& accuracy) {
  double step = 0;
  const double terms = accuracy.reduces ? static_cast<double>(accuracy.reduces(args)) : 1;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    if (is_whole(input.dtype)) return;
    // Most draws then move an element by more than a sound kernel errs.
    step = std::max(step, 2 * element_limit * accumulator_roundoff(input.dtype) * std::sqrt(terms));
    if (!accuracy.rounds_intermediate.empty() && is_half(input.dtype))
      step = std::max(step, 4 * unit_roundoff(input.dtype));
  });
  return step;
}

}  // namespace

bool is_quantised(const ResultRule& rule, DType dtype) {
  return rule.quantised.value_or(facts(dtype).bytes == 1 && dtype != DType::boolean);
}

void quantise(Output& output, DType dtype) {
  output.exact = true;
  Array& value = output.value;
  if (is_whole(value.dtype)) {
    value = cast(value, dtype);
    return;
  }
  const DTypeFacts& type = facts(dtype);
  for (int64_t i = 0; i < std::ssize(value.real); ++i) {
    double& element = value.real[i];
    // No kernel is bound to one answer where the type has none.
    if (!std::isfinite(element) && (is_whole(dtype) || !std::isnan(element))) output.allow(i, Leeway::any);
    if (!is_whole(dtype)) {
      element = round_to(dtype, std::clamp(element, -type.max, type.max));
    } else {
      element = std::isnan(element) ? 0
                                    : std::clamp(std::nearbyint(element), static_cast<double>(type.lowest),
                                                 static_cast<double>(type.highest));
    }
  }
  value = cast(value, dtype);
}

void excuse_ties(const Formula& reference, const Accuracy& accuracy, const Args& args,
                 const std::vector<Array>& got, Outputs& want) {
  const auto differs = [](const Array& mine, const Output& theirs) {
    return !theirs.absent && mine.whole != theirs.value.whole;
  };
  const double step = std::ranges::equal(got, want, std::not_fn(differs)) ? 0 : step_for(args, accuracy);
  for (int draw = 0; draw < 2 * Sensitivity::draws && step > 0; ++draw) {
    const Outputs moved =
        evaluate_draw(reference, args, {.number = draw / 2, .step = draw % 2 == 0 ? step : -step});
    for (std::size_t output = 0; output < want.size() && moved.size() == want.size(); ++output) {
      const std::vector<int64_t>& own = want[output].value.whole;
      for (std::size_t i = 0; i < own.size() && moved[output].value.whole.size() == own.size(); ++i) {
        if (moved[output].value.whole[i] != own[i]) want[output].allow(static_cast<int64_t>(i), Leeway::any);
      }
    }
  }
}

Choice rounding_boundaries(Formula reference, const Accuracy& accuracy,
                           std::function<bool(const Output&, std::size_t)> applies) {
  const auto settle = [reference = std::move(reference), accuracy, applies = std::move(applies)](
                          const Args& args, const std::vector<Array>& got, Outputs& want) {
    std::vector<Dispute> disputes;
    for (std::size_t output = 0; output < want.size(); ++output) {
      if (want[output].absent || !applies(want[output], output) || is_complex(want[output].value.dtype))
        continue;
      for (int64_t i = 0; i < got[output].numel(); ++i) {
        if (std::abs(got[output].at(i) - want[output].value.at(i)) > 0) disputes.push_back({output, i});
      }
    }
    const double step = disputes.empty() ? 0 : step_for(args, accuracy);
    // Each draw goes both ways, so an element that lies on a boundary crosses it.
    for (int draw = 0; draw < 2 * Sensitivity::draws && step > 0 && !disputes.empty(); ++draw) {
      Outputs moved;
      try {
        moved = reference(perturbed(args, {.number = draw / 2, .step = draw % 2 == 0 ? step : -step}));
      } catch (const std::runtime_error&) {
        continue;
      }
      std::erase_if(disputes, [&](const Dispute& dispute) {
        const auto [output, i] = dispute;
        Array& own = want[output].value;
        if (moved.size() != want.size() || moved[output].value.sizes != own.sizes) return false;
        const double theirs = got[output].at(i);
        const bool is_between = (theirs - own.at(i)) * (moved[output].value.at(i) - theirs) >= 0;
        if (is_between && is_whole(own.dtype)) own.whole[i] = got[output].whole[i];
        if (is_between && !is_whole(own.dtype)) own.real[i] = theirs;
        return is_between;
      });
    }
  };
  return {.reason = "a quantised result may take either side of a rounding boundary", .settle = settle};
}

}  // namespace crossref
