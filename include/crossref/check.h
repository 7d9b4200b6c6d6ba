// Checks one call or one tensor from your own C++, by the same rule as `crossref run`. <crossref/gtest.h> has
// these as GoogleTest matchers.
//
//   const crossref::Judgement verdict = crossref::check_call({"mylib::softmax", {x, -1}}, {.like =
//   "_softmax"}); if (!verdict.passed) std::cerr << verdict.message;
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace crossref {

struct Judgement {
  bool passed = false;  ///< It is also false if nothing could be checked.
  std::string message;  ///< Why it did not pass.
  /// For a tensor that did not pass, the name of a setting under which it would, if crossref knows one.
  std::string allowed_by;
};

struct OpCall {
  std::string op;                 ///< The dispatcher's name, such as "mylib::softmax".
  std::vector<c10::IValue> args;  ///< In the schema's order. Those left out take their defaults.
};

/// What a call is compared with. If both fields are empty, that is the op's own record, or else ATen in
/// float64.
struct Standard {
  std::string like;  ///< An op that it should equal.
  std::string spec;  ///< The path of a spec.
};

/// Runs every check on copies of the arguments, on their device. On the CPU that happens in a forked worker,
/// so a crash is a failure like any other.
Judgement check_call(const OpCall& call, const Standard& standard = {});

/// How accurate a tensor of a half type must be.
enum class Rounded : uint8_t {
  eager,  ///< As accurate as eager PyTorch, which rounds the result of each step.
  once,   ///< As accurate as a result that is computed in float32 and rounded once.
};

/// Compares `got` with `want`, which should be float64. `terms` is the length of the sum behind each element:
/// 1 for a pointwise op, and 256 by default. Unless it is 1, Rounded::eager allows for a few roundings of
/// terms as large as the elements of each row.
Judgement check_tensor(const at::Tensor& got, const at::Tensor& want,
                       std::optional<int64_t> terms = std::nullopt, Rounded rounded = Rounded::eager);

using TensorReference = std::function<at::Tensor(const std::vector<at::Tensor>&)>;

/// Compares `got` with what `reference` returns for the inputs in float64. Only this overload can allow for
/// cancellation, as in a sum that is nearly zero. By default, `terms` is inferred from the ops that it calls.
/// `settings` are as for `--set`, such as {{"tf32", "true"}}.
Judgement check_tensor(const at::Tensor& got, const TensorReference& reference,
                       const std::vector<at::Tensor>& inputs, std::optional<int64_t> terms = std::nullopt,
                       Rounded rounded = Rounded::eager,
                       const std::map<std::string, std::string>& settings = {});

}  // namespace crossref
