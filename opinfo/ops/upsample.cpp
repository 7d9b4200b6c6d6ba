// Upsampling. Each family has a forward op, its `.vec` overload and a backward op, which share their samples.
#include "reference/upsample.h"

#include <algorithm>
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::upsample_ops {
namespace {

using reference::Filter;
using reference::Upsampling;

enum class Form : uint8_t { forward, vec, backward };

/// The sizes of one call. Each list is stated for three axes, and an op with fewer takes its last ones.
struct Resize {
  int64_t batch = 1;
  int64_t channels = 1;
  Shape from;
  Shape to;
  bool align_corners = false;
  std::vector<double> scales;
};

const Resize enlarge = {2, 3, {2, 3, 5}, {3, 7, 9}};
const Resize shrink = {2, 5, {3, 7, 11}, {2, 3, 4}};

/// Makes the samples of one op.
struct Resizes {
  Sampler& s;
  Upsampling op;
  Form form;

  [[nodiscard]] const char* tensor() const {
    return form == Form::backward ? "grad_output" : form == Form::vec ? "input" : "self";
  }
  [[nodiscard]] Shape spatial(const Shape& sizes) const { return {sizes.end() - op.axes, sizes.end()}; }
  [[nodiscard]] Shape whole(const Resize& r, const Shape& sizes) const {
    Shape all = spatial(sizes);
    all.insert(all.begin(), {r.batch, r.channels});
    return all;
  }

  [[nodiscard]] std::string tag(const Resize& r) const {
    std::vector<std::string> scales;
    for (std::size_t a = 3 - op.axes; a < r.scales.size(); ++a) scales.push_back(text("{}", r.scales[a]));
    return text("{}/to{}{}{}{}", label(whole(r, r.from)), label(spatial(r.to)), scales.empty() ? "" : "/by",
                join(scales, "x"), r.align_corners ? "/aligned" : "");
  }

  [[nodiscard]] Arguments call(const Resize& r) const {
    const Fill fill = s.floating() ? fill::normal() : fill::integers(0, 255);
    Arguments args = {{tensor(), s.tensor(whole(r, form == Form::backward ? r.to : r.from), fill)},
                      {"output_size", spatial(r.to)}};
    if (form == Form::backward) args.set("input_size", whole(r, r.from));
    if (!op.is_nearest()) args.set("align_corners", r.align_corners);
    if (form == Form::vec) args.set("scale_factors", none);
    if (r.scales.empty()) return args;
    const Value::List scales(r.scales.end() - op.axes, r.scales.end());
    if (form == Form::vec) return args.with({{"output_size", none}, {"scale_factors", scales}});
    for (int64_t a = 0; a < op.axes; ++a) args.set(op.scale_names()[a], scales[a]);
    return args;
  }

  [[nodiscard]] Arguments channels_last(Arguments args) const {
    TensorSpec& image = args.tensor(tensor());
    image.strides = channels_last_strides(image.sizes);
    return args;
  }

  /// Each memory format has a kernel of its own.
  void add(std::string_view kind, const Resize& r, const std::optional<Fill>& fill = std::nullopt) const {
    Arguments args = call(r);
    if (fill) args.tensor(tensor()).fill = *fill;
    s.add(text("{}/{}", kind, tag(r)), args);
    if (op.axes > 1 && r.channels > 1)
      s.add(text("{}/{}/{}:channels_last", kind, tag(r), tensor()), channels_last(args));
  }

  /// A call that resizes one axis much, and the others little.
  [[nodiscard]] static Resize along(int64_t axis, int64_t from, int64_t to, int64_t channels) {
    Resize r = {1, channels, {1, 1, 1}, {1, 1, 1}};
    r.from[axis] = from;
    r.to[axis] = to;
    return r;
  }

  void sizes() const {
    add("empty", {0, 3, {2, 3, 4}, {3, 5, 6}});
    s.add("empty/channels", call({2, 0, {2, 3, 4}, {3, 5, 6}}), Outcome::either);
    add("size", {1, 1, {1, 1, 1}, {1, 1, 1}});
    add("size", {2, 4, {1, 1, 1}, {2, 3, 5}});
    add("size", {2, 4, {2, 3, 5}, {1, 1, 1}});
    add("copy", {2, 4, {2, 3, 5}, {2, 3, 5}});
    add("double", {1, 4, {2, 3, 5}, {4, 6, 10}});
    add("triple", {1, 2, {1, 2, 5}, {3, 6, 15}});
    add("halve", {1, 4, {4, 6, 10}, {2, 3, 5}});
    if (op.axes > 1) {
      add("one_axis", {1, 3, {2, 4, 7}, {2, 4, 10}});
      add("one_axis", {1, 3, {2, 7, 9}, {2, 4, 9}});
      // TensorIterator drops a dimension of size 1, and a kernel may then mistake another dimension for it.
      add("one_column", {2, 3, {2, 5, 4}, {3, 3, 1}});
      if (!s.floating()) add("one_column", {2, 5, {2, 5, 4}, {3, 3, 1}});
      add("one_row", {2, 3, {2, 4, 5}, {3, 1, 3}});
      add("both_ways", {1, 4, {3, 4, 9}, {2, 7, 5}});
    }
    if (form == Form::vec) {
      const Resize many = {3, 45, {1, 1, 23}, {1, 1, 49}};
      return s.add("many_planes/" + tag(many), call(many));
    }
    for (const int64_t channels : {8, 17, 33, 67}) add("channels", {1, channels, {2, 2, 3}, {1, 3, 4}});
    // ATen takes another kernel once the output's height and width add up to more than 128.
    add("width", {1, 1, {2, 3, 19}, {1, 4, 33}});
    add("width", {1, 2, {2, 2, 53}, {1, 3, 131}});
    add("width", {1, 3, {1, 3, 300}, {1, 2, 129}});
    // Source positions that are exactly integers, which floating point may put on either side.
    for (int64_t axis = 3 - op.axes; axis < 3 && op.is_nearest(); ++axis) {
      for (const auto& [from, to] : {std::pair(26, 22), {14, 46}, {2, 82}, {62, 14}, {6, 141}})
        s.add("boundary/" + tag(along(axis, from, to, 2)), call(along(axis, from, to, 2)));
    }
  }

  void large_sizes() const {
    // A half type cannot hold these coordinates, and float32 cannot hold them as precisely as float64 needs.
    for (int64_t axis = 3 - op.axes; axis < 3; ++axis)
      s.add("long_axis/" + tag(along(axis, 2311, 2503, 1)), call(along(axis, 2311, 2503, 1)));
    add("long_axis", along(2, 601, 257, 4));
    // Long sums: many outputs read one input, or under a wide filter, one output reads many inputs.
    const int64_t side = op.axes == 1 ? 1100 : op.axes == 2 ? 35 : 11;
    const Fill positive = s.floating() ? fill::uniform(0.5, 1) : fill::integers(128, 255);
    if (form == Form::backward) add("long_sum", {1, 2, {1, 1, 2}, {side, side, side}}, positive);
    if (op.is_antialiased()) add("wide_filter", {1, 2, {1, 35, 300}, {1, 1, 2}}, positive);
    // Work is divided among threads in the same way for every dtype, so two dtypes are enough.
    if (s.dtype() == DType::float32 || s.dtype() == DType::bfloat16) {
      const int64_t planes = op.axes == 1 ? 135 : op.axes == 2 ? 27 : 9;
      add("many_planes", {planes, 5, {2, 3, 23}, {3, 5, 49}});
    }
    if (s.dtype() == DType::float32) {
      // More channels than the second and third dimensions of a GPU grid allow.
      s.add("many_channels/65537", call({1, 65537, {1, 1, 1}, {1, 1, 2}}));
    }
    if (form == Form::forward) s.past_2_31(call({7, 3, {5, 31, 33}, {2, 13, 17}}), {tensor()});
  }

  void arguments() const {
    // As interpolate() passes them: the sizes are rounded down, so the scales are not their ratios.
    const Resize scaled = {1, 4, {3, 4, 7}, {4, 6, 16}, false, {1.6, 1.7, 2.37}};
    add("scales", scaled);
    add("scales", {1, 4, {5, 7, 11}, {2, 4, 4}, false, {0.57, 0.69, 0.43}});
    add("scales", {1, 2, {2, 2, 3}, {4, 6, 12}, false, {2, 3, 4}});
    add("scales", {1, 1, {1, 2, 59}, {1, 3, 139}, false, {1.6, 1.7, 2.37}});
    // The sizes are those of a scale of 1 or 2, for which kernels have shortcuts.
    add("scales/same_size", {1, 4, {2, 3, 5}, {2, 3, 5}, false, {1.4, 1.3, 1.19}});
    add("scales/twice_the_size", {1, 4, {2, 2, 3}, {4, 4, 6}, false, {2.4, 2.45, 2.3}});
    if (op.axes > 1) add("scales/same_width", {1, 4, {2, 3, 5}, {3, 5, 5}, false, {1.6, 1.7, 1.19}});
    if (form != Form::vec) {
      const std::string last = op.scale_names().back();
      s.add("scales/last_only", call(enlarge).with({{last, 1.93}}));
      s.add("scales/none", call(enlarge).with({{last, none}}));
      s.add("scales/minus_one", call(enlarge).with({{last, -1.0}}));
      if (!op.is_antialiased()) s.add("scales/past_the_end", call(enlarge).with({{last, 0.7}}));
    }
    if (op.is_nearest()) return;
    std::vector<Resize> aligned = {
        enlarge, scaled, {2, 4, {1, 1, 1}, {2, 3, 5}}, {1, 2, {1, 2, 53}, {2, 3, 131}}};
    if (!op.is_antialiased()) aligned.insert(aligned.end(), {shrink, {2, 4, {2, 3, 5}, {1, 1, 1}}});
    for (Resize& r : aligned) {
      r.align_corners = true;
      add("align_corners", r);
    }
  }

  void values() const {
    using enum Values;
    s.values(tag(enlarge), call(enlarge), {tensor()},
             {positive, large_mean, tiny, huge, wide, zeros, constant, large_tail, nan_first, nan_body,
              inf_tail, both_infs, integer_extremes});
    const Resize deep = {1, 19, {2, 3, 7}, {2, 2, 4}};
    s.values(tag(deep) + "/channels_last", channels_last(call(deep)), {tensor()},
             {large_tail, nan_tail, minus_inf, integer_extremes});
    // A weight near 0 has few correct digits if it is computed as 1 minus a rounded weight.
    if (s.floating() && !op.is_nearest() && form != Form::backward)
      add("large_head", along(2, 5, 331, 1), fill::normal().patched({.start = 0, .value = 1000.0}));
    // Neighbours whose sum or difference overflows, though no mean of them does.
    const bool must_fit = op.is_nearest() || (op.is_linear() && s.dtype() == DType::float16);
    if (s.floating() && must_fit && form != Form::backward) {
      const double large = 0.75 * facts(s.dtype()).max;
      add("extremes", enlarge, fill::choice({large, -large}));
    }
  }

  [[nodiscard]] Arguments draw(Random& random) const {
    Resize r = {random.between(1, 2), random.between(1, 9)};
    for (const int64_t most : {3, 6, 12}) {
      r.from.push_back(random.between(1, most));
      r.to.push_back(random.between(1, most));
    }
    r.align_corners = random.coin() && !op.is_antialiased();
    // Avoid outputs of width 1 here. They have their own samples, which a table entry can match by name.
    if (op.is_antialiased() || (!s.floating() && !op.is_nearest())) r.to.back() += 1;
    return call(r);
  }

  void samples() const {
    sizes();
    if (form != Form::vec) large_sizes();
    arguments();
    s.layouts(tag(shrink), call(shrink));
    // With one channel or one image, the strides fit several memory formats at once. The kernels for uint8
    // RGB images assume that `out` is dense, so a short row keeps their overrun inside the guard zone.
    const Resize single = {
        1, op.axes == 2 && form == Form::forward ? 3 : 1, {2, 2, 5}, {3, 3, s.floating() ? 127 : 7}};
    if (form != Form::vec && op.axes == 2) s.layouts(tag(single), call(single));
    if (form == Form::vec) {
      s.values(tag(enlarge), call(enlarge), {tensor()},
               {Values::large_tail, Values::nan_body, Values::inf_tail});
    } else {
      values();
    }
    s.mixes(6, {tensor()}, [&](Random& random) { return draw(random); });
  }

  void invalid() const {
    const Arguments args = call(enlarge);
    Shape longer = args.tensor(tensor()).sizes;
    longer.push_back(2);
    s.add("rank_too_high", args.with({{tensor(), s.tensor(longer)}}));
    s.add("too_many_sizes", args.with({{"output_size", Shape(op.axes + 1, 3)}}));
    s.add("empty_input", call({2, 3, {2, 3, 0}, {3, 7, 9}}));
    s.add("empty_output", call({2, 3, {2, 3, 5}, {3, 7, 0}}));
    s.add("negative_size", args.with({{"output_size", spatial({3, 7, -1})}}));
    if (form == Form::backward) {
      s.add("gradient_too_short", args.with({{"output_size", spatial({3, 7, 10})}}));
      s.add("batches_differ", args.with({{"input_size", whole({3, 3}, enlarge.from)}}));
    }
    if (form != Form::vec) return;
    const auto scaled = [&](int64_t count, double scale) {
      return args.with({{"output_size", none}, {"scale_factors", Value::List(count, scale)}});
    };
    s.add("size_and_scales", args.with({{"scale_factors", Value::List(op.axes, 2.0)}}));
    s.add("no_size_or_scales", args.with({{"output_size", none}}));
    s.add("too_many_scales", scaled(op.axes + 1, 2));
    s.add("scale_too_small", scaled(op.axes, 0.1));
    s.add("negative_scale", scaled(op.axes, -2));
    s.add("vast_scale", scaled(op.axes, 1e30));
  }
};

const LayoutRule input_format = layout::memory_format_of({"self", "input", "grad_output"});

OpInfo record(const std::string& name, const Upsampling& op, Form form) {
  const bool backward = form == Form::backward;
  const Generator all = [=](Sampler& s) { Resizes{s, op, form}.samples(); };
  OpInfo info = {
      .name = name,
      .dtypes = op.is_antialiased() ? std::vector{DType::float32, DType::float64} : floating_types(),
      .samples = [=](Sampler& s) { thinned(all, by_geometry(s.dtype() == DType::bfloat16 ? 1 : 3))(s); },
      .invalid = [=](Sampler& s) { Resizes{s, op, form}.invalid(); },
      .reference = op,
      .layout = input_format,
      .accuracy = {.reduces = [=](const Args& args) { return op.terms(args); },
                   .tolerances = {{op.is_nearest() ? Allowance::pixel_boundary : Allowance::resampling_passes,
                                   [=](const Args& args, const std::vector<Array>& got, Outputs& want) {
                                     op.accept_alternatives(args, got, want);
                                   }}}},
  };
  if (!backward && (op.is_nearest() || op.axes == 2)) info.dtypes.push_back(DType::uint8);
  if (!backward && op.is_nearest()) info.accuracy.exact = always;
  if (backward && !op.is_nearest()) info.nondeterministic = "GPU kernels add the gradients atomically";
  info.on_gpu.accumulates_in_half = backward && !op.is_nearest();
  return info;
}

OpInfo forward(const std::string& name, const std::string& out, const Upsampling& op) {
  OpInfo info = record(name, op, Form::forward);
  info.out = {out};
  return info;
}

OpInfo vec(const std::string& name, const Upsampling& op) { return record(name, op, Form::vec); }

OpInfo backward(const std::string& name, const std::string& out, const Upsampling& op, LayoutRule rule) {
  OpInfo info = record(name, op, Form::backward);
  info.layout = std::move(rule);
  info.out = {out, {"grad_input"}};
  return info;
}

/// An `out=` form runs its op's kernel, so outside float32 and bfloat16 it keeps only the layouts of `out`
/// and a few other samples.
const Thinning out_samples = {
    .rules = {{.dtypes = {DType::float32, DType::bfloat16}}, {.test = is_layout_base}},
    .otherwise = 16,
    .key = Thinning::Key::full_name};

const FormRules upsample_forms = {.out = {out_samples}};

const bool registered = register_ops(
    upsample_forms,
    {
        forward("aten::upsample_nearest1d", "aten::upsample_nearest1d.out", {Filter::nearest, 1}),
        vec("aten::upsample_nearest1d.vec", {Filter::nearest, 1}),
        backward("aten::upsample_nearest1d_backward", "aten::upsample_nearest1d_backward.grad_input",
                 {Filter::nearest, 1}, layout::contiguous),
        forward("aten::upsample_nearest2d", "aten::upsample_nearest2d.out", {Filter::nearest, 2}),
        vec("aten::upsample_nearest2d.vec", {Filter::nearest, 2}),
        backward("aten::upsample_nearest2d_backward", "aten::upsample_nearest2d_backward.grad_input",
                 {Filter::nearest, 2}, input_format),
        forward("aten::upsample_nearest3d", "aten::upsample_nearest3d.out", {Filter::nearest, 3}),
        vec("aten::upsample_nearest3d.vec", {Filter::nearest, 3}),
        backward("aten::upsample_nearest3d_backward", "aten::upsample_nearest3d_backward.grad_input",
                 {Filter::nearest, 3}, layout::contiguous),
        forward("aten::_upsample_nearest_exact1d", "aten::_upsample_nearest_exact1d.out",
                {Filter::nearest_exact, 1}),
        vec("aten::_upsample_nearest_exact1d.vec", {Filter::nearest_exact, 1}),
        backward("aten::_upsample_nearest_exact1d_backward",
                 "aten::_upsample_nearest_exact1d_backward.grad_input", {Filter::nearest_exact, 1},
                 layout::contiguous),
        forward("aten::_upsample_nearest_exact2d", "aten::_upsample_nearest_exact2d.out",
                {Filter::nearest_exact, 2}),
        vec("aten::_upsample_nearest_exact2d.vec", {Filter::nearest_exact, 2}),
        backward("aten::_upsample_nearest_exact2d_backward",
                 "aten::_upsample_nearest_exact2d_backward.grad_input", {Filter::nearest_exact, 2},
                 input_format),
        forward("aten::_upsample_nearest_exact3d", "aten::_upsample_nearest_exact3d.out",
                {Filter::nearest_exact, 3}),
        vec("aten::_upsample_nearest_exact3d.vec", {Filter::nearest_exact, 3}),
        backward("aten::_upsample_nearest_exact3d_backward",
                 "aten::_upsample_nearest_exact3d_backward.grad_input", {Filter::nearest_exact, 3},
                 layout::contiguous),
        forward("aten::upsample_linear1d", "aten::upsample_linear1d.out", {Filter::linear, 1}),
        vec("aten::upsample_linear1d.vec", {Filter::linear, 1}),
        backward("aten::upsample_linear1d_backward", "aten::upsample_linear1d_backward.grad_input",
                 {Filter::linear, 1}, layout::contiguous),
        forward("aten::upsample_bilinear2d", "aten::upsample_bilinear2d.out", {Filter::linear, 2}),
        vec("aten::upsample_bilinear2d.vec", {Filter::linear, 2}),
        backward("aten::upsample_bilinear2d_backward", "aten::upsample_bilinear2d_backward.grad_input",
                 {Filter::linear, 2}, input_format),
        forward("aten::upsample_trilinear3d", "aten::upsample_trilinear3d.out", {Filter::linear, 3}),
        vec("aten::upsample_trilinear3d.vec", {Filter::linear, 3}),
        backward("aten::upsample_trilinear3d_backward", "aten::upsample_trilinear3d_backward.grad_input",
                 {Filter::linear, 3}, input_format),
        forward("aten::upsample_bicubic2d", "aten::upsample_bicubic2d.out", {Filter::cubic, 2}),
        vec("aten::upsample_bicubic2d.vec", {Filter::cubic, 2}),
        backward("aten::upsample_bicubic2d_backward", "aten::upsample_bicubic2d_backward.grad_input",
                 {Filter::cubic, 2}, layout::contiguous),
        forward("aten::_upsample_bilinear2d_aa", "aten::_upsample_bilinear2d_aa.out", {Filter::linear_aa, 2}),
        vec("aten::_upsample_bilinear2d_aa.vec", {Filter::linear_aa, 2}),
        backward("aten::_upsample_bilinear2d_aa_backward",
                 "aten::_upsample_bilinear2d_aa_backward.grad_input", {Filter::linear_aa, 2}, input_format),
        forward("aten::_upsample_bicubic2d_aa", "aten::_upsample_bicubic2d_aa.out", {Filter::cubic_aa, 2}),
        vec("aten::_upsample_bicubic2d_aa.vec", {Filter::cubic_aa, 2}),
        backward("aten::_upsample_bicubic2d_aa_backward", "aten::_upsample_bicubic2d_aa_backward.grad_input",
                 {Filter::cubic_aa, 2}, layout::contiguous),
        forward("aten::_upsample_lanczos2d_aa", "aten::_upsample_lanczos2d_aa.out", {Filter::lanczos_aa, 2}),
        vec("aten::_upsample_lanczos2d_aa.vec", {Filter::lanczos_aa, 2}),
        backward("aten::_upsample_lanczos2d_aa_backward", "aten::_upsample_lanczos2d_aa_backward.grad_input",
                 {Filter::lanczos_aa, 2}, layout::contiguous),
    });

}  // namespace
}  // namespace crossref::inline opinfo::upsample_ops
