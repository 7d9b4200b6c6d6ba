#include "models/stages.h"

#include <algorithm>
#include <fstream>

#include "base/input_error.h"
#include "harness/torch/environment.h"
#include "models/pt2/pt2.h"
#include "models/sweep.h"
#include "models/torch/live_module.h"
#include "opinfo/case/settings.h"

namespace crossref::models {

using namespace harness;

namespace {

/// The stages of torch.compile before the one that the settings name.
std::vector<std::string> earlier_stages(const Settings& settings) {
  const std::vector<std::string>& all = compile_stages();
  return {all.begin(), std::ranges::find(all, setting(settings, "compile_stage"))};
}

bool only_gradients_fail(const ModelRuns& model, const Trace& trace) {
  const std::vector<Result> results = model.verdict_on(trace).results;
  const auto is_sound_or_gradient = [](const Result& result) {
    return result.findings.failures.empty() || result.sample.ends_with(".grad");
  };
  return !model.verdict_on(trace).passed() && std::ranges::all_of(results, is_sound_or_gradient);
}

/// The op and its plain arguments.
std::string call_signature(const Node& node) {
  std::vector<std::string> args;
  for (const auto& [name, value] : node.args.items) {
    if (const auto* whole = value.as<int64_t>()) args.push_back(text("{}={}", name, *whole));
    if (const auto* real = value.as<double>()) args.push_back(text("{}={}", name, *real));
    if (const auto* flag = value.as<bool>()) args.push_back(text("{}={}", name, *flag));
    if (const auto* word = value.as<std::string>()) args.push_back(text("{}={}", name, *word));
  }
  return text("{}({})", node.op, join(args, ", "));
}

/// Autograd and Dynamo insert these ops freely, so comparisons of graphs ignore them.
bool is_bookkeeping(const Node& node) { return node.op == "aten::detach" || node.op == "aten::alias"; }

/// Runs `work` in a worker, and returns the strings that it sends.
std::vector<std::string> record_in_worker(const ModelJob& job,
                                          const std::function<void(Parent<std::string>&)>& work) {
  Child<std::string> worker({.timeout = job.job.timeout}, [&](Parent<std::string>& parent) {
    apply_settings(job.job.settings);
    parent.activity().enter(Phase::kernel);
    work(parent);
  });
  std::vector<std::string> replies = worker.receive_all();
  if (worker.death()) throw InputError("the module cannot be recorded: " + worker.death()->message);
  return replies;
}

}  // namespace

Trace find_stage(ModelRuns& model, Settings& settings, ModelReport& report) {
  const auto run = [&] {
    return model.job.live ? model.run_live(setting(settings, "compile_stage")) : model.run_candidate();
  };
  Trace trace = run();
  if (!model.job.bisect) return trace;
  if (model.passes(trace) && !settings.contains("dynamic_shapes")) {
    settings["dynamic_shapes"] = "true";
    Trace dynamic = run();
    if (model.passes(dynamic)) {
      settings.erase("dynamic_shapes");
      return trace;
    }
    trace = std::move(dynamic);
    report.only_with.emplace_back("dynamic_shapes");
  }
  if (model.passes(trace)) return trace;
  report.stage = setting(settings, "compile_stage");
  for (const std::string& stage : earlier_stages(settings)) {
    settings["compile_stage"] = stage;
    if (Trace earlier = run(); !model.passes(earlier)) {
      report.stage = stage;
      trace = std::move(earlier);
      break;
    }
  }
  settings["compile_stage"] = report.stage;
  if (only_gradients_fail(model, trace)) report.only_with.emplace_back("backward");
  return trace;
}

void find_stage_of_culprits(ModelRuns& model, Settings& settings, ModelReport& report) {
  std::vector<bool> chosen;
  chosen.reserve(model.graphs.candidate.nodes.size());
  for (const Node& node : model.graphs.candidate.nodes)
    chosen.push_back(std::ranges::count(report.culprits, node.name, &Culprit::node) > 0);
  const Settings before = settings;
  report.stage = setting(settings, "compile_stage");
  for (const std::string& stage : earlier_stages(before)) {
    settings["compile_stage"] = stage;
    const auto fails = [](const NodeResult& node) { return !node.result.findings.failures.empty(); };
    if (std::ranges::none_of(check_nodes(model, chosen), fails)) continue;
    report.stage = stage;
    break;
  }
  settings = before;
}

void record_live(ModelJob& job) {
  const std::vector<std::string> replies = record_in_worker(job, [&](Parent<std::string>& parent) {
    const LiveStep step = record_live_step("eager", "");
    if (!(std::ofstream(job.path, std::ios::binary) << write_model(step.graph) << std::flush))
      throw std::runtime_error("cannot write the recording to " + job.path);
    parent.send(step.manifest);
  });
  job.live_manifest = replies.at(0);
}

void check_without_compiler(ModelRuns& model, ModelReport& report) {
  if (model.passes(model.run_live("eager"))) return;
  if (report.culprits.empty())
    throw InputError(
        "even without torch.compile, the module does not give what its recorded ops give, so it cannot be "
        "checked. It may write tensors outside PyTorch's ops, as a Triton kernel or NumPy does, or depend on "
        "something that changes between runs. Wrap such code in a torch.library.custom_op");
  report.notes.emplace_back("The module fails without torch.compile too.");
}

std::optional<Culprit> first_divergence(const ModelRuns& model) {
  std::vector<std::string> traced;
  try {
    traced = record_in_worker(model.job, [&](Parent<std::string>& parent) {
      const LiveStep step = record_live_step("dynamo", model.job.live_manifest);
      for (const Node& node : step.graph.nodes) {
        if (!is_bookkeeping(node)) parent.send(call_signature(node));
      }
    });
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  const std::vector<Node>& nodes = model.graphs.baseline.nodes;
  for (std::size_t i = 0, next = 0; i < nodes.size(); ++i) {
    if (is_bookkeeping(nodes[i])) continue;
    const std::string theirs = next < traced.size() ? traced[next++] : "nothing";
    if (theirs == call_signature(nodes[i])) continue;
    Culprit culprit = model.describe(i);
    culprit.check = name(Check::rmse);
    culprit.message = text("eager code calls {} here, and the code that Dynamo has traced calls {}",
                           call_signature(nodes[i]), theirs);
    return culprit;
  }
  return std::nullopt;
}

}  // namespace crossref::models
