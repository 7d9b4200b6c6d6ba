// Grouped matrix products. Each sample's name has a part such as "ranks=2x3", by which --like can select the
// ranks of the two factors.
#include "reference/matmul_grouped.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "opinfo/like_name.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/products.h"

namespace crossref::inline opinfo::matmul_grouped_ops {
namespace {

struct Ranks {
  int left;
  int right;
};

struct Groups {
  Shape lengths;
  int64_t unused = 0;  ///< How far the split dimension goes on past the last group.
};

/// A matrix, or one for each group, whose lines start at multiples of 16 bytes, as ATen demands.
TensorSpec aligned(const Sampler& s, Shape sizes, bool is_column_major) {
  TensorSpec tensor = s.tensor(sizes);
  const std::size_t dense = sizes.size() - (is_column_major ? 2 : 1);
  sizes[dense] = std::max<int64_t>((sizes[dense] + 7) / 8, 1) * 8;
  Shape order = {static_cast<int64_t>(dense), std::ssize(sizes) - (is_column_major ? 1 : 2)};
  if (sizes.size() == 3) order.push_back(0);
  tensor.strides = strides_in_order(sizes, order);
  return tensor;
}

/// The groups replace the one of M, K and N that the ranks split.
Arguments call(const Sampler& s, Ranks ranks, const Groups& groups, Shape mkn, bool transposes = false) {
  Shape ends(groups.lengths.size());
  std::partial_sum(groups.lengths.begin(), groups.lengths.end(), ends.begin());
  const bool is_split = ranks.left == 2 || ranks.right == 2;
  if (is_split) mkn[ranks.left == 3 ? 2 : ranks.right == 3 ? 0 : 1] = ends.back() + groups.unused;
  const auto factor = [&](int rank, Shape sizes, bool is_column_major) {
    if (rank == 3) sizes.insert(sizes.begin(), std::ssize(ends));
    return aligned(s, std::move(sizes), is_column_major);
  };
  // A layer's weights are transposed, and so is the left factor of their gradient.
  const bool splits_sum = ranks.left == 2 && ranks.right == 2;
  Arguments args = {{"self", factor(ranks.left, {mkn[0], mkn[1]}, transposes && splits_sum)},
                    {"mat2", factor(ranks.right, {mkn[1], mkn[2]}, transposes && !splits_sum)}};
  if (is_split) {
    args.set("offs", TensorSpec{.dtype = DType::int32,
                                .sizes = {std::ssize(ends)},
                                .fill = fill::values({ends.begin(), ends.end()})});
  }
  return args;
}

void group_samples(Sampler& s, Ranks ranks) {
  const Shape mkn = {16, 24, 40};
  const std::vector<std::pair<std::string, Groups>> all = {
      {"one", {{24}}},
      {"even", {{16, 16, 16}}},
      {"uneven", {{8, 56, 24, 16}}},
      {"unaligned", {{3, 17, 1, 11}}},
      {"single", {{1, 1, 1, 1, 1, 1, 1, 1}}},
      {"across_tiles", {{129, 63, 65, 127}}},
      {"first_empty", {{0, 16, 24}}},
      {"middle_empty", {{8, 0, 0, 24}}},
      {"last_empty", {{24, 8, 0}}},
      {"all_in_one", {{0, 136, 0, 0}}},
      {"many",
       {{2, 0, 5, 1, 0, 0, 3, 9, 1, 0, 4, 2, 0, 7, 1, 1, 0, 2, 6, 0, 3, 1, 0, 0, 5, 2, 1, 0, 8, 1, 3, 0, 2}}},
      {"past_last_offset", {{16, 8, 24}, 16}},
      {"past_last_offset/unaligned", {{5, 0, 14}, 5}},
  };
  for (const auto& [name, groups] : all) {
    s.add("structure/" + name, call(s, ranks, groups, mkn));
    s.add(text("structure/{}/transposed", name), call(s, ranks, groups, mkn, /*transposes=*/true));
  }
  s.add("empty/groups", call(s, ranks, {{0, 0}}, mkn));
  // What lies past the last group is padding, which may hold anything.
  Arguments padded = call(s, ranks, {{16, 8}, 8}, mkn);
  padded.tensor(ranks.left == 2 ? "self" : "mat2").fill =
      fill::normal().patched({.start = -1, .value = double{NAN}});
  s.add("special_values/past_last_offset", padded);
}

void rank_samples(Sampler& s, Ranks ranks) {
  const Groups usual = {{8, 24, 16}};
  if (ranks.left == 2 || ranks.right == 2) group_samples(s, ranks);
  for (const Shape& mkn : {Shape{0, 8, 8}, {8, 0, 8}, {8, 8, 0}})
    s.add("empty/" + label(mkn), call(s, ranks, usual, mkn));
  for (const Shape& mkn : {Shape{1, 8, 8}, {5, 7, 3}, {33, 72, 16}, {64, 64, 64}, {136, 144, 136}})
    s.add("size/" + label(mkn), call(s, ranks, usual, mkn, /*transposes=*/mkn[0] % 2 == 0));
  // A narrow accumulator stops growing on terms of one sign, and an exact sum shows any lost term.
  const bool splits_sum = ranks.left == 2 && ranks.right == 2;
  const Arguments deep = call(s, ranks, {splits_sum ? Shape{2056, 1032} : Shape{8, 8}}, {8, 2056, 8});
  s.add("long_sum/2056", deep);
  s.values("2056", deep, {"self", "mat2"}, {Values::positive, Values::ties});
  const Arguments args = call(s, ranks, {{8, 16}}, {8, 16, 24});
  product_values(s, "8x16x24", args, {"self", "mat2"});
  s.add("argument/out_dtype", args.with({{"out_dtype", dtype_value(s.dtype())}}));
  // Offsets that share memory would describe other groups.
  s.restrict_layouts([](const std::string& name, const TensorSpec& tensor) {
    return name != "offs" || !is_expanded(tensor.sizes, tensor.actual_strides());
  });
  s.layouts("8x16x24", args);
  s.mixes(3, {"self", "mat2"}, [&](Random& random) {
    Groups groups{Shape(random.between(1, 6))};
    for (int64_t& length : groups.lengths) length = 8 * random.between(0, 5);
    return call(s, ranks, groups,
                {8 * random.between(1, 5), 8 * random.between(1, 10), 8 * random.between(1, 5)});
  });
}

void samples(Sampler& s) {
  for (const Ranks ranks : {Ranks{2, 3}, {3, 3}, {2, 2}, {3, 2}}) {
    add_variant(s, text("ranks={}x{}", ranks.left, ranks.right),
                [&](Sampler& own) { rank_samples(own, ranks); });
  }
}

void invalid(Sampler& s) {
  const Arguments args = call(s, {2, 3}, {{8, 16}}, {0, 16, 24});
  s.add("inner_sizes_differ", args.with({{"mat2", s.tensor({2, 8, 24})}}));
  s.add("groups_differ", args.with({{"mat2", s.tensor({3, 16, 24})}}));
  s.add("rank_too_low", args.with({{"self", s.tensor({16})}}));
  s.add("offs_missing", args.with({{"offs", none}}));
  s.add("offs_beside_two_batches", args.with({{"self", s.tensor({2, 8, 16})}}));
  Arguments changed = args;
  changed.tensor("offs").sizes = {2, 1};
  s.add("offs_is_no_vector", changed);
  changed = args;
  changed.tensor("mat2").dtype = s.dtype() == DType::float32 ? DType::bfloat16 : DType::float32;
  s.add("dtypes_differ", changed);
}

bool is_aligned(int64_t elements, const Array& tensor) {
  return elements * facts(tensor.dtype).bytes % 16 == 0;
}

/// Whether the rows or the columns of each matrix are dense, and start at multiples of 16 bytes.
bool has_aligned_lines(const Array& factor) {
  if (factor.strides.size() != factor.sizes.size()) return true;
  const int64_t rows = factor.rank() - 2;
  for (const auto& [dense, other] : {std::pair{rows, rows + 1}, {rows + 1, rows}}) {
    const int64_t step = factor.strides[other];
    if (factor.strides[dense] == 1 && step >= std::max<int64_t>(factor.sizes[dense], 1))
      return is_aligned(step, factor);
  }
  return false;
}

/// Why every kernel of ATen's refuses a valid call, or an empty string.
std::string outside_aten_limits(const Args& args) {
  const Array& a = args.tensor("self");
  const Array* offs = args.optional_tensor("offs");
  if (a.dtype == DType::float64 || reference::dtype_argument(args, "out_dtype", a.dtype) != a.dtype)
    return "it takes no float64, and gives the factors' dtype";
  if (offs != nullptr && (offs->dtype != DType::int32 || (!offs->strides.empty() && offs->strides[0] != 1)))
    return "offs must be a dense vector of int32";
  const bool fits = has_aligned_lines(a) && has_aligned_lines(args.tensor("mat2"));
  return fits ? "" : "each factor's rows or columns must be dense, and lie multiples of 16 bytes apart";
}

/// TMA needs each group of each factor, and of the result, to start at a multiple of 16 bytes.
std::string outside_tma_limits(const Args& args) {
  const Array& a = args.tensor("self");
  const Array& b = args.tensor("mat2");
  bool fits = outside_aten_limits(args).empty();
  for (const Array* factor : {&a, &b}) {
    fits = fits && is_aligned(factor->offset, a) &&
           (factor->rank() == 2 || factor->strides.empty() || is_aligned(factor->strides[0], a));
  }
  const auto is_dense = [](const Array& factor, int dim) {
    return factor.strides.empty() || factor.strides[dim] == 1;
  };
  const bool splits_dense_lines =
      a.rank() == 3 || (b.rank() == 3 ? is_dense(a, 0) : is_dense(a, 1) || is_dense(b, 0));
  for (const int64_t end : reference::group_ends(args))
    fits = fits && (!splits_dense_lines || is_aligned(end, a));
  return fits ? "" : "each group's rows or columns must be dense, and start at multiples of 16 bytes";
}

Outputs within_aten_limits(const Args& args) {
  Outputs results = reference::grouped_mm(args);
  results[0].may_raise = !outside_aten_limits(args).empty();
  return results;
}

int64_t longest_sum(const Args& args) {
  const Array& a = args.tensor("self");
  if (a.rank() == 3 || args.tensor("mat2").rank() == 3) return a.sizes.back();
  Shape lengths = reference::group_ends(args);
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

/// ATen pads each row to a multiple of 16 bytes, except on ROCm.
Layout padded_or_contiguous(const LayoutQuestion& question) {
  const int64_t step = 16 / facts(question.args.tensor("self").dtype).bytes;
  Shape padded = question.sizes;
  padded.back() = (padded.back() + step - 1) / step * step;
  return {{contiguous_strides(padded), contiguous_strides(question.sizes)}};
}

const bool registered = register_ops({{
    .name = "aten::_grouped_mm",
    .dtypes = {DType::float32, DType::float16, DType::bfloat16},
    .samples = samples,
    .invalid = invalid,
    .reference = within_aten_limits,
    .layout = padded_or_contiguous,
    .accuracy = {.reduces = longest_sum, .matrix_product = true},
    .on_gpu = {.refuses = outside_tma_limits},
}});

}  // namespace
}  // namespace crossref::inline opinfo::matmul_grouped_ops
