#include "harness/checks/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/random.h"
#include "harness/checks/accuracy.h"

namespace crossref::harness {
namespace {

thread_local std::optional<Draw> current;

}  // namespace

Args perturbed(Args args, const Draw& draw) {
  args.for_each_tensor([&](const std::string& name, Array& input) {
    const Random random(draw.number, name);
    for (std::size_t i = 0; i < input.real.size(); ++i) input.real[i] *= 1 + draw.step * random.normal(i);
  });
  return args;
}

bool is_sine(std::string_view op) {
  op = op.substr(0, op.find('.'));
  if (op.ends_with('_')) op.remove_suffix(1);
  return op == "aten::sin" || op == "aten::tan";
}

std::optional<Draw> current_draw() { return current; }

Sensitivity::Sensitivity(const Formula& formula, const Args& args, const Outputs& base, const Draw& kind)
    : formula_(formula), args_(args), base_(base), kind_(kind) {
  for (const Output& output : base) {
    if (!is_whole(output.value.dtype)) step_ = std::max(step_, accumulator_roundoff(output.value.dtype));
  }
  // A reference that falls back to ATen gives float64, whatever the kernel does.
  args.for_each_tensor([&](const std::string&, const Array& input) {
    if (!is_whole(input.dtype)) step_ = std::max(step_, accumulator_roundoff(input.dtype));
  });
}

Outputs evaluate_draw(const Formula& formula, const Args& args, const Draw& draw) {
  current = draw;
  Outputs moved;
  try {
    moved = formula(perturbed(args, draw));
  } catch (const std::runtime_error&) {
    moved.clear();
  }
  current.reset();
  return moved;
}

Outputs Sensitivity::evaluate(int number, double step) const {
  Draw draw = kind_;
  draw.number = number;
  draw.step = step;
  return evaluate_draw(formula_, args_, draw);
}

std::vector<double> Sensitivity::estimate_slopes(std::size_t output) {
  if (!glanced_) glanced_ = evaluate(0, step_);
  std::vector<double> slopes = base_[output].value.real;
  const bool fits =
      glanced_->size() == base_.size() && (*glanced_)[output].value.real.size() == slopes.size();
  for (std::size_t i = 0; i < slopes.size(); ++i)
    slopes[i] = fits ? std::abs((*glanced_)[output].value.real[i] - slopes[i]) / step_ : 0;
  return slopes;
}

void Sensitivity::draw_until(int count) {
  constexpr double shrink = 16;
  for (std::size_t output = squares_.size(); output < base_.size(); ++output) {
    squares_.emplace_back(base_[output].value.real.size());
    discarded_.emplace_back(base_[output].value.real.size());
  }
  for (; done_ < count; ++done_) {
    const Outputs far = done_ == 0 && glanced_ ? *std::exchange(glanced_, {}) : evaluate(done_, step_);
    const Outputs near = evaluate(done_, step_ / shrink);
    for (std::size_t output = 0; output < base_.size(); ++output) {
      const std::vector<double>& base = base_[output].value.real;
      const auto fits = [&](const Outputs& moved) {
        return moved.size() == base_.size() && moved[output].value.real.size() == base.size();
      };
      const bool usable = fits(far) && fits(near);
      for (std::size_t i = 0; i < base.size(); ++i) {
        const double far_slope = usable ? std::abs(far[output].value.real[i] - base[i]) / step_ : NAN;
        const double near_slope =
            usable ? std::abs(near[output].value.real[i] - base[i]) / step_ * shrink : NAN;
        // A jump, as in floor, must not count as a slope. A jump at the input itself inflates the near slope,
        // so the draw is discarded. A jump between the two steps leaves the near slope correct.
        if (std::isfinite(far_slope) && near_slope <= 4 * far_slope) {
          const long double slope = std::min(far_slope, near_slope);
          squares_[output][i] += slope * slope;
        } else {
          ++discarded_[output][i];
        }
      }
    }
  }
}

std::vector<double> Sensitivity::of(std::size_t output) const {
  std::vector<double> slopes(squares_[output].size());
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    slopes[i] =
        static_cast<double>(std::sqrt(squares_[output][i] / std::max(draws - discarded_[output][i], 1)));
  }
  return slopes;
}

}  // namespace crossref::harness
