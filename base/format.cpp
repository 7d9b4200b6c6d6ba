// fmt's implementation. The core and each adapter compile it, because each release of LibTorch brings its own
// version of fmt, and code that includes LibTorch calls that version.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include "base/text.h"

namespace crossref::inline base {

std::string vformat(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

}  // namespace crossref::inline base
