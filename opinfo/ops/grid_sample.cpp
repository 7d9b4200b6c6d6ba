// Grid sampling. A forward op and its backward op share their samples.
#include "reference/grid_sample.h"

#include <cmath>

#include "opinfo/op_info.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::grid_sample_ops {
namespace {

using reference::GridMode;
using reference::GridPadding;

/// Each combination of these has a kernel of its own.
struct Method {
  GridMode mode = GridMode::linear;
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;

  [[nodiscard]] std::string tag() const {
    const std::vector<const char*> modes = {"linear", "nearest", "cubic"};
    const std::vector<const char*> paddings = {"zeros", "border", "reflection"};
    return text("{}/{}{}", modes[static_cast<int>(mode)], paddings[static_cast<int>(padding)],
                align_corners ? "/aligned" : "");
  }
};

/// The sizes of one call. Each list is stated for three axes, and an op with two takes its last ones.
struct Warp {
  int64_t batch = 1;
  int64_t channels = 1;
  Shape image;
  Shape points;
};

const Warp usual = {2, 3, {3, 4, 6}, {2, 3, 7}};

/// Makes the samples of one op.
struct Warps {
  Sampler& s;
  int64_t axes;
  bool backward;

  [[nodiscard]] Shape between(Shape front, const Shape& sizes, const Shape& back = {}) const {
    front.insert(front.end(), sizes.end() - axes, sizes.end());
    front.insert(front.end(), back.begin(), back.end());
    return front;
  }

  [[nodiscard]] std::string tag(const Warp& w, const Method& method) const {
    return text("{}/at{}/{}", label(between({w.batch, w.channels}, w.image)), label(between({}, w.points)),
                method.tag());
  }

  [[nodiscard]] Arguments call(const Warp& w, const Method& method = {},
                               const Fill& places = fill::uniform(-1.3, 1.3)) const {
    Arguments args = {{"input", s.tensor(between({w.batch, w.channels}, w.image))},
                      {"grid", s.tensor(between({w.batch}, w.points, {axes}), places)},
                      {"interpolation_mode", static_cast<int>(method.mode)},
                      {"padding_mode", static_cast<int>(method.padding)},
                      {"align_corners", method.align_corners}};
    if (!backward) return args;
    return args.with({{"grad_output", s.tensor(between({w.batch, w.channels}, w.points))},
                      {"output_mask", Value::List{true, true}}});
  }

  void add(std::string_view kind, const Warp& w, const Method& method,
           const Fill& places = fill::uniform(-1.3, 1.3)) const {
    s.add(text("{}/{}", kind, tag(w, method)), call(w, method, places));
  }

  [[nodiscard]] std::vector<GridMode> modes() const {
    using enum GridMode;
    return axes == 2 ? std::vector{linear, nearest, cubic} : std::vector{linear, nearest};
  }

  [[nodiscard]] std::vector<std::string> data() const {
    return backward ? std::vector<std::string>{"input", "grad_output"} : std::vector<std::string>{"input"};
  }

  void places(const Method& method) const {
    add("method", usual, method);
    add("far", {1, 2, {3, 4, 6}, {2, 3, 7}}, method, fill::uniform(-7, 7));
    add("one_pixel", {2, 2, {1, 1, 1}, {1, 3, 7}}, method, fill::uniform(-3, 3));
    // The centres and edges of pixels, and the mirrors of a reflection, with no rounding in any dtype.
    const int64_t more = method.align_corners ? 1 : 0;
    const Warp even = {1, 2, {2 + more, 4 + more, 8 + more}, {2, 5, 13}};
    add("on_edges", even, method, fill::integers(-12, 12, 0.125));
    // Points within rounding error of those centres and edges, as an identity transform gives.
    add("near_edges", {1, 2, {3 + more, 3 + more, 6 + more}, {1, 3, 13}}, method,
        fill::integers(-7, 7, 1.0 / 6));
    if (method.align_corners) return;
    // Puts a special coordinate in both the vectorized body and the tail, along each axis.
    const auto marked = [](double value) {
      return fill::integers(-7, 7, 0.125)
          .patched({.start = 0, .count = 3, .step = 7, .value = value})
          .patched({.start = -1, .value = -value});
    };
    const Warp few = {2, 2, {2, 4, 4}, {1, 2, 19}};
    add("special_values/nan_place", few, method, marked(NAN));
    add("special_values/inf_place", few, method, marked(HUGE_VAL));
    // Coordinates that overflow an integer type.
    add("vast_place", few, method, marked(s.dtype() == DType::float16 ? 6e4 : 1e30));
  }

  void sizes(GridMode mode) const {
    const Method method = {mode, GridPadding::border, true};
    for (const int64_t points : {1, 8, 16, 33, 67}) add("points", {1, 2, {2, 3, 5}, {1, 1, points}}, {mode});
    add("channels", {1, 67, {2, 3, 4}, {1, 2, 3}}, method);
    // A half type cannot hold these coordinates.
    add("long_axis", {1, 1, {1, 2, 2311}, {1, 3, 23}}, method);
    add("long_axis", {1, 1, {1, 2311, 2}, {1, 3, 23}}, method);
    if (s.dtype() == DType::float32) add("many_points", {5, 1, {3, 9, 11}, {1, 41, 43}}, {mode});
    if (is_half(s.dtype()) && mode != GridMode::cubic) {
      // The offsets of the last row overflow a 16-bit integer. Its coordinates are exact.
      std::vector<Number> last_row;
      for (const double x : {-1.0, -0.5, 0.0, 0.5, 1.0}) {
        last_row.emplace_back(x);
        last_row.insert(last_row.end(), axes - 1, 1.0);
      }
      add("large_image", {1, 1, {1, 257, 257}, {1, 1, 5}}, method, fill::values(last_row));
    }
    if (!backward) return;
    // Every point adds to the same pixels.
    const Warp crowded = {1, 1, {3, 3, 3}, {1, 33, 35}};
    Arguments args = call(crowded, method, fill::integers(-1, 1, 0.25));
    args.tensor("grad_output").fill = fill::uniform(0.5, 1);
    s.add("long_sum/" + tag(crowded, method), args);
    for (const bool image : {false, true}) {
      s.add(text("output_mask/{:d}{:d}/{}", image, !image, tag(usual, method)),
            call(usual, method).with({{"output_mask", Value::List{image, !image}}}));
    }
  }

  void samples() const {
    using enum Values;
    add("empty", {0, 2, {2, 3, 4}, {2, 3, 5}}, {});
    add("empty", {2, 0, {2, 3, 4}, {2, 3, 5}}, {});
    add("empty", {2, 2, {2, 3, 4}, {2, 0, 5}}, {});
    for (const GridMode mode : modes()) {
      for (const GridPadding padding : {GridPadding::zeros, GridPadding::border, GridPadding::reflection}) {
        places({mode, padding, false});
        places({mode, padding, true});
      }
      sizes(mode);
      // Every dtype holds these coordinates exactly, so that their rounding cannot hide a bug.
      const Warp small = {2, 3, {2, 4, 8}, {2, 2, 9}};
      const Arguments args = call(small, {mode}, fill::integers(-20, 20, 0.0625));
      s.layouts(tag(small, {mode}), args);
      s.values(tag(small, {mode}), args, data(),
               {positive, large_mean, tiny, wide, large_tail, nan_first, nan_body, inf_tail, both_infs});
      // Use many NaNs, because the grid points could all miss a single one.
      for (const std::string& name : data()) {
        Arguments spotted = args;
        spotted.tensor(name).fill =
            fill::normal().patched({.start = 1, .count = 60, .step = 5, .value = double{NAN}});
        s.add(text("special_values/many_nans/{}/{}", tag(small, {mode}), name), spotted);
      }
    }
    if (!backward) s.past_2_31(call({7, 3, {5, 32, 32}, {1, 3, 5}}), {"input", "grid"});
    s.mixes(16, data(), [&](Random& random) {
      Warp w = {random.between(1, 3), random.between(1, 5)};
      for (const int64_t most : {3, 6, 19}) {
        w.image.push_back(random.between(1, most));
        w.points.push_back(random.between(1, most));
      }
      const Method method = {random.pick(modes()), static_cast<GridPadding>(random.between(0, 2)),
                             random.coin()};
      const double reach = random.pick({1.0, 1.5, 4.0});
      return call(w, method, fill::uniform(-reach, reach));
    });
  }

  void invalid() const {
    const Arguments args = call(usual);
    const auto retyped = [&](const char* name) {
      Arguments changed = args;
      changed.tensor(name).dtype = s.dtype() == DType::float64 ? DType::float32 : DType::float64;
      return changed;
    };
    s.add("batches_differ", args.with({{"grid", s.tensor(between({3}, usual.points, {axes}))}}));
    s.add("too_few_coordinates", args.with({{"grid", s.tensor(between({2}, usual.points, {axes - 1}))}}));
    s.add("rank_too_high", args.with({{"input", s.tensor(between({2, 3, 1}, usual.image))}}));
    s.add("empty_image", call({2, 3, {3, 0, 6}, usual.points}));
    s.add("dtypes_differ", retyped("grid"));
    s.add("no_such_mode", args.with({{"interpolation_mode", 3}}));
    s.add("no_such_padding", args.with({{"padding_mode", 3}}));
    if (!backward) return;
    s.add("gradient_too_short", args.with({{"grad_output", s.tensor(between({2, 3}, {2, 3, 6}))}}));
    s.add("gradient_of_another_dtype", retyped("grad_output"));
  }
};

OpInfo sampler_record(const std::string& name, int64_t axes, bool backward) {
  const reference::GridSampling op = {axes};
  const Generator all = [=](Sampler& s) { Warps{s, axes, backward}.samples(); };
  OpInfo info = {
      .name = name,
      .dtypes = floating_types(),
      .samples = [=](Sampler& s) { thinned(all, by_geometry(s.dtype() == DType::bfloat16 ? 1 : 3))(s); },
      .invalid = [=](Sampler& s) { Warps{s, axes, backward}.invalid(); },
      .reference = op,
      .layout = layout::contiguous,
      .accuracy = {.reduces = [=](const Args& args) { return op.terms(args); },
                   .tolerances = {{Allowance::pixel_boundary,
                                   [=](const Args& args, const std::vector<Array>& got, Outputs& want) {
                                     op.accept_alternatives(args, got, want);
                                   }}}},
  };
  if (backward) {
    info.nondeterministic = "GPU kernels add the gradients atomically";
    info.on_gpu.accumulates_in_half = true;
  } else {
    info.accuracy.exact = [](const Args& args) {
      return args.integer("interpolation_mode") == static_cast<int>(GridMode::nearest);
    };
  }
  return info;
}

Arguments affine(const Sampler& s, const Shape& size, bool align_corners = false) {
  const int64_t axes = std::ssize(size) - 2;
  return {{"theta", s.tensor({size[0], axes, axes + 1})}, {"size", size}, {"align_corners", align_corners}};
}

void affine_samples(Sampler& s) {
  s.add("empty/0x1x3x4", affine(s, {0, 1, 3, 4}), Outcome::either);
  s.add("empty/2x1x0x4", affine(s, {2, 1, 0, 4}), Outcome::either);
  for (const Shape& size : {Shape{1, 1, 1, 1},
                            {2, 3, 1, 5},
                            {2, 3, 5, 1},
                            {2, 1, 2, 2},
                            {3, 2, 17, 33},
                            {1, 1, 2, 2311},
                            {2, 1, 67, 129},
                            {2, 1, 1, 1, 1},
                            {2, 3, 1, 4, 5},
                            {2, 1, 3, 5, 7},
                            {1, 1, 601, 2, 2}}) {
    s.add("size/" + label(size), affine(s, size));
    s.add(text("size/{}/aligned", label(size)), affine(s, size, true));
  }
  for (const Shape& size : {Shape{3, 2, 4, 7}, {2, 2, 3, 4, 5}}) {
    s.layouts(label(size), affine(s, size));
    s.values(label(size), affine(s, size), {"theta"});
  }
  s.mixes(8, {"theta"}, [&](Random& random) {
    Shape size = {random.between(1, 3), random.between(1, 3), random.between(1, 9), random.between(1, 19)};
    if (random.coin()) size.push_back(random.between(1, 5));
    return affine(s, size, random.coin());
  });
}

void invalid_affine(Sampler& s) {
  const Arguments args = affine(s, {2, 1, 3, 4});
  s.add("too_few_sizes", args.with({{"size", Shape{2, 1, 3}}}));
  s.add("negative_size", args.with({{"size", Shape{2, 1, -3, 4}}}));
  s.add("batches_differ", args.with({{"size", Shape{3, 1, 3, 4}}}));
  s.add("theta_for_two_axes", args.with({{"size", Shape{2, 1, 3, 4, 5}}}));
  s.add("square_theta", args.with({{"theta", s.tensor({2, 3, 3})}}));
}

const bool registered = register_ops({
    sampler_record("aten::grid_sampler_2d", 2, /*backward=*/false),
    sampler_record("aten::grid_sampler_2d_backward", 2, /*backward=*/true),
    sampler_record("aten::grid_sampler_3d", 3, /*backward=*/false),
    sampler_record("aten::grid_sampler_3d_backward", 3, /*backward=*/true),
    {
        .name = "aten::affine_grid_generator",
        .dtypes = floating_types(),
        .samples = affine_samples,
        .invalid = invalid_affine,
        .reference = reference::affine_grid_generator,
        .layout = layout::contiguous,
        .accuracy = {.reduces = [](const Args& args) { return args.tensor("theta").sizes.back(); },
                     .rounds_intermediate =
                         "the pixels' places are held in theta's type for their product with it",
                     .matrix_product = true},
        .out = {"aten::affine_grid_generator.out"},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::grid_sample_ops
