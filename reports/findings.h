// The checks, and what each found on one case.
#pragma once

#include <array>
#include <bitset>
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

struct Failure {
  Check check{};
  std::string message;          ///< The first line stands alone; more lines give the worst elements.
  std::optional<double> error;  ///< In noise units, for `rmse` and `element`.
  std::string excuse;           ///< The reason of the table entry that expects it, if any does.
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
  void skip(Check check, std::string reason);
  void merge(const Findings& other);

  [[nodiscard]] bool passed(Check check) const { return passes[static_cast<std::size_t>(check)]; }
  [[nodiscard]] bool failed(Check check) const;
};

}  // namespace crossref
