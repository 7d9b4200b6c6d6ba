// A case: one op call to check, described as data. docs/formats.md describes its file format.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/arguments.h"
#include "opinfo/case/fill.h"

namespace crossref::inline opinfo {

struct EarlierCall;

/// A tensor in a safetensors file.
struct StoredTensor {
  std::string file;
  std::string key;
};

/// Describes one tensor argument. Its values come from `view_of`, `from` or `stored` if one is set, and
/// otherwise from `fill`. Elements that share memory all take the value of the first one.
struct TensorSpec {
  DType dtype = DType::float32;
  Shape sizes;
  std::optional<Shape> strides;  ///< Row-major if not given.
  int64_t offset = 0;
  Fill fill;
  std::string fill_name;  ///< The name that seeds the fill, if it is not the argument's.
  std::string view_of;    ///< The name of another tensor argument whose storage this tensor shares.
  std::shared_ptr<const EarlierCall> from;
  std::optional<StoredTensor> stored;

  [[nodiscard]] Shape actual_strides() const { return strides.value_or(contiguous_strides(sizes)); }
  /// The number of storage elements that it needs, including the offset, or INT64_MAX if that overflows.
  [[nodiscard]] int64_t storage_elements() const;
};

using Value = BasicValue<TensorSpec>;
using Arguments = BasicArguments<TensorSpec>;

/// Makes a tensor from one output of another op's reference, such as the indices that a backward op takes.
struct EarlierCall {
  std::string op;
  Arguments args;
  int64_t output = 0;
};

/// What the kernel must do.
enum class Outcome : uint8_t {
  as_reference,  ///< Raise if the reference rejects the input, and otherwise return the reference's value.
  value,
  error,
  either,  ///< Raise, or give the reference's value if there is one.
};

/// Scales a case up beyond what the reference could compute. The kernel gets `times` copies of these
/// arguments, concatenated along their first dimension, and each block of each output must be right.
struct Repeat {
  std::vector<std::string> args;
  int64_t times = 1;
};

/// What a model expects of one output of a call. These strides override the op's layout rule.
struct ExpectedOutput {
  std::optional<DType> dtype;
  std::optional<Shape> sizes;
  std::optional<Shape> strides;
  bool finite = false;  ///< The result must not overflow.
};

using Settings = std::map<std::string, std::string>;

/// What a sample varies. opinfo/case/tags.h has the other tags that describe a case.
enum class Axis : uint8_t {
  argument,
  size,
  layout,
  values,
  structure,
  state,
  example,
  mix,
  crossed,
  invalid
};

/// The layouts that a kernel accepts. Each is stricter than the one before.
enum class Layouts : uint8_t { any, last_dim_contiguous, contiguous, aligned };

/// The inputs that a kernel is meant to take, incoming gradients included.
struct Domain {
  Layouts layouts = Layouts::any;
  bool finite = false;
  bool nonempty = false;
};

struct Case {
  std::string op;
  std::string sample;
  std::optional<DType> dtype;  ///< The dtype under test. See tested_dtype().
  uint64_t seed = 0;
  Arguments args;
  Outcome outcome = Outcome::as_reference;
  std::string like;
  std::string spec;
  Settings settings;
  std::vector<Value> grads;  ///< For each output, its incoming gradient or None.
  std::optional<Repeat> repeat;
  /// What a model expects of the leading outputs, with lists flattened.
  std::vector<ExpectedOutput> promises;
  Axis axis = Axis::argument;
  Domain accepts;
  /// If this is not empty, the kernel is first called with these values. The same tensors are then refilled
  /// for the call that is checked.
  Arguments earlier;
  /// Names what the user explicitly asked this case to cover, such as "the example" or "vocab=128256". It is
  /// not saved in case files.
  std::string required;
  std::string origin;  ///< The file and line that the case was read from. It is not saved in case files.
};

/// Returns the case's `dtype` if it is set, or else that of its first floating tensor, or else that of its
/// first tensor.
std::optional<DType> tested_dtype(const Case& call);

/// Converts a name such as "torch.ops.aten.add.Tensor", "aten.relu.default" or "relu" to the dispatcher's
/// spelling, such as "aten::add.Tensor".
std::string canonical_op(std::string_view spelling);

}  // namespace crossref::inline opinfo
