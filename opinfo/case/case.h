// One op call, as data. docs/formats.md describes its file format.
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

/// Its values come from `view_of`, `from` or `stored` if one is set, and else from `fill`.
/// Elements that share memory take the value of the first of them.
struct TensorSpec {
  DType dtype = DType::float32;
  Shape sizes;
  std::optional<Shape> strides;  ///< Row-major if not given.
  int64_t offset = 0;
  Fill fill;
  std::string fill_name;  ///< The name that seeds the fill, if it is not the argument's.
  std::string view_of;    ///< Another tensor argument, in whose storage this one lies.
  std::shared_ptr<const EarlierCall> from;
  std::optional<StoredTensor> stored;

  [[nodiscard]] Shape actual_strides() const { return strides.value_or(contiguous_strides(sizes)); }
  /// The elements of storage that it needs, offset included, or INT64_MAX if that overflows.
  [[nodiscard]] int64_t storage_elements() const;
};

using Value = BasicValue<TensorSpec>;
using Arguments = BasicArguments<TensorSpec>;

/// One result of the reference of another op, such as the indices that a backward op takes.
struct EarlierCall {
  std::string op;
  Arguments args;
  int64_t output = 0;
};

/// What the kernel must do.
enum class Outcome : uint8_t {
  as_reference,  ///< Raise if the reference finds the input invalid, and else give its value.
  value,
  error,
  either,  ///< Raise, or give the reference's value if there is one.
};

/// Makes a case too large for the reference: the kernel gets `times` copies of these arguments, stacked along
/// their first dimension, and each block of each output must be right.
struct Repeat {
  std::vector<std::string> args;
  int64_t times = 1;
};

/// What a model expects of one result of a call. Its strides take the place of the op's layout rule.
struct ExpectedOutput {
  std::optional<DType> dtype;
  std::optional<Shape> sizes;
  std::optional<Shape> strides;
  bool finite = false;  ///< The result must not overflow.
};

using Settings = std::map<std::string, std::string>;

/// What a sample varies. opinfo/case/tags.h has the rest of what describes it.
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

/// Each is narrower than the one before.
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
  std::vector<ExpectedOutput> promises;  ///< For the first results, with lists flattened.
  Axis axis = Axis::argument;
  Domain accepts;
  /// If it has any, the kernel is first called with these values in the same tensors, which are then
  /// refilled.
  Arguments earlier;
  /// What the user named that this case is to check, such as "the example" or "vocab=128256". Not stored.
  std::string required;
  std::string origin;  ///< The file and line that it was read from. Not stored.
};

/// The case's `dtype`, or else that of its first floating tensor, or else that of its first tensor.
std::optional<DType> tested_dtype(const Case& call);

/// The dispatcher's spelling of "torch.ops.aten.add.Tensor", "aten.relu.default" or "relu".
std::string canonical_op(std::string_view spelling);

}  // namespace crossref::inline opinfo
