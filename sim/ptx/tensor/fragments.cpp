// Moves fragments to and from memory: ldmatrix, stmatrix, wmma.load and wmma.store. Each lane loads or stores
// one chunk of a row, with all the checks of any other access. The warp meets before and after, so it does
// not matter which lane has which chunk.
#include <algorithm>
#include <cstring>

#include "sim/ptx/tensor/matrices.h"

namespace crossref::sim::ptx {
namespace {

constexpr u32 most_chunk_bytes = 16, most_matrix_bytes = 1024;

struct MatrixAccess {
  bool stores{};
  u32 chunks{};
  Registers fragments;

  // For ldmatrix and stmatrix, whose lanes each give the address of a chunk.
  bool transposes{};

  // For wmma, whose matrix lies in lines: its rows or its columns.
  u32 chunks_per_line{};
  Register base, stride;
  u32 element_bits{}, piece_bytes{};
  /// For each piece of the fragments, the byte at which it lies once the lines are put end to end.
  std::vector<std::uint16_t> places;
};

/// Loads or stores one chunk for each of the first `count` lanes. In `words` they lie end to end.
template <u32 words_per_chunk>
void move_chunks(Machine& machine, Warp& warp, const Instruction& instruction, bool stores, u32 count,
                 u32* words) {
  std::array<u32*, words_per_chunk> values;
  for (u32 word = 0; word < words_per_chunk; ++word)
    values[word] = warp.values<u32>(machine.program.accesses[instruction.mode].values[word]);
  const auto each_word = [&](auto visit) {
#pragma omp simd
    for (u32 lane = 0; lane < count; ++lane) {
#pragma GCC unroll 4
      for (u32 word = 0; word < words_per_chunk; ++word)
        visit(values[word][lane], words[std::size_t{lane} * words_per_chunk + word]);
    }
  };
  const Mask lanes = every_lane >> (warp_lanes - count);
  if (stores) {
    each_word([](u32& value, u32 word) { value = word; });
    run_store(machine, warp, instruction, lanes);
  } else {
    run_load(machine, warp, instruction, lanes);
    each_word([](u32 value, u32& word) { word = value; });
  }
}

void move_rows(Machine& machine, Warp& warp, const Instruction& instruction, const MatrixAccess& access) {
  alignas(64) std::array<u32, 4 * warp_lanes> words;
  const auto copy = [&](void* to, const void* from) {
    Fragment fragment;
    std::memcpy(&fragment, from, sizeof fragment);
    if (access.transposes) fragment = transposed(fragment);
    std::memcpy(to, &fragment, sizeof fragment);
  };
  for (std::size_t i = 0; access.stores && i < access.fragments.size(); ++i)
    copy(&words[i * warp_lanes], warp.values<u32>(access.fragments[i].offset));
  move_chunks<4>(machine, warp, instruction, access.stores, access.chunks, words.data());
  for (std::size_t i = 0; !access.stores && i < access.fragments.size(); ++i)
    copy(warp.values<u32>(access.fragments[i].offset), &words[i * warp_lanes]);
}

template <u32 piece_bytes>
void move_pieces(const Warp& warp, const MatrixAccess& access, std::byte* matrix) {
  const std::uint16_t* place = access.places.data();
  for (const Register fragment : access.fragments) {
    std::byte* piece = warp.registers + fragment.offset;
    const std::byte* const end = piece + sizeof(Fragment) * (fragment.is_wide ? 2 : 1);
    for (; piece != end; piece += piece_bytes, ++place)
      access.stores ? std::memcpy(matrix + *place, piece, piece_bytes)
                    : std::memcpy(piece, matrix + *place, piece_bytes);
  }
}

/// The value that every lane must give.
u64 uniform_value(Machine& machine, const Warp& warp, const Instruction& instruction, Register from,
                  const char* what) {
  const auto value = [&](int lane) {
    return from.is_wide ? warp.values<u64>(from.offset)[lane] : warp.values<u32>(from.offset)[lane];
  };
  for (int lane = 1; lane < warp_lanes; ++lane) {
    if (value(lane) == value(0)) continue;
    machine.halt(Ending::stopped, {.kind = FaultKind::warp_mask,
                                   .title = "lanes disagree about a matrix",
                                   .site = &instruction,
                                   .detail = machine.who(warp, lane) + " gives wmma another " + what +
                                             " than lane 0 does, and all must give the same"});
  }
  return value(0);
}

void move_lines(Machine& machine, Warp& warp, const Instruction& instruction, const MatrixAccess& access) {
  const u64 base = uniform_value(machine, warp, instruction, access.base, "address");
  const u64 stride = uniform_value(machine, warp, instruction, access.stride, "stride");
  alignas(64) std::array<u32, most_matrix_bytes / 4> words;
  constexpr decltype(&move_pieces<1>) by_piece[] = {move_pieces<1>, move_pieces<2>, move_pieces<4>,
                                                    move_pieces<8>};
  constexpr decltype(&move_chunks<1>) by_chunk[] = {move_chunks<1>, move_chunks<2>, move_chunks<4>};
  const auto exchange = [&] {
    by_piece[std::countr_zero(access.piece_bytes)](warp, access, reinterpret_cast<std::byte*>(words.data()));
  };
  if (access.stores) exchange();
  const u32 words_per_chunk = machine.program.accesses[instruction.mode].elements;
  const int line_shift = std::countr_zero(access.chunks_per_line);
  for (u32 first = 0; first < access.chunks; first += warp_lanes) {
    for (u32 lane = 0; lane < warp_lanes; ++lane) {
      const u32 chunk = first + lane;
      const u64 address = base + (chunk >> line_shift) * stride * access.element_bits / 8 +
                          (chunk & (access.chunks_per_line - 1)) * words_per_chunk * 4;
      if (access.base.is_wide) {
        warp.values<u64>(instruction.a)[lane] = address;
      } else {
        warp.values<u32>(instruction.a)[lane] = address;
      }
    }
    by_chunk[std::countr_zero(words_per_chunk)](machine, warp, instruction, access.stores,
                                                std::min<u32>(access.chunks - first, warp_lanes),
                                                &words[first * words_per_chunk]);
  }
  if (!access.stores) exchange();
}

void run_matrix_access(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(machine, warp, instruction, lanes);
  const auto& access = machine.program.detail<MatrixAccess>(instruction.b);
  machine.checker.order.meet(warp.number, every_lane, true, true);
  (access.chunks_per_line == 0 ? move_rows : move_lines)(machine, warp, instruction, access);
  machine.checker.order.meet(warp.number, every_lane, true, true);
}

void emit_matrix_access(Decoder& d, const Decoder::Address& address, u32 chunk_bytes, MatrixAccess matrix) {
  MemoryAccess chunk{.space = address.space,
                     .has_wide_address = address.base.is_wide,
                     .offset = address.offset,
                     .element_bytes = 4,
                     .elements = chunk_bytes / 4};
  for (u32 word = 0; word < chunk.elements; ++word) chunk.values[word] = d.scratch(false).offset;
  d.emit({.kind = Instruction::Kind::effect,
          .a = address.base.offset,
          .b = d.add_detail(std::move(matrix)),
          .mode = d.add_access(chunk, {}),
          .effect = run_matrix_access});
}

StateSpace take_matrix_space(Decoder& d) {
  if (d.take("global")) return StateSpace::global;
  return d.take("shared") || d.take("shared::cta") ? StateSpace::shared : StateSpace::generic;
}

enum class WmmaMatrix : std::uint8_t { a, b, sums };

struct Cell {
  u32 row, column;
};

/// The element that a card keeps at this index of a lane's fragment.
Cell wmma_cell(MatrixShape shape, WmmaMatrix matrix, Element element, u32 lane, u32 index) {
  const u32 group = lane / 4, member = lane % 4;
  if (matrix == WmmaMatrix::sums) {
    const u32 down = group + index / 2 % 2 * 8, across = 2 * member + index % 2, tile = index / 4;
    if (shape.n == 32) return {across, down + 16 * tile};
    return shape.m == 32 ? Cell{down + 16 * tile, across} : Cell{down, across + 8 * tile};
  }
  const u32 per_register = std::max(32 / bits_of(element), 1U), slices = shape.k / (4 * per_register);
  const u32 lines = matrix == WmmaMatrix::a ? shape.m : shape.n;
  const u32 fragment = index / per_register % (lines / 8 * slices);
  // The factor that a tile takes as A has its lines in pairs of fragments.
  const u32 together = (matrix == WmmaMatrix::a) != (shape.n == 32) && lines > 8 ? 2 : 1;
  const u32 line = group + 8 * (fragment % together + fragment / (together * slices) * together);
  const u32 k = (fragment / together % slices * 4 + member) * per_register + index % per_register;
  return matrix == WmmaMatrix::a ? Cell{line, k} : Cell{k, line};
}

bool fits_wmma(MatrixShape shape, WmmaMatrix matrix, Element element) {
  using enum Element;
  const bool is_sum = matrix == WmmaMatrix::sums;
  const auto is_one_of = [&](std::initializer_list<Element> types) {
    return std::ranges::count(types, element) > 0;
  };
  switch (shape.k) {
    case 4:
      return element == f64;
    case 8:
      return element == (is_sum ? f32 : tf32);
    case 16:
      return is_sum ? is_one_of({f16, f32, s32}) : is_one_of({f16, bf16, s8, u8});
    default:
      return is_sum ? element == s32 : is_integer(element) && shape.k * bits_of(element) == slice_bits;
  }
}

}  // namespace

void decode_matrix_rows(Decoder& d) {
  converge_warp(d);
  const bool stores = d.opcode() == "stmatrix";
  if (stores) d.require_architecture(90);
  const int size = d.take_one_of({"x1", "x2", "x4"});
  require(d.take("m8n8") && size >= 0 && d.take_type().bits == 16);
  const u32 count = 1U << size;
  Decoder::Address address = d.address(d.operand(stores ? 0 : 1), take_matrix_space(d));
  // A generic address must lie in shared memory too.
  if (address.space == StateSpace::generic)
    address = {StateSpace::shared, address.base, address.offset - shared_window};
  require(address.space == StateSpace::shared);
  emit_matrix_access(d, address, most_chunk_bytes,
                     {.stores = stores,
                      .chunks = 8 * count,
                      .fragments = stores ? fragment_sources(d, 1, count, Element::f16)
                                          : fragment_destinations(d, 0, count, Element::f16),
                      .transposes = d.take("trans")});
}

void decode_matrix_transpose(Decoder& d) {
  converge_warp(d);
  require(d.take("m8n8") && d.take("trans") && d.take_type() == b16);
  const auto transpose = [](Machine& machine, Warp& warp, const Instruction& self, Mask lanes) {
    require_whole_warp(machine, warp, self, lanes);
    Fragment fragment;
    std::memcpy(&fragment, warp.values<u32>(self.a), sizeof fragment);
    std::ranges::copy(transposed(fragment), warp.values<u32>(self.d));
  };
  d.emit({.kind = Instruction::Kind::effect,
          .d = fragment_destinations(d, 0, 1, Element::f16)[0].offset,
          .a = d.source(1, b32).offset,
          .effect = transpose});
}

void decode_wmma_access(Decoder& d, bool stores) {
  converge_warp(d);
  const int named = d.take_one_of({"a", "b", stores ? "d" : "c"});
  const auto matrix = static_cast<WmmaMatrix>(named);
  const MatrixShape shape = take_wmma_shape(d);
  const bool is_row = take_layout(d);
  const std::vector<Element> types = take_elements(d);
  require(named >= (stores ? 2 : 0) && types.size() == 1 && fits_wmma(shape, matrix, types[0]));
  const Element element = types[0];
  const u32 bits = bits_of(element), register_bits = std::max(bits, 32U);
  require(bits >= 8 || is_row == (matrix == WmmaMatrix::a));
  const u32 rows = matrix == WmmaMatrix::b ? shape.k : shape.m,
            columns = matrix == WmmaMatrix::a ? shape.k : shape.n;
  const u32 line = is_row ? columns : rows, line_bytes = line * bits / 8, bytes = rows * columns * bits / 8;
  // A factor of float16 always has 8 registers, which repeat.
  const u32 count =
      element == Element::f16 && matrix != WmmaMatrix::sums ? 8 : 8 * bytes / (warp_lanes * register_bits);
  // The ISA aligns each line to the size of a fragment. CUDA's guide asks for no more than 16 bytes.
  const u32 chunk_bytes = std::min({most_chunk_bytes, line_bytes, count * register_bits / 8});

  Decoder::Address address = d.address(d.operand(stores ? 0 : 1), take_matrix_space(d));
  MatrixAccess access{.stores = stores,
                      .chunks = bytes / chunk_bytes,
                      .fragments = stores ? fragment_sources(d, 1, count, element)
                                          : fragment_destinations(d, 0, count, element),
                      .chunks_per_line = line_bytes / chunk_bytes,
                      .base = address.base,
                      .stride = d.operand_count() > 2 ? d.source(2, b32) : d.constant(line),
                      .element_bits = bits};
  // Where a register's elements follow each other in memory, it is one piece.
  const bool runs_along_row = matrix == WmmaMatrix::a || (matrix == WmmaMatrix::sums && shape.n != 32);
  const u32 piece_bits = runs_along_row == is_row ? register_bits : bits, per_register = register_bits / bits;
  access.piece_bytes = piece_bits / 8;
  for (u32 fragment = 0; fragment < count; ++fragment) {
    for (u32 lane = 0; lane < warp_lanes; ++lane) {
      for (u32 index = 0; index < per_register; index += piece_bits / bits) {
        const auto [row, column] = wmma_cell(shape, matrix, element, lane, fragment * per_register + index);
        access.places.push_back((is_row ? row * line + column : column * line + row) * bits / 8);
      }
    }
  }
  address.base = d.scratch(address.base.is_wide);
  emit_matrix_access(d, address, chunk_bytes, std::move(access));
}

}  // namespace crossref::sim::ptx
