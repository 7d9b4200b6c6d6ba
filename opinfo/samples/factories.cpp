#include "opinfo/samples/factories.h"

#include <cmath>

#include "opinfo/samples/adapt.h"

namespace crossref::inline opinfo {
namespace {

Generator without_options(Generator samples) {
  return [samples = std::move(samples)](Sampler& s) {
    samples(s);
    for (Sample& sample : s.samples())
      sample.args = omitting(std::move(sample.args), {"dtype", "layout", "device", "pin_memory"});
  };
}

}  // namespace

Sized by_size(Arguments rest) {
  return [rest = std::move(rest)](const Sampler& s, const Shape& sizes) {
    return rest.with({{"size", sizes}, {"dtype", dtype_value(s.dtype())}});
  };
}

Sized by_self(Arguments rest) {
  return [rest = std::move(rest)](const Sampler& s, const Shape& sizes) {
    // Few ops produce these values, so an element that the kernel does not write is noticed.
    const Fill stale = is_whole(s.dtype()) ? fill::integers(-9, 99) : fill::choice({NAN, -HUGE_VAL, -999.0});
    return rest.with({{"self", s.tensor(sizes, stale)}});
  };
}

Generator result_sizes(Sized call) {
  return [call = std::move(call)](Sampler& s) {
    // This comes first because an op without tensor inputs runs its first samples on several threads too.
    if (s.dtype() == DType::float32 || s.dtype() == DType::bfloat16) s.add("size/33001", call(s, {33001}));
    for (const Shape& sizes : std::vector<Shape>{{3, 343}, {129}, {64}, {17}, {16}, {15}, {1}, {}})
      s.add("size/" + label(sizes), call(s, sizes));
    for (const Shape& sizes : std::vector<Shape>{{0}, {3, 0, 5}})
      s.add("empty/" + label(sizes), call(s, sizes));
    s.layouts("5x40", call(s, {5, 40}));
    if (s.floating()) s.layouts("2x5x1x3x6", call(s, {2, 5, 1, 3, 6}));
    s.mixes(2, {}, [&](Random& random) {
      return call(s,
                  {random.between(1, 4), random.between(1, 70), random.between(1, 4), random.between(1, 4)});
    });
  };
}

Generator tensor_options(Sized call) {
  return [call = std::move(call)](Sampler& s) {
    s.add("defaults_spelt_out", call(s, {37}).with({{"layout", "strided"}, {"pin_memory", false}}));
    if (s.dtype() == DType::float32) s.add("dtype=None", omitting(call(s, {37}), {"dtype"}));
  };
}

Generator like_options(Sized call) {
  return [call = std::move(call)](Sampler& s) {
    const auto add = [&](const Shape& sizes, const char* format) {
      for (const Arrangement how :
           {Arrangement::offset, Arrangement::channels_last, Arrangement::transposed}) {
        Arguments args = call(s, sizes).with({{"memory_format", format}});
        args.set("self", arranged(args.tensor("self"), how).value());
        s.add(text("memory_format/{}/self:{}", format, name(how)), args);
      }
    };
    for (const char* format : {"contiguous", "channels_last", "preserve"}) add({2, 19, 3, 5}, format);
    add({2, 3, 4, 2, 5}, "channels_last_3d");
    const DType other = s.dtype() == DType::float64 ? DType::float32 : DType::float64;
    s.add("another_dtype", call(s, {131}).with({{"dtype", dtype_value(other)}}));
  };
}

Generator negative_size(Sized call) {
  return [call = std::move(call)](Sampler& s) {
    s.add("negative_size", call(s, {3, -1}));
    s.add("negative_sizes", call(s, {-2, -3}));
  };
}

Generator misfit_formats(Sized call) {
  return [call = std::move(call)](Sampler& s) {
    s.add("channels_last_of_3d", call(s, {2, 3, 4}).with({{"memory_format", "channels_last"}}));
    s.add("channels_last_3d_of_4d", call(s, {2, 3, 4, 5}).with({{"memory_format", "channels_last_3d"}}));
  };
}

Layout requested_layout(const LayoutQuestion& question) {
  const Args& args = question.args;
  const std::string format = args.has("memory_format") ? args.word("memory_format") : "preserve";
  if (format.starts_with("channels_last")) return {{channels_last_strides(question.sizes)}};
  return format == "preserve" && args.has("self") ? layout::preserve("self")(question)
                                                  : layout::contiguous(question);
}

Generator unexpanded_self(Generator samples) {
  return [samples = std::move(samples)](Sampler& s) {
    s.restrict_layouts([](const std::string& name, const TensorSpec& tensor) {
      return name != "self" || !is_expanded(tensor.sizes, tensor.actual_strides());
    });
    samples(s);
  };
}

FormRules factory_forms() {
  const auto drop_options = [](const OpInfo& /*op*/, OpInfo& form) {
    form.samples = without_options(form.samples);
    form.invalid = without_options(form.invalid);
  };
  return {.out = {.samples = {.rules = {{.prefixes = {"distribution/"}, .one_in = Thinning::never}}},
                  .adjust = drop_options}};
}

}  // namespace crossref::inline opinfo
