#include "sim/ptx/tensor/matrices.h"

#include <algorithm>
#include <charconv>

namespace crossref::sim::ptx {
namespace {

/// Reads a letter and a number from the front of the text.
bool read_extent(std::string_view& text, char letter, u32& extent) {
  if (!text.starts_with(letter)) return false;
  const auto [end, error] = std::from_chars(text.data() + 1, text.data() + text.size(), extent);
  text.remove_prefix(end - text.data());
  return error == std::errc() && extent <= 256;
}

std::vector<Operand> fragment_items(Decoder& d, std::size_t operand, std::size_t count) {
  std::vector<Operand> items = d.elements(d.operand(operand));
  if (items.size() != count) {
    throw Unsupported("operand " + std::to_string(operand + 1) + " has " + std::to_string(items.size()) +
                      " registers, and needs " + std::to_string(count));
  }
  return items;
}

void refuse_blackwell(Decoder& /*d*/) { throw Unsupported("it is for Blackwell's tensor cores"); }

/// Refuses the forms that the engine lacks by their names.
template <void (*decode)(Decoder&)>
void decode_dense(Decoder& d) {
  if (d.take("sp") || d.take_prefixed("sp::")) throw Unsupported("it multiplies a sparse matrix");
  for (const char* later : {"kind::", "block_scale", "e2m", "e3m", "b8", "b6x16", "b4x16"}) {
    if (d.take_prefixed(later)) refuse_blackwell(d);
  }
  decode(d);
}

void decode_wmma(Decoder& d) {
  const int operation = d.take_one_of({"mma", "load", "store"});
  require(operation >= 0);
  operation == 0 ? decode_wmma_product(d) : decode_wmma_access(d, operation == 2);
}

}  // namespace

MatrixShape take_matrix_shape(Decoder& d) {
  for (const std::string_view modifier : d.modifiers()) {
    std::string_view rest = modifier;
    MatrixShape shape;
    if (read_extent(rest, 'm', shape.m) && read_extent(rest, 'n', shape.n) &&
        read_extent(rest, 'k', shape.k) && rest.empty()) {
      d.take(modifier);
      return shape;
    }
  }
  throw Unsupported("it has no shape");
}

MatrixShape take_wmma_shape(Decoder& d) {
  constexpr MatrixShape shapes[] = {{16, 16, 16}, {32, 8, 16}, {8, 32, 16}, {16, 16, 8},
                                    {8, 8, 4},    {8, 8, 32},  {8, 8, 128}};
  const MatrixShape shape = take_matrix_shape(d);
  require(std::ranges::count(shapes, shape) > 0);
  return shape;
}

std::vector<Element> take_elements(Decoder& d) {
  constexpr std::array<std::string_view, 13> names{"f16", "bf16", "tf32", "e4m3", "e5m2", "f32", "f64",
                                                   "s8",  "u8",   "s4",   "u4",   "b1",   "s32"};
  std::vector<Element> elements;
  for (const std::string_view modifier : d.modifiers()) {
    const auto* found = std::ranges::find(names, modifier);
    if (found != names.end()) elements.push_back(static_cast<Element>(found - names.begin()));
  }
  for (const Element element : elements) d.take(names[static_cast<int>(element)]);
  return elements;
}

bool take_layout(Decoder& d) {
  const bool is_row = std::ranges::find(d.modifiers(), "row") < std::ranges::find(d.modifiers(), "col");
  require(d.take(is_row ? "row" : "col"));
  return is_row;
}

bool can_multiply(Element a, Element b, Element sum) {
  if (is_integer(a)) return is_integer(b) && bits_of(a) == bits_of(b) && a != sum && sum == Element::s32;
  if (a == Element::f64) return b == a && sum == a;
  if (is_eight_bit_float(a) ? !is_eight_bit_float(b) : b != a || a == Element::f32) return false;
  return sum == Element::f32 || (sum == Element::f16 && a != Element::bf16 && a != Element::tf32);
}

void converge_warp(Decoder& d) {
  require(d.take("sync"));
  d.take("aligned");
  d.emit({.kind = Instruction::Kind::collective,
          .c = d.constant(every_lane).offset,
          .mode = static_cast<u32>(Collective::converge)});
}

void halt_at_partial_warp(Machine& machine, const Warp& warp, const Instruction& instruction, Mask lanes) {
  const int absent = std::countr_one(lanes);
  const char* why = (warp.present >> absent & 1) == 0 ? "lies past the end of the block"
                    : (warp.live >> absent & 1) == 0  ? "has exited"
                                                      : "has taken another path";
  machine.halt(Ending::stopped,
               {.kind = FaultKind::warp_mask,
                .title = "matrix instruction in part of a warp",
                .site = &instruction,
                .detail = machine.who(warp, std::countr_zero(lanes)) + " runs " +
                          std::string(instruction.statement->opcode) +
                          ", which needs all 32 lanes, but lane " + std::to_string(absent) + " " + why});
}

Registers fragment_sources(Decoder& d, std::size_t operand, std::size_t count, Element element) {
  Registers registers;
  for (const Operand& item : fragment_items(d, operand, count))
    registers.push_back(d.source(item, element == Element::f64 ? f64 : b32));
  return registers;
}

Registers fragment_destinations(Decoder& d, std::size_t operand, std::size_t count, Element element) {
  Registers registers;
  for (const Operand& item : fragment_items(d, operand, count)) {
    registers.push_back(d.destination(item, element == Element::f64 ? f64 : b32));
    require(registers.back().is_wide == (element == Element::f64));
  }
  return registers;
}

Registers in_tile_order(Registers sums, const TileProduct& product) {
  for (std::size_t first = 0; product.sum_fragments() == 4 && first < sums.size(); first += 4)
    std::swap(sums[first + 1], sums[first + 2]);
  return sums;
}

const Opcodes& tensor_opcodes() {
  static const Opcodes opcodes = {{"mma", decode_dense<decode_mma>},
                                  {"wmma", decode_wmma},
                                  {"wgmma", decode_dense<decode_wgmma>},
                                  {"ldmatrix", decode_dense<decode_matrix_rows>},
                                  {"stmatrix", decode_dense<decode_matrix_rows>},
                                  {"movmatrix", decode_matrix_transpose},
                                  {"tcgen05", refuse_blackwell}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
