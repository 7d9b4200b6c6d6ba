// The description of an op that is like none in the registry. docs/specs.md gives its file format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opinfo/case/schema.h"
#include "opinfo/graph/expr.h"
#include "opinfo/op_info.h"
#include "reference/packed.h"

namespace crossref::inline opinfo {

inline constexpr int spec_format = 1;
inline constexpr std::size_t max_spec_bytes = std::size_t{32} << 20;

/// The name of the size that stands for any number of leading dimensions. Its value is their product.
inline constexpr const char* leading_dims = "...";

struct SpecSize {
  std::string name;
  int64_t least = 1;
  int64_t most = INT64_MAX;
  int64_t multiple = 1;
  Shape among;  ///< If not empty, its only values.
  std::optional<int64_t> usual;
};

enum class Role : uint8_t { input, output, in_out, partly_written, scratch };

/// The integers of a tensor that is valid only as a whole.
struct Structure {
  enum class Kind : uint8_t {
    indices,
    slot_mapping,
    block_table,
    lengths,
    cumulative_lengths,
    split_lengths,
    group_ends
  };

  Kind kind = Kind::indices;
  Expr bound;  ///< What indices are below, what a length is at most, or what lengths add up to.
  bool unique = false;
  bool unique_in_rows = false;
  bool sorted = false;
  std::optional<int64_t> padding;  ///< The value that means "no index".
  std::string padding_argument;    ///< The integer argument that says so, such as `ignore_index`.
  std::string same_as;             ///< An argument with the same structure, which this one equals.
  int64_t shortest = 1;
  std::string longest;  ///< The symbol that stands for the greatest length.
  std::string lengths;  ///< The argument that says how much of each row of a block table is used.
  Expr block_size;      ///< The length that one entry of a block table covers.
};

/// A tensor of 4-bit codes. Each value is `(code - zeros - offset) * scales * global_scale`, where the
/// strings name arguments, and are empty if there is none.
struct PackedRule {
  reference::Packing packing;
  std::string scales;
  std::string zeros;
  std::string global_scale;
  bool divides = false;  ///< The global scale divides the values instead.
  int64_t offset = 0;
};

/// How a result is judged.
struct ResultRule {
  std::optional<DType> dtype;  ///< If it is not given, the dtype under test.
  bool exact = false;
  std::optional<bool> quantised;
  bool unordered = false;  ///< The elements along its last dimension may come in any order.
  std::optional<PackedRule> packed;
};

/// What holds for each row of a tensor, whatever its values.
enum class Rows : uint8_t { any, equal_halves, equal_pairs, probabilities, log_probabilities, unit_norm };

struct SpecTensor : ResultRule {
  Role role = Role::input;
  bool has_leading_dims = false;
  std::vector<Expr> sizes;
  std::vector<Expr> range;     ///< Empty, or the least and the greatest value.
  std::vector<Number> values;  ///< If not empty, its only content.
  std::vector<Number> among;   ///< If not empty, what each element is drawn from.
  std::optional<Structure> structure;
  Rows rows = Rows::any;
  double scale = 1;       ///< Multiplies the values of every sample.
  bool moderate = false;  ///< Its finite values are of moderate size.
  bool masked = false;    ///< The lowest finite number is an ordinary value in it.
  bool finite = false;
  bool optional = false;
  Layouts layouts = Layouts::any;
};

/// A tensor, or the values that another argument takes, the usual one first.
struct SpecArgument {
  std::string name;
  std::optional<SpecTensor> tensor;
  std::vector<BasicValue<Expr>> choices;
};

struct SpecReturn : ResultRule {
  LayoutRule layout;
};

struct Spec {
  std::string path;
  std::vector<DType> dtypes;
  std::vector<SpecSize> sizes;
  std::vector<Expr> constraints;
  std::vector<SpecArgument> args;  ///< The arguments that are not left at their defaults.
  std::vector<SpecReturn> returns;
  LayoutRule layout;         ///< For the returns that have none of their own.
  std::string reference_op;  ///< If it is empty, the reference is `script`.
  std::string script;
  std::optional<Expr> reduces;
  std::string rounds_intermediate;
  std::string nondeterministic;
  bool gradient = true;
  Domain accepts;
  Settings settings;
  std::vector<std::string> trainable;
  std::optional<Expr> work;  ///< The number of intermediate elements in the reference.
  std::vector<Arguments> examples;

  /// Null unless the spec describes a tensor of this name.
  [[nodiscard]] const SpecTensor* tensor(std::string_view name) const;
};

/// The ops or globs that the file says it describes. Throws InputError.
std::vector<std::string> spec_ops(const std::string& path);
/// Throws InputError.
Spec read_spec(const std::string& path, const Schema& schema);

/// Varies each size, layout, kind of values, structure and argument in turn, and adds seeded mixes.
void spec_samples(const Spec& spec, Sampler& s);

}  // namespace crossref::inline opinfo
