#include "opinfo/samples/pointwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/text.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo {
namespace {

using Names = std::vector<std::string>;

/// Long enough for whole SIMD vectors of any width, and a tail.
constexpr int64_t range_length = 2051;

int max_exponent(DType dtype) { return std::ilogb(facts(dtype).max); }

Arguments alike(const Names& names, const TensorSpec& tensor) {
  Arguments args;
  for (const std::string& name : names) args.set(name, tensor);
  return args;
}

Arguments pair(const TensorSpec& self, const TensorSpec& other) { return {{"self", self}, {"other", other}}; }

TensorSpec channels_last_image(const Sampler& s) {
  return *arranged(s.tensor({2, 19, 3, 5}), Arrangement::channels_last);
}

Shape random_sizes(Random& random) {
  Shape sizes(random.between(1, 4));
  for (int64_t& size : sizes) size = random.between(1, 5);
  const int64_t dim = random.between(0, std::ssize(sizes) - 1);
  sizes[dim] = random.between(1, 70);
  return sizes;
}

/// Random sizes that broadcast to `sizes`.
Shape broadcasting_to(const Shape& sizes, Random& random) {
  Shape fewer(sizes.begin() + random.between(0, std::ssize(sizes) - 1), sizes.end());
  for (int64_t& size : fewer) size = random.between(0, 2) == 0 ? 1 : size;
  return fewer;
}

/// Fills that span a floating dtype, for ops on several operands.
struct OperandRanges {
  Fill binades;
  Fill near_max;
  Fill near_zero;
};

OperandRanges operand_ranges(DType dtype) {
  // Only float16 gets subnormal inputs. A GPU may flush those of other dtypes, which changes a quotient much.
  const int bottom = dtype == DType::float16 ? -24 : facts(dtype).min_exponent;
  return {.binades = fill::exponents(bottom, max_exponent(dtype) - 1),
          .near_max = fill::integers(-64, 64, facts(dtype).max / 64),
          .near_zero = fill::exponents(bottom, bottom + 8)};
}

/// Parts of complex numbers whose squares overflow, although the modulus does not.
Fill squares_overflow(DType dtype) {
  const int first = max_exponent(dtype) / 2 + 1;
  return fill::exponents(first, first + 3);
}

/// Parts of complex numbers whose squares underflow, although the modulus does not.
Fill squares_vanish(DType dtype) {
  const int first = facts(dtype).min_exponent * 3 / 4;
  return fill::exponents(first, first + 3);
}

// The parts of unary() and binary().

void sizes_and_layouts(Sampler& s, const Names& names, bool thorough) {
  const auto call = [&](const Shape& sizes) { return alike(names, s.tensor(sizes)); };
  const auto add = [&](std::string_view kind, const Shape& sizes) {
    s.add(text("{}/{}", kind, label(sizes)), call(sizes));
  };
  add("size", {});
  add("empty", {0});
  for (const int64_t width : thorough ? edge_widths() : Shape{1, 7, 64, 129}) add("size", {width});
  add("size", {3, 1367});
  s.layouts("5x40", call({5, 40}));
  if (!thorough) return;
  add("empty", {3, 0, 5});
  add("size", {2, 3, 1, 2, 3, 2, 1, 2, 3});
  for (const int64_t width : {1024, 1025, 4096}) add("size", {width});
  // Just above the size at which ATen starts to split the work between threads.
  add("size", {33001});
  if (s.dtype() == DType::float32 || s.dtype() == DType::float16) add("many_rows", {65537, 2});
  // More than one pass of a grid of 1,024 blocks of 1,024 threads.
  if (s.dtype() == DType::float32) add("size", {(1 << 20) + 7});
  s.layouts("2x5x1x3x6", call({2, 5, 1, 3, 6}));
  s.add("layout/2x19x3x5/channels_last", alike(names, channels_last_image(s)));
  s.past_2_31(call({61, 1031}), names);
}

/// These values are all finite, because correct kernels differ in which part of a complex result an infinity
/// or a NaN reaches.
void complex_range(Sampler& s) {
  const DTypeFacts& type = facts(s.dtype());
  constexpr int64_t length = 259;
  const auto add = [&](const char* name, const Fill& fill) {
    add_dense_and_strided(s, name, {{"self", s.tensor({length}, fill)}});
  };
  add("range/binades", fill::exponents(type.min_exponent, max_exponent(s.dtype()) - 2));
  add("range/squares_overflow", squares_overflow(s.dtype()));
  add("range/squares_vanish", squares_vanish(s.dtype()));
  add("range/near_zero", fill::exponents(-type.precision - 4, -1));
  add("range/saturation", fill::uniform(-40, 40));
  const Fill wide = fill::exponents(-12, 12);
  add("range/real_axis", wide.patched({.start = 1, .count = length, .step = 2, .value = 0.0}));
  add("range/imaginary_axis", wide.patched({.start = 0, .count = length, .step = 2, .value = 0.0}));
}

void unary_samples(Sampler& s, bool thorough) {
  sizes_and_layouts(s, {"self"}, thorough);
  s.values("131", {{"self", s.tensor({131})}}, {"self"});
  if (s.floating()) {
    for (const auto& [name, fill] : whole_range(s.dtype())) {
      add_dense_and_strided(s, name, {{"self", s.tensor({range_length}, fill)}});
    }
  }
  if (s.complex()) complex_range(s);
  s.mixes(thorough ? 6 : 2, {"self"},
          [&](Random& random) { return Arguments{{"self", s.tensor(random_sizes(random))}}; });
}

void broadcasts(Sampler& s, bool thorough) {
  std::vector<std::pair<Shape, Shape>> shapes = {{{3, 67}, {}}, {{3, 67}, {67}}, {{3, 67}, {3, 1}}};
  if (thorough) {
    // In the second and third pairs, equal element counts or a square result can hide that the sizes differ.
    shapes.insert(shapes.end(), {{{67}, {1}},
                                 {{9, 1}, {1, 9}},
                                 {{8, 8}, {8, 1}},
                                 {{5}, {1, 1, 5}},
                                 {{2, 3, 4, 5}, {3, 1, 1}},
                                 {{2, 1, 4, 1}, {3, 1, 5}},
                                 {{0, 3}, {1, 3}}});
  }
  for (const auto& [a, b] : shapes) {
    s.add(text("broadcast/{},{}", label(a), label(b)), pair(s.tensor(a), s.tensor(b)));
    s.add(text("broadcast/{},{}", label(b), label(a)), pair(s.tensor(b), s.tensor(a)));
  }
  // A broadcast operand often has a path of its own, which must heed its offset and its strides too.
  s.layouts("broadcast/67,scalar", pair(s.tensor({67}), s.tensor({})));
  if (!thorough) return;
  s.layouts("broadcast/scalar,67", pair(s.tensor({}), s.tensor({67})));
  s.layouts("broadcast/5x19,19", pair(s.tensor({5, 19}), s.tensor({19})));
  const TensorSpec image = channels_last_image(s);
  s.add("broadcast/channels_last,19x1x1", pair(image, s.tensor({19, 1, 1})));
  s.add("broadcast/19x1x1,channels_last", pair(s.tensor({19, 1, 1}), image));
}

void promotions(Sampler& s, bool thorough) {
  const std::vector<DType> few = {DType::float32, DType::int8};
  for (const DType dtype : thorough ? real_types() : few) {
    if (dtype == s.dtype()) continue;
    const auto other = [&](Shape sizes) {
      return TensorSpec{.dtype = dtype, .sizes = std::move(sizes), .fill = ordinary(dtype)};
    };
    Arguments args = pair(s.tensor({67}), other({67}));
    if (is_whole(dtype) && !s.floating()) {
      // With large values, a kernel that computes in the narrower dtype overflows.
      args.for_each_tensor([](const std::string&, TensorSpec& tensor) {
        tensor.fill = fill_for(Values::wide, tensor.dtype, 67).value_or(tensor.fill);
      });
    }
    s.add(text("promotion/other:{}", name(dtype)), args);
    if (dtype != DType::float64 && dtype != DType::float32 && dtype != DType::int64) continue;
    // A zero-dimensional tensor decides the result's dtype only if its category (bool, integer, floating,
    // complex) is higher.
    s.add(text("promotion/other:scalar_{}", name(dtype)), pair(s.tensor({67}), other({})));
    s.add(text("promotion/self:scalar_{}", name(dtype)), pair(other({}), s.tensor({67})));
    if (dtype != DType::float32)
      s.add(text("promotion/scalars:{}", name(dtype)), pair(s.tensor({}), other({})));
  }
  if (!thorough || s.dtype() == DType::float64) return;
  // Converting an expanded operand makes it dense, which can change the result's strides.
  const TensorSpec wider = {.dtype = DType::float64, .sizes = {5, 7}};
  s.add("promotion/self:expanded,other:transposed",
        pair(*arranged(s.tensor({5, 7}), Arrangement::expanded), *arranged(wider, Arrangement::transposed)));
}

void shared_storage(Sampler& s, bool divides) {
  TensorSpec self = divides ? s.tensor({9, 9}, fill::integers(1, 100)) : s.tensor({9, 9});
  const auto add = [&](std::string_view how, Shape sizes, std::optional<Shape> strides, int64_t offset) {
    const TensorSpec view = {.dtype = s.dtype(),
                             .sizes = std::move(sizes),
                             .strides = std::move(strides),
                             .offset = offset,
                             .fill = self.fill,
                             .view_of = "self"};
    s.add(text("shared_storage/{}", how), pair(self, view));
  };
  add("same", {9, 9}, std::nullopt, 0);
  add("transposed", {9, 9}, Shape{1, 9}, 0);
  add("first_row", {9}, std::nullopt, 0);
  add("last_column", {9, 1}, Shape{9, 1}, 8);
  add("shifted", {9, 9}, std::nullopt, 1);
  // The two halves of each row, as in a gated activation, and then its even and odd elements.
  self.strides = Shape{18, 1};
  add("halves", {9, 9}, self.strides, 9);
  self.strides = Shape{18, 2};
  add("interleaved", {9, 9}, self.strides, 1);
}

void binary_range(Sampler& s) {
  const auto add = [&](const std::string& name, const Fill& self, const Fill& other) {
    add_dense_and_strided(s, name, pair(s.tensor({515}, self), s.tensor({515}, other)));
  };
  const auto [binades, near_max, near_zero] = operand_ranges(s.dtype());
  add("range/binades", binades, binades);
  add("range/near_max", near_max, near_max);
  add("range/near_max,ordinary", near_max, fill::normal());
  add("range/near_zero", near_zero, near_zero);
  add("range/near_zero,ordinary", near_zero, fill::normal());
  add("range/opposite", fill::uniform(1, 1.0625), fill::uniform(-1.0625, -1));
  // The lengths of the two lists have no common factor, so every pair of their values occurs.
  add("special_values/all", fill::values({NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 1.5, -2.5}),
      fill::values({NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 1.5, -2.5, 1.0}));
}

void binary_samples(Sampler& s, bool thorough, bool divides) {
  const Names names = {"self", "other"};
  sizes_and_layouts(s, names, thorough);
  broadcasts(s, thorough);
  promotions(s, thorough);
  if (thorough) shared_storage(s, divides);
  s.values("131", alike(names, s.tensor({131})), names);
  if (s.floating()) binary_range(s);
  s.mixes(thorough ? 8 : 3, names, [&](Random& random) {
    const Shape sizes = random_sizes(random);
    const Shape fewer = broadcasting_to(sizes, random);
    return random.coin() ? pair(s.tensor(sizes), s.tensor(fewer)) : pair(s.tensor(fewer), s.tensor(sizes));
  });
}

/// Redraws an integer divisor from values of the same kind, leaving out 0 and -1.
void make_safe_divisor(TensorSpec& divisor) {
  if (!is_whole(divisor.dtype) || !divisor.view_of.empty()) return;
  Shape drawn = generate(divisor.fill, divisor.dtype, {24}, 0, "divisor").whole;
  std::erase_if(drawn, [](int64_t value) { return value == 0 || value == -1; });
  if (drawn.empty()) drawn = {3};
  divisor.fill = fill::choice({drawn.begin(), drawn.end()});
}

Generator in_each_variant(PointwiseOptions options, std::function<void(Sampler&, bool thorough)> shared) {
  return [options = std::move(options), shared = std::move(shared)](Sampler& s) {
    bool thorough = s.floating() || (!s.complex() && !options.converts_integers);
    for (const Variant& variant : options.variants) {
      const std::size_t first = s.samples().size();
      shared(s, std::exchange(thorough, false));
      for (std::size_t i = first; options.divides && i < s.samples().size(); ++i) {
        make_safe_divisor(s.samples()[i].args.tensor("other"));
      }
      if (options.own) options.own(s);
      for (std::size_t i = first; i < s.samples().size(); ++i) {
        Sample& sample = s.samples()[i];
        for (const auto& [name, value] : variant.args.items) sample.args.set(name, value);
        if (!variant.name.empty()) sample.name += "/" + variant.name;
      }
    }
  };
}

// The parts of elementwise().

/// The dtypes that get every sample: one for each kind of loop that kernels have.
bool is_thorough(DType dtype) {
  return dtype == DType::float32 || dtype == DType::bfloat16 || dtype == DType::int32;
}

void operand_sizes_and_layouts(Sampler& s, const Names& names, bool thorough) {
  const auto call = [&](const Shape& sizes) { return alike(names, s.tensor(sizes)); };
  s.add("empty/0", call({0}));
  for (const Shape& sizes : {Shape{}, {7}, {64}, {129}}) s.add("size/" + label(sizes), call(sizes));
  if (!thorough) {
    s.add("layout/5x40/transposed", alike(names, *arranged(s.tensor({5, 40}), Arrangement::transposed)));
    for (const std::string& name : names) {
      s.add(text("layout/5x40/{}:sliced", name),
            call({5, 40}).with({{name, *arranged(s.tensor({5, 40}), Arrangement::sliced)}}));
    }
    return;
  }
  s.add("empty/3x0x5", call({3, 0, 5}));
  for (const Shape& sizes : {Shape{1}, {17}, {31}, {255}, {3, 1367}})
    s.add("size/" + label(sizes), call(sizes));
  s.layouts("5x40", call({5, 40}));
  s.add("layout/2x19x3x5/channels_last", alike(names, channels_last_image(s)));
  s.past_2_31(call({61, 1031}), names);
  if (s.dtype() == DType::bfloat16) return;
  // Just above the size at which ATen starts to split the work between threads.
  s.add("size/33001", call({33001}));
  if (s.floating()) s.layouts("2x5x1x3x6", call({2, 5, 1, 3, 6}));
}

void operand_broadcasts(Sampler& s, const Names& names, bool thorough) {
  const Arguments call = alike(names, s.tensor({3, 67}));
  for (const std::string& name : names) {
    TensorSpec scalar = s.tensor({});
    scalar.offset = 1;
    s.add(text("broadcast/{}:scalar", name), call.with({{name, scalar}}));
    if (!thorough) continue;
    s.add(text("broadcast/{}:row", name), call.with({{name, s.tensor({67})}}));
    s.add(text("broadcast/{}:column", name), call.with({{name, s.tensor({3, 1})}}));
  }
  if (!thorough) return;
  s.add("broadcast/outer", alike(names, s.tensor({9, 1})).with({{names.back(), s.tensor({1, 9})}}));
  TensorSpec view = s.tensor({3, 67});
  view.view_of = names[0];
  s.add("shared_storage/same", call.with({{names[1], view}}));
}

void operand_promotions(Sampler& s, const Names& names, bool thorough) {
  std::vector<DType> others = {DType::int8, DType::float32};
  if (thorough)
    others = {DType::int8, DType::float32, DType::boolean, DType::int64, DType::float16, DType::float64};
  const Arguments call = alike(names, s.tensor({67}));
  const auto add = [&](const std::string& name, DType dtype, const Shape& sizes) {
    // With large values, a kernel that computes in the narrower dtype overflows.
    const Fill fill = is_whole(dtype) && is_whole(s.dtype())
                          ? fill_for(Values::wide, dtype, 67).value_or(ordinary(dtype))
                          : ordinary(dtype);
    // Not every op takes every pair of dtypes.
    s.add(text("promotion/{}:{}{}", name, sizes.empty() ? "scalar_" : "", crossref::name(dtype)),
          call.with(
              {{name,
                TensorSpec{.dtype = dtype, .sizes = sizes, .fill = sizes.empty() ? ordinary(dtype) : fill}}}),
          Outcome::as_reference);
  };
  for (const DType dtype : others) {
    if (dtype != s.dtype()) add(names.back(), dtype, {67});
  }
  if (!thorough) return;
  for (const std::string& name : names) {
    for (const DType dtype : {DType::int64, DType::float64}) add(name, dtype, {});
  }
}

/// Adds a call in which every combination of assorted values occurs among the operands.
void special_values(Sampler& s, const Names& names) {
  std::vector<Number> values = assorted_values(s.dtype());
  values.resize(names.size() > 2 ? 7 : values.size());
  int64_t count = 1;
  for (std::size_t i = 0; i < names.size(); ++i) count *= std::ssize(values);
  Arguments args;
  std::size_t run = 1;
  for (const std::string& name : names) {
    std::vector<Number> runs;
    for (const Number& value : values) runs.insert(runs.end(), run, value);
    args.set(name, s.tensor({count + 131}, fill::values(std::move(runs))));
    run *= values.size();
  }
  add_dense_and_strided(s, "special_values/all", args);
}

void operand_extremes(Sampler& s, const Names& names) {
  const auto add = [&](const char* name, const Fill& fill) {
    add_dense_and_strided(s, name, alike(names, s.tensor({259}, fill)));
  };
  const OperandRanges ranges = operand_ranges(s.dtype());
  add("range/binades", ranges.binades);
  add("range/near_max", ranges.near_max);
  add("range/near_zero", ranges.near_zero);
}

void operand_values(Sampler& s, const ElementwiseOptions& options, bool thorough) {
  using enum Values;
  std::vector<Values> kinds = {ties, wide, large_mean};
  if (thorough)
    kinds = {ties, wide, large_mean, positive, negative, small, halves, zeros, nan_tail, inf_body};
  if (s.complex()) kinds.push_back(zeros);
  s.values("131", alike(options.tensors, s.tensor({131})), options.tensors, kinds);
  special_values(s, options.tensors);
  if (s.floating() && options.extremes) operand_extremes(s, options.tensors);
}

void operand_mixes(Sampler& s, const Names& names, int count) {
  s.mixes(count, names, [&](Random& random) {
    const Shape sizes = random_sizes(random);
    const Shape fewer = broadcasting_to(sizes, random);
    return alike(names, s.tensor(sizes)).with({{random.pick(names), s.tensor(fewer)}});
  });
}

void numbers(Sampler& s, const std::string& tensor, const std::string& number) {
  const auto add = [&]<class T>(std::string_view spelling, T value) {
    std::vector<Number> values = assorted_values(s.dtype());
    if constexpr (!std::is_same_v<T, bool>) {
      if (!s.complex() || std::isfinite(static_cast<double>(value)))
        values.insert(values.end(), {value, value - 1, value + 1});
    }
    add_listed(s, text("number/{}", spelling), tensor, std::move(values), {{number, value}});
  };
  add("true", true);
  add("0", int64_t{0});
  add("-1", int64_t{-1});
  add("0.1", 0.1);
  // The first integers that the narrower types do not hold.
  add("257", int64_t{257});
  if (facts(s.dtype()).bytes > 2) add("2^24+1", (int64_t{1} << 24) + 1);
  if (s.dtype() == DType::int64) add("2^53+1", (int64_t{1} << 53) + 1);
  if (is_whole(s.dtype()) && !is_thorough(s.dtype())) return;
  add("-2.5", -2.5);
  if (s.complex()) return;
  add("1e5", 1e5);
  add("1e-8", 1e-8);
  add("-inf", -HUGE_VAL);
  add("nan", std::nan(""));
}

}  // namespace

Generator unary(PointwiseOptions options) { return in_each_variant(std::move(options), unary_samples); }

Generator brief_unary(PointwiseOptions options, std::optional<Fill> domain) {
  const auto is_large = [](const Sample& sample) {
    return numel(sample.args.tensor("self").sizes) > 1 << 16;
  };
  Generator brief =
      thinned(unary(std::move(options)), {.rules = {{.test = is_large, .one_in = Thinning::never}}});
  return [brief = std::move(brief), domain = std::move(domain)](Sampler& s) {
    brief(s);
    if (!domain || !s.floating()) return;
    const Fill plain = ordinary(s.dtype());
    for (Sample& sample : s.samples()) {
      Fill& fill = sample.args.tensor("self").fill;
      if (fill.kind == plain.kind && fill.numbers == plain.numbers)
        fill = {.kind = domain->kind, .numbers = domain->numbers, .patches = fill.patches};
    }
  };
}

Generator binary(PointwiseOptions options) {
  const bool divides = options.divides;
  return in_each_variant(std::move(options),
                         [divides](Sampler& s, bool thorough) { binary_samples(s, thorough, divides); });
}

Generator elementwise(ElementwiseOptions options) {
  return [options = std::move(options)](Sampler& s) {
    const Names& names = options.tensors;
    for (const Variant& variant : options.variants) {
      const bool is_first = &variant == options.variants.data();
      const bool thorough = is_first && is_thorough(s.dtype());
      const std::size_t first = s.samples().size();
      if (is_first || s.dtype() == DType::float32) {
        operand_sizes_and_layouts(s, names, thorough);
        if (names.size() > 1) operand_broadcasts(s, names, thorough);
        if (names.size() > 1 && options.promotes) operand_promotions(s, names, thorough);
        operand_mixes(s, names, thorough ? 4 : 1);
      }
      operand_values(s, options, thorough);
      if (options.own) options.own(s);
      for (std::size_t i = first; i < s.samples().size(); ++i) {
        Sample& sample = s.samples()[i];
        sample.args = variant.args.with(sample.args);
        if (!variant.name.empty()) sample.name += "/" + variant.name;
      }
    }
  };
}

Generator with_number(const std::string& tensor, const std::string& number, std::vector<Variant> variants,
                      Generator own) {
  for (Variant& variant : variants) variant.args = Arguments{{number, 3}}.with(variant.args);
  return elementwise(
      {.tensors = {tensor}, .variants = std::move(variants), .own = [=, own = std::move(own)](Sampler& s) {
         numbers(s, tensor, number);
         if (own) own(s);
       }});
}

void add_dense_and_strided(Sampler& s, const std::string& name, Arguments args) {
  s.add(name, args);
  args.for_each_tensor([](const std::string&, TensorSpec& tensor) {
    tensor = arranged(tensor, Arrangement::sliced).value_or(tensor);
  });
  s.add(name + "/strided", std::move(args));
}

void add_listed(Sampler& s, const std::string& name, const std::string& tensor, std::vector<Number> values,
                Arguments rest) {
  const std::size_t first = s.samples().size();
  rest.set(tensor, s.tensor({131}, fill::values(std::move(values))));
  if (s.floating()) {
    add_dense_and_strided(s, name, std::move(rest));
  } else {
    s.add(name, std::move(rest));
  }
  for (std::size_t i = first; i < s.samples().size(); ++i) s.samples()[i].outcome = Outcome::as_reference;
}

std::vector<Number> assorted_values(DType dtype) {
  if (is_complex(dtype)) return {0.0, 0.0, 1.0, 0.0, -2.5, -1.0, 0.3, 0.0, -0.0, 7.0, 1.0, -1.0, 0.0};
  if (is_floating(dtype))
    return {NAN, HUGE_VAL, -HUGE_VAL, 0.0, 1.0, -2.5, 0.3, -0.0, -1.0, 3.0, -0.7, 0.01, 100.7};
  const DTypeFacts& type = facts(dtype);
  return {type.lowest,     type.highest,     0.0, 1.0,  -1.0, 2.0, -7.0,
          type.lowest + 1, type.highest - 1, 3.0, 100.0};
}

std::vector<std::pair<std::string, Fill>> whole_range(DType dtype) {
  const DTypeFacts& type = facts(dtype);
  const int top = max_exponent(dtype);
  const auto sweep = [](double reach) { return fill::ramp(-reach, 2 * reach / (range_length - 1)); };
  const auto ending_in = [](const Fill& fill, double value) {
    return fill.patched({.start = 0, .value = value}).patched({.start = -1, .value = value});
  };
  // exp(x) overflows at this x, and is subnormal a little above -x.
  const double overflow = (top + 1) * std::numbers::ln2;
  return {
      {"range/binades", fill::exponents(type.min_exponent, top - 2)},
      {"range/near_max", ending_in(fill::uniform(type.max / 4, type.max), type.max)},
      {"range/near_lowest", ending_in(fill::uniform(-type.max, -type.max / 4), -type.max)},
      {"range/near_zero", fill::exponents(-type.precision - 4, -1)},
      {"range/subnormal", fill::exponents(type.min_exponent - type.precision + 1, type.min_exponent + 12)},
      {"range/sweep", sweep(8)},
      {"range/saturation", sweep(40)},
      {"range/far_saturation", sweep(dtype == DType::float64 ? 800 : 120)},
      {"range/exp_overflow", fill::uniform(overflow - 1.5, overflow + 0.5)},
      {"range/exp_underflow", fill::uniform(-overflow - 4, -overflow + 12)},
      {"special_values/all", fill::values({HUGE_VAL, -HUGE_VAL, NAN, 0.0, -0.0, 1.0, -1.0, -NAN, 2.5})},
  };
}

void complex_extremes(Sampler& s) {
  if (!s.complex()) return;
  const TensorSpec large = s.tensor({131}, squares_overflow(s.dtype()));
  const TensorSpec small = s.tensor({131}, squares_vanish(s.dtype()));
  add_dense_and_strided(s, "range/squares_overflow", {{"self", s.tensor({131})}, {"other", large}});
  add_dense_and_strided(s, "range/squares_vanish", {{"self", s.tensor({131})}, {"other", small}});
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

Generator sizes_do_not_broadcast(Arguments rest) {
  return [rest = std::move(rest)](Sampler& s) {
    const auto add = [&](const Shape& a, const Shape& b) {
      const Fill one = fill::constant(int64_t{1});
      s.add(text("no_broadcast/{},{}", label(a), label(b)),
            rest.with(pair(s.tensor(a, one), s.tensor(b, one))));
    };
    add({3, 4}, {3});
    add({3, 4}, {4, 3});
  };
}

Generator last_does_not_broadcast(Names tensors, Arguments rest) {
  return [tensors = std::move(tensors), rest = std::move(rest)](Sampler& s) {
    s.add("no_broadcast/3x4,3",
          rest.with(alike(tensors, s.tensor({3, 4}))).with({{tensors.back(), s.tensor({3})}}));
  };
}

Generator wrong_dtype(DType dtype, std::vector<std::string> names, Arguments rest) {
  return [dtype, names = std::move(names), rest = std::move(rest)](Sampler& s) {
    // The call is the same whatever the dtype under test.
    if (s.dtype() != DType::float32) return;
    const TensorSpec ones = {.dtype = dtype, .sizes = {5}, .fill = fill::constant(int64_t{1})};
    s.add(text("{}_input", name(dtype)), rest.with(alike(names, ones)));
  };
}

}  // namespace crossref::inline opinfo
