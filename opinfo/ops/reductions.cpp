// Sums, products, variances and norms over some dimensions.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "opinfo/forms.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/reductions.h"
#include "opinfo/samples/thinning.h"
#include "reference/reductions.h"

namespace crossref::inline opinfo::reductions_ops {
namespace {

using enum Values;
using namespace reductions;

Generator integer_mean(const RowCall& call) {
  return [=](Sampler& s) { s.add("integer_result", call(s.tensor({3, 4}), -1).with({{"dtype", "int64"}})); };
}

void corrections(Sampler& s) {
  const std::vector<std::pair<std::string, Value>> spellings = {{"none", none}, {"0", 0}, {"1", 1},
                                                                {"1.0", 1.0},   {"2", 2}, {"0.5", 0.5},
                                                                {"-1", -1},     {"5", 5}, {"7", 7}};
  for (const auto& [tag, correction] : spellings) {
    const Arguments call = over_dims(s.tensor({4, 5}), -1).with({{"correction", correction}});
    s.add("correction/" + tag + "/4x5", call);
    s.add("correction/" + tag + "/all/5", call.with({{"self", s.tensor({5})}, {"dim", none}}));
  }
  s.add("correction/0/3x1", over_dims(s.tensor({3, 1}), -1).with({{"correction", 0}}));
  s.values("4x131/correction=0", over_dims(s.tensor({4, 131}), -1).with({{"correction", 0}}), {"self"},
           {positive, large_mean, nan_tail});
}

/// The older overloads take `unbiased`, and call the same kernel.
bool as_unbiased(Sample& sample) {
  if (sample.name.starts_with("correction/") && !sample.name.starts_with("correction/0/")) return false;
  sample.args = omitting(sample.args, {"correction"}).with({{"unbiased", !sample.args.has("correction")}});
  return true;
}

/// An empty `dim` list may not mean all dimensions for this op, so list them explicitly.
bool naming_dims(Sample& sample) {
  if (!sample.args.integers("dim").empty()) return true;
  Shape dims(sample.args.tensor("self").sizes.size());
  std::iota(dims.begin(), dims.end(), 0);
  if (sample.name.starts_with("dims/empty_list")) {
    sample.outcome = Outcome::either;
  } else {
    sample.args.set("dim", dims);
  }
  return true;
}

/// The sum of the exponentials overflows float16, although its logarithm is small.
void level_row(Sampler& s) {
  if (!is_half(s.dtype())) return;
  s.add("past_float16/1x70001", over_dims(s.tensor({1, 70001}, fill::uniform(0, 0.01)), -1));
}

void many_nans(Sampler& s) {
  if (!s.floating()) return;
  for (const auto& [sizes, dim] : {std::pair{Shape{4, 131}, -1}, {{131, 67}, 0}, {{2, 5000}, -1}}) {
    s.add("special_values/many_nans/" + label(sizes),
          over_dims(s.tensor(sizes, fill::choice({NAN, -NAN, 1.0, 2.0, -0.5})), dim));
  }
  s.add("special_values/only_nans/3x67", over_dims(s.tensor({3, 67}, fill::constant(NAN)), -1));
}

/// Kernels have a loop for each of the common orders.
void norm_orders(Sampler& s) {
  for (const double ord : {0.0, 1.0, 3.0, 0.5, -1.0, -2.5, HUGE_VAL, -HUGE_VAL}) {
    const auto call = [&](const Shape& sizes, int64_t dim) {
      return over_dims(s.tensor(sizes), dim).with({{"ord", ord}});
    };
    const std::string tag = text("ord={}", ord);
    s.add("ord/scalar/" + tag, call({}, 0));
    s.add("ord/5x1/" + tag, call({5, 1}, -1));
    s.add("ord/33x19/dim=0/" + tag, call({33, 19}, 0));
    s.add("ord/all/3x67/" + tag, call({3, 67}, 0).with({{"dim", none}}));
    if (ord >= 0 && std::isfinite(ord)) s.add("empty/3x0/" + tag, call({3, 0}, -1));
    s.values("4x67/" + tag, call({4, 67}, -1), {"self"},
             {negative, ties, wide, nan_body, nan_tail, inf_body});
    s.values("2x5000/" + tag, call({2, 5000}, -1), {"self"}, {positive});
  }
  s.add("ord/integer/4x67", over_dims(s.tensor({4, 67}), -1).with({{"ord", 1}}));
  for (const DType dtype : with_complex(floating_types())) {
    if (is_complex(dtype) != s.complex() || promote(s.dtype(), dtype) != dtype) continue;
    for (const int64_t width : {1, 67}) {
      s.add(text("dtype/{}/3x{}", name(dtype), width),
            over_dims(s.tensor({3, width}), -1).with({{"dtype", dtype_value(dtype)}}));
    }
  }
}

void invalid_norms(Sampler& s) {
  invalid_list(s);
  const Arguments empty = over_dims(s.tensor({3, 0}), -1);
  s.add("empty_row/ord=inf", empty.with({{"ord", HUGE_VAL}}));
  s.add("empty_row/ord=-1", empty.with({{"ord", -1}}));
  s.add("integer_result", over_dims(s.tensor({3, 4}), -1).with({{"dtype", "int64"}}));
}

const Accuracy summed = {.reduces = reference::reduced_count};
const Implied usual_correction = {"correction", [](const Arguments&) { return 1; }};

const bool registered = register_ops(
    light_forms(),
    {
        {
            .name = "aten::sum.dim_IntList",
            .dtypes = all_types(),
            .samples = all_of(
                {over_list(none, sums), cancelling_rows(over_dims), result_dtypes(over_dims, sum_dtypes())}),
            .invalid = invalid_list,
            .reference = reference::sum,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::sum.IntList_out"},
        },
        {
            .name = "aten::sum",
            .dtypes = all_types(),
            .samples = thinned(
                all_of({to_scalar(sums), cancelling_rows(of_all), result_dtypes(of_all, sum_dtypes())}),
                by_geometry(3)),
            .reference = reference::sum,
            .layout = layout::contiguous,
            .accuracy = summed,
        },
        {
            .name = "aten::nansum",
            .dtypes = real_types(),
            .samples = thinned(all_of({over_list(none, sums), cancelling_rows(over_dims), many_nans,
                                       result_dtypes(over_dims, floating_types())}),
                               by_geometry(5)),
            .invalid = invalid_list,
            .reference = reference::nansum,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::nansum.out"},
        },
        {
            .name = "aten::mean.dim",
            .dtypes = with_complex(floating_types()),
            .samples = all_of({over_list(none, sums), cancelling_rows(over_dims),
                               result_dtypes(over_dims, with_complex(floating_types()))}),
            .invalid = all_of({invalid_list, integer_mean(over_dims)}),
            .reference = reference::mean,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::mean.out"},
        },
        {
            .name = "aten::mean",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(all_of({to_scalar(sums), cancelling_rows(of_all),
                                       result_dtypes(of_all, with_complex(floating_types()))}),
                               by_geometry(3)),
            .invalid = integer_mean(of_all),
            .reference = reference::mean,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::mean.dtype_out"},
        },
        {
            .name = "aten::prod.dim_int",
            .dtypes = all_types(),
            .samples = thinned(all_of({as_factors(along_one(along_dim, sums)), hard_products(along_dim),
                                       product_dtypes(along_dim)}),
                               by_geometry(3)),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::prod,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::prod.int_out"},
        },
        {
            .name = "aten::prod",
            .dtypes = all_types(),
            .samples =
                thinned(all_of({as_factors(to_scalar(sums)), hard_products(of_all), product_dtypes(of_all)}),
                        by_geometry(3)),
            .reference = reference::prod,
            .layout = layout::contiguous,
            .accuracy = summed,
        },
        {
            .name = "aten::var.correction",
            .dtypes = with_complex(floating_types()),
            .samples = all_of({over_list(none, sums), corrections}),
            .invalid = invalid_list,
            .reference = reference::var,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::var.correction_out"},
            .spelt_out = {usual_correction},
        },
        {
            .name = "aten::var.dim",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(small_samples(all_of({over_list(none, sums), corrections}), as_unbiased),
                               by_geometry(5)),
            .invalid = invalid_list,
            .reference = reference::var,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::var.out"},
        },
        {
            .name = "aten::std.correction",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(all_of({over_list(none, sums), corrections}), by_geometry(3)),
            .invalid = invalid_list,
            .reference = reference::standard_deviation,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::std.correction_out"},
            .spelt_out = {usual_correction},
        },
        {
            .name = "aten::var_mean.correction",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(all_of({over_list(none, sums), corrections}), by_geometry(3)),
            .invalid = invalid_list,
            .reference = reference::var_mean,
            .layout = layout::contiguous,
            .accuracy = summed,
            .spelt_out = {usual_correction},
        },
        {
            .name = "aten::logsumexp",
            .dtypes = all_types(),
            .samples = thinned(
                all_of({adapted(over_list(Shape{}, {}), naming_dims), masked_rows(over_dims), level_row}),
                by_geometry(5)),
            .invalid = invalid_list,
            .reference = reference::logsumexp,
            .layout = layout::contiguous,
            .accuracy = {.reduces = reference::reduced_count,
                         .rounds_intermediate =
                             "the sum of the exponentials may be stored before its logarithm is taken",
                         .choice = {"a complex logarithm has many branches", reference::settle_branch}},
            .out = {"aten::logsumexp.out"},
        },
        {
            .name = "aten::linalg_vector_norm",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(all_of({over_list(none, sums), norm_orders}), by_geometry(3)),
            .invalid = invalid_norms,
            .reference = reference::vector_norm,
            .layout = layout::contiguous,
            .accuracy = summed,
            .out = {"aten::linalg_vector_norm.out"},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::reductions_ops
