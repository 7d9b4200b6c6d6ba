#include "harness/checks/check_list.h"

#include "harness/checks/effect_check.h"
#include "harness/checks/error_check.h"
#include "harness/checks/gradient/gradient_check.h"
#include "harness/checks/launch_check.h"
#include "harness/checks/layout_check.h"
#include "harness/checks/random_check.h"
#include "harness/checks/value_check.h"

namespace crossref::harness {

std::vector<CaseCheck> make_checks(Backend& backend, const std::vector<Regex>& refuses) {
  if (const auto* own = dynamic_cast<const OwnChecks*>(&backend)) return own->checks(refuses);
  return {
      error_check(refuses), value_check,       random_check, mutation_check,
      alias_check,          determinism_check, layout_check, gradient_check(backend, refuses),
      launch_check,
  };
}

}  // namespace crossref::harness
