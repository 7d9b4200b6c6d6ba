#include "harness/cases/fuzz.h"

#include <algorithm>
#include <utility>

#include "harness/cases/resize.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

/// Sets one of the call's sizes to a random value, if the call stays valid and small.
void draw_a_size(const Subject& subject, Case& call) {
  Random random(call.seed, call.sample);
  Case bound = call;
  bound.args = bind_arguments(subject.op->schema, call.args, call.sample);
  const std::vector<SizeGroup> groups = size_groups(bound);
  if (groups.empty() || call.outcome != Outcome::value || random.coin()) return;
  const SizeGroup group = random.pick(groups);
  const int64_t size = random.between(1, random.pick({8, 40, 150, 600}));
  const int64_t elements = input_elements(call);
  const bool shares_memory = write_case(call).find("view_of") != std::string::npos;
  if (shares_memory ||
      elements * size * (group.dims.size() > 2 ? size : group.size) > (1 << 15) * group.size * group.size)
    return;
  // Limit memory, because the size may occur twice in a tensor or in arguments that give the result's sizes.
  const int64_t usual_limit = std::exchange(memory_limit(), int64_t{8} << 18);
  std::optional<Case> changed;
  try {
    changed = resized(subject, bound, {}, group, size, Keep::fill);
  } catch (const TooLarge&) {
    changed.reset();
  }
  memory_limit() = usual_limit;
  if (changed && input_elements(*changed) <= std::max<int64_t>(1 << 16, elements)) call = *std::move(changed);
}

}  // namespace

void keep_crossed(const Subject& subject, std::vector<Case>& cases) {
  std::erase_if(cases, [](const Case& call) {
    return !call.sample.starts_with(crossed_prefix) || call.settings.contains("threads");
  });
  for (Case& call : cases) {
    call.sample += text("/seed={}", call.seed);
    // The samples of a spec keep their sizes, since only the spec knows which are valid.
    if (subject.reference == ReferenceKind::eigen) draw_a_size(subject, call);
    if (hash_name(0, call.sample) % 8 != 0) continue;
    call.sample += "/threads=3";
    call.settings["threads"] = std::string("3");
  }
}

}  // namespace crossref::harness
