#include "opinfo/spec/packed_reader.h"

#include "opinfo/case/case_file.h"

namespace crossref::inline opinfo {
namespace {

void read_blocks(const Members& members, PackedRule& packed) {
  for (const char* key : {"scales", "zeros", "global_scale", "inverse_global_scale"}) {
    if (const auto name = members.find(key); name && name->word().empty())
      name->fail("expected the name of an argument");
  }
  members.take("scales", packed.scales);
  members.take("zeros", packed.zeros);
  members.take("global_scale", packed.global_scale);
  members.take("swizzled", packed.packing.swizzled);
  if (const auto inverse = members.find("inverse_global_scale")) {
    if (!packed.global_scale.empty())
      members.fail(R"(give "global_scale" or "inverse_global_scale", not both)");
    packed.global_scale = inverse->word();
    packed.divides = true;
  }
  if (const auto offset = members.find("offset")) packed.offset = offset->integer(-16, 16);
  for (const char* key : {"zeros", "offset"}) {
    if (packed.packing.is_float4() && members.find(key))
      members.at(key).fail("only int4 and uint4 have this");
  }
  if (packed.packing.swizzled && (!packed.packing.is_float4() || packed.scales.empty()))
    members.at("swizzled").fail("only the scales of mxfp4 and nvfp4 can be swizzled");
}

}  // namespace

void read_packed(const Field& field, ResultRule& rule, std::optional<int64_t> rank) {
  PackedRule& packed = rule.packed.emplace();
  reference::Packing& packing = packed.packing;
  const bool is_object = field.json().is_object();
  if (is_object) {
    const Members members = rank ? field.members({"format", "dim", "order", "scales", "zeros", "offset",
                                                  "global_scale", "inverse_global_scale", "swizzled"})
                                 : field.members({"format", "dim", "order"});
    const int64_t dims = rank.value_or(max_rank);
    if (const auto dim = members.find("dim")) packing.dim = dim->integer(-dims, dims - 1);
    if (const auto order = members.find("order"))
      packing.order =
          static_cast<reference::NibbleOrder>(order->one_of("order", reference::nibble_order_names()));
  }
  packing.format = static_cast<reference::PackedFormat>(
      (is_object ? field.at("format") : field).one_of("format", reference::packed_format_names()));
  if (is_object) read_blocks(field, packed);
  if (rank == 0) field.fail("the tensor has no dimension to pack");
  if (rule.unordered) field.fail("a packed tensor cannot be unordered");
  rule.dtype = rule.dtype.value_or(DType::uint8);
  try {
    reference::codes_per_word(*rule.dtype, packing);
  } catch (const Invalid& error) {
    field.fail(error.what());
  }
}

}  // namespace crossref::inline opinfo
