// The products of one warp: mma and wmma.mma. Both come down to the tiles of tiles.h. Where a card has no
// such instruction, the steps are those that ptxas puts in its place.
#include <cstring>

#include "sim/ptx/tensor/matrices.h"

namespace crossref::sim::ptx {
namespace {

/// One tile, or two side by side.
struct WarpProduct {
  TileProduct tile;
  Registers a, b, c, d;
};

void run_warp_product(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(machine, warp, instruction, lanes);
  const auto& product = machine.program.detail<WarpProduct>(instruction.mode);
  const auto a = fragments_in<4>(warp, product.a), b = fragments_in<4>(warp, product.b);
  const auto c = fragments_in<8>(warp, product.c), d = fragments_in<8>(warp, product.d);
  multiply_tiles(product.tile,
                 {product.b.size() > product.tile.slices ? 2U : 1U, a.data(), b.data(), c.data(), d.data()});
}

Registers scratch_registers(Decoder& d, std::size_t count) {
  Registers registers(count);
  for (Register& each : registers) each = d.scratch(false);
  return registers;
}

/// The registers are in the order of PTX. A product of 8 rows gets 8 more, of zeros.
void emit_product(Decoder& d, WarpProduct product) {
  if (product.a.size() == 1) {
    product.a.resize(2);
    product.c.resize(4);
    product.d.resize(4, d.scratch(false));
  }
  product.c = in_tile_order(product.c, product.tile);
  product.d = in_tile_order(product.d, product.tile);
  d.emit({.kind = Instruction::Kind::effect,
          .mode = d.add_detail(std::move(product)),
          .effect = run_warp_product});
}

/// One float for each element.
Registers as_singles(Decoder& d, const Registers& registers, Element element) {
  if (element != Element::f16) return registers;
  Registers singles;
  for (const Register pair : registers) {
    for (const int half : {0, 1}) singles.push_back(as_single(d, pair, f16x2, half, false));
  }
  return singles;
}

/// Twice as many values as targets are floats that become float16. They must be in scratch registers.
void assign_sums(Decoder& d, const Registers& targets, const Registers& singles) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    d.copy(targets[i], targets.size() == singles.size() ? singles[i]
                                                        : packed(d, as_half(d, singles[2 * i], f16x2),
                                                                 as_half(d, singles[2 * i + 1], f16x2)));
  }
}

void add_and_assign(Decoder& d, const Registers& targets, Registers singles, const Registers& addends) {
  for (std::size_t i = 0; i < singles.size(); ++i)
    singles[i] = d.apply([](float a, float b) { return canonical(a + b); }, singles[i], addends[i]);
  assign_sums(d, targets, singles);
}

/// On sm_90, only wgmma multiplies float8. mma widens it to float16, multiplies the lower halves of the words
/// and then the upper ones, and adds C last.
void emit_widened_product(Decoder& d, const WarpProduct& given) {
  const Element sum = given.tile.sum;
  const TileProduct tile = tile_product(d.architecture(), Element::f16, Element::f16, sum, given.tile.slices);
  const Registers sums = scratch_registers(d, given.c.size());
  for (const int half : {0, 1}) {
    const auto widened = [&](Registers words, Element element) {
      for (Register& word : words) {
        if (half == 1) word = d.apply([](u32 a) { return a >> 16; }, word);
        word = widened_float8_pair(d, word, element == Element::e4m3);
      }
      return words;
    };
    emit_product(d, {tile, widened(given.a, given.tile.a), widened(given.b, given.tile.b),
                     half == 0 ? Registers(sums.size()) : sums, sums});
  }
  const Registers products = as_singles(d, sums, sum);
  add_and_assign(d, given.d, products, as_singles(d, given.c, sum));
}

struct DoubleProduct {
  Registers a, b, c, d;
  Rounding rounding{};
};

/// Each sum is a chain of fused multiply-adds.
void run_double_product(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(machine, warp, instruction, lanes);
  const auto& [a, b, c, d, rounding] = machine.program.detail<DoubleProduct>(instruction.mode);
  const auto value = [&](Register from, u32 lane) {
    return std::bit_cast<double>(warp.values<u64>(from.offset)[lane]);
  };
  machine.work += c.size() * 4 * b.size();
  std::array<std::array<double, warp_lanes>, 4> sums;
  for (std::size_t i = 0; i < c.size(); ++i) {
    for (u32 lane = 0; lane < warp_lanes; ++lane) {
      const u32 row = lane / 4, column = lane % 4 * 2 + i % 2;
      double sum = value(c[i], lane);
      for (u32 k = 0; k < 4 * b.size(); ++k) {
        const double x = value(a[k / 4 * c.size() / 2 + i / 2], 4 * row + k % 4),
                     y = value(b[k / 4], 4 * column + k % 4);
        sum = rounding == Rounding::nearest ? std::fma(x, y, sum)
                                            : with_rounding(Arithmetic::fma, x, y, sum, rounding);
      }
      sums[i][lane] = sum;
    }
  }
  for (std::size_t i = 0; i < d.size(); ++i)
    std::memcpy(warp.values<u64>(d[i].offset), &sums[i], sizeof sums[i]);
}

void decode_double_product(Decoder& d, MatrixShape shape) {
  require(shape.n == 8 && (shape.k == 4 || (shape.m == 16 && (shape.k == 8 || shape.k == 16))));
  if (shape.m == 16) d.require_architecture(90);
  const DoubleProduct product{
      fragment_sources(d, 1, shape.m * shape.k / warp_lanes, Element::f64),
      fragment_sources(d, 2, shape.k / 4, Element::f64), fragment_sources(d, 3, shape.m / 4, Element::f64),
      fragment_destinations(d, 0, shape.m / 4, Element::f64), d.take_rounding().value_or(Rounding::nearest)};
  d.emit({.kind = Instruction::Kind::effect, .mode = d.add_detail(product), .effect = run_double_product});
}

/// Volta's m8n8k4. Lanes 4q to 4q + 3 and the same lanes of the upper half compute product q of four.
struct QuadProducts {
  Registers a, b, d;  ///< A float for each element.
  bool a_is_row{}, b_is_row{};
  bool sums_are_halves{};  ///< That gives them another layout.
};

void run_quad_products(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(machine, warp, instruction, lanes);
  const auto& product = machine.program.detail<QuadProducts>(instruction.mode);
  machine.work += 4 * product.d.size();
  for (u32 lane = 0; lane < warp_lanes; ++lane) {
    // `line` is a row of A or a column of B, and `is_whole` says that one lane holds it.
    const auto factor = [&](const Registers& matrix, bool is_whole, u32 line, u32 k) {
      const u32 holder = line / 4 * 16 + (lane & 12) + (is_whole ? line % 4 : k);
      return std::bit_cast<float>(warp.values<u32>(matrix[is_whole ? k : line % 4].offset)[holder]);
    };
    for (u32 i = 0; i < product.d.size(); ++i) {
      const u32 row = lane / 16 * 4 + (product.sums_are_halves ? lane % 4 : (lane & 1) + (i & 2));
      const u32 column = product.sums_are_halves ? i : (i & 5) + (lane & 2);
      float sum = 0;
      for (u32 k = 0; k < 4; ++k)
        sum += factor(product.a, product.a_is_row, row, k) * factor(product.b, !product.b_is_row, column, k);
      warp.values<u32>(product.d[i].offset)[lane] = std::bit_cast<u32>(sum);
    }
  }
}

/// Moves floats from the layout of m8n8k4's float16 sums, in `a`, to that of its float32 sums, in `d`.
void run_quad_layout(Machine& machine, Warp& warp, const Instruction& instruction, Mask /*lanes*/) {
  const auto& move = machine.program.detail<QuadProducts>(instruction.mode);
  for (u32 i = 0; i < move.d.size(); ++i) {
    for (u32 lane = 0; lane < warp_lanes; ++lane)
      warp.values<u32>(move.d[i].offset)[lane] =
          warp.values<u32>(move.a[(i & 5) + (lane & 2)].offset)[(lane & ~2U) + (i & 2)];
  }
}

/// Later cards compute it without tensor cores, in float32, and add C last.
void decode_quad_products(Decoder& d, Element d_type, Element c_type, bool a_is_row, bool b_is_row) {
  require(d_type == Element::f32 || c_type == Element::f16);
  const auto singles = [&](std::size_t operand, std::size_t count, Element element) {
    return as_singles(d, fragment_sources(d, operand, count, element), element);
  };
  const QuadProducts product{
      singles(1, 2, Element::f16), singles(2, 2, Element::f16), scratch_registers(d, 8), a_is_row, b_is_row,
      d_type == Element::f16};
  d.emit({.kind = Instruction::Kind::effect, .mode = d.add_detail(product), .effect = run_quad_products});
  Registers addends = singles(3, bits_of(c_type) / 4, c_type);
  if (c_type != d_type) {
    const QuadProducts move{.a = addends, .d = scratch_registers(d, 8)};
    d.emit({.kind = Instruction::Kind::effect, .mode = d.add_detail(move), .effect = run_quad_layout});
    addends = move.d;
  }
  add_and_assign(d, fragment_destinations(d, 0, bits_of(d_type) / 4, d_type), product.d, addends);
}

TileProduct take_tile_product(Decoder& d, MatrixShape shape, Element a, Element b, Element sum) {
  const u32 bits = shape.k * bits_of(a);
  require(bits == slice_bits || (bits == 2 * slice_bits && shape.m * shape.n > 64));
  require(shape.m * shape.n > 64 || is_integer(a));
  TileProduct tile = tile_product(d.architecture(), a, b, sum, bits / slice_bits);
  if (a == Element::b1) {
    tile.xors = d.take("xor");
    require((tile.xors || d.take("and")) && d.take("popc"));
  } else if (is_integer(a)) {
    tile.saturates = d.take("satfinite");
  }
  return tile;
}

/// The types of D, A, B and C.
std::array<Element, 4> checked_types(const std::vector<Element>& types) {
  require(types.size() == 4 && can_multiply(types[1], types[2], types[0]) &&
          can_multiply(types[1], types[2], types[3]));
  return {types[0], types[1], types[2], types[3]};
}

u32 fragment_count(u32 rows, u32 columns, Element element) {
  return rows * columns * bits_of(element) / (32 * warp_lanes);
}

}  // namespace

void decode_mma(Decoder& d) {
  converge_warp(d);
  const MatrixShape shape = take_matrix_shape(d);
  const bool a_is_row = take_layout(d), b_is_row = take_layout(d);
  const auto [d_type, a, b, c_type] = checked_types(take_elements(d));
  if (a == Element::f16 && shape == MatrixShape{8, 8, 4})
    return decode_quad_products(d, d_type, c_type, a_is_row, b_is_row);
  require(a_is_row && !b_is_row && d_type == c_type && (shape.m == 8 || shape.m == 16) && shape.n == 8);
  if (a == Element::f64) return decode_double_product(d, shape);
  if (is_eight_bit_float(a)) d.require_architecture(89);
  const u32 sums = fragment_count(shape.m, shape.n, d_type);
  const WarpProduct product{take_tile_product(d, shape, a, b, d_type),
                            fragment_sources(d, 1, fragment_count(shape.m, shape.k, a), a),
                            fragment_sources(d, 2, fragment_count(shape.n, shape.k, b), b),
                            fragment_sources(d, 3, sums, c_type), fragment_destinations(d, 0, sums, d_type)};
  is_eight_bit_float(a) && d.architecture().number >= 90 ? emit_widened_product(d, product)
                                                         : emit_product(d, product);
}

void decode_wmma_product(Decoder& d) {
  converge_warp(d);
  const MatrixShape shape = take_wmma_shape(d);
  // A fragment has the same layout whichever it had in memory.
  take_layout(d);
  take_layout(d);
  std::vector<Element> types = take_elements(d);
  if (types.size() == 2) types.insert(types.begin() + 1, 2, Element::f16);
  const auto [d_type, a, b, c_type] = checked_types(types);
  if (a == Element::f64) return decode_double_product(d, shape);
  require(!is_eight_bit_float(a));
  // A fragment of float16 always has 8 registers, of which only the first are used.
  const auto factors = [&](std::size_t operand, u32 lines, Element element) {
    const u32 used = fragment_count(lines, shape.k, element);
    Registers registers = fragment_sources(d, operand, element == Element::f16 ? 8 : used, element);
    registers.resize(used);
    return registers;
  };
  WarpProduct product{take_tile_product(d, shape, a, b, d_type == c_type ? d_type : Element::f32),
                      factors(1, shape.m, a), factors(2, shape.n, b),
                      fragment_sources(d, 3, fragment_count(shape.m, shape.n, c_type), c_type),
                      fragment_destinations(d, 0, fragment_count(shape.m, shape.n, d_type), d_type)};
  if (a == Element::tf32) product.tile.slices_per_step = 1;
  // A wide product is computed as its transpose.
  if (shape.n == 32) {
    std::swap(product.a, product.b);
    std::swap(product.tile.a, product.tile.b);
  }
  // D may share registers with any operand of either tile.
  const Registers targets = product.d;
  if (d_type != c_type) product.c = as_singles(d, product.c, c_type);
  product.d = scratch_registers(d, product.c.size());
  if (shape.m == 32 || shape.n == 32) {
    for (const std::size_t tile : {0, 1}) {
      const auto half = [&](const Registers& all) {
        return Registers(all.begin() + tile * all.size() / 2, all.begin() + (tile + 1) * all.size() / 2);
      };
      emit_product(d, {product.tile, half(product.a), product.b, half(product.c), half(product.d)});
    }
  } else {
    emit_product(d, product);
  }
  assign_sums(d, targets, product.d);
}

}  // namespace crossref::sim::ptx
