// Reads and writes cases in the format that docs/formats.md describes.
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

/// The prefix of the names of crossed samples, in which every axis is chosen at random.
inline constexpr std::string_view crossed_prefix = "crossed/";

/// Case::grads may hold one of these layout names instead of tensors. The incoming gradients are then
/// generated from the seed, in that layout. The last name is `every_layout`.
const std::vector<std::string>& grad_layouts();
inline constexpr const char* every_layout = "every_layout";

/// Parses one case, a JSON list of cases, or one case per line. Paths of tensor files are relative to the
/// folder of `name`. Throws InputError.
std::vector<Case> parse_cases(std::string_view content, const std::string& name);
std::vector<Case> read_cases(const std::filesystem::path& path);

/// The total number of elements in the case's input tensors.
int64_t input_elements(const Case& call);

/// Returns the case as one line of JSON.
std::string write_case(const Case& call);

/// NaN or an infinity, from "nan", "inf", "-Infinity" and the like.
std::optional<double> parse_nonfinite(std::string_view word);

}  // namespace crossref::inline opinfo
