// Writes a graph in the layout of an exported program, with every input as a constant.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "harness/torch/catalog.h"
#include "models/pt2/pt2.h"
#include "models/pt2/pt2_format.h"
#include "models/torch/archive.h"

namespace crossref::models {

using namespace harness;

namespace {

using pt2::Tree;
using Kind = Parameter::Kind;

Tree choice(const std::string& kind, Tree content) { return Tree::object({{kind, std::move(content)}}); }

Tree real_tree(double real) { return std::isfinite(real) ? Tree(real) : Tree(text("{}", real)); }

Tree meta(DType dtype, const Shape& sizes, const Shape& strides, int64_t offset, const std::string& device) {
  Tree tree = {{"dtype", pt2::dtype_codes.at(static_cast<std::size_t>(dtype))},
               {"layout", pt2::strided_code},
               {"device", choice("type", device)},
               {"storage_offset", choice("as_int", offset)}};
  for (const auto& [key, numbers] : {std::pair{"sizes", &sizes}, {"strides", &strides}}) {
    tree[key] = Tree::array();
    for (const int64_t number : *numbers) tree[key].push_back(choice("as_int", number));
  }
  return tree;
}

class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph) {}

  std::string write() {
    Tree graph = {{"nodes", Tree::array()}, {"outputs", Tree::array()}, {"tensor_values", Tree::object()}};
    Tree signature = {{"input_specs", Tree::array()}, {"output_specs", Tree::array()}};
    Tree config = Tree::object();
    for (std::size_t value = 0; value < graph_.values.size(); ++value) {
      const std::optional<TensorType>& type = graph_.values[value].type;
      if (type) graph["tensor_values"][name_of(value)] = promise(*type);
    }
    for (const Graph::Input& input : graph_.inputs) {
      const std::string key = name_of(input.value);
      const TensorData& data = input.data.value();
      const std::string record = text("tensor_{}", records_.size());
      records_.emplace_back(
          "data/constants/" + record,
          std::string(reinterpret_cast<const char*>(data.bytes->hold().get()), data.bytes->size));
      config[key] = {{"path_name", record},
                     {"use_pickle", false},
                     {"tensor_meta", meta(data.dtype, data.sizes, data.strides, data.offset, "cpu")}};
      signature["input_specs"].push_back(
          choice("tensor_constant", {{"arg", choice("name", key)}, {"tensor_constant_name", key}}));
    }
    for (const Node& node : graph_.nodes) graph["nodes"].push_back(call(node));
    for (const Graph::Output& output : graph_.outputs) {
      graph["outputs"].push_back(argument(Kind::tensor, Expr::use(output.value)));
      signature["output_specs"].push_back(choice("user_output", choice("name", output.name)));
    }
    const Tree program = {{"graph_module", {{"graph", graph}, {"signature", signature}}},
                          {"schema_version", choice("major", pt2::schema_major)},
                          {"crossref", choice("format", pt2::own_format)}};
    records_.emplace_back("models/model.json", program.dump(-1, ' ', false, Tree::error_handler_t::replace));
    records_.emplace_back("data/constants/model_constants_config.json", choice("config", config).dump());
    return write_archive(records_);
  }

 private:
  /// The steps of a recording use the same names.
  [[nodiscard]] std::string name_of(std::size_t value) const {
    return text("{}.{}", graph_.values[value].name, value);
  }

  [[nodiscard]] Tree promise(const TensorType& type) const {
    const Shape unknown(type.sizes.size());
    const std::optional<Shape> sizes = known(type.sizes);
    const std::optional<Shape> strides = type.strides ? known(*type.strides) : std::nullopt;
    Tree tree = meta(type.dtype, sizes.value_or(unknown), strides.value_or(unknown), 0, graph_.device);
    const Tree open(unknown.size(), choice("as_expr", choice("expr_str", "Symbol('u')")));
    if (!sizes) tree["sizes"] = open;
    if (!strides) tree["strides"] = open;
    return tree;
  }

  [[nodiscard]] Tree argument(Kind kind, const Operand& operand) const {
    if (const auto* flag = operand.as<bool>()) return choice("as_bool", *flag);
    if (const auto* whole = operand.as<int64_t>()) return choice("as_int", *whole);
    if (const auto* real = operand.as<double>()) return choice("as_float", real_tree(*real));
    if (const auto* expr = operand.as<Expr>()) {
      if (expr->is_complex())
        return choice("as_complex", {{"real", real_tree(as_double(expr->operands[0].number))},
                                     {"imag", real_tree(as_double(expr->operands[1].number))}});
      if (expr->kind != Expr::Kind::value)
        throw std::runtime_error("a graph with symbolic arguments cannot be written");
      return choice("as_tensor", choice("name", name_of(expr->value)));
    }
    if (const auto* word = operand.as<std::string>()) {
      // A name is as good as a code, since the reader turns each code into its name.
      return kind == Kind::device ? choice("as_device", choice("type", *word)) : choice("as_string", *word);
    }
    if (operand.is_none()) return choice("as_none", true);
    Tree items = Tree::array();
    for (const Operand& item : *operand.as<Operand::List>()) items.push_back(argument(kind, item));
    return choice(kind == Kind::tensor ? "as_optional_tensors" : "as_sym_ints", items);
  }

  [[nodiscard]] Tree call(const Node& node) const {
    const std::size_t colons = node.op.find("::");
    const std::string target = text("torch.ops.{}.{}", node.op.substr(0, colons), node.op.substr(colons + 2));
    Tree tree = {
        {"target", target}, {"name", node.name}, {"inputs", Tree::array()}, {"outputs", Tree::array()}};
    tree["metadata"] = {{"nn_module_stack", text("@{},{},", node.call, node.module)},
                        {"source", node.source},
                        {"step", std::to_string(node.step)}};
    const Schema& schema = find_operator(node.op)->schema;
    for (const auto& [name, operand] : node.args.items)
      tree["inputs"].push_back({{"name", name}, {"arg", argument(schema.find(name)->kind, operand)}});
    for (const Operand& result : node.results) tree["outputs"].push_back(argument(Kind::tensor, result));
    return tree;
  }

  const Graph& graph_;
  std::vector<std::pair<std::string, std::string>> records_;
};

}  // namespace

std::string write_model(const Graph& graph) { return Writer(graph).write(); }

}  // namespace crossref::models
