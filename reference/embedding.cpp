#include "reference/embedding.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "reference/places.h"

namespace crossref::reference {
namespace {

const Array& matrix_argument(const Args& args, std::string_view name) {
  const Array& matrix = args.tensor(name);
  require(matrix.rank() == 2, "{} must have 2 dimensions, got {}", name, matrix.rank());
  return matrix;
}

void require_rows(const Array& indices, const Array& weight) {
  for (const int64_t row : indices.whole) {
    const bool exists = row >= 0 && row < weight.sizes[0];
    if (!exists && weight.sizes[1] == 0) throw Undefined("the index of an empty row need not be checked");
    require(exists, "an index must lie in [0, {}), got {}", weight.sizes[0], row);
  }
}

/// Returns the index, or throws Undefined if it is out of range. Backward ops do not validate indices,
/// because the forward op has checked or produced them.
int64_t trusted(int64_t index, int64_t count) {
  if (index < 0 || index >= count) throw Undefined(text("index {} lies outside [0, {})", index, count));
  return index;
}

/// Adds `scale` times a row of `from` to a row of `to`. Both matrices must have the same width.
void add_row(const Array& from, int64_t from_row, double scale, Array& to, int64_t to_row) {
  const int64_t width = to.sizes[1] * (is_complex(to.dtype) ? 2 : 1);
  for (int64_t i = 0; i < width; ++i) to.real[to_row * width + i] += scale * from.real[from_row * width + i];
}

/// For each index, the factor that `scale_grad_by_freq` asks for.
std::vector<double> frequency_scales(const Args& args) {
  const Shape& rows = args.tensor("indices").whole;
  std::vector<double> scales(rows.size(), 1);
  if (!args.flag("scale_grad_by_freq")) return scales;
  std::map<int64_t, double> counts;
  for (const int64_t row : rows) ++counts[row];
  for (std::size_t i = 0; i < rows.size(); ++i) scales[i] /= counts[rows[i]];
  return scales;
}

Array zero_gradient(const Args& args, const Array& grad) {
  if (is_whole(grad.dtype)) throw Uncovered("the gradient is not floating");
  const int64_t rows = args.integer("num_weights");
  require(rows >= 0, "num_weights must not be negative, got {}", rows);
  return Array::zeros(grad.dtype, {rows, grad.sizes.back()});
}

BagMode bag_mode(const Args& args) {
  const int64_t mode = args.integer("mode");
  if (mode < bag_sum || mode > bag_max) throw Undefined(text("there is no mode {}", mode));
  return static_cast<BagMode>(mode);
}

/// Where each bag starts among the indices, and then where the last one ends.
Shape bag_bounds(const Args& args) {
  const Array& indices = index_argument(args, "indices");
  const Array& offsets = index_argument(args, "offsets");
  if (indices.rank() == 2) throw Undefined("torch.nn.functional flattens indices before it calls this op");
  require(indices.rank() == 1 && offsets.rank() == 1, "indices and offsets must be vectors");
  Shape bounds = offsets.whole;
  require(bounds.empty() || bounds[0] == 0, "the first offset must be 0");
  require(bounds.empty() || bounds.back() <= indices.numel(), "the last offset must be at most {}",
          indices.numel());
  if (!args.flag("include_last_offset")) bounds.push_back(indices.numel());
  require(!bounds.empty(), "include_last_offset needs an offset");
  if (!std::ranges::is_sorted(bounds)) throw Undefined("the offsets decrease");
  if (bounds.size() == 1 && indices.numel() > 0) throw Undefined("there are indices, but no bags");
  return bounds;
}

const Array* sample_weights(const Args& args, std::string_view like) {
  const Array* weights = args.optional_tensor("per_sample_weights");
  if (weights == nullptr) return nullptr;
  require(bag_mode(args) == bag_sum, "only a sum takes per_sample_weights");
  require_same_dtype(args, like, "per_sample_weights");
  require(weights->sizes == args.tensor("indices").sizes,
          "per_sample_weights must have the sizes of indices");
  return weights;
}

/// Computes one bag in max mode. NaN propagates, because PyTorch documents this mode in terms of torch.max.
void take_maxima(const Array& weight, const Shape& rows, int64_t bag, Array& maxima, Output& chosen) {
  const int64_t width = weight.sizes[1];
  for (int64_t column = 0; column < width; ++column) {
    const int64_t at = bag * width + column;
    // For an empty bag, the CPU returns index 0 and a GPU returns -1.
    if (rows.empty()) chosen.allow(at, Leeway::any);
    for (std::size_t k = 0; k < rows.size() && !std::isnan(maxima.real[at]); ++k) {
      const double value = weight.real[rows[k] * width + column];
      if (k > 0 && value <= maxima.real[at]) continue;
      maxima.real[at] = value;
      chosen.value.whole[at] = rows[k];
    }
  }
}

Outputs maxima_backward(const Args& args, const Array& grad, Array y) {
  if (args.flag("scale_grad_by_freq")) throw Undefined("max mode does not scale by frequency");
  const Array& chosen = index_argument(args, "maximum_indices");
  if (chosen.sizes != grad.sizes) throw Undefined("maximum_indices does not have the sizes of grad");
  const Shape& bag_sizes = args.tensor("bag_size").whole;
  const int64_t width = grad.sizes[1];
  for (int64_t i = 0; i < std::ssize(grad.real); ++i) {
    if (bag_sizes[i / width] > 0)
      y.real[trusted(chosen.whole[i], y.sizes[0]) * width + i % width] += grad.real[i];
  }
  return outputs(std::move(y));
}

}  // namespace

Outputs embedding(const Args& args) {
  if (!is_complex(args.tensor("weight").dtype)) require_common_dtype(args.tensor("weight"));
  const Array& weight = matrix_argument(args, "weight");
  const Array& indices = index_argument(args, "indices");
  require_rows(indices, weight);
  const int64_t width = weight.sizes[1];
  Shape sizes = indices.sizes;
  sizes.push_back(width);
  Array y = Array::zeros(weight.dtype, sizes);
  for (int64_t i = 0; width > 0 && i < std::ssize(indices.whole); ++i)
    copy_elements(weight, indices.whole[i] * width, width, y, i * width);
  return outputs(std::move(y));
}

Outputs embedding_dense_backward(const Args& args) {
  const Array& grad = args.tensor("grad_output");
  const Array& indices = index_argument(args, "indices");
  require(grad.rank() > 0 && grad.numel() == numel({indices.numel(), grad.sizes.back()}),
          "grad_output of sizes {} must have a row for each of {} indices", bracketed(grad.sizes),
          indices.numel());
  Array y = zero_gradient(args, grad);
  const std::vector<double> scales = frequency_scales(args);
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    const int64_t row = trusted(indices.whole[i], y.sizes[0]);
    if (row != args.integer("padding_idx")) add_row(grad, i, scales[i], y, row);
  }
  return outputs(std::move(y));
}

std::vector<Shape> rows_in_bags(const Args& args) {
  const Shape bounds = bag_bounds(args);
  const Shape& rows = args.tensor("indices").whole;
  std::vector<Shape> bags;
  for (std::size_t bag = 0; bag + 1 < bounds.size(); ++bag) {
    std::erase(bags.emplace_back(rows.begin() + bounds[bag], rows.begin() + bounds[bag + 1]),
               args.integer("padding_idx"));
  }
  return bags;
}

Outputs embedding_bag(const Args& args) {
  const Array& weight = matrix_argument(args, "weight");
  require(is_floating(weight.dtype), "weight must be floating, got {}", name(weight.dtype));
  const BagMode mode = bag_mode(args);
  const Shape bounds = bag_bounds(args);
  const Array& indices = args.tensor("indices");
  require_rows(indices, weight);
  const Array* scales = sample_weights(args, "weight");
  const std::vector<Shape> bags = rows_in_bags(args);
  const int64_t count = std::ssize(bags);
  const DType index_type = promote(indices.dtype, args.tensor("offsets").dtype);
  Output y{.value = Array::zeros(weight.dtype, {count, weight.sizes[1]}), .exact = mode == bag_max};
  Output owners{.value = Array::zeros(index_type, indices.sizes), .absent = mode == bag_sum};
  // With include_last_offset, a GPU returns one extra bag size.
  Output sizes{.value = Array::zeros(index_type, {count}),
               .absent = mode == bag_sum || args.flag("include_last_offset")};
  Output chosen{.value = Array::zeros(index_type, mode == bag_max ? y.value.sizes : Shape{count}),
                .absent = mode != bag_max};
  for (int64_t bag = 0; bag < count; ++bag) {
    sizes.value.whole[bag] = std::ssize(bags[bag]);
    if (mode == bag_max) take_maxima(weight, bags[bag], bag, y.value, chosen);
    for (int64_t i = bounds[bag]; i < bounds[bag + 1]; ++i) {
      owners.value.whole[i] = bag;
      if (mode == bag_max || indices.whole[i] == args.integer("padding_idx")) continue;
      const double divisor = mode == bag_mean ? static_cast<double>(bags[bag].size()) : 1;
      add_row(weight, indices.whole[i], scales != nullptr ? scales->real[i] : 1 / divisor, y.value, bag);
    }
  }
  // Indices past the last offset are in no bag.
  for (int64_t i = bounds.back(); i < indices.numel(); ++i) owners.allow(i, Leeway::any);
  return outputs(std::move(y), std::move(owners), std::move(sizes), std::move(chosen));
}

Outputs embedding_bag_dense_backward(const Args& args) {
  const Array& grad = matrix_argument(args, "grad");
  require(is_floating(grad.dtype), "grad must be floating, got {}", name(grad.dtype));
  const BagMode mode = bag_mode(args);
  Array y = zero_gradient(args, grad);
  if (mode != bag_sum && index_argument(args, "bag_size").numel() < grad.sizes[0])
    throw Undefined("bag_size lacks a bag");
  if (mode == bag_max) return maxima_backward(args, grad, std::move(y));
  const Array& indices = index_argument(args, "indices");
  const Array& owners = index_argument(args, "offset2bag");
  if (indices.rank() != 1 || owners.sizes != indices.sizes)
    throw Undefined("indices and offset2bag are not vectors of one length");
  const Array* weights = sample_weights(args, "grad");
  std::vector<double> scales = frequency_scales(args);
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const int64_t row = trusted(indices.whole[i], y.sizes[0]);
    if (row == args.integer("padding_idx")) continue;
    const int64_t bag = trusted(owners.whole[i], grad.sizes[0]);
    if (weights != nullptr) scales[i] *= weights->real[i];
    if (mode == bag_mean) {
      const int64_t size = args.tensor("bag_size").whole[bag];
      if (size <= 0) throw Undefined("bag_size is not that of the indices");
      scales[i] /= static_cast<double>(size);
    }
    add_row(grad, bag, scales[i], y, row);
  }
  return outputs(std::move(y));
}

Outputs embedding_bag_per_sample_weights_backward(const Args& args) {
  const Array& grad = matrix_argument(args, "grad");
  const Array& weight = matrix_argument(args, "weight");
  const Array& indices = index_argument(args, "indices");
  require(is_floating(grad.dtype), "grad must be floating, got {}", name(grad.dtype));
  require_same_dtype(args, "grad", "weight");
  require(bag_mode(args) == bag_sum, "only a sum takes per_sample_weights");
  require(indices.rank() == 1, "indices must be a vector, got sizes {}", bracketed(indices.sizes));
  const int64_t width = weight.sizes[1];
  require(grad.sizes[1] == width, "grad must have {} columns, got {}", width, grad.sizes[1]);
  const Shape& starts = index_argument(args, "offsets").whole;
  const Shape& owners = args.tensor("offset2bag").whole;
  if (!std::ranges::is_sorted(starts)) throw Undefined("the offsets decrease");
  if (!owners.empty() && owners.size() != indices.whole.size())
    throw Undefined("indices and offset2bag are not vectors of one length");
  Output y{.value = Array::zeros(grad.dtype, indices.sizes)};
  for (int64_t i = 0; i < indices.numel(); ++i) {
    const int64_t row = trusted(indices.whole[i], weight.sizes[0]);
    // The forward op of a sum may leave offset2bag empty.
    const int64_t bag = trusted(
        owners.empty() ? std::ranges::upper_bound(starts, i) - starts.begin() - 1 : owners[i], grad.sizes[0]);
    for (int64_t k = 0; k < width && row != args.integer("padding_idx"); ++k)
      y.value.real[i] += grad.real[bag * width + k] * weight.real[row * width + k];
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
