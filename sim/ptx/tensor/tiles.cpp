// Floating-point products follow Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores". A step takes
// exact products and the sum so far, aligns them to the largest exponent, truncates each, adds them exactly,
// and rounds once. A product's exponent is the sum of its factors'.
//
// The loops run down the 16 rows of a tile, so that a vector of A meets one element of B. Significands and
// exponents are kept apart, so no value is too large or too small for them.
#include "sim/ptx/tensor/tiles.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "sim/ptx/numbers.h"

namespace crossref::sim::ptx {
namespace {

constexpr int tile_rows = 16, tile_columns = 8, tile_size = tile_rows * tile_columns;
/// A layer has one element of each of the four words in a slice.
constexpr int layer_depth = 4, a_layer = tile_rows * layer_depth, b_layer = tile_columns * layer_depth;

/// From two fragments to four columns of 16 words, and back.
inline void to_columns(const u32* const* fragments, u32* columns) {
  std::array<u32, a_layer> words;
  for (const int half : {0, 1}) std::memcpy(&words[half * warp_lanes], fragments[half], sizeof(Fragment));
#pragma omp simd
  for (int row = 0; row < tile_rows; ++row) {
#pragma GCC unroll 4
    for (int word = 0; word < layer_depth; ++word)
      columns[word * tile_rows + row] = words[row * layer_depth + word];
  }
}

inline void to_fragments(const u32* columns, u32* const* fragments) {
  std::array<u32, a_layer> words;
#pragma omp simd
  for (int row = 0; row < tile_rows; ++row) {
#pragma GCC unroll 4
    for (int word = 0; word < layer_depth; ++word)
      words[row * layer_depth + word] = columns[word * tile_rows + row];
  }
  for (const int half : {0, 1}) std::memcpy(fragments[half], &words[half * warp_lanes], sizeof(Fragment));
}

/// A tile's sums lie column by column, the even columns first. This gives the column at each place.
constexpr int column_at(int place) { return place % layer_depth * 2 + place / layer_depth; }

/// The exponents of zeros, and of infinities and NaNs. Both still stand out in a product's exponent.
constexpr i32 exponent_of_zero = -(1 << 12), exponent_of_special = 1 << 20;
constexpr bool is_special(i32 exponent) { return exponent > exponent_of_special / 2; }

template <int size>
struct Unpacked {
  alignas(64) std::array<float, size> significands;  ///< Whole numbers, with their signs.
  alignas(64) std::array<i32, size> exponents;

  /// Unpacks one element of each of `count` words.
  template <int count>
  void set(u32 first, const u32* words, u32 element, const Encoding& encoding) {
    const u32 above = 32 - encoding.bits * (element + 1), fraction_bits = encoding.fraction_bits,
              below = 31 - encoding.exponent_bits - fraction_bits, one = 1U << fraction_bits;
    const i32 bias = (1 << (encoding.exponent_bits - 1)) - 1, least_special = encoding.least_special;
    float* const to_significands = significands.data() + first;
    i32* const to_exponents = exponents.data() + first;
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      const u32 top = words[i] << above;
      const i32 code = (top & 0x7fffffffU) >> below, field = code >> fraction_bits;
      const i32 whole = (code & (one - 1)) | (field != 0 ? one : 0),
                exponent = (field > 1 ? field : 1) - bias;
      to_significands[i] =
          std::bit_cast<float>(std::bit_cast<u32>(static_cast<float>(whole)) | (top & 0x80000000U));
      to_exponents[i] = code == 0 ? exponent_of_zero : code >= least_special ? exponent_of_special : exponent;
    }
  }

  /// An infinity or a NaN as it is, and for any other value a number with its sign, or zero.
  [[nodiscard]] float kind(int index, const Encoding& encoding) const {
    const float significand = significands[index];
    if (!is_special(exponents[index])) return significand;
    return std::fabs(significand) == static_cast<float>(1 << encoding.fraction_bits)
               ? significand * std::numeric_limits<float>::infinity()
               : std::numeric_limits<float>::quiet_NaN();
  }
};

/// The significand times 2^(field - 127), truncated.
inline i32 aligned_term(float significand, i32 field) {
  return static_cast<i32>(significand * std::bit_cast<float>((field > 0 ? field : 0) << 23));
}

inline double scaled_total(i32 products, i32 sum, i32 exponent) {
  return (static_cast<double>(products) + sum) *
         std::bit_cast<double>(static_cast<u64>(exponent + 1023) << 52);
}

/// Rounds towards zero, keeping the bits of the mask. A result that is too large is infinite, and none is -0.
inline u32 truncated_sum(double total, u64 kept) {
  // With the least normal float added, a subnormal one has its last bit where a normal one does.
  const double lift = std::fabs(total) < 0x1p-126 ? std::copysign(0x1p-126, total) : 0;
  return std::bit_cast<u32>(
      static_cast<float>(std::bit_cast<double>(std::bit_cast<u64>(total + lift) & kept) - lift));
}

/// Rounds to the nearest float16, which is never -0.
inline u32 rounded_sum(double total) {
  const auto power = std::bit_cast<double>(std::bit_cast<u64>(total) & u64{0x7ff} << 52);
  const double lift = (power > 0x1p-14 ? power : 0x1p-14) * 0x1.8p42;
  return to_float16(static_cast<float>((total + lift) - lift));
}

class FloatTiles {
 public:
  FloatTiles(const TileProduct& product, const u32* const* a)
      : product_(product),
        of_a_(encoding_of(product.a)),
        of_b_(encoding_of(product.b)),
        of_sum_(encoding_of(product.sum)),
        per_word_(32 / of_a_.bits) {
    for (u32 slice = 0; slice < product.slices; ++slice) {
      to_columns(a + 2 * slice, words_.data());
      for (u32 element = 0; element < per_word_; ++element)
        a_.set<a_layer>((slice * per_word_ + element) * a_layer, words_.data(), element, of_a_);
    }
  }

  void add_product(const u32* const* b, const u32* const* c, u32* const* d) {
    for (u32 slice = 0; slice < product_.slices; ++slice) {
      for (u32 element = 0; element < per_word_; ++element)
        b_.set<b_layer>((slice * per_word_ + element) * b_layer, b[slice], element, of_b_);
    }
    u32 *const even = words_.data(), *const odd = even + a_layer;
    const bool has_pairs = product_.sum == Element::f16;
    to_columns(c, even);
    if (has_pairs) {
#pragma omp simd
      for (int i = 0; i < a_layer; ++i) odd[i] = even[i] >> 16;
    } else {
      to_columns(c + 2, odd);
    }
    const u32 layers = product_.slices_per_step * per_word_;
    for (u32 first = 0; first < product_.slices * per_word_; first += layers) step(first, first + layers);
    if (has_pairs) {
#pragma omp simd
      for (int i = 0; i < a_layer; ++i) even[i] |= odd[i] << 16;
    } else {
      to_fragments(odd, d + 2);
    }
    to_fragments(even, d);
  }

 private:
  static constexpr int most_layers = most_slices * 4;

  /// Calls visit(place of the sum, index in A, index in B) for the first product of each sum in these layers.
  template <class Visit>
  static void each_layer(int first, int end, Visit visit) {
    for (int layer = first; layer < end; ++layer) {
#pragma GCC unroll 8
      for (int place = 0; place < tile_columns; ++place) {
#pragma omp simd
        for (int row = 0; row < tile_rows; ++row)
          visit(place * tile_rows + row, layer * a_layer + row,
                layer * b_layer + column_at(place) * layer_depth);
      }
    }
  }

  void step(int first, int end) {
    c_.set<tile_size>(0, words_.data(), 0, of_sum_);
    const i32 least = product_.zero_exponent, term_bits = product_.term_bits;
#pragma omp simd
    for (int i = 0; i < tile_size; ++i) {
      largest_[i] = c_.exponents[i] > least ? c_.exponents[i] : least;
      totals_[i] = 0;
    }
    each_layer(first, end, [&](int sum, int a, int b) {
      i32 largest = largest_[sum];
#pragma GCC unroll 4
      for (int k = 0; k < layer_depth; ++k) {
        const i32 exponent = a_.exponents[a + k * tile_rows] + b_.exponents[b + k];
        largest = exponent > largest ? exponent : largest;
      }
      largest_[sum] = largest;
    });
    // Sixteen products of 25 fraction bits just fit in 32 bits.
    const i32 product_shift = 127 + term_bits - of_a_.fraction_bits - of_b_.fraction_bits;
    each_layer(first, end, [&](int sum, int a, int b) {
      const i32 shift = product_shift - largest_[sum];
      i32 total = totals_[sum];
#pragma GCC unroll 4
      for (int k = 0; k < layer_depth; ++k) {
        total += aligned_term(a_.significands[a + k * tile_rows] * b_.significands[b + k],
                              a_.exponents[a + k * tile_rows] + b_.exponents[b + k] + shift);
      }
      totals_[sum] = total;
    });
    const i32 sum_shift = 127 + term_bits - of_sum_.fraction_bits;
    const auto total = [&](int i) {
      return scaled_total(totals_[i],
                          aligned_term(c_.significands[i], c_.exponents[i] - largest_[i] + sum_shift),
                          largest_[i] - term_bits);
    };
    if (product_.sum == Element::f16) {
#pragma omp simd
      for (int i = 0; i < tile_size; ++i) words_[i] = rounded_sum(total(i));
    } else {
      const u64 kept = ~u64{0} << (52 - product_.sum_bits);
#pragma omp simd
      for (int i = 0; i < tile_size; ++i) words_[i] = truncated_sum(total(i), kept);
    }
    i32 highest = 0;
#pragma omp simd reduction(max : highest)
    for (int i = 0; i < tile_size; ++i) highest = largest_[i] > highest ? largest_[i] : highest;
    if (is_special(highest)) settle_specials(first, end);
  }

  /// Sets the sums that have a term which is not finite.
  [[gnu::noinline]] void settle_specials(int first, int end) {
    for (int i = 0; i < tile_size; ++i) {
      if (!is_special(largest_[i])) continue;
      float sum = c_.kind(i, of_sum_);
      for (int k = first * layer_depth; k < end * layer_depth && !std::isnan(sum); ++k) {
        sum += a_.kind(k * tile_rows + i % tile_rows, of_a_) *
               b_.kind(k / layer_depth * b_layer + column_at(i / tile_rows) * layer_depth + k % layer_depth,
                       of_b_);
      }
      words_[i] = product_.sum == Element::f16 ? to_float16(sum) : std::bit_cast<u32>(canonical(sum));
    }
  }

  Unpacked<most_layers * a_layer> a_;
  Unpacked<most_layers * b_layer> b_;
  Unpacked<tile_size> c_;
  alignas(64) std::array<u32, tile_size> words_;
  alignas(64) std::array<i32, tile_size> largest_, totals_;
  const TileProduct product_;
  const Encoding of_a_, of_b_, of_sum_;
  const u32 per_word_;
};

template <int count>
void unpack_integers(const u32* words, Element type, u32 element, i32* values) {
  const u32 bits = bits_of(type), above = 32 - bits * (element + 1);
  const i32 kept = type == Element::s8 || type == Element::s4 ? -1 : (1 << bits) - 1;
#pragma omp simd
  for (int i = 0; i < count; ++i) values[i] = static_cast<i32>(words[i] << above) >> (32 - bits) & kept;
}

inline void add_integer_product(const TileProduct& product, const u32* const* a, const u32* const* b,
                                const u32* const* c, u32* const* d) {
  alignas(64) std::array<i32, tile_size> totals{};
  alignas(64) std::array<u32, tile_size> words;
  alignas(64) std::array<i32, a_layer> x;
  alignas(64) std::array<i32, b_layer> y;
  const auto add_layer = [&](const auto& of_a, const auto& of_b, auto multiply) {
    for (int place = 0; place < tile_columns; ++place) {
#pragma omp simd
      for (int row = 0; row < tile_rows; ++row) {
#pragma GCC unroll 4
        for (int k = 0; k < layer_depth; ++k)
          totals[place * tile_rows + row] +=
              multiply(of_a[k * tile_rows + row], of_b[column_at(place) * layer_depth + k]);
      }
    }
  };
  for (u32 slice = 0; slice < product.slices; ++slice) {
    to_columns(a + 2 * slice, words.data());
    if (product.a == Element::b1) {
      add_layer(words, b[slice], [&](u32 p, u32 q) { return std::popcount(product.xors ? p ^ q : p & q); });
      continue;
    }
    for (u32 element = 0; element < 32 / bits_of(product.a); ++element) {
      unpack_integers<a_layer>(words.data(), product.a, element, x.data());
      unpack_integers<b_layer>(b[slice], product.b, element, y.data());
      add_layer(x, y, [](i32 p, i32 q) { return p * q; });
    }
  }
  for (int parity = 0; parity < 2; ++parity) to_columns(c + 2 * parity, words.data() + parity * a_layer);
  const u32 saturates = product.saturates ? 0x80000000U : 0;
#pragma omp simd
  for (int i = 0; i < tile_size; ++i) {
    const u32 before = words[i], added = totals[i], after = before + added;
    words[i] = ((before ^ after) & (added ^ after) & saturates) != 0 ? 0x7fffffffU + (before >> 31) : after;
  }
  for (int parity = 0; parity < 2; ++parity) to_fragments(words.data() + parity * a_layer, d + 2 * parity);
}

inline void multiply_from(u32 first, const TileProduct& product, const Tiles& tiles) {
  const u32 slices = product.slices, sums = product.sum_fragments();
  if (is_integer(product.sum)) {
    for (u32 i = first; i < tiles.count; ++i)
      add_integer_product(product, tiles.a, tiles.b + i * slices, tiles.c + i * sums, tiles.d + i * sums);
    return;
  }
  FloatTiles floats(product, tiles.a);
  for (u32 i = first; i < tiles.count; ++i)
    floats.add_product(tiles.b + i * slices, tiles.c + i * sums, tiles.d + i * sums);
}

[[gnu::flatten, gnu::noinline]] void multiply_with_baseline(u32 first, const TileProduct& product,
                                                            const Tiles& tiles) {
  multiply_from(first, product, tiles);
}

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx2,fma")]] void multiply_with_avx2(u32 first, const TileProduct& product,
                                                                  const Tiles& tiles) {
  multiply_from(first, product, tiles);
}

[[gnu::flatten, gnu::target("avx512f,avx512dq,avx512vl,avx512bw,fma")]] void multiply_with_avx512(
    u32 first, const TileProduct& product, const Tiles& tiles) {
  multiply_from(first, product, tiles);
}
#endif

}  // namespace

TileProduct tile_product(const Architecture& architecture, Element a, Element b, Element sum, u32 slices) {
  const bool is_hopper = architecture.number >= 90, is_short = is_eight_bit_float(a);
  return {.a = a,
          .b = b,
          .sum = sum,
          .slices = slices,
          .slices_per_step = is_hopper ? slices : 1,
          .term_bits = is_short    ? 13
                       : is_hopper ? 25
                                   : 24,
          .sum_bits = is_short ? 13 : 23,
          .zero_exponent = (sum == Element::f16 ? -20 : -132) - (is_hopper ? 1 : 0),
          .level = vector_level()};
}

void multiply_tiles(const TileProduct& product, const Tiles& tiles) {
  const u32 done = product.sum == Element::f32 ? multiply_ordinary_tiles(product, tiles) : 0;
  if (done == tiles.count) return;
#ifdef __x86_64__
  if (product.level == VectorLevel::avx512) return multiply_with_avx512(done, product, tiles);
  if (product.level == VectorLevel::avx2) return multiply_with_avx2(done, product, tiles);
#endif
  multiply_with_baseline(done, product, tiles);
}

Fragment transposed(const Fragment& fragment) {
  using Halves = std::array<std::uint16_t, 2 * warp_lanes>;
  const auto from = std::bit_cast<Halves>(fragment);
  Halves to;
#pragma omp simd
  for (int row = 0; row < 8; ++row) {
#pragma GCC unroll 8
    for (int column = 0; column < 8; ++column) to[8 * row + column] = from[8 * column + row];
  }
  return std::bit_cast<Fragment>(to);
}

}  // namespace crossref::sim::ptx
