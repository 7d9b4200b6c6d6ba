// The graph that a backend runs: a list of op calls over numbered values. It represents either a model or a
// single op.
// Copying a graph makes a deep clone, with its own nodes and its own argument and size expressions. Only the
// symbols and the bytes of the weights are shared, and both are const.
#pragma once

#include <cstddef>
#include <functional>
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
  int call = 0;                  ///< Which call of that module it is in, counted from 0.
  std::string source;            ///< "FILE:LINE: CODE"
  int step = 0;                  ///< Its step in a recording of several training steps, counted from 1.
  std::string like;              ///< The op whose reference it is compared with, if that is not `op`.
  /// Its results may have any strides, and are copied into the strides that the graph expects.
  bool own_layout = false;
  std::vector<Node> replaces;  ///< The original nodes, if a rewrite replaced them with this one.

  /// The indices of the values that the node reads, and of those that it produces.
  [[nodiscard]] std::vector<std::size_t> uses() const;
  [[nodiscard]] std::vector<std::size_t> makes() const;
  /// "gelu_3", or "step 2: gelu_3".
  [[nodiscard]] std::string label() const;
};

/// A tensor's dtype, sizes and strides, as the model's file declares them.
struct TensorType {
  DType dtype = DType::float32;
  std::vector<Expr> sizes;
  std::optional<std::vector<Expr>> strides;
};

/// Evaluates the expressions. Returns nullopt if any of them still depends on a symbol.
std::optional<Shape> known(const std::vector<Expr>& exprs);
std::vector<Expr> constants(const Shape& numbers);

/// Bytes that are in memory, or that stay in a file until they are needed.
struct TensorBytes {
  std::size_t size = 0;
  /// The bytes are readable while the pointer lives. Throws InputError if their file cannot be read.
  std::function<std::shared_ptr<const std::byte>()> hold;
};

std::shared_ptr<const TensorBytes> in_memory(std::vector<std::byte> bytes);

/// A tensor's elements, as they lie in memory.
struct TensorData {
  DType dtype = DType::float32;
  Shape sizes;
  Shape strides;
  int64_t offset = 0;
  std::shared_ptr<const TensorBytes> bytes;
};

struct Graph {
  struct Value {
    std::string name;
    std::optional<TensorType> type;  ///< Not set if the value is a number.
  };

  struct Input {
    std::size_t value = 0;
    bool is_weight = false;
    std::optional<TensorData> data;   ///< It is converted to the value's type when it is first used.
    std::optional<DType> rounded_to;  ///< The data is rounded to this dtype before it is converted.
  };

  struct Output {
    enum class Kind : uint8_t {
      result,
      state,  ///< The new content of a buffer or an input.
      probe,  ///< An intermediate tensor that is compared because a result is too small to judge.
    };
    std::size_t value = 0;
    std::string name;  ///< The same in each training step.
    Kind kind = Kind::result;
  };

  std::vector<Value> values;
  std::vector<Input> inputs;
  std::vector<Node> nodes;  ///< In the order in which they run.
  std::vector<Output> outputs;
  std::string device = "cpu";  ///< The device for which the declared strides hold.
  bool is_cast = false;        ///< The dtypes are the targets of a cast, so the actual ones may differ.

  /// Makes a graph of one call, whose arguments are the graph's inputs.
  static Graph single(const Schema& schema);

  std::size_t add_value(std::string name, std::optional<TensorType> type = std::nullopt);

  /// For each node, the values that nothing needs after it.
  [[nodiscard]] std::vector<std::vector<std::size_t>> last_uses() const;

  /// The dtype of its first floating weight, or else of its first floating value.
  [[nodiscard]] std::optional<DType> dtype() const;
};

/// Calls `visit` on each expression in an operand, and on all their subexpressions.
template <class O, class Visit>
void walk_operand(O& operand, const Visit& visit) {
  if (auto* expr = operand.template as<Expr>()) {
    walk(*expr, visit);
  } else if (auto* list = operand.template as<Operand::List>()) {
    for (auto& item : *list) walk_operand(item, visit);
  }
}

/// Converts a value that holds no tensor, such as a parameter's default, to an operand.
Operand constant_operand(const Value& value);

}  // namespace crossref::inline opinfo
