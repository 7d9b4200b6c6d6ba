#include "harness/checks/effect_check.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "harness/checks/accuracy.h"

namespace crossref::harness {
namespace {

const Parameter& parameter_of(const Trial& trial, const std::string& tensor) {
  return *trial.subject.op->schema.find(tensor.substr(0, tensor.find('[')));
}

/// Maps each tensor argument to the argument that owns its storage.
std::map<std::string, std::string> storage_owners(const Trial& trial) {
  std::map<std::string, std::string> owners;
  trial.inputs.specs.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    owners[name] = tensor.view_of.empty() ? name : tensor.view_of;
  });
  return owners;
}

/// The indices at which two arrays of the same dtype and sizes differ. All NaNs count as equal.
std::vector<int64_t> differences(const Array& a, const Array& b) {
  std::vector<int64_t> indices;
  const int64_t parts = is_complex(a.dtype) ? 2 : 1;
  for (int64_t i = 0; i < std::ssize(a.whole); ++i) {
    if (a.whole[i] != b.whole[i]) indices.push_back(i);
  }
  for (int64_t i = 0; i < std::ssize(a.real); ++i) {
    if (a.real[i] == b.real[i] || (std::isnan(a.real[i]) && std::isnan(b.real[i]))) continue;
    if (indices.empty() || indices.back() != i / parts) indices.push_back(i / parts);
  }
  return indices;
}

std::string first_difference(const Array& before, const Array& after, int64_t index) {
  const auto shown = [&](const Array& array) {
    if (is_whole(array.dtype)) return std::to_string(array.whole[index]);
    return is_complex(array.dtype) ? text("{}{:+}i", array.real[2 * index], array.real[2 * index + 1])
                                   : text("{}", array.real[index]);
  };
  return text("first {}: {}, then {}", bracketed(coordinates(before.sizes, index)), shown(before),
              shown(after));
}

void check_mutation(const Trial& trial, Findings& findings) {
  if (trial.subject.op->loose_schema && trial.subject.reference != ReferenceKind::eigen) {
    return findings.skip(Check::mutation, "the op may write more than its schema says");
  }
  const std::map<std::string, std::string> owners = storage_owners(trial);
  std::set<std::string> writable;
  for (const auto& [name, owner] : owners) {
    // The record lists what the op may write. A reference, if there is one, knows what this call does write.
    const bool declared = trial.want != nullptr ? std::ranges::count(*trial.want, name, &Output::writes) > 0
                                                : std::ranges::count(trial.subject.info.writes, name) > 0;
    if (declared || parameter_of(trial, name).written) writable.insert(owner);
  }
  trial.inputs.values.for_each_tensor([&](const std::string& name, const Array& before) {
    const auto found = trial.first.arguments.find(name);
    if (found == trial.first.arguments.end() || writable.contains(owners.at(name))) return;
    const Array& after = found->second.after.value;
    if (found->second.reshaped) {
      findings.fail(Check::mutation, text("'{}' came with sizes {} and strides {}, and now has {} and {}",
                                          name, bracketed(before.sizes), bracketed(before.strides),
                                          bracketed(after.sizes), bracketed(after.strides)));
    } else if (found->second.changed) {
      const std::vector<int64_t> changed = differences(before, after);
      const std::string where = changed.empty()
                                    ? "a sign of zero or a NaN's bits"
                                    : text("{}\n{}", describe_places(before.sizes, changed, "changed"),
                                           first_difference(before, after, changed[0]));
      findings.fail(Check::mutation, text("it wrote '{}', which its schema does not allow: {}", name, where));
    }
  });
  findings.pass(Check::mutation);
}

void check_alias(const Trial& trial, Findings& findings) {
  const Operator& op = *trial.subject.op;
  if (op.is_plain) return findings.skip(Check::alias, "a plain function may return a view");
  if (op.loose_schema && trial.subject.reference != ReferenceKind::eigen) {
    return findings.skip(Check::alias, "the op may share more than its schema says");
  }
  const std::map<std::string, std::string> owners = storage_owners(trial);
  const std::vector<ObservedTensor>& outputs = trial.first.outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const ObservedTensor& output = outputs[i];
    std::string must = outputs.size() == op.schema.returns.size() ? op.schema.returns[i] : "";
    if (trial.subject.info.is_view) must = op.schema.parameters.at(0).name;
    const auto permits = [&](const auto& entry) {
      const Parameter& parameter = parameter_of(trial, entry.first);
      const bool returned =
          std::ranges::any_of(op.schema.returns, [](const std::string& name) { return !name.empty(); });
      return entry.second == output.storage_of && parameter.may_alias && (!parameter.written || returned);
    };
    if (owners.contains(must)) {
      if (output.storage_of != owners.at(must))
        findings.fail(Check::alias, text("output {} must share the memory of '{}', and does not", i, must));
    } else if (output.defined && output.value.numel() == 0) {
      continue;
    } else if (!output.storage_of.empty() && std::ranges::none_of(owners, permits)) {
      findings.fail(Check::alias, text("output {} shares the memory of '{}', which its schema does not allow",
                                       i, output.storage_of));
    } else if (output.storage_of.empty() && output.overlaps_output >= 0) {
      findings.fail(Check::alias,
                    text("output {} shares the memory of output {}", i, output.overlaps_output));
    }
  }
  findings.pass(Check::alias);
}

/// Compares one output of the two runs. `want` is null if there is no reference.
void compare_runs(const Trial& trial, const ObservedTensor& first, const ObservedTensor& second,
                  const Output* want, const std::string& label, Findings& findings) {
  const bool may_differ = !trial.nondeterminism().empty();
  if (first.defined != second.defined || first.value.sizes != second.value.sizes ||
      first.value.dtype != second.value.dtype) {
    if (!may_differ)
      findings.fail(Check::determinism, text("{}two runs give different sizes or dtypes", label));
    return;
  }
  const auto is_open = [&](int64_t i) {
    return want != nullptr && i < std::ssize(want->leeway) && want->leeway[i] == Leeway::any;
  };
  std::vector<int64_t> unwritten;
  std::ranges::set_intersection(first.poisoned, second.poisoned, std::back_inserter(unwritten));
  std::vector<int64_t> changed;
  std::ranges::set_difference(differences(first.value, second.value), unwritten, std::back_inserter(changed));
  std::erase_if(unwritten, is_open);
  std::erase_if(changed, is_open);
  // Without a reference, a nondeterministic op may be one that leaves memory uninitialised on purpose.
  if (!unwritten.empty() && (want != nullptr || !may_differ)) {
    findings.fail(Check::memory, text("{}{}\nfirst {}", label,
                                      describe_places(first.value.sizes, unwritten,
                                                      "never written, or copied from outside an input"),
                                      bracketed(coordinates(first.value.sizes, unwritten[0]))));
  }
  if (!changed.empty() && may_differ) findings.use(Allowance::nondeterministic);
  if (!changed.empty() && !may_differ) {
    findings.fail(Check::determinism,
                  text("{}{}\n{}; look for a race, or a read of unset memory", label,
                       describe_places(first.value.sizes, changed, "not the same in two runs"),
                       first_difference(first.value, second.value, changed[0])));
  }
}

void check_repeatability(const Trial& trial, Findings& findings) {
  if (trial.second.raised)
    return findings.fail(Check::determinism,
                         "the same call raised the second time: " + trial.second.raised->message);
  // The two runs of a repeated case return different blocks, so only unwritten elements can be looked for.
  const Execution& again = trial.call.repeat ? trial.first : trial.second;
  if (!again.declined.empty()) return findings.skip(Check::determinism, again.declined);
  const Outputs unknown(trial.want != nullptr ? 0 : trial.first.outputs.size());
  const Outputs& want = trial.want != nullptr ? *trial.want : unknown;
  const std::vector<const ObservedTensor*> first = pair_outputs(trial.first, want);
  const std::vector<const ObservedTensor*> second = pair_outputs(again, want);
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (want[i].absent || first[i] == nullptr || second[i] == nullptr || !first[i]->defined) continue;
    compare_runs(trial, *first[i], *second[i], trial.want != nullptr ? &want[i] : nullptr,
                 output_label(want, i), findings);
  }
  if (!trial.nondeterminism().empty()) {
    findings.skip(Check::determinism, trial.nondeterminism());
  } else if (trial.call.repeat) {
    findings.skip(Check::determinism, "the two runs of a repeated case give different blocks");
  } else {
    findings.pass(Check::determinism);
  }
}

}  // namespace

Next mutation_check(CheckContext& context) {
  check_mutation(context.trial, context.result.findings);
  return Next::go_on;
}

Next alias_check(CheckContext& context) {
  check_alias(context.trial, context.result.findings);
  return Next::go_on;
}

Next determinism_check(CheckContext& context) {
  check_repeatability(context.trial, context.result.findings);
  return Next::go_on;
}

}  // namespace crossref::harness
