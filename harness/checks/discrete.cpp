#include "harness/checks/discrete.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "harness/checks/accuracy.h"
#include "harness/checks/sensitivity.h"

namespace crossref::harness {
namespace {

/// An element in which the kernel differs from the reference.
struct Dispute {
  std::size_t output;
  int64_t index;
};

/// Whether the disputed elements have many distinct values. Equal elements, which a constant input produces,
/// can all miss a rounding boundary by the same chance.
bool are_varied(const std::vector<Dispute>& disputes, const Outputs& want) {
  constexpr std::size_t enough = 8;
  std::set<double> values;
  return std::ranges::any_of(disputes, [&](const Dispute& dispute) {
    values.insert(want[dispute.output].value.at(dispute.index));
    return values.size() >= enough;
  });
}

double step_for(const Args& args, const Accuracy& accuracy) {
  double step = 0;
  const double terms = accuracy.reduces ? static_cast<double>(accuracy.reduces(args)) : 1;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    if (is_whole(input.dtype)) return;
    // With this step, most draws move an element by more than the error of a correct kernel.
    step = std::max(step, 2 * element_limit * accumulator_roundoff(input.dtype) * std::sqrt(terms));
  });
  return step;
}

/// Lets a packed result be compared value by value. One word between two others may hold any codes.
class PackedResult {
 public:
  /// Replaces `want` with its values, until restore() is called.
  PackedResult(const reference::Packing& packing, const Array& got, Output& want)
      : packing_(packing), got_(unpacked(got)), words_(want) {
    for (std::size_t i = 0; i < want.leeway.size(); ++i) {
      if (want.leeway[i] == Leeway::any) want.value.whole[i] = got.whole[i];
    }
    want = {.value = unpacked(want.value)};
  }

  [[nodiscard]] const Array& got() const { return got_; }
  [[nodiscard]] Array unpacked(const Array& words) const { return reference::unpack(words, packing_); }

  void restore(Output& want) {
    // Zero has two codes in e2m1, and either will do.
    for (std::size_t i = 0; i < got_.real.size(); ++i) {
      if (got_.real[i] == 0 && want.value.real[i] == 0) want.value.real[i] = got_.real[i];
    }
    words_.value = reference::pack(want.value, words_.value.dtype, packing_);
    want = std::move(words_);
  }

 private:
  reference::Packing packing_;
  Array got_;
  Output words_;
};

void pack_result(Output& output, DType dtype, const reference::Packing& packing) {
  Array is_open = output.value;
  for (std::size_t i = 0; i < is_open.real.size(); ++i)
    is_open.real[i] =
        !std::isfinite(is_open.real[i]) || (!output.leeway.empty() && output.leeway[i] == Leeway::any);
  output = {.value = reference::pack(output.value, dtype, packing), .exact = true};
  const Array open_words = reference::pack(is_open, dtype, packing);
  for (int64_t i = 0; i < open_words.numel(); ++i) {
    if (open_words.whole[i] != 0) output.allow(i, Leeway::any);
  }
}

void accept_values_between(const std::function<Outputs(int draw)>& moved,
                           const std::vector<const Array*>& got, Outputs& want) {
  std::vector<Dispute> disputes;
  for (std::size_t output = 0; output < want.size(); ++output) {
    const Output& own = want[output];
    if (got[output] == nullptr || own.absent || is_complex(own.value.dtype)) continue;
    for (int64_t i = 0, count = own.value.numel(); i < count; ++i) {
      const bool is_open = !own.leeway.empty() && own.leeway[i] == Leeway::any;
      if (!is_open && std::abs(got[output]->at(i) - own.value.at(i)) > 0) disputes.push_back({output, i});
    }
  }
  const std::size_t at_first = disputes.size();
  for (int draw = 0; draw < 2 * Sensitivity::draws && !disputes.empty(); ++draw) {
    // For a correct kernel, two pairs of draws resolve nearly all disputes, so give up if most remain.
    if (draw == 4 && 2 * disputes.size() > at_first && are_varied(disputes, want)) return;
    Outputs other;
    try {
      other = moved(draw);
    } catch (const std::runtime_error&) {
      continue;
    }
    std::erase_if(disputes, [&](const Dispute& dispute) {
      const auto [output, i] = dispute;
      Array& own = want[output].value;
      if (other.size() != want.size() || other[output].value.sizes != own.sizes) return false;
      const double theirs = got[output]->at(i);
      const bool is_between = (theirs - own.at(i)) * (other[output].value.at(i) - theirs) >= 0;
      if (is_between && is_whole(own.dtype)) own.whole[i] = got[output]->whole[i];
      if (is_between && !is_whole(own.dtype)) own.real[i] = theirs;
      return is_between;
    });
  }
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
    // If the dtype cannot represent the value, any result is accepted.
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

void encode_result(Output& output, DType dtype, const ResultRule& rule) {
  if (is_whole(output.value.dtype)) {
    output.value = cast(output.value, dtype);
  } else if (dtype == DType::float8_e8m0fnu) {
    for (double& element : output.value.real) element = element == 0 ? 0 : std::log2(element) + 127;
    quantise(output, dtype);
  } else {
    try {
      pack_result(output, dtype,
                  rule.packed.value_or(PackedRule{{.format = reference::PackedFormat::mxfp4}}).packing);
    } catch (const Invalid& error) {
      throw Uncovered(text("the reference's result cannot be packed: {}", error.what()));
    }
  }
}

void accept_crossings(const std::function<Outputs(int draw)>& moved, std::vector<const Array*> got,
                      const std::vector<std::optional<reference::Packing>>& packings, Outputs& want) {
  std::map<std::size_t, PackedResult> packed;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (got[i] != nullptr && packings[i])
      got[i] = &packed.try_emplace(i, *packings[i], *got[i], want[i]).first->second.got();
  }
  const auto moved_values = [&](int draw) {
    Outputs other = moved(draw);
    for (const auto& [i, result] : packed) {
      if (i < other.size()) other[i].value = result.unpacked(other[i].value);
    }
    return other;
  };
  accept_values_between(moved_values, got, want);
  for (auto& [i, result] : packed) result.restore(want[i]);
}

Tolerance rounding_boundaries(Formula reference, const Accuracy& accuracy,
                              std::function<ResultRule(const Output&, std::size_t)> rule_of) {
  const auto accept = [reference = std::move(reference), accuracy, rule_of = std::move(rule_of)](
                          const Args& args, const std::vector<Array>& got, Outputs& want) {
    std::vector<const Array*> quantised(want.size());
    std::vector<std::optional<reference::Packing>> packings(want.size());
    for (std::size_t i = 0; i < want.size(); ++i) {
      if (want[i].absent) continue;
      const ResultRule rule = rule_of(want[i], i);
      if (rule.packed) packings[i] = rule.packed->packing;
      if (rule.packed || is_quantised(rule, want[i].value.dtype)) quantised[i] = &got[i];
    }
    const double step = step_for(args, accuracy);
    // Each perturbation is applied with both signs, so an element on a rounding boundary is sure to cross it.
    const auto moved = [&](int draw) {
      return reference(perturbed(args, {.number = draw / 2, .step = draw % 2 == 0 ? step : -step}));
    };
    if (step > 0) accept_crossings(moved, quantised, packings, want);
  };
  return {Allowance::quantization_boundary, accept};
}

}  // namespace crossref::harness
