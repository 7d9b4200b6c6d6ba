// The reason that a report gives for an op which PyTorch tags `core`, but which has no record.
#pragma once

#include <string>

namespace crossref::inline opinfo {

std::string why_left_out(const std::string& op);

}  // namespace crossref::inline opinfo
