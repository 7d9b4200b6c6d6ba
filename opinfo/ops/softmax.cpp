// The softmax family. Its first record is annotated, as the example to copy.
#include "reference/softmax.h"

#include "opinfo/op_info.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::softmax_ops {
namespace {

/// Arguments are passed by their names in the op's schema.
Arguments call(const TensorSpec& input, int64_t dim) {
  return {{"self", input}, {"dim", dim}, {"half_to_float", false}};
}

void half_to_float(Sampler& s) {
  if (s.dtype() != DType::float16) return;
  // The CPU does not support half_to_float, so raising an error is also accepted.
  s.add("half_to_float/4x131", call(s.tensor({4, 131}), -1).with({{"half_to_float", true}}), Outcome::either);
}

Arguments composite_call(const TensorSpec& input, int64_t dim) { return {{"self", input}, {"dim", dim}}; }

void composite_samples(Sampler& s) {
  small_samples(all_of({rowwise(composite_call), masked_rows(composite_call)}))(s);
  for (const DType dtype : floating_types()) {
    const Arguments args = composite_call(s.tensor({4, 131}, fill::normal(0, 3)), -1);
    s.add(text("dtype/{}/4x131", name(dtype)), args.with({{"dtype", dtype_value(dtype)}}));
  }
  const TensorSpec counts = {.dtype = DType::int64, .sizes = {4, 19}, .fill = fill::integers(-3, 3)};
  s.add("dtype/from_int64/4x19", composite_call(counts, -1).with({{"dtype", dtype_value(s.dtype())}}));
}

const bool registered = register_ops({
    {
        // The dispatcher's name, with its overload if it has one.
        .name = "aten::_softmax",
        .dtypes = floating_types(),
        // Shared generators cover sizes, layouts and values. Any function that takes a Sampler can add
        // samples that are specific to the op.
        .samples = all_of({rowwise(call), masked_rows(call), half_to_float}),
        .invalid = dim_out_of_range(call),
        .reference = reference::softmax,
        .layout = layout::contiguous,
        // Rounding noise grows with the number of terms in each result.
        .accuracy = {.reduces = along("self", "dim")},
        // A record for the `out=` form is derived from this one, and tests `out` in every layout.
        .out = {"aten::_softmax.out"},
    },
    {
        .name = "aten::_log_softmax",
        .dtypes = floating_types(),
        .samples = all_of({rowwise(call), masked_rows(call), half_to_float}),
        .invalid = dim_out_of_range(call),
        .reference = reference::log_softmax,
        .layout = layout::contiguous,
        .accuracy = {.reduces = along("self", "dim")},
        .out = {"aten::_log_softmax.out"},
    },
    {
        .name = "aten::softmax.int",
        .dtypes = floating_types(),
        .samples = composite_samples,
        .invalid = dim_out_of_range(composite_call),
        .reference = reference::softmax_in_dtype,
        .layout = layout::contiguous,
        .accuracy = {.reduces = along("self", "dim")},
    },
    {
        .name = "aten::log_softmax.int",
        .dtypes = floating_types(),
        .samples = composite_samples,
        .invalid = dim_out_of_range(composite_call),
        .reference = reference::log_softmax_in_dtype,
        .layout = layout::contiguous,
        .accuracy = {.reduces = along("self", "dim")},
    },
    {
        .name = "aten::_safe_softmax",
        .dtypes = floating_types(),
        .samples = composite_samples,
        .invalid = dim_out_of_range(composite_call),
        .reference = reference::safe_softmax,
        .layout = layout::contiguous,
        .accuracy = {.reduces = along("self", "dim")},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::softmax_ops
