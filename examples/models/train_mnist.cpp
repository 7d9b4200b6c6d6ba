// Trains a small convolutional net for 20 steps, and records them for `crossref model` and `crossref bisect`:
//
//   train-mnist training.pt2 [float32|bfloat16]
//
// Its digits are made up, so it needs no download: each class is a fixed pattern, under noise.
#include <ATen/Context.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/nll_loss.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <cmath>
#include <iostream>

#include <crossref/record.h>

namespace {

class Net {
 public:
  explicit Net(at::ScalarType dtype) {
    const std::vector<std::pair<std::string, std::vector<int64_t>>> layers = {
        {"conv1", {10, 1, 5, 5}}, {"conv2", {20, 10, 5, 5}}, {"fc1", {50, 320}}, {"fc2", {10, 50}}};
    for (const auto& [name, sizes] : layers) {
      const at::Tensor weight = at::randn(sizes);
      const double scale = 1 / std::sqrt(weight[0].numel());
      parameters.emplace_back(name + ".weight", weight.mul(scale).to(dtype).requires_grad_());
      parameters.emplace_back(name + ".bias", at::randn({sizes[0]}).mul(0.1).to(dtype).requires_grad_());
    }
  }

  [[nodiscard]] at::Tensor forward(at::Tensor x) const {
    const auto parameter = [&](int index) { return parameters[index].second; };
    x = at::max_pool2d(at::conv2d(x, parameter(0), parameter(1)), 2).relu();
    x = at::max_pool2d(at::conv2d(x, parameter(2), parameter(3)), 2).relu();
    x = at::dropout(at::linear(x.flatten(1), parameter(4), parameter(5)).relu(), 0.1, /*train=*/true);
    return at::linear(x, parameter(6), parameter(7)).log_softmax(1);
  }

  void descend(double rate) {
    const at::NoGradGuard no_grad;
    for (auto& [name, parameter] : parameters)
      parameter.sub_(std::exchange(parameter.mutable_grad(), {}), rate);
  }

  crossref::Recorder::Parameters parameters;
};

void train(const std::string& path, at::ScalarType dtype) {
  constexpr int steps = 20;
  constexpr int64_t batch = 16;
  at::manual_seed(0);
  Net net(dtype);
  const at::Tensor patterns = at::randn({10, 1, 28, 28});
  crossref::Recorder recorder;
  for (int step = 1; step <= steps; ++step) {
    const at::Tensor labels = at::randint(10, {batch}, at::kLong);
    const at::Tensor images =
        patterns.index_select(0, labels).add(at::randn({batch, 1, 28, 28}), 0.5).to(dtype);
    at::Tensor loss;
    recorder.step(net.parameters, [&] {
      loss = at::nll_loss(net.forward(images), labels);
      loss.backward();
      return std::vector{loss};
    });
    net.descend(0.05);
    std::cout << "step " << step << ": loss " << loss.item<double>() << '\n';
  }
  recorder.save(path);
}

}  // namespace

int main(int count, char** words) try {
  const std::string_view dtype = count == 3 ? words[2] : "float32";
  if (count < 2 || count > 3 || (dtype != "float32" && dtype != "bfloat16"))
    throw std::runtime_error("usage: train-mnist FILE [float32|bfloat16]");
  train(words[1], dtype == "float32" ? at::kFloat : at::kBFloat16);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
