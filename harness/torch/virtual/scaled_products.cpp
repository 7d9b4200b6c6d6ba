// Products of float8 matrices with scales. The CPU's kernel lacks CUDA's blocks of scales and its refusals.
#include <ATen/native/Resize.h>

#include "harness/torch/virtual/host_kernels.h"
#include "harness/torch/virtual/runtime.h"

namespace crossref::harness::virtual_aten {
namespace {

constexpr std::int64_t scale_block = 128;

std::int64_t blocks_in(std::int64_t size) { return (size + scale_block - 1) / scale_block; }

/// A factor and its scales, both with the summed dimension last.
struct Factor {
  at::Tensor values, scales;

  [[nodiscard]] bool has_scales(std::int64_t rows, std::int64_t columns) const {
    return scales.sizes() == at::IntArrayRef{rows, columns};
  }
  [[nodiscard]] bool is_by_row() const { return has_scales(values.size(0), 1); }
  [[nodiscard]] bool is_by_strip() const { return has_scales(values.size(0), blocks_in(values.size(1))); }
  [[nodiscard]] bool is_by_block() const {
    return has_scales(blocks_in(values.size(0)), blocks_in(values.size(1)));
  }

  [[nodiscard]] at::Tensor scaled() const {
    at::Tensor spread = scales.numel() == 1 ? scales.reshape({1, 1}) : scales;
    for (const int dim : {0, 1}) {
      if (spread.size(dim) != 1 && spread.size(dim) != values.size(dim))
        spread = spread.repeat_interleave(scale_block, dim).narrow(dim, 0, values.size(dim));
    }
    return values.to(at::kDouble).mul_(spread);
  }
};

void require_legal_factors(const at::Tensor& a, const at::Tensor& b) {
  TORCH_CHECK(compute_capability() >= 89,
              "torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or 8.9. "
              "On the virtual GPU, it needs --arch sm_89 or sm_90");
  TORCH_CHECK(a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0),
              "mat1 and mat2 shapes cannot be multiplied (", a.sizes(), " and ", b.sizes(), ")");
  for (const at::Tensor& each : {a, b}) {
    TORCH_CHECK(each.scalar_type() == at::kFloat8_e4m3fn || each.scalar_type() == at::kFloat8_e5m2,
                "Expected both matrices to be Float8_e4m3fn or Float8_e5m2, got ", each.scalar_type());
  }
  TORCH_CHECK_VALUE(a.scalar_type() != at::kFloat8_e5m2 || b.scalar_type() != at::kFloat8_e5m2,
                    "Multiplication of two Float8_e5m2 matrices is not supported");
  TORCH_CHECK(b.size(0) % 16 == 0 && b.size(1) % 16 == 0, "mat2 shape (", b.sizes(),
              ") must be divisible by 16");
  TORCH_CHECK(a.numel() == 0 || b.numel() == 0 || (a.stride(1) == 1 && b.stride(0) == 1),
              "Only multiplication of row-major and column-major matrices is supported by cuBLASLt");
}

void require_legal_scales(const Factor& a, const Factor& b) {
  TORCH_CHECK(a.scales.scalar_type() == at::kFloat && b.scales.scalar_type() == at::kFloat,
              "Invalid scaling configuration. Before Blackwell, both scales must be float32");
  if ((a.scales.numel() == 1 && b.scales.numel() == 1) || (a.is_by_row() && b.is_by_row())) return;
  TORCH_CHECK(
      (a.is_by_strip() && (b.is_by_strip() || b.is_by_block())) || (a.is_by_block() && b.is_by_strip()),
      "Invalid scaling configuration. The scales must be one for each tensor, one for each row of "
      "mat1 and column of mat2, or in blocks of 1x128 and 128x128");
  TORCH_CHECK_NOT_IMPLEMENTED(compute_capability() == 90,
                              "DeepSeek style (1x128, 128x128) scaling only supported in CUDA for SM90");
}

Stack scaled_product(const HostCall& call, const Factor& a, const Factor& b) {
  require_legal_scales(a, b);
  const at::Tensor out = call.tensor("out");
  const at::ScalarType dtype =
      call["out_dtype"].toOptional<at::ScalarType>().value_or((out.defined() ? out : a.values).scalar_type());
  at::Tensor product = a.scaled().mm(b.scaled().t());
  if (const at::Tensor bias = call.tensor("bias"); bias.defined())
    product.add_(bias.reshape({product.size(1)}));
  if (at::isFloat8Type(dtype)) {
    if (const at::Tensor scale = call.tensor("scale_result"); scale.defined())
      product.mul_(scale.reshape({}));
    // cuBLAS saturates.
    const double largest = dtype == at::kFloat8_e5m2 ? 57344 : 448;
    product.clamp_(-largest, largest);
  }
  if (!out.defined()) return {product.to(dtype)};
  TORCH_CHECK(out.scalar_type() == dtype, "out_dtype must match output matrix type");
  at::native::resize_output(out, product.sizes());
  return {out.copy_(product)};
}

Stack scaled_mm(HostCall& call) {
  const at::Tensor a = call.tensor("self"), b = call.tensor("mat2");
  require_legal_factors(a, b);
  return scaled_product(call, {a, call.tensor("scale_a")}, {b.t(), call.tensor("scale_b").t()});
}

/// The second version names each factor's scaling, and lays out blocks of scales in another way.
Factor factor_by_recipe(const HostCall& call, const at::Tensor& values, const std::string& side) {
  constexpr std::int64_t by_row = 1, by_strip = 4, by_block = 5;
  const std::vector<at::Tensor> given = call["scale_" + side].toTensorVector();
  const std::vector<std::int64_t> recipe = call["recipe_" + side].toIntVector();
  TORCH_CHECK(given.size() == 1 && recipe.size() == 1 && (recipe[0] <= by_row || recipe[0] >= by_strip),
              "Invalid scaling configuration. Blocks of 1x16 and 1x32 need Blackwell");
  if (recipe[0] == by_row) return {values, given[0].reshape({values.size(0), 1})};
  if (recipe[0] == by_block) return {values, given[0].narrow(0, 0, blocks_in(values.size(1))).t()};
  return {values, given[0]};
}

Stack scaled_mm_v2(HostCall& call) {
  const at::Tensor a = call.tensor("self"), b = call.tensor("mat2");
  require_legal_factors(a, b);
  return scaled_product(call, factor_by_recipe(call, a, "a"), factor_by_recipe(call, b.t(), "b"));
}

}  // namespace

HostKernels scaled_product_kernels() { return {{"_scaled_mm", scaled_mm}, {"_scaled_mm_v2", scaled_mm_v2}}; }

}  // namespace crossref::harness::virtual_aten
