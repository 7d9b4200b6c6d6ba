#include "base/arguments.h"

#include "base/text.h"

namespace crossref::inline base {

void no_such_argument(std::string_view name, std::string_view type) {
  throw std::logic_error(text("the call has no {} argument named '{}'", type, name));
}

}  // namespace crossref::inline base
