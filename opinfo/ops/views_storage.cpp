// Ops that read or change a tensor's sizes, strides and storage offset.
#include <cmath>

#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"
#include "reference/views.h"

namespace crossref::inline opinfo::views_storage_ops {
namespace {

using movement::Call;
using movement::Calls;
using movement::random_sizes;
using movement::refused;

/// These ops compute nothing, so their dtype hardly matters.
Generator sparsely(Generator all) { return thinned(std::move(all), movement::by_width(16)); }

Arguments strided(const Shape& size, const Shape& stride, const Value& offset = none) {
  return {{"size", size}, {"stride", stride}, {"storage_offset", offset}};
}

void as_strided_samples(Sampler& s) {
  const Arguments offset = {{"self", *arranged(s.tensor({4, 6}), Arrangement::offset)}};
  s.add("offset/replaces_own", offset.with(strided({3, 2}, {5, 2}, 4)));
  s.add("offset/expanded_self",
        strided({2, 2}, {1, 2}, 1).with({{"self", *arranged(s.tensor({4, 6}), Arrangement::expanded)}}));
  // The storage of an expanded tensor is too short for these views.
  s.restrict_layouts(
      [](const std::string&, const TensorSpec& t) { return !is_expanded(t.sizes, *t.strides); });
  movement::samples({.plain = {{"layout/4x6/contiguous", {4, 6}, strided({4, 5}, {1, 4})},
                               {"size/scalar", {4, 6}, strided({}, {}, 7)},
                               {"size/1025", {1025}, strided({32, 32}, {1, 32})},
                               {"size/from_scalar", {}, strided({2, 3}, {0, 0})},
                               {"stride/overlapping", {4, 6}, strided({5, 4}, {2, 1})},
                               {"stride/zero", {4, 6}, strided({3, 4}, {0, 5}, 2)},
                               {"offset/to_last_element", {4, 6}, strided({2, 3}, {6, 2}, 13)},
                               {"empty/view", {4, 6}, strided({0, 3}, {100, 100}, 50)},
                               {"empty/self", {0}, strided({2, 0}, {1, 1})}},
                     .varied = {{"2x3x1x4", {2, 3, 1, 4}, strided({3, 4}, {2, 6})}},
                     .draw = [](Random& random) {
                       const Shape size = random_sizes(random, 1, 3);
                       Shape stride = size;
                       for (int64_t& each : stride) each = random.between(0, 7);
                       return Call{"", {3, 4, 5}, strided(size, stride)};
                     }})(s);
}

Arguments to(const Shape& size, const Value& format = none) {
  return {{"size", size}, {"memory_format", format}};
}

Calls resize_calls() {
  return {.plain = {{"size/same_count", {4, 6}, to({3, 8})},
                    {"size/larger", {4, 6}, to({9, 11})},
                    {"size/1025", {1025}, to({33, 33})},
                    {"size/to_scalar", {4, 6}, to({})},
                    {"size/from_scalar", {}, to({2, 3})},
                    {"memory_format/contiguous", {4, 6}, to({2, 3, 4}, "contiguous")},
                    {"memory_format/channels_last", {4, 6}, to({2, 3, 2, 2}, "channels_last")},
                    {"memory_format/channels_last_3d", {4, 12}, to({2, 3, 2, 2, 2}, "channels_last_3d")},
                    {"empty/result", {4, 6}, to({0, 3})},
                    {"empty/both", {0}, to({2, 0})}},
          .varied = {{"4x6/smaller", {4, 6}, to({4, 5})},
                     {"2x3x1x4/same", {2, 3, 1, 4}, to({2, 3, 1, 4})},
                     {"4x6/same_but_contiguous", {4, 6}, to({4, 6}, "contiguous")}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random);
            return Call{"", sizes, to(random_sizes(random))};
          }};
}

void item_samples(Sampler& s) {
  const auto add = [&](const std::string& name, Number value) {
    s.add(name, {{"self", s.tensor({}, fill::constant(value))}});
  };
  const DTypeFacts& type = facts(s.dtype());
  if (s.floating()) {
    add("special_values/nan", NAN);
    add("special_values/minus_inf", -HUGE_VAL);
    add("range/max", type.max);
    add("range/subnormal", std::ldexp(1.0, type.min_exponent - 2));
  } else {
    add("integer_extremes/lowest", type.lowest);
    add("integer_extremes/highest", type.highest);
  }
  s.add("empty/0", {{"self", s.tensor({0})}}, Outcome::error);
  s.layouts("1x1", {{"self", s.tensor({1, 1})}});
  s.mixes(2, {"self"},
          [&](Random& random) { return Arguments{{"self", s.tensor(random_sizes(random, 0, 1))}}; });
}

/// Samples for an op that queries a property of `self`, with each of these sets of other arguments.
Generator questions(const std::vector<movement::Mode>& modes) {
  Calls calls = {.draw = [modes](Random& random) {
    const Shape sizes = random_sizes(random, 3);
    return Call{"", sizes, random.pick(modes).args};
  }};
  for (const auto& [name, args] : modes) {
    calls.varied.push_back({"2x3x1x5" + name, {2, 3, 1, 5}, args});
    calls.plain.push_back({"size/3x4x5" + name, {3, 4, 5}, args});
  }
  calls.plain.push_back({"empty/3x0x2", {3, 0, 2}, modes[0].args});
  if (!modes[0].args.has("dim")) calls.plain.push_back({"size/scalar", {}, modes[0].args});
  return sparsely(movement::samples(std::move(calls)));
}

Generator dim_query_samples() { return questions({{"/dim=1", {{"dim", 1}}}, {"/dim=-1", {{"dim", -1}}}}); }

Generator wrong_dims() {
  return refused({{"dim_too_high", {3, 4}, {{"dim", 2}}},
                  {"dim_too_low", {3, 4}, {{"dim", -3}}},
                  {"scalar", {}, {{"dim", 0}}}});
}

void format_questions(Sampler& s) {
  questions({{}, {"/channels_last", {{"memory_format", "channels_last"}}}})(s);
  if (s.dtype() == DType::float32)
    s.layouts("2x3x2x1x5", {{"self", s.tensor({2, 3, 2, 1, 5})}, {"memory_format", "channels_last_3d"}});
}

/// The record of an op that returns a number.
OpInfo number(std::string name, Formula formula, Generator samples, Generator invalid = {}) {
  return {.name = std::move(name),
          .dtypes = real_types(),
          .samples = std::move(samples),
          .invalid = std::move(invalid),
          .reference = std::move(formula),
          .layout = layout::contiguous,
          .accuracy = movement::exactly()};
}

const bool registered = register_ops({
    {
        .name = "aten::as_strided",
        .dtypes = all_types(),
        .samples = sparsely(as_strided_samples),
        .invalid = refused({{"past_the_storage", {4, 6}, strided({2, 3}, {6, 2}, 14)},
                            {"negative_stride", {4, 6}, strided({2}, {-1}, 5)},
                            {"negative_size", {4, 6}, strided({-2}, {1})},
                            {"negative_offset", {4, 6}, strided({2}, {1}, -1)},
                            {"lengths_differ", {4, 6}, strided({2, 3}, {1})}}),
        .reference = reference::as_strided,
        .layout = [](const LayoutQuestion& question) { return Layout{{question.args.integers("stride")}}; },
        .accuracy = movement::exactly(),
        .is_view = true,
        .derivative = {.unchecked = "it depends on where the elements lie, and float64's lie densely"},
    },
    {
        .name = "aten::resize_",
        .dtypes = all_types(),
        .samples = sparsely(movement::samples(resize_calls())),
        .invalid = refused({{"negative_size", {4}, to({2, -1})},
                            {"channels_last_of_3d", {4}, to({2, 3, 4}, "channels_last")},
                            {"preserve", {4}, to({2, 2}, "preserve")}}),
        .reference = reference::resize,
        .layout =
            [](const LayoutQuestion& question) {
              return Layout{{reference::resized(question.args).strides}};
            },
        .accuracy = movement::exactly(),
        .derivative = {.unchecked = "autograd lets no tensor that takes a gradient be resized"},
    },
    number("aten::_local_scalar_dense", reference::local_scalar_dense, item_samples),
    number("aten::sym_is_contiguous", reference::sym_is_contiguous, format_questions),
    number("aten::sym_numel", reference::sym_numel, questions({movement::Mode{}})),
    number("aten::sym_size.int", reference::sym_size, dim_query_samples(), wrong_dims()),
    number("aten::sym_storage_offset", reference::sym_storage_offset, questions({movement::Mode{}})),
    number("aten::sym_stride.int", reference::sym_stride, dim_query_samples(), wrong_dims()),
});

}  // namespace
}  // namespace crossref::inline opinfo::views_storage_ops
