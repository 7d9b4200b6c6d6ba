#include "opinfo/samples/pointwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/text.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/rowwise.h"

namespace crossref::inline opinfo {
namespace {

using Names = std::vector<std::string>;

/// Whole vectors of any width, and a tail.
constexpr int64_t range_length = 2051;

int max_exponent(DType dtype) { return std::ilogb(facts(dtype).max); }

Arguments alike(const Names& names, const TensorSpec& tensor) {
  Arguments args;
  for (const std::string& name : names) args.set(name, tensor);
  return args;
}

Arguments pair(const TensorSpec& self, const TensorSpec& other) { return {{"self", self}, {"other", other}}; }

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
  // Where ATen starts to split the work between threads.
  add("size", {33001});
  if (s.dtype() == DType::float32 || s.dtype() == DType::float16) add("many_rows", {65537, 2});
  // More than one pass of a grid of 1,024 blocks of 1,024 threads.
  if (s.dtype() == DType::float32) add("size", {(1 << 20) + 7});
  s.layouts("2x5x1x3x6", call({2, 5, 1, 3, 6}));
  const TensorSpec image = *arranged(s.tensor({2, 19, 3, 5}), Arrangement::channels_last);
  s.add("layout/2x19x3x5/channels_last", alike(names, image));
  s.past_2_31(call({61, 1031}), names);
}

Shape random_sizes(Random& random) {
  Shape sizes(random.between(1, 4));
  for (int64_t& size : sizes) size = random.between(1, 5);
  const int64_t dim = random.between(0, std::ssize(sizes) - 1);
  sizes[dim] = random.between(1, 70);
  return sizes;
}

/// Finite values only: sound kernels differ on which part of a result an infinity or a NaN reaches.
void complex_range(Sampler& s) {
  const DTypeFacts& type = facts(s.dtype());
  constexpr int64_t length = 259;
  const auto add = [&](const char* name, const Fill& fill) {
    add_dense_and_strided(s, name, {{"self", s.tensor({length}, fill)}});
  };
  const int top = max_exponent(s.dtype());
  add("range/binades", fill::exponents(type.min_exponent, top - 2));
  // The squares of the parts overflow or vanish, though the modulus does neither.
  add("range/squares_overflow", fill::exponents(top / 2 + 1, top / 2 + 4));
  add("range/squares_vanish", fill::exponents(type.min_exponent * 3 / 4, type.min_exponent * 3 / 4 + 3));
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
    // In the second and third, equal element counts or a square result hide that the sizes differ.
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
  const TensorSpec image = *arranged(s.tensor({2, 19, 3, 5}), Arrangement::channels_last);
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
      // A result that was computed in the narrower type wraps.
      args.for_each_tensor([](const std::string&, TensorSpec& tensor) {
        tensor.fill = fill_for(Values::wide, tensor.dtype, 67).value_or(tensor.fill);
      });
    }
    s.add(text("promotion/other:{}", name(dtype)), args);
    if (dtype != DType::float64 && dtype != DType::float32 && dtype != DType::int64) continue;
    // A tensor without dimensions decides the result's dtype only if its category is the higher.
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
  const double max = facts(s.dtype()).max;
  const int top = max_exponent(s.dtype());
  const auto add = [&](const std::string& name, const Fill& self, const Fill& other) {
    add_dense_and_strided(s, name, pair(s.tensor({515}, self), s.tensor({515}, other)));
  };
  // Subnormals are inputs only in float16: a GPU may flush the others, and the result would not be small.
  const int bottom = s.dtype() == DType::float16 ? -24 : facts(s.dtype()).min_exponent;
  const Fill binades = fill::exponents(bottom, top - 1);
  const Fill near_zero = fill::exponents(bottom, bottom + 8);
  const Fill near_max = fill::integers(-64, 64, max / 64);
  add("range/binades", binades, binades);
  add("range/near_max", near_max, near_max);
  add("range/near_max,ordinary", near_max, fill::normal());
  add("range/near_zero", near_zero, near_zero);
  add("range/near_zero,ordinary", near_zero, fill::normal());
  add("range/opposite", fill::uniform(1, 1.0625), fill::uniform(-1.0625, -1));
  // The lists' lengths have no common factor, so every two of their values meet.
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
    Shape fewer(sizes.begin() + random.between(0, std::ssize(sizes) - 1), sizes.end());
    for (int64_t& size : fewer) size = random.between(0, 2) == 0 ? 1 : size;
    return random.coin() ? pair(s.tensor(sizes), s.tensor(fewer)) : pair(s.tensor(fewer), s.tensor(sizes));
  });
}

/// Keeps the kind of an integer divisor's values, without 0 and -1.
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

}  // namespace

Generator unary(PointwiseOptions options) { return in_each_variant(std::move(options), unary_samples); }

Generator binary(PointwiseOptions options) {
  const bool divides = options.divides;
  return in_each_variant(std::move(options),
                         [divides](Sampler& s, bool thorough) { binary_samples(s, thorough, divides); });
}

void add_dense_and_strided(Sampler& s, const std::string& name, Arguments args) {
  s.add(name, args);
  args.for_each_tensor([](const std::string&, TensorSpec& tensor) {
    tensor = arranged(tensor, Arrangement::sliced).value_or(tensor);
  });
  s.add(name + "/strided", std::move(args));
}

std::vector<std::pair<std::string, Fill>> whole_range(DType dtype) {
  const DTypeFacts& type = facts(dtype);
  const int top = max_exponent(dtype);
  const auto sweep = [](double reach) { return fill::ramp(-reach, 2 * reach / (range_length - 1)); };
  const auto ending_in = [](const Fill& fill, double value) {
    return fill.patched({.start = 0, .value = value}).patched({.start = -1, .value = value});
  };
  // exp() overflows here. Its results are subnormal a little above the negative of it.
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

Generator wrong_dtype(DType dtype, std::vector<std::string> names, Arguments rest) {
  return [dtype, names = std::move(names), rest = std::move(rest)](Sampler& s) {
    // The call is the same whatever the dtype under test.
    if (s.dtype() != DType::float32) return;
    const TensorSpec ones = {.dtype = dtype, .sizes = {5}, .fill = fill::constant(int64_t{1})};
    s.add(text("{}_input", name(dtype)), rest.with(alike(names, ones)));
  };
}

}  // namespace crossref::inline opinfo
