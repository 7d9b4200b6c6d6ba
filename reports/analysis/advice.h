// Options as their reader would type them: flags for the command line, and keywords for Python's check().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opinfo/allowance.h"

namespace crossref::inline reports {

enum class Reader : uint8_t { shell, python };

/// `--dtype float32,float16`, or `dtypes=["float32", "float16"]`. Without values, `--dtype` or `dtypes=`.
std::string option(Reader reader, std::string_view flag, const std::vector<std::string>& values = {});

/// `--set tf32=true`, or `settings={"tf32": True}`, for an allowance that has a setting of its name.
std::string setting_option(Reader reader, Allowance allowance);

/// What a kernel uses if it needs that setting, such as "TF32".
std::string_view imprecision(Allowance allowance);

/// Replaces each flag in one of crossref's own messages with the keyword that a Python reader would type.
std::string respelt(Reader reader, std::string_view message);

}  // namespace crossref::inline reports
