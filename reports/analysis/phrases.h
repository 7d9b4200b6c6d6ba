// Puts lists and counts into words.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::inline reports {

/// For example, "aten::gelu, aten::gelu_ and 2 more".
std::string some_of(const std::set<std::string>& names, std::size_t most);

/// For example, "float16, float32 or float64".
std::string alternatives(std::vector<std::string> words);

/// For example, "1 case" or "2,000 cases".
std::string counted(int64_t number, std::string_view singular, std::string_view plural = "");

}  // namespace crossref::inline reports
