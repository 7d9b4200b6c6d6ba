#include "harness/run/run_job.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/input_error.h"
#include "base/interrupts.h"
#include "harness/backends/installation.h"
#include "harness/run/collector.h"
#include "harness/run/fork_server.h"
#include "harness/run/name_checks.h"
#include "harness/torch/environment.h"
#include "reports/results/identity.h"
#include "reports/results/journal.h"
#include "reports/tables/tag_filter.h"

namespace crossref::harness {
namespace {

/// All that a journal's results depend on.
Env identity_of(const Job& job, const Report& report, const ForkServers& servers) {
  Env identity = run_identity(report, job.entries);
  identity["the build of crossref"] = build_stamp();
  if (job.shard) identity["the shard"] = std::to_string(job.shard->index);
  // Only entries that skip cases change what runs, so the rest of a table may be edited before resuming.
  identity.erase("--expect");
  identity.erase("--no-expect");
  for (const Entry& entry : job.entries) {
    if (entry.skip)
      identity["the entries that skip"] +=
          text("{} {} {}{};", entry.op, join(entry.dtypes, ","), join(entry.samples, ","),
               entry.tags ? entry.tags->json() : "");
  }
  for (const ForkServer& server : servers) {
    Plan plan = server.plan;
    identity["the code loaded for " + server.backend] = std::exchange(plan.code, "");
    identity["the plan of " + server.backend] = hex_digest(pack(plan));
  }
  return identity;
}

/// Runs what the journal does not have yet. A run that ends early leaves its reason in the report.
void collect(const Job& job, ForkServers& servers, Collector& collector, JobResult& outcome,
             const std::function<void(const Progress&)>& on_progress) {
  Progress progress;
  for (const ForkServer& server : servers) progress.total += server.plan.units.size();
  Journal journal;
  if (!job.journal.empty()) {
    const Journal::Replay earlier = [&](std::string_view record) { collector.take(unpack<Event>(record)); };
    journal.open(job.journal, identity_of(job, outcome.report, servers), job.resume ? earlier : nullptr);
    if (journal.is_open()) outcome.journal = job.journal;
    if (job.resume)
      outcome.notes.push_back(
          text("{} of {} units of work came from the journal", collector.units_done(), progress.total));
  }
  const EventSink take = [&](const Event& event) {
    collector.take(event);
    if (journal.is_open()) journal.add(pack(event));
  };
  std::optional<Interrupts> interrupts;
  if (job.catches_signals) interrupts.emplace();
  try {
    std::size_t position = 0;
    for (ForkServer& server : servers) {
      const Plan& plan = server.plan;
      take(BackendStarted{position++});
      if (plan.units.empty()) continue;
      // Backends share the time by their numbers of units.
      const double share = static_cast<double>(plan.units.size()) / static_cast<double>(progress.total);
      server.run({.units = collector.units_left(plan), .fuzz_seconds = job.fuzz_seconds * share}, take, [&] {
        journal.flush();
        if (Interrupts::caught() != 0) throw std::runtime_error("stopped");
        progress = {collector.units_done(), progress.total, collector.cases(),
                    plan.units[collector.unit() % plan.units.size()].op, server.backend};
        if (on_progress) on_progress(progress);
      });
    }
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& error) {
    if (!job.catches_signals) throw;
    outcome.signal = Interrupts::caught();
    const std::string cause =
        outcome.signal == 0 ? error.what() : text("SIG{} stopped the run", sigabbrev_np(outcome.signal));
    outcome.report.partial =
        text("{} after {} of {} units of work", cause, collector.units_done(), progress.total);
    for (const ForkServer& server : servers) server.stop();
  }
  journal.flush();
  if (!journal.trouble().empty()) outcome.notes.push_back(journal.trouble());
}

/// Gives a skipped result to each case of a file that no backend runs, so that none goes unnoticed.
void add_unscheduled_cases(const Job& job, const std::string& backend, Report& report) {
  std::set<std::string> scheduled;
  for (const OpRun& run : report.ops) scheduled.insert(run.op);
  std::set<std::string> listed;
  for (const Case& call : job.cases) {
    if (scheduled.contains(call.op) || is_lent(job, call)) continue;
    if (listed.insert(call.op).second) report.ops.push_back({.op = call.op, .backend = backend});
    if (job.shard && job.shard->index != 1) continue;
    Result& result = report.results.emplace_back(empty_result(call, backend));
    if (job.shard) result.place = first_place(no_backend, 0) + 2 * (&call - job.cases.data());
    result.ran = false;
    result.leave_unchecked(Skip::declined, text("none of the backends has a kernel for {}", call.op));
  }
}

Request request_of(const Job& job) {
  Request request = job.request;
  request.all_samples = job.cases.empty() && job.samples.empty() && job.fuzz_seconds == 0;
  request.filtered = !job.dtypes.empty() || !job.samples.empty() || !job.only.empty();
  for (const std::string& pattern : job.ops) {
    if (!is_glob(pattern)) request.named_ops.push_back(canonical_op(pattern));
  }
  for (const DType dtype : job.dtypes) {
    if (std::ranges::count(request.named_dtypes, name(dtype)) == 0)
      request.named_dtypes.emplace_back(name(dtype));
  }
  return request;
}

/// Throws InputError if the job has source files and none of its backends builds them.
void check_sources_are_built(const Job& job, const ForkServers& servers) {
  if (job.sources.files.empty() || job.backends.empty()) return;
  if (std::ranges::all_of(servers, [](const ForkServer& server) { return server.backend == "cpu"; }))
    throw InputError(
        text("{}: the backend cpu builds no source. Choose sim32, sim64, simcuda, cuda or rocm, or load a "
             "shared library",
             job.sources.files[0]));
}

}  // namespace

void record_backend(const Job& job, const std::string& backend, const Plan& plan, JobResult& outcome) {
  if (plan.absent.empty()) {
    outcome.report.backends[backend] = plan.env;
  } else if (!job.backends.empty()) {
    if (!job.skip_absent)
      throw InputError(text("--backend {}: it is absent: {}. With --skip-absent, that is exit status 77",
                            backend, plan.absent));
    outcome.report.absent[backend] = plan.absent;
  }
}

JobResult run_job(const Job& job, const std::function<void(const Progress&)>& on_progress) {
  ForkServers servers = start_servers(job);
  JobResult outcome{.report = {.env = describe_environment(job.settings),
                               .seed = job.seed,
                               .request = request_of(job),
                               .shard = job.shard}};
  Report& report = outcome.report;
  for (ForkServer& server : servers) {
    if (server.plan.units.empty()) server.stop();
    record_backend(job, server.backend, server.plan, outcome);
  }
  check_sources_are_built(job, servers);
  check_op_names(job, servers);
  check_entries(job, servers, report.env);
  Collector collector(job, report);
  collect(job, servers, collector, outcome, on_progress);
  std::size_t position = 0;
  for (const ForkServer& server : servers) collector.add_to_report(position++, server.backend, server.plan);
  if (!report.backends.empty()) add_unscheduled_cases(job, report.backends.begin()->first, report);
  collector.finish();
  return outcome;
}

}  // namespace crossref::harness
