// The softmax family. Its first record is annotated, as the example to copy.
#include "reference/softmax.h"

#include "opinfo/op_info.h"
#include "opinfo/rowwise.h"

namespace crossref {
namespace {

/// Arguments go by their names in the op's schema.
Arguments call(const TensorSpec& input, int64_t dim) {
  return {{"self", input}, {"dim", dim}, {"half_to_float", false}};
}

void half_to_float(Sampler& s) {
  if (s.dtype() != DType::float16) return;
  // The CPU refuses this, so an error is right too.
  s.add("half_to_float/4x131", call(s.tensor({4, 131}), -1).with({{"half_to_float", true}}), Outcome::either);
}

const bool registered = register_ops({
    {
        // The dispatcher's name, with its overload if it has one.
        .name = "aten::_softmax",
        .dtypes = floating_types(),
        // Shared generators cover sizes, layouts and values. A plain function of a Sampler adds the op's own.
        .samples = all_of({rowwise(call), masked_rows(call), half_to_float}),
        .invalid = dim_out_of_range(call),
        .reference = reference::softmax,
        .layout = layout::contiguous,
        // Rounding noise grows with the number of terms in each result.
        .accuracy = {.reduces = along("self", "dim")},
        // This form gets a record of its own, with `out` in every layout.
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
    },
});

}  // namespace
}  // namespace crossref
