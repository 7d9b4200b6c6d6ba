#include "models/bisect.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/input_error.h"
#include "base/shell.h"
#include "harness/checks/accuracy.h"
#include "models/node_errors.h"
#include "models/region.h"
#include "models/sweep.h"

namespace crossref::models {

using namespace harness;

namespace {

/// Nodes are identified by name, so that a node is the same one in every training step.
using Names = std::vector<std::string>;

constexpr int most_regions = 4;

enum class Standing : uint8_t {
  sound,
  guilty,
  /// It overflows, a table expects its failure, or it has the strides of its own meta kernel and not the
  /// model's. It is a culprit only if the model fails because of it.
  suspect,
};

void add(Names& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

Names part(const Names& names, Range range) {
  return {names.begin() + range.begin, names.begin() + range.end};
}

double coarsest_rounding(const Graph& graph) {
  double rounding = 0;
  for (const Graph::Value& value : graph.values) {
    if (value.type && !is_whole(value.type->dtype))
      rounding = std::max(rounding, unit_roundoff(value.type->dtype));
  }
  return rounding;
}

/// A run's largest relative error, in roundings. Gradients are left out, since they cancel by nature.
double amplification_of(const ModelRuns& model, const Trace& run) {
  const Graph& graph = model.graphs.baseline;
  const double rounding = coarsest_rounding(graph);
  double worst = 0;
  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    const Deviation& output = run.outputs[i];
    const bool counts = !is_whole(graph.values[graph.outputs[i].value].type->dtype) &&
                        !graph.outputs[i].name.ends_with(".grad");
    if (counts && output.signal > 0) worst = std::max(worst, output.rmse / output.signal / rounding);
  }
  return worst;
}

/// An ordinary model's output is within some tens of roundings of the truth. In bfloat16, little is left
/// then.
bool is_notable(const ModelRuns& model, double amplification) {
  return amplification >= std::min(300.0, 0.25 / coarsest_rounding(model.graphs.baseline));
}

class Bisection {
 public:
  Bisection(ModelRuns& model, const Trace& candidate, ModelReport& report)
      : model_(model),
        nodes_(model.graphs.candidate.nodes),
        report_(report),
        candidate_amplification_(amplification_of(model, candidate)),
        passes_(model.passes(candidate)) {
    report.nodes = node_errors(model, candidate);
  }

  std::vector<Result> run() {
    check_each_node();
    if (model_.job.package.empty()) {
      if (const Names guilty = names_of(Standing::guilty); !guilty.empty())
        passes_ = model_.passes(model_.run(ways(repaired_ = guilty)));
      if (!passes_) try_suspects();
      for (int found = 0; !passes_ && found < most_regions && search_regions();) ++found;
    }
    std::vector<Result> results = name_culprits();
    explain();
    return results;
  }

 private:
  void check_each_node() {
    checked_ = check_nodes(model_, model_.searched);
    std::vector<Result> results;
    results.reserve(checked_.size());
    for (NodeResult& each : checked_) results.push_back(std::move(each.result));
    results = model_.report_of(std::move(results)).results;
    for (std::size_t i = 0; i < results.size(); ++i) checked_[i].result = std::move(results[i]);
  }

  [[nodiscard]] Standing standing(const NodeResult& checked) const {
    const Result& result = checked.result;
    if (result.status != Status::fail)
      return result.status == Status::xfail ? Standing::suspect : Standing::sound;
    const bool declares_layout = !nodes_[checked.node].replaces.empty() && !result.op.starts_with("aten::") &&
                                 result.findings.passed(Check::meta);
    const bool is_compilers_choice = model_.job.live && result.op.starts_with("aten::");
    const auto may_be_harmless = [&](const Failure& failure) {
      const bool is_of_layout = failure.check == Check::stride || failure.check == Check::memory_format;
      return (checked.overflows && failure.check == Check::nonfinite) || (declares_layout && is_of_layout) ||
             (is_compilers_choice && (is_of_layout || failure.check == Check::meta));
    };
    return std::ranges::all_of(result.findings.failures, may_be_harmless) ? Standing::suspect
                                                                          : Standing::guilty;
  }

  [[nodiscard]] Names names_of(Standing wanted) const {
    Names names;
    for (const NodeResult& checked : checked_) {
      if (standing(checked) == wanted) add(names, nodes_[checked.node].name);
    }
    return names;
  }

  /// Runs these nodes and those already repaired in float64, and the rest as the candidate.
  [[nodiscard]] Ways ways(const Names& put_right) const {
    std::set<std::string_view> ideal(put_right.begin(), put_right.end());
    ideal.insert(repaired_.begin(), repaired_.end());
    Ways ways;
    for (const Node& node : nodes_) ways.push_back(ideal.contains(node.name) ? Way::ideal : Way::candidate);
    return ways;
  }

  void try_suspects() {
    const Names suspects = names_of(Standing::suspect);
    const auto cures = [&](Range range) { return model_.passes(model_.run(ways(part(suspects, range)))); };
    if (suspects.empty() || !cures({0, suspects.size()})) return;
    for (const std::string& name : part(suspects, narrow(suspects.size(), cures))) add(repaired_, name);
    passes_ = true;
  }

  /// Finds the fewest nodes that make the model fail when they run as the candidate and all others in
  /// float64. Returns true if those nodes have a fault.
  bool search_regions() {
    Names changed;
    Names outside;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (model_.graphs.changed[i] && std::ranges::count(repaired_, nodes_[i].name) == 0)
        add(model_.searched[i] ? changed : outside, nodes_[i].name);
    }
    const auto fails = [&](Range range) {
      Names others = changed;
      others.erase(others.begin() + range.begin, others.begin() + range.end);
      others.insert(others.end(), outside.begin(), outside.end());
      return !model_.passes(model_.run(ways(others)));
    };
    if (!outside.empty() && !fails({0, changed.size()})) {
      report_.notes.push_back(
          text("The model passes once the other layers are corrected, so {} fault lies there.",
               repaired_.empty() ? "the" : "another"));
      return false;
    }
    if (changed.empty()) return false;
    const Names found = part(changed, narrow(changed.size(), fails));
    const auto index_of = [&](const std::string& name) -> std::size_t {
      return std::ranges::find(nodes_, name, &Node::name) - nodes_.begin();
    };
    const Range range{index_of(found.front()), index_of(found.back()) + 1};
    Alone alone;
    for (const NodeResult& checked : checked_) {
      const std::string& node = nodes_[checked.node].name;
      if (std::ranges::count(found, node) == 0) continue;
      if (checked.result.status == Status::skip) alone.trusted = false;
      if (checked.result.status == Status::pass && checked.node < range.end) add(alone.passed, node);
    }
    const RegionTrial trial = try_region(model_, ways(found), range, alone);
    if (!trial.fault) {
      if (!trial.file.empty())
        origin_ = found.size() == 1 ? found[0] : text("{} to {}", found.front(), found.back());
      return false;
    }
    Culprit& culprit = regions_.emplace_back(model_.describe(range.begin));
    culprit.check = name(trial.fault->check);
    culprit.message = found.size() == 1
                          ? trial.fault->message
                          : "each node passes alone, but together they fail; " + trial.fault->message;
    if (found.size() > 1) culprit.region = found;
    culprit.replay = region_words(trial.file, range);
    repaired_.insert(repaired_.end(), found.begin(), found.end());
    passes_ = model_.passes(trial.trace);
    return true;
  }

  /// A report is worth more than its files, so a folder that cannot be written costs only those.
  std::string keep(const std::string& stem, std::string_view extension, const std::string& content) {
    if (model_.job.failures.empty()) return "";
    try {
      return save(model_.job.failures, stem, extension, content);
    } catch (const InputError& error) {
      add(report_.notes, error.what());
      return "";
    }
  }

  std::string region_words(const std::string& file, Range range) {
    const std::string path = file.empty() ? "" : keep("region", ".pt2", file);
    std::string words = shell_quote(path);
    for (std::size_t i = range.begin; i < range.end; ++i) {
      const Node& node = nodes_[i];
      if (node.replaces.empty()) continue;
      const std::string flag =
          node.like.empty() ? " --fused" : " --replace " + shell_quote(text("@{}={}", node.name, node.op));
      if (words.find(flag) == std::string::npos) words += flag;
    }
    for (const auto& [name, value] : model_.job.job.settings) words += text(" --set {}={}", name, value);
    return path.empty() ? "" : words;
  }

  void accuse(const NodeResult& checked) {
    const Node& node = nodes_[checked.node];
    if (!checked.side_file.empty()) keep(node.op, ".safetensors", checked.side_file);
    auto culprit = std::ranges::find(report_.culprits, node.name, &Culprit::node);
    if (culprit == report_.culprits.end()) {
      culprit = report_.culprits.insert(culprit, model_.describe(checked.node));
      const std::vector<Failure>& failures = checked.result.findings.failures;
      culprit->check = name(failures[0].check);
      culprit->message = failures[0].message;
      for (std::size_t i = 1; i < failures.size(); ++i)
        culprit->message += text("\nalso {}: {}", name(failures[i].check), first_line(failures[i].message));
      if (!failures[0].excuse.empty()) culprit->message += "\na table expects this: " + failures[0].excuse;
      culprit->sample = checked.result.sample;
    }
    if (node.step > 0) culprit->steps.push_back(node.step);
  }

  std::vector<Result> name_culprits() {
    std::vector<Result> results;
    Names harmless;
    for (NodeResult& checked : checked_) {
      const Standing verdict = standing(checked);
      const std::string& node = nodes_[checked.node].name;
      if (verdict == Standing::guilty ||
          (verdict == Standing::suspect && std::ranges::count(repaired_, node) > 0)) {
        accuse(checked);
      } else if (verdict == Standing::suspect && checked.result.status == Status::fail) {
        add(harmless, text("{} ({})", node, checked.result.findings.failures[0].message));
        checked.result.findings.failures.clear();
        checked.result.case_json.clear();
        checked.result.status = checked.result.unchecked.empty() ? Status::pass : Status::skip;
      }
      report_.nodes[checked.node].status = name(checked.result.status);
      results.push_back(std::move(checked.result));
    }
    if (!harmless.empty())
      report_.notes.push_back(
          text("{} node(s) overflow or declare other strides, but are not why the model {}. The first is {}.",
               harmless.size(), passes_ ? "would fail" : "fails", harmless[0]));
    report_.culprits.insert(report_.culprits.end(), regions_.begin(), regions_.end());
    for (Culprit& culprit : report_.culprits) culprit.confirmed = passes_ && model_.job.package.empty();
    return results;
  }

  void explain() {
    if (!model_.job.package.empty()) {
      report_.notes.emplace_back("A package cannot be taken apart, so the nodes were checked in eager ATen.");
      return;
    }
    const double amplification = amplification_of(model_, model_.baseline);
    // What the model amplifies shows in both runs. An error in the baseline alone is that run's fault.
    const bool in_both = is_notable(model_, std::min(amplification, candidate_amplification_));
    const bool gave_outputs = !report_.outputs.empty() && std::isfinite(report_.outputs[0].candidate);
    const bool searched_all = std::ranges::count(model_.searched, false) == 0;
    report_.amplifies = searched_all && report_.culprits.empty() && gave_outputs &&
                        (!model_.stored || model_.stored->passed) && (passes_ ? in_both : !origin_.empty());
    if (report_.amplifies) {
      std::string note = text(
          "No op is wrong: the model amplifies rounding. The baseline's own error is {:.3g} times the "
          "rounding of its output.",
          amplification);
      if (!origin_.empty()) note += text(" The candidate's extra error starts as rounding at {}.", origin_);
      report_.notes.push_back(note);
    } else if (report_.culprits.empty() && !passes_) {
      report_.notes.push_back(
          text("No node {}fails alone, and no region does.", searched_all ? "" : "of those layers "));
    }
    if (const std::string growth = describe_growth(report_.nodes);
        !growth.empty() && (report_.amplifies || !passes_))
      report_.notes.push_back(growth);
  }

  ModelRuns& model_;
  const std::vector<Node>& nodes_;
  ModelReport& report_;
  double candidate_amplification_;
  bool passes_;  ///< Whether the model passes with `repaired_` run in float64.
  Names repaired_;
  std::vector<NodeResult> checked_;
  std::vector<Culprit> regions_;
  std::string origin_;  ///< Where the search ended, if it found no fault there.
};

}  // namespace

std::vector<Result> bisect(ModelRuns& model, const Trace& candidate, ModelReport& report) {
  return Bisection(model, candidate, report).run();
}

}  // namespace crossref::models
