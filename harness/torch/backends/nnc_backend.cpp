// The backend `nnc`: LibTorch's TensorExpr fuser, which compiles runs of pointwise ops into one loop.
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/tensorexpr/kernel.h>

#include <set>

#include "base/text.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/catalog.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

namespace jit = torch::jit;

/// Without LLVM, the kernel runs on an interpreter, at about 25 microseconds an element.
constexpr int64_t most_elements = 1 << 14;

void require_small_float32(const at::Tensor& tensor) {
  if (tensor.scalar_type() != c10::kFloat) throw Declined("nnc is given only float32");
  if (tensor.numel() == 0 || tensor.numel() > most_elements)
    throw Declined(text("nnc is given only tensors of 1 to {} elements", most_elements));
}

/// Whether the tensor is how a case stores a model's Python number. Such a tensor is compiled as a constant.
bool is_number(const at::Tensor& tensor) { return tensor.dim() == 0 && tensor.scalar_type() != c10::kFloat; }

/// Converts the graph to TorchScript. A compiled kernel is valid only for the strides in its graph, so each
/// value gets the sizes and strides that eager ATen gives it for these inputs.
std::shared_ptr<jit::Graph> translate(const Graph& graph, const jit::Stack& inputs, jit::Stack& tensors) {
  auto script = std::make_shared<jit::Graph>();
  jit::Stack values(graph.values.size());
  const FindValue find = [&](std::size_t value) -> c10::IValue& { return values[value]; };
  std::map<const c10::TensorImpl*, jit::Value*> made;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const c10::IValue& input = values[graph.inputs[i].value] = inputs[i];
    if (!input.isTensor() || is_number(input.toTensor()) ||
        made.contains(input.toTensor().unsafeGetTensorImpl()))
      continue;
    require_small_float32(input.toTensor());
    made[input.toTensor().unsafeGetTensorImpl()] =
        script->addInput()->setType(c10::TensorType::create(input.toTensor()));
    tensors.push_back(input);
  }
  for (const Node& node : graph.nodes) {
    jit::Stack stack = evaluate_arguments(node, find_operator(node.op)->schema, c10::kCPU, find);
    std::vector<jit::Value*> args;
    for (const c10::IValue& arg : stack) {
      const auto known = arg.isTensor() ? made.find(arg.toTensor().unsafeGetTensorImpl()) : made.end();
      args.push_back(known != made.end()
                         ? known->second
                         : script->insertConstant(arg.isTensor() ? c10::IValue(arg.toTensor().item()) : arg));
    }
    try {
      operator_handle(node.op).callBoxed(stack);
    } catch (const c10::Error&) {
      throw Declined("nnc is given only calls that eager ATen takes");
    }
    const at::Tensor result = stack.at(0).toTensor();
    require_small_float32(result);
    jit::Node* call = script->insertNode(
        script->create(c10::Symbol::fromQualString(node.op.substr(0, node.op.find('.'))), args));
    made[result.unsafeGetTensorImpl()] = call->output()->setType(c10::TensorType::create(result));
    store_results(node, std::move(stack), find);
  }
  for (const Graph::Output& output : graph.outputs)
    script->registerOutput(made.at(values[output.value].toTensor().unsafeGetTensorImpl()));
  return script;
}

class NncBackend : public TorchBackend {
 public:
  [[nodiscard]] bool compiles() const override { return true; }

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    static const std::set<std::string> lowered = {
        "aten::abs",         "aten::add.Tensor", "aten::clamp",
        "aten::cos",         "aten::div.Tensor", "aten::erf",
        "aten::exp",         "aten::expm1",      "aten::gelu",
        "aten::hardsigmoid", "aten::hardswish",  "aten::hardtanh",
        "aten::leaky_relu",  "aten::log",        "aten::log1p",
        "aten::mul.Tensor",  "aten::neg",        "aten::pow.Tensor_Scalar",
        "aten::reciprocal",  "aten::relu",       "aten::rsqrt",
        "aten::sigmoid",     "aten::silu",       "aten::sin",
        "aten::softplus",    "aten::sqrt",       "aten::sub.Tensor",
        "aten::tanh"};
    return lowered.contains(c10::toString(op.operator_name()));
  }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    return [graph](jit::Stack& stack, Findings&) {
      jit::tensorexpr::getTEMustUseLLVMOnCPU() = false;
      jit::Stack tensors;
      const std::shared_ptr<jit::Graph> script = translate(graph, stack, tensors);
      std::optional<jit::tensorexpr::TensorExprKernel> kernel;
      try {
        kernel.emplace(script);
      } catch (const std::exception& error) {
        throw Declined(text("nnc cannot compile it: {}", first_line(error.what())));
      }
      kernel->run(tensors);
      stack = std::move(tensors);
    };
  }
};

const bool has_nnc_backend = register_backend("nnc", [] { return std::make_unique<NncBackend>(); });

}  // namespace
}  // namespace crossref::harness
