// Records what a C++ model does, forwards and backwards, for `crossref model` and `crossref bisect`:
//
//   crossref::Recorder recorder;
//   for (const auto& batch : batches) {
//     optimizer.zero_grad();
//     recorder.step(model->named_parameters().pairs(), [&] {
//       torch::Tensor loss = torch::nll_loss(model->forward(batch.data), batch.target);
//       loss.backward();
//       return std::vector{loss};
//     });
//     optimizer.step();
//   }
//   recorder.save("training.pt2");
//
// Each step keeps its own copy of the weights and the inputs that it read, so that every run of the recording
// takes its gradients from the same weights. What a random op gave, such as dropout's mask, is kept as an
// input. It sees the ops of the calling thread, and those that autograd runs for it.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace crossref {

inline namespace opinfo {
struct Graph;
}

class Recorder {
 public:
  using Parameters = std::vector<std::pair<std::string, at::Tensor>>;

  Recorder();
  ~Recorder();

  /// Returns the module path and the source line of the op that is being called.
  using Locate = std::function<std::pair<std::string, std::string>()>;
  void locate_with(Locate locate) { locate_ = std::move(locate); }

  /// Runs `work`. The step's outputs are the tensors that it returns, and the gradients that the parameters
  /// then have. Throws what `work` throws, and std::runtime_error for an op whose arguments no graph can
  /// hold. The step is then left out.
  void step(const Parameters& parameters, const std::function<std::vector<at::Tensor>()>& work);

  [[nodiscard]] const Graph& graph() const { return *graph_; }

  /// Throws std::runtime_error if the file cannot be written.
  void save(const std::string& path) const;

 private:
  std::unique_ptr<Graph> graph_;
  int steps_ = 0;
  Locate locate_;
};

}  // namespace crossref
