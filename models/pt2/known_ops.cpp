#include "models/pt2/known_ops.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "harness/cases/find_subject.h"
#include "harness/torch/catalog.h"
#include "models/pt2/pt2_format.h"

namespace crossref::models::pt2 {
namespace {

struct KnownOp {
  std::string_view op;
  std::string_view python_module;  ///< Importing it registers the op.
  std::string_view aten;           ///< It takes the same arguments in the same order, and perhaps more.
  bool (*aten_takes)(const Operands& given, const Graph& graph);
};

/// ATen needs the rows of each factor to start at multiples of 16 bytes, also after a cast to a half type.
bool has_aligned_experts(const Operands& given, const Graph& graph) {
  const auto* weight = given.get_if<Expr>("weight");
  if (weight == nullptr || weight->kind != Expr::Kind::value) return false;
  const std::optional<TensorType>& type = graph.values[weight->value].type;
  const std::optional<Shape> sizes = type ? known(type->sizes) : std::nullopt;
  return sizes && sizes->size() == 3 && (*sizes)[1] % 8 == 0 && (*sizes)[2] % 8 == 0;
}

constexpr std::array known_ops = {
    // The experts of a mixture, in every dtype but bfloat16.
    KnownOp{"transformers::grouped_mm_fallback", "transformers.integrations.moe", "aten::_grouped_mm",
            has_aligned_experts},
};

}  // namespace

void adopt_known_op(Node& node, Operands& given, const Graph& graph, std::vector<std::string>& notes) {
  const auto* entry = std::ranges::find(known_ops, node.op, &KnownOp::op);
  const harness::Operator* aten =
      entry == known_ops.end() ? nullptr : harness::find_operator(std::string(entry->aten));
  if (aten == nullptr) return;
  if (harness::find_operator(node.op) != nullptr) {
    if (harness::assigned_spec(node.op).empty()) node.like = entry->aten;
    return;
  }
  if (given.items.size() > aten->schema.parameters.size() || !entry->aten_takes(given, graph))
    throw Refusal(text("it is defined in Python, so add --import {}", entry->python_module));
  const std::string note =
      text("{} is defined in Python, so {} runs in its place. To check the op itself, add --import {}.",
           node.op, entry->aten, entry->python_module);
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  node.op = entry->aten;
  for (std::size_t i = 0; i < given.items.size(); ++i) given.items[i].name = aten->schema.parameters[i].name;
}

}  // namespace crossref::models::pt2
