// The case format of docs/formats.md.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

inline constexpr int case_format = 1;
inline constexpr int max_rank = 64;
/// In the order of Outcome.
inline constexpr std::array<const char*, 4> outcome_names = {"as_reference", "value", "error", "either"};

/// The start of the name of a sample that is drawn with its axes crossed.
inline constexpr std::string_view crossed_prefix = "crossed/";

/// In place of tensors, Case::grads may hold one of these names. The incoming gradients are then drawn from
/// the seed, and laid out that way. The last is `every_layout`.
const std::vector<std::string>& grad_layouts();
inline constexpr const char* every_layout = "every_layout";

/// One case, a list of them, or one a line. Side files are relative to `name`'s folder. Throws InputError.
std::vector<Case> parse_cases(std::string_view content, const std::string& name);
std::vector<Case> read_cases(const std::filesystem::path& path);

/// Of all its tensors together.
int64_t input_elements(const Case& call);

/// One line of JSON.
std::string write_case(const Case& call);

/// NaN or an infinity, from "nan", "inf", "-Infinity" and the like.
std::optional<double> parse_nonfinite(std::string_view word);

}  // namespace crossref::inline opinfo
