// Turns the op calls of one step of a model into the nodes of a graph.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <crossref/record.h>

#include <map>
#include <mutex>

#include "opinfo/case/schema.h"
#include "opinfo/graph/graph.h"

namespace crossref::models {

/// A tensor that no recorded op has made becomes an input, with the values that it has when it is first read.
/// So does what a random op gives. Its members throw std::runtime_error for what no graph can hold.
class RecordedStep {
 public:
  /// Sets the module, the call and the source line of the op that is being called. It may be empty.
  using Locate = std::function<void(Node&)>;

  /// `number` is the nodes' `step`. The graph must outlive this.
  RecordedStep(Graph& graph, int number, const Recorder::Parameters& parameters, Locate locate);

  /// Runs `work`, and adds the ops that it calls.
  void record(const std::function<void()>& work);

  void add_output(const at::Tensor& tensor, const std::string& name);

 private:
  /// Autograd makes new tensors over the same memory without telling the dispatcher, so this is what tells
  /// tensors apart.
  using Geometry = std::tuple<Shape, Shape, int64_t, c10::ScalarType>;

  struct Memory {
    c10::weak_intrusive_ptr<c10::StorageImpl> held;  ///< It keeps the address from being used again.
    std::map<Geometry, std::size_t> views;
  };

  static Geometry geometry(const at::Tensor& tensor);

  void call(const c10::OperatorHandle& handle, torch::jit::Stack& stack);
  void call_dropout(const c10::OperatorHandle& handle, torch::jit::Stack& stack);
  Memory& memory(const at::Tensor& tensor);
  std::size_t add_value(const at::Tensor& tensor, const std::string& name);
  std::size_t value_of(const at::Tensor& tensor, Node& reader);
  Operand operand(Parameter::Kind kind, const c10::IValue& value, Node& reader);
  Operand result(const c10::IValue& value, const std::string& name);
  Operand forget(const c10::IValue& value);

  Graph& graph_;
  int number_;
  Locate locate_;
  std::mutex mutex_;
  std::map<const c10::StorageImpl*, std::string> parameters_;
  std::map<const c10::StorageImpl*, Memory> memories_;
  std::map<std::string, int> uses_;
};

}  // namespace crossref::models
