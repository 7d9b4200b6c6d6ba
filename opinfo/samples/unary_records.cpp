#include "opinfo/samples/unary_records.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "opinfo/forms.h"

namespace crossref::inline opinfo {
namespace {

bool suits_forms(Sample& sample) {
  const auto starts = [&](const char* start) { return sample.name.starts_with(start); };
  if (starts("layout/2x") && sample.args.tensor("self").dtype != DType::float32) return false;
  return std::ranges::any_of(std::array{"layout/", "mix/", "crossed/", "empty/", "size/scalar", "size/129",
                                        "size/3x1367", "special_values/all"},
                             starts);
}

}  // namespace

bool register_unary(UnaryForms forms, std::vector<OpInfo> records) {
  for (OpInfo& op : records) {
    if (!op.layout) op.layout = layout::like_operands({"self"});
    const std::size_t dot = std::min(op.name.find('.'), op.name.size());
    OpInfo brief = op;
    brief.samples = small_samples(op.samples, suits_forms);
    brief.in_place = op.name.substr(0, dot) + "_" + op.name.substr(dot);
    brief.out = {op.name + (dot == op.name.size() ? ".out" : "_out")};
    if (forms != UnaryForms::none && op.out.name.empty()) register_ops({out_form(brief)});
    if (forms >= UnaryForms::out_and_in_place && op.in_place.empty()) {
      if (forms == UnaryForms::out_and_real_in_place) std::erase_if(brief.dtypes, is_complex);
      register_ops({in_place_form(brief)});
    }
  }
  return register_ops(std::move(records));
}

bool allow_shared_self(const std::string& name, bool (*applies)(DType)) {
  OpInfo op = *find_op(name);
  op.samples = [all = op.samples, applies](Sampler& s) {
    all(s);
    for (Sample& sample : s.samples()) {
      if (!applies(s.dtype()) || sample.name != "invalid/self_shares_memory") continue;
      sample.name = "self_shares_memory";
      sample.outcome = Outcome::either;
    }
  };
  op.reference = [formula = op.reference, applies](Args args) {
    Array& self = args.tensor("self");
    const bool is_shared = applies(self.dtype) && is_expanded(self.sizes, self.strides);
    if (is_shared) self.strides = contiguous_strides(self.sizes);
    Outputs results = formula(args);
    results[0].may_raise = results[0].may_raise || is_shared;
    return results;
  };
  return register_ops({op});
}

Generator brief_unary(PointwiseOptions options, std::optional<Fill> domain) {
  return [all = unary(std::move(options)), domain = std::move(domain)](Sampler& s) {
    all(s);
    std::erase_if(s.samples(),
                  [](const Sample& sample) { return numel(sample.args.tensor("self").sizes) > 1 << 16; });
    if (!domain || !s.floating()) return;
    const Fill plain = ordinary(s.dtype());
    for (Sample& sample : s.samples()) {
      Fill& fill = sample.args.tensor("self").fill;
      if (fill.kind == plain.kind && fill.numbers == plain.numbers)
        fill = {.kind = domain->kind, .numbers = domain->numbers, .patches = fill.patches};
    }
  };
}

Generator near_points(std::vector<double> points) {
  return [points = std::move(points)](Sampler& s) {
    if (!s.floating()) return;
    const int precision = facts(s.dtype()).precision;
    for (const double point : points) {
      if (std::abs(point) > facts(s.dtype()).max) continue;
      std::vector<Number> near = {point};
      for (int power = 1; power <= precision; ++power) {
        for (const double side : {-1.0, 1.0}) near.emplace_back(point + std::ldexp(side * point, -power));
      }
      add_dense_and_strided(s, text("near/{:.4g}", point), {{"self", s.tensor({131}, fill::values(near))}});
    }
  };
}

Generator scalar_mixes(std::function<Arguments(const Sampler&, Random&)> draw) {
  return [draw = std::move(draw)](Sampler& s) {
    s.mixes(6, {"self"}, [&](Random& random) {
      const Shape sizes = {random.between(1, 5), random.between(1, 70)};
      return draw(s, random).with({{"self", s.tensor(sizes, fill::normal(0, 3))}});
    });
  };
}

Choice flushed_input(Formula formula) {
  const auto settle = [formula = std::move(formula)](const Args& args, const std::vector<Array>& got,
                                                     Outputs& want) {
    const Array& x = args.tensor("self");
    const auto is_subnormal = [](double v) {
      return v != 0 && std::abs(v) < std::numeric_limits<float>::min();
    };
    if (!is_floating(x.dtype) || facts(x.dtype).min_exponent != -126 ||
        std::ranges::none_of(x.real, is_subnormal))
      return;
    Args flushed = args;
    for (double& value : flushed.tensor("self").real) value *= is_subnormal(value) ? 0 : 1;
    const Array other = formula(flushed)[0].value;
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (is_subnormal(x.real[i]) && got[0].at(i) == other.at(i)) want[0].allow(i, Leeway::any);
    }
  };
  return {.reason = "a subnormal float32 or bfloat16 input may be flushed to zero", .settle = settle};
}

Choice vanishing_sigmoid() {
  return {.reason = "a sigmoid below the accumulator's normal range may be flushed, or lose its digits",
          .settle = [](const Args& args, const std::vector<Array>& got, Outputs& want) {
            Array& y = want[0].value;
            const Array& x = args.tensor("self");
            const int64_t parts = is_complex(y.dtype) ? 2 : 1;
            const double edge = std::min(facts(y.dtype).min_exponent, -126) * std::log(2.0);
            for (int64_t i = 0; i < std::ssize(y.real); ++i) {
              const double ratio = got[0].real[i] / y.real[i];
              if (x.at(i - i % parts) < edge && ratio >= 0 && ratio <= 2) y.real[i] = got[0].real[i];
            }
          }};
}

}  // namespace crossref::inline opinfo
