// Checks gradients against finite differences of the reference, which do not rely on any derivative formula.
#include <algorithm>
#include <cmath>

#include "harness/checks/accuracy.h"
#include "harness/checks/gradient/gradients.h"

namespace crossref::harness {
namespace {

constexpr double usual_step = 0x1p-20;
constexpr double smaller_step = 0x1p-26;

/// Moves each element slightly towards zero, which breaks ties and steps off the boundary of most domains.
Args generic_point(Args args, const std::vector<std::string>& leaves, bool rounds) {
  args.for_each_tensor([&](const std::string& name, Array& input) {
    if (std::ranges::count(leaves, name) == 0) return;
    const Random random(0, "point/" + name);
    const DType part = is_complex(input.dtype) ? DType::float32 : input.dtype;
    for (std::size_t i = 0; i < input.real.size(); ++i) {
      // The branch cuts of complex functions lie on the axes, so move off them.
      if (is_complex(input.dtype) && input.real[i] == 0)
        input.real[i] = std::copysign(0x1p-11 * input.real[i ^ 1], input.real[i]);
      input.real[i] *= 1 - 0x1p-11 * (1 + random.uniform(i));
      if (rounds) input.real[i] = round_to(part, input.real[i]);
    }
  });
  return args;
}

/// A random direction to differentiate along. It does not move zeros, because many ops have a kink there.
std::vector<double> direction(const std::string& name, const Array& leaf) {
  const Random random(0, "direction/" + name);
  std::vector<double> along(leaf.real.size());
  for (std::size_t i = 0; i < along.size(); ++i)
    along[i] = std::isfinite(leaf.real[i]) ? std::abs(leaf.real[i]) * random.normal(i) : 0;
  return along;
}

struct Measure {
  double slope = 0;
  double doubt = 0;  ///< A bound on the slope's error from kinks, curvature and the reference's rounding.
  double size = 0;   ///< The L2 norm of the slope's terms.
};

class Differences {
 public:
  Differences(const Subject& subject, const Args& point)
      : formula_(subject.info.reference),
        point_(widened(subject.op->schema, point)),
        base_(formula_(point_)) {}

  /// Zeroes the incoming gradient wherever the result is undefined or not finite. Returns whether it zeroed
  /// any.
  bool mask(Incoming& incoming) const {
    bool masked = false;
    for (std::size_t output = 0; output < incoming.size(); ++output) {
      Array* seed = incoming[output].as<Array>();
      if (seed == nullptr) continue;
      if (output >= base_.size() || base_[output].absent ||
          base_[output].value.real.size() != seed->real.size()) {
        incoming[output] = none;
        continue;
      }
      const Output& result = base_[output];
      const std::size_t parts = is_complex(seed->dtype) ? 2 : 1;
      for (std::size_t i = 0; i < seed->real.size(); ++i) {
        if (std::isfinite(result.value.real[i]) &&
            (result.leeway.empty() || result.leeway[i / parts] != Leeway::any))
          continue;
        seed->real[i] = 0;
        masked = true;
      }
    }
    return masked;
  }

  /// Measures the directional derivative of sum(result * incoming gradient).
  [[nodiscard]] Measure measure(const std::string& leaf, const std::vector<double>& along, double step,
                                const Incoming& incoming) const {
    const Outputs ahead = moved(leaf, along, step);
    const Outputs behind = moved(leaf, along, -step);
    Measure found;
    for (std::size_t output = 0; output < incoming.size(); ++output) {
      const Array* seed = incoming[output].as<Array>();
      for (std::size_t i = 0; seed != nullptr && i < seed->real.size(); ++i) {
        const double weight = seed->real[i];
        if (weight == 0) continue;
        const Output& here = base_[output];
        const double middle = here.value.real[i];
        const double high = ahead.at(output).value.real.at(i);
        const double low = behind.at(output).value.real.at(i);
        const double term = weight * (high - low) / (2 * step);
        const double lost = here.cancels.empty() ? 0 : here.cancels[i / (is_complex(seed->dtype) ? 2 : 1)];
        found.slope += term;
        found.size += term * term;
        found.doubt += std::abs(weight) *
                       (std::abs(high - 2 * middle + low) + 0x1p-50 * (std::abs(middle) + lost)) / step;
      }
    }
    found.size = std::sqrt(found.size);
    return found;
  }

 private:
  [[nodiscard]] Outputs moved(const std::string& leaf, const std::vector<double>& along, double step) const {
    Args args = point_;
    args.for_each_tensor([&](const std::string& name, Array& input) {
      for (std::size_t i = 0; name == leaf && i < along.size(); ++i) input.real[i] += step * along[i];
    });
    return formula_(args);
  }

  const Formula& formula_;
  Args point_;
  Outputs base_;
};

Slopes compare_at(const Subject& subject, const Args& point, Incoming incoming,
                  const std::vector<std::string>& leaves, const Differentiate& differentiate, DType dtype) {
  const Differences differences(subject, point);
  const bool is_masked = differences.mask(incoming);
  const std::optional<Gradients> gradients = differentiate(point, incoming);
  Slopes slopes;
  if (!gradients) return slopes;
  for (std::size_t i = 0; i < incoming.size(); ++i) {
    if (!gradients->used[i]) incoming[i] = none;
  }
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    std::vector<double> along = direction(leaves[leaf], tensor_named(point, leaves[leaf]));
    double derived = 0;
    double squares = 0;
    for (std::size_t i = 0; i < along.size(); ++i) {
      const double gradient = gradients->values[leaf].real[i];
      // A zeroed incoming gradient times an infinite derivative is NaN.
      if (is_masked && !std::isfinite(gradient)) along[i] = 0;
      const double term = along[i] == 0 ? 0 : gradient * along[i];
      derived += term;
      squares += std::isfinite(term) ? term * term : 0;
    }
    const auto allowed = [&](const Measure& measure) {
      // A formula may use a constant in single precision.
      const double roundoff = std::max(unit_roundoff(dtype), unit_roundoff(DType::float32));
      return measure.doubt + 2 * element_limit * roundoff * (measure.size + std::sqrt(squares)) + 0x1p-40;
    };
    const Measure first = differences.measure(leaves[leaf], along, usual_step, incoming);
    if (!std::isfinite(allowed(first))) continue;
    // Where a user's function is piecewise constant, its gradient is a convention, such as straight-through.
    if (!subject.op->is_aten && first.size == 0 && derived != 0) continue;
    if (std::abs(derived - first.slope) <= allowed(first)) {
      slopes.decided = slopes.decided || first.doubt <= first.size / 16 + 0x1p-20;
      continue;
    }
    // Jumps on both sides do not show in the curvature, but they make the slope depend on the step size.
    const Measure second = differences.measure(leaves[leaf], along, smaller_step, incoming);
    const bool is_steady = std::abs(first.slope - second.slope) <= allowed(first) + allowed(second);
    if (is_steady && !(std::abs(derived - second.slope) <= allowed(second)))
      return {.decided = true, .leaf = leaves[leaf], .derived = derived, .measured = first.slope};
  }
  return slopes;
}

}  // namespace

Slopes compare_slopes(const Subject& subject, const Args& args, const Incoming& incoming,
                      const std::vector<std::string>& leaves, const Differentiate& differentiate,
                      DType dtype) {
  try {
    return compare_at(subject, generic_point(args, leaves, dtype != DType::float64), incoming, leaves,
                      differentiate, dtype);
  } catch (const std::runtime_error&) {
    // The reference rejects a nearby point.
    return {};
  } catch (const std::out_of_range&) {
    // An output's size depends on the data, and has changed.
    return {};
  }
}

}  // namespace crossref::harness
