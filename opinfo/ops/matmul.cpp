// Matrix products. A sample's sizes are named MxKxN, or BxMxKxN, for [M, K] times [K, N].
#include "reference/matmul.h"

#include <cmath>

#include "opinfo/op_info.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/products.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::matmul_ops {
namespace {

/// How one op of the family takes its factors.
struct Form {
  Factors factors;
  bool batched = false;
  bool right_by_rows = false;  ///< The right factor is given as [N, K].

  [[nodiscard]] Arguments call(const Sampler& s, const Shape& sizes) const {
    Shape left(sizes.begin(), sizes.end() - 1);
    Shape right = sizes;
    right.erase(right.end() - 3);
    if (right_by_rows) std::swap(right[0], right[1]);
    Arguments args;
    if (!factors.added.empty()) args.set(factors.added, s.tensor({sizes.back()}));
    args.set(factors.left, s.tensor(left));
    args.set(factors.right, s.tensor(right));
    return args;
  }

  [[nodiscard]] Shape in_batch(int64_t batch, Shape sizes) const {
    if (batched) sizes.insert(sizes.begin(), batch);
    return sizes;
  }
};

const Form mm = {.factors = {"self", "mat2"}};
const Form addmm = {.factors = {"mat1", "mat2", "self"}};
const Form bmm = {.factors = {"self", "mat2"}, .batched = true};
const Form matmul = {.factors = {"self", "other"}, .batched = true};
const Form linear = {.factors = {"input", "weight", "bias"}, .right_by_rows = true};

Arguments transposing(Arguments args, const std::string& name) {
  args.set(name, arranged(args.tensor(name), Arrangement::transposed).value_or(args.tensor(name)));
  return args;
}

void sizes(Sampler& s, const Form& form) {
  const auto add = [&](std::string_view kind, int64_t batch, const Shape& mkn) {
    const Shape all = form.in_batch(batch, mkn);
    s.add(text("{}/{}", kind, label(all)), form.call(s, all));
  };
  for (const Shape& mkn : {Shape{0, 3, 4}, {3, 4, 0}, {5, 0, 7}, {40, 0, 33}}) add("empty", 2, mkn);
  for (const int64_t size : {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257}) {
    add("size", 2, {size, 12, 20});
    add("size", 2, {6, size, 10});
    add("size", 2, {11, 24, size});
  }
  for (const Shape& mkn :
       {Shape{16, 16, 16}, {32, 32, 32}, {64, 64, 64}, {65, 33, 67}, {1, 40, 70}, {70, 40, 1}})
    add("size", 3, mkn);
  add("size", 1, {130, 70, 131});
  add("many_rows", 1, {65537, 2, 2});
  add("many_columns", 1, {2, 2, 65537});

  // A single output element must be exactly representable, because a kernel may round the product before it
  // adds to it.
  for (const Shape& mkn : {Shape{1, 1, 1}, {1, 37, 1}}) {
    const Shape all = form.in_batch(1, mkn);
    s.values(label(all), form.call(s, all), {form.factors.left, form.factors.right, form.factors.added},
             {Values::halves, Values::ties});
  }
}

void long_sums(Sampler& s, const Form& form) {
  const auto& [left, right, added] = form.factors;
  for (const int64_t k : {513, 1024, 4099}) {
    const Shape all = form.in_batch(2, {4, k, 5});
    Arguments args = form.call(s, all);
    s.add("long_sum/" + label(all), args);
    // A low-precision accumulator stops growing when all terms have the same sign.
    s.values(label(all), args, {left, right}, {Values::positive, Values::ties});
    // The last term outweighs the rest, so that a split sum that drops it fails in any dtype.
    args.tensor(left).fill =
        ordinary(s.dtype()).patched({.start = k - 1, .count = 8, .step = k, .value = 100.0});
    s.add("large_tail/" + label(all), args);
    if (!s.floating()) continue;
    args.tensor(left).fill = cancelling(args.tensor(left).sizes);
    args.tensor(right).fill = fill::integers(7, 9, 0.125);
    s.add("cancelling/" + label(all), args);
  }
  // The gradients sum over M and N, so make those long too.
  for (const Shape& mkn : {Shape{4099, 4, 4}, {4, 4, 4099}}) {
    const Shape all = form.in_batch(1, mkn);
    s.values(label(all), form.call(s, all), {left, right}, {Values::positive});
  }
}

void layouts_and_values(Sampler& s, const Form& form) {
  const auto& [left, right, added] = form.factors;
  // Libraries have separate kernels for small, large, square, row and column products.
  for (const Shape& mkn : {Shape{5, 7, 6}, {33, 40, 24}, {16, 16, 16}, {1, 19, 17}, {18, 19, 1}}) {
    const Shape all = form.in_batch(mkn[0] == 1 ? 1 : 3, mkn);
    s.layouts(label(all), form.call(s, all));
  }
  for (const Shape& mkn : {Shape{5, 3, 6}, {19, 37, 21}}) {
    const Shape all = form.in_batch(2, mkn);
    product_values(s, label(all), form.call(s, all), form.factors);
  }
  // A linear layer's weight is transposed, and decoding multiplies one row by it.
  for (const Shape& mkn : {Shape{1, 1100, 17}, {9, 1100, 17}}) {
    const Shape all = form.in_batch(1, mkn);
    s.values(text("{}/{}:transposed", label(all), right), transposing(form.call(s, all), right),
             {left, right}, {Values::positive, Values::large_tail, Values::nan_tail});
  }
  const Shape column = form.in_batch(1, {17, 1100, 1});
  const Arguments by_column = form.call(s, column);
  s.values(label(column), by_column, {left, right}, {Values::positive});
  s.values(text("{}/{}:transposed", label(column), left), transposing(by_column, left), {left, right},
           {Values::positive});

  const Shape square = form.in_batch(2, {12, 12, 12});
  Arguments gram = transposing(form.call(s, square), right);
  gram.tensor(right).view_of = left;
  s.add("shared_storage/" + label(square), gram);
}

Generator products(const Form& form) {
  return [&form](Sampler& s) {
    sizes(s, form);
    long_sums(s, form);
    layouts_and_values(s, form);
    s.mixes(12, {form.factors.left, form.factors.right}, [&](Random& random) {
      const Shape mkn = {random.between(2, 40), random.between(1, 90), random.between(4, 40)};
      return form.call(s, form.in_batch(random.between(1, 4), mkn));
    });
    if (form.batched) {
      s.past_2_31(form.call(s, {7, 61, 33, 2}), {form.factors.left, form.factors.right});
    } else {
      s.past_2_31(form.call(s, {61, 1031, 2}), {form.factors.left});
    }
  };
}

void batches(Sampler& s) {
  s.add("empty/0x3x4x5", bmm.call(s, {0, 3, 4, 5}));
  for (const int64_t batch : {1, 7, 33})
    s.add(text("batch/{}x9x10x11", batch), bmm.call(s, {batch, 9, 10, 11}));
  s.add("many_batches/65537x1x2x1", bmm.call(s, {65537, 1, 2, 1}));
}

/// An addmm call whose `self` has the result's sizes, as the in-place form needs.
Arguments full_addmm(const Sampler& s, const Shape& mkn) {
  return addmm.call(s, mkn).with({{"self", s.tensor({mkn[0], mkn[2]})}});
}

const ProductPlan accumulating = {.factors = addmm.factors,
                                  .call = full_addmm,
                                  .empty = {{0, 2, 5}, {6, 0, 4}},
                                  .long_sums = {{6, 600, 3}},
                                  .layouts = {{17, 19, 18}},
                                  .values = {{7, 10, 18}},
                                  .least = {2, 1, 4},
                                  .most = {40, 90, 40}};

void added_terms(Sampler& s) {
  for (const Shape& mkn : {Shape{6, 5, 6}, {33, 40, 24}}) {
    const Arguments args = full_addmm(s, mkn);
    added_term(s, label(mkn), args);
    for (const Arrangement arrangement : all_arrangements()) {
      if (const auto self = arranged(args.tensor("self"), arrangement))
        s.add(text("layout/{}/matrix/self:{}", label(mkn), name(arrangement)), args.with({{"self", *self}}));
    }
  }
  // The product alone overflows float16, and alpha brings it back into range.
  if (s.floating()) {
    const Fill large = fill::uniform(40, 80);
    s.add("scalars/5x64x7/small_alpha", addmm.call(s, {5, 64, 7})
                                            .with({{"mat1", s.tensor({5, 64}, large)},
                                                   {"mat2", s.tensor({64, 7}, large)},
                                                   {"alpha", 1.0 / 64}}));
  }
  // Without any terms, beta still applies.
  const Arguments empty = addmm.call(s, {5, 0, 7});
  s.add("empty/5x0x7/beta=2", empty.with({{"beta", 2}}));
  if (s.floating())
    s.add("empty/5x0x7/beta=0",
          empty.with({{"self", s.tensor({7}, fill::constant(double{NAN}))}, {"beta", 0}}));
}

/// ATen picks dot, mv, mm or bmm by the ranks, and folds a batch into rows where the strides let it.
void ranks(Sampler& s) {
  using Pairs = std::vector<std::pair<Shape, Shape>>;
  const auto call = [&](const Shape& a, const Shape& b) {
    return Arguments{{"self", s.tensor(a)}, {"other", s.tensor(b)}};
  };
  const auto tag = [](const Shape& a, const Shape& b) { return text("{}/by{}", label(a), label(b)); };
  for (const auto& [a, b] : Pairs{{{37}, {37}},
                                  {{9}, {9, 17}},
                                  {{17, 9}, {9}},
                                  {{5, 9}, {9, 7}},
                                  {{9}, {3, 9, 7}},
                                  {{3, 7, 9}, {9}}})
    s.add("rank/" + tag(a, b), call(a, b));
  for (const auto& [a, b] : Pairs{{{1, 5, 9}, {3, 9, 7}},
                                  {{3, 5, 9}, {1, 9, 7}},
                                  {{2, 1, 5, 9}, {3, 9, 7}},
                                  {{3, 5, 9}, {2, 1, 1, 9, 7}}})
    s.add("broadcast/" + tag(a, b), call(a, b));
  for (const auto& [a, b] :
       Pairs{{{0}, {0}}, {{0, 5, 9}, {9, 7}}, {{2, 5, 0}, {0, 7}}, {{1, 5, 9}, {0, 9, 7}}})
    s.add("empty/" + tag(a, b), call(a, b));
  for (const auto& [a, b] : Pairs{{{3, 5, 18}, {18, 7}}, {{5, 18}, {3, 18, 7}}, {{2, 3, 5, 8}, {2, 3, 8, 6}}})
    s.layouts(tag(a, b), call(a, b));
}

/// A layer's input has any rank, and its bias is optional.
void layers(Sampler& s) {
  const auto call = [&](const Shape& input) {
    return linear.call(s, {1, input.back(), 17}).with({{"input", s.tensor(input)}});
  };
  for (const Shape& input : {Shape{19}, {5, 19}, {2, 5, 19}, {2, 3, 2, 19}}) {
    s.add("rank/" + label(input), call(input));
    s.add("no_bias/" + label(input), omitting(call(input), {"bias"}));
    s.add("broadcast/" + label(input), call(input).with({{"bias", s.tensor({1})}}));
  }
  s.add("empty/tokens/2x0x19", call({2, 0, 19}));
  s.add("vector_weight/5x19", {{"input", s.tensor({5, 19})}, {"weight", s.tensor({19})}});
  s.layouts("tokens/2x5x19", call({2, 5, 19}));
  s.layouts("tokens/2x5x19/no_bias", omitting(call({2, 5, 19}), {"bias"}));
  if (!s.floating()) return;
  const Arguments opposed = {{"input", s.tensor({2, 5, 64}, fill::uniform(0.9, 1.1))},
                             {"weight", s.tensor({17, 64}, fill::uniform(0.9, 1.1))},
                             {"bias", s.tensor({17}, fill::constant(-62.0))}};
  s.add("cancelling/bias/2x5x64", opposed);
  s.add("cancelling/bias/2x5x64/input:transposed", transposing(opposed, "input"));
}

void invalid_matmul(Sampler& s) {
  const Arguments args = matmul.call(s, {2, 3, 4, 5});
  s.add("inner_sizes_differ", args.with({{"other", s.tensor({2, 6, 5})}}));
  s.add("batches_differ", args.with({{"other", s.tensor({3, 4, 5})}}));
  s.add("scalar", args.with({{"other", s.tensor({})}}));
}

void invalid_linear(Sampler& s) {
  const Arguments args = linear.call(s, {3, 4, 5});
  s.add("inner_sizes_differ", args.with({{"weight", s.tensor({4, 5})}}));
  s.add("weight_rank_too_high", args.with({{"weight", s.tensor({2, 5, 4})}}));
  s.add("bias_too_short", args.with({{"bias", s.tensor({4})}}));
  s.add("scalar", args.with({{"input", s.tensor({})}}));
}

Generator mismatched(const Form& form) {
  return [&form](Sampler& s) {
    const auto& [left, right, added] = form.factors;
    const Arguments args = form.call(s, form.in_batch(2, {3, 4, 5}));
    s.add("inner_sizes_differ", args.with({{right, s.tensor(form.in_batch(2, {6, 5}))}}));
    s.add("rank_too_low", args.with({{left, s.tensor(form.in_batch(2, {4}))}}));
    TensorSpec other = args.tensor(right);
    other.dtype = s.dtype() == DType::float64 ? DType::float32 : DType::float64;
    s.add("dtypes_differ", args.with({{right, other}}));
    if (form.batched) s.add("batches_differ", args.with({{right, s.tensor({3, 4, 5})}}));
    if (!added.empty()) s.add("self_does_not_broadcast", args.with({{added, s.tensor({3})}}));
  };
}

Accuracy inner_size_of(const Form& form) {
  return {.reduces =
              [&form](const Args& args) {
                return args.tensor(form.factors.left).sizes.back() + (form.factors.added.empty() ? 0 : 1);
              },
          .matrix_product = true};
}

Accuracy linear_accuracy() {
  Accuracy accuracy = inner_size_of(linear);
  accuracy.rounds_intermediate =
      "an input whose batch cannot be viewed as rows takes a product and then an addition";
  return accuracy;
}

const bool registered = register_ops({
    {
        .name = "aten::mm",
        .dtypes = with_complex(numeric_types()),
        .samples = products(mm),
        .invalid = mismatched(mm),
        .reference = reference::mm,
        .layout = layout::contiguous,
        .accuracy = inner_size_of(mm),
        .out = {"aten::mm.out"},
    },
    {
        .name = "aten::addmm",
        .dtypes = with_complex(numeric_types()),
        .samples = all_of({products(addmm), added_terms, planned(accumulating)}),
        .invalid = mismatched(addmm),
        .reference = reference::addmm,
        .layout = layout::contiguous,
        .accuracy = inner_size_of(addmm),
        .in_place = "aten::addmm_",
        .out = {"aten::addmm.out"},
    },
    {
        .name = "aten::bmm",
        .dtypes = with_complex(numeric_types()),
        .samples = all_of({products(bmm), batches}),
        .invalid = mismatched(bmm),
        .reference = reference::bmm,
        .layout = layout::contiguous,
        .accuracy = inner_size_of(bmm),
        .out = {"aten::bmm.out"},
    },
    {
        .name = "aten::matmul",
        .dtypes = with_complex(numeric_types()),
        .samples = all_of({small_samples(products(matmul)), ranks}),
        .invalid = invalid_matmul,
        .reference = reference::matmul,
        .layout = layout::contiguous,
        .accuracy = inner_size_of(matmul),
    },
    {
        .name = "aten::linear",
        .dtypes = with_complex(numeric_types()),
        .samples = all_of({small_samples(products(linear)), layers}),
        .invalid = invalid_linear,
        .reference = reference::linear,
        .layout = layout::contiguous,
        .accuracy = linear_accuracy(),
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::matmul_ops
