// A result as bytes, for messages between processes and for the journal. Only the same build can read them.
#pragma once

#include <string>
#include <string_view>

#include "reports/results/report.h"

namespace crossref::inline reports {

std::string pack(const Result& result);

/// Throws std::runtime_error if the bytes are no result.
Result unpack_result(std::string_view bytes);

}  // namespace crossref::inline reports
