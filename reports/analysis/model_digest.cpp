#include "reports/analysis/model_digest.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/phrases.h"

namespace crossref::inline reports {
namespace {

std::string node_headline(const Culprit& culprit, const std::string& nodes, const std::string& module) {
  return text("{}  {}{}{}", nodes, culprit.op,
              culprit.replacement.empty() ? "" : " as " + culprit.replacement,
              module.empty() ? "" : "  in " + module);
}

std::string module_headline(const Culprit& culprit, const std::string& modules) {
  return shown_name(modules) + (culprit.module_class.empty() ? "" : "  " + culprit.module_class);
}

/// A kind that no other item has, which keeps an item out of every fold.
std::string own_kind(const auto& item, const auto& items) { return std::to_string(&item - items.data()); }

std::string_view state_of_comparison(const Report& report, int status) {
  if (!report.model->passed && status == 1) return "the new model differs from the old one";
  if (!model_was_judged(report)) return "no output could be compared";
  if (status == 1) return "the outputs agree, but a part of the new model differs from the old one";
  return status == 2 ? "not every output could be compared" : "the new model agrees with the old one";
}

}  // namespace

ModelTerms terms_of(const ModelReport& model) {
  return model.compared ? ModelTerms{"new", "old", "module", "class"}
                        : ModelTerms{"candidate", "baseline", "node", "op"};
}

std::string short_number(double number) { return std::isnan(number) ? "-" : text("{:.3g}", number); }

std::string shown_name(const std::string& name) { return name.empty() ? "(the model itself)" : name; }

std::vector<const NodeError*> shown_nodes(const ModelReport& model) {
  const int step = shown_step(model);
  std::vector<const NodeError*> nodes;
  for (const NodeError& node : model.nodes) {
    if (model.compared || node.step == step) nodes.push_back(&node);
  }
  return nodes;
}

bool is_row_of(const ModelReport& model, const NodeError& node, const Culprit& culprit) {
  if (model.compared) return node.module == culprit.module && node.status != "pass";
  return culprit.node == node.node || std::ranges::count(culprit.region, node.node) > 0;
}

std::vector<Fold> fold_culprits(const ModelReport& model) {
  return fold(model.culprits, [&](const Culprit& culprit) {
    // Without a source line, nothing says that two regions run the same code.
    if (!culprit.region.empty() && culprit.source.empty())
      return FoldKey{culprit.module, own_kind(culprit, model.culprits)};
    return FoldKey{culprit.module,
                   join({culprit.module_class, culprit.op, culprit.replacement, culprit.source, culprit.check,
                         culprit.steps.empty() ? "" : std::to_string(culprit.steps[0])},
                        "\n")};
  });
}

std::string culprit_headline(const ModelReport& model, const Culprit& culprit) {
  return model.compared ? module_headline(culprit, culprit.module)
                        : node_headline(culprit, culprit.node, culprit.module);
}

std::string culprit_headline(const ModelReport& model, const Fold& fold) {
  const Culprit& first = model.culprits[fold.members[0]];
  if (fold.members.size() == 1) return culprit_headline(model, first);
  if (model.compared) return module_headline(first, fold.title("module"));
  return node_headline(first,
                       text("{} and {}", first.node, counted(std::ssize(fold.members) - 1, "more node")),
                       fold.name + (fold.indices.empty() ? "" : text(" (* is {})", fold.indices)));
}

std::string describe_occasion(const ModelReport& model, const Culprit& culprit) {
  std::vector<std::string> parts;
  if (model.compared || culprit.call > 0) parts.push_back(text("call {} of the module", culprit.call));
  if (!culprit.steps.empty()) parts.push_back(text("in step {}", culprit.steps[0]));
  if (culprit.steps.size() < 2) return join(parts, ", ");
  return text("{}; it fails in steps {}", join(parts, ", "),
              number_ranges({culprit.steps.begin(), culprit.steps.end()}));
}

std::string describe_confirmation(const ModelReport& model) {
  if (model.culprits.empty()) return "";
  const bool is_one = model.culprits.size() == 1;
  const bool confirmed = std::ranges::all_of(model.culprits, &Culprit::confirmed);
  if (model.compared) {
    return text("{}: with the old {}, the model {}.", confirmed ? "Confirmed" : "Not confirmed",
                is_one ? "module in its place" : "modules in their places",
                confirmed ? "passes" : "was not seen to pass");
  }
  const std::string_view them = is_one ? "this" : "these";
  return confirmed ? text("Confirmed: correcting {} alone makes the model pass.", them)
                   : text("Not confirmed: correcting {} did not make the model pass.", them);
}

std::vector<std::vector<const Result*>> group_model_failures(const Report& report) {
  const ModelReport& model = *report.model;
  std::set<std::string_view> outputs;
  for (const OutputError& output : model.outputs) outputs.insert(output.name);
  std::vector<std::vector<const Result*>> groups;
  std::map<Check, std::size_t> places;
  for (const Result& result : report.results) {
    if (result.op != whole_model || result.status != Status::fail) continue;
    // The weights have a list of their own.
    if (result.sample == "weights" && !model.weights.empty()) continue;
    const std::size_t place =
        outputs.contains(result.sample)
            ? places.try_emplace(result.findings.failures[0].check, groups.size()).first->second
            : groups.size();
    if (place == groups.size()) groups.emplace_back();
    groups[place].push_back(&result);
  }
  return groups;
}

std::vector<std::string> describe_weights(const ModelReport& model, bool each) {
  std::vector<std::string> lines;
  for (const Fold& alike : fold(model.weights, [&](const WeightDifference& weight) {
         return FoldKey{weight.name, each ? own_kind(weight, model.weights) : ""};
       })) {
    const WeightDifference& worst = model.weights[alike.members[0]];
    lines.push_back(text("{}: {}{}{}", alike.title("weight"), alike.members.size() > 1 ? "at worst, " : "",
                         first_line(worst.message),
                         std::isnan(worst.error) ? "" : text(" (relative error {:.3g})", worst.error)));
  }
  return lines;
}

std::vector<std::string> describe_unpaired(const ModelReport& model, bool each) {
  std::vector<std::string> lines;
  // A reason may name its own layer, so the indices in it do not set it apart.
  const auto kind_of = [](const Unpaired& part) {
    std::string kind = join({part.side, part.kind, part.reason}, "\n");
    std::erase_if(kind, [](char letter) { return letter >= '0' && letter <= '9'; });
    return kind;
  };
  for (const Fold& alike : fold(model.unpaired, [&](const Unpaired& part) {
         return FoldKey{part.name, each ? own_kind(part, model.unpaired) : kind_of(part)};
       })) {
    const Unpaired& first = model.unpaired[alike.members[0]];
    lines.push_back(text("{}{} {}{}{}", first.side == "both" ? "" : first.side + " ", first.kind,
                         shown_name(alike.title(first.kind)), first.reason.empty() ? "" : ": ",
                         first_line(first.reason)));
  }
  return lines;
}

std::vector<std::string> describe_model_skips(const Report& report, bool of_outputs) {
  struct Skipped {
    std::string reason;
    int64_t count = 0;
    std::set<std::string> names;
    bool is_users = false;
  };
  std::map<std::string, Skipped> by_reason;
  for (const Result& result : report.results) {
    if (result.status != Status::skip || (result.op == whole_model) != of_outputs) continue;
    Skipped& skipped = by_reason[first_line(result.note)];
    ++skipped.count;
    skipped.names.insert(of_outputs || report.model->compared ? shown_name(result.sample) : result.op);
    skipped.is_users |= !result.op.starts_with("aten::");
  }
  std::vector<Skipped> all;
  all.reserve(by_reason.size());
  for (auto& [reason, skipped] : by_reason) all.emplace_back(std::move(skipped)).reason = reason;
  // One unchecked op of the user's matters more than many of ATen's.
  std::ranges::stable_sort(all, std::greater(),
                           [](const Skipped& skipped) { return std::pair(skipped.is_users, skipped.count); });
  std::vector<std::string> lines;
  lines.reserve(all.size());
  for (const Skipped& skipped : all) {
    const std::string names = some_of(skipped.names, 2);
    lines.push_back(of_outputs ? text("{}: {}", names, skipped.reason)
                               : text("{} ({}): {}", counted(skipped.count, terms_of(*report.model).node),
                                      names, skipped.reason));
  }
  return lines;
}

std::string describe_layers(const ModelReport& model) {
  return model.layers.empty() ? "" : text("Only these layers were searched: {}", join(model.layers, ", "));
}

std::string describe_model_verdict(const Report& report) {
  const ModelReport& model = *report.model;
  Counts nodes;
  for (const Result& result : report.results) {
    if (result.op != whole_model) nodes.add(result.status);
  }
  const int status = exit_status(report);
  const bool judged = model_was_judged(report);
  const std::string_view word = status == 1   ? "FAIL"
                                : status == 2 ? "UNCHECKED"
                                : judged      ? "PASS"
                                              : "NO CULPRIT";
  if (model.compared) {
    return text("{}: {}; of its modules alone, {} pass, {} fail, {} skip", word,
                state_of_comparison(report, status), nodes[Status::pass], nodes[Status::fail],
                nodes[Status::skip]);
  }
  std::string line = text("{}: the model {}", word,
                          !model.passed ? "fails"
                          : judged      ? "passes as a whole"
                                        : "cannot be judged as a whole");
  if (!model.bisected) return line;
  return text("{}; of its nodes alone, {} pass, {} fail, {} xfail, {} skip; {} runs", line,
              nodes[Status::pass], nodes[Status::fail], nodes[Status::xfail], nodes[Status::skip],
              model.runs);
}

}  // namespace crossref::inline reports
