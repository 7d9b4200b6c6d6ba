// The checks, and what each found on one case.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace crossref {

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

struct Failure {
  Check check{};
  std::string message;          ///< The first line stands alone; more lines give the worst elements.
  std::optional<double> error;  ///< In noise units, for `rmse` and `element`.
  std::string excuse;           ///< The reason of the table entry that expects it, if any does.
  std::optional<Witness> witness;
};

struct SkippedCheck {
  Check check{};
  std::string reason;
};

/// A check may report on each output. A failure outweighs a pass, and a pass outweighs a skip.
/// A check that is in none of the three did not apply to the case.
struct Findings {
  std::bitset<check_names.size()> passes;
  std::vector<Failure> failures;
  std::vector<SkippedCheck> skips;

  void pass(Check check);
  void fail(Check check, std::string message, std::optional<double> error = std::nullopt);
  void fail(Failure failure);
  void skip(Check check, std::string reason);
  void merge(const Findings& other);

  [[nodiscard]] bool passed(Check check) const { return passes[static_cast<std::size_t>(check)]; }
  [[nodiscard]] bool failed(Check check) const;
};

}  // namespace crossref
