// Views that pick, add or drop dimensions, and the ops that write into a copy through such a view.
#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"
#include "reference/views.h"

namespace crossref::inline opinfo::views_slicing_ops {
namespace {

using movement::Call;
using movement::Calls;
using movement::random_dim;
using movement::random_sizes;
using movement::refused;
namespace views = reference::views;

/// A view reads no element, so its dtype hardly matters.
constexpr uint64_t view_step = 16;

Calls alias_calls() {
  return {.plain = {{"size/scalar", {}}, {"size/1025", {1025}}, {"empty/3x0", {3, 0}}},
          .varied = {{"2x3x1x5", {2, 3, 1, 5}}},
          .draw = [](Random& random) { return Call{.sizes = random_sizes(random)}; }};
}

Arguments diagonal(int64_t offset, int64_t dim1, int64_t dim2) {
  return {{"offset", offset}, {"dim1", dim1}, {"dim2", dim2}};
}

Calls diagonal_calls() {
  Calls calls = {
      .plain = {{"defaults", {4, 4, 2}},
                {"size/2x2x515", {2, 2, 515}},
                {"dims/swapped", {4, 6}, diagonal(1, 1, 0)},
                {"dims/negative", {3, 4, 5}, diagonal(-1, -1, -3)},
                {"empty/0x3", {0, 3}},
                {"empty/batch", {3, 3, 0}}},
      .varied = {{"4x5x1x3", {4, 5, 1, 3}, diagonal(1, 0, 1)}, {"corner", {2, 3, 20}, diagonal(2, 0, 1)}},
      .draw = [](Random& random) {
        const Shape sizes = random_sizes(random, 2);
        const Shape dims = movement::shuffled(random, std::ssize(sizes), 2);
        return Call{"", sizes, diagonal(random.between(-2, 2), dims[0], dims[1])};
      }};
  for (const int64_t offset : {-5, -4, -3, -1, 2, 3, 5, 6, 100})
    calls.plain.push_back({text("offset/{}", offset), {4, 6}, diagonal(offset, 0, 1)});
  return calls;
}

std::vector<Call> wrong_diagonals() {
  return {
      {"same_dim", {3, 3}, diagonal(0, 1, -1)}, {"dim_too_high", {3, 3}, diagonal(0, 0, 2)}, {"vector", {3}}};
}

Arguments to(const Shape& size) { return {{"size", size}}; }

Calls expand_calls() {
  return {.plain = {{"size/scalar", {}, to({2, 3})},
                    {"size/scalar_to_scalar", {}, to({})},
                    {"size/same", {3, 4}, to({3, 4})},
                    {"size/1025", {1025}, to({1, 1025})},
                    {"size/kept", {3, 1, 4}, to({-1, -1, -1})},
                    {"implicit", {3, 1}, {{"size", Shape{3, 4}}, {"implicit", true}}},
                    {"empty/from_one", {3, 1}, to({3, 0})},
                    {"empty/new_dim", {3}, to({0, 3})},
                    {"empty/self", {0, 1}, to({2, 0, 5})}},
          .varied = {{"2x3x1x5", {2, 3, 1, 5}, to({2, 2, -1, 4, 5})}, {"unit_dim", {4, 5}, to({1, 4, 5})}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random, 1, 3);
            Shape size = sizes;
            for (int64_t& each : size)
              each = each == 1 ? random.between(1, 4) : random.pick({each, int64_t{-1}});
            size.insert(size.begin(), random.between(0, 2), 2);
            return Call{"", sizes, to(size)};
          }};
}

Arguments at(int64_t dim, int64_t index) { return {{"dim", dim}, {"index", index}}; }

Calls select_calls() {
  return {.plain = {{"size/vector", {7}, at(0, 3)},
                    {"size/3x1025", {3, 1025}, at(0, 1)},
                    {"index/first", {3, 4, 5}, at(1, 0)},
                    {"index/last", {3, 4, 5}, at(2, 4)},
                    {"index/minus_one", {3, 4, 5}, at(-1, -1)},
                    {"index/lowest", {3, 4, 5}, at(-3, -3)},
                    {"empty/3x0", {3, 0}, at(0, 2)}},
          .varied = {{"3x4x1x5/dim=0", {3, 4, 1, 5}, at(0, 1)}, {"4x6/dim=1", {4, 6}, at(1, 2)}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random);
            const int64_t dim = random.between(0, std::ssize(sizes) - 1);
            return Call{"", sizes, at(dim, random.between(-sizes[dim], sizes[dim] - 1))};
          }};
}

std::vector<Call> wrong_selections() {
  return {{"index_too_high", {3, 4}, at(0, 3)},
          {"index_too_low", {3, 4}, at(0, -4)},
          {"dim_too_high", {3, 4}, at(2, 0)},
          {"from_nothing", {0, 4}, at(0, 0)},
          {"scalar", {}, at(0, 0)}};
}

Arguments range(int64_t dim, const Value& start, const Value& end, int64_t step = 1) {
  return {{"dim", dim}, {"start", start}, {"end", end}, {"step", step}};
}

Calls slice_calls() {
  const Shape sizes = {3, 10, 2};
  return {.plain = {{"defaults", sizes},
                    {"size/2x1025", {2, 1025}, range(1, 2, 1025)},
                    {"range/no_start", sizes, range(1, none, 4)},
                    {"range/no_end", sizes, range(1, 4, none)},
                    {"range/whole_with_step", sizes, range(1, none, none, 2)},
                    {"range/negative", sizes, range(-2, -7, -2)},
                    {"range/past_both_ends", sizes, range(1, -100, 100)},
                    {"range/extreme_ends", sizes, range(1, INT64_MIN, INT64_MAX)},
                    {"range/open_end_with_step", sizes, range(1, 1, INT64_MAX, 4)},
                    {"step/divides", sizes, range(1, 1, 10, 3)},
                    {"step/longer_than_range", sizes, range(1, 2, 7, 50)},
                    {"step/highest", {10}, range(0, 2, 7, INT64_MAX)},
                    {"empty/start_at_end", sizes, range(1, 4, 4)},
                    {"empty/start_past_end", sizes, range(1, 7, 2)},
                    {"empty/start_past_size", sizes, range(1, 20, 30)},
                    {"empty/self", {0, 4}, range(1, 1, 3)}},
          .varied = {{"5x3x1x4/dim=0", {5, 3, 1, 4}, range(0, 1, 4)},
                     {"4x11/step=3", {4, 11}, range(1, 1, -1, 3)}},
          .draw = [](Random& random) {
            const Shape drawn = random_sizes(random, 1, 8);
            const Shape n = {random_dim(random, drawn), random.between(-9, 2), random.between(-2, 9),
                             random.between(1, 3)};
            return Call{"", drawn, range(n[0], n[1], n[2], n[3])};
          }};
}

std::vector<Call> wrong_slices() {
  return {{"step_zero", {3, 4}, range(0, 0, 3, 0)},
          {"step_negative", {3, 4}, range(0, 2, 0, -1)},
          {"dim_too_high", {3, 4}, range(2, 0, 1)},
          {"scalar", {}, range(0, 0, 1)}};
}

Arguments in(const Value& dim) { return {{"dim", dim}}; }

Calls squeeze_calls() {
  return {.plain = {{"size/scalar", {}, in(0)},
                    {"size/to_scalar", {1}, in(-1)},
                    {"size/1x1025", {1, 1025}, in(0)},
                    {"dim/not_one", {1, 3, 1}, in(1)},
                    {"dim/first", {1, 3, 1}, in(0)},
                    {"dim/negative", {1, 3, 1}, in(-1)},
                    {"empty/0x1", {0, 1}, in(1)},
                    {"empty/dim", {0, 1}, in(0)}},
          .varied = {{"2x3x1x5", {2, 3, 1, 5}, in(2)}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random, 1, 2);
            return Call{"", sizes, in(random_dim(random, sizes))};
          }};
}

Calls squeeze_dims_calls() {
  return {.plain = {{"size/scalar", {}, in(Shape{0})},
                    {"size/to_scalar", {1, 1}, in(Shape{1, 0})},
                    {"size/1x1025", {1, 1025}, in(Shape{0})},
                    {"dim/none", {1, 3, 1}, in(Shape{})},
                    {"dim/not_one", {1, 3, 1}, in(Shape{1, 2})},
                    {"dim/negative", {1, 3, 1, 1}, in(Shape{-1, -4})},
                    {"empty/1x0x1", {1, 0, 1}, in(Shape{0, 1})}},
          .varied = {{"2x1x3x1x5", {2, 1, 3, 1, 5}, in(Shape{3, 1})}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random, 2, 2);
            return Call{"", sizes, in(movement::shuffled(random, std::ssize(sizes), 2))};
          }};
}

Calls unsqueeze_calls() {
  Calls calls = {
      .plain = {{"size/scalar", {}, in(-1)}, {"size/1025", {1025}, in(0)}, {"empty/3x0", {3, 0}, in(1)}},
      .varied = {{"2x3x1x5", {2, 3, 1, 5}, in(1)}},
      .draw = [](Random& random) {
        const Shape sizes = random_sizes(random);
        return Call{"", sizes, in(random_dim(random, sizes))};
      }};
  for (const int64_t dim : {-3, -2, -1, 0, 2}) calls.plain.push_back({text("dim/{}", dim), {3, 4}, in(dim)});
  return calls;
}

Arguments swapping(int64_t dim0, int64_t dim1) { return {{"dim0", dim0}, {"dim1", dim1}}; }

Calls transpose_calls() {
  return {.plain = {{"size/scalar", {}, swapping(0, -1)},
                    {"size/33x35", {33, 35}, swapping(0, 1)},
                    {"dims/same", {3, 4}, swapping(1, -1)},
                    {"dims/equal_sizes", {3, 3, 3}, swapping(-1, 0)},
                    {"empty/3x0", {3, 0}, swapping(0, 1)}},
          .varied = {{"2x3x1x5", {2, 3, 1, 5}, swapping(1, 3)}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random);
            const int64_t dim0 = random_dim(random, sizes);
            return Call{"", sizes, swapping(dim0, random_dim(random, sizes))};
          }};
}

Arguments windows(int64_t dim, int64_t size, int64_t step) {
  return {{"dimension", dim}, {"size", size}, {"step", step}};
}

Calls unfold_calls() {
  return {.plain = {{"size/scalar", {}, windows(0, 1, 1)},
                    {"size/1025", {1025}, windows(0, 33, 31)},
                    {"size/3x11x67", {3, 11, 67}, windows(1, 4, 1)},
                    {"window/whole", {3, 7}, windows(-1, 7, 2)},
                    {"window/one", {7, 3}, windows(0, 1, 1)},
                    {"window/gaps", {3, 12}, windows(1, 2, 5)},
                    {"window/long_step", {3, 12}, windows(1, 2, 50)},
                    {"window/highest_step", {4, 6}, windows(0, 2, INT64_MAX)},
                    {"window/negative_dim", {9, 3, 2}, windows(-3, 4, 2)},
                    {"empty/window", {3, 4}, windows(1, 0, 1)},
                    {"empty/self", {0, 5}, windows(1, 2, 1)}},
          .varied = {{"2x10x1x3/overlapping", {2, 10, 1, 3}, windows(1, 3, 2)},
                     {"3x12/tiled", {3, 12}, windows(1, 4, 4)}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random, 1, 8);
            const int64_t dim = random.between(0, std::ssize(sizes) - 1);
            const int64_t size = random.between(1, sizes[dim]);
            return Call{"", sizes, windows(dim, size, random.between(1, 3))};
          }};
}

Arguments unfold_backward_call(const Sampler& s, const Arguments& forward) {
  const Shape& sizes = forward.tensor("self").sizes;
  const int64_t size = forward.integer("size");
  const int64_t step = forward.integer("step");
  const int64_t dim = forward.integer("dimension");
  return {{"grad_in", s.tensor(views::windows(reference::Geometry::dense(sizes), dim, size, step).sizes)},
          {"input_sizes", sizes},
          {"dim", dim},
          {"size", size},
          {"step", step}};
}

void long_windows(Sampler& s) {
  Arguments args = unfold_backward_call(s, windows(0, 130, 1).with({{"self", s.tensor({260})}}));
  args.tensor("grad_in").fill = fill::uniform(0.5, 4);
  s.add("long/260", args);
}

void wrong_windows(Sampler& s) {
  const Arguments args = unfold_backward_call(s, windows(1, 2, 1).with({{"self", s.tensor({3, 4})}}));
  s.add("step_zero", args.with({{"step", 0}}));
  s.add("negative_size", args.with({{"input_sizes", Shape{3, -4}}}));
}

Arguments pieces(const Shape& lengths, int64_t dim) { return {{"split_sizes", lengths}, {"dim", dim}}; }

Calls split_calls() {
  return {.plain = {{"dim/default", {5, 5}, {{"split_sizes", Shape{2, 3}}}},
                    {"dim/negative", {3, 7, 2}, pieces({1, 4, 2}, -2)},
                    {"size/1025", {1025}, pieces({515, 510}, 0)},
                    {"one_piece", {3, 4}, pieces({4}, 1)},
                    {"many_pieces", {40, 2}, pieces(Shape(40, 1), 0)},
                    {"empty/pieces", {3, 4}, pieces({0, 3, 0, 1, 0}, 1)},
                    {"empty/self", {0, 4}, pieces({1, 3}, 1)}},
          .varied = {{"5x3x1x4/dim=0", {5, 3, 1, 4}, pieces({2, 3}, 0)},
                     {"3x9/dim=1", {3, 9}, pieces({4, 2, 3}, 1)}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random);
            const int64_t dim = random.between(0, std::ssize(sizes) - 1);
            const int64_t first = random.between(0, sizes[dim]);
            return Call{"", sizes, pieces({first, sizes[dim] - first}, dim)};
          }};
}

OpInfo view(std::string name, reference::View geometry, Calls calls, std::vector<Call> invalid = {}) {
  return {.name = std::move(name),
          .dtypes = all_types(),
          .samples = thinned(movement::samples(std::move(calls)), movement::by_width(view_step)),
          .invalid = refused(std::move(invalid)),
          .reference = reference::viewed(geometry),
          .layout =
              [geometry](const LayoutQuestion& question) {
                return Layout{
                    {geometry(question.args, reference::Geometry::of(question.args.tensor("self"))).strides}};
              },
          .accuracy = movement::exactly(),
          .is_view = true};
}

/// The record of an op such as slice_scatter, which returns `self` with the view that `view_op` takes
/// replaced by `src`.
OpInfo view_scatter(std::string name, const std::string& view_op, reference::View geometry,
                    const Calls& calls, std::vector<Call> invalid) {
  const auto with_src = [view_op](const Sampler& s, const Arguments& args) {
    return args.with({{"src", s.tensor(movement::result_sizes(s, view_op, args))}});
  };
  const auto converted = [with_src, call = calls.varied[0]](Sampler& s) {
    Arguments args = with_src(s, call.rest.with({{"self", s.tensor(call.sizes)}}));
    args.tensor("src").dtype = s.dtype() == DType::int32 ? DType::int64 : DType::int32;
    s.add("src_of_another_dtype", args);
  };
  invalid.push_back({"src_would_broadcast", calls.varied[0].sizes, calls.varied[0].rest});
  for (Call& call : invalid) call.rest.set("src", TensorSpec{.sizes = {1}});
  return {.name = std::move(name),
          .dtypes = all_types(),
          .samples = thinned(all_of({movement::samples(calls, with_src, {"self", "src"}), converted}),
                             movement::by_width(4)),
          .invalid = refused(std::move(invalid)),
          .reference = reference::view_replaced(geometry),
          .layout = movement::strides_of_self,
          .accuracy = movement::exactly()};
}

const bool registered = register_ops({
    view("aten::alias", views::alias, alias_calls()),
    view("aten::diagonal", views::diagonal, diagonal_calls(), wrong_diagonals()),
    view("aten::expand", views::expand, expand_calls(),
         {{"not_one", {3, 2}, to({3, 4})},
          {"too_few_dims", {3, 1}, to({3})},
          {"new_dim_kept", {3}, to({-1, 3})},
          {"negative_size", {3, 1}, to({3, -2})}}),
    view("aten::select.int", views::select, select_calls(), wrong_selections()),
    view("aten::slice.Tensor", views::slice, slice_calls(), wrong_slices()),
    view("aten::squeeze.dim", views::squeeze, squeeze_calls(),
         {{"dim_too_high", {3, 1}, in(2)}, {"dim_too_low", {3, 1}, in(-3)}}),
    view("aten::squeeze.dims", views::squeeze, squeeze_dims_calls(),
         {{"dim_too_high", {3, 1}, in(Shape{1, 2})}, {"repeated_dim", {3, 1}, in(Shape{1, -1})}}),
    view("aten::transpose.int", views::transpose, transpose_calls(),
         {{"dim_too_high", {3, 4}, swapping(0, 2)}, {"dim_too_low", {3, 4}, swapping(-3, 0)}}),
    view("aten::unfold", views::unfold, unfold_calls(),
         {{"window_too_long", {3, 4}, windows(1, 5, 1)},
          {"negative_window", {3, 4}, windows(1, -1, 1)},
          {"step_zero", {3, 4}, windows(1, 2, 0)},
          {"dim_too_high", {3, 4}, windows(2, 1, 1)}}),
    view("aten::unsqueeze", views::unsqueeze, unsqueeze_calls(),
         {{"dim_too_high", {3, 4}, in(3)}, {"dim_too_low", {3, 4}, in(-4)}}),
    view_scatter("aten::diagonal_scatter", "aten::diagonal", views::diagonal, diagonal_calls(),
                 wrong_diagonals()),
    view_scatter("aten::select_scatter", "aten::select.int", views::select, select_calls(),
                 wrong_selections()),
    view_scatter("aten::slice_scatter", "aten::slice.Tensor", views::slice, slice_calls(), wrong_slices()),
    {
        .name = "aten::split_with_sizes",
        .dtypes = all_types(),
        .samples = thinned(movement::samples(split_calls()), movement::by_width(view_step)),
        .invalid = refused({{"sum_too_low", {5}, pieces({2, 2}, 0)},
                            {"sum_too_high", {5}, pieces({3, 3}, 0)},
                            {"sum_wraps", {5}, pieces({INT64_MAX, INT64_MAX, 7}, 0)},
                            {"negative_piece", {5}, pieces({6, -1}, 0)},
                            {"scalar", {}, pieces({1}, 0)}}),
        .reference = reference::split_with_sizes,
        .layout =
            [](const LayoutQuestion& question) { return Layout{{question.args.tensor("self").strides}}; },
        .accuracy = movement::exactly(),
        .is_view = true,
    },
    {
        .name = "aten::unfold_backward",
        .dtypes = with_complex(floating_types()),
        .samples =
            all_of({movement::samples(unfold_calls(), unfold_backward_call, {"grad_in"}), long_windows}),
        .invalid = movement::in_float32(wrong_windows),
        .reference =
            [](const Args& args) {
              return reference::outputs(reference::applied(reference::updates::unfold_backward(args)));
            },
        .layout = layout::contiguous,
        .accuracy = {.reduces =
                         [](const Args& args) { return args.integer("size") / args.integer("step") + 1; }},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::views_slicing_ops
