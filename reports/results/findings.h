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

/// One piece of evidence for a failure, which a repro script can check without crossref.
struct Witness {
  int64_t output = 0;  ///< The index among the op's results, with lists flattened.
  /// If set, the evidence is in this argument or its gradient instead of a result.
  std::string argument;
  /// The worst element's coordinates. For a complex element, the last one selects the real or imaginary part.
  std::vector<int64_t> index;
  std::string want;  ///< The expected number at full precision, list of sizes or strides, or dtype.
  double tolerance = 0;
};

/// Where an output's wrong elements lie, and how large all its errors are.
struct ErrorMap {
  static constexpr int64_t most_rows = 16;
  static constexpr int64_t most_columns = 64;
  /// Bin 0 counts errors of up to 2^-3 noise units, and each later bin doubles the upper bound. The
  /// second-to-last bin has no upper bound, and the last counts wrong elements with no measurable error, such
  /// as NaN.
  static constexpr int bins = 20;
  static constexpr int first_exponent = -3;

  std::vector<int64_t> sizes;
  /// A coarse picture of the output, with the last dimension across and the others down. A cell is '0' if all
  /// its elements are right, and otherwise '1' to '9' according to the fraction that is wrong.
  std::vector<std::string> rows;
  std::vector<int64_t> histogram;
};

struct Failure {
  Check check{};
  std::string message;          ///< The first line stands alone; more lines give the worst elements.
  std::optional<double> error;  ///< In noise units, for `rmse` and `element`.
  std::string excuse;           ///< If a table entry expects this failure, the reason that the entry gives.
  std::optional<Witness> witness;
  std::optional<ErrorMap> map;
  /// For `gradient`: the incoming gradient's layout, if it is not contiguous.
  std::string incoming_layout;
  /// An allowance under which the check would pass, and which the setting of the same name turns on.
  std::optional<Allowance> allowed_by;
};

/// An instruction in a kernel's PTX that gives up precision for speed.
struct ImpreciseInstruction {
  Allowance allowance{};  ///< What allows for its errors. The setting of the same name turns that on.
  std::string opcode;
  std::string place;  ///< The source file and line.
};

/// An output's dtype, sizes and strides according to one source. A field that the source does not specify is
/// empty.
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
  no_reference,   ///< No reference covers the call, or the reference raises.
  undefined,      ///< The op does not define the result.
  uninformative,  ///< Rounding noise or a non-differentiable point makes any result acceptable.
  shared_nan,     ///< Both the reference and the kernel produce NaN from finite input.
  too_large,      ///< The case or its reference needs too much memory.
  by_table,       ///< A table entry prevents it from running.
  not_run,        ///< An earlier crash or hang prevented it from running.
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

/// The outcome of each check on one case. A check may report once for each output: a failure overrides a
/// pass, and a pass overrides a skip. A check that has not passed, failed or been skipped did not apply to
/// the case.
struct Findings {
  std::bitset<check_names.size()> passes;
  std::vector<Failure> failures;
  std::vector<SkippedCheck> skips;
  std::vector<StatedLayout> layouts;            ///< If a check failed, the layouts of the failing output.
  std::vector<std::string> allowances;          ///< The sorted names of the allowances that the case used.
  std::vector<ImpreciseInstruction> imprecise;  ///< The first one for each allowance.

  void pass(Check check);
  void fail(Check check, std::string message, std::optional<double> error = std::nullopt);
  void fail(Failure failure);
  void skip(Check check, std::string reason, Skip kind = Skip::other);
  void use(Allowance allowance);
  void note(const ImpreciseInstruction& instruction);
  void merge(const Findings& other);

  [[nodiscard]] bool passed(Check check) const { return passes[static_cast<std::size_t>(check)]; }
  [[nodiscard]] bool failed(Check check) const;
  [[nodiscard]] bool used(Allowance allowance) const;
};

}  // namespace crossref::inline reports
