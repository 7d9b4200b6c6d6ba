#include "base/json_input.h"
#include "harness/run/plan.h"

namespace crossref::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Unit, op, dtype, cases)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlannedOp, op, like, spec, pairing, reference, dtypes, dtypes_left_out,
                                   core)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, absent, env, devices, code, backends, default_backends, ops, units,
                                   unknown, left_out)

std::string write_plan(const Plan& plan) {
  return nlohmann::json(plan).dump(-1, ' ', false, Json::error_handler_t::replace);
}

Plan parse_plan(std::string_view line) { return nlohmann::json::parse(line).get<Plan>(); }

}  // namespace crossref::harness
