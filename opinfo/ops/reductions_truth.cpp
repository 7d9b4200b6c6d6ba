// The reductions any and all. In this file, `sought` is the truth value that decides a result: true for any,
// and false for all.
#include <algorithm>
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/reductions.h"
#include "opinfo/samples/thinning.h"
#include "reference/reductions.h"

namespace crossref::inline opinfo::reductions_truth_ops {
namespace {

using namespace reductions;

/// Sets every `step`th element from `start` to a value whose truth is `sought`.
Fill marked(const Fill& fill, DType dtype, bool sought, int64_t start, int64_t step) {
  const int64_t parts = is_complex(dtype) ? 2 : 1;
  Patch patch = {
      .start = start * parts, .count = INT32_MAX, .step = step * parts, .value = int64_t{sought ? 2 : 0}};
  const Fill first = fill.patched(patch);
  patch.start += parts - 1;
  return parts == 1 ? first : first.patched(patch);
}

/// Values that do not decide the result: zeros if `sought` is true, and otherwise nonzero numbers.
Fill undecided(DType dtype, bool sought) {
  if (sought) return fill::constant(int64_t{0});
  return is_whole(dtype) ? fill::integers(1, 9) : fill::choice({-2.0, -0.25, 0.5, 1.0});
}

/// Ordinary values would give every row the same answer, so this puts a deciding element in about half of the
/// rows.
Generator sparse(Generator base, bool sought) {
  return adapted(std::move(base), [=](Sample& sample) {
    TensorSpec& self = sample.args.tensor("self");
    const int64_t length = row_length(sample.args);
    if (!is_ordinary(self) || length == 0) return true;
    const std::vector<Patch> patches = self.fill.patches;
    self.fill = undecided(self.dtype, sought);
    if (sample.name.starts_with("special_values/")) {
      self.fill.patches = patches;
    } else {
      const int64_t start =
          patches.empty() ? Random(0, sample.name).between(0, length + length / 2) : length - 1;
      self.fill = marked(self.fill, self.dtype, sought, start, 2 * length + 1);
    }
    return true;
  });
}

/// Elements whose truth a kernel would lose by casting them to a narrower type or by summing them.
Generator easily_lost_truths(const RowCall& call, bool sought) {
  return [=](Sampler& s) {
    const auto add = [&](std::string_view kind, const Number& value, int64_t start, int64_t count) {
      const Fill fill =
          undecided(s.dtype(), sought).patched({.start = start, .count = count, .value = value});
      s.add(text("{}/2x300", kind), call(s.tensor({2, 300}, fill), -1));
    };
    const DTypeFacts& type = facts(s.dtype());
    add("count_wraps", int64_t{sought ? 1 : 0}, 0, 256);
    if (is_whole(s.dtype())) {
      add("high_bit", type.lowest < 0 ? type.lowest : type.highest / 2 + 1, 37, 1);
    } else {
      // For a complex type, this is an imaginary part.
      add("smallest_normal", std::ldexp(1, type.min_exponent), 37, 1);
      add("negative_zero", -0.0, 36, 2);
    }
    s.add("one_decides/70x70",
          call(s.tensor({70, 70}, marked(undecided(s.dtype(), sought), s.dtype(), sought, 0, 71)), -1));
  };
}

Generator truths(Generator base, const RowCall& call, bool sought, uint64_t one_in) {
  return thinned(all_of({sparse(std::move(base), sought), easily_lost_truths(call, sought)}),
                 by_geometry(one_in));
}

const Accuracy decided = {.reduces = reference::reduced_count};

const bool registered = register_ops(
    light_forms(),
    {
        {
            .name = "aten::any",
            .dtypes = all_types(),
            .samples = truths(to_scalar(sums), of_all, true, 3),
            .reference = reference::any_true,
            .layout = layout::contiguous,
            .accuracy = decided,
            .out = {"aten::any.all_out"},
        },
        {
            .name = "aten::any.dim",
            .dtypes = all_types(),
            .samples = truths(along_one(along_dim, sums), along_dim, true, 5),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::any_true,
            .layout = layout::contiguous,
            .accuracy = decided,
            .out = {"aten::any.out"},
        },
        {
            .name = "aten::any.dims",
            .dtypes = all_types(),
            .samples = truths(all_of({whole_tensor({{"dim", none}}), several_dims}), over_dims, true, 3),
            .invalid = invalid_list,
            .reference = reference::any_true,
            .layout = layout::contiguous,
            .accuracy = decided,
            .out = {"aten::any.dims_out"},
        },
        {
            .name = "aten::all",
            .dtypes = all_types(),
            .samples = truths(to_scalar(sums), of_all, false, 3),
            .reference = reference::all_true,
            .layout = layout::contiguous,
            .accuracy = decided,
            .out = {"aten::all.all_out"},
        },
        {
            .name = "aten::all.dim",
            .dtypes = all_types(),
            .samples = truths(along_one(along_dim, sums), along_dim, false, 5),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::all_true,
            .layout = layout::contiguous,
            .accuracy = decided,
            .out = {"aten::all.out"},
        },
        {
            .name = "aten::all.dims",
            .dtypes = all_types(),
            .samples = truths(all_of({whole_tensor({{"dim", none}}), several_dims}), over_dims, false, 3),
            .invalid = invalid_list,
            .reference = reference::all_true,
            .layout = layout::contiguous,
            .accuracy = decided,
            .out = {"aten::all.dims_out"},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::reductions_truth_ops
