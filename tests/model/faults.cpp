// Kernels whose faults need a model to show, and a fuser that miscompiles.
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <torch/library.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include "harness/torch/backends/torch_backend.h"

namespace {

using namespace crossref::harness;

using at::Tensor;

Tensor column_major_gelu(const Tensor& x) {
  return at::gelu(x).transpose(-1, -2).contiguous().transpose(-1, -2);
}
Tensor tanh_gelu(const Tensor& x) { return at::gelu(x, "tanh"); }

Tensor flipped_gelu(const Tensor& x) { return at::gelu(x).flip(-1); }

Tensor scribbling_gelu(const Tensor& x) {
  Tensor y = at::gelu(x);
  x.zero_();
  return y;
}

/// Each call overwrites what the last one returned.
Tensor gelu_into_one_buffer(const Tensor& x) {
  static const Tensor buffer = at::empty({4096}, x.options());
  return buffer.narrow(0, 0, x.numel()).view(x.sizes()).copy_(at::gelu(x));
}

/// It keeps the width of its first call.
Tensor forgetful_gelu(const Tensor& x) {
  static const int64_t width = x.size(-1);
  Tensor y = at::gelu(x);
  y.slice(-1, width).zero_();
  return y;
}

/// Within its noise, but several units in the last place from the truth.
Tensor rough_tanh(const Tensor& x) { return x.to(at::kDouble).tanh().mul(1 + 6e-7).to(x.scalar_type()); }

Tensor picky_gelu(const Tensor& x) {
  TORCH_CHECK(x.size(-1) != 24, "width 24 is unsupported");
  return at::gelu(x);
}

Tensor crashing_gelu(const Tensor& x) {
  if (x.size(-1) == 24) std::raise(SIGSEGV);
  return at::gelu(x);
}

Tensor hanging_gelu(const Tensor& x) {
  while (x.size(-1) == 24) pause();
  return at::gelu(x);
}

Tensor appending_gelu(const Tensor& x) {
  std::ofstream("net.pt2", std::ios::app) << '.';
  return at::gelu(x);
}

/// In float32, a width of 8 spoils later calls of width 16. A width of 24 crashes, and one of 40 is wrong.
Tensor faulty_relu(const Tensor& x) {
  static bool is_spoiled = false;
  const int64_t width = x.scalar_type() == at::kFloat ? x.size(-1) : 0;
  is_spoiled = is_spoiled || width == 8;
  if (width == 24) std::raise(SIGSEGV);
  return x.clamp_min(width == 40 || (width == 16 && is_spoiled) ? -0.1 : 0);
}

/// As nnc, but where it fuses a product into a difference, it adds.
class BadFuser : public TorchBackend {
 public:
  [[nodiscard]] bool compiles() const override { return true; }
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return as_torch(*nnc_).has_kernel(op);
  }

  [[nodiscard]] Program prepare(const crossref::Graph& graph) override {
    crossref::Graph changed = graph;
    for (std::size_t i = 1; i < changed.nodes.size(); ++i) {
      if (changed.nodes[i - 1].op == "aten::mul.Tensor" && changed.nodes[i].op == "aten::sub.Tensor")
        changed.nodes[i].op = "aten::add.Tensor";
    }
    return as_torch(*nnc_).prepare(changed);
  }

 private:
  std::unique_ptr<Backend> nnc_ = make_backend("nnc");
};

const bool registered = register_backend("bad_fuser", [] { return std::make_unique<BadFuser>(); });

}  // namespace

TORCH_LIBRARY(faults, m) {
  const auto define = [&](const char* schema, auto* kernel) {
    m.def(schema, torch::dispatch(c10::DispatchKey::CPU, kernel));
  };
  define("column_major_gelu(Tensor x) -> Tensor", &column_major_gelu);
  define("honest_gelu(Tensor x) -> Tensor", &column_major_gelu);
  define("tanh_gelu(Tensor x) -> Tensor", &tanh_gelu);
  define("gelu_into_one_buffer(Tensor x) -> Tensor", &gelu_into_one_buffer);
  define("forgetful_gelu(Tensor x) -> Tensor", &forgetful_gelu);
  define("scribbling_gelu(Tensor x) -> Tensor", &scribbling_gelu);
  define("flipped_gelu(Tensor x) -> Tensor", &flipped_gelu);
  define("rough_tanh(Tensor x) -> Tensor", &rough_tanh);
  define("picky_gelu(Tensor x) -> Tensor", &picky_gelu);
  define("crashing_gelu(Tensor x) -> Tensor", &crashing_gelu);
  define("appending_gelu(Tensor x) -> Tensor", &appending_gelu);
  define("hanging_gelu(Tensor x) -> Tensor", &hanging_gelu);
}

TORCH_LIBRARY_IMPL(faults, Meta, m) { m.impl("honest_gelu", &column_major_gelu); }

TORCH_LIBRARY_IMPL(aten, CPU, m) {
  if (std::getenv("FAULTY_RELU") != nullptr) m.impl("relu", &faulty_relu);
}
