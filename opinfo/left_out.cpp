#include "opinfo/left_out.h"

namespace crossref::inline opinfo {

std::string why_left_out(const std::string& /*op*/) {
  return "it is core only in another release of LibTorch";
}

}  // namespace crossref::inline opinfo
