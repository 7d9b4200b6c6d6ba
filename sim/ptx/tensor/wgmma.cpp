// The product of a warpgroup: wgmma.mma_async. Each warp computes its 16 rows when it issues the instruction.
// async/products.h checks that nothing touches the operands until the product is waited for.
#include <cstring>

#include "sim/ptx/async/products.h"
#include "sim/ptx/tensor/matrices.h"

namespace crossref::sim::ptx {
namespace {

constexpr u32 most_group_columns = 256;
/// The lines of a fragment, each of which is a chunk of 16 bytes in shared memory.
constexpr u32 fragment_lines = 8, line_bytes = 16;

/// Where a matrix lies in shared memory.
class MatrixDescriptor {
 public:
  MatrixDescriptor(u64 bits, bool is_transposed)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        base_offset_(bits >> 49 & 7),
        swizzle_bits_(bits >> 62 == 0 ? 0 : 4 - (bits >> 62)),
        is_transposed_(is_transposed) {}

  /// The addresses of one slice of rows or columns 8 * block to 8 * block + 7. Each chunk holds a slice of
  /// one of them, or if the matrix is transposed, one element of all.
  void locate(u32 block, u32 slice, u32* addresses) const {
    const u32 width = line_bytes << swizzle_bits_, last_chunk = (1U << swizzle_bits_) - 1;
    const u32 first = start_ + (swizzle_bits_ == 0 ? block * stride_ + slice * leading_
                                : is_transposed_   ? (block & last_chunk) * line_bytes +
                                                       (block >> swizzle_bits_) * leading_ + slice * stride_
                                                 : block * stride_ + slice * line_bytes);
    for (u32 line = 0; line < fragment_lines; ++line) {
      const u32 address = (first + line * width) % descriptor_reach;
      addresses[line] = address ^ (((address >> 7) - base_offset_) & last_chunk) * line_bytes;
    }
  }

 private:
  static u32 field(u64 bits, int first) { return (bits >> first << 4) % descriptor_reach; }

  u32 start_, leading_, stride_, base_offset_, swizzle_bits_;
  bool is_transposed_;
};

struct GroupProduct {
  TileProduct tile;
  Registers a, sums;  ///< `a` is empty if a descriptor gives it.
  Register a_descriptor, b_descriptor, keeps_sums;
  u32 columns{};
  u32 a_signs{};  ///< The bits to flip in each word of A.
  bool transposes_a{}, transposes_b{};
  std::uint16_t site{};
};

void run_group_product(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(machine, warp, instruction, lanes);
  const auto& product = machine.program.detail<GroupProduct>(instruction.mode);
  constexpr u32 most_tiles = most_group_columns / 8;
  alignas(64) std::array<Fragment, 2 * most_slices> a;
  alignas(64) std::array<Fragment, most_tiles * most_slices> b;
  std::array<u32, b.size() * fragment_lines> addresses;
  const auto read = [&](Register descriptor, bool is_transposed, std::span<Fragment> fragments,
                        auto place_of) {
    const MatrixDescriptor matrix(warp.values<u64>(descriptor.offset)[0], is_transposed);
    for (u32 i = 0; i < fragments.size(); ++i) {
      const auto [block, slice] = place_of(i);
      matrix.locate(block, slice, &addresses[i * fragment_lines]);
    }
    const std::span used(addresses.data(), fragments.size() * fragment_lines);
    read_operand(machine, warp, product.site, used, reinterpret_cast<std::byte*>(fragments.data()));
    if (!is_transposed) return;
    for (Fragment& fragment : fragments) fragment = transposed(fragment);
  };
  if (product.a.empty()) {
    read(product.a_descriptor, product.transposes_a, a,
         [&](u32 i) { return std::pair(warp.number % warpgroup_warps * 2 + i % 2, i / 2); });
  } else {
    for (u32 i = 0; i < a.size(); ++i) std::memcpy(&a[i], warp.values<u32>(product.a[i].offset), sizeof a[i]);
  }
  read(product.b_descriptor, product.transposes_b, {b.data(), product.columns / 8 * most_slices},
       [](u32 i) { return std::pair(i / most_slices, i % most_slices); });
  for (Fragment& fragment : a) {
    for (u32& word : fragment) word ^= product.a_signs;
  }
  const u32 tiles = product.columns / 8;
  machine.work += 2 * tiles;  // As much as the instructions of an mma for each.
  std::array<const u32*, a.size()> of_a;
  std::array<const u32*, b.size()> of_b;
  for (u32 i = 0; i < a.size(); ++i) of_a[i] = a[i].data();
  for (u32 i = 0; i < tiles * most_slices; ++i) of_b[i] = b[i].data();
  const auto sums = fragments_in<4 * most_tiles>(warp, product.sums);
  if (warp.values<u32>(product.keeps_sums.offset)[0] == 0) {
    for (const Register sum : product.sums) std::fill_n(warp.values<u32>(sum.offset), warp_lanes, 0);
  }
  multiply_tiles(product.tile, {tiles, of_a.data(), of_b.data(), sums.data(), sums.data()});
}

/// An operand that is one of two constants. Returns true for the second.
bool take_switch(Decoder& d, std::size_t index, i64 off, i64 on) {
  const Operand& operand = d.operand(index);
  const auto value = static_cast<i32>(operand.value);
  require(operand.kind == Operand::Kind::integer && (value == off || value == on));
  return value == on;
}

}  // namespace

void decode_wgmma(Decoder& d) {
  d.require_architecture(90);
  if (decode_product_order(d)) return;
  require(d.take("mma_async"));
  converge_warp(d);
  const MatrixShape shape = take_matrix_shape(d);
  const std::vector<Element> types = take_elements(d);
  require(types.size() == 3);
  const Element sum = types[0], a = types[1], b = types[2];
  require(can_multiply(a, b, sum) && a != Element::f64 && bits_of(a) != 4 && shape.m == 64 && shape.n > 0 &&
          shape.n % 8 == 0 && shape.k * bits_of(a) == most_slices * slice_bits);
  GroupProduct product{.tile = tile_product(d.architecture(), a, b, sum, most_slices), .columns = shape.n};
  if (a == Element::b1) {
    require(d.take("and") && d.take("popc"));
  } else if (is_integer(a)) {
    product.tile.saturates = d.take("satfinite");
  }
  const Registers sums = fragment_destinations(d, 0, shape.n / 8 * product.tile.sum_fragments(), sum);
  product.sums = in_tile_order(sums, product.tile);
  if (d.elements(d.operand(1)).size() > 1) {
    product.a = fragment_sources(d, 1, 2 * most_slices, a);
  } else {
    product.a_descriptor = d.source(1, b64);
  }
  product.b_descriptor = d.source(2, b64);
  product.keeps_sums = d.source(3, pred);
  if (!is_integer(a) && take_switch(d, 4, 1, -1) != take_switch(d, 5, 1, -1)) {
    for (u32 end = bits_of(a); end <= 32; end += bits_of(a)) product.a_signs |= 1U << (end - 1);
  }
  if (bits_of(a) == 16) {
    product.transposes_a = product.a.empty() && take_switch(d, 6, 0, 1);
    product.transposes_b = take_switch(d, product.a.empty() ? 7 : 6, 0, 1);
  }
  product.site = begin_product(d, sums, product.a);
  d.emit({.kind = Instruction::Kind::effect,
          .mode = d.add_detail(std::move(product)),
          .effect = run_group_product});
}

}  // namespace crossref::sim::ptx
