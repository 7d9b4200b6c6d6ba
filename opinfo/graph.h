// What a backend is asked to run: op calls over numbered values. One op is a one-node graph.
#pragma once

#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

namespace crossref {

struct Node {
  std::string op;                    ///< The dispatcher's name, such as "aten::add.Tensor".
  std::vector<std::size_t> args;     ///< One value for each argument of the schema.
  std::vector<std::size_t> results;  ///< One value for each return of the schema.
};

/// Values 0 to `inputs` - 1 are the graph's inputs. Nodes are in the order in which they run.
struct Graph {
  std::size_t inputs = 0;
  std::size_t values = 0;
  std::vector<Node> nodes;
  std::vector<std::size_t> outputs;

  static Graph single(const std::string& op, std::size_t args, std::size_t results) {
    Node node{.op = op, .args = std::vector<std::size_t>(args), .results = std::vector<std::size_t>(results)};
    std::iota(node.args.begin(), node.args.end(), 0);
    std::iota(node.results.begin(), node.results.end(), args);
    return {.inputs = args, .values = args + results, .nodes = {node}, .outputs = node.results};
  }
};

}  // namespace crossref
