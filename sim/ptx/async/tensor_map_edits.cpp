// The instructions with which a kernel builds or changes a tensor map. They become plain loads and stores.
#include <cstddef>

#include "sim/ptx/async/tensor_map.h"
#include "sim/ptx/decoder.h"
#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {
namespace {

struct MapField {
  std::string_view name;
  std::size_t offset;
  u32 bytes;
  bool has_axes;
};

constexpr MapField map_fields[] = {{"global_address", offsetof(TensorMap, address), 8, false},
                                   {"global_stride", offsetof(TensorMap, strides), 8, true},
                                   {"global_dim", offsetof(TensorMap, sizes), 4, true},
                                   {"box_dim", offsetof(TensorMap, box), 4, true},
                                   {"element_stride", offsetof(TensorMap, steps), 2, true},
                                   {"rank", offsetof(TensorMap, last_axis), 1, false},
                                   {"elemtype", offsetof(TensorMap, type), 1, false},
                                   {"swizzle_mode", offsetof(TensorMap, swizzle), 1, false},
                                   {"fill_mode", offsetof(TensorMap, fill), 1, false},
                                   {"interleave_layout", offsetof(TensorMap, interleave), 1, false}};

void access_map(Decoder& d, Effect effect, const Decoder::Address& address, u32 bytes, Register value) {
  d.emit_access(effect, address, {.element_bytes = bytes, .elements = 1, .values = {value.offset}}, {});
}

void replace_map_field(Decoder& d) {
  const MapField* field = std::ranges::find_if(map_fields, [&](const MapField& f) { return d.take(f.name); });
  require(field != std::end(map_fields) && d.take("tile") && d.take("b1024"));
  const int space = d.take_one_of({"global", "shared::cta", "shared"});
  Decoder::Address address = d.address(d.operand(0), space < 0    ? StateSpace::generic
                                                     : space == 0 ? StateSpace::global
                                                                  : StateSpace::shared);
  address.offset += field->offset;
  if (field->has_axes) {
    const Operand& axis = d.operand(1);
    require(axis.kind == Operand::Kind::integer && axis.value < most_tensor_rank);
    address.offset += axis.value * field->bytes;
  }
  const Type type = d.take_type();
  require(type.is_wide() == (field->bytes == 8));
  const Operand& value = d.operand(field->has_axes ? 2 : 1);
  if (field->name == "interleave_layout" && value.value != 0)
    throw Unsupported("it is for an interleaved tensor");
  if (field->name == "global_stride" && d.ptx_version() < 85)
    throw Unsupported("before PTX 8.5, the unit of the stride depends on the release of ptxas");
  access_map(d, run_store, address, field->bytes, d.source(value, type));
}

/// Each lane copies one word, between two barriers of the warp.
void copy_map(Decoder& d) {
  require(d.take("global") && d.take("shared::cta") && d.take("tensormap::generic") && d.take("release") &&
          d.take_one_of({"cta", "cluster", "gpu", "sys"}) >= 0 && d.take("sync") && d.take("aligned"));
  require(d.operand(2).kind == Operand::Kind::integer && d.operand(2).value == tensor_map_bytes);
  const auto synchronize = [&] {
    d.emit({.kind = Instruction::Kind::collective,
            .c = d.constant(every_lane).offset,
            .mode = static_cast<u32>(Collective::sync)});
  };
  const auto own_word = [&](std::size_t operand, StateSpace space) {
    Decoder::Address address = d.address(d.operand(operand), space);
    const Register lane = d.preset(Preset::Kind::lane);
    address.base =
        address.base.is_wide
            ? d.apply_scalar([](u64 a, u64 b) { return a + 4 * b; }, address.base, d.widened(lane, false))
            : d.apply_scalar([](u32 a, u32 b) { return a + 4 * b; }, address.base, lane);
    return address;
  };
  synchronize();
  const Register word = d.scratch(false);
  access_map(d, run_load, own_word(1, StateSpace::shared), 4, word);
  access_map(d, run_store, own_word(0, StateSpace::global), 4, word);
  synchronize();
}

void decode_map_edit(Decoder& d) {
  d.require_architecture(90);
  if (d.take("replace")) return replace_map_field(d);
  require(d.take("cp_fenceproxy"));
  copy_map(d);
}

}  // namespace

const Opcodes& tensor_map_opcodes() {
  static const Opcodes opcodes = {{"tensormap", decode_map_edit}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
