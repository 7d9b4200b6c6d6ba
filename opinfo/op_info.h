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

/// Changes `want` to the kernel's answer wherever that answer is acceptable too. `got` has the sizes and
/// dtypes of `want`, but its values may be anything.
using Accept = std::function<void(const Args& args, const std::vector<Array>& got, Outputs& want)>;

/// A true tie: several answers are exactly right, such as the indices of two equal maxima. It is settled
/// before every comparison.
struct Choice {
  std::string reason;
  Accept settle;
};

/// A way in which sound kernels depart from the exact result. It is tried only on a case that fails without
/// it.
struct Tolerance {
  Allowance allowance;
  Accept accept;
};

/// The op's part in the accuracy rule of docs/checks.md. Bool and integer outputs are always exact.
struct Accuracy {
  /// Whether floating outputs must be the reference, correctly rounded.
  std::function<bool(const Args&)> exact;
  /// The number of terms in each result. Not set for a pointwise op.
  std::function<int64_t(const Args&)> reduces;
  /// If not empty, why sound kernels round an intermediate to the input's type.
  std::string rounds_intermediate;
  Choice choice;
  std::vector<Tolerance> tolerances;
  /// Whether it is built on matrix products, which the settings tf32 and reduced_precision_reductions loosen.
  bool matrix_product = false;

  [[nodiscard]] bool accepts_alternatives() const { return choice.settle || !tolerances.empty(); }
};

inline bool always(const Args& /*args*/) { return true; }

/// For Accuracy::reduces: the size of dimension `dim` of `tensor`.
std::function<int64_t(const Args&)> along(std::string tensor, std::string dim);

/// The `out=` form of an op, and the names of its output arguments.
struct OutForm {
  std::string name;
  std::vector<std::string> args = {"out"};
};

/// The value that an argument is taken to have by a user's op that lacks it, under --like. Without one, that
/// is the schema's default, else None, else false, else -1 for `dim`.
struct Implied {
  std::string name;
  std::function<Value(const Arguments& others)> value;
};

/// The op's part in the `gradient` check.
struct Derivative {
  std::vector<std::string> fixed;  ///< Floating arguments that get no gradient.
  /// If not empty, why its backward pass is not the derivative of its formula. It is then compared with
  /// float64 alone.
  std::string by_convention;
  std::string unchecked;  ///< If not empty, why its backward pass cannot be judged.
};

/// For an op that draws random numbers. Its formula gives each output's sizes and dtype, and leaves what is
/// drawn open.
struct Randomness {
  /// Why `got` is no draw from the op's distribution, or nothing. `got` has the formula's sizes and dtypes. A
  /// sound kernel must pass with all but one seed in 10^9.
  std::function<std::string(const Args& args, const std::vector<Array>& got)> misfit;
  /// Whether two draws are as sure to differ.
  std::function<bool(const Args&)> varies;
};

struct OpInfo {
  std::string name;
  std::vector<DType> dtypes;
  Generator samples;
  Generator invalid;  ///< Calls that must raise.
  Formula reference;
  LayoutRule layout;
  Accuracy accuracy;
  std::string in_place;             ///< The in-place form, whose record is derived from this one.
  OutForm out;                      ///< Likewise.
  std::vector<std::string> writes;  ///< Arguments that it may write, although its schema does not say so.
  bool is_view = false;             ///< Its output must share the memory of its first argument.
  std::string nondeterministic;     ///< If not empty, why two runs may differ.
  std::vector<Implied> implied;
  /// What None or an empty list stands for, for a user's op whose schema takes neither.
  std::vector<Implied> spelt_out;
  Derivative derivative;
  Randomness random;
  bool leaves_unset = false;  ///< It promises sizes, a dtype and strides, but no values.
};

std::vector<DType> floating_types();
/// The floating types, uint8, and the signed integers.
std::vector<DType> numeric_types();
/// Those, and bool.
std::vector<DType> real_types();
/// These types, complex64 and complex128. Only the formula of an op that has them is given complex inputs.
std::vector<DType> with_complex(std::vector<DType> types);
inline std::vector<DType> all_types() { return with_complex(real_types()); }

/// Adds records, and those of their in-place and `out=` forms. Call it from a static initializer, in
/// libcrossref or in a plug-in. A record replaces an earlier one of its name. Returns true.
bool register_ops(std::vector<OpInfo> records);

/// Null if the op has no record.
const OpInfo* find_op(std::string_view name);

/// Sorted by name.
std::vector<const OpInfo*> all_ops();

/// The op's valid and invalid cases in one dtype.
std::vector<Case> make_cases(const OpInfo& op, const SampleRequest& request);

}  // namespace crossref::inline opinfo
