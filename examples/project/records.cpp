// A plug-in that registers a record for my::softsign. It reuses the registry's sample generators, and its
// reference is independent of ATen.
#include <crossref/op_info.h>

#include <cmath>

namespace {

using namespace crossref;

Outputs softsign(const Args& args) {
  Array result = args.tensor("self");
  for (double& x : result.real) x /= 1 + std::abs(x);
  return reference::outputs(std::move(result));
}

const bool registered = register_ops({{.name = "my::softsign",
                                       .dtypes = {DType::float32},
                                       .samples = unary(),
                                       .reference = softsign,
                                       .layout = layout::like_operands({"self"})}});

}  // namespace
