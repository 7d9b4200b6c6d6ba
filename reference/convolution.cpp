// Convolution is computed as im2col followed by a matrix product. A transposed convolution differs only in
// which input each weight multiplies. A tap is one spatial position of the weight.
#include "reference/convolution.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reference/matmul.h"

namespace crossref::reference {
namespace {

/// Marks a position that is in the padding, or in a gap that a transposed convolution's stride leaves.
constexpr int64_t outside = -1;

struct Geometry {
  bool transposed = false;
  int64_t groups = 1;
  int64_t in_channels = 0;  ///< Both channel counts are per group.
  int64_t out_channels = 0;
  Shape in;  ///< These have one entry for each spatial dimension.
  Shape out;
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
};

Shape per_dimension(const Args& args, std::string_view list, std::size_t count, int64_t least) {
  Shape values = args.find(list) != nullptr ? args.integers(list) : Shape{least};
  if (values.size() == 1) values = Shape(count, values[0]);
  require(values.size() == count, "{} must have 1 or {} entries, got {}", list, count, values.size());
  for (const int64_t value : values) {
    require(value >= least, "{} must be at least {}, got {}", list, least, value);
    if (value > INT32_MAX) throw Undefined(text("{} does not fit 32 bits", list));
  }
  return values;
}

void find_channels(const Array& input, const Array& weight, Geometry& g) {
  require(g.groups > 0, "groups must be positive, got {}", g.groups);
  require(weight.sizes[0] >= g.groups && weight.sizes[0] % g.groups == 0,
          "weight's first size must be a positive multiple of groups, {}, got {}", g.groups, weight.sizes[0]);
  g.in_channels = g.transposed ? weight.sizes[0] / g.groups : weight.sizes[1];
  g.out_channels = g.transposed ? weight.sizes[1] : weight.sizes[0] / g.groups;
  require(input.sizes[1] % g.groups == 0 && input.sizes[1] / g.groups == g.in_channels,
          "input must have {} groups of {} channels, got {} channels", g.groups, g.in_channels,
          input.sizes[1]);
  if (weight.sizes[1] == 0) throw Undefined("PyTorch's backends disagree on a weight without channels");
}

Geometry geometry(const Args& args) {
  const Array& input = args.tensor("input");
  const Array& weight = args.tensor("weight");
  require(weight.rank() >= 3 && input.rank() == weight.rank(),
          "input and weight must have one rank of at least 3, got {} and {}", input.rank(), weight.rank());
  if (weight.rank() > 5) throw Undefined("PyTorch has no convolution in more than three dimensions");
  const std::size_t dims = weight.rank() - 2;
  const auto* named = args.get_if<std::string>("padding");
  const bool same = named != nullptr && *named == "same";
  require(named == nullptr || same || *named == "valid", "padding must be 'same' or 'valid'");
  Geometry g{.transposed = args.has("transposed") && args.flag("transposed"),
             .groups = args.has("groups") ? args.integer("groups") : 1,
             .in = Shape(input.sizes.begin() + 2, input.sizes.end()),
             .kernel = Shape(weight.sizes.begin() + 2, weight.sizes.end()),
             .stride = per_dimension(args, "stride", dims, 1),
             .padding = named != nullptr ? Shape(dims, 0) : per_dimension(args, "padding", dims, 0),
             .dilation = per_dimension(args, "dilation", dims, 1)};
  const Shape extra = per_dimension(args, "output_padding", dims, 0);
  find_channels(input, weight, g);
  for (std::size_t d = 0; d < dims; ++d) {
    if (input.sizes[0] == 0 && std::min(g.in[d], g.kernel[d]) == 0)
      throw Undefined("an empty batch's sizes need not be checked");
    require(g.in[d] > 0 && g.kernel[d] > 0, "spatial sizes must be positive, got {} and {}",
            bracketed(input.sizes), bracketed(weight.sizes));
    if (std::max(g.in[d], g.kernel[d]) > INT32_MAX) throw TooLarge("a spatial size does not fit 32 bits");
    const int64_t reach = (g.kernel[d] - 1) * g.dilation[d] + 1;
    if (g.transposed) {
      require(extra[d] < std::max(g.stride[d], g.dilation[d]),
              "output_padding must be less than stride or dilation, got {}", extra[d]);
      g.out.push_back((g.in[d] - 1) * g.stride[d] - 2 * g.padding[d] + reach + extra[d]);
      require(g.out[d] >= 0, "a padding of {} leaves no output", g.padding[d]);
      if (g.out[d] == 0) throw Undefined("PyTorch's backends disagree on an output that padding empties");
    } else if (same) {
      require(g.stride[d] == 1, "a padding of 'same' needs a stride of 1, got {}", g.stride[d]);
      // If the total padding is odd, the extra element goes at the end.
      g.padding[d] = (reach - 1) / 2;
      g.out.push_back(g.in[d]);
    } else {
      const int64_t padded = g.in[d] + 2 * g.padding[d];
      require(reach <= padded, "the kernel spans {}, but the padded input only {}", reach, padded);
      g.out.push_back((padded - reach) / g.stride[d] + 1);
    }
  }
  return g;
}

/// The input coordinate that a tap reads for one output coordinate, or `outside`.
int64_t source_along(const Geometry& g, std::size_t d, int64_t tap, int64_t out) {
  int64_t in = outside;
  if (!g.transposed) {
    in = out * g.stride[d] - g.padding[d] + tap * g.dilation[d];
  } else if (const int64_t spread = out + g.padding[d] - tap * g.dilation[d]; spread % g.stride[d] == 0) {
    in = spread / g.stride[d];
  }
  return in >= 0 && in < g.in[d] ? in : outside;
}

/// A table of sizes [taps, output positions] that gives the position in an input channel that each tap reads,
/// or `outside`.
Array sources(const Geometry& g) {
  Array table = Array::zeros(DType::int64, {numel(g.kernel), numel(g.out)});
  for (int64_t tap = 0; tap < table.sizes[0]; ++tap) {
    const Shape place = coordinates(g.kernel, tap);
    Shape positions = {0};
    for (std::size_t d = 0; d < g.in.size(); ++d) {
      Shape longer;
      for (const int64_t outer : positions) {
        for (int64_t out = 0; out < g.out[d]; ++out) {
          const int64_t inner = source_along(g, d, place[d], out);
          longer.push_back(outer == outside || inner == outside ? outside : outer * g.in[d] + inner);
        }
      }
      positions = std::move(longer);
    }
    std::ranges::copy(positions, table.whole.begin() + tap * table.sizes[1]);
  }
  return table;
}

/// Rearranges the weight to sizes [groups, output channels, input channels * taps].
Array weight_rows(Array weight, const Geometry& g) {
  if (g.transposed) {
    weight.sizes = {g.groups, g.in_channels, g.out_channels, numel(g.kernel)};
    weight = permuted(weight, {0, 2, 1, 3});
  }
  weight.sizes = {g.groups, g.out_channels, g.in_channels * numel(g.kernel)};
  return weight;
}

/// im2col for one batch item: fills `columns`, of sizes [groups, input channels * taps, output positions].
/// The padding is in the same places for every item, so it stays 0.
template <class T>
void gather(const std::vector<T>& input, int64_t item, const Geometry& g, const Array& table,
            std::vector<T>& columns) {
  const int64_t channels = g.groups * g.in_channels;
  const int64_t plane = numel(g.in);
  T* column = columns.data();
  for (int64_t channel = item * channels; channel < (item + 1) * channels; ++channel) {
    for (const int64_t source : table.whole) {
      if (source != outside) *column = input[channel * plane + source];
      ++column;
    }
  }
}

/// With a non-finite weight, kernels that multiply the padding give NaN, and those that skip it do not. Both
/// are correct. This recomputes one channel without the padding, and allows either result.
void skip_padding(const Array& rows, const Array& columns, const Array& table, int64_t channel, int64_t start,
                  Output& y) {
  const int64_t terms = rows.sizes[2];
  const int64_t positions = table.sizes[1];
  const int64_t group = channel / rows.sizes[1];
  for (int64_t at = 0; at < positions; ++at) {
    double sum = 0;
    for (int64_t term = 0; term < terms; ++term) {
      const double weight = rows.real[channel * terms + term];
      if (table.whole[term % table.sizes[0] * positions + at] != outside) {
        sum += weight * columns.real[(group * terms + term) * positions + at];
      } else if (!std::isfinite(weight)) {
        y.allow(start + at, Leeway::nonfinite);
      }
    }
    y.value.real[start + at] = sum;
  }
}

Shape channels_with_nonfinite_weights(const Array& rows) {
  Shape channels;
  for (int64_t i = 0; i < std::ssize(rows.real); ++i) {
    if (std::isfinite(rows.real[i])) continue;
    const int64_t channel = i / rows.sizes[2];
    if (channels.empty() || channels.back() != channel) channels.push_back(channel);
  }
  return channels;
}

void add_bias(const Array& bias, Array& y) {
  require(bias.sizes == Shape{y.sizes[1]}, "bias must have sizes [{}], got {}", y.sizes[1],
          bracketed(bias.sizes));
  if (bias.dtype != y.dtype) throw Undefined("some backends convert a bias of another dtype, and some raise");
  Shape strides(y.rank(), 0);
  strides[1] = 1;
  int64_t i = 0;
  for_each_offset(y.sizes, strides, [&](int64_t channel) {
    if (y.whole.empty()) {
      y.real[i] += bias.real[channel];
    } else {
      const uint64_t sum = static_cast<uint64_t>(y.whole[i]) + bias.whole[channel];
      y.whole[i] = wrap_to(y.dtype, static_cast<int64_t>(sum));
    }
    ++i;
  });
}

void convolve(const Array& input, const Array& rows, const Geometry& g, Output& y) {
  const Array table = sources(g);
  const int64_t positions = table.sizes[1];
  const Shape nonfinite = channels_with_nonfinite_weights(rows);
  Array columns = Array::zeros(input.dtype, {g.groups, rows.sizes[2], positions});
  for (int64_t item = 0; item < input.sizes[0]; ++item) {
    const int64_t start = item * y.value.sizes[1] * positions;
    if (is_whole(input.dtype)) {
      gather(input.whole, item, g, table, columns.whole);
      std::ranges::copy(product(rows, columns).whole, y.value.whole.begin() + start);
    } else {
      gather(input.real, item, g, table, columns.real);
      std::ranges::copy(product(rows, columns).real, y.value.real.begin() + start);
    }
    for (const int64_t channel : nonfinite)
      skip_padding(rows, columns, table, channel, start + channel * positions, y);
  }
}

/// The real (0) or imaginary (1) parts.
Array part_of(const Array& z, int part) {
  Array parts = Array::zeros(DType::float64, z.sizes);
  for (int64_t i = 0; i < parts.numel(); ++i) parts.real[i] = z.real[2 * i + part];
  return parts;
}

Outputs complex_convolution(const Args& args) {
  const Array& input = args.tensor("input");
  args.for_each_tensor([&](const std::string& name, const Array& tensor) {
    if (tensor.dtype != input.dtype) throw Undefined(text("{} has another dtype than input", name));
  });
  const Array* bias = args.optional_tensor("bias");
  const auto term = [&](int of_input, int of_weight) {
    Args real = args.with(
        {{"input", part_of(input, of_input)}, {"weight", part_of(args.tensor("weight"), of_weight)}});
    if (bias != nullptr) real.set("bias", of_input == 0 ? Args::Value(part_of(*bias, of_weight)) : none);
    return std::move(convolution(real)[0].value);
  };
  const Array rr = term(0, 0);
  const Array ri = term(0, 1);
  const Array ir = term(1, 0);
  const Array ii = term(1, 1);
  Array y = Array::zeros(input.dtype, rr.sizes);
  for (int64_t i = 0; i < y.numel(); ++i) {
    y.real[2 * i] = rr.real[i] - ii.real[i];
    y.real[2 * i + 1] = ri.real[i] + ir.real[i];
  }
  return outputs(std::move(y));
}

/// The elements that one weight connects in one batch item. `narrow` is an output channel of a plain
/// convolution, and `wide` is an input channel. A transposed convolution swaps the two.
struct Pairing {
  int64_t weight;
  int64_t narrow;  ///< Both `narrow` and `wide` are the index at which the channel starts.
  int64_t wide;
  const int64_t* sources;  ///< For each narrow position, the wide one or `outside`.
};

/// `g` must describe a convolution that is not transposed.
template <class Visit>
void for_each_pairing(const Geometry& g, int64_t batch, const Visit& visit) {
  if (batch == 0) return;
  const Array table = sources(g);
  const int64_t channels = g.groups * g.out_channels;
  const int64_t plane = numel(g.in);
  for (int64_t narrow = 0; narrow < batch * channels; ++narrow) {
    int64_t weight = narrow % channels * g.in_channels * table.sizes[0];
    for (int64_t c = 0; c < g.in_channels; ++c) {
      const int64_t wide = narrow / g.out_channels * g.in_channels + c;
      for (int64_t tap = 0; tap < table.sizes[0]; ++tap)
        visit(Pairing{weight++, narrow * table.sizes[1], wide * plane, &table.whole[tap * table.sizes[1]]});
    }
  }
}

Output input_gradient(const Args& args, const Geometry& plain, bool transposed) {
  const Array& grad = args.tensor("grad_output");
  const Array& weights = args.tensor("weight");
  Output dx{.value = Array::zeros(grad.dtype, args.tensor("input").sizes)};
  const int64_t positions = numel(plain.out);
  for_each_pairing(plain, grad.sizes[0], [&](const Pairing& p) {
    const double weight = weights.real[p.weight];
    for (int64_t at = 0; at < positions; ++at) {
      if (p.sources[at] == outside) continue;
      const int64_t narrow = p.narrow + at;
      const int64_t wide = p.wide + p.sources[at];
      dx.value.real[transposed ? narrow : wide] += weight * grad.real[transposed ? wide : narrow];
    }
    if (std::isfinite(weight)) return;
    // As in the forward pass, a kernel may multiply the padding and the gaps of the gradient.
    for (int64_t at = 0; at < numel(transposed ? plain.out : plain.in); ++at)
      dx.allow((transposed ? p.narrow : p.wide) + at, Leeway::nonfinite);
  });
  return dx;
}

Output weight_gradient(const Array& narrow, const Array& wide, const Shape& sizes, const Geometry& plain) {
  Output dw{.value = Array::zeros(narrow.dtype, sizes)};
  const int64_t positions = numel(plain.out);
  for_each_pairing(plain, narrow.sizes[0], [&](const Pairing& p) {
    double sum = 0;
    for (int64_t at = 0; at < positions; ++at) {
      const double factor = narrow.real[p.narrow + at];
      if (p.sources[at] != outside) {
        sum += factor * wide.real[p.wide + p.sources[at]];
      } else if (!std::isfinite(factor)) {
        dw.allow(p.weight, Leeway::nonfinite);  // A kernel may multiply the padding.
      }
    }
    dw.value.real[p.weight] += sum;
  });
  return dw;
}

Output bias_gradient(const Array& grad) {
  Output db{.value = Array::zeros(grad.dtype, {grad.sizes[1]})};
  Shape strides(grad.rank(), 0);
  strides[1] = 1;
  int64_t i = 0;
  for_each_offset(grad.sizes, strides, [&](int64_t channel) { db.value.real[channel] += grad.real[i++]; });
  return db;
}

Shape result_sizes(const Array& input, const Geometry& g) {
  Shape sizes = {input.sizes[0], g.groups * g.out_channels};
  sizes.insert(sizes.end(), g.out.begin(), g.out.end());
  return sizes;
}

}  // namespace

Outputs convolution(const Args& args) {
  const Array& input = args.tensor("input");
  const Array& weight = args.tensor("weight");
  const Geometry g = geometry(args);
  require_factors(input, weight);
  if (is_complex(input.dtype)) throw Uncovered("the factors are complex");
  Output y{.value = Array::zeros(input.dtype, result_sizes(input, g))};
  if (y.value.numel() > 0) convolve(input, weight_rows(weight, g), g, y);
  if (const Array* bias = args.optional_tensor("bias")) add_bias(*bias, y.value);
  return outputs(std::move(y));
}

Outputs conv(const Args& args, int64_t dims) {
  const Array& input = args.tensor("input");
  require(input.rank() == dims + 1 || input.rank() == dims + 2, "input must have {} or {} dimensions, got {}",
          dims + 1, dims + 2, input.rank());
  if (input.rank() == dims + 2)
    return is_complex(input.dtype) ? complex_convolution(args) : convolution(args);
  Args batched = args;
  Shape& in = batched.tensor("input").sizes;
  in.insert(in.begin(), 1);
  Outputs results = conv(batched, dims);
  Shape& out = results[0].value.sizes;
  out.erase(out.begin());
  return results;
}

Outputs conv_transpose(const Args& args, int64_t dims) {
  return conv(args.with({{"transposed", true}}), dims);
}

Args from_slow_convolution(const Args& args, bool transposed) {
  const Shape& weight = args.tensor("weight").sizes;
  const Shape kernel = args.integers("kernel_size");
  if (weight.size() != kernel.size() + 2 || !std::equal(kernel.begin(), kernel.end(), weight.begin() + 2))
    throw Undefined("these kernels trust kernel_size to be the weight's");
  if (std::ranges::any_of(args.integers("padding"), [](int64_t side) { return side < 0; }))
    throw Undefined("these kernels leave the check of padding to their caller");
  return args.with({{"input", args.tensor("self")}, {"transposed", transposed}});
}

Outputs convolution_backward(const Args& args) {
  const Array& grad = args.tensor("grad_output");
  const Array& input = args.tensor("input");
  const Array& weight = args.tensor("weight");
  Geometry g = geometry(args);
  require(grad.sizes == result_sizes(input, g), "grad_output must have sizes {}, got {}",
          bracketed(result_sizes(input, g)), bracketed(grad.sizes));
  const auto& mask = args.list("output_mask");
  require(mask.size() == 3, "output_mask must have 3 entries, got {}", mask.size());
  if (grad.dtype != input.dtype || weight.dtype != input.dtype || !is_floating(input.dtype))
    throw Undefined("backends differ on tensors that are not all of one floating dtype");
  const bool transposed = std::exchange(g.transposed, false);
  if (transposed) {
    std::swap(g.in, g.out);
    std::swap(g.in_channels, g.out_channels);
  }
  const auto wanted = [&](int i) { return std::get<bool>(mask[i].data); };
  Outputs results(3, {.absent = true});
  if (wanted(0)) results[0] = input_gradient(args, g, transposed);
  if (wanted(1))
    results[1] = weight_gradient(transposed ? input : grad, transposed ? grad : input, weight.sizes, g);
  if (wanted(2)) results[2] = bias_gradient(grad);
  return results;
}

int64_t convolution_backward_terms(const Args& args) {
  const Array& grad = args.tensor("grad_output");
  const int64_t of_input = args.tensor("weight").numel() / args.tensor("input").sizes[1];
  return std::max(of_input, grad.numel() / grad.sizes[1]);
}

int64_t convolution_terms(const Args& args) {
  const Shape& weight = args.tensor("weight").sizes;
  const bool transposed = args.has("transposed") && args.flag("transposed");
  const int64_t channels =
      transposed ? weight[0] / (args.has("groups") ? args.integer("groups") : 1) : weight[1];
  return channels * numel(Shape(weight.begin() + 2, weight.end())) + (args.has("bias") ? 1 : 0);
}

}  // namespace crossref::reference
