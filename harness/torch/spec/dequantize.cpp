// The ops crossref::dequantize and crossref::pack, with which a user's reference reads and writes 4-bit
// codes. The scales are applied by ATen's ops, so that autograd sees them.
#include <ATen/core/Tensor.h>
#include <c10/core/DefaultDtype.h>
#include <torch/library.h>

#include <algorithm>

#include "base/input_error.h"
#include "harness/torch/convert.h"
#include "harness/torch/torch_types.h"
#include "reference/packed.h"

namespace crossref::harness {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

template <class Enum>
Enum enumerator_named(std::string_view kind, const std::string& word, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) throw Invalid(unknown_name(kind, word, names));
  return static_cast<Enum>(found - names.begin());
}

reference::Packing packing_of(const std::string& format, int64_t dim, const std::string& order) {
  return {
      .format = enumerator_named<reference::PackedFormat>("format", format, reference::packed_format_names()),
      .dim = dim,
      .order = enumerator_named<reference::NibbleOrder>("order", order, reference::nibble_order_names())};
}

bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

at::Tensor wide_on_host(const at::Tensor& tensor) { return tensor.cpu().to(c10::kDouble); }

/// Gives each value its block's element.
at::Tensor spread(const at::Tensor& blocks, const Shape& values, const reference::Packing& packing) {
  return blocks.take(from_array(reference::scale_places(values, blocks.sizes().vec(), packing)));
}

/// Zero points that are fewer than the scales along a dimension are packed along it, as the values are.
at::Tensor zero_points_for(const at::Tensor& zeros, const OptionalTensor& scales,
                           reference::Packing packing) {
  if (!is_given(scales) || zeros.sizes() == scales->sizes()) return wide_on_host(zeros);
  for (packing.dim = 0; packing.dim < zeros.dim() && !zeros.is_floating_point(); ++packing.dim) {
    if (reference::unpacked_sizes(plain_dtype(zeros), zeros.sizes().vec(), packing) == scales->sizes().vec())
      return from_array(reference::unpack(as_array(zeros), packing));
  }
  throw Invalid(text("zeros must have the sizes of the scales, {}, or be packed along one of them, got {}",
                     bracketed(scales->sizes().vec()), bracketed(zeros.sizes().vec())));
}

at::Tensor dequantize_codes(const at::Tensor& packed, const std::string& format, const OptionalTensor& scales,
                            const OptionalTensor& zeros, const OptionalTensor& global_scale, int64_t offset,
                            int64_t dim, const std::string& order, bool swizzled,
                            std::optional<c10::ScalarType> dtype) {
  reference::Packing packing = packing_of(format, dim, order);
  packing.swizzled = swizzled;
  at::Tensor values = from_array(reference::unpack(as_array(packed), packing));
  const Shape sizes = values.sizes().vec();
  if (offset != 0) values = values.sub(offset);
  if (is_given(zeros)) values = values.sub(spread(zero_points_for(*zeros, scales, packing), sizes, packing));
  if (is_given(scales)) {
    const bool is_plain = scales->is_floating_point() && scales->itemsize() > 1;
    if (is_plain && !dtype) dtype = scales->scalar_type();
    const at::Tensor numbers = is_plain
                                   ? wide_on_host(*scales)
                                   : from_array(reference::scale_values(as_array(*scales), packing.format));
    values = values.mul(spread(numbers, sizes, packing));
  }
  if (is_given(global_scale)) values = values.mul(wide_on_host(*global_scale).expand(sizes));
  return values.to(dtype.value_or(c10::get_default_dtype_as_scalartype())).to(packed.device());
}

at::Tensor pack_codes(const at::Tensor& values, const std::string& format, c10::ScalarType dtype, int64_t dim,
                      const std::string& order) {
  const DType words = dtype_of(dtype).value_or(DType::boolean);
  return from_array(reference::pack(as_array(values), words, packing_of(format, dim, order)))
      .to(values.device());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(crossref, library) {
  library.def(
      "dequantize(Tensor packed, str format, Tensor? scales=None, Tensor? zeros=None, Tensor? "
      "global_scale=None, "
      "int offset=0, int dim=-1, str order='low_first', bool swizzled=False, ScalarType? dtype=None) -> "
      "Tensor",
      {at::Tag::pointwise});
  library.impl("dequantize", &dequantize_codes);
  library.def(
      "pack(Tensor values, str format, ScalarType dtype, int dim=-1, str order='low_first') -> Tensor",
      {at::Tag::pointwise});
  library.impl("pack", &pack_codes);
}

}  // namespace crossref::harness
