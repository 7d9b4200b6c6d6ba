#pragma once

#include <rapidcheck.h>

#include <cstdlib>

namespace crossref {

/// Checks a property with a fixed seed, unless RC_PARAMS gives another.
template <class Property>
bool holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=2000", /*overwrite=*/0);
  return rc::check(property);
}

}  // namespace crossref
