// What a reference formula takes and gives.
//
//   Outputs negate(const Args& args) {
//     Array result = args.tensor("self");
//     flat(result) = -flat(result);   // flat() is in reference/eigen.h
//     return outputs(std::move(result));
//   }
//
// `args` has every argument of the op's schema, defaults filled in, and inputs already rounded to their
// dtype. Users replay any call, so a formula validates first and never reads out of bounds.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/arguments.h"
#include "base/array.h"
#include "base/text.h"

namespace crossref {

using Args = BasicArguments<Array>;

/// Which values besides the reference's are acceptable for one element. A formula that grants leeway explains
/// why in a comment.
enum class Leeway : uint8_t {
  none,
  nonfinite,  ///< NaN or either infinity.
  any,        ///< The op does not define this element.
  kept,       ///< No error at all: the element is in an argument, and the op must not change it.
};

struct Output {
  Array value;  ///< The kernel's output must have this dtype and these sizes.
  /// Either empty, or for each element the magnitude of the intermediate terms that cancel inside a correct
  /// kernel. It increases the element's noise unit.
  std::vector<double> cancels;
  std::vector<Leeway> leeway;  ///< Empty, or one for each element.
  bool absent = false;         ///< The op returns no tensor here, or one whose content is unspecified.
  /// If set, this is the new content of the named argument rather than a return value.
  std::string writes;
  bool may_raise = false;            ///< The kernel may raise an error instead of returning this value.
  std::optional<DType> other_dtype;  ///< Another floating dtype that the kernel's output may have.
  /// This output must be exact, even if the op's other outputs need not be.
  bool exact = false;

  void allow(int64_t index, Leeway what) {
    leeway.resize(value.numel());
    leeway[index] = what;
  }
};

/// The op's returns in order, with lists flattened, and then the arguments that it writes.
using Outputs = std::vector<Output>;
using Formula = std::function<Outputs(const Args&)>;

/// The input is invalid: the kernel must raise.
struct Invalid : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The op does not define this call. The kernel may raise or return anything, but not crash.
struct Undefined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The call may be valid, but the formula does not cover it, so its values are not checked by this formula.
struct Uncovered : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace reference {

template <class... T>
void require(bool valid, fmt::format_string<T...> requirement, T&&... args) {
  if (!valid) throw Invalid(crossref::vformat(requirement.get(), fmt::make_format_args(args...)));
}

inline Output as_output(Output output) { return output; }
inline Output as_output(Array value) { return {.value = std::move(value)}; }

/// Moves Arrays or Outputs into a result. A braced list would copy them.
template <class... T>
Outputs outputs(T... each) {
  Outputs all;
  all.reserve(sizeof...(T));
  (all.push_back(as_output(std::move(each))), ...);
  return all;
}

/// Converts a possibly negative `dim` to a non-negative one. As in PyTorch, a scalar counts as having one
/// dimension. Throws Invalid if `dim` is out of range.
int64_t wrap_dim(int64_t dim, int64_t rank);

/// These two throw Invalid if the sizes do not broadcast.
Shape broadcast_sizes(const Shape& a, const Shape& b);
Array broadcast_to(const Array& array, const Shape& sizes);

/// PyTorch's type promotion, in which a tensor without dimensions counts only if it is of a higher category.
DType result_type(const Array& a, const Array& b);

/// Throws Uncovered for dtypes that few kernels support: complex, float8, and unsigned types wider than 8
/// bits.
void require_common_dtype(const Array& array);

/// A ScalarType argument, or `otherwise` if it is None.
DType dtype_argument(const Args& args, std::string_view name, DType otherwise);

}  // namespace reference
}  // namespace crossref
