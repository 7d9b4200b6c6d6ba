// Ops that make a tensor from sizes and scalars, or fill one.
#include "reference/creation.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/adapt.h"
#include "opinfo/samples/factories.h"

namespace crossref::inline opinfo::creation_ops {
namespace {

using NamedValues = std::vector<std::pair<std::string, Value>>;

/// Scalars that are rounded, truncated or lose digits when they are converted to the dtype.
NamedValues edge_scalars(DType dtype) {
  const DTypeFacts& type = facts(dtype);
  NamedValues values = {{"value/true", true}, {"value/0", 0}, {"value/0.3", 0.3}, {"value/2.75", 2.75}};
  if (dtype == DType::boolean) {
    values.insert(values.end(), {{"value/256", 256}, {"special_values/nan", double{NAN}}});
  } else if (is_whole(dtype)) {
    values.insert(values.end(),
                  {{"value/highest", type.highest}, {"value/lowest", type.lowest}, {"value/-1", -1}});
    if (type.lowest < 0) values.emplace_back("value/-2.75", -2.75);
  } else {
    values.insert(values.end(), {{"special_values/nan", double{NAN}},
                                 {"special_values/inf", HUGE_VAL},
                                 {"special_values/minus_inf", -HUGE_VAL},
                                 {"value/max", type.max},
                                 {"value/lowest", -type.max},
                                 {"value/past_max", type.max * 2},
                                 {"value/subnormal", std::ldexp(3.0, type.min_exponent - 3)},
                                 {"value/2^24+1", (1 << 24) + 1}});
  }
  return values;
}

Generator each_scalar(Sized call, std::string argument) {
  return [call = std::move(call), argument = std::move(argument)](Sampler& s) {
    for (const auto& [name, value] : edge_scalars(s.dtype()))
      s.add(name, call(s, {67}).with({{argument, value}}));
  };
}

Generator scalar_overflows(Sized call, std::string argument) {
  return [call = std::move(call), argument = std::move(argument)](Sampler& s) {
    if (facts(s.dtype()).category != Category::integer) return;
    const int64_t highest = facts(s.dtype()).highest;
    const Value past = s.dtype() == DType::int64 ? Value(0x1p63) : Value(highest + 1);
    for (const auto& [name, value] :
         NamedValues{{"past_highest", past}, {"nan", double{NAN}}, {"inf", HUGE_VAL}})
      s.add("value=" + name, call(s, {5}).with({{argument, value}}));
  };
}

Generator filling(const Sized& call, const std::string& argument) {
  return all_of({result_sizes(call), each_scalar(call, argument)});
}

const Sized full_call = by_size({{"fill_value", 3}});
const Sized full_like_call = by_self({{"fill_value", 3}});
const Sized fill_call = by_self({{"value", 3}});

void inferred_dtypes(Sampler& s) {
  if (s.dtype() != DType::float32) return;
  for (const auto& [name, value] : NamedValues{{"bool", true}, {"float", 2.0}})
    s.add("dtype=None/" + name, {{"size", Shape{37}}, {"fill_value", value}});
}

Arguments full_out_call(const Sampler& s, const Shape& sizes) {
  return {{"size", sizes}, {"fill_value", 3}, {"out", s.tensor(sizes, fill::unset())}};
}

void full_out_samples(Sampler& s) {
  filling(full_out_call, "fill_value")(s);
  s.add("out:resized", full_out_call(s, {5, 40}).with({{"out", s.tensor({0})}}));
}

/// A fill writes the same value everywhere, so a kernel may accept or reject a target whose elements share
/// memory.
Formula may_refuse_shared(Formula formula, std::string target) {
  return [formula = std::move(formula), target = std::move(target)](const Args& args) {
    Outputs results = formula(args);
    const Array& tensor = args.tensor(target);
    results[0].may_raise = results[0].may_raise || is_expanded(tensor.sizes, tensor.strides);
    return results;
  };
}

LayoutRule strides_of(std::string target) {
  return [target = std::move(target)](const LayoutQuestion& question) {
    const Array& tensor = question.args.tensor(target);
    if (tensor.sizes == question.sizes) return Layout{{tensor.strides}};
    return Layout{.open = "PyTorch promises no strides for an output that it resizes"};
  };
}

Arguments scalar_call(const Sampler& s, const Shape& /*sizes*/) {
  return {{"s", 3}, {"dtype", dtype_value(s.dtype())}};
}

void scalar_tensor_samples(Sampler& s) {
  s.layouts("scalar", scalar_call(s, {}));
  s.mixes(2, {},
          [&](Random& random) { return scalar_call(s, {}).with({{"s", 0.1 * random.between(1, 999)}}); });
}

Arguments fill_tensor_call(const Sampler& s, const Shape& sizes) {
  return by_self({{"value", s.tensor({}, fill::integers(1, 9))}})(s, sizes);
}

void fill_tensor_samples(Sampler& s) {
  const Arguments call = fill_tensor_call(s, {67});
  s.values("67", call, {"value"},
           {Values::nan_first, Values::inf_tail, Values::wide, Values::integer_extremes});
  for (const DType dtype : {DType::float64, DType::int64, DType::boolean}) {
    if (dtype == s.dtype()) continue;
    const TensorSpec value = {.dtype = dtype, .fill = fill::constant(2.75)};
    s.add(text("promotion/value:{}", name(dtype)), call.with({{"value", value}}));
  }
}

void value_with_dimensions(Sampler& s) {
  s.add("1d_value", {{"self", s.tensor({5})}, {"value", s.tensor({1})}});
}

/// The formula of an op such as zeros or ones: `formula` with `argument` fixed at `value`.
Formula with_value(Formula formula, std::string argument, int value) {
  return [formula = std::move(formula), argument = std::move(argument), value](const Args& args) {
    Args call = args.with({{argument, value}});
    if (!call.has("self") && !call.has("dtype")) call.set("dtype", "float32");
    return formula(call);
  };
}

OpInfo constant(const std::string& name, int value) {
  return {.name = name,
          .dtypes = all_types(),
          .samples = all_of({result_sizes(by_size()), tensor_options(by_size())}),
          .invalid = negative_size(by_size()),
          .reference = with_value(reference::full, "fill_value", value),
          .layout = requested_layout,
          .accuracy = {.exact = always}};
}

OpInfo constant_like(const std::string& name, int value) {
  return {.name = name,
          .dtypes = all_types(),
          .samples = all_of({result_sizes(by_self()), like_options(by_self())}),
          .invalid = misfit_formats(by_self()),
          .reference = with_value(reference::full_like, "fill_value", value),
          .layout = requested_layout,
          .accuracy = {.exact = always}};
}

void empty_formats(Sampler& s) {
  const auto add = [&](const Shape& sizes, const char* format) {
    s.add(text("memory_format/{}/{}", format, label(sizes)), by_size({{"memory_format", format}})(s, sizes));
  };
  add({2, 19, 3, 5}, "contiguous");
  add({2, 19, 3, 5}, "channels_last");
  add({2, 3, 1, 5}, "channels_last");
  add({2, 3, 4, 2, 5}, "channels_last_3d");
}

void empty_invalid(Sampler& s) {
  s.add("preserve", by_size({{"memory_format", "preserve"}})(s, {2, 3}));
  s.add("count_overflows", by_size()(s, {int64_t{1} << 32, int64_t{1} << 32}));
}

Arguments strided_call(const Sampler& s, const Shape& sizes) {
  return by_size({{"stride", contiguous_strides(sizes)}})(s, sizes);
}

void empty_strides(Sampler& s) {
  for (const Arrangement how : all_arrangements()) {
    if (const std::optional<TensorSpec> tensor = arranged(s.tensor({2, 5, 1, 3, 6}), how))
      s.add(text("strides/{}", name(how)), by_size({{"stride", tensor->actual_strides()}})(s, tensor->sizes));
  }
  s.add("strides/overlapping", by_size({{"stride", Shape{2, 3}}})(s, {7, 5}));
}

void wrong_strides(Sampler& s) {
  s.add("too_few_strides", by_size({{"stride", Shape{1}}})(s, {2, 3}));
  s.add("negative_stride", by_size({{"stride", Shape{-3, 1}}})(s, {2, 3}));
  s.add("negative_size", by_size({{"stride", Shape{3, 1}}})(s, {-2, 3}));
}

Layout given_strides(const LayoutQuestion& question) { return {{question.args.integers("stride")}}; }

Arguments range(const Sampler& s, Value start, Value end, Value step) {
  return {{"start", std::move(start)},
          {"end", std::move(end)},
          {"step", std::move(step)},
          {"dtype", dtype_value(s.dtype())}};
}

void floating_ranges(Sampler& s) {
  s.add("step/0.1", range(s, -4.0, 4.0, 0.1));
  s.add("step/-0.37", range(s, 90.5, -3, -0.37));
  // The quotient that gives the length is slightly above an integer in the first, and slightly below one in
  // the second.
  s.add("length/rounds_up", range(s, 1, 1.3, 0.1));
  s.add("length/rounds_down", range(s, 0, 0.3, 0.1));
  // A running sum of such steps stalls or drifts.
  s.add("step/below_spacing", range(s, 1000, 1001, 0x1p-12));
  s.add("step/long_sum", range(s, 0, 1000, 0.1));
  const double max = facts(s.dtype()).max;
  s.add("special_values/near_max", range(s, max / 2, max, max / 256));
}

void integer_ranges(Sampler& s) {
  const DTypeFacts& type = facts(s.dtype());
  s.add("integer_extremes/highest", range(s, type.highest - 67, type.highest, 1));
  s.add("integer_extremes/lowest", range(s, type.lowest + 67, type.lowest, -1));
  s.add("integer_extremes/whole_range", range(s, type.lowest, type.highest, type.highest / 20));
  s.add("step/past_end", range(s, 5, 9, type.highest));
  s.add("fractional_end", range(s, 0, 2.3, 1));
  s.add("whole_floats", range(s, 2.0, 40.0, 3.0));
}

void arange_samples(Sampler& s) {
  const bool narrow = facts(s.dtype()).bytes == 1;
  for (const int64_t count : {33001, 1029, 127, 65, 64, 17, 16, 7, 1}) {
    if (count < 128 || (!narrow && (count < 32768 || s.dtype() != DType::int16)))
      s.add(text("size/{}", count), range(s, 0, count, 1));
  }
  s.add("empty/0", range(s, 3, 3, 1));
  s.add("empty/downwards", range(s, 3, 3, -2));
  s.layouts("41", range(s, 2, 124, 3));
  s.add("step/-3", range(s, 120, 0, -3));
  s.add("step/default", omitting(range(s, 5, 42, 1), {"step"}));
  s.floating() ? floating_ranges(s) : integer_ranges(s);
  if (s.dtype() == DType::float32) {
    s.add("dtype=None/integers", {{"start", 1}, {"end", 40}, {"step", 2}});
    for (const char* real : {"start", "end", "step"}) {
      s.add(text("dtype=None/float_{}", real),
            Arguments{{"start", 1}, {"end", 4}, {"step", 1}}.with({{real, 2.0}}));
    }
  }
  s.mixes(6, {}, [&](Random& random) {
    const Shape ends = {random.between(0, 50), random.between(60, 127)};
    const int64_t step = random.between(1, 7);
    const bool up = random.coin();
    const int64_t signed_step = up ? step : -step;
    return range(s, ends[up ? 0 : 1], ends[up ? 1 : 0],
                 s.floating() ? Value(0.13 * signed_step) : signed_step);
  });
}

void arange_invalid(Sampler& s) {
  s.add("step=0", range(s, 0, 5, 0));
  s.add("step_leads_away", range(s, 0, 5, -1));
  s.add("end_below_start", range(s, 5, 0, 1));
  s.add("end=inf", range(s, 0, HUGE_VAL, 1));
  s.add("start=nan", range(s, double{NAN}, 5, 1));
}

Arguments spaced(const Sampler& s, Value start, Value end, int64_t steps) {
  return {{"start", std::move(start)},
          {"end", std::move(end)},
          {"steps", steps},
          {"dtype", dtype_value(s.dtype())}};
}

void linspace_samples(Sampler& s) {
  for (const int64_t steps : {33001, 1029, 129, 64, 33, 16, 7, 2, 1})
    s.add(text("size/{}", steps), spaced(s, 3, 100, steps));
  s.add("empty/0", spaced(s, 3, 100, 0));
  s.layouts("41", spaced(s, 2, 122, 41));
  s.add("downwards", spaced(s, 120, 0, 67));
  s.add("equal_ends", spaced(s, 7, 7, 67));
  if (s.dtype() == DType::float32) s.add("dtype=None", omitting(spaced(s, 0, 9, 37), {"dtype"}));
  const DTypeFacts& type = facts(s.dtype());
  if (is_whole(s.dtype())) {
    s.add("integer_extremes/highest", spaced(s, type.highest - 66, type.highest, 67));
    s.add("integer_extremes/whole_range", spaced(s, type.lowest, type.highest, 8));
  } else {
    s.add("through_zero", spaced(s, -1.3, 2.9, 259));
    // The length of the interval overflows, though no element does.
    s.add("special_values/whole_range", spaced(s, -0.75 * type.max, 0.75 * type.max, 67));
    // The last element must be the end itself, not the start plus many steps.
    s.add("small_end", spaced(s, 1000, 0.001, 67));
  }
  s.mixes(4, {}, [&](Random& random) {
    const Shape drawn = {random.between(0, 127), random.between(0, 127), random.between(2, 200)};
    return spaced(s, drawn[0], drawn[1], drawn[2]);
  });
}

const bool factories_registered = register_ops(
    factory_forms(),
    {
        {
            .name = "aten::arange.start_step",
            .dtypes = numeric_types(),
            .samples = arange_samples,
            .invalid = arange_invalid,
            .reference = reference::arange,
            .layout = requested_layout,
            .out = {"aten::arange.start_out"},
        },
        {
            .name = "aten::linspace",
            .dtypes = with_complex(numeric_types()),
            .samples = linspace_samples,
            .invalid = [](Sampler& s) { s.add("steps=-1", spaced(s, 0, 1, -1)); },
            .reference = reference::linspace,
            .layout = requested_layout,
            .out = {"aten::linspace.out"},
        },
        {
            .name = "aten::empty.memory_format",
            .dtypes = all_types(),
            .samples = all_of({result_sizes(by_size()), tensor_options(by_size()), empty_formats}),
            .invalid = all_of({negative_size(by_size()), misfit_formats(by_size()), empty_invalid}),
            .reference = reference::empty,
            .layout = requested_layout,
            .leaves_unset = true,
        },
        {
            .name = "aten::empty_like",
            .dtypes = all_types(),
            .samples = all_of({result_sizes(by_self()), like_options(by_self())}),
            .invalid = misfit_formats(by_self()),
            .reference = reference::empty_like,
            .layout = requested_layout,
            .leaves_unset = true,
        },
        {
            .name = "aten::empty_strided",
            .dtypes = all_types(),
            .samples = all_of({result_sizes(strided_call), tensor_options(strided_call), empty_strides}),
            .invalid = wrong_strides,
            .reference = reference::empty_strided,
            .layout = given_strides,
            .leaves_unset = true,
        },
        {
            .name = "aten::full",
            .dtypes = all_types(),
            .samples = all_of({filling(full_call, "fill_value"), tensor_options(full_call), inferred_dtypes}),
            .invalid = all_of({negative_size(full_call), scalar_overflows(full_call, "fill_value")}),
            .reference = reference::full,
            .layout = requested_layout,
            .accuracy = {.exact = always},
        },
        {
            .name = "aten::full.out",
            .dtypes = all_types(),
            .samples = full_out_samples,
            .invalid = scalar_overflows(full_out_call, "fill_value"),
            .reference = may_refuse_shared(reference::full, "out"),
            .layout = strides_of("out"),
            .accuracy = {.exact = always},
        },
        {
            .name = "aten::full_like",
            .dtypes = all_types(),
            .samples = all_of({filling(full_like_call, "fill_value"), like_options(full_like_call)}),
            .invalid =
                all_of({misfit_formats(full_like_call), scalar_overflows(full_like_call, "fill_value")}),
            .reference = reference::full_like,
            .layout = requested_layout,
            .accuracy = {.exact = always},
        },
        {
            .name = "aten::scalar_tensor",
            .dtypes = all_types(),
            .samples =
                all_of({scalar_tensor_samples, each_scalar(scalar_call, "s"), tensor_options(scalar_call)}),
            .invalid = scalar_overflows(scalar_call, "s"),
            .reference = reference::scalar_tensor,
            .layout = requested_layout,
            .accuracy = {.exact = always},
        },
        constant("aten::zeros", 0),
        constant("aten::ones", 1),
        constant_like("aten::zeros_like", 0),
        constant_like("aten::ones_like", 1),
    });

/// A fill does not read `self`, so its in-place form keeps every sample, including those in which elements of
/// `self` share memory.
void fill_in_place(const OpInfo& op, OpInfo& form) {
  form.samples = op.samples;
  form.reference = may_refuse_shared(op.reference, "self");
  form.layout = strides_of("self");
}

const FormRules fill_forms = {.in_place = {.adjust = fill_in_place}};

const bool fills_registered =
    register_ops(fill_forms, {
                                 {
                                     .name = "aten::fill.Scalar",
                                     .dtypes = all_types(),
                                     .samples = filling(fill_call, "value"),
                                     .invalid = scalar_overflows(fill_call, "value"),
                                     .reference = reference::fill_scalar,
                                     .layout = layout::preserve("self"),
                                     .accuracy = {.exact = always},
                                     .in_place = "aten::fill_.Scalar",
                                 },
                                 {
                                     .name = "aten::fill.Tensor",
                                     .dtypes = all_types(),
                                     .samples = all_of({result_sizes(fill_tensor_call), fill_tensor_samples}),
                                     .invalid = value_with_dimensions,
                                     .reference = reference::fill_tensor,
                                     .layout = layout::preserve("self"),
                                     .accuracy = {.exact = always},
                                     .in_place = "aten::fill_.Tensor",
                                 },
                             });

}  // namespace
}  // namespace crossref::inline opinfo::creation_ops
