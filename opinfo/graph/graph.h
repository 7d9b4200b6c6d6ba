// What a backend is asked to run: op calls over numbered values. A model is a graph, and so is one op.
//
// A graph is a plain value, so a copy is a deep clone: it has its own nodes and its own argument and size
// expressions. It shares only the leaves, which are symbols and the bytes of weights, and both are const.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "opinfo/case/schema.h"
#include "opinfo/graph/expr.h"

namespace crossref::inline opinfo {

using Operand = BasicValue<Expr>;
using Operands = BasicArguments<Expr>;

struct Node {
  std::string name;              ///< Unique within its step.
  std::string op;                ///< The dispatcher's name, such as "aten::add.Tensor".
  Operands args;                 ///< One for each parameter of the schema, in order.
  std::vector<Operand> results;  ///< For each return of the schema: a value, a list of values, or None.
  std::string module;            ///< Such as "blocks.3.mlp".
  std::string source;            ///< "FILE:LINE: CODE"
  int step = 0;                  ///< In a recording of several training steps, from 1.
  std::string like;              ///< The op whose reference it is held to, if not its own.
  bool own_layout = false;       ///< Its results are copied into the promised strides, if they have others.
  bool may_be_wider = false;     ///< The model's code runs it in float32, which a cast has undone.
  std::vector<Node> replaces;    ///< The model's own nodes, if a rewrite put this one in their place.

  /// The values that it reads, and those that it makes.
  [[nodiscard]] std::vector<std::size_t> uses() const;
  [[nodiscard]] std::vector<std::size_t> makes() const;
  /// "gelu_3", or "step 2: gelu_3".
  [[nodiscard]] std::string label() const;
};

/// What the model's file says that a tensor will be.
struct TensorType {
  DType dtype = DType::float32;
  std::vector<Expr> sizes;
  std::optional<std::vector<Expr>> strides;
};

/// The numbers, if none of them waits for a symbol.
std::optional<Shape> known(const std::vector<Expr>& exprs);
std::vector<Expr> constants(const Shape& numbers);

/// A tensor's elements, as they lie in memory.
struct TensorData {
  DType dtype = DType::float32;
  Shape sizes;
  Shape strides;
  int64_t offset = 0;
  std::shared_ptr<const std::vector<std::byte>> bytes;
};

struct Graph {
  struct Value {
    std::string name;
    std::optional<TensorType> type;  ///< A number has none.
  };

  struct Input {
    std::size_t value = 0;
    bool is_weight = false;
    std::optional<TensorData> data;   ///< It is converted to the value's type when it is first used.
    std::optional<DType> rounded_to;  ///< On the way there.
  };

  struct Output {
    enum class Kind : uint8_t {
      result,
      state,  ///< The new content of a buffer or an input.
      probe,  ///< A tensor that is judged because a result is too small to be.
    };
    std::size_t value = 0;
    std::string name;  ///< The same in each training step.
    Kind kind = Kind::result;
  };

  std::vector<Value> values;
  std::vector<Input> inputs;
  std::vector<Node> nodes;  ///< In the order in which they run.
  std::vector<Output> outputs;
  std::string device = "cpu";  ///< The one for which the strides are promised.
  bool is_cast = false;        ///< The dtypes are then those that a cast aims at, and no promise.

  /// One call, whose arguments are the graph's inputs.
  static Graph single(const Schema& schema);

  std::size_t add_value(std::string name, std::optional<TensorType> type = std::nullopt);

  /// For each node, the values that nothing needs after it.
  [[nodiscard]] std::vector<std::vector<std::size_t>> last_uses() const;

  /// That of its first floating weight, or else of its first floating value.
  [[nodiscard]] std::optional<DType> dtype() const;
};

/// Calls `visit` on each expression in an operand, and on all within them.
template <class O, class Visit>
void walk_operand(O& operand, const Visit& visit) {
  if (auto* expr = operand.template as<Expr>()) {
    walk(*expr, visit);
  } else if (auto* list = operand.template as<Operand::List>()) {
    for (auto& item : *list) walk_operand(item, visit);
  }
}

/// A value that holds no tensor, such as a parameter's default.
Operand constant_operand(const Value& value);

}  // namespace crossref::inline opinfo
