#include "reference/random.h"

#include <algorithm>
#include <cmath>

#include "reference/creation.h"

namespace crossref::reference {
namespace {

bool is_probability(double p) { return p >= 0 && p <= 1; }

/// Whether the dtype represents every integer from `low` to `high` exactly.
bool holds_all(DType dtype, int64_t low, int64_t high) {
  const DTypeFacts& type = facts(dtype);
  if (is_whole(dtype)) return low >= type.lowest && high <= type.highest;
  const int64_t reach = int64_t{1} << type.precision;
  return low >= -reach && high <= reach;
}

}  // namespace

Outputs continuous_draws(const Args& args) {
  Outputs results = args.has("self") ? empty_like(args) : empty(args);
  const DType dtype = results[0].value.dtype;
  // Some kernels return before they look at the dtype.
  if (is_whole(dtype) && results[0].value.numel() == 0) throw Undefined("there is nothing to draw");
  require(!is_whole(dtype), "the dtype must be floating or complex, got {}", name(dtype));
  return results;
}

Outputs uniform_draws(const Args& args) {
  Outputs results = continuous_draws(args);
  const double from = args.number("from");
  const double to = args.number("to");
  const double max = facts(results[0].value.dtype).max;
  require(from <= to, "from must not be above to, got {} and {}", from, to);
  require(from >= -max && to <= max, "the dtype cannot hold {} and {}", from, to);
  results[0].may_raise = to - from > max;
  return results;
}

Outputs normal_draws(const Args& args) {
  Outputs results = continuous_draws(args);
  const double deviation = args.number("std");
  require(deviation >= 0, "std must not be negative, got {}", deviation);
  if (!(std::abs(args.number("mean")) + 10 * deviation <= facts(results[0].value.dtype).max))
    throw Undefined("a draw may overflow");
  return results;
}

Outputs exponential_draws(const Args& args) {
  Outputs results = continuous_draws(args);
  const DType dtype = results[0].value.dtype;
  const double rate = args.number("lambd");
  require(!is_complex(dtype), "self must be real");
  require(rate > 0, "lambd must be positive, got {}", rate);
  if (std::isinf(rate) || 50 / rate > facts(dtype).max) throw Undefined("a draw may vanish or overflow");
  return results;
}

Outputs randint(const Args& args) {
  const DType dtype = created_dtype(args, DType::int64);
  const int64_t low = args.integer("low");
  const int64_t high = args.integer("high");
  require(!is_complex(dtype), "the dtype must be real");
  require(low < high, "low must be below high, got {} and {}", low, high);
  if (!holds_all(dtype, low, high - 1)) {
    require(!is_whole(dtype), "{} cannot hold {} and {}", name(dtype), low, high - 1);
    throw Undefined("the dtype rounds some integers of the range");
  }
  return outputs(unspecified_output(dtype, args.integers("size")));
}

Outputs randperm(const Args& args) {
  const DType dtype = created_dtype(args, DType::int64);
  const int64_t count = args.integer("n");
  require(dtype != DType::boolean && !is_complex(dtype), "the dtype must be real, and not bool");
  require(count >= 0, "n must not be negative, got {}", count);
  require(holds_all(dtype, 0, count - 1), "{} cannot hold every integer below {}", name(dtype), count);
  return outputs(unspecified_output(dtype, {count}));
}

Outputs multinomial(const Args& args) {
  const Array& weights = args.tensor("self");
  const int64_t count = args.integer("num_samples");
  const bool replaces = args.flag("replacement");
  require(is_floating(weights.dtype), "self must be floating, got {}", name(weights.dtype));
  require(weights.rank() == 1 || weights.rank() == 2, "self must have 1 or 2 dimensions, got {}",
          weights.rank());
  const int64_t width = weights.sizes.back();
  if (width == 0) throw Undefined("there are no categories");
  require(count > 0, "num_samples must be positive, got {}", count);
  require(replaces || count <= width, "{} categories give no {} samples without replacement", width, count);
  require(
      std::ranges::all_of(weights.real, [](double weight) { return weight >= 0 && std::isfinite(weight); }),
      "weights must be finite, and not negative");
  for (auto row = weights.real.begin(); row != weights.real.end(); row += width) {
    const int64_t possible = width - std::count(row, row + width, 0.0);
    require(possible > 0, "each row must have a positive weight");
    if (!replaces && possible < count) throw Undefined("a row has fewer positive weights than samples");
  }
  Shape sizes = weights.sizes;
  sizes.back() = count;
  return outputs(unspecified_output(DType::int64, sizes));
}

std::vector<double> bernoulli_probabilities(const Args& args) {
  const Array& self = args.tensor("self");
  const Array* chances = args.has("p") ? args.optional_tensor("p") : &self;
  if (chances == nullptr) {
    require(is_probability(args.number("p")), "p must lie in [0, 1], got {}", args.number("p"));
    std::vector<double> same(self.numel(), args.number("p"));
    return same;
  }
  require(is_floating(chances->dtype), "probabilities must be floating, got {}", name(chances->dtype));
  std::vector<double> each = broadcast_to(*chances, self.sizes).real;
  require(std::ranges::all_of(each, is_probability), "probabilities must lie in [0, 1]");
  return each;
}

Outputs bernoulli(const Args& args) {
  const Array& self = args.tensor("self");
  require(!is_complex(self.dtype), "self must be real");
  bernoulli_probabilities(args);
  return outputs(unspecified_output(self.dtype, self.sizes));
}

double keep_probability(const Args& args) {
  return !args.has("train") || args.flag("train") ? 1 - args.number("p") : 1;
}

Outputs native_dropout(const Args& args) {
  Array y = args.tensor("input");
  const double keep = keep_probability(args);
  if (!is_floating(y.dtype)) throw Undefined("input is not floating");
  if (!is_probability(args.number("p")) && (keep == 1 || y.numel() == 0)) throw Undefined("p is not used");
  require(is_probability(keep), "p must lie in [0, 1], got {}", args.number("p"));
  for (double& value : y.real) value = keep == 0 ? 0 : value / keep;
  Output mask = unspecified_output(DType::boolean, y.sizes);
  return outputs(std::move(y), std::move(mask));
}

Outputs native_dropout_backward(const Args& args) {
  Output y{.value = args.tensor("grad_output")};
  const Array& mask = args.tensor("mask");
  if (!is_floating(y.value.dtype) || mask.dtype != DType::boolean || mask.sizes != y.value.sizes)
    throw Undefined("grad_output and mask are not like native_dropout's results");
  const double scale = args.number("scale");
  for (int64_t i = 0; i < mask.numel(); ++i) {
    double& value = y.value.real[i];
    // Kernels multiply by the mask, so a dropped non-finite gradient may become NaN.
    if (mask.whole[i] == 0 && !(std::isfinite(value) && std::isfinite(scale))) y.allow(i, Leeway::nonfinite);
    value = mask.whole[i] == 0 ? 0 : value * scale;
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
