// The types that the parts of the `gradient` check share. A leaf is a tensor argument that requires grad.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"
#include "harness/checks/sensitivity.h"

namespace crossref::harness {

/// For each of the op's results, with lists flattened, its incoming gradient or None.
using Incoming = Args::Value::List;

struct Gradients {
  std::vector<Array> values;  ///< One for each leaf. It is zeros if no gradient reached the leaf.
  std::vector<bool> used;     ///< For each incoming gradient, whether its result takes one.
  /// Only LibTorch's own derivative formulas were used, so finite differences would add nothing.
  bool is_builtin = false;
  std::vector<bool> is_handwritten;  ///< See Pass::is_handwritten. It is set only for a kernel's gradients.
};

/// Computes the gradients for the given arguments, or nullopt if there are none at that point.
using Differentiate = std::function<std::optional<Gradients>(const Args&, const Incoming&)>;

/// The same call with float64 or complex128 for each floating tensor and dtype.
Args widened(const Schema& schema, Args args);

/// The reference for gradients. It runs autograd in float64 on dense CPU tensors, through the op that the
/// subject is like, or its spec's reference, or else the op itself.
class Twin {
 public:
  Twin(const Subject& subject, std::vector<std::string> leaves)
      : subject_(subject), leaves_(std::move(leaves)) {}

  /// Whether it differentiates the op under test itself, and so shares any bug in that op's derivative
  /// formula.
  [[nodiscard]] bool is_the_op() const { return !subject_.likeness && !subject_.composition; }

  std::optional<Gradients> operator()(const Args& args, const Incoming& incoming) const {
    return run(args, incoming, /*widens=*/true);
  }

  /// Computes the gradients in the arguments' own dtypes, as eager PyTorch does.
  [[nodiscard]] std::optional<Gradients> eager(const Args& args, const Incoming& incoming) const {
    return run(args, incoming, /*widens=*/false);
  }

  /// Whether PyTorch says that one of the leaves is a constant, as the class weights of a loss are.
  [[nodiscard]] bool refuses(const Args& args, const Incoming& incoming) const;

 private:
  [[nodiscard]] std::optional<Gradients> run(const Args& args, const Incoming& incoming, bool widens,
                                             std::string* error = nullptr) const;

  const Subject& subject_;
  std::vector<std::string> leaves_;
};

/// Like perturbed(), but it also moves each zero to a tiny nonzero value.
Args nudged(const Args& args, const Draw& draw);

struct Slopes {
  bool decided = false;  ///< For at least one leaf, kinks and noise were small enough to compare the slopes.
  std::string leaf;      ///< The leaf whose gradient is wrong, or "".
  double derived = 0;    ///< That leaf's directional derivative according to `differentiate`.
  double measured = 0;   ///< Its directional derivative according to finite differences.
};

/// Compares `differentiate` with central differences of the subject's reference, at a point near `args` that
/// has no ties. `dtype` is the one in which `differentiate` computes. Unless it is float64, the point is
/// rounded to the dtypes of `args`.
Slopes compare_slopes(const Subject& subject, const Args& args, const Incoming& incoming,
                      const std::vector<std::string>& leaves, const Differentiate& differentiate,
                      DType dtype);

}  // namespace crossref::harness
