#include "opinfo/graph/graph.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "opinfo/graph/rewrite.h"
#include "tests/support/property.h"

namespace crossref::graph_test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

std::size_t below(std::size_t count) {
  return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, count));
}

/// Nodes that replace others, whose arguments are lists within lists of arithmetic on one symbol.
class RandomGraph {
 public:
  Graph make() {
    const auto bytes = in_memory(std::vector<std::byte>(12));
    graph_.inputs.push_back({.value = graph_.add_value("x", TensorType{.sizes = {Expr::of(symbol_)}}),
                             .data = TensorData{.sizes = {3}, .strides = {1}, .bytes = bytes}});
    for (std::size_t count = 1 + below(5); count > 0; --count) graph_.nodes.push_back(node(2));
    graph_.outputs.push_back({.value = graph_.values.size() - 1, .name = "y"});
    return graph_;
  }

 private:
  Expr size(int depth) {
    if (depth > 0 && below(3) > 0) return Expr::call("add", {size(depth - 1), size(depth - 1)});
    return below(2) == 0 ? Expr::of(symbol_) : Expr::constant(int64_t{2});
  }

  Operand operand(int depth) {
    if (depth > 0 && below(2) == 0) return Operand::List{operand(depth - 1), operand(depth - 1)};
    return below(2) == 0 ? size(3) : Expr::use(below(graph_.values.size()));
  }

  Node node(int depth) {
    Node made{
        .name = text("n{}", graph_.values.size()),
        .op = "aten::view",
        .args = {
            {"self", Expr::use(below(graph_.values.size()))}, {"size", operand(3)}, {"dtype", "float32"}}};
    if (depth > 0 && below(2) == 0) made.replaces.push_back(node(depth - 1));
    made.results.emplace_back(
        Expr::use(graph_.add_value(made.name, TensorType{.sizes = {size(3)}, .strides = {{size(2)}}})));
    return made;
  }

  std::shared_ptr<const Symbol> symbol_ = std::make_shared<const Symbol>(Symbol{.name = "s"});
  Graph graph_;
};

/// Every part of a graph that can be changed.
struct Parts {
  std::vector<Expr*> exprs;
  std::vector<std::string*> words;
  std::vector<DType*> dtypes;

  explicit Parts(Graph& graph) {
    for (Graph::Value& value : graph.values) {
      words.push_back(&value.name);
      dtypes.push_back(&value.type->dtype);
      for (Expr& size : value.type->sizes) walk(size, [&](Expr& expr) { exprs.push_back(&expr); });
      if (value.type->strides) walk(value.type->strides->at(0), [&](Expr& expr) { exprs.push_back(&expr); });
    }
    for (Node& node : graph.nodes) add(node);
  }

  void add(Node& node) {
    words.push_back(&node.op);
    for (auto& item : node.args.items) {
      words.push_back(&item.name);
      if (auto* word = item.value.as<std::string>()) words.push_back(word);
      walk_operand(item.value, [&](Expr& expr) { exprs.push_back(&expr); });
    }
    walk_operand(node.results[0], [&](Expr& expr) { exprs.push_back(&expr); });
    for (Node& original : node.replaces) add(original);
  }

  [[nodiscard]] std::string printed() const {
    std::string all;
    for (const Expr* expr : exprs)
      all += text("{} {} {} {} {} {}; ", static_cast<int>(expr->kind), as_double(expr->number), expr->value,
                  expr->symbol ? expr->symbol->name : "", expr->function, expr->operands.size());
    for (const std::string* word : words) all += *word + "; ";
    for (const DType* dtype : dtypes) all += name(*dtype);
    return all;
  }

  /// Inner expressions go first, since a change to an outer one frees them.
  void scramble() {
    for (auto expr = exprs.rbegin(); expr != exprs.rend(); ++expr) **expr = Expr::call("changed", {});
    for (std::string* word : words) *word = "changed";
    for (DType* dtype : dtypes) *dtype = DType::int8;
  }
};

TEST(Graph, NoChangeToACloneReachesTheOriginal) {
  EXPECT_TRUE(holds([] {
    Graph original = RandomGraph().make();
    const std::string before = Parts(original).printed();
    const std::size_t begin = below(original.nodes.size());
    std::vector<Graph> clones = {
        original,
        specialised(original, "x"),
        cast(original, DType::bfloat16),
        in_float64(original),
        in_memory_format(original, "contiguous"),
        with_probes(original, 16),
        cut(original, begin, begin + 1 + below(original.nodes.size() - begin)).graph};
    for (Graph& clone : clones) {
      Parts(clone).scramble();
      RC_ASSERT(Parts(original).printed() == before);
    }
  }));
}

TEST(Graph, ACloneSharesSymbolsAndWeightsAndNothingElse) {
  EXPECT_TRUE(holds([] {
    Graph original = RandomGraph().make();
    Graph clone = in_float64(original);
    RC_ASSERT(clone.inputs[0].data->bytes.get() == original.inputs[0].data->bytes.get());
    const Parts own(original);
    const Parts cloned(clone);
    RC_ASSERT(own.exprs.size() == cloned.exprs.size());
    for (std::size_t i = 0; i < own.exprs.size(); ++i) {
      RC_ASSERT(own.exprs[i] != cloned.exprs[i]);
      RC_ASSERT(own.exprs[i]->symbol.get() == cloned.exprs[i]->symbol.get());
    }
  }));
}

/// b = f(a), c = f(b), d = f(c, b)
Graph residual() {
  Graph graph;
  graph.inputs.push_back({.value = graph.add_value("a")});
  for (const Operand::List& uses :
       {Operand::List{Expr::use(0)}, {Expr::use(1)}, {Expr::use(2), Expr::use(1)}})
    graph.nodes.push_back({.args = {{"tensors", uses}}, .results = {Expr::use(graph.add_value(""))}});
  graph.outputs.push_back({.value = 3});
  return graph;
}

TEST(Graph, AValueDiesAtItsLastUseUnlessItIsAnOutput) {
  const auto dying = residual().last_uses();
  EXPECT_THAT(dying[0], ElementsAre(0));
  EXPECT_THAT(dying[1], ElementsAre());
  EXPECT_THAT(dying[2], UnorderedElementsAre(1, 2));
}

TEST(Graph, ARegionTakesWhatItReadsAndGivesWhatIsReadLater) {
  const Region front = cut(residual(), 0, 2);
  EXPECT_THAT(front.inputs, ElementsAre(0));
  EXPECT_THAT(front.outputs, UnorderedElementsAre(1, 2));
  const Region back = cut(residual(), 1, 3);
  EXPECT_THAT(back.inputs, ElementsAre(1));
  EXPECT_THAT(back.outputs, ElementsAre(3));
}

}  // namespace
}  // namespace crossref::graph_test
