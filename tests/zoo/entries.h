// What the zoo holds, and what crossref must say of each kernel.
#pragma once

#include <string>
#include <vector>

namespace zoo {

struct Entry {
  std::string op;  ///< Without its namespace.
  std::string like;
  std::string refuses;
  std::string check;  ///< The check that must fail. Empty for a sound kernel.
  std::string dtype;  ///< The dtype in which it must fail. A sound kernel runs in all.
};

/// Complete once the library is loaded.
std::vector<Entry>& entries();

}  // namespace zoo
