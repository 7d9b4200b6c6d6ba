// What the parts of the `gradient` check pass each other, as plain data.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/subject.h"
#include "harness/checks/sensitivity.h"

namespace crossref::harness {

/// For each of the op's results, with lists flattened, its incoming gradient or None.
using Incoming = Args::Value::List;

struct Gradients {
  std::vector<Array> values;  ///< One for each leaf. It is zeros if no gradient reached the leaf.
  std::vector<bool> used;     ///< For each incoming gradient, whether its result takes one.
  /// They come from LibTorch's own formulas alone, so finite differences have nothing to add.
  bool is_builtin = false;
  std::vector<bool> is_handwritten;  ///< As in Pass. Only a kernel's have it.
};

/// The gradients at a point. Nothing if it has none there.
using Differentiate = std::function<std::optional<Gradients>(const Args&, const Incoming&)>;

/// The tensor of this name, which may be one of a list.
const Array& tensor_named(const Args& args, const std::string& name);

/// The same call with float64 or complex128 for each floating tensor and dtype.
Args widened(const Schema& schema, Args args);

/// Autograd in float64 on dense CPU tensors: through the op that the subject is like, through its spec's
/// reference, or else through the op itself.
class Twin {
 public:
  Twin(const Subject& subject, std::vector<std::string> leaves)
      : subject_(subject), leaves_(std::move(leaves)) {}

  /// If so, it shares the derivative formula that is under test.
  [[nodiscard]] bool is_the_op() const { return !subject_.likeness && !subject_.composition; }

  std::optional<Gradients> operator()(const Args& args, const Incoming& incoming) const {
    return run(args, incoming, /*widens=*/true);
  }

  /// The same in the arguments' own dtypes, as eager PyTorch computes it.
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

/// The arguments with each floating element moved by that draw, and each zero just off zero.
Args nudged(const Args& args, const Draw& draw);

struct Slopes {
  bool decided = false;  ///< Some leaf's slope was clear of kinks and noise.
  std::string leaf;      ///< The one whose gradient is wrong, if any is.
  double derived = 0;    ///< Its slope along one direction, by `differentiate`.
  double measured = 0;   ///< The same by finite differences.
};

/// Holds `differentiate` to central differences of the subject's reference, near `args` but off its ties.
/// `dtype` is the one in which it computes. If that is not float64, the point is rounded as `args` are.
Slopes compare_slopes(const Subject& subject, const Args& args, const Incoming& incoming,
                      const std::vector<std::string>& leaves, const Differentiate& differentiate,
                      DType dtype);

}  // namespace crossref::harness
