// Products with vectors, and the trace. A sample's sizes are those of its matrix, if it has one.
#include <algorithm>

#include "opinfo/forms.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/products.h"
#include "opinfo/samples/rowwise.h"
#include "reference/matmul.h"

namespace crossref::inline opinfo::matmul_vector_ops {
namespace {

const std::vector<DType> dtypes = with_complex(numeric_types());

std::function<int64_t(const Args&)> last_size_of(std::string tensor, int64_t more = 0) {
  return [tensor = std::move(tensor), more](const Args& args) {
    return args.tensor(tensor).sizes.back() + more;
  };
}

OpInfo by_vector(const OpNames& names, const Factors& factors, Formula formula) {
  const auto call = [factors](const Sampler& s, const Shape& sizes) {
    Arguments args = {{factors.left, s.tensor(sizes)}, {factors.right, s.tensor({sizes[1]})}};
    if (!factors.added.empty()) args.set(factors.added, s.tensor({sizes[0]}));
    return args;
  };
  // A column-major matrix takes another loop, which adds one column at a time to the result.
  const auto long_columns = [=](Sampler& s) {
    Arguments args = call(s, {17, 1100});
    args.tensor(factors.left).strides = {1, 17};
    s.values(text("17x1100/{}:transposed", factors.left), args, {factors.left, factors.right},
             {Values::positive, Values::large_tail, Values::nan_tail});
  };
  return {
      .name = names.op,
      .dtypes = dtypes,
      .samples = all_of(
          {planned(
               {.factors = factors,
                .call = call,
                .empty = {{0, 4}, {5, 0}},
                .sizes = varying({6, 12}, {0, 1}, {2, 7, 15, 16, 17, 33, 65, 129, 257}, {{9, 1}, {16400, 3}}),
                .long_sums = {{5, 4099}},
                .layouts = {{5, 7}, {70, 67}, {9, 1}},
                .values = {{19, 37}},
                .least = {4, 1},
                .most = {70, 150}}),
           long_columns,
           // A single output element must be exactly representable, because a kernel may round the product
           // before it adds to it.
           [=](Sampler& s) {
             Arguments args = call(s, {1, 19});
             args.for_each_tensor([](const std::string&, TensorSpec& t) { t.fill = fill::integers(0, 3); });
             s.layouts("1x19", args);
           }}),
      .invalid = mismatches(factors, [call](const Sampler& s) { return call(s, {3, 4}); }),
      .reference = std::move(formula),
      .layout = layout::contiguous,
      .accuracy = {.reduces = last_size_of(factors.left, factors.added.empty() ? 0 : 1),
                   .matrix_product = true},
      .in_place = names.in_place,
      .out = {names.out},
  };
}

OpInfo inner_product(const OpNames& names, const std::string& other, Formula formula) {
  const Factors factors = {"self", other};
  const auto call = [other](const Sampler& s, const Shape& sizes) {
    return Arguments{{"self", s.tensor(sizes)}, {other, s.tensor(sizes)}};
  };
  const auto own = [=](Sampler& s) {
    Arguments square = call(s, {37});
    square.tensor(other).view_of = "self";
    s.add("shared_storage/37", square);
    // Loops over strided vectors have accumulators of their own.
    Arguments strided = call(s, {4099});
    strided.tensor("self").strides = Shape{2};
    s.values("4099/self:sliced", strided, {"self", other}, {Values::positive, Values::large_tail});
    if (s.floating())
      s.add("cancelling/1024", {{"self", s.tensor({1024}, cancelling({1024}))},
                                {other, s.tensor({1024}, fill::integers(7, 9, 0.125))}});
  };
  return {
      .name = names.op,
      .dtypes = dtypes,
      .samples = all_of(
          {planned({.factors = factors,
                    .call = call,
                    .empty = {{0}},
                    .sizes = varying({1}, {0}, {1, 2, 7, 8, 15, 16, 17, 31, 33, 64, 65, 127, 128, 129, 257}),
                    .long_sums = {{4099}, {33000}},
                    .layouts = {{1}, {37}},
                    .values = {{147}},
                    .least = {1},
                    .most = {300}}),
           own}),
      .invalid = mismatches(factors, [call](const Sampler& s) { return call(s, {4}); }),
      .reference = std::move(formula),
      .layout = layout::contiguous,
      .accuracy = {.reduces = last_size_of("self")},
      .out = {names.out},
  };
}

Arguments addr(const Sampler& s, const Shape& sizes) {
  return {{"self", s.tensor(sizes)}, {"vec1", s.tensor({sizes[0]})}, {"vec2", s.tensor({sizes[1]})}};
}

const ProductPlan addr_plan = {
    .factors = {"vec1", "vec2", "self"},
    .call = addr,
    .empty = {{0, 4}, {3, 0}},
    .sizes = varying({3, 1}, {1}, {1, 15, 16, 17, 33, 64, 129, 257}, {{1, 1}, {1, 70}, {70, 1}, {260, 129}}),
    .layouts = {{5, 70}},
    .values = {{4, 67}},
    .least = {1, 1},
    .most = {20, 90},
};

/// With beta = 0 the values of `self` are ignored, but the result still takes its layout.
void ignored_self(Sampler& s) {
  Arguments args = addr(s, {5, 70}).with({{"beta", 0}});
  args.tensor("self").strides = {1, 5};
  s.add("scalars/5x70/beta=0/self:transposed", args);
}

void promotions(Sampler& s) {
  for (const DType other : {DType::boolean, DType::int16, DType::float32}) {
    for (const char* tensor : {"self", "vec2"}) {
      Arguments args = addr(s, {5, 19});
      args.tensor(tensor).dtype = other;
      args.tensor(tensor).fill = ordinary(other);
      if (other != s.dtype()) s.add(text("promotion/5x19/{}:{}", tensor, name(other)), args);
    }
  }
}

void invalid_addr(Sampler& s) {
  const Arguments args = addr(s, {3, 4});
  s.add("matrix_factor", args.with({{"vec1", s.tensor({3, 1})}}));
  s.add("scalar_factor", args.with({{"vec2", s.tensor({})}}));
  s.add("self_does_not_broadcast", args.with({{"self", s.tensor({4, 3})}}));
}

Arguments cross(const Sampler& s, const Shape& a, const Shape& b, int64_t dim) {
  return {{"self", s.tensor(a)}, {"other", s.tensor(b)}, {"dim", dim}};
}

void cross_samples(Sampler& s) {
  using Places = std::vector<std::pair<Shape, int64_t>>;
  const auto tag = [](const Shape& sizes, int64_t dim) { return text("{}/dim={}", label(sizes), dim); };
  for (const auto& [sizes, dim] :
       Places{{{3}, 0}, {{3, 3}, 0}, {{3, 3}, -1}, {{3, 3, 3}, -2}, {{3, 37}, 0}, {{5, 3, 2200}, 1}})
    s.add("size/" + tag(sizes, dim), cross(s, sizes, sizes, dim));
  s.add("default_dim/3x3", {{"self", s.tensor({3, 3})}, {"other", s.tensor({3, 3})}});
  s.add("empty/0x3", cross(s, {0, 3}, {1, 3}, 1));
  s.add("broadcast/4x1x3/by1x5x3", cross(s, {4, 1, 3}, {1, 5, 3}, 2));
  s.add("broadcast/3x7/by3x1", cross(s, {3, 7}, {3, 1}, 0));
  for (const auto& [sizes, dim] : Places{{{7, 3}, 1}, {{2, 3, 4, 5}, 1}})
    s.layouts(tag(sizes, dim), cross(s, sizes, sizes, dim));
  product_values(s, "19x3", cross(s, {19, 3}, {19, 3}, -1), {"self", "other"});
  s.mixes(8, {"self", "other"}, [&](Random& random) {
    Shape sizes = {random.between(1, 5), random.between(1, 5), random.between(1, 20)};
    const int64_t dim = random.between(-3, 2);
    sizes[(dim + 3) % 3] = 3;
    return cross(s, sizes, sizes, dim);
  });
}

void invalid_cross(Sampler& s) {
  mismatches({"self", "other"}, [](const Sampler& of) { return cross(of, {2, 3}, {2, 3}, -1); })(s);
  s.add("dim_broadcasts", cross(s, {2, 3}, {2, 1}, 1));
  s.add("dim_out_of_range", cross(s, {2, 3}, {2, 3}, 2));
}

void trace_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes) { return Arguments{{"self", s.tensor(sizes)}}; };
  for (const Shape& sizes : {Shape{0, 0}, {0, 3}, {3, 0}}) s.add("empty/" + label(sizes), call(sizes));
  for (const Shape& sizes : {Shape{1, 1}, {1, 5}, {5, 1}, {17, 17}, {33, 70}})
    s.add("size/" + label(sizes), call(sizes));
  for (const Shape& sizes : {Shape{5, 7}, {7, 5}}) s.layouts(label(sizes), call(sizes));
  s.values("13x13", call({13, 13}), {"self"});
  s.values("300x300", call({300, 300}), {"self"}, {Values::constant});
  s.mixes(6, {"self"}, [&](Random& random) { return call({random.between(1, 40), random.between(1, 40)}); });
}

void invalid_trace(Sampler& s) {
  for (const Shape& sizes : {Shape{}, {4}, {2, 2, 2}})
    s.add("rank/" + label(sizes), {{"self", s.tensor(sizes)}});
}

const bool registered = register_ops({
    by_vector({"aten::mv", "", "aten::mv.out"}, {"self", "vec"}, reference::mv),
    by_vector({"aten::addmv", "aten::addmv_", "aten::addmv.out"}, {"mat", "vec", "self"}, reference::addmv),
    inner_product({"aten::dot", "", "aten::dot.out"}, "tensor", reference::dot),
    inner_product({"aten::vdot", "", "aten::vdot.out"}, "other", reference::vdot),
    {
        .name = "aten::addr",
        .dtypes = all_types(),
        .samples = all_of({planned(addr_plan), ignored_self, promotions}),
        .invalid = invalid_addr,
        .reference = reference::addr,
        .layout = layout::like_operands({"self"}),
        .accuracy = {.rounds_intermediate =
                         "it stands for an outer product and then an addition, each in the input's type"},
        .in_place = "aten::addr_",
        .out = {"aten::addr.out"},
    },
    {
        .name = "aten::linalg_cross",
        .dtypes = dtypes,
        .samples = cross_samples,
        .invalid = invalid_cross,
        .reference = reference::linalg_cross,
        .layout = layout::contiguous,
        .accuracy = {.reduces = [](const Args&) { return 2; },
                     .rounds_intermediate =
                         "it stands for two products and then a subtraction, each in the input's type"},
        .out = {"aten::linalg_cross.out"},
    },
    {
        .name = "aten::trace",
        .dtypes = dtypes,
        .samples = trace_samples,
        .invalid = invalid_trace,
        .reference = reference::trace,
        .layout = layout::contiguous,
        .accuracy = {.reduces = [](const Args& args) { return std::ranges::min(args.tensor("self").sizes); }},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::matmul_vector_ops
