#include "harness/run/job.h"

#include <algorithm>

#include "base/pattern.h"
#include "opinfo/like_name.h"

namespace crossref::harness {

bool selects_op(const Job& job, std::string_view op) {
  return std::ranges::any_of(job.ops,
                             [&](const std::string& glob) { return glob_matches(canonical_op(glob), op); });
}

bool is_lent(const Job& job, const Case& call) {
  return call.op == liked_op(job.like) && job.ops.size() == 1 && !is_glob(job.ops[0]) &&
         !selects_op(job, call.op);
}

bool selects_sample(const Job& job, std::string_view sample) {
  return job.samples.empty() || std::ranges::any_of(job.samples, [&](const std::string& glob) {
           return glob_matches(glob, sample);
         });
}

}  // namespace crossref::harness
