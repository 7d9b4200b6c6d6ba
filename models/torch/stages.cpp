#include "models/torch/stages.h"

#include <algorithm>

#include <crossref/record.h>
#include "base/files.h"
#include "base/input_error.h"
#include "harness/torch/convert.h"
#include "harness/torch/environment.h"
#include "harness/torch/intercept.h"
#include "harness/torch/python_host.h"
#include "models/pt2/pt2.h"
#include "models/sweep.h"
#include "opinfo/case/settings.h"

namespace crossref::models {

using namespace harness;

namespace {

/// Those before the one that the settings name.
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

/// `how` is "eager", or "dynamo" for the code that Dynamo has traced.
Graph record(const std::string& how) {
  const torch::jit::Stack names = [&] {
    // Dynamo compiles anew if the dispatch keys change, and would do that in the midst of the recording.
    const Interception alike(
        Interception::Level::kernels,
        [](const c10::OperatorHandle& op, torch::jit::Stack& stack) { op.callBoxed(stack); });
    return call_python("prepare_live", {how, setting(applied_settings(), "dynamic_shapes") == "true"});
  }();
  Recorder recorder;
  if (how == "eager") {
    recorder.locate_with([] {
      const torch::jit::Stack place = call_python("locate");
      return std::pair(place.at(0).toStringRef(), place.at(1).toStringRef());
    });
  }
  Recorder::Parameters parameters;
  for (std::size_t i = 0; i < names.size(); i += 2)
    parameters.emplace_back(names[i].toStringRef(), names[i + 1].toTensor());
  torch::jit::Stack named;
  recorder.step(parameters, [&] {
    named = call_python("step_live");
    std::vector<at::Tensor> results;
    for (std::size_t i = 1; i < named.size(); i += 2) results.push_back(named[i].toTensor());
    return results;
  });
  Graph graph = recorder.graph();
  for (std::size_t i = 0; i < graph.outputs.size(); ++i)
    graph.outputs[i].name = named.at(2 * i).toStringRef();
  for (Node& node : graph.nodes) node.step = 0;
  return graph;
}

/// The op and its plain arguments.
std::string signature(const Node& node) {
  std::vector<std::string> args;
  for (const auto& [name, value] : node.args.items) {
    if (const auto* whole = value.as<int64_t>()) args.push_back(text("{}={}", name, *whole));
    if (const auto* real = value.as<double>()) args.push_back(text("{}={}", name, *real));
    if (const auto* flag = value.as<bool>()) args.push_back(text("{}={}", name, *flag));
    if (const auto* word = value.as<std::string>()) args.push_back(text("{}={}", name, *word));
  }
  return text("{}({})", node.op, join(args, ", "));
}

/// Autograd and Dynamo make these as they see fit.
bool is_bookkeeping(const Node& node) { return node.op == "aten::detach" || node.op == "aten::alias"; }

std::vector<std::string> in_worker(const ModelJob& job,
                                   const std::function<void(const Watched::Send&)>& work) {
  const Watched::Ending ending = Watched([&](Activity& activity, const Watched::Send& send) {
                                   apply_settings(job.job.settings);
                                   activity.enter(Phase::kernel);
                                   work(send);
                                 }).finish(job.job.timeout);
  if (ending.death) throw InputError("the module cannot be recorded: " + ending.death->message);
  return ending.messages;
}

}  // namespace

Trace find_stage(ModelRuns& model, Settings& settings, ModelReport& report) {
  const auto run = [&] { return model.job.live ? model.run_live() : model.run_candidate(); };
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

void record_live(const ModelJob& job) {
  in_worker(job, [&](const Watched::Send&) {
    const std::string content = write_model(record("eager"));
    write_file(job.path, [&](std::ostream& out) { out << content; });
  });
}

std::vector<Array> run_live() {
  const Settings& settings = applied_settings();
  call_python("prepare_live",
              {setting(settings, "compile_stage"), setting(settings, "dynamic_shapes") == "true"});
  const torch::jit::Stack named = call_python("step_live");
  std::vector<Array> results;
  for (std::size_t i = 1; i < named.size(); i += 2) results.push_back(as_array(named[i].toTensor()));
  return results;
}

std::optional<Culprit> first_divergence(const ModelRuns& model) {
  std::vector<std::string> traced;
  try {
    traced = in_worker(model.job, [&](const Watched::Send& send) {
      for (const Node& node : record("dynamo").nodes) {
        if (!is_bookkeeping(node)) send(signature(node));
      }
    });
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  const std::vector<Node>& nodes = model.graphs.baseline.nodes;
  for (std::size_t i = 0, next = 0; i < nodes.size(); ++i) {
    if (is_bookkeeping(nodes[i])) continue;
    const std::string theirs = next < traced.size() ? traced[next++] : "nothing";
    if (theirs == signature(nodes[i])) continue;
    Culprit culprit = model.describe(i);
    culprit.check = name(Check::rmse);
    culprit.message = text("eager code calls {} here, and the code that Dynamo has traced calls {}",
                           signature(nodes[i]), theirs);
    return culprit;
  }
  return std::nullopt;
}

}  // namespace crossref::models
