#include "harness/torch/spec/portable_products.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <cmath>

#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "harness/torch/intercept.h"
#include "harness/torch/torch_types.h"
#include "reference/matmul_grouped.h"
#include "reference/matmul_scaled.h"

namespace crossref::harness {
namespace {

/// Labels the tensors that were widened with dtypes that the op takes. Their values stay as they are.
void restore_narrow_dtypes(Args& args) {
  const bool is_float4 = is_encoded(args.tensor("self").dtype);
  args.for_each_tensor([&](const std::string& name, Array& array) {
    if (array.dtype != DType::float32 && array.dtype != DType::float64) return;
    const bool is_narrow =
        name == "self" || name == "mat2" || (is_float4 && (name == "scale_a" || name == "scale_b"));
    array.dtype = is_narrow ? DType::float8_e4m3fn : DType::float32;
  });
}

/// It consists of ATen's ops, so that autograd can differentiate it.
at::Tensor product_of_groups(const at::Tensor& a, const at::Tensor& b, const Shape& ends) {
  if (a.dim() == 3 && b.dim() == 3) return a.bmm(b);
  if (a.dim() == 3) return product_of_groups(b.t(), a.mT(), ends).t().contiguous();
  std::vector<at::Tensor> parts;
  int64_t start = 0;
  for (const int64_t end : ends) {
    parts.push_back(b.dim() == 3 ? a.slice(0, start, end).mm(b[std::ssize(parts)])
                                 : a.slice(1, start, end).mm(b.slice(0, start, end)));
    start = end;
  }
  if (b.dim() == 2) return parts.empty() ? a.new_empty({0, a.size(0), b.size(1)}) : at::stack(parts);
  parts.push_back(a.slice(0, start).sum(1, /*keepdim=*/true).mul(NAN).expand({-1, b.size(2)}));
  return at::cat(parts);
}

}  // namespace

bool call_portable_product(const std::string& op, torch::jit::Stack& stack) {
  if (op != "aten::_scaled_mm" && op != "aten::_grouped_mm") return false;
  const Schema& schema = find_operator(op)->schema;
  const torch::jit::Stack call = torch::jit::pop(stack, schema.parameters.size());
  const at::Tensor& self = call[0].toTensor();
  Args args = describe_call(schema, call).values;
  const c10::ScalarType dtype = scalar_type(reference::dtype_argument(args, "out_dtype", plain_dtype(self)));
  if (op == "aten::_grouped_mm") {
    stack.emplace_back(product_of_groups(self, call[1].toTensor(), reference::group_ends(args)).to(dtype));
    return true;
  }
  restore_narrow_dtypes(args);
  stack.emplace_back(from_array(reference::scaled_mm(args).at(0).value).to(dtype));
  return true;
}

void with_portable_products(const std::function<void()>& work) {
  const Interception interception(Interception::Level::as_written,
                                  [](const c10::OperatorHandle& op, torch::jit::Stack& stack) {
                                    if (!call_portable_product(c10::toString(op.operator_name()), stack))
                                      op.callBoxed(stack);
                                  });
  work();
}

}  // namespace crossref::harness
