// The steps of tiles.cpp for the usual case, in about a third of the instructions. Where every value is of
// moderate size, a product is an exact float, and scaling and converting it to an integer aligns and
// truncates it. Exponents are compared 16 bits at a time.
//
// A vector holds one column of several rows. The rows are in whichever order transposing leaves them.
#include <cstring>

#include "sim/ptx/lanes.h"
#include "sim/ptx/tensor/tiles.h"

namespace crossref::sim::ptx {

#ifdef __x86_64__
namespace {

/// The exponents between which a factor or a sum is ordinary, unless it is zero.
constexpr i32 least_factor = -50, most_factor = 59, least_sum = 2 * least_factor, most_sum = 2 * most_factor;
/// It is added to the exponent of a factor that is not zero, so a product with a zero has a smaller one.
constexpr i32 exponent_lift = 1 << 10;

// GCC's and Clang's vectors. They are passed by reference, since by value their ABI depends on the target.
template <class T, int bytes>
struct VectorOf {
  using Type [[gnu::vector_size(bytes)]] = T;
};

/// Its functions must be inlined to get the caller's instruction set, and Clang flattens only one level.
template <int width>
class OrdinaryTiles {
  template <class T>
  using Vector = typename VectorOf<T, 4 * width>::Type;
  using Words = Vector<u32>;
  using Integers = Vector<i32>;
  using Floats = Vector<float>;
  using Shorts = Vector<std::int16_t>;

  static constexpr int parts = 16 / width, columns = 8, most_layers = 4 * most_slices;

 public:
  explicit OrdinaryTiles(const TileProduct& product)
      : product_(product), per_word_(32 / bits_of(product.a)), of_a_(product.a), of_b_(product.b) {}

  [[gnu::always_inline]] u32 multiply(const Tiles& tiles) {
    unpack_a(tiles.a);
    u32 done = 0;
    while (done < tiles.count &&
           add_product(tiles.b + done * product_.slices, tiles.c + 4 * done, tiles.d + 4 * done))
      ++done;
    return done;
  }

 private:
  template <class V>
  [[gnu::always_inline]] static void raise(V& value, const V& other) {
    value = value > other ? value : other;
  }
  template <class V>
  [[gnu::always_inline]] static void lower(V& value, const V& other) {
    value = value < other ? value : other;
  }

  /// The largest magnitude that has been seen, and one less than the smallest that is not zero.
  struct Range {
    Words highest{}, lowest = ~Words{};

    [[gnu::always_inline]] void add(const Words& magnitudes) {
      raise(highest, magnitudes);
      lower(lowest, magnitudes - 1);
    }
    /// Sets bits of `strays` if any lay outside.
    [[gnu::always_inline]] void check(u32 least, u32 most, Words& strays) {
      lower(lowest, Words{} + (least - 1));
      raise(highest, Words{} + most);
      strays |= (lowest ^ (least - 1)) | (highest ^ most);
    }
  };

  /// How to turn a factor into a float. A magnitude here has the code's bits where a float has them.
  struct Factor {
    explicit Factor(Element element) {
      const Encoding encoding = encoding_of(element);
      bits = encoding.bits;
      shift = 8 - encoding.exponent_bits;
      bias = (1 << (encoding.exponent_bits - 1)) - 1;
      kept = (~0U >> 1 >> shift) & ~0U << (23 - encoding.fraction_bits);
      least = shift == 0 ? (bias + least_factor) << 23 : 1;
      most = shift == 0 ? (bias + most_factor) << 23
                        : (encoding.least_special << (23 - encoding.fraction_bits)) - 1;
      least_normal = shift == 0 ? 0 : std::bit_cast<float>((128 - bias) << 23);
    }

    [[gnu::always_inline]] void unpack(const Words& words, u32 element, Floats& values, Words& exponents,
                                       Range& range) const {
      const Words top = words << (32 - bits * (element + 1)), magnitudes = top >> shift & kept;
      range.add(magnitudes);
      // A subnormal code has been given a leading 1 and too low an exponent.
      auto size = (Floats)(magnitudes + ((127 - bias) << 23));
      lower(size, size + size - least_normal);
      values = (Floats)((Words)size | (top & 0x80000000U));
      Words lifted = magnitudes >> 23;
      raise(lifted, Words{} + 1);
      lifted += exponent_lift;
      lower(lifted, magnitudes);
      exponents = lifted;
    }

    u32 bits, shift, bias, kept, least, most;
    float least_normal;
  };

  /// Transposes each block of 4 by 4 words.
  [[gnu::always_inline]] static void transpose(Words (&x)[4]) {
    [&]<int... i>(std::integer_sequence<int, i...>) __attribute__((always_inline)) {
      const auto zip = [](Words& a, Words& b) __attribute__((always_inline)) {
        const Words low = __builtin_shufflevector(a, b, (i / 4 * 4 + i % 4 / 2 + i % 2 * width)...);
        b = __builtin_shufflevector(a, b, (i / 4 * 4 + i % 4 / 2 + i % 2 * width + 2)...);
        a = low;
      };
      zip(x[0], x[2]);
      zip(x[1], x[3]);
      zip(x[0], x[1]);
      zip(x[2], x[3]);
    }(std::make_integer_sequence<int, width>());
  }

  /// Where a vector lies in a pair of fragments.
  template <class Word>
  static Word* place(Word* const* pair, int part, int vector) {
    const int first = (4 * part + vector) * width;
    return pair[first / warp_lanes] + first % warp_lanes;
  }

  [[gnu::always_inline]] static void load_columns(const u32* const* pair, int part, Words (&x)[4]) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) std::memcpy(&x[i], place(pair, part, i), sizeof x[i]);
    transpose(x);
  }

  [[gnu::always_inline]] void unpack_a(const u32* const* fragments) {
    const Factor factor = of_a_;
    Range range;
    for (u32 slice = 0; slice < product_.slices; ++slice) {
#pragma GCC unroll 2
      for (int part = 0; part < parts; ++part) {
        Words words[4], exponents[4];
        load_columns(fragments + 2 * slice, part, words);
        for (u32 element = 0, layer = slice * per_word_; element < per_word_; ++element, ++layer) {
#pragma GCC unroll 4
          for (int k = 0; k < 4; ++k)
            factor.unpack(words[k], element, a_[part][layer][k], exponents[k], range);
          a_exponents_[part][layer][0] = (Shorts)(exponents[0] | exponents[1] << 16);
          a_exponents_[part][layer][1] = (Shorts)(exponents[2] | exponents[3] << 16);
        }
      }
    }
    range.check(factor.least, factor.most, strays_);
  }

  [[gnu::always_inline]] void unpack_b(const u32* const* fragments) {
    const Factor factor = of_b_;
    Range range;
    for (u32 slice = 0; slice < product_.slices; ++slice) {
      for (u32 element = 0, layer = slice * per_word_; element < per_word_; ++element, ++layer) {
#pragma GCC unroll 4
        for (int first = 0; first < warp_lanes; first += width) {
          Words words, exponents;
          Floats values;
          std::memcpy(&words, fragments[slice] + first, sizeof words);
          factor.unpack(words, element, values, exponents, range);
          const auto pairs = (Vector<u64>)exponents | (Vector<u64>)exponents >> 16;
          std::memcpy(&b_[layer][first], &values, sizeof values);
          std::memcpy(&b_exponents_[layer][first], &pairs, sizeof pairs);
        }
      }
    }
    range.check(factor.least, factor.most, strays_);
  }

  /// `sums` are the even or the odd columns. `largest` gains the magnitudes of their totals.
  [[gnu::always_inline]] void step(int part, int parity, u32 first, u32 end, Words (&sums)[4],
                                   Words& largest) const {
    // With `lifts` taken off, an exponent has a float's bias.
    const i32 lifts = 2 * exponent_lift + of_a_.bias + of_b_.bias - 127;
    const auto floor = (Shorts)(Words{} + (lifts + 127 + least_sum));
    Shorts pairs[4] = {floor, floor, floor, floor};
    for (std::size_t layer = first; layer < end; ++layer) {
      const u32* const of_b = b_exponents_[layer] + 4 * parity;
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i)
        raise(pairs[i / 2],
              a_exponents_[part][layer][i % 2] + (Shorts)(Words{} + of_b[i / 2 * 8 + i % 2 * 2]));
    }
    const u32 term_bits = product_.term_bits;
    Words powers[4];
    Floats scales[4];
    Integers totals[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      raise(pairs[i], (Shorts)((Words)pairs[i] >> 16));
      powers[i] = ((Words)pairs[i] - lifts) << 23;
      raise(powers[i], sums[i] & 0x7f800000U);
      scales[i] = (Floats)(((254 + term_bits) << 23) - powers[i]);
      totals[i] = __builtin_convertvector((Floats)sums[i] * scales[i], Integers);
    }
    for (std::size_t layer = first; layer < end; ++layer) {
      const float* const of_b = b_[layer] + 4 * parity;
#pragma GCC unroll 16
      for (int j = 0; j < 16; ++j) {
        const int k = j / 4, i = j % 4;
        const Floats terms = a_[part][layer][k] * of_b[8 * i + k] * scales[i];
        totals[i] = (Integers)((Words)totals[i] + (Words) __builtin_convertvector(terms, Integers));
      }
    }
    const u32 kept = ~0U << (23 - product_.sum_bits);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      Integers size = totals[i];
      raise(size, (Integers)(0 - (Words)size));
      raise(largest, (Words)size);
      // Without the bit after the first 24, rounding to the nearest float truncates.
      const Floats whole = __builtin_convertvector(size & ~(size >> 24), Floats);
      sums[i] = ((Words)(whole * (Floats)(powers[i] - (term_bits << 23))) & kept) |
                ((Words)totals[i] & 0x80000000U);
    }
  }

  [[gnu::always_inline]] bool add_product(const u32* const* b, const u32* const* c, u32* const* d) {
    unpack_b(b);
    Words results[2][parts][4], largest{};
    Range range;
    const u32 layers = product_.slices_per_step * per_word_;
    for (int parity = 0; parity < 2; ++parity) {
#pragma GCC unroll 2
      for (int part = 0; part < parts; ++part) {
        Words sums[4];
        load_columns(c + 2 * parity, part, sums);
#pragma GCC unroll 4
        for (const Words& sum : sums) range.add(sum & 0x7fffffffU);
        for (u32 first = 0; first < product_.slices * per_word_; first += layers)
          step(part, parity, first, first + layers, sums, largest);
        transpose(sums);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) results[parity][part][i] = sums[i];
      }
    }
    range.check((127 + least_sum) << 23, (127 + most_sum) << 23, strays_);
    // A total that has overflowed has wrapped to one that is nearly as large.
    strays_ |= (largest + (1U << 27)) >> 31;
    u64 any = 0;
#pragma GCC unroll 8
    for (int i = 0; i < width / 2; ++i) any |= ((Vector<u64>)strays_)[i];
    if (any != 0) return false;
#pragma GCC unroll 16
    for (int i = 0; i < 8 * parts; ++i)
      std::memcpy(place(d + i / (4 * parts) * 2, i / 4 % parts, i % 4),
                  &results[i / (4 * parts)][i / 4 % parts][i % 4], sizeof(Words));
    return true;
  }

  /// A layer has one element of each of the four words in a slice. Exponents lie in pairs.
  Floats a_[parts][most_layers][4];
  Shorts a_exponents_[parts][most_layers][2];
  Words strays_{};
  alignas(64) float b_[most_layers][4 * columns];
  alignas(64) u32 b_exponents_[most_layers][4 * columns];
  const TileProduct& product_;
  const u32 per_word_;
  const Factor of_a_, of_b_;
};

[[gnu::flatten, gnu::target("avx2,fma")]] u32 multiply_ordinary_with_avx2(const TileProduct& product,
                                                                          const Tiles& tiles) {
  return OrdinaryTiles<8>(product).multiply(tiles);
}

[[gnu::flatten, gnu::target("avx512f,avx512dq,avx512vl,avx512bw,fma")]] u32 multiply_ordinary_with_avx512(
    const TileProduct& product, const Tiles& tiles) {
  return OrdinaryTiles<16>(product).multiply(tiles);
}

}  // namespace
#endif

u32 multiply_ordinary_tiles([[maybe_unused]] const TileProduct& product,
                            [[maybe_unused]] const Tiles& tiles) {
#ifdef __x86_64__
  if (product.level == VectorLevel::avx512) return multiply_ordinary_with_avx512(product, tiles);
  if (product.level == VectorLevel::avx2) return multiply_ordinary_with_avx2(product, tiles);
#endif
  return 0;
}

}  // namespace crossref::sim::ptx
