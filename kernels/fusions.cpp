// The patterns by which `crossref model --fused` replaces a model's nodes with fused ops.
#include <algorithm>

#include "kernels/launch.h"
#include "opinfo/graph/replace.h"

namespace fused {
namespace {

using namespace crossref;
using Match = std::optional<Fused>;

const Operand& arg(const Node& node, const char* name) { return *node.args.find(name); }

/// The sizes of a tensor argument, or an empty shape if the kernels do not support its dtype.
Shape sizes_of(const Node& node, const char* name, const Neighbours& graph) {
  const std::optional<TensorSpec> tensor = graph.tensor(arg(node, name));
  return tensor && (tensor->dtype == DType::float32 || is_half(tensor->dtype)) ? tensor->sizes : Shape();
}

/// Whether each of these is None, or has the dtype of the first.
bool one_dtype(const Node& node, std::initializer_list<const char*> names, const Neighbours& graph) {
  return std::ranges::all_of(names, [&](const char* name) {
    const std::optional<TensorSpec> tensor = graph.tensor(arg(node, name));
    return !node.args.has(name) ||
           (tensor && tensor->dtype == graph.tensor(arg(node, *names.begin()))->dtype);
  });
}

Match add_then_rms_norm(const Node& add, const Neighbours& graph) {
  const Node* norm =
      add.op == "aten::add.Tensor" ? graph.reader(add, {"aten::rms_norm"}, /*only=*/false) : nullptr;
  if (norm == nullptr || norm->uses()[0] != add.makes()[0] || !norm->args.has("weight") ||
      !norm->args.has("eps") || !graph.is_constant_or_input(arg(*norm, "weight")))
    return std::nullopt;
  const Shape sizes = sizes_of(add, "self", graph);
  if (sizes.empty() || sizes != sizes_of(add, "other", graph) || add.args.number("alpha") != 1 ||
      sizes_of(*norm, "weight", graph).size() != 1 || !one_dtype(add, {"self", "other"}, graph) ||
      !one_dtype(*norm, {"input", "weight"}, graph))
    return std::nullopt;
  return Fused{.op = "fused::add_rms_norm",
               .args = {{"input", arg(add, "self")},
                        {"residual", arg(add, "other")},
                        {"weight", arg(*norm, "weight")},
                        {"eps", arg(*norm, "eps")}},
               .results = {norm->results[0], add.results[0]},
               .also = norm};
}

Match layer_norm(const Node& node, const Neighbours& graph) {
  if (node.op != "aten::layer_norm" || sizes_of(node, "input", graph).empty() ||
      node.args.list("normalized_shape").size() != 1 || !one_dtype(node, {"input", "weight", "bias"}, graph))
    return std::nullopt;
  return Fused{.op = "fused::layer_norm",
               .args = {{"input", arg(node, "input")},
                        {"weight", arg(node, "weight")},
                        {"bias", arg(node, "bias")},
                        {"eps", arg(node, "eps")}},
               .results = node.results};
}

Match softmax(const Node& node, const Neighbours& graph) {
  if (node.op != "aten::softmax.int" || node.args.has("dtype")) return std::nullopt;
  const int64_t rank = std::ssize(sizes_of(node, "self", graph));
  if (rank == 0 || (node.args.integer("dim") + rank) % rank != rank - 1) return std::nullopt;
  return Fused{.op = "fused::scaled_masked_softmax",
               .args = {{"input", arg(node, "self")}, {"mask", none}, {"scale", 1.0}},
               .results = node.results};
}

Match attention(const Node& node, const Neighbours& graph) {
  if (node.op != "aten::scaled_dot_product_attention") return std::nullopt;
  const Shape query = sizes_of(node, "query", graph);
  const Shape key = sizes_of(node, "key", graph);
  if (query.size() != 4 || key.size() != 4 || key != sizes_of(node, "value", graph) || query[0] != key[0] ||
      query[1] < key[1] || query[3] > Attention::max_width)
    return std::nullopt;
  Fused call{.op = "fused::attention", .results = node.results};
  for (const char* name : {"query", "key", "value", "attn_mask", "is_causal", "scale"})
    call.args.set(name, arg(node, name));
  return call;
}

Match convolution_then_relu(const Node& node, const Neighbours& graph) {
  const Node* relu = node.op == "aten::conv2d" ? graph.reader(node, {"aten::relu", "aten::relu_"}) : nullptr;
  if (relu == nullptr || sizes_of(node, "input", graph).size() != 4) return std::nullopt;
  return Fused{.op = "fused::conv_bias_relu", .args = node.args, .results = relu->results, .also = relu};
}

Match relu_then_pool(const Node& node, const Neighbours& graph) {
  const Node* pool = node.op == "aten::relu" || node.op == "aten::relu_"
                         ? graph.reader(node, {"aten::max_pool2d", "aten::max_pool2d_with_indices"})
                         : nullptr;
  if (pool == nullptr || sizes_of(node, "self", graph).size() != 4 || pool->uses().size() != 1)
    return std::nullopt;
  // Unlike relu_, the fused op does not write its input, so nothing else may read that input.
  if (node.op == "aten::relu_" && graph.readers_of(node.uses()[0]) > 1) return std::nullopt;
  return Fused{.op = "fused::relu_max_pool2d",
               .args = pool->args.with({{"self", arg(node, "self")}}),
               .results = pool->results,
               .also = pool};
}

const bool registered = register_fusions(
    {add_then_rms_norm, layer_norm, softmax, attention, convolution_then_relu, relu_then_pool});

}  // namespace
}  // namespace fused
