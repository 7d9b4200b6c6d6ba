// Fourier transforms. A sample's name gives the sizes of the signal, even where the input is a one-sided
// spectrum.
#include "reference/fourier.h"

#include <bit>
#include <cmath>

#include "opinfo/op_info.h"

namespace crossref::inline opinfo::fourier_ops {
namespace {

/// `other` selects the op's second variant: a two-sided r2c, an inverse c2c, or a c2r of a purely real
/// spectrum.
using FourierCall = Arguments (*)(const Sampler& s, const Shape& sizes, const Shape& dims, bool other);

Arguments r2c(const Sampler& s, const Shape& sizes, const Shape& dims, bool other) {
  return {{"self", s.tensor(sizes)}, {"dim", dims}, {"normalization", 0}, {"onesided", !other}};
}

Arguments c2c(const Sampler& s, const Shape& sizes, const Shape& dims, bool other) {
  return {{"self", s.tensor(sizes)}, {"dim", dims}, {"normalization", 0}, {"forward", !other}};
}

Arguments c2r(const Sampler& s, const Shape& sizes, const Shape& dims, bool other) {
  Shape half = sizes;
  half[dims.back()] = sizes[dims.back()] / 2 + 1;
  TensorSpec spectrum = s.tensor(half);
  if (other)
    spectrum.fill = spectrum.fill.patched({.start = 1, .count = numel(half), .step = 2, .value = 0.0});
  return {{"self", spectrum}, {"dim", dims}, {"normalization", 0}, {"last_dim_size", sizes[dims.back()]}};
}

using Transforms = std::vector<std::pair<Shape, Shape>>;

std::string tag_of(const Shape& sizes, const Shape& dims) {
  return text("{}/dims={}", label(sizes), label(dims));
}

void shapes(Sampler& s, FourierCall call, bool other) {
  const auto add = [&](std::string_view kind, const Transforms& transforms) {
    for (const auto& [sizes, dims] : transforms)
      s.add(text("{}/{}{}", kind, tag_of(sizes, dims), other ? "/other" : ""), call(s, sizes, dims, other));
  };
  // Libraries have a kernel for each small factor, and a convolution for large primes.
  for (const int64_t n : {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 30, 32, 49, 64, 97, 128, 210, 257, 1024})
    add("size", {{{3, n}, {1}}});
  add("dims", {{{12}, {0}},
               {{9, 17}, {0}},
               {{3, 8, 5}, {1}},
               {{6, 7}, {0, 1}},
               {{6, 7}, {1, 0}},
               {{1, 6}, {0, 1}},
               {{6, 1}, {0, 1}},
               {{2, 2}, {0, 1}},
               {{4, 3, 6}, {0, 2}},
               {{4, 5, 6}, {2, 0, 1}},
               {{2, 4, 3, 5}, {1, 2, 3}},
               {{3, 2, 4, 5}, {0, 1, 2, 3}}});
  add("empty", {{{0, 8}, {1}}, {{4, 0, 6}, {0, 2}}});
  if (!other) add("large", {{{65536}, {0}}, {{4099, 8}, {1}}, {{96, 128}, {0, 1}}, {{1031}, {0}}});
  for (const int64_t mode : {1, 2}) {
    for (const auto& [sizes, dims] : Transforms{{{3, 10}, {1}}, {{5, 2, 7}, {0, 2}}}) {
      s.add(text("normalization/{}/{}{}", mode, tag_of(sizes, dims), other ? "/other" : ""),
            call(s, sizes, dims, other).with({{"normalization", mode}}));
    }
  }
}

Generator transforms(FourierCall call) {
  return [call](Sampler& s) {
    shapes(s, call, false);
    shapes(s, call, true);
    for (const auto& [sizes, dims] :
         Transforms{{{5, 16}, {1}}, {{9, 4}, {0}}, {{3, 6, 5}, {1, 2}}, {{2, 4, 1, 6}, {3, 1}}}) {
      s.layouts(tag_of(sizes, dims), call(s, sizes, dims, false));
    }
    s.layouts("3x6x5/dims=0x2/other", call(s, {3, 6, 5}, {0, 2}, true));
    for (const auto& [sizes, dims] : Transforms{{{5, 24}, {1}}, {{3, 6, 5}, {1, 2}}}) {
      Arguments args = call(s, sizes, dims, false);
      s.values(tag_of(sizes, dims), args, {"self"});
      if (!s.complex()) continue;
      // The NaN must reach every output of its own transform, and no other transform.
      args.tensor("self").fill = fill::normal().patched({.value = double{NAN}});
      s.add("special_values/nan_mean/" + tag_of(sizes, dims), args);
    }
    s.mixes(12, {"self"}, [&](Random& random) {
      const Shape sizes = {random.between(1, 6), random.between(2, 12), random.between(2, 20)};
      const auto dims = random.pick<Shape>({{0}, {1}, {2}, {1, 2}, {2, 0}, {0, 1, 2}});
      const Arguments args = call(s, sizes, dims, random.coin());
      return args.with({{"normalization", random.between(0, 2)}});
    });
  };
}

void no_dims(Sampler& s) { s.add("dims/3x4/none", c2c(s, {3, 4}, {}, false)); }

Generator invalid_transforms(FourierCall call) {
  return [call](Sampler& s) {
    Arguments args = call(s, {3, 8}, {1}, false);
    s.add("dim_far_out_of_range", args.with({{"dim", Shape{int64_t{1} << 44}}}));
    if (args.has("last_dim_size")) s.add("negative_size", args.with({{"last_dim_size", -2}}));
    args.tensor("self").dtype = s.complex() ? DType::float32 : DType::complex64;
    s.add(s.complex() ? "real_input" : "complex_input", args);
  };
}

void accept_any_nonfinite(const Args& /*args*/, const std::vector<Array>& got, Outputs& want) {
  std::vector<double>& values = want[0].value.real;
  const std::size_t parts = is_complex(want[0].value.dtype) ? 2 : 1;
  for (std::size_t first = 0; first < values.size(); first += parts) {
    const std::size_t last = first + parts - 1;
    if (std::isnan(values[first]) && !std::isfinite(got[0].real[first] + got[0].real[last])) {
      values[first] = got[0].real[first];
      values[last] = got[0].real[last];
      // A finite part has no noise unit when the other part is not finite.
      if (std::isfinite(values[first]) || std::isfinite(values[last]))
        want[0].allow(static_cast<int64_t>(first / parts), Leeway::any);
    }
  }
}

/// A fast transform rounds once in each of its stages.
int64_t stages(const Args& args) {
  int64_t count = 1;
  for (const int64_t dim : args.integers("dim"))
    count += std::bit_width(static_cast<uint64_t>(args.tensor("self").sizes[dim]));
  return count;
}

OpInfo record(const std::string& name, const std::string& out, std::vector<DType> dtypes, FourierCall call,
              Formula formula, Generator samples) {
  return {
      .name = name,
      .dtypes = std::move(dtypes),
      .samples = std::move(samples),
      .invalid = invalid_transforms(call),
      .reference = std::move(formula),
      .layout = layout::open("each FFT library gets the order of dimensions that suits it"),
      .accuracy = {.reduces = stages, .tolerances = {{Allowance::fft_nonfinite, accept_any_nonfinite}}},
      .out = {out},
  };
}

const bool registered = register_ops({
    record("aten::_fft_r2c", "aten::_fft_r2c.out", {DType::float32, DType::float64}, r2c, reference::fft_r2c,
           transforms(r2c)),
    record("aten::_fft_c2r", "aten::_fft_c2r.out", with_complex({}), c2r, reference::fft_c2r,
           transforms(c2r)),
    record("aten::_fft_c2c", "aten::_fft_c2c.out", with_complex({}), c2c, reference::fft_c2c,
           all_of({transforms(c2c), no_dims})),
});

}  // namespace
}  // namespace crossref::inline opinfo::fourier_ops
