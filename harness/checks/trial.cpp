#include "harness/checks/trial.h"

#include "opinfo/case/settings.h"

namespace crossref::harness {

bool Trial::allows(Allowance allowance) const {
  return setting(call.settings, std::string(name(allowance))) == "true";
}

std::vector<const ObservedTensor*> pair_outputs(const Execution& execution, const Outputs& want) {
  std::vector<const ObservedTensor*> got;
  std::size_t next = 0;
  for (const Output& output : want) {
    if (output.writes.empty()) {
      got.push_back(next < execution.outputs.size() ? &execution.outputs[next++] : nullptr);
    } else {
      const auto argument = execution.arguments.find(output.writes);
      got.push_back(argument != execution.arguments.end() ? &argument->second.after : nullptr);
    }
  }
  return got;
}

std::string output_label(const Outputs& want, std::size_t index) {
  if (!want[index].writes.empty()) return text("'{}': ", want[index].writes);
  return want.size() == 1 ? "" : text("output {}: ", index);
}

}  // namespace crossref::harness
