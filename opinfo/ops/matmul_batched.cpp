// Batches of matrix products with an added term. A sample's sizes are named BxMxKxN.
#include "opinfo/forms.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/products.h"
#include "reference/matmul.h"

namespace crossref::inline opinfo::matmul_batched_ops {
namespace {

const Factors factors = {"batch1", "batch2", "self"};

Arguments baddbmm(const Sampler& s, const Shape& sizes) {
  return {{"self", s.tensor({sizes[0], sizes[1], sizes[3]})},
          {"batch1", s.tensor({sizes[0], sizes[1], sizes[2]})},
          {"batch2", s.tensor({sizes[0], sizes[2], sizes[3]})}};
}

Arguments addbmm(const Sampler& s, const Shape& sizes) {
  return baddbmm(s, sizes).with({{"self", s.tensor({sizes[1], sizes[3]})}});
}

using BatchCall = Arguments (*)(const Sampler& s, const Shape& sizes);

/// ATen uses its own loops when M * K * N is below 400, and calls a BLAS library otherwise.
Generator batches(BatchCall call, int64_t long_batch) {
  return planned({
      .factors = factors,
      .call = call,
      .empty = {{0, 3, 4, 5}, {2, 0, 4, 5}, {2, 3, 0, 5}, {2, 3, 4, 0}},
      .sizes = varying({2, 6, 12, 10}, {1, 2, 3}, {1, 15, 16, 17, 65}, {{1, 9, 10, 11}, {3, 33, 32, 34}}),
      .long_sums = {{2, 4, 1025, 5}, {1, 1, 99, 4}, {long_batch, 4, 3, 5}},
      .layouts = {{2, 5, 3, 6}, {2, 17, 20, 18}},
      .values = {{2, 9, 14, 19}},
      .least = {1, 2, 1, 4},
      .most = {3, 30, 60, 30},
  });
}

Generator invalid_batches(BatchCall call) {
  const auto valid = [call](const Sampler& s) { return call(s, {2, 3, 4, 5}); };
  return all_of({mismatches(factors, valid), [valid](Sampler& s) {
                   s.add("batches_differ", valid(s).with({{"batch2", s.tensor({3, 4, 5})}}));
                 }});
}

int64_t terms_of_one(const Args& args) { return args.tensor("batch1").sizes[2] + 1; }

int64_t terms_of_all(const Args& args) { return args.tensor("batch1").sizes[0] * terms_of_one(args); }

const bool registered =
    register_ops(light_forms(), {
                                    {
                                        .name = "aten::baddbmm",
                                        .dtypes = with_complex(numeric_types()),
                                        .samples = batches(baddbmm, 33),
                                        .invalid = invalid_batches(baddbmm),
                                        .reference = reference::baddbmm,
                                        .layout = layout::contiguous,
                                        .accuracy = {.reduces = terms_of_one, .matrix_product = true},
                                        .in_place = "aten::baddbmm_",
                                        .out = {"aten::baddbmm.out"},
                                    },
                                    {
                                        .name = "aten::addbmm",
                                        .dtypes = with_complex(numeric_types()),
                                        .samples = batches(addbmm, 600),
                                        .invalid = invalid_batches(addbmm),
                                        .reference = reference::addbmm,
                                        .layout = layout::contiguous,
                                        .accuracy = {.reduces = terms_of_all, .matrix_product = true},
                                        .in_place = "aten::addbmm_",
                                        .out = {"aten::addbmm.out"},
                                    },
                                });

}  // namespace
}  // namespace crossref::inline opinfo::matmul_batched_ops
