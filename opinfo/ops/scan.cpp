// Running sums and products.
#include "reference/scan.h"
#include "opinfo/forms.h"
#include "opinfo/samples/reductions.h"
#include "opinfo/samples/thinning.h"
#include "reference/reductions.h"

namespace crossref::inline opinfo::scan_ops {
namespace {

using namespace reductions;

constexpr const char* order_of_blocks = "CUB's scan combines the results of blocks as they become ready";

const bool registered = register_ops(
    light_forms(),
    {
        {
            .name = "aten::cumsum",
            .dtypes = all_types(),
            .samples = all_of({rowwise(along_dim, sums), one_hot(along_dim), cancelling_rows(along_dim),
                               result_dtypes(along_dim, sum_dtypes())}),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::cumsum,
            .layout = layout::contiguous,
            .accuracy = {.reduces = along("self", "dim")},
            .in_place = "aten::cumsum_",
            .out = {"aten::cumsum.out"},
            .on_gpu = {.nondeterministic = order_of_blocks, .accumulates_in_half = true},
        },
        {
            .name = "aten::cumprod",
            .dtypes = all_types(),
            .samples = thinned(all_of({as_factors(rowwise(along_dim, sums)), hard_products(along_dim),
                                       product_dtypes(along_dim)}),
                               by_geometry(5)),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::cumprod,
            .layout = layout::contiguous,
            .accuracy = {.reduces = along("self", "dim")},
            .in_place = "aten::cumprod_",
            .out = {"aten::cumprod.out"},
            .on_gpu = {.nondeterministic = order_of_blocks, .accumulates_in_half = true},
        },
        {
            .name = "aten::logcumsumexp",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(all_of({rowwise(along_dim), masked_rows(along_dim), ramps(along_dim)}),
                               by_geometry(5)),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::logcumsumexp,
            .layout = layout::contiguous,
            .accuracy = {.reduces = along("self", "dim"),
                         .choice = {"a complex logarithm has many branches", reference::settle_branch}},
            .out = {"aten::logcumsumexp.out"},
            .on_gpu = {.nondeterministic = order_of_blocks, .accumulates_in_half = true},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::scan_ops
