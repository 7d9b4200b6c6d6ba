#include "opinfo/samples/normalized.h"

#include "base/text.h"
#include "opinfo/samples/rowwise.h"

namespace crossref::inline opinfo {
namespace {

using enum Values;

/// One form of an op's call: with all its optional tensors, or without some.
struct Form {
  Sampler& s;
  const NormCall& call;
  const NormOptions& options;
  std::vector<std::string> absent;

  [[nodiscard]] std::string tag(const Shape& sizes, int64_t dims = 1) const {
    return label(sizes) + (dims == 1 ? "" : text("/last_{}_dims", dims)) +
           (absent.empty() ? "" : "/no_" + join(absent, ",no_"));
  }
  [[nodiscard]] Arguments args(const TensorSpec& input, int64_t dims = 1) const {
    return without(call(input, Shape(input.sizes.end() - dims, input.sizes.end())), absent);
  }

  void add(std::string_view kind, const TensorSpec& input, int64_t dims = 1) const {
    s.add(text("{}/{}", kind, tag(input.sizes, dims)), args(input, dims));
  }
  void layouts(const Shape& sizes, int64_t dims = 1) const {
    s.layouts(tag(sizes, dims), args(s.tensor(sizes), dims));
  }
  void values(const Shape& sizes, const std::vector<Values>& kinds = all_values()) const {
    s.values(tag(sizes), args(s.tensor(sizes)), options.inputs, kinds);
  }
};

/// The samples that every combination of optional tensors gets, since a user's op may support only one
/// combination.
void basic_samples(const Form& form) {
  Sampler& s = form.s;
  // A mean away from zero shows padding that is counted into the variance.
  for (const int64_t width : edge_widths()) form.add("size", s.tensor({3, width}, fill::normal(0.75, 1.5)));
  form.add("empty", s.tensor({0, 8}));
  for (const Shape& sizes : {Shape{3, 1025}, {2, 4099}}) {
    form.add("large_tail", s.tensor(sizes, heavy_tails(s.dtype(), sizes, 60)));
  }
  form.layouts({5, 40});
  form.values({4, 131});
  form.values({2, 5000}, {positive});
  if (form.options.has_eps)
    eps_samples(s, form.tag({4, 40}), form.args(s.tensor({4, 40})), form.options.inputs[0]);
}

void more_sizes(const Form& form) {
  Sampler& s = form.s;
  for (const Shape& sizes : {Shape{1}, {37}, {1, 1}, {1, 64}, {2, 3, 24}, {2, 1, 3, 2, 16}}) {
    form.add("size", s.tensor(sizes));
  }
  form.add("empty", s.tensor({2, 0, 8}));
  form.add("empty", s.tensor({3, 0}));
  for (const int64_t rows : {2, 7, 17, 32, 33, 65, 129, 257}) form.add("rows", s.tensor({rows, 24}));
  for (const Shape& sizes :
       {Shape{3, 768}, {3, 1023}, {3, 1024}, {2, 2049}, {2, 4096}, {2, 8200}, {1, 16385}}) {
    form.add("long_row", s.tensor(sizes));
  }
  for (const Shape& sizes : {Shape{2, 1024}, {2, 2056}, {1, 66001}}) {
    form.add("large_tail", s.tensor(sizes, heavy_tails(s.dtype(), sizes, 60)));
  }
  form.add("many_rows", s.tensor({1031, 16}));
  form.add("many_rows", s.tensor({65537, 3}));
  if (form.options.by_rows) s.past_2_31(form.args(s.tensor({61, 1031})), form.options.inputs);
  if (!form.options.several_dims) return;
  form.add("dims", s.tensor({3, 5, 7}), 2);
  form.add("dims", s.tensor({3, 5, 7}), 3);
  form.add("dims", s.tensor({4, 4, 4}), 2);
  form.add("dims", s.tensor({2, 9, 1}), 2);
  form.layouts({2, 6, 3, 5}, 3);
}

void more_values(const Form& form) {
  Sampler& s = form.s;
  form.values({6, 5});
  form.values({3, 64}, {large_mean, small, huge, zeros, nan_body});
  form.values({2, 1000}, {large_mean, constant, huge});
  form.values({2, 4096}, {positive, large_mean, small, huge, nan_tail});
  form.values({3000, 8}, {positive});
  // The statistics differ between rows and between parts of a row, which reveals any that are stale or
  // wrongly merged.
  for (const Shape& sizes : {Shape{9, 40}, {3, 1100}}) {
    form.add("ramp", s.tensor(sizes, fill::ramp(-2, 8.0 / numel(sizes))));
  }
  form.add("zero_row", s.tensor({3, 40}, fill::normal().patched({.start = 40, .count = 40, .value = 0.0})));
  form.add("outlier", s.tensor({3, 200}, fill::normal().patched({.start = 277, .value = 3000.0})));
  for (const std::string& name : form.options.parameters) {
    s.values("4x40/" + name, form.args(s.tensor({4, 40})), {name}, {ties, zeros, wide, nan_body, inf_body});
  }
}

}  // namespace

TensorSpec parameter_for(const TensorSpec& input, Shape sizes) {
  return {.dtype = input.dtype, .sizes = std::move(sizes)};
}

Arguments without(Arguments args, const std::vector<std::string>& names) {
  for (const std::string& name : names) args.set(name, none);
  return args;
}

Arguments with_dtype(Arguments args, const std::vector<std::string>& names, DType dtype) {
  for (const std::string& name : names) {
    if (args.has(name)) args.tensor(name).dtype = dtype;
  }
  return args;
}

void eps_samples(Sampler& s, const std::string& tag, const Arguments& args, const std::string& input) {
  for (const auto& [eps, deviation] : {std::pair{0.5, 1.0}, {1e-3, 0.02}, {1e-12, 1e-3}, {0.0, 1e-3}}) {
    Arguments changed = args.with({{"eps", eps}});
    changed.tensor(input).fill = fill::normal(0, deviation);
    s.add(text("eps/{}/{}", eps, tag), std::move(changed));
  }
}

Generator normalized_rows(NormCall call, NormOptions options) {
  return [call = std::move(call), options = std::move(options)](Sampler& s) {
    const Form usual{s, call, options, {}};
    basic_samples(usual);
    more_sizes(usual);
    more_values(usual);
    usual.layouts({2, 3, 4, 16});
    usual.layouts({3, 1, 24});
    usual.layouts({2, 2048});
    for (const std::string& name : options.optional) basic_samples({s, call, options, {name}});
    if (options.optional.size() > 1) basic_samples({s, call, options, options.optional});
    s.mixes(12, options.inputs, [&](Random& random) {
      Shape sizes(random.between(1, 4));
      for (int64_t& size : sizes) size = random.between(1, 5);
      sizes.back() = random.between(4, 200);
      return usual.args(s.tensor(sizes));
    });
  };
}

}  // namespace crossref::inline opinfo
