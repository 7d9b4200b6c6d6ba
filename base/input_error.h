// Errors in what the user gave us. They end the program with exit status 2.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::inline base {

/// The message names the file or flag, the place in it, and the cause.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// "unknown dtype 'flaot32'; did you mean 'float32'?" Lists a short `known` if nothing in it is near.
std::string unknown_name(std::string_view kind, std::string_view name, const std::vector<std::string>& known);

}  // namespace crossref::inline base
