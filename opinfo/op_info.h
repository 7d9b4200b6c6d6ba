// The record of one op, and the registry of them. opinfo/ops/softmax.cpp is an annotated example.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "opinfo/allowance.h"
#include "opinfo/layout.h"
#include "opinfo/samples/sampler.h"
#include "reference/formula.h"

namespace crossref::inline opinfo {

/// Changes the reference's outputs, `want`, to the kernel's answer wherever that answer is also acceptable.
/// The kernel's outputs, `got`, have the right sizes and dtypes, but may hold any values.
using Accept = std::function<void(const Args& args, const std::vector<Array>& got, Outputs& want)>;

/// A true tie: several answers are exactly right, such as the indices of two equal maxima. It is settled
/// before every comparison.
struct Choice {
  std::string reason;
  Accept settle;
};

/// A way in which correct kernels depart from the exact result. It is tried only on a case that fails without
/// it.
struct Tolerance {
  Allowance allowance;
  Accept accept;
};

/// How the accuracy check of docs/checks.md treats the op. Bool and integer outputs are always exact.
struct Accuracy {
  /// Whether floating outputs must equal the correctly rounded reference.
  std::function<bool(const Args&)> exact;
  /// The number of terms that are summed into each result element. Not set for a pointwise op.
  std::function<int64_t(const Args&)> reduces;
  /// If not empty, the reason why correct kernels round an intermediate result to the input's dtype.
  std::string rounds_intermediate;
  Choice choice;
  std::vector<Tolerance> tolerances;
  /// Whether the op uses matrix products. A GPU may compute those on tensor cores, and the settings tf32 and
  /// reduced_precision_reductions widen their tolerance.
  bool matrix_product = false;
  /// Whether the call itself asks for what the setting float8_fast_accum allows.
  std::function<bool(const Args&)> accumulates_fast;

  [[nodiscard]] bool accepts_alternatives() const { return choice.settle || !tolerances.empty(); }
};

inline bool always(const Args& /*args*/) { return true; }

/// For Accuracy::reduces: the size of the argument named `tensor` in the dimension that the argument named
/// `dim` gives.
std::function<int64_t(const Args&)> along(std::string tensor, std::string dim);

/// The `out=` form of an op, and the names of its output arguments.
struct OutForm {
  std::string name;
  std::vector<std::string> args = {"out"};
};

/// Under --like, the value to assume for an argument that the user's op does not have. Without an entry, that
/// is the schema's default, or failing that None, false, or -1 for `dim`.
struct Implied {
  std::string name;
  std::function<Value(const Arguments& others)> value;
};

/// How the `gradient` check treats the op.
struct Derivative {
  std::vector<std::string> fixed;  ///< Floating arguments that get no gradient.
  /// If not empty, why the backward pass is not the derivative of the formula. The gradient is then compared
  /// only with the same op's gradient in float64.
  std::string by_convention;
  std::string unchecked;  ///< If not empty, the reason why the backward pass cannot be checked.
};

/// For an op that draws random numbers. Its formula gives the sizes and dtype of each output, but no values.
struct Randomness {
  /// Returns why `got` is not a plausible draw from the op's distribution, or an empty string. `got` has the
  /// formula's sizes and dtypes. A correct kernel must pass with all but one seed in 10^9.
  std::function<std::string(const Args& args, const std::vector<Array>& got)> misfit;
  /// Whether two calls with these arguments give different results, except with a probability below 10^-9.
  std::function<bool(const Args&)> varies;
};

/// Where ATen's kernel for a GPU differs from its kernel for the CPU, other than in layouts.
struct OnGpu {
  /// Why it may refuse this valid call, or an empty string. The case is then skipped as unsupported.
  std::function<std::string(const Args&)> refuses;
  std::string nondeterministic;      ///< If not empty, why two runs may differ. It holds under --like too.
  bool accumulates_in_half = false;  ///< It keeps the running result of a half type in that type.
};

struct OpInfo {
  std::string name;
  std::vector<DType> dtypes;
  Generator samples;
  Generator invalid;  ///< Calls that must raise.
  Formula reference;
  LayoutRule layout;
  Accuracy accuracy;
  std::string in_place;             ///< The name of the in-place form, whose record is derived.
  OutForm out;                      ///< The `out=` form, whose record is derived.
  std::vector<std::string> writes;  ///< Arguments that it may write, although its schema does not say so.
  bool is_view = false;             ///< Its output must share the memory of its first argument.
  std::string nondeterministic;     ///< If not empty, why two runs may differ.
  std::vector<Implied> implied;
  /// Under --like, the values to pass in place of None or an empty list, if the user's schema accepts
  /// neither.
  std::vector<Implied> spelt_out;
  Derivative derivative;
  Randomness random;
  bool leaves_unset = false;  ///< Its outputs are uninitialized, so their values are not checked.
  OnGpu on_gpu;
  /// Why only ATen's kernel for a GPU takes this valid call, or an empty string. Where another kernel of
  /// ATen's raises, the case is skipped as unsupported.
  std::function<std::string(const Args&)> needs_gpu;
};

std::vector<DType> floating_types();
/// The floating types, uint8, and the signed integers.
std::vector<DType> numeric_types();
/// The numeric types and bool.
std::vector<DType> real_types();
/// The given types, and complex64 and complex128. A formula gets complex inputs only if its op lists them.
std::vector<DType> with_complex(std::vector<DType> types);
inline std::vector<DType> all_types() { return with_complex(real_types()); }

/// Adds the records, and derives those of the in-place and `out=` forms that they name. Call it from a static
/// initializer, in crossref or in a plug-in. A record replaces an earlier one of the same name. Returns true.
bool register_ops(std::vector<OpInfo> records);

/// Null if the op has no record.
const OpInfo* find_op(std::string_view name);

/// Sorted by name.
std::vector<const OpInfo*> all_ops();

/// The op's valid and invalid cases in one dtype.
std::vector<Case> make_cases(const OpInfo& op, const SampleRequest& request);

}  // namespace crossref::inline opinfo
