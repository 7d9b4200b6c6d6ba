#include "models/run_model_job.h"

#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "base/input_error.h"
#include "harness/checks/accuracy.h"
#include "harness/run/backend_setup.h"
#include "harness/run/child.h"
#include "harness/run/run_job.h"
#include "harness/torch/environment.h"
#include "models/bisect.h"
#include "models/drift_check.h"
#include "models/stages.h"
#include "models/sweep.h"
#include "reports/results/packed_result.h"

namespace crossref::models {

using namespace harness;

namespace {

std::string describe_candidate(const ModelRuns& model) {
  std::vector<std::string> parts = {model.job.job.backends[0],
                                    std::string(name(model.graphs.baseline.dtype().value_or(DType::int64)))};
  parts.insert(parts.end(), model.graphs.changes.begin(), model.graphs.changes.end());
  return join(parts, ", ");
}

void add_notes(const ModelRuns& model, const Trace& candidate, ModelReport& report) {
  const Graph& graph = model.graphs.baseline;
  report.notes = model.graphs.notes;
  for (const auto& [reason, count] : candidate.declined)
    report.notes.push_back(text("The candidate left {} node(s) to eager ATen: {}", count, reason));
  for (const auto& [reason, count] : model.baseline.declined)
    report.notes.push_back(
        text("The baseline ran {} node(s) in float64, since eager ATen raises: {}", count, reason));
  if (!model.baseline.overflows.empty()) {
    const Node& node = graph.nodes[model.baseline.overflows[0]];
    report.notes.push_back(
        text("The result of {} ({}) overflows its dtype. The baseline keeps it in float64.{}", node.label(),
             node.op,
             model.job.dtype ? " If the model converts that part to float32 itself, "
                               "export it in the dtype, and give no --dtype."
                             : ""));
  }
  if (model.stored && !model.stored->passed)
    report.notes.push_back(text("The run in {} failed, so it is a poor baseline.", model.job.baseline));
  if (!candidate.flips.empty())
    report.notes.push_back(
        text("Rounding flips a few of the model's choices, first at {}. The runs take the float64 run's.",
             graph.values[candidate.flips.begin()->first].name));
  if (model.graphs.changes.empty() && !model.stored && !model.job.bisect)
    report.notes.emplace_back(
        "The candidate is eager ATen itself, so only NaN, overflow and wrong strides can fail it. "
        "`crossref bisect` checks each op.");
}

/// The verdict on the outputs says little about a small or integer result. So `model` also checks, each by
/// itself, the changed nodes that give one.
void check_small_results(ModelRuns& model, std::vector<Result>& results, ModelReport& report) {
  const Graph& graph = model.graphs.candidate;
  const auto is_small = [&](std::size_t value) {
    const std::optional<TensorType>& type = graph.values[value].type;
    const std::optional<Shape> sizes = type ? known(type->sizes) : std::nullopt;
    return sizes && (numel(*sizes) < min_elements_for_rmse || is_whole(type->dtype));
  };
  std::vector<bool> chosen;
  chosen.reserve(graph.nodes.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i)
    chosen.push_back(model.graphs.other_kernel[i] && std::ranges::any_of(graph.nodes[i].makes(), is_small));
  if (std::ranges::count(chosen, true) == 0) return;
  for (const NodeResult& checked : check_nodes(model, chosen)) {
    const Report judged = model.report_of({checked.result});
    for (const Failure& failure : judged.results[0].findings.failures) {
      const bool is_of_values = failure.check == Check::element || failure.check == Check::rmse;
      if (!is_of_values || !failure.excuse.empty() || checked.overflows) continue;
      results.push_back({.op = whole_model,
                         .backend = model.job.job.backends[0],
                         .dtype = checked.result.dtype,
                         .sample = "the node " + checked.result.sample});
      results.back().findings.fail(failure.check, failure.message);
      report.passed = false;
      return;
    }
  }
}

/// Bisects a live module. Its nodes are the ops that it runs eagerly, so compiling them may not show a fault
/// that compiling the module has.
std::vector<Result> bisect_live(ModelRuns& model, const Trace& whole, ModelReport& report) {
  std::vector<Result> results = bisect(model, report.passed ? whole : model.run_candidate(), report);
  if (report.stage == "dynamo") check_without_compiler(model, report);
  if (report.passed || !report.culprits.empty()) return results;
  report.amplifies = false;
  std::erase_if(report.notes, [](const std::string& note) { return note.starts_with("No op is wrong"); });
  if (std::optional<Culprit> culprit = report.stage == "dynamo" ? first_divergence(model) : std::nullopt) {
    report.culprits.push_back(*std::move(culprit));
  } else if (model.job.layers.empty()) {
    report.notes.emplace_back(
        "The ops that the module runs eagerly are right when they are compiled, so the fault "
        "lies in how the module itself is traced or its graph is split.");
  }
  return results;
}

/// `settings` are those of the model's job, which the search for a stage changes.
Report examine(ModelRuns& model, Settings& settings) {
  const ModelJob& job = model.job;
  ModelReport report{.path = job.live ? "the module" : job.path,
                     .candidate = describe_candidate(model),
                     .baseline = model.stored ? text("{}: {}", job.baseline, model.stored->description)
                                              : "eager ATen on the CPU",
                     .bisected = job.bisect};
  const bool has_stages = job.job.backends[0].starts_with("inductor");
  const Trace candidate = has_stages ? find_stage(model, settings, report) : model.run_candidate();
  const OutputsVerdict verdict = model.verdict_on(candidate);
  report.passed = model.passes(candidate);
  report.outputs = verdict.errors;
  add_notes(model, candidate, report);
  std::vector<Result> results = verdict.results;
  // A candidate that left every node to ATen is just the baseline, so nothing was checked.
  const bool is_idle =
      !candidate.declined.empty() && job.job.backends[0] != "cpu" && candidate.on_backend == 0;
  const int64_t left = std::accumulate(candidate.declined.begin(), candidate.declined.end(), int64_t{0},
                                       [](int64_t sum, const auto& entry) { return sum + entry.second; });
  for (Result& result : results) {
    if (is_idle || (left > 0 && left == std::ranges::count(model.graphs.changed, true)))
      result.unchecked = "the candidate ran none of its own nodes";
  }
  for (const Fault& fault : candidate.broken_promise) {
    Culprit& node = report.broken_promise.emplace_back(model.describe(fault.node));
    node.check = name(fault.check);
    node.message = fault.message +
                   (fault.declared ? ". The op's own meta kernel says so, and that alone is no failure" : "");
  }
  if (job.bisect)
    std::ranges::move((job.live ? bisect_live : bisect)(model, candidate, report),
                      std::back_inserter(results));
  if (has_stages && report.stage.empty() && !report.culprits.empty())
    find_stage_of_culprits(model, settings, report);
  if (!job.bisect && report.passed) check_small_results(model, results, report);
  // A bisection has a result for the node already, and it mostly holds this failure.
  if (std::optional<Result> promise = model.promise_result(candidate); promise && report.culprits.empty()) {
    std::erase_if(results, [&](const Result& result) {
      return result.op == promise->op && result.sample == promise->sample;
    });
    results.push_back(*std::move(promise));
  }
  check_drift(model, verdict, results, report);

  if (!job.save_run.empty() && candidate.stopped)
    report.notes.push_back(text("{} is not written, since the candidate did not finish.", job.save_run));
  Report all = model.report_of(std::move(results));
  if (!job.save_run.empty() && !candidate.stopped)
    write_run(job.save_run, model.graphs.baseline, all.env,
              {text("LibTorch {}, {}", all.env["torch"], report.candidate), report.passed, model.reference,
               model.reference_outputs(), candidate});
  if (!job.harvest.empty()) {
    const std::string cases = harvest(model);
    write_file(job.harvest, [&](std::ostream& out) { out << cases; });
    report.notes.push_back(text("{} distinct calls are in {}, for `crossref replay`.",
                                std::ranges::count(cases, '\n'), job.harvest));
  }
  report.runs = model.runs;
  all.model = std::move(report);
  return all;
}

/// A Progress that owns its words.
struct RunProgress {
  std::size_t done = 0;
  std::size_t total = 0;
  std::string module;
  std::string run;
};
CROSSREF_PACKED_FIELDS(RunProgress, done, total, module, run)

/// The server sends its plan first. Unless the backend is absent, it then sends its progress, each result,
/// and the report last.
using ModelReply = std::variant<Plan, RunProgress, Result, ModelReport>;

void serve_model(ModelJob job, Parent<ModelReply>& parent) {
  const StartedBackend started = start_backend(job.job, job.job.backends[0], parent.activity());
  parent.send(started.plan);
  if (!started.plan.absent.empty()) return;
  require_inheritable(job.job, started, job.bisect ? "bisect" : "model");
  job.job.workers = workers_for(job.job, started.plan);
  if (job.on_progress) {
    job.on_progress = [&](const Progress& now) {
      parent.send(RunProgress{now.done, now.total, std::string(now.op), std::string(now.run)});
    };
    job.on_progress({.total = 1, .run = job.live ? "recording the module" : "reading the model"});
  }
  parent.activity().set_loading(job.path + ": cannot load the model");
  if (job.live) record_live(job);
  ModelRuns model(job, *started.backend, started.plan.env);
  parent.activity().set_loading("");
  const Report report = examine(model, job.job.settings);
  for (const Result& result : report.results) parent.queue(result);
  parent.send(*report.model);
}

}  // namespace

JobResult run_model_job(const ModelJob& job) {
  const std::string& backend = job.job.backends.at(0);
  Child<ModelReply> server({.name = "the server of the backend " + backend},
                           [&](Parent<ModelReply>& parent) { serve_model(job, parent); });
  JobResult outcome{.report = {.env = describe_environment(job.job.settings), .request = job.job.request}};
  const Plan plan = std::get<Plan>(server.expect());
  record_backend(job.job, backend, plan, outcome);
  if (!plan.absent.empty()) return outcome;
  ModelReply reply = server.expect();
  for (; const auto* now = std::get_if<RunProgress>(&reply); reply = server.expect())
    job.on_progress({.done = now->done, .total = now->total, .op = now->module, .run = now->run});
  for (; std::holds_alternative<Result>(reply); reply = server.expect())
    outcome.report.results.push_back(std::get<Result>(std::move(reply)));
  outcome.report.model = std::get<ModelReport>(std::move(reply));
  add_op_runs(outcome.report);
  return outcome;
}

}  // namespace crossref::models
