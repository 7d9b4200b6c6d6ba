#include "opinfo/samples/rowwise.h"

#include <cmath>

#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

std::string label(const Shape& sizes, int64_t dim) {
  return dim == -1 ? crossref::label(sizes) : text("{}/dim={}", crossref::label(sizes), dim);
}

void row_sizes(Sampler& s, const RowCall& call, const RowOptions& options) {
  const auto add = [&](std::string_view kind, const Shape& sizes, int64_t dim) {
    s.add(text("{}/{}", kind, label(sizes, dim)), call(s.tensor(sizes), dim));
  };
  const auto add_filled = [&](std::string_view kind, const Shape& sizes, int64_t dim, const Fill& fill) {
    s.add(text("{}/{}", kind, label(sizes, dim)), call(s.tensor(sizes, fill), dim));
  };
  const double heavy = s.floating() ? options.heavy : 50;
  add("size", {}, -1);
  add("size", {}, 0);
  add("size", {1}, -1);
  add("size", {37}, -1);
  add("size", {1, 1}, -1);
  add("empty", {0, 5}, -1);
  add("empty", {3, 5, 0}, 1);
  if (options.empty_rows) {
    add("empty", {3, 0}, -1);
    add("empty", {2, 0, 3}, 1);
  }
  for (const int64_t width : edge_widths()) add("size", {3, width}, -1);
  for (const int64_t width : {1, 7, 16, 33, 64, 129, 257}) {
    add("size", {2, 5, width}, 1);
    add("size", {width, 19}, 0);
  }
  for (const Shape& sizes :
       {Shape{4, 1023}, {4, 1024}, {4, 1025}, {2, 2049}, {2, 4096}, {2, 4099}, {1, 16385}}) {
    add("long_row", sizes, -1);
    add_filled("large_tail", sizes, -1, heavy_tails(s.dtype(), sizes, heavy));
  }
  add_filled("large_tail", {1, 70001}, -1, heavy_tails(s.dtype(), {1, 70001}, heavy));
  add("long_row", {1031, 9}, 0);
  add("long_row", {2, 300, 70}, 1);
  add("many_rows", {65537, 2}, -1);
  add("many_rows", {2, 65537}, 0);
  for (const int64_t dim : {0, 1, 2, 3, -2, -3, -4}) add("dim", {2, 3, 4, 5}, dim);
  add("dim", {2, 1, 3, 1, 2, 3}, 2);
  s.past_2_31(call(s.tensor({61, 1031}), -1), {options.input});
}

}  // namespace

const Shape& edge_widths() {
  static const Shape widths = {1,  2,  3,  4,  7,   8,   9,   15,  16,  17,  31,  32,  33,
                               63, 64, 65, 96, 127, 128, 129, 255, 256, 257, 511, 512, 513};
  return widths;
}

Fill heavy_tails(DType dtype, const Shape& sizes, double heavy) {
  return ordinary(dtype).patched(
      {.start = sizes.back() - 1, .count = numel(sizes), .step = sizes.back(), .value = heavy});
}

Fill cancelling(const Shape& sizes) {
  const int64_t width = sizes.back();
  Fill fill = fill::integers(8, 56, 0.125);
  for (int64_t end = width; end <= numel(sizes); end += width)
    fill = fill.patched({.start = end - width / 2, .count = width / 2, .value = -4.0});
  return fill;
}

Generator rowwise(RowCall call, RowOptions options) {
  return [call = std::move(call), options = std::move(options)](Sampler& s) {
    row_sizes(s, call, options);
    for (const auto& [sizes, dim] : std::vector<std::pair<Shape, int64_t>>{
             {{5, 40}, -1}, {{33, 6}, 0}, {{2, 5, 3, 18}, 1}, {{3, 1, 1, 24}, -1}, {{2, 2048}, -1}}) {
      s.layouts(label(sizes, dim), call(s.tensor(sizes), dim));
    }
    for (const auto& [sizes, dim] :
         std::vector<std::pair<Shape, int64_t>>{{{6, 3}, -1}, {{4, 131}, -1}, {{2, 9, 35}, 1}}) {
      s.values(label(sizes, dim), call(s.tensor(sizes), dim), {options.input});
    }
    // A low-precision accumulator stops growing on a long row of one sign, and a sum that is exact shows any
    // lost element.
    using enum Values;
    s.values("2x5000", call(s.tensor({2, 5000}), -1), {options.input},
             {positive, negative, ties, nan_body, nan_tail});
    s.values("3000x3/dim=0", call(s.tensor({3000, 3}), 0), {options.input}, {positive, ties});
    s.values("2x1000", call(s.tensor({2, 1000}), -1), {options.input}, {constant, large_mean});
    s.values("2x4096", call(s.tensor({2, 4096}), -1), {options.input},
             {large_mean, large_negative, huge, minus_inf});
    s.mixes(12, {options.input}, [&](Random& random) {
      Shape sizes(random.between(1, 4));
      for (int64_t& size : sizes) size = random.between(1, 6);
      const int64_t dim = random.between(0, std::ssize(sizes) - 1);
      sizes[dim] = random.between(1, 150);
      return call(s.tensor(sizes), dim);
    });
  };
}

Generator masked_rows(RowCall call) {
  return [call = std::move(call)](Sampler& s) {
    if (!s.floating()) return;
    for (const int64_t width : {5, 67, 1100}) {
      const Shape sizes = {3, width};
      const auto add = [&](std::string_view kind, int64_t start, int64_t count) {
        const Fill fill =
            fill::normal().patched({.start = width + start, .count = count, .value = -HUGE_VAL});
        s.add(text("{}/{}", kind, crossref::label(sizes)), call(s.tensor(sizes, fill), -1));
      };
      add("masked_row", 0, width);
      add("masked_prefix", 0, width - 2);
      add("masked_suffix", 2, width - 2);
    }
    // Many models mask with the lowest finite number, which is below any that a maximum may start from.
    const Patch lowest = {.start = 67, .count = 100, .value = -facts(s.dtype()).max};
    s.add("masked_by_lowest/3x67", call(s.tensor({3, 67}, fill::normal().patched(lowest)), -1));
    const Fill first_rows = fill::normal().patched({.start = 0, .count = 40 * 19, .value = -HUGE_VAL});
    s.add("masked_prefix/43x19/dim=0", call(s.tensor({43, 19}, first_rows), 0));
  };
}

Generator dim_out_of_range(RowCall call) {
  return [call = std::move(call)](Sampler& s) {
    s.add("dim_too_high", call(s.tensor({3, 4}), 2));
    s.add("dim_too_low", call(s.tensor({3, 4}), -3));
  };
}

}  // namespace crossref::inline opinfo
