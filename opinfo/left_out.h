// Why an op that PyTorch tags `core` has no record.
#pragma once

#include <string>

namespace crossref {

std::string why_left_out(const std::string& op);

}  // namespace crossref
