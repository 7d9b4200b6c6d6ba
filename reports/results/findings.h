// The checks, and what each found on one case.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opinfo/allowance.h"

namespace crossref::inline reports {

enum class Check {
  shape,
  dtype,
  stride,
  memory_format,
  meta,
  rmse,
  element,
  nonfinite,
  mutation,
  alias,
  memory,
  determinism,
  error,
  crash,
  timeout,
  gradient,
  gpu,
  random,
};

inline constexpr std::array<std::string_view, 18> check_names = {
    "shape",   "dtype",     "stride",   "memory_format", "meta",   "rmse",
    "element", "nonfinite", "mutation", "alias",         "memory", "determinism",
    "error",   "crash",     "timeout",  "gradient",      "gpu",    "random"};

constexpr std::string_view name(Check check) { return check_names[static_cast<std::size_t>(check)]; }

/// The one thing in a failure that a script can check without crossref.
struct Witness {
  int64_t output = 0;          ///< Among the op's results, with lists flattened.
  std::string argument;        ///< If set, it is about this argument or its gradient, and no result.
  std::vector<int64_t> index;  ///< Of the worst element. A complex one's last says which part.
  std::string want;            ///< A number with all its digits, a list of sizes or strides, or a dtype.
  double tolerance = 0;
};

/// Where an output's wrong elements lie, and how large all its errors are.
struct ErrorMap {
  static constexpr int64_t most_rows = 16;
  static constexpr int64_t most_columns = 64;
  /// Bin 0 has the errors up to 2^-3 noise units, and each later one reaches twice as far. The last but one
  /// is open, and the last has the elements that are wrong without a measure, such as a NaN.
  static constexpr int bins = 20;
  static constexpr int first_exponent = -3;

  std::vector<int64_t> sizes;
  /// The last dimension runs along a row, and the others down. A cell is '0' if all its elements are right,
  /// and else the share of wrong ones, from '1' to '9'.
  std::vector<std::string> rows;
  std::vector<int64_t> histogram;
};

struct Failure {
  Check check{};
  std::string message;          ///< The first line stands alone; more lines give the worst elements.
  std::optional<double> error;  ///< In noise units, for `rmse` and `element`.
  std::string excuse;           ///< The reason of the table entry that expects it, if any does.
  std::optional<Witness> witness;
  std::optional<ErrorMap> map;
  /// For `gradient`: the incoming gradient's layout, if it is not contiguous.
  std::string incoming_layout;
};

/// One account of how an output lies in memory. A field that its source leaves open is empty.
struct StatedLayout {
  std::string source;  ///< "kernel", "meta" or "reference".
  int64_t output = 0;
  std::string dtype;
  std::string sizes;
  std::string strides;
};

/// Why a case or a check was skipped.
enum class Skip : uint8_t {
  other,
  refused,        ///< The kernel's error matches --refuses.
  unsupported,    ///< LibTorch has no kernel for the dtype.
  declined,       ///< The backend cannot run the call, or read its result.
  no_reference,   ///< None covers the call, or it raises.
  undefined,      ///< The op does not define the result.
  uninformative,  ///< Rounding noise or a kink leaves any result right.
  shared_nan,     ///< The reference makes a NaN of finite input, and so does the kernel.
  too_large,      ///< The case or its reference needs too much memory.
  by_table,       ///< An entry keeps it from running.
  not_run,        ///< An earlier crash or hang does.
  died,           ///< The process or the device's context ended.
  no_backward_pass,
};

inline constexpr std::array<std::string_view, 13> skip_names = {
    "other",      "refused",   "unsupported", "declined", "no_reference", "undefined",       "uninformative",
    "shared_nan", "too_large", "by_table",    "not_run",  "died",         "no_backward_pass"};

constexpr std::string_view name(Skip skip) { return skip_names[static_cast<std::size_t>(skip)]; }

struct SkippedCheck {
  Check check{};
  std::string reason;
  Skip kind = Skip::other;
};

/// A check may report on each output. A failure outweighs a pass, and a pass outweighs a skip.
/// A check that is in none of the three did not apply to the case.
struct Findings {
  std::bitset<check_names.size()> passes;
  std::vector<Failure> failures;
  std::vector<SkippedCheck> skips;
  std::vector<StatedLayout> layouts;    ///< Of the output at fault, if a check failed.
  std::vector<std::string> allowances;  ///< The names of those that the case used, sorted.

  void pass(Check check);
  void fail(Check check, std::string message, std::optional<double> error = std::nullopt);
  void fail(Failure failure);
  void skip(Check check, std::string reason, Skip kind = Skip::other);
  void use(Allowance allowance);
  void merge(const Findings& other);

  [[nodiscard]] bool passed(Check check) const { return passes[static_cast<std::size_t>(check)]; }
  [[nodiscard]] bool failed(Check check) const;
  [[nodiscard]] bool used(Allowance allowance) const;
};

}  // namespace crossref::inline reports
