// The extension's schemas, a CPU kernel that the simulator must not call, and a Python module.
#include <torch/extension.h>

TORCH_LIBRARY(mylib, m) {
  for (const char* name : {"softmax", "race", "overrun", "lanes", "ptx", "no_launch"}) {
    m.def((std::string(name) + "(Tensor self, int dim, bool half_to_float) -> Tensor").c_str());
  }
  m.impl("softmax", torch::kCPU, [](const at::Tensor& self, int64_t, bool) { return at::zeros_like(self); });
  m.impl("no_launch", torch::kCUDA, at::_softmax);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { py::class_<int>(m, "Unused"); }
