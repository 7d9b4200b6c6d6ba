// Why an op that PyTorch tags `core` has no record.
#pragma once

#include <string>

namespace crossref::inline opinfo {

std::string why_left_out(const std::string& op);

}  // namespace crossref::inline opinfo
