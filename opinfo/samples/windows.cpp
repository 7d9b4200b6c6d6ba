#include "opinfo/samples/windows.h"

#include <algorithm>
#include <set>

#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::window {
namespace {

/// The starts of the names of the samples that are aimed at a fault which depends on the dtype.
std::vector<std::string_view> dtype_dependent() {
  std::vector<std::string_view> prefixes = {"long_sum",   "large_",         "lowest/",
                                            "near_ties/", "divisor/large/", "value/"};
  for (const Values values : all_values()) prefixes.push_back(name(values));
  return prefixes;
}

/// Whether it gives all its tensors an offset, or all of them gaps.
bool moves_every_tensor(const Sample& sample) {
  int64_t tensors = 0;
  sample.args.for_each_tensor([&](const std::string&, const TensorSpec&) { ++tensors; });
  const std::string& name = sample.name;
  return sample.axis == Axis::layout && (name.ends_with(":offset") || name.ends_with(":sliced")) &&
         std::ranges::count(name, ':') == tensors;
}

bool is_always_kept(const Sample& sample) {
  return sample.shows_layouts || sample.repeat || moves_every_tensor(sample);
}

/// The first sample of each kind, so that every argument is tested in every dtype.
std::set<std::string> first_of_each_kind(const std::vector<Sample>& samples) {
  std::set<std::string> kinds;
  std::set<std::string> names;
  for (const Sample& sample : samples) {
    const std::size_t end =
        sample.name.find('/', sample.name.starts_with("divisor/") ? sizeof("divisor") : 0);
    if (kinds.insert(sample.name.substr(0, end)).second) names.insert(sample.name);
  }
  return names;
}

/// These rules, after one that keeps the samples which every dtype needs.
Thinning window_thinning(std::vector<Thinning::Rule> rules, uint64_t otherwise) {
  rules.insert(rules.begin(), {.test = is_always_kept, .pick = first_of_each_kind});
  return {.rules = std::move(rules),
          .otherwise = otherwise,
          .key = Thinning::Key::stable_name_and_share,
          .keeps_all_when_crossing = true};
}

/// The first sample with a NaN in the body of a tensor, and the first with an infinity there.
std::set<std::string> first_nonfinite(const std::vector<Sample>& samples) {
  std::set<std::string> names;
  for (const Values kind : {Values::nan_body, Values::inf_body}) {
    const auto first = std::ranges::find_if(
        samples, [&](const Sample& sample) { return sample.name.starts_with(name(kind)); });
    if (first != samples.end()) names.insert(first->name);
  }
  return names;
}

}  // namespace

Shape cut(Shape sizes, int64_t dims) {
  if (sizes.size() >= 3) sizes.erase(sizes.end() - 3, sizes.end() - dims);
  return sizes;
}

void drop_repeats(Sampler& s) {
  std::set<std::string> names;
  std::erase_if(s.samples(), [&](const Sample& sample) { return !names.insert(sample.name).second; });
}

Arguments all_channels_last(Arguments args) {
  args.for_each_tensor([](const std::string&, TensorSpec& t) {
    if (t.sizes.size() >= 3) t.strides = channels_last_strides(t.sizes);
  });
  return args;
}

void add_in_both_formats(Sampler& s, const std::string& name, const Arguments& args) {
  s.add(name, args);
  s.add(name + "/channels_last", all_channels_last(args));
}

TensorSpec summands(const Sampler& s, Shape sizes) {
  return s.tensor(std::move(sizes),
                  is_half(s.dtype()) ? fill::integers(-15, 15, 0.125) : ordinary(s.dtype()));
}

void gradient_values(Sampler& s, const std::string& tag, const Arguments& args) {
  using enum Values;
  const std::vector<Values> kinds = {ties, zeros, nan_body, nan_tail, inf_body, minus_inf};
  s.values(tag, args, {"grad_output"}, kinds);
  s.values(tag + "/channels_last", all_channels_last(args), {"grad_output"}, kinds);
}

void invalid_gradients(Sampler& s, const Arguments& args) {
  const auto add = [&](const char* name, const char* tensor, DType dtype, int64_t shorter) {
    if (!args.has(tensor)) return;
    TensorSpec changed = {.dtype = dtype, .sizes = args.tensor(tensor).sizes, .fill = fill::constant(0.0)};
    changed.sizes.back() -= shorter;
    s.add(name, args.with({{tensor, changed}}));
  };
  add("gradient_too_short", "grad_output", s.dtype(), 1);
  add("indices_too_short", "indices", DType::int64, 1);
  add("indices_not_int64", "indices", DType::float32, 0);
  add("dtypes_differ", "grad_output", s.dtype() == DType::float64 ? DType::float32 : DType::float64, 0);
}

bool suggests_channels_last_1d(const Array& tensor) {
  const Shape& strides = tensor.strides;
  return suggests_channels_last({tensor.sizes[0], tensor.sizes[1], 1, tensor.sizes[2]},
                                {strides[0], strides[1], strides[2] * tensor.sizes[2], strides[2]});
}

OutForm into_grad_input(std::string name) { return {std::move(name), {"grad_input"}}; }

void add_smallest(Sampler& s, Arguments args) {
  s.add("layout/smallest/contiguous", std::move(args));
  s.samples().back().shows_layouts = true;
}

OpInfo window_op(OpInfo op) {
  op.samples = thinned(std::move(op.samples),
                       window_thinning({{.dtypes = {DType::float32, DType::float16, DType::bfloat16}},
                                        {.dtypes = {DType::complex64, DType::complex128}, .one_in = 4},
                                        {.prefixes = dtype_dependent()}},
                                       /*otherwise=*/4));
  return op;
}

OpInfo light_window_op(OpInfo op) {
  const std::vector<DType> halves = {DType::float16, DType::bfloat16};
  op.samples = thinned(
      std::move(op.samples),
      window_thinning({{.dtypes = {DType::float32}, .axes = {Axis::layout}, .prefixes = dtype_dependent()},
                       {.dtypes = {DType::float32}, .one_in = 3},
                       {.dtypes = halves, .prefixes = dtype_dependent()},
                       {.dtypes = halves, .one_in = 6}},
                      /*otherwise=*/2));
  return window_op(std::move(op));
}

FormRules window_forms() {
  // A kernel treats `out` alike in every dtype, except that a 16-bit result may be computed in a buffer.
  const Thinning few = {.rules = {{.test = is_layout_base},
                                  {.dtypes = {DType::float32},
                                   .axes = {Axis::layout, Axis::crossed},
                                   .prefixes = {"empty/"},
                                   .pick = first_nonfinite}},
                        .otherwise = Thinning::never,
                        .out_layouts = {.limit = 0, .unlimited_in = {DType::float32, DType::bfloat16}}};
  return {.out = {few}};
}

}  // namespace crossref::inline opinfo::window
