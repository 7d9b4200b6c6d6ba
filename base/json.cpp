#include "base/json.h"

namespace crossref::inline base {

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_cause(const Json::exception& error) {
  const std::string_view what = error.what();
  return std::string(what.substr(what.find("] ") + 2, 200));
}

}  // namespace crossref::inline base
