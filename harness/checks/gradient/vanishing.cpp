// The reference may never compute those terms: it may multiply by a state of zeros where the kernel
// subtracts. But x * dx of any argument and y * dy of any result have the same physical dimension, so the
// products of the other tensors give the size of the terms.
#include "harness/checks/gradient/vanishing.h"

#include <algorithm>
#include <cmath>

namespace crossref::harness {
namespace {

double finite_size(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

double norm_of(const std::vector<double>& values) {
  double squares = 0;
  for (const double value : values) squares += finite_size(value * value);
  return std::sqrt(squares);
}

struct Product {
  const std::vector<double>& values;
  const std::vector<double>& gradient;

  [[nodiscard]] double at(std::size_t i) const { return finite_size(values[i] * gradient[i]); }
};

double largest_norm(const std::vector<Product>& products) {
  double largest = 0;
  for (const Product& product : products) {
    double squares = 0;
    for (std::size_t i = 0; i < product.values.size(); ++i) squares += product.at(i) * product.at(i);
    largest = std::max(largest, finite_size(std::sqrt(squares)));
  }
  return largest;
}

}  // namespace

std::vector<std::vector<double>> vanishing_terms(const GradientTrial& trial) {
  constexpr double negligible = 0x1p-20;
  std::vector<Product> of_leaves;
  std::vector<Product> of_results;
  of_leaves.reserve(trial.leaves.size());
  for (std::size_t leaf = 0; leaf < trial.leaves.size(); ++leaf)
    of_leaves.push_back(
        {tensor_named(trial.forward.inputs.values, trial.leaves[leaf]).real, trial.want.values[leaf].real});
  for (std::size_t i = 0; i < trial.incoming.size(); ++i) {
    if (const Array* seed = trial.incoming[i].as<Array>())
      of_results.push_back({trial.results[i]->value.real, seed->real});
  }
  // A result may be a long sum, and so far larger than any term.
  const bool leaves_tell = largest_norm(of_leaves) > negligible * largest_norm(of_results);
  const std::vector<Product>& products = leaves_tell ? of_leaves : of_results;
  const double total = largest_norm(products);

  std::vector<std::vector<double>> terms(of_leaves.size());
  for (std::size_t leaf = 0; leaf < terms.size(); ++leaf) {
    const auto& [values, gradient] = of_leaves[leaf];
    if (values.empty() || total == 0 || norm_of(gradient) > negligible * total) continue;
    const double root = std::sqrt(static_cast<double>(values.size()));
    // Divide only by sizes below 1, because an argument may be a logarithm, such as a gate, which has no
    // scale.
    const double size = norm_of(values) / root;
    const double scale = size > 0 && size < 1 ? 2 / size : 2;
    terms[leaf].assign(values.size(), scale * total / root);
    for (const Product& product : products) {
      for (std::size_t i = 0; product.values.size() == values.size() && i < values.size(); ++i)
        terms[leaf][i] = std::max(terms[leaf][i], scale * product.at(i));
    }
  }
  return terms;
}

}  // namespace crossref::harness
