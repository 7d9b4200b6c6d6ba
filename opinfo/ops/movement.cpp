// Ops that copy tensors: _to_copy, clone, copy, cat and stack.
#include <algorithm>
#include <cmath>

#include "opinfo/samples/movement.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/thinning.h"
#include "reference/movement.h"
#include "reference/places.h"

namespace crossref::inline opinfo::movement_ops {
namespace {

/// Values on which a conversion between these types rounds, overflows or wraps.
std::vector<std::pair<std::string, Fill>> conversion_edges(DType from, DType to) {
  const DTypeFacts& source = facts(from);
  const DTypeFacts& target = facts(to);
  if (from == DType::boolean) return {};
  if (is_whole(from)) {
    std::vector<std::pair<std::string, Fill>> fills = {
        {"wide", fill::integers(source.lowest, source.highest)},
        {"integer_extremes", *fill_for(Values::integer_extremes, from, 0)},
        // A nonzero value whose low bits are all zero.
        {"high_bit", fill::values({source.highest / 2 + 1, int64_t{0}, int64_t{2}})}};
    if (is_floating(to) && std::ldexp(1.0, target.precision) < static_cast<double>(source.highest)) {
      const int64_t last_exact = int64_t{1} << target.precision;
      fills.emplace_back("ties", fill::integers(last_exact - 4, last_exact + 20));
    }
    return fills;
  }
  const int top = std::ilogb(source.max);
  const Fill binades = fill::exponents(source.min_exponent, top - 1);
  const Fill special = fill::values({NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 0.25, -NAN});
  if (to == DType::boolean) return {{"range/binades", binades}, {"special_values/all", special}};
  if (is_whole(to)) {
    // Outside the integer type's range nothing is defined.
    const double reach = std::min(source.max, static_cast<double>(target.highest) * 0.99);
    return {{"halves", fill::integers(target.lowest < 0 ? -40 : -3, 40, 0.25)},
            {"wide", fill::uniform(target.lowest < 0 ? -reach : 0, reach)}};
  }
  std::vector<std::pair<std::string, Fill>> fills = {
      {"range/binades", binades},
      {"wide", fill::exponents(-6, 6)},
      {"special_values/all", special},
      {"range/subnormal", fill::exponents(std::max(source.min_exponent - source.precision,
                                                   target.min_exponent - target.precision - 2),
                                          std::max(source.min_exponent, target.min_exponent) + 1)}};
  if (target.precision >= source.precision) return fills;
  const double half_spacing = std::ldexp(1.0, -target.precision);
  fills.emplace_back("ties", fill::ramp(1, half_spacing / 2));
  if (target.max < source.max) {
    const double step = std::ldexp(half_spacing, std::ilogb(target.max) - 1);
    fills.emplace_back("range/near_max", fill::values({target.max, target.max + step, target.max + 2 * step,
                                                       -target.max - step, -target.max - 2 * step}));
  }
  return fills;
}

/// Conversions to and from storage-only dtypes, such as float8 and uint16.
void storage_conversions(Sampler& s) {
  using enum DType;
  if (!s.floating() && s.dtype() != int64) return;
  const std::vector<DType> float8 = {float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz};
  for (const DType stored : s.floating() ? float8 : std::vector{uint16, uint32}) {
    for (const auto& [kind, fill] : conversion_edges(s.dtype(), stored)) {
      s.add(text("{}/dtype={}", kind, name(stored)),
            {{"self", s.tensor({131}, fill)}, {"dtype", dtype_value(stored)}});
    }
    for (const auto& [kind, fill] : conversion_edges(stored, s.dtype())) {
      const TensorSpec self = {.dtype = stored, .sizes = {131}, .fill = fill};
      s.add(text("{}/self:{}", kind, name(stored)), {{"self", self}, {"dtype", dtype_value(s.dtype())}});
    }
  }
}

void conversions(Sampler& s) {
  for (const DType to : real_types()) {
    const auto call = [&](const TensorSpec& self) {
      return Arguments{{"self", self}, {"dtype", dtype_value(to)}};
    };
    const Fill plain = s.floating() && to == DType::uint8 ? fill::uniform(0, 9) : ordinary(s.dtype());
    const std::string tag = text("dtype={}", name(to));
    s.add("size/3x343/" + tag, call(s.tensor({3, 343}, plain)));
    s.add("layout/5x40/self:transposed/" + tag,
          call(*arranged(s.tensor({5, 40}, plain), Arrangement::transposed)));
    if (to == s.dtype()) continue;
    for (const auto& [kind, fill] : conversion_edges(s.dtype(), to)) {
      add_dense_and_strided(s, text("{}/{}", kind, tag), call(s.tensor({131}, fill)));
    }
  }
}

void complex_conversions(Sampler& s) {
  for (const DType real : real_types()) {
    // Some elements have one zero part and one nonzero part, which matters in a conversion to bool.
    const TensorSpec self = s.tensor({131}, fill::integers(0, 5, 0.75));
    add_dense_and_strided(s, text("halves/dtype={}", name(real)),
                          {{"self", self}, {"dtype", dtype_value(real)}});
    const TensorSpec from = {
        .dtype = real, .sizes = {131}, .fill = fill_for(Values::wide, real, 131).value_or(ordinary(real))};
    add_dense_and_strided(s, text("wide/self:{}", name(real)),
                          {{"self", from}, {"dtype", dtype_value(s.dtype())}});
  }
}

/// A dtype to convert to, in which the usual values of the dtype under test are defined.
Value another_dtype(const Sampler& s) {
  if (s.complex()) return dtype_value(s.dtype() == DType::complex64 ? DType::complex128 : DType::complex64);
  return dtype_value(s.dtype() == DType::float32 ? DType::bfloat16 : DType::float32);
}

void memory_formats(Sampler& s) {
  const auto add = [&](const Shape& sizes, const char* format) {
    const auto add_from = [&](std::string_view how, const TensorSpec& self) {
      const std::string name = text("memory_format/{}/{}/self:{}", format, label(sizes), how);
      const Arguments call = {{"self", self}, {"memory_format", format}};
      s.add(name, call);
      s.add(name + "/converted", call.with({{"dtype", another_dtype(s)}}));
    };
    add_from("contiguous", s.tensor(sizes));
    for (const Arrangement how : {Arrangement::channels_last, Arrangement::transposed, Arrangement::sliced}) {
      if (const auto self = arranged(s.tensor(sizes), how)) add_from(name(how), *self);
    }
  };
  for (const char* format : {"contiguous", "channels_last", "preserve"}) add({2, 19, 3, 5}, format);
  add({2, 3, 4, 2, 5}, "channels_last_3d");
  // Large enough for a transposing copy to work in tiles.
  add({67, 131}, "contiguous");
  s.add("defaults_spelt_out", {{"self", s.tensor({37})},
                               {"dtype", dtype_value(s.dtype())},
                               {"layout", "strided"},
                               {"pin_memory", false},
                               {"non_blocking", false}});
  s.add("non_blocking", {{"self", s.tensor({37})}, {"dtype", another_dtype(s)}, {"non_blocking", true}});
}

void copy_samples(Sampler& s) {
  const Variant converted = {"converted", {{"dtype", another_dtype(s)}}};
  unary({.variants = {converted, {}}, .converts_integers = true})(s);
  (s.complex() ? complex_conversions : conversions)(s);
  storage_conversions(s);
  memory_formats(s);
}

void wrong_formats(Sampler& s) {
  s.add("channels_last_of_3d", {{"self", s.tensor({2, 3, 4})}, {"memory_format", "channels_last"}});
  s.add("channels_last_3d_of_4d", {{"self", s.tensor({2, 3, 4, 5})}, {"memory_format", "channels_last_3d"}});
}

Layout copy_layout(const LayoutQuestion& question) {
  const Args& args = question.args;
  const std::string format = args.has("memory_format") ? args.word("memory_format") : "preserve";
  if (format == "preserve") return layout::preserve("self")(question);
  return format == "contiguous" ? layout::contiguous(question)
                                : Layout{{channels_last_strides(question.sizes)}};
}

void accept_double_rounding(const Args& args, const std::vector<Array>& got, Outputs& want) {
  Array& y = want[0].value;
  if (!is_floating(y.dtype) || facts(y.dtype).bytes >= 4) return;
  const Array source = reference::broadcast_to(args.tensor(args.has("src") ? "src" : "self"), y.sizes);
  const Array twice = cast(reference::converted(source, DType::float32), y.dtype);
  for (std::size_t i = 0; i < y.real.size(); ++i) {
    if (got[0].real[i] == twice.real[i]) y.real[i] = twice.real[i];
  }
}

Accuracy converts() {
  return {.exact = always, .tolerances = {{Allowance::double_rounding, accept_double_rounding}}};
}

void clone_samples(Sampler& s) {
  const auto as_it_is = [](Sample& sample) { return !sample.args.has("dtype"); };
  small_samples(all_of({unary({.converts_integers = true}), memory_formats}), as_it_is)(s);
  s.add("many_rows/181x183", {{"self", *arranged(s.tensor({181, 183}), Arrangement::transposed)},
                              {"memory_format", "contiguous"}});
}

/// The conversions of _to_copy(), each into a tensor of the new dtype.
void converting_copies(Sampler& s) {
  small_samples(s.complex() ? complex_conversions : conversions, [](Sample& sample) {
    const TensorSpec src = sample.args.tensor("self");
    const DType dtype = parse_dtype(sample.args.word("dtype")).value();
    sample.args = {{"self", TensorSpec{.dtype = dtype, .sizes = src.sizes}}, {"src", src}};
    return true;
  })(s);
}

void copy_into_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes, const Shape& from) {
    return Arguments{{"self", s.tensor(sizes)}, {"src", s.tensor(from)}};
  };
  for (const Shape& sizes : {Shape{}, {1}, {17}, {64}, {1025}})
    s.add("size/" + label(sizes), call(sizes, sizes));
  for (const Shape& from : {Shape{}, {19}, {4, 1}, {3, 1, 19}})
    s.add("broadcast/" + label(from), call({3, 4, 19}, from));
  s.add("empty/3x0", call({3, 0}, {3, 0}));
  s.add("empty/broadcast", call({0, 3}, {1, 3}));
  s.add("non_blocking", call({37}, {37}).with({{"non_blocking", true}}));
  // A large transposed matrix is copied in tiles, but must still be broadcast.
  const auto transposed = [&](const Shape& sizes) {
    return *arranged(s.tensor(sizes), Arrangement::transposed);
  };
  s.add("tiles/67x131", call({67, 131}, {}).with({{"src", transposed({67, 131})}}));
  s.add("tiles/broadcast", call({2, 67, 61}, {}).with({{"src", transposed({67, 61})}}));
  s.layouts("2x3x1x19", call({2, 3, 1, 19}, {2, 3, 1, 19}));
  Arguments converted = call({5, 35}, {5, 35});
  converted.tensor("self").dtype = parse_dtype(*another_dtype(s).as<std::string>()).value();
  s.layouts("5x35/converted", converted);
  s.values("3x23", call({3, 23}, {3, 23}), {"self", "src"}, movement::copied_values());
  s.mixes(6, {"src"}, [&](Random& random) {
    const Shape sizes = movement::random_sizes(random);
    Shape from = sizes;
    for (int64_t& size : from) size = random.pick({size, size, int64_t{1}});
    return call(sizes, from);
  });
  converting_copies(s);
}

void wrong_sources(Sampler& s) {
  s.add("src_does_not_broadcast", {{"self", s.tensor({3, 4})}, {"src", s.tensor({3})}});
  s.add("src_is_larger", {{"self", s.tensor({3, 1})}, {"src", s.tensor({3, 4})}});
}

Arguments cat_call(const std::vector<TensorSpec>& tensors, int64_t dim) {
  return {{"tensors", Value::List(tensors.begin(), tensors.end())}, {"dim", dim}};
}

/// One tensor for each of `lengths`. Each has these sizes, except that dimension `dim` has that length.
std::vector<TensorSpec> pieces(const Sampler& s, Shape sizes, int64_t dim, const Shape& lengths) {
  std::vector<TensorSpec> tensors;
  for (const int64_t length : lengths) {
    sizes[reference::wrap_dim(dim, std::ssize(sizes))] = length;
    tensors.push_back(s.tensor(sizes));
  }
  return tensors;
}

void cat_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes, int64_t dim, const Shape& lengths) {
    return cat_call(pieces(s, sizes, dim, lengths), dim);
  };
  // A piece that starts or ends off a vector boundary.
  for (const int64_t width : {1, 3, 8, 17, 32, 65, 256, 1025}) {
    s.add(text("size/{}", width), call({1}, 0, {width, 16, width}));
    s.add(text("size/3x{}/dim=1", width), call({3, 1}, 1, {width, 16, width}));
  }
  for (const int64_t dim : {0, 1, 2, 3, -1, -4})
    s.add(text("dim/{}", dim), call({2, 3, 4, 5}, dim, {2, 1, 3}));
  s.add("dim/default", {{"tensors", Value::List{s.tensor({2, 3}), s.tensor({4, 3})}}});
  s.add("dim/of_six", call({2, 1, 3, 2, 2, 3}, 3, {2, 3}));
  s.add("one_tensor", call({3, 5}, 0, {3}));
  s.add("equal_sizes", call({4, 8}, 1, {8, 8, 8}));
  if (s.dtype() == DType::float32) s.add("many_rows/65537", call({65537, 1}, 1, {1, 2}));
  // GPU kernels take their inputs in batches of 64 or 128.
  s.add("many_tensors/131", call({2, 1}, 1, Shape(131, 3)));
  s.add("empty/first_piece", call({3, 1}, 1, {0, 2, 3}));
  s.add("empty/middle_piece", call({1, 4}, 0, {2, 0, 3}));
  s.add("empty/every_piece", call({3, 1}, 1, {0, 0}));
  s.add("empty/other_dim", call({0, 1}, 1, {2, 3}));
  s.add("empty/1d_first", cat_call({s.tensor({0}), s.tensor({2, 3}), s.tensor({2, 4})}, -1));
  s.add("empty/1d_last", cat_call({s.tensor({2, 3}), s.tensor({0})}, 1));
  s.add("empty/only_1d", cat_call({s.tensor({0}), s.tensor({0})}, 0));
  s.layouts("5x24/dim=0", call({5, 24}, 0, {5, 3}));
  s.layouts("2x5x1x6/dim=1", call({2, 5, 1, 6}, 1, {5, 3}));
  for (const int64_t dim : {0, 1, 2, 4}) {
    std::vector<TensorSpec> tensors = pieces(s, {2, 3, 4, 2, 5}, dim, {2, 3});
    for (TensorSpec& tensor : tensors) tensor = *arranged(tensor, Arrangement::channels_last);
    s.add(text("layout/channels_last_3d/dim={}", dim), cat_call(tensors, dim));
  }
  using enum Values;
  s.values("3x21", call({3, 1}, 1, {21, 4}), {"tensors"},
           {wide, tiny, huge, nan_body, both_infs, integer_extremes});
  for (const DType dtype : real_types()) {
    if (dtype == s.dtype()) continue;
    const TensorSpec other = {.dtype = dtype, .sizes = {3, 4}, .fill = ordinary(dtype)};
    s.add(text("promotion/{}", name(dtype)), cat_call({s.tensor({3, 5}), other}, 1));
  }
  s.add("promotion/empty_float64", cat_call({s.tensor({3, 5}), {.dtype = DType::float64, .sizes = {0}}}, 0));
  s.mixes(8, {"tensors"}, [&](Random& random) {
    Shape sizes(random.between(1, 4));
    for (int64_t& size : sizes) size = random.between(1, 6);
    Shape lengths(random.between(2, 4));
    for (int64_t& length : lengths) length = random.between(1, 20);
    return call(sizes, random.between(-std::ssize(sizes), std::ssize(sizes) - 1), lengths);
  });
}

void wrong_pieces(Sampler& s) {
  s.add("no_tensors", cat_call({}, 0));
  s.add("scalars", cat_call({s.tensor({}), s.tensor({})}, 0));
  s.add("sizes_differ", cat_call({s.tensor({2, 3}), s.tensor({2, 4})}, 0));
  s.add("ranks_differ", cat_call({s.tensor({2, 3}), s.tensor({3})}, 0));
  s.add("dim_too_high", cat_call({s.tensor({2, 3}), s.tensor({2, 3})}, 2));
  s.add("dim_too_low", cat_call({s.tensor({2, 3}), s.tensor({2, 3})}, -3));
}

Layout cat_layout(const LayoutQuestion& question) {
  const bool channels_last = std::ranges::all_of(question.args.list("tensors"), [](const Args::Value& item) {
    return suggests_channels_last(item.as<Array>()->sizes, item.as<Array>()->strides);
  });
  return channels_last ? Layout{{channels_last_strides(question.sizes)}} : layout::contiguous(question);
}

void stack_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes, int64_t dim, std::size_t count) {
    return cat_call(std::vector(count, s.tensor(sizes)), dim);
  };
  for (const int64_t width : {1, 8, 17, 65, 1025}) {
    for (const int64_t dim : {0, 1}) s.add(text("size/{}/dim={}", width, dim), call({width}, dim, 3));
  }
  for (const int64_t dim : {0, 1, 2, 3, -1, -4}) s.add(text("dim/{}", dim), call({2, 3, 4}, dim, 2));
  s.add("size/scalar", call({}, 0, 3));
  s.add("one_tensor", call({3, 5}, 1, 1));
  s.add("many_tensors/131", call({2, 3}, 1, 131));
  s.add("empty/3x0", call({3, 0}, 1, 2));
  s.add("empty/0", call({0}, 0, 2));
  for (const DType dtype : {DType::float64, DType::bfloat16, DType::int8}) {
    const TensorSpec other = {.dtype = dtype, .sizes = {3, 5}, .fill = ordinary(dtype)};
    s.add(text("promotion/{}", name(dtype)), cat_call({s.tensor({3, 5}), other}, 1));
  }
  s.layouts("4x19/dim=0", call({4, 19}, 0, 2));
  s.layouts("2x3x4x5/dim=2", call({2, 3, 4, 5}, 2, 2));
  s.layouts("2x3x4x5/dim=4", call({2, 3, 4, 5}, 4, 2));
  s.values("3x7", call({3, 7}, 1, 2), {"tensors"}, movement::copied_values());
  s.mixes(6, {"tensors"}, [&](Random& random) {
    const Shape sizes = movement::random_sizes(random);
    const int64_t dim = movement::random_dim(random, sizes);
    return call(sizes, dim, random.between(2, 4));
  });
}

void wrong_stacks(Sampler& s) {
  s.add("no_tensors", cat_call({}, 0));
  s.add("sizes_differ", cat_call({s.tensor({2, 3}), s.tensor({4, 3})}, 0));
  s.add("empty_vector_beside_others", cat_call({s.tensor({2}), s.tensor({0})}, 0));
  s.add("dim_too_high", cat_call({s.tensor({2, 3}), s.tensor({2, 3})}, 3));
}

/// ATen joins the tensors with cat() and takes a view, which is channels-last for some strides.
Layout stack_layout(const LayoutQuestion& question) {
  const bool plain = std::ranges::all_of(question.args.list("tensors"), [](const Args::Value& item) {
    return item.as<Array>()->strides == contiguous_strides(item.as<Array>()->sizes);
  });
  if (plain || question.sizes.size() < 4) return layout::contiguous(question);
  return {.open = "the order depends on whether the new dimension is added before or after joining"};
}

const bool registered = register_ops({
    {
        .name = "aten::_to_copy",
        .dtypes = all_types(),
        .samples = copy_samples,
        .invalid = wrong_formats,
        .reference = reference::to_copy,
        .layout = copy_layout,
        .accuracy = converts(),
    },
    {
        .name = "aten::clone",
        .dtypes = all_types(),
        .samples = thinned(clone_samples, movement::by_width(4)),
        .invalid = movement::in_float32(wrong_formats),
        .reference = reference::clone,
        .layout = copy_layout,
        .accuracy = {.exact = always},
    },
    {
        .name = "aten::copy",
        .dtypes = all_types(),
        .samples = thinned(copy_into_samples, movement::by_width(3)),
        .invalid = movement::in_float32(wrong_sources),
        .reference = reference::copy,
        .layout = movement::strides_of_self,
        .accuracy = converts(),
        .in_place = "aten::copy_",
    },
    {
        .name = "aten::stack",
        .dtypes = all_types(),
        .samples = thinned(stack_samples, movement::by_width(4)),
        .invalid = movement::in_float32(wrong_stacks),
        .reference = reference::stack,
        .layout = stack_layout,
        .accuracy = {.exact = always},
        .out = {"aten::stack.out"},
    },
    {
        .name = "aten::cat",
        .dtypes = all_types(),
        .samples = cat_samples,
        .invalid = wrong_pieces,
        .reference = reference::cat,
        .layout = cat_layout,
        .accuracy = {.exact = always},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::movement_ops
