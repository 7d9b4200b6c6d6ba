// Three small CPU ops, which show how a project of your own is tested with crossref.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cmath>

namespace {

template <float (*function)(float)>
at::Tensor pointwise(const at::Tensor& x) {
  TORCH_CHECK(x.scalar_type() == at::kFloat, "only float32 is supported");
  // The copy is dense, so its order in memory does not matter.
  at::Tensor result = x.clone();
  float* elements = result.data_ptr<float>();
  for (int64_t i = 0; i < result.numel(); ++i) elements[i] = function(elements[i]);
  return result;
}

float relu(float x) { return x < 0 ? 0 : x; }
float cube(float x) { return x * x * x; }
float softsign(float x) { return x / (1 + std::abs(x)); }

}  // namespace

TORCH_LIBRARY(my, library) {
  library.def("relu(Tensor x) -> Tensor");
  library.def("cube(Tensor x) -> Tensor");
  library.def("softsign(Tensor self) -> Tensor");
}

TORCH_LIBRARY_IMPL(my, CPU, library) {
  library.impl("relu", &pointwise<relu>);
  library.impl("cube", &pointwise<cube>);
  library.impl("softsign", &pointwise<softsign>);
}
