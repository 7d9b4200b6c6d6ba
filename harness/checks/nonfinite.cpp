#include "harness/checks/nonfinite.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/random.h"

namespace crossref::harness {
namespace {

bool is_nan(double x) { return std::isnan(x); }
bool is_zero(double x) { return x == 0; }

/// Whether the row is zeros, apart from elements that a NaN or an infinity has contaminated.
bool is_empty_row(std::span<const double> row) {
  return std::ranges::any_of(row, is_zero) &&
         std::ranges::all_of(row, [](double x) { return x == 0 || !std::isfinite(x); });
}

/// Raises an element's leeway, and never lowers it.
void widen_leeway(Output& output, int64_t i, Leeway leeway) {
  const int64_t element = is_complex(output.value.dtype) ? i / 2 : i;
  if (output.leeway.empty() || output.leeway[element] < leeway) output.allow(element, leeway);
}

/// Evaluates the reference with each NaN replaced by a number of this sign. Empty if the reference raises.
Outputs without_nan(const Formula& reference, Args args, double sign) {
  args.for_each_tensor([&](const std::string& name, Array& input) {
    const Random random(sign > 0 ? 0 : 1, name);
    for (std::size_t i = 0; i < input.real.size(); ++i) {
      // It is large, so that it wins a maximum or a minimum.
      if (std::isnan(input.real[i])) input.real[i] = sign * 1e6 * (1 + random.uniform(i));
    }
  });
  try {
    return reference(args);
  } catch (const std::runtime_error&) {
    return {};
  }
}

}  // namespace

bool has_nonfinite(const Args& args) {
  bool found = false;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    found = found || !std::ranges::all_of(input.real, [](double x) { return std::isfinite(x); });
  });
  return found;
}

void allow_any_nonfinite(Output& output) {
  for (int64_t i = 0; i < std::ssize(output.value.real); ++i) {
    if (!std::isfinite(output.value.real[i])) widen_leeway(output, i, Leeway::nonfinite);
  }
}

void allow_spreading(Output& output) {
  for (int64_t i = 0; i < std::ssize(output.value.real); ++i) widen_leeway(output, i, Leeway::nonfinite);
}

void excuse_nonfinite(const Composition& composition, Output& output) {
  const std::vector<double>& values = output.value.real;
  const bool takes_nonfinite = composition.takes_nan || composition.takes_infinity;
  if (!takes_nonfinite && composition.steps == 1 && !composition.sums) return;
  if (!composition.masks_nonfinite && std::ranges::all_of(values, [](double x) { return std::isfinite(x); }))
    return;
  if (takes_nonfinite) allow_any_nonfinite(output);
  const bool means_infinity = composition.takes_infinity || composition.writes_infinity;
  const int64_t width = output.value.rank() == 0
                            ? std::ssize(values)
                            : output.value.sizes.back() * (is_complex(output.value.dtype) ? 2 : 1);
  for (int64_t row = 0; row < std::ssize(values); row += width) {
    // This is decided row by row, so that one fully masked row does not excuse the others.
    const bool may_spread = takes_nonfinite && composition.sums &&
                            (composition.spreads || std::any_of(&values[row], &values[row] + width, is_nan));
    // PyTorch's attention gives zeros where infinite keys leave a row empty, and a softmax gives NaN.
    const bool is_empty = composition.attends && composition.masks_nonfinite &&
                          is_empty_row(std::span(values).subspan(row, width));
    for (int64_t i = row; i < row + width; ++i) {
      if (may_spread) widen_leeway(output, i, is_empty ? Leeway::any : Leeway::nonfinite);
      if ((std::isnan(values[i]) && !composition.takes_nan) || (std::isinf(values[i]) && !means_infinity))
        widen_leeway(output, i, Leeway::any);
    }
  }
}

void accept_unused_nan(const Formula& reference, const Args& args, const std::vector<const Array*>& got,
                       Outputs& want) {
  std::vector<std::pair<std::size_t, int64_t>> disputes;
  for (std::size_t output = 0; output < want.size(); ++output) {
    for (int64_t i = 0; got[output] != nullptr && i < std::ssize(got[output]->real); ++i) {
      if (std::isnan(want[output].value.real[i]) && std::isfinite(got[output]->real[i]))
        disputes.emplace_back(output, i);
    }
  }
  if (disputes.empty()) return;
  const Outputs above = without_nan(reference, args, 1);
  const Outputs below = without_nan(reference, args, -1);
  if (above.size() != want.size() || below.size() != want.size()) return;
  for (const auto& [output, i] : disputes) {
    if (above[output].value.sizes != want[output].value.sizes ||
        below[output].value.sizes != want[output].value.sizes)
      continue;
    const double one = above[output].value.real[i];
    const double other = below[output].value.real[i];
    // A NaN that remains without the input's NaNs comes from an infinity, as in a fully masked row.
    if (std::isnan(one) && std::isnan(other)) {
      widen_leeway(want[output], i, Leeway::any);
    } else if (one == other) {
      want[output].value.real[i] = one;
    }
  }
}

void accept_infinite_products(const Stepwise& reference, const Args& args, Outputs& want) {
  Outputs spoilt;
  try {
    spoilt = reference.evaluate(args, {.infinite_products_to_nan = true});
  } catch (const std::runtime_error&) {
    return;
  }
  for (std::size_t output = 0; output < std::min(want.size(), spoilt.size()); ++output) {
    const Array& value = spoilt[output].value;
    if (value.sizes != want[output].value.sizes) continue;
    for (int64_t i = 0; i < std::ssize(value.real); ++i) {
      if (std::isnan(value.real[i])) widen_leeway(want[output], i, Leeway::nonfinite);
    }
  }
}

void accept_empty_rows(const Array& got, Output& want) {
  if (got.rank() == 0 || !is_floating(got.dtype)) return;
  const int64_t width = got.sizes.back();
  for (int64_t row = 0; row < std::ssize(got.real); row += width) {
    const std::span<double> own = std::span(want.value.real).subspan(row, width);

    if (!std::ranges::all_of(own, is_nan) || !is_empty_row(std::span(got.real).subspan(row, width))) continue;
    for (int64_t i = 0; i < width; ++i) own[i] = got.real[row + i] == 0 ? 0 : own[i];
  }
}

std::vector<int64_t> shared_nans(const Composition& composition, const Args& args, const Array& got,
                                 const Output& want) {
  std::vector<int64_t> shared;
  if (composition.takes_nan || composition.steps < 2 || want.leeway.empty() || has_nonfinite(args))
    return shared;
  for (int64_t i = 0; i < std::ssize(got.real); ++i) {
    if (std::isnan(got.real[i]) && std::isnan(want.value.real[i])) shared.push_back(i);
  }
  return shared;
}

}  // namespace crossref::harness
