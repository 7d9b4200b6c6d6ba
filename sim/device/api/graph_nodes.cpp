// Graphs: building them node by node, launching them, and updating them.
#include <span>

#include "sim/device/api/copies.h"
#include "sim/device/api/exports.h"
#include "sim/device/kernels.h"

namespace crossref::sim::device {
namespace {

using NodeList = const Node* const*;

struct KernelNode {
  void* function;
  Dim3 grid, block;
  unsigned dynamic_shared;
  void **arguments, **extra;
};

struct FillNode {
  std::uint64_t to;
  std::size_t pitch;
  unsigned value, element_bytes;
  std::size_t width, height;
};

struct HostNode {
  void (*function)(void*);
  void* data;
};

Operation operation_for(const KernelNode* node) {
  return launching(
      {out(node).function, node->grid, node->block, node->dynamic_shared, node->arguments, node->extra},
      this_thread().device);
}

Operation operation_for(const FillNode* node) {
  return filling({{out(node).to, node->pitch},
                  {node->width * node->element_bytes, node->height},
                  node->value,
                  node->element_bytes});
}

Operation operation_for(const HostNode* node) {
  require(out(node).function != nullptr);
  return calling([call = *node] { call.function(call.data); });
}

Operation operation_for(const BoxCopy* box) { return copying(copy_of(box)); }

Operation running(const std::shared_ptr<GraphExec>& graph) {
  return {NodeType::graph, "a graph", [graph](const Turn& turn) { graph->run(turn); }};
}

Graph& graph_of(void* handle) { return *handles<Graph>().at(handle); }

template <class Make>
int add_node(void** node, void* handle, NodeList dependencies, std::size_t count, Make make) {
  return traced([&] {
    Graph& graph = graph_of(handle);
    require(node != nullptr && (count == 0 || dependencies != nullptr));
    std::vector<const Node*> checked;
    for (const Node* other : std::span(dependencies, count)) checked.push_back(&graph.node(other));
    *node = &graph.add(make(), std::move(checked));
  });
}

/// `graph` is the launchable copy to change, or null to change the node itself.
template <class Parameters>
int set_node(void* graph, void* node, const Parameters* parameters) {
  return traced([=] {
    Operation& present = graph != nullptr ? handles<GraphExec>().at(graph)->operation_of(node)
                                          : handles<Node>().at(node)->operation;
    Operation operation = operation_for(parameters);
    require(operation.type == present.type);
    present = std::move(operation);
  });
}

/// With no room given, it only counts them.
void list_nodes(const std::vector<const Node*>& nodes, const Node** room, std::size_t* count) {
  for (std::size_t index = 0; room != nullptr && index < out(count); ++index)
    room[index] = index < nodes.size() ? nodes[index] : nullptr;
  out(count) = room != nullptr ? std::min(*count, nodes.size()) : nodes.size();
}

int list_graph(void* graph, const Node** room, std::size_t* count, bool only_roots) {
  return answer([=] {
    std::vector<const Node*> nodes;
    for (const auto& node : graph_of(graph).nodes) {
      if (!only_roots || node->dependencies.empty()) nodes.push_back(node.get());
    }
    list_nodes(nodes, room, count);
  });
}

/// The program's references are counted here, and each graph holds a share of `object`.
struct UserObject {
  std::shared_ptr<void> object;
  unsigned references{};
};

void release_user_object(void* handle, unsigned count) {
  UserObject& user = *handles<UserObject>().at(handle);
  require(count <= user.references);
  user.references -= count;
  if (user.references == 0) handles<UserObject>().remove(handle);
}

}  // namespace

CROSSREF_EXPORT int cudaGraphCreate(void** graph) {
  return answer([=] { out(graph) = handles<Graph>().add(std::make_shared<Graph>()); });
}

CROSSREF_EXPORT int cudaGraphDestroy(void* graph) {
  return traced_query([=] { handles<Graph>().remove(graph); });
}

CROSSREF_EXPORT int cudaGraphClone(void** clone, void* original) {
  return answer([=] {
    const auto copy = std::make_shared<Graph>();
    std::unordered_map<const Node*, const Node*> copies;
    for (const auto& node : graph_of(original).nodes)
      copies[node.get()] = &copy->add(node->operation, node->dependencies);
    for (const auto& node : copy->nodes) {
      for (const Node*& other : node->dependencies) other = copies.at(other);
    }
    copy->kept = graph_of(original).kept;
    out(clone) = handles<Graph>().add(copy);
  });
}

CROSSREF_EXPORT int cudaGraphAddKernelNode(void** node, void* graph, NodeList after, std::size_t count,
                                           const KernelNode* kernel) {
  return add_node(node, graph, after, count, [=] { return operation_for(kernel); });
}

CROSSREF_EXPORT int cudaGraphAddMemcpyNode(void** node, void* graph, NodeList after, std::size_t count,
                                           const BoxCopy* copy) {
  return add_node(node, graph, after, count, [=] { return operation_for(copy); });
}

CROSSREF_EXPORT int cudaGraphAddMemcpyNode1D(void** node, void* graph, NodeList after, std::size_t count,
                                             void* to, const void* from, std::size_t bytes,
                                             unsigned direction) {
  return add_node(node, graph, after, count, [=] { return copying(copy_of(to, from, bytes, direction)); });
}

CROSSREF_EXPORT int cudaGraphAddMemsetNode(void** node, void* graph, NodeList after, std::size_t count,
                                           const FillNode* fill) {
  return add_node(node, graph, after, count, [=] { return operation_for(fill); });
}

CROSSREF_EXPORT int cudaGraphAddHostNode(void** node, void* graph, NodeList after, std::size_t count,
                                         const HostNode* call) {
  return add_node(node, graph, after, count, [=] { return operation_for(call); });
}

CROSSREF_EXPORT int cudaGraphAddEmptyNode(void** node, void* graph, NodeList after, std::size_t count) {
  return add_node(node, graph, after, count, [] { return Operation{}; });
}

CROSSREF_EXPORT int cudaGraphAddChildGraphNode(void** node, void* graph, NodeList after, std::size_t count,
                                               void* child) {
  return add_node(node, graph, after, count,
                  [=] { return running(std::make_shared<GraphExec>(graph_of(child))); });
}

CROSSREF_EXPORT int cudaGraphAddEventRecordNode(void** node, void* graph, NodeList after, std::size_t count,
                                                void* event) {
  return add_node(node, graph, after, count, [=] { return recording(handles<Event>().at(event)); });
}

CROSSREF_EXPORT int cudaGraphAddEventWaitNode(void** node, void* graph, NodeList after, std::size_t count,
                                              void* event) {
  return add_node(node, graph, after, count, [=] { return waiting_for(handles<Event>().at(event)); });
}

/// CUDA 12 has the count where CUDA 13 has a pointer to the edges' data, under the same name.
CROSSREF_EXPORT int cudaGraphAddDependencies(void* handle, NodeList from, NodeList to, Word edges,
                                             std::size_t count) {
  constexpr Word lowest_pointer = 1 << 16;
  if (edges != 0 && edges < lowest_pointer) count = edges;
  return answer([=] {
    const Graph& graph = graph_of(handle);
    for (std::size_t index = 0; from != nullptr && to != nullptr && index < count; ++index)
      graph.node(to[index]).dependencies.push_back(&graph.node(from[index]));
  });
}

CROSSREF_EXPORT int cudaGraphGetNodes(void* graph, const Node** nodes, std::size_t* count) {
  return list_graph(graph, nodes, count, false);
}
CROSSREF_EXPORT int cudaGraphGetRootNodes(void* graph, const Node** nodes, std::size_t* count) {
  return list_graph(graph, nodes, count, true);
}

CROSSREF_EXPORT int cudaGraphNodeGetType(void* node, int* type) {
  return answer([=] { out(type) = static_cast<int>(handles<Node>().at(node)->operation.type); });
}

CROSSREF_EXPORT int cudaGraphKernelNodeSetParams(void* node, const KernelNode* kernel) {
  return set_node(nullptr, node, kernel);
}
CROSSREF_EXPORT int cudaGraphMemcpyNodeSetParams(void* node, const BoxCopy* copy) {
  return set_node(nullptr, node, copy);
}
CROSSREF_EXPORT int cudaGraphMemsetNodeSetParams(void* node, const FillNode* fill) {
  return set_node(nullptr, node, fill);
}
CROSSREF_EXPORT int cudaGraphHostNodeSetParams(void* node, const HostNode* call) {
  return set_node(nullptr, node, call);
}
CROSSREF_EXPORT int cudaGraphExecKernelNodeSetParams(void* graph, void* node, const KernelNode* kernel) {
  return set_node(graph, node, kernel);
}
CROSSREF_EXPORT int cudaGraphExecMemcpyNodeSetParams(void* graph, void* node, const BoxCopy* copy) {
  return set_node(graph, node, copy);
}
CROSSREF_EXPORT int cudaGraphExecMemsetNodeSetParams(void* graph, void* node, const FillNode* fill) {
  return set_node(graph, node, fill);
}
CROSSREF_EXPORT int cudaGraphExecHostNodeSetParams(void* graph, void* node, const HostNode* call) {
  return set_node(graph, node, call);
}

CROSSREF_EXPORT int cudaGraphInstantiateWithFlags(void** launchable, void* graph) {
  return answer(
      [=] { out(launchable) = handles<GraphExec>().add(std::make_shared<GraphExec>(graph_of(graph))); });
}

CROSSREF_EXPORT int cudaGraphInstantiate(void** launchable, void* graph) {
  return cudaGraphInstantiateWithFlags(launchable, graph);
}

CROSSREF_EXPORT int cudaGraphExecDestroy(void* graph) {
  return traced_query([=] { handles<GraphExec>().remove(graph); });
}

CROSSREF_EXPORT int cudaGraphExecUpdate(void* launchable, void* graph, void* result) {
  struct Result {
    int code;
    void* nodes[2];
  };
  constexpr int topology_changed = 2;
  return traced([=] {
    const bool is_updated = handles<GraphExec>().at(launchable)->update(graph_of(graph));
    out(static_cast<Result*>(result)) = {is_updated ? 0 : topology_changed};
    require(is_updated, Error::graph_update);
  });
}

CROSSREF_EXPORT int cudaGraphUpload() { return accept_call(); }

CROSSREF_EXPORT int cudaGraphLaunch(void* graph, void* stream) {
  return traced([=] { submit(stream_of(stream), running(handles<GraphExec>().at(graph))); });
}

CROSSREF_EXPORT int cudaUserObjectCreate(void** handle, void* pointer, void (*destroy)(void*),
                                         unsigned references) {
  return answer([=] {
    require(handle != nullptr && destroy != nullptr && references > 0);
    *handle =
        handles<UserObject>().add(std::make_shared<UserObject>(UserObject{{pointer, destroy}, references}));
  });
}

CROSSREF_EXPORT int cudaUserObjectRetain(void* handle, unsigned count) {
  return query([=] { handles<UserObject>().at(handle)->references += count; });
}

CROSSREF_EXPORT int cudaUserObjectRelease(void* handle, unsigned count) {
  return query([=] { release_user_object(handle, count); });
}

CROSSREF_EXPORT int cudaGraphRetainUserObject(void* graph, void* handle, unsigned count, unsigned moves) {
  return answer([=] {
    graph_of(graph).kept.push_back(handles<UserObject>().at(handle)->object);
    if (moves != 0) release_user_object(handle, count);
  });
}

CROSSREF_DRIVER(cuGraphCreate, cudaGraphCreate)
CROSSREF_DRIVER(cuGraphDestroy, cudaGraphDestroy)
CROSSREF_DRIVER(cuGraphClone, cudaGraphClone)
CROSSREF_DRIVER(cuGraphGetNodes, cudaGraphGetNodes)
CROSSREF_DRIVER(cuGraphGetRootNodes, cudaGraphGetRootNodes)
CROSSREF_DRIVER(cuGraphNodeGetType, cudaGraphNodeGetType)
CROSSREF_DRIVER(cuGraphInstantiateWithFlags, cudaGraphInstantiateWithFlags)
CROSSREF_DRIVER(cuGraphExecDestroy, cudaGraphExecDestroy)
CROSSREF_DRIVER(cuGraphUpload, cudaGraphUpload)
CROSSREF_DRIVER(cuGraphLaunch, cudaGraphLaunch)
CROSSREF_PER_THREAD(cudaGraphLaunch)
CROSSREF_PER_THREAD(cudaGraphUpload)
CROSSREF_PER_THREAD(cuGraphLaunch)
CROSSREF_PER_THREAD(cuGraphUpload)

}  // namespace crossref::sim::device
