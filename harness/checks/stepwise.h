// A user's reference as a series of ATen's ops, which can be run again with those steps altered.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "reference/formula.h"

namespace crossref::harness {

/// What a reference turned out to be made of, on one call.
struct Composition {
  bool is_opaque = false;      ///< It is compiled code, whose steps cannot be seen.
  int steps = 0;               ///< The ops that compute something.
  bool sums = false;           ///< Whether any of them may add many terms.
  bool fuses = false;          ///< Whether any is one that libraries also write in several steps.
  bool has_gelu = false;       ///< Whether any is one that Rounding::spells_out_gelu changes.
  bool narrows = false;        ///< Whether any asks for a half type by name.
  bool names_float64 = false;  ///< Whether any asks for float64, which may just be the dtype of an argument.
  bool quantises = false;      ///< Whether any rounds a computed value to an integer or to float8.
  bool attends = false;        ///< Whether a product of matrices follows a softmax.
  int choices = 0;             ///< The ops that pick or order elements, and whose indices are used.
  int listings = 0;            ///< The calls of `nonzero`.

  /// With a Rounding: whether a product of matrices takes or gives more than its half type can hold.
  bool overflows_product = false;

  bool takes_nan = false;        ///< An argument or a constant is NaN.
  bool takes_infinity = false;   ///< An argument is infinite.
  bool writes_infinity = false;  ///< A constant is.
  bool spreads = false;          ///< A NaN or an infinity that is no mere mask is at large in it.
  bool masks_nonfinite = false;  ///< A mask hides one, which a mask that is added would not.
};

/// Rounds each step's result to the type in which eager PyTorch holds it.
struct Rounding {
  DType dtype{};  ///< What the reference means when it names the dtype of an argument.
  int draw = 0;
  double gain = 0;  ///< 0 rounds to the nearest. Else the error is random, and at most this many roundoffs.
  bool everywhere = false;       ///< Round to `dtype` even where the reference says `.float()`.
  bool spells_out_gelu = false;  ///< Compute it as gelu_in_steps() does.
  /// For each dtype that the reference asks for, whether it names float64 itself, as `.double()` does.
  std::vector<bool> means_float64;
};

/// One call of an op that picks or orders elements. A lane is the elements that it compares with each other.
struct Ranking {
  int64_t length = 0;  ///< Of a lane.
  int64_t taken = 0;   ///< How many of them it names.
  int64_t inner = 1;   ///< The distance between neighbours in a lane, in `keys` and in `indices`.
  bool is_sorted = true;
  bool is_stable = false;
  bool is_listing = false;  ///< It is the order of what `nonzero` found, as a sort of equal keys.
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

struct Treatment {
  std::optional<Rounding> rounding;
  /// Gives the factor for this element of what is about to be quantised.
  std::function<double(int64_t element)> nudge;
  /// The factor on each constant that the result of a sum is compared with.
  double threshold_factor = 1;
  bool spoils_products = false;  ///< Each infinity in the result of a product of matrices becomes NaN.
  /// It sees each ranking in turn, and may change its indices. The reference goes on with those.
  std::function<void(std::size_t call, Ranking&)> steer;
};

/// A Formula that holds one of these gives it up to `target<Stepwise>()`.
struct Stepwise {
  std::function<Outputs(const Args&, const Treatment&)> evaluate;
  std::function<Composition()> composition;  ///< Of the last call.
  /// Rounding::means_float64, from a call on the arguments in their own dtypes.
  std::function<std::vector<bool>(const Args&)> means_float64;

  Outputs operator()(const Args& args) const { return evaluate(args, {}); }
};

}  // namespace crossref::harness
