#include "opinfo/samples/reductions.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/adapt.h"

namespace crossref::inline opinfo::reductions {
namespace {

using enum Values;

Generator keepdim(const RowCall& call) {
  return [=](Sampler& s) {
    for (const int64_t dim : {0, 1, -1}) {
      s.add(text("keepdim/3x4x5/dim={}", dim), call(s.tensor({3, 4, 5}), dim).with({{"keepdim", true}}));
    }
    s.add("keepdim/scalar", call(s.tensor({}), 0).with({{"keepdim", true}}));
    s.layouts("keepdim/2x3x4x5/dim=2", call(s.tensor({2, 3, 4, 5}), 2).with({{"keepdim", true}}));
  };
}

/// Numbers of either sign whose sizes are so near 1 that any product of `length` of them is moderate.
Fill factors(DType dtype, int64_t length) {
  if (dtype == DType::boolean) return fill::integers(0, 2 * length);
  // Odd numbers never wrap around to zero.
  if (is_whole(dtype)) return fill::choice({int64_t{1}, int64_t{-1}, int64_t{3}, int64_t{-5}, int64_t{7}});
  const double spread = std::min(0.5, 12.0 / std::max<int64_t>(length, 1));
  std::vector<Number> numbers;
  for (int step = -6; step <= 6; ++step) {
    const double size = std::exp(spread * step / 6);
    // A complex element takes two numbers in turn.
    numbers.emplace_back(is_complex(dtype) ? size * std::cos(step * step + 1) : size);
    numbers.emplace_back(is_complex(dtype) ? size * std::sin(step * step + 1) : -size);
  }
  return is_complex(dtype) ? fill::values(numbers) : fill::choice(numbers);
}

}  // namespace

Arguments over_dims(const TensorSpec& input, int64_t dim) { return {{"self", input}, {"dim", Shape{dim}}}; }
Arguments along_dim(const TensorSpec& input, int64_t dim) { return {{"self", input}, {"dim", dim}}; }

Arguments of_all(const TensorSpec& input, int64_t /*dim*/) { return {{"self", input}}; }

Generator whole_tensor(const Arguments& others) {
  return [=](Sampler& s) {
    const auto call = [&](const TensorSpec& input) { return Arguments{{"self", input}}.with(others); };
    for (const Shape& sizes : {Shape{}, {1}, {7}, {64}, {3, 11}, {5, 51}, {2, 3, 171}}) {
      s.add("all/" + label(sizes), call(s.tensor(sizes)));
    }
    for (const Shape& sizes : {Shape{4099}, {131, 257}}) {
      s.add("large_tail/all/" + label(sizes),
            call(s.tensor(sizes, heavy_tails(s.dtype(), {numel(sizes)}, 100))));
    }
    if (!others.items.empty()) s.add("keepdim/all/3x11", call(s.tensor({3, 11})).with({{"keepdim", true}}));
    s.layouts("all/2x3x4x5", call(s.tensor({2, 3, 4, 5})));
    s.values("all/7x19", call(s.tensor({7, 19})), {"self"});
    s.values("all/40x125", call(s.tensor({40, 125})), {"self"}, {positive, ties, nan_body});
  };
}

Generator ramps(const RowCall& call) {
  return [=](Sampler& s) {
    for (const int64_t width : {37, 2100}) {
      for (const auto& [kind, sign] : {std::pair{"rising", 1.0}, {"falling", -1.0}}) {
        const Fill fill = fill::ramp(60 - 55 * sign, sign * 55 / width);
        s.add(text("ramp/{}/2x{}", kind, width), call(s.tensor({2, width}, fill), -1));
      }
    }
  };
}

Generator one_hot(const RowCall& call) {
  return [=](Sampler& s) {
    const auto diagonal = [&](int64_t width, int64_t rows, int64_t shift) {
      const Patch ones = {.start = 0, .count = rows, .step = width + shift, .value = int64_t{1}};
      return s.tensor({rows, width}, fill::constant(int64_t{0}).patched(ones));
    };
    s.add("one_hot/70x70", call(diagonal(70, 70, 1), -1));
    s.add("one_hot/70x70/dim=0", call(diagonal(70, 70, 1), 0));
    s.add("one_hot/9x2049", call(diagonal(2049, 9, 256), -1));
  };
}

Generator cancelling_rows(const RowCall& call) {
  return [=](Sampler& s) {
    if (!s.floating()) return;
    for (const Shape& sizes : {Shape{16, 256}, {8, 4096}, {1, 40000}})
      s.add("cancelling/" + label(sizes), call(s.tensor(sizes, cancelling(sizes)), -1));
    // Most running sums are small here, so the few large ones do not raise the tolerance.
    Fill early = cancelling({16, 2048});
    for (int64_t row = 0; row < 4; ++row)
      early = early.patched({.start = row * 8192 + 2048, .count = 6144, .value = 0.0});
    s.add("cancelling/early/4x8192", call(s.tensor({4, 8192}, early), -1));
  };
}

Generator result_dtypes(const RowCall& call, const std::vector<DType>& dtypes) {
  return [=](Sampler& s) {
    for (const DType dtype : dtypes) {
      if (s.complex() && !is_complex(dtype)) continue;
      // Fractions show a cast to an integer that comes after the sum. The half types hold them exactly.
      const Fill fill = !s.floating()                       ? ordinary(s.dtype())
                        : is_half(dtype) || is_whole(dtype) ? fill::integers(-20, 40, 0.25)
                                                            : fill::normal(1, 1);
      s.add(text("dtype/{}/3x67", name(dtype)),
            call(s.tensor({3, 67}, fill), -1).with({{"dtype", dtype_value(dtype)}}));
    }
    if (s.dtype() != DType::float16) return;
    s.add("dtype/float32/past_float16",
          call(s.tensor({3, 67}, fill::uniform(3e4, 6e4)), -1).with({{"dtype", "float32"}}));
  };
}

std::vector<DType> sum_dtypes() {
  return {DType::float32, DType::float64, DType::bfloat16, DType::int64, DType::int8, DType::complex128};
}

void several_dims(Sampler& s) {
  const auto call = [&](const Shape& dims) {
    return Arguments{{"self", s.tensor({3, 4, 5, 6})}, {"dim", dims}};
  };
  for (const Shape& dims :
       {Shape{0, 1}, {1, 2}, {0, 2}, {3, 1}, {-1, -2}, {0, -1}, {0, 2, 3}, {2, 0, 3, 1}, {}}) {
    const std::string tag = dims.empty() ? "empty_list" : label(dims);
    s.add("dims/" + tag, call(dims));
    s.add("dims/" + tag + "/keepdim", call(dims).with({{"keepdim", true}}));
  }
  s.layouts("3x4x5x6/dims=0x2x3", call({0, 2, 3}));
  s.values("3x4x5x6/dims=0x2", call({0, 2}), {"self"}, {positive, negative, large_mean, nan_body});
  // Dimensions that cannot be merged, so that a kernel comes back to each result many times.
  s.values("1200x2x3/dims=0x2", call({0, 2}).with({{"self", s.tensor({1200, 2, 3})}}), {"self"}, {positive});
}

Generator over_list(const Value& every_dim, const RowOptions& options) {
  return all_of({rowwise(over_dims, options), whole_tensor({{"dim", every_dim}}), keepdim(over_dims),
                 several_dims, ramps(over_dims), one_hot(over_dims)});
}

Generator along_one(const RowCall& call, const RowOptions& options) {
  return all_of({rowwise(call, options), keepdim(call), ramps(call), one_hot(call)});
}

Generator to_scalar(const RowOptions& options) {
  const auto own = [=](Sampler& s) {
    if (options.empty_rows) s.add("empty/3x0", of_all(s.tensor({3, 0}), -1));
    for (const int64_t width : edge_widths()) {
      s.add(text("size/{}", width), of_all(s.tensor({width}), -1));
    }
    s.layouts("40x67", of_all(s.tensor({40, 67}), -1));
    s.values("5", of_all(s.tensor({5}), -1), {"self"});
    s.values("70001", of_all(s.tensor({70001}), -1), {"self"}, {positive, nan_body});
  };
  return all_of({whole_tensor({}), own, ramps(of_all)});
}

int64_t row_length(const Arguments& args) {
  const Shape& sizes = args.tensor("self").sizes;
  const Shape dims = args.integers("dim");
  if (dims.empty() || sizes.empty()) return numel(sizes);
  int64_t length = 1;
  for (const int64_t dim : dims) length *= sizes[reference::wrap_dim(dim, std::ssize(sizes))];
  return length;
}

bool is_ordinary(const TensorSpec& tensor) {
  const Fill usual = ordinary(tensor.dtype);
  return tensor.fill.kind == usual.kind && tensor.fill.numbers == usual.numbers;
}

Generator as_factors(Generator base) {
  return adapted(std::move(base), [](Sample& sample) {
    TensorSpec& self = sample.args.tensor("self");
    const int64_t length = row_length(sample.args);
    // Whether a long product of other values overflows depends on how a kernel groups them.
    if (!is_ordinary(self)) return is_whole(self.dtype) || length <= (is_complex(self.dtype) ? 9 : 35);
    const std::vector<Patch> patches = self.fill.patches;
    self.fill = factors(self.dtype, length);
    self.fill.patches = patches;
    return true;
  });
}

Generator hard_products(const RowCall& call) {
  return [=](Sampler& s) {
    for (const int64_t width : {5, 131}) {
      const Patch zero = {.start = width - 2, .value = int64_t{0}};
      const Fill with_zero = factors(s.dtype(), width).patched(zero);
      s.add(text("one_zero/3x{}", width), call(s.tensor({3, width}, with_zero), -1));
      if (!s.floating()) continue;
      s.add(text("special_values/zero_and_inf/3x{}", width),
            call(s.tensor({3, width}, with_zero.patched({.start = 1, .value = HUGE_VAL})), -1));
    }
    if (!s.floating()) return;
    s.add("past_float16/1x4", call(s.tensor({1, 4}, fill::values({512.0, 768.0, 0x1p-9, 0x1p-8})), -1));
    // Each factor is the next number after 1, so a narrow accumulator rounds the same way at every step.
    const double next = 1 + std::ldexp(1, 1 - facts(s.dtype()).precision);
    s.add("compounding/2x700", call(s.tensor({2, 700}, fill::constant(next)), -1));
  };
}

Generator product_dtypes(const RowCall& call) {
  return [=](Sampler& s) {
    for (const DType dtype : sum_dtypes()) {
      if (s.complex() && !is_complex(dtype)) continue;
      // Fractions show a cast to an integer that comes after the product.
      const Fill fill = s.floating() ? fill::integers(4, 14, 0.25) : fill::integers(1, 5);
      s.add(text("dtype/{}/2x3", name(dtype)),
            call(s.tensor({2, 3}, fill), -1).with({{"dtype", dtype_value(dtype)}}));
    }
  };
}

void invalid_list(Sampler& s) {
  dim_out_of_range(over_dims)(s);
  s.add("dim_repeated", {{"self", s.tensor({3, 4})}, {"dim", Shape{1, -1}}});
}

Generator empty_row(const RowCall& call) {
  return [=](Sampler& s) { s.add("empty_row", call(s.tensor({3, 0}), -1)); };
}

}  // namespace crossref::inline opinfo::reductions
