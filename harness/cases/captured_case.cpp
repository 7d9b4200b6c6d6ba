#include "harness/cases/captured_case.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/files.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/subject.h"
#include "harness/torch/codec.h"
#include "opinfo/case/safetensors.h"

namespace crossref::harness {
namespace {

/// Calls `fill(name, tensor, values)` for each tensor that has elements.
template <class Fill>
void for_each_filled(Case& call, const Inputs& inputs, Fill fill) {
  std::map<std::string, const Array*> arrays;
  inputs.values.for_each_tensor([&](const std::string& name, const Array& array) { arrays[name] = &array; });
  call.args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
    if (arrays.at(name)->numel() > 0) fill(name, tensor, *arrays.at(name));
  });
}

std::vector<Number> elements(const Array& array) {
  std::vector<Number> numbers(array.whole.begin(), array.whole.end());
  numbers.insert(numbers.end(), array.real.begin(), array.real.end());
  return numbers;
}

double rounded(double number) { return std::stod(text("{:.3g}", number)); }

Fill similar(const Array& array) {
  constexpr std::size_t few = 4;
  if (is_whole(array.dtype)) {
    // Indices and offsets often have a structure that random values in the same range would lack.
    if (array.numel() <= 4096) return fill::values(elements(array));
    return fill::integers(std::ranges::min(array.whole), std::ranges::max(array.whole));
  }
  if (array.numel() <= few) return fill::values(elements(array));
  std::set<double> distinct;
  std::vector<double> finite;
  for (const double element : array.real) {
    if (distinct.size() <= few && !std::isnan(element)) distinct.insert(element);
    if (std::abs(element) < 0.99 * facts(array.dtype).max) finite.push_back(element);
  }
  if (finite.empty() || distinct.size() <= few)
    return distinct.empty() ? fill::constant(NAN) : fill::choice({distinct.begin(), distinct.end()});
  // A variance or a probability must keep its sign.
  if (const auto [low, high] = std::ranges::minmax(finite); low >= 0)
    return fill::uniform(rounded(low), rounded(high));
  double mean = 0;
  double squares = 0;
  for (const double element : finite) mean += element / finite.size();
  for (const double element : finite) squares += (element - mean) * (element - mean);
  return fill::normal(rounded(mean), rounded(std::sqrt(squares / finite.size())));
}

}  // namespace

Case case_of(const Graph& graph, const Node& node, const Inputs& inputs) {
  Case call{.op = node.op,
            .sample = node.label(),
            .args = inputs.specs,
            .like = node.like,
            .spec = node.like.empty() ? assigned_spec(node.op) : ""};
  const auto add = [&](const Operand& result) {
    ExpectedOutput& promise = call.promises.emplace_back();
    const std::optional<TensorType>& type =
        result.is_none() ? std::nullopt : graph.values[result.as<Expr>()->value].type;
    if (!type) return;
    if (!graph.is_cast) promise.dtype = type->dtype;
    promise.sizes = known(type->sizes);
    if (promise.sizes && type->strides && !node.own_layout) promise.strides = known(*type->strides);
  };
  for (const Operand& result : node.results) {
    const auto* list = result.as<Operand::List>();
    std::ranges::for_each(list != nullptr ? *list : Operand::List{result}, add);
  }
  return call;
}

SavedCase with_real_values(Case call, const Inputs& inputs, int64_t most_inline) {
  std::vector<NamedBytes> stored;
  for_each_filled(call, inputs, [&](const std::string& name, TensorSpec& tensor, const Array& values) {
    if (values.numel() <= most_inline) {
      tensor.fill = fill::values(elements(values));
      return;
    }
    stored.push_back({name, values.dtype, values.sizes,
                      std::vector<std::byte>(values.numel() * facts(values.dtype).bytes)});
    encode(values, contiguous_strides(values.sizes), stored.back().bytes.data());
    tensor.stored = StoredTensor{.key = name};
  });
  SavedCase saved{.call = std::move(call), .side_file = stored.empty() ? "" : write_safetensors(stored)};
  const std::string file = file_name(saved.call.op, ".safetensors", saved.side_file);
  saved.call.args.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
    if (tensor.stored) tensor.stored->file = file;
  });
  return saved;
}

Case with_similar_values(Case call, const Inputs& inputs) {
  for_each_filled(call, inputs, [](const std::string&, TensorSpec& tensor, const Array& values) {
    tensor.fill = similar(values);
  });
  return call;
}

}  // namespace crossref::harness
