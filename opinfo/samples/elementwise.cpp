#include "opinfo/samples/elementwise.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "opinfo/forms.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo {
namespace {

using reference::OperandNames;

/// The dtypes that get every sample: one for each kind of loop that kernels have.
bool is_thorough(DType dtype) {
  return dtype == DType::float32 || dtype == DType::bfloat16 || dtype == DType::int32;
}

Arguments operands_alike(const OperandNames& names, const TensorSpec& tensor) {
  Arguments args;
  for (const std::string& name : names) args.set(name, tensor);
  return args;
}

void operand_sizes_and_layouts(Sampler& s, const OperandNames& names, bool thorough) {
  const auto call = [&](const Shape& sizes) { return operands_alike(names, s.tensor(sizes)); };
  s.add("empty/0", call({0}));
  for (const Shape& sizes : {Shape{}, {7}, {64}, {129}}) s.add("size/" + label(sizes), call(sizes));
  if (!thorough) {
    s.add("layout/5x40/transposed",
          operands_alike(names, *arranged(s.tensor({5, 40}), Arrangement::transposed)));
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
  s.add("layout/2x19x3x5/channels_last",
        operands_alike(names, *arranged(s.tensor({2, 19, 3, 5}), Arrangement::channels_last)));
  s.past_2_31(call({61, 1031}), names);
  if (s.dtype() == DType::bfloat16) return;
  // Where ATen starts to split the work between threads.
  s.add("size/33001", call({33001}));
  if (s.floating()) s.layouts("2x5x1x3x6", call({2, 5, 1, 3, 6}));
}

void operand_broadcasts(Sampler& s, const OperandNames& names, bool thorough) {
  const Arguments call = operands_alike(names, s.tensor({3, 67}));
  for (const std::string& name : names) {
    TensorSpec scalar = s.tensor({});
    scalar.offset = 1;
    s.add(text("broadcast/{}:scalar", name), call.with({{name, scalar}}));
    if (!thorough) continue;
    s.add(text("broadcast/{}:row", name), call.with({{name, s.tensor({67})}}));
    s.add(text("broadcast/{}:column", name), call.with({{name, s.tensor({3, 1})}}));
  }
  if (!thorough) return;
  s.add("broadcast/outer", operands_alike(names, s.tensor({9, 1})).with({{names.back(), s.tensor({1, 9})}}));
  TensorSpec view = s.tensor({3, 67});
  view.view_of = names[0];
  s.add("shared_storage/same", call.with({{names[1], view}}));
}

void operand_promotions(Sampler& s, const OperandNames& names, bool thorough) {
  std::vector<DType> others = {DType::int8, DType::float32};
  if (thorough)
    others = {DType::int8, DType::float32, DType::boolean, DType::int64, DType::float16, DType::float64};
  const Arguments call = operands_alike(names, s.tensor({67}));
  const auto add = [&](const std::string& name, DType dtype, const Shape& sizes) {
    // A result that was computed in the narrower type wraps.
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

/// Every two or three assorted values meet.
void special_values(Sampler& s, const OperandNames& names) {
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

void extremes(Sampler& s, const OperandNames& names) {
  const DTypeFacts& type = facts(s.dtype());
  const auto add = [&](const char* name, const Fill& fill) {
    add_dense_and_strided(s, name, operands_alike(names, s.tensor({259}, fill)));
  };
  // Subnormals are inputs only in float16: a GPU may flush the others, and the result would not be small.
  const int bottom = s.dtype() == DType::float16 ? -24 : type.min_exponent;
  add("range/binades", fill::exponents(bottom, std::ilogb(type.max) - 1));
  add("range/near_max", fill::integers(-64, 64, type.max / 64));
  add("range/near_zero", fill::exponents(bottom, bottom + 8));
}

void operand_values(Sampler& s, const ElementwiseOptions& options, bool thorough) {
  using enum Values;
  std::vector<Values> kinds = {ties, wide, large_mean};
  if (thorough)
    kinds = {ties, wide, large_mean, positive, negative, small, halves, zeros, nan_tail, inf_body};
  if (s.complex()) kinds.push_back(zeros);
  s.values("131", operands_alike(options.tensors, s.tensor({131})), options.tensors, kinds);
  special_values(s, options.tensors);
  if (s.floating() && options.extremes) extremes(s, options.tensors);
}

void mixes(Sampler& s, const OperandNames& names, int count) {
  s.mixes(count, names, [&](Random& random) {
    Shape sizes(random.between(1, 4));
    for (int64_t& size : sizes) size = random.between(1, 5);
    const int64_t dim = random.between(0, std::ssize(sizes) - 1);
    sizes[dim] = random.between(1, 70);
    Shape fewer(sizes.begin() + random.between(0, std::ssize(sizes) - 1), sizes.end());
    for (int64_t& size : fewer) size = random.between(0, 2) == 0 ? 1 : size;
    return operands_alike(names, s.tensor(sizes)).with({{random.pick(names), s.tensor(fewer)}});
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

bool is_for_forms(const Sample& sample, DType dtype) {
  const auto starts = [&](std::string_view start) { return sample.name.starts_with(start); };
  const auto everywhere = {"crossed/",   "size/129",           "ties/",
                           "kinks",      "special_values/all", "number/0.1",
                           "number/nan", "number/-inf",        "weight/small_and_large"};
  if (std::ranges::any_of(everywhere, starts)) return true;
  if (dtype != DType::float32 && dtype != DType::int32) return sample.name == "layout/5x40/self:sliced";
  return starts("layout/5x40/") || starts("empty/") || starts("mix/0") || starts("broadcast/") ||
         starts("promotion/") || starts("shared_storage/") || starts("size/scalar") || starts("size/7") ||
         starts("alpha/3");
}

/// The arguments of the first sample whose name starts so, or none.
Arguments first_call(Sampler& s, std::string_view start) {
  const auto found =
      std::ranges::find_if(s.samples(), [&](const Sample& sample) { return sample.name.starts_with(start); });
  return found == s.samples().end() ? Arguments() : found->args;
}

/// These stand in for the many sizes and layouts that a form lacks in most dtypes. A test for equality needs
/// the ties.
void all_sliced_and_offset(Sampler& s) {
  for (const auto& [source, suffix] : {std::pair{"size/129", ""}, {"ties/", "/ties"}}) {
    Arguments call = first_call(s, source);
    if (call.items.empty()) continue;
    int64_t offset = 0;
    call.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
      if (tensor.sizes.empty()) return;
      tensor.sizes = {7, 41};
      tensor.offset = ++offset;
      tensor.strides = Shape{82 + offset, 2};
    });
    s.add(text("layout/7x41/sliced,offset{}", suffix), std::move(call));
  }
}

/// `out` is each operand but `self` in turn, which a kernel of several passes overwrites too soon.
void outs_that_are_operands(Sampler& s, const std::string& out) {
  const Arguments call = first_call(s, "size/129");
  call.for_each_tensor([&](const std::string& name, const TensorSpec& operand) {
    TensorSpec view = call.tensor(out);
    if (name == "self" || name == out || operand.dtype != view.dtype) return;
    view.view_of = name;
    s.add(text("shared_storage/{}:is_{}", out, name), call.with({{out, view}}));
  });
}

OpInfo tolerating_expanded_self(OpInfo form) {
  form.samples =
      adapted(form.samples, [](Sample& sample) { return sample.name != "invalid/self_shares_memory"; });
  form.reference = [formula = form.reference](const Args& args) {
    const Array& self = args.tensor("self");
    if (self.numel() > 0 && is_expanded(self.sizes, self.strides))
      throw Undefined("elements of self share memory");
    return formula(args);
  };
  return form;
}

}  // namespace

Generator elementwise(ElementwiseOptions options) {
  return [options = std::move(options)](Sampler& s) {
    const OperandNames& names = options.tensors;
    for (const Variant& variant : options.variants) {
      const bool is_first = &variant == options.variants.data();
      const bool thorough = is_first && is_thorough(s.dtype());
      const std::size_t first = s.samples().size();
      if (is_first || s.dtype() == DType::float32) {
        operand_sizes_and_layouts(s, names, thorough);
        if (names.size() > 1) operand_broadcasts(s, names, thorough);
        if (names.size() > 1 && options.promotes) operand_promotions(s, names, thorough);
        mixes(s, names, thorough ? 4 : 1);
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

void complex_extremes(Sampler& s) {
  if (!s.complex()) return;
  const DTypeFacts& type = facts(s.dtype());
  const auto around = [&](int exponent) { return s.tensor({131}, fill::exponents(exponent, exponent + 3)); };
  const TensorSpec large = around(std::ilogb(type.max) / 2 + 1);
  const TensorSpec small = around(type.min_exponent * 3 / 4);
  add_dense_and_strided(s, "range/squares_overflow", {{"self", s.tensor({131})}, {"other", large}});
  add_dense_and_strided(s, "range/squares_vanish", {{"self", s.tensor({131})}, {"other", small}});
}

Generator last_does_not_broadcast(OperandNames tensors, Arguments rest) {
  return [tensors = std::move(tensors), rest = std::move(rest)](Sampler& s) {
    s.add("no_broadcast/3x4,3",
          rest.with(operands_alike(tensors, s.tensor({3, 4}))).with({{tensors.back(), s.tensor({3})}}));
  };
}

bool one_real_dtype(const Args& args) {
  const Array* self = args.optional_tensor("self");
  const Array* other = args.optional_tensor("other");
  return self != nullptr && other != nullptr && self->dtype == other->dtype && !is_complex(self->dtype);
}

void prefer_nearer(const Array& also_right, const Array& got, Array& want) {
  // An in-place form has converted its result.
  const Array other = is_whole(also_right.dtype) ? reference::promoted(also_right, want.dtype) : also_right;
  for (std::size_t i = 0; i < std::min(want.whole.size(), other.whole.size()); ++i) {
    if (other.whole[i] == got.whole[i]) want.whole[i] = got.whole[i];
  }
  for (std::size_t i = 0; i < want.real.size(); ++i) {
    const auto distance = [&](double exact) {
      const double value = round_to(want.dtype, exact);
      if (value == got.real[i] || (std::isnan(value) && std::isnan(got.real[i]))) return 0.0;
      return std::fmin(std::abs(value - got.real[i]), HUGE_VAL);
    };
    if (distance(other.real[i]) < distance(want.real[i])) want.real[i] = other.real[i];
  }
}

std::optional<Args> with_wider_operands(const Args& args, const OperandNames& names, DType result) {
  DType dtype = reference::promoted_type(args, names);
  if (is_whole(dtype) && is_floating(result)) dtype = result;
  const auto is_converted = [&](const std::string& name) {
    const Array* tensor = args.optional_tensor(name);
    if (tensor != nullptr) return tensor->dtype != dtype && !is_whole(dtype);
    return args.has(name) && (!is_whole(dtype) || !reference::number_fits(args, name, dtype));
  };
  if (std::ranges::none_of(names, is_converted)) return std::nullopt;
  const DType wider = is_whole(dtype)  ? DType::int64
                      : is_half(dtype) ? DType::float32
                                       : promote(dtype, DType::float64);
  Args call = args;
  for (const std::string& name : names) {
    if (args.has(name)) call.set(name, reference::promoted(reference::as_array(args, name), wider));
  }
  return call;
}

Choice operand_precision(const Formula& formula, const OperandNames& names) {
  return {
      .reason = "an operand of another dtype may be rounded to the result's first, or kept more precisely",
      .settle = [=](const Args& args, const std::vector<Array>& got, Outputs& want) {
        if (const auto call = with_wider_operands(args, names, want[0].value.dtype)) {
          prefer_nearer(formula(*call)[0].value, got[0], want[0].value);
        }
      }};
}

LayoutRule like_converted(OperandNames names, bool converts_integers) {
  const LayoutRule rule = layout::like_operands(names);
  std::erase(names, "condition");
  return [=, names = std::move(names)](const LayoutQuestion& question) {
    const Args& args = question.args;
    const bool true_division = args.find("rounding_mode") != nullptr && !args.has("rounding_mode");
    const DType dtype = converts_integers || true_division ? reference::promoted_floating_type(args, names)
                                                           : reference::promoted_type(args, names);
    Args converted;
    for (const auto& [name, value] : args.items) {
      const auto* operand = value.as<Array>();
      if (operand == nullptr) continue;
      const bool is_copied = name != "condition" && operand->dtype != dtype;
      const Shape strides =
          is_copied ? layout::preserve(name)({args, 0, operand->sizes, question.device}).strides[0]
                    : operand->strides;
      converted.set(name, Array{.sizes = operand->sizes, .strides = strides});
    }
    Layout allowed = rule(question);
    const Shape copied = rule({converted, 0, question.sizes, question.device}).strides[0];
    if (!same_strides(question.sizes, copied, allowed.strides[0])) allowed.strides.push_back(copied);
    return allowed;
  };
}

bool register_elementwise(std::vector<ElementwiseOp> records) {
  for (auto& [op, traits] : records) {
    if (!op.layout) op.layout = like_converted(traits.operands, traits.converts_integers);
    if (!op.accuracy.choice.settle) op.accuracy.choice = operand_precision(op.reference, traits.operands);
    register_ops({op});
    if (traits.forms == FormCoverage::full) continue;
    op.samples = [all = op.samples](Sampler& s) {
      bool has_layouts = false;
      small_samples(all, [&](Sample& sample) {
        if (!is_for_forms(sample, s.dtype())) return false;
        // One variant is enough to show the layouts of `out`.
        if (sample.shows_layouts) sample.shows_layouts = !std::exchange(has_layouts, true);
        return true;
      })(s);
    };
    if (!op.in_place.empty()) {
      OpInfo form = in_place_form(op);
      form.samples = all_of({form.samples, all_sliced_and_offset});
      register_ops({traits.tolerates_expanded_self ? tolerating_expanded_self(form) : form});
    }
    if (op.out.name.empty()) continue;
    OpInfo form = out_form(op);
    form.samples = all_of({form.samples, all_sliced_and_offset,
                           [out = op.out.args[0]](Sampler& s) { outs_that_are_operands(s, out); }});
    register_ops({form});
  }
  return true;
}

}  // namespace crossref::inline opinfo
