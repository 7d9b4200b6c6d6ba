#include "models/model_runs.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/torch/environment.h"
#include "models/layers.h"
#include "models/torch/live_module.h"
#include "models/torch/package.h"
#include "opinfo/case/settings.h"

namespace crossref::models {

using namespace harness;

namespace {

constexpr const char* export_advice =
    ". If the model converts that part to float32 itself, export it in the dtype, and give no --dtype";

DType dtype_of_output(const Graph& graph, std::size_t output) {
  return graph.values[graph.outputs[output].value].type->dtype;
}

std::string describe_stop(const Graph& graph, const Trace& trace) {
  const Fault& fault = trace.faults.back();
  if (fault.node >= graph.nodes.size()) return fault.message;
  const Node& node = graph.nodes[fault.node];
  return text("at the node {} ({}), {}", node.label(), node.replaces.empty() ? node.op : node.replaces[0].op,
              fault.message);
}

}  // namespace

Trace finish_run(GraphExecutor& executor, const Graph& graph, const Ways& ways,
                 const std::vector<Array>& reference) {
  executor.run_until(graph.nodes.size(), ways);
  for (std::size_t i = 0; i < graph.outputs.size() && !executor.trace().stopped; ++i) {
    const Array output = executor.output(i);
    executor.trace().outputs.push_back(Deviation::of(output, reference[i], dtype_of_output(graph, i)));
  }
  return executor.trace();
}

ModelRuns::ModelRuns(const ModelJob& job, Backend& backend, Env env)
    : job(job),
      backend(backend),
      env(std::move(env)),
      graphs(prepare_graphs(job, backend)),
      searched(select_layers(graphs.candidate, job.layers)) {
  if (!job.baseline.empty()) stored = read_run(job.baseline, graphs.baseline);
  const GraphExecutor::Options options{.sketches = job.bisect || stored || !job.save_run.empty()};
  const std::size_t nodes = graphs.baseline.nodes.size();
  const Settings plain = {{"threads", setting(job.job.settings, "threads")}};
  reference = in_worker("float64", plain, [&](RunParent& parent) {
    GraphExecutor::Options keeping = options;
    keeping.choose = [&](std::size_t value, Array made, Trace&) -> const Array* {
      // A package or a live module makes its own choices, so the baseline must too.
      if (job.package.empty() && !job.live) choices_.keep(value, std::move(made));
      return nullptr;
    };
    GraphExecutor executor(graphs.reference, keeping, parent.activity());
    executor.run_until(nodes, Ways(nodes, Way::ideal));
    for (std::size_t i = 0; i < graphs.reference.outputs.size() && !executor.trace().stopped; ++i)
      parent.send(executor.output(i));
    parent.send(choices_);
    return executor.trace();
  });
  if (reference.stopped)
    throw InputError(text("{}: the float64 reference cannot run: {}", job.live ? "the module" : job.path,
                          first_line(describe_stop(graphs.reference, reference))));
  choices_ = std::get<Choices>(std::move(messages.back()));
  messages.pop_back();
  for (RunReply& output : std::exchange(messages, {})) outputs_.push_back(std::get<Array>(std::move(output)));
  if (stored) {
    adopt_stored_baseline(options, plain);
  } else {
    run_baseline(options, plain);
  }
}

void ModelRuns::adopt_stored_baseline(const GraphExecutor::Options& options, const Settings& settings) {
  drift.emplace(graphs.baseline, reference, outputs_, *stored);
  Trace adopted{.flips = stored->flips};
  for (const auto& [value, sketch] : reference.sketches) {
    const StoredRun::Value* twin = drift->twin(value);
    if (twin != nullptr && twin->candidate) adopted.sketches[value] = *twin->candidate;
  }
  for (std::size_t output = 0; output < outputs_.size(); ++output) {
    const std::optional<Deviation> error = drift->stored_error(output);
    if (!error && baseline.outputs.empty()) run_baseline(options, settings);
    adopted.outputs.push_back(error ? *error : baseline.outputs[output]);
  }
  baseline = std::move(adopted);
}

void ModelRuns::run_baseline(const GraphExecutor::Options& options, const Settings& settings) {
  const std::size_t nodes = graphs.baseline.nodes.size();
  // If eager ATen itself crashes, the baseline is float64 with the result of each node rounded once.
  for (const Way way : {Way::baseline, Way::ideal}) {
    baseline = in_worker("baseline", settings, [&](RunParent& parent) {
      GraphExecutor executor(graphs.baseline, with_choices(options, nullptr), parent.activity());
      return finish_run(executor, graphs.baseline, Ways(nodes, way), outputs_);
    });
    if (!baseline.stopped) return;
  }
  throw InputError(text("{}: the baseline cannot run: {}{}", job.path,
                        describe_stop(graphs.baseline, baseline), job.dtype ? export_advice : ""));
}

GraphExecutor::Options ModelRuns::with_choices(GraphExecutor::Options options, const Trace* yardstick) const {
  const bool in_half = std::ranges::any_of(graphs.baseline.values, [](const Graph::Value& value) {
    return value.type && is_half(value.type->dtype);
  });
  options.choose = [this, in_half, yardstick](std::size_t value, const Array& made, Trace& trace) {
    return choices_.settle(value, made, in_half, yardstick, trace);
  };
  return options;
}

void ModelRuns::show_progress(std::string_view what, std::size_t node) const {
  if (!job.on_progress) return;
  const std::vector<Node>& nodes = graphs.candidate.nodes;
  // Code that runs outside the graph is at no node.
  const bool is_at_node = node < nodes.size();
  job.on_progress({.done = is_at_node ? node : 0,
                   .total = std::max<std::size_t>(nodes.size(), 1),
                   .op = is_at_node ? std::string_view(nodes[node].module) : "",
                   .run = text("run {}, {}", runs, what)});
}

Trace ModelRuns::in_worker(std::string_view what, const Settings& settings, const Work& work) {
  std::optional<Fault> death;
  messages = replies_of<RunReply>(
      what,
      [&](RunParent& parent) {
        apply_settings(settings);
        parent.send(work(parent));
      },
      death);
  if (death) return {.faults = {*death}, .stopped = true};
  Trace trace = std::get<Trace>(std::move(messages.back()));
  messages.pop_back();
  return trace;
}

Trace ModelRuns::run(const Ways& ways, bool sketches, const Visit& visit) {
  return in_worker("candidate", job.job.settings, [&](RunParent& parent) {
    GraphExecutor::Options options = with_choices(candidate_options(), &baseline);
    options.sketches = sketches;
    GraphExecutor executor(graphs.candidate, options, parent.activity());
    if (visit) visit(executor, parent);
    return finish_run(executor, graphs.candidate, ways, outputs_);
  });
}

/// Throws InputError if the run stopped only because ATen has no kernel for the dtype that --dtype asked for.
void ModelRuns::require_support(const Trace& trace) const {
  if (!trace.stopped || !job.dtype || graphs.changed.at(trace.faults.back().node)) return;
  const Fault& fault = trace.faults.back();
  const std::string op = graphs.candidate.nodes[fault.node].op + ": ";
  const bool baseline_raised = std::ranges::any_of(baseline.declined, [&](const auto& entry) {
    return entry.first.starts_with(op) &&
           fault.message.find(entry.first.substr(op.size())) != std::string::npos;
  });
  if (baseline_raised && fault.message.find("overflow") == std::string::npos)
    throw InputError(text("{}: LibTorch cannot run it in {}: {}{}", job.path, name(*job.dtype),
                          describe_stop(graphs.baseline, trace), export_advice));
}

Trace ModelRuns::run_candidate() {
  if (job.package.empty()) {
    Trace trace =
        run(Ways(graphs.candidate.nodes.size(), Way::candidate), job.bisect || !job.save_run.empty());
    require_support(trace);
    return trace;
  }
  return run_outside("the package " + job.package,
                     [&](Findings&) { return run_package(job.package, graphs.candidate); });
}

Trace ModelRuns::run_live(const std::string& stage) {
  return run_outside("the compiled module", [&](Findings& findings) {
    return models::run_live(backend, stage, job.live_manifest, findings);
  });
}

Trace ModelRuns::run_outside(const std::string& what,
                             const std::function<std::vector<Array>(Findings&)>& run) {
  const Graph& graph = graphs.candidate;
  return in_worker(job.live ? "torch.compile" : "package", job.job.settings, [&](RunParent& parent) {
    parent.activity().position = graph.nodes.size();
    parent.activity().enter(Phase::kernel);
    Trace trace{.results_only = true, .outputs = baseline.outputs};
    Findings findings;
    try {
      const std::vector<Array> results = run(findings);
      const std::size_t wanted =
          std::ranges::count(graph.outputs, Graph::Output::Kind::result, &Graph::Output::kind);
      const std::string misfit = text("it gives {} tensors, and the model {}", results.size(), wanted);
      if (results.size() != wanted && !job.live) throw InputError(text("{}: {}", what, misfit));
      if (results.size() != wanted) throw std::runtime_error(misfit);
      for (std::size_t i = 0, next = 0; i < graph.outputs.size(); ++i) {
        if (graph.outputs[i].kind == Graph::Output::Kind::result)
          trace.outputs[i] = Deviation::of(results[next++], outputs_[i], dtype_of_output(graph, i));
      }
    } catch (const InputError&) {
      throw;
    } catch (const std::exception& error) {
      trace.faults.push_back(
          {graph.nodes.size(), Check::error, text("{} raises: {}", what, first_line(error.what()))});
      trace.stopped = true;
    }
    for (const Failure& failure : findings.failures)
      trace.faults.insert(trace.faults.begin(), {graph.nodes.size(), failure.check, failure.message});
    return trace;
  });
}

OutputsVerdict ModelRuns::verdict_on(const Trace& trace) const {
  OutputsVerdict verdict = judge(graphs.baseline, trace, baseline.outputs, job.job.settings);
  for (const Graph::Output& output : graphs.baseline.outputs) {
    if (!trace.results_only || output.kind == Graph::Output::Kind::result) continue;
    std::erase_if(verdict.errors, [&](const OutputError& error) { return error.name == output.name; });
    std::erase_if(verdict.results, [&](const Result& result) { return result.sample == output.name; });
  }
  for (Result& result : verdict.results) result.backend = job.job.backends[0];
  return verdict;
}

std::optional<Result> ModelRuns::promise_result(const Trace& trace) const {
  if (trace.broken_promise.empty() || trace.broken_promise[0].declared) return std::nullopt;
  const Fault& fault = trace.broken_promise[0];
  const Node& node = graphs.candidate.nodes[fault.node];
  Result result{.op = node.op,
                .backend = job.job.backends[0],
                .dtype = std::string(name(graphs.candidate.dtype().value_or(DType::float32))),
                .sample = node.label()};
  result.findings.fail(fault.check, fault.message);
  return report_of({result}).results[0];
}

bool ModelRuns::passes(const Trace& trace) const {
  const std::optional<Result> promise = promise_result(trace);
  return verdict_on(trace).passed() && (!promise || promise->status != Status::fail);
}

Report ModelRuns::report_of(std::vector<Result> results) const {
  Report report{.env = describe_environment(job.job.settings),
                .backends = {{job.job.backends[0], env}},
                .results = std::move(results)};
  add_op_runs(report);
  apply_tables(job.job.entries, report);
  return report;
}

Culprit ModelRuns::describe(std::size_t index) const {
  const Node& node = graphs.baseline.nodes[index];
  Culprit culprit{.node = node.name, .op = node.op, .module = node.module, .source = node.source};
  culprit.call = node.call;
  if (!node.replaces.empty()) culprit.replacement = std::exchange(culprit.op, node.replaces[0].op);
  return culprit;
}

}  // namespace crossref::models
