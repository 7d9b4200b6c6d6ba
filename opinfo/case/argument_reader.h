// A call's arguments in the case format, for the other formats that hold some.
#pragma once

#include <filesystem>

#include "base/json_input.h"
#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// Side files are relative to `folder`. Throws InputError.
Arguments read_arguments(const Field& field, const std::filesystem::path& folder);

}  // namespace crossref::inline opinfo
