// A user's reference seen as a sequence of ATen ops, which can be rerun with those steps altered.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "reference/formula.h"
#include "reference/packed.h"

namespace crossref::harness {

/// What was observed about the ops that a reference called, during one call.
struct Composition {
  bool is_opaque = false;           ///< The reference is compiled code, whose steps cannot be observed.
  int steps = 0;                    ///< The number of ops that compute something.
  bool sums = false;                ///< Some op may add up many terms.
  bool fuses = false;               ///< Some op is a fused one that libraries also write in several steps.
  bool has_gelu = false;            ///< Some op is a GELU, which Rounding::spells_out_gelu affects.
  bool has_sine = false;            ///< Some op is one that is_sine() names.
  bool narrows = false;             ///< Some op asks for a half type explicitly.
  bool names_float64 = false;       ///< Some op asks for float64, which may just be the dtype of an argument.
  bool quantises = false;           ///< Some op rounds a computed value to an integer or to float8.
  bool attends = false;             ///< A matmul follows a softmax, as in attention.
  int products = 0;                 ///< The number of matrix products, convolutions and fused attentions.
  bool sums_after_product = false;  ///< Another op that may add up many terms follows the first of those.
  bool multiplies_float8 = false;   ///< Both factors of a product come from float8. It needs ProductErrors.
  int choices = 0;   ///< The number of ops that select or sort elements and whose indices are used.
  int listings = 0;  ///< The number of calls of `nonzero`.

  /// An operand or result of a matmul overflows its half type. This is only detected under a Rounding.
  bool overflows_product = false;

  bool takes_nan = false;        ///< An argument or a constant is NaN.
  bool takes_infinity = false;   ///< An argument is infinite.
  bool writes_infinity = false;  ///< A constant is infinite.
  bool spreads = false;          ///< A NaN or an infinity propagates through the steps, other than as a mask.
  bool masks_nonfinite = false;  ///< A mask hides a NaN or an infinity, which an additive mask would not do.
};

/// Rounds each step's result to the type in which eager PyTorch holds it.
struct Rounding {
  DType dtype{};  ///< The dtype under test, which the reference means when it writes `x.dtype`.
  int draw = 0;
  double gain = 0;  ///< 0 rounds to nearest. Otherwise the error is random, and at most this many roundoffs.
  bool everywhere = false;       ///< Round to `dtype` even where the reference says `.float()`.
  bool spells_out_gelu = false;  ///< Compute GELU as gelu_in_steps() does.
  /// For each dtype that the reference asks for, whether it names float64 itself, as `.double()` does.
  std::vector<bool> means_float64;
};

/// One call of an op that picks or orders elements. A lane is the elements that it compares with each other.
struct Ranking {
  int64_t length = 0;  ///< The number of elements in a lane.
  int64_t taken = 0;   ///< The number of indices that the op returns for each lane.
  int64_t inner = 1;   ///< The distance between neighbours in a lane, in `keys` and in `indices`.
  bool is_sorted = true;
  bool is_stable = false;
  bool is_listing = false;  ///< The op is `nonzero`, whose order is modelled as a sort of equal keys.
  bool is_whole = false;    ///< Whether the keys are integers.
  std::vector<double> keys;
  Shape indices;

  [[nodiscard]] int64_t lanes() const { return taken == 0 ? 0 : std::ssize(indices) / taken; }
  [[nodiscard]] int64_t key_at(int64_t lane, int64_t index) const {
    return (lane / inner * length + index) * inner + lane % inner;
  }
  [[nodiscard]] int64_t index_at(int64_t lane, int64_t place) const {
    return (lane / inner * taken + place) * inner + lane % inner;
  }
};

/// Moves each element of each matrix product by its noise unit on tensor cores.
struct ProductErrors {
  int draw = 0;  ///< Draw 0 moves all elements towards zero, and the others move each in either direction.
  bool accumulates_fast = false;  ///< See Summing::float8_fast.
};

struct StepOptions {
  std::optional<Rounding> rounding;
  std::optional<ProductErrors> product_errors;
  /// Returns a factor by which to scale this element of a tensor that is about to be quantised.
  std::function<double(int64_t element)> nudge;
  /// Scales each constant that the result of a sum is compared with, such as the threshold of top-p sampling.
  double threshold_factor = 1;
  bool infinite_products_to_nan =
      false;  ///< Each infinity in the result of a product of matrices becomes NaN.
  /// Called for each ranking in turn. It may change the indices, and the reference continues with the new
  /// ones.
  std::function<void(std::size_t call, Ranking&)> steer;
};

/// A reference whose steps can be altered. Get it from a Formula with `target<Stepwise>()`.
struct Stepwise {
  std::function<Outputs(const Args&, const StepOptions&)> evaluate;
  std::function<Composition()> composition;  ///< Describes the most recent call.
  /// Computes Rounding::means_float64, by calling the reference on the arguments in their own dtypes.
  std::function<std::vector<bool>(const Args&)> means_float64;
  /// How the output of this number is packed, if it is.
  std::function<std::optional<reference::Packing>(const Output&, std::size_t)> packing;

  Outputs operator()(const Args& args) const { return evaluate(args, {}); }
};

}  // namespace crossref::harness
