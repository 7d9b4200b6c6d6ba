#include "opinfo/spec/structures.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <unordered_map>

namespace crossref::inline opinfo {
namespace {

using StructureKind = Structure::Kind;

/// Draws `count` distinct integers below `bound` by a partial Fisher-Yates shuffle, which stores only the
/// positions that it has swapped.
Shape distinct(int64_t count, int64_t bound, Random& random) {
  Shape drawn(count);
  std::iota(drawn.begin(), drawn.end(), 0);
  std::unordered_map<int64_t, int64_t> moved(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = random.between(i, bound - 1);
    std::swap(drawn[i], place < count ? drawn[place] : moved.try_emplace(place, place).first->second);
  }
  return drawn;
}

/// How many indices in a row must differ.
int64_t distinct_together(const Structure& structure, const Shape& shape) {
  return structure.unique ? numel(shape) : structure.unique_in_rows && !shape.empty() ? shape.back() : 1;
}

Shape draw_indices(const Structure& structure, const Shape& shape, int64_t bound, const std::string& pattern,
                   Random& random) {
  const int64_t count = numel(shape);
  const int64_t together = distinct_together(structure, shape);
  Shape indices;
  while (std::ssize(indices) < count) {
    if (together == 1) {
      indices.push_back(random.between(0, bound - 1));
    } else {
      std::ranges::copy(distinct(together, bound, random), std::back_inserter(indices));
    }
  }
  // A few random indices into a vocabulary would often all fit a type that is too narrow.
  if (count > 0 && bound > 128 && std::ranges::count(indices, bound - 1) == 0) indices[0] = bound - 1;
  for (int64_t i = 0; i < count; ++i) {
    if (pattern == "ascending") indices[i] = i % bound;
    if (pattern == "descending") indices[i] = bound - 1 - i % bound;
    if (pattern == "ends") indices[i] = (i % 2 == 0 ? bound - 1 - i / 2 % bound : i / 2 % bound);
    if (pattern == "repeated") indices[i] = bound / 2;
    const bool is_padding = pattern == "all_padding" || (pattern == "padding" && i % 3 != 1);
    if (is_padding) indices[i] = *structure.padding;
  }
  if (structure.sorted) std::ranges::sort(indices);
  return indices;
}

Shape draw_lengths(int64_t count, int64_t shortest, int64_t longest, const std::string& pattern,
                   Random& random) {
  Shape lengths;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_long = pattern == "even" || (pattern == "first_long" && i == 0) ||
                         (pattern == "last_long" && i == count - 1);
    lengths.push_back(is_long ? longest : pattern.empty() ? random.between(shortest, longest) : shortest);
  }
  return lengths;
}

int64_t count_parts(const Structure& structure, int64_t elements) {
  return structure.kind == StructureKind::cumulative_lengths ? elements - 1 : elements;
}

/// `count` lengths that add up to `total`.
Shape draw_parts(int64_t count, int64_t shortest, int64_t total, const std::string& pattern, Random& random) {
  const int64_t spare = total - count * shortest;
  Shape cuts;
  for (int64_t i = 1; i <= count; ++i) {
    cuts.push_back(i == count || pattern == "first_long" ? spare
                   : pattern == "last_long"              ? 0
                   : pattern == "even"                   ? spare * i / count
                                                         : random.between(0, spare));
  }
  std::ranges::sort(cuts);
  std::adjacent_difference(cuts.begin(), cuts.end(), cuts.begin());
  for (int64_t& length : cuts) length += shortest;
  return cuts;
}

}  // namespace

bool holds_lengths(const Structure& structure) { return structure.kind >= StructureKind::lengths; }

std::vector<const SpecArgument*> structured_arguments(const Spec& spec) {
  std::vector<const SpecArgument*> args;
  for (const SpecArgument& arg : spec.args) {
    if (arg.tensor && arg.tensor->structure) args.push_back(&arg);
  }
  std::ranges::stable_partition(
      args, [](const SpecArgument* arg) { return holds_lengths(*arg->tensor->structure); });
  return args;
}

bool structure_fits(const Spec& spec, const SpecTensor& tensor, Sizes& sizes) {
  const Structure& structure = *tensor.structure;
  const std::optional<Shape> shape = shape_at(tensor, sizes);
  const int64_t bound = whole_at(structure.bound, sizes).value_or(-1);
  if (!shape || bound < 0 || bound > largest_size ||
      bound - (holds_lengths(structure) ? 0 : 1) > facts(*tensor.dtype).highest)
    return false;
  const int64_t count = numel(*shape);
  if (!structure.longest.empty()) sizes[structure.longest] = bound;
  if (structure.kind == StructureKind::lengths) return bound >= structure.shortest;
  if (holds_lengths(structure)) {
    const int64_t parts = count_parts(structure, count);
    return parts == 0 ? bound == 0 : parts > 0 && bound / parts >= structure.shortest;
  }
  if (!structure.lengths.empty()) {
    const SpecTensor& lengths = *spec.tensor(structure.lengths);
    const int64_t block = whole_at(structure.block_size, sizes).value_or(-1);
    const auto named = sizes.find(lengths.structure->longest);
    const int64_t longest =
        named != sizes.end() ? named->second : whole_at(lengths.structure->bound, sizes).value_or(0);
    if (block < 0 || block > largest_size || shape_at(lengths, sizes) != Shape{shape->front()} ||
        block * shape->back() < longest)
      return false;
  }
  return bound >= std::min(count, distinct_together(structure, *shape));
}

std::vector<std::string> patterns(const Structure& structure) {
  if (holds_lengths(structure)) {
    std::vector<std::string> names = {"even", "first_long", "last_long"};
    if (structure.kind == StructureKind::lengths) names.emplace_back("shortest");
    return names;
  }
  std::vector<std::string> names = {"ascending", "descending"};
  if (!structure.unique_in_rows) names.emplace_back("ends");
  if (!structure.unique && !structure.unique_in_rows) names.emplace_back("repeated");
  if ((structure.padding || !structure.padding_argument.empty()) &&
      structure.kind != StructureKind::block_table)
    names.insert(names.end(), {"padding", "all_padding"});
  return names;
}

Shape draw_structure(const Structure& structure, const Shape& shape, const std::string& pattern,
                     const Shape& lengths, Random random, Sizes& sizes) {
  const int64_t count = numel(shape);
  const int64_t bound = *whole_at(structure.bound, sizes);
  if (holds_lengths(structure)) {
    Shape drawn = structure.kind == StructureKind::lengths
                      ? draw_lengths(count, structure.shortest, bound, pattern, random)
                      : draw_parts(count_parts(structure, count), structure.shortest, bound, pattern, random);
    if (!structure.longest.empty()) sizes[structure.longest] = drawn.empty() ? 0 : std::ranges::max(drawn);
    if (structure.kind == StructureKind::lengths || structure.kind == StructureKind::split_lengths)
      return drawn;
    if (structure.kind == StructureKind::cumulative_lengths) drawn.insert(drawn.begin(), 0);
    std::partial_sum(drawn.begin(), drawn.end(), drawn.begin());
    return drawn;
  }
  Shape indices = draw_indices(structure, shape, bound, pattern, random);
  for (int64_t i = 0; i < count && structure.padding && !lengths.empty(); ++i) {
    if (i % shape.back() * *whole_at(structure.block_size, sizes) >= lengths[i / shape.back()])
      indices[i] = *structure.padding;
  }
  return indices;
}

}  // namespace crossref::inline opinfo
