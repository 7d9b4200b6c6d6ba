#include "harness/job.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <set>

#include "harness/collector.h"
#include "harness/environment.h"
#include "harness/guarded_memory.h"
#include "harness/installation.h"
#include "harness/interrupts.h"
#include "harness/plugins.h"
#include "harness/server.h"
#include "harness/worker.h"
#include "opinfo/input_error.h"
#include "reports/journal.h"
#include "reports/merge.h"

namespace crossref {
namespace {

/// The parent's side of a fork server, or what stands in for one in this process.
class Server {
 public:
  Server(const Job& job, const std::string& name) : backend(name), job_(job) {
    if (!job.in_process) process_.emplace([&](Channel& parent) { serve(job, name, parent); });
  }

  ~Server() {
    if (!restore_) return;
    retire_guarded_allocator();
    restore_();
  }

  void await_plan() {
    if (!process_) {
      restore_ = saved_settings();
      here_ = plan_backend(job_, backend, [](char, std::string_view) {});
      plan = here_.plan;
      return;
    }
    std::string loading;
    while (const std::optional<Channel::Message> received = process_->channel().receive()) {
      rethrow(*received);
      if (received->kind == message::plan) {
        plan = parse_plan(received->body);
        return;
      }
      loading = received->body;
    }
    if (loading.empty()) throw lost();
    throw InputError(
        text("{}: cannot load the library: the process that loaded it {}", loading, process_->wait()));
  }

  /// `at_rest` is called when all that has arrived is taken, and ten times a second. It may throw to stop.
  void run(double fuzz_seconds, std::vector<std::size_t> units, const Send& take,
           const std::function<void()>& at_rest) {
    if (!process_) {
      return run_here(assign(job_, backend, here_, std::move(units)), [&](char kind, std::string_view body) {
        take(kind, body);
        at_rest();
      });
    }
    Channel& channel = process_->channel();
    channel.send(message::task, write_order(fuzz_seconds, units));
    constexpr int patience_ms = 100;
    while (!channel.has_news(patience_ms) || channel.read_more()) {
      while (const std::optional<Channel::Message> received = channel.take()) {
        rethrow(*received);
        if (received->kind == message::finished) return;
        take(received->kind, received->body);
      }
      at_rest();
    }
    throw lost();
  }

  void dismiss() const {
    if (process_) process_->kill();
  }

  std::string backend;
  Plan plan;

 private:
  std::runtime_error lost() {
    return std::runtime_error(text("the server of the backend {} {}", backend, process_->wait()));
  }

  const Job& job_;
  std::optional<Child> process_;
  StartedBackend here_;
  std::function<void()> restore_;
};

using Servers = std::list<Server>;

/// Starts a server for each backend, all at once, and waits for their plans.
Servers start_servers(const Job& job) {
  Servers servers;
  if (job.in_process && job.backends.size() != 1) throw InputError("--in-process: give one --backend");
  const auto start = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (std::ranges::count(servers, name, &Server::backend) == 0) servers.emplace_back(job, name);
    }
  };
  start(job.backends.empty() ? default_backend_names() : job.backends);
  for (Server& server : servers) {
    server.await_plan();
    if (job.backends.empty()) start(server.plan.default_backends);
  }
  return servers;
}

/// The error for an op name that no server knows. Null if one does.
const std::string* unknown_to_all(const Servers& servers, const std::string& name) {
  const std::string* message = nullptr;
  for (const Server& server : servers) {
    if (!server.plan.absent.empty()) continue;
    const auto found = server.plan.unknown.find(name);
    if (found == server.plan.unknown.end()) return nullptr;
    // The last servers have loaded the user's sources, so they suggest from the most names.
    if (message == nullptr || !found->second.empty()) message = &found->second;
  }
  return message;
}

void check_op_names(const Job& job, const Servers& servers) {
  for (const std::string& pattern : job.ops) {
    if (const std::string* message = unknown_to_all(servers, pattern)) throw InputError("--op: " + *message);
  }
  for (const std::string& path : job.specs) {
    if (const std::string* message = unknown_to_all(servers, path)) throw InputError(path + ": " + *message);
  }
  for (const Case& call : job.cases) {
    if (const std::string* message = unknown_to_all(servers, call.op)) {
      throw InputError(
          text("{}: op: {}{}", call.origin, *message,
               call.op.starts_with("aten::") ? "" : " (is its library given with --load or --import?)"));
    }
  }
}

void check_entries(const Job& job, const Servers& servers, const Env& env) {
  std::vector<std::string> fields = device_fields();
  for (const auto& field : env) fields.push_back(field.first);
  for (const Server& server : servers) {
    for (const auto& field : server.plan.env) fields.push_back(field.first);
  }
  const std::vector<std::string>& backends = servers.front().plan.backends;
  for (const Entry& entry : job.entries) {
    if (std::ranges::count(backends, entry.backend) == 0) {
      throw InputError(text("{}: {}", entry.place, unknown_name("backend", entry.backend, backends)));
    }
    // Only a backend that runs can say which fields and ops it adds.
    const auto server = std::ranges::find(servers, entry.backend, &Server::backend);
    const bool runs = server != servers.end() && server->plan.absent.empty();
    for (const auto& limit : entry.env) {
      if (runs && std::ranges::count(fields, limit.first) == 0) {
        throw InputError(text("{}.env: {}", entry.place, unknown_name("field", limit.first, fields)));
      }
    }
    const std::string* message = unknown_to_all(servers, entry.op);
    if (message != nullptr && !message->empty() && (runs || entry.op.starts_with("aten::")) &&
        (!entry.env.contains("torch") || entry.applies(env))) {
      throw InputError(text("{}.op: {}", entry.place, *message));
    }
  }
}

/// All that a journal's results depend on.
Env identity_of(const Job& job, const Report& report, const Servers& servers) {
  Env identity = run_identity(report, job.entries);
  identity["the build of crossref"] = build_stamp();
  if (job.shard) identity["the shard"] = std::to_string(job.shard->index);
  // The other entries only judge, so a table may be mended before a run goes on.
  identity.erase("--expect");
  identity.erase("--no-expect");
  for (const Entry& entry : job.entries) {
    if (entry.skip)
      identity["the entries that skip"] +=
          text("{} {} {};", entry.op, join(entry.dtypes, ","), join(entry.samples, ","));
  }
  for (const Server& server : servers)
    identity["the plan of " + server.backend] =
        text("{:016x}", std::hash<std::string>()(write_plan(server.plan)));
  return identity;
}

/// Runs what the journal does not have yet. A run that ends early leaves its reason in the report.
void collect(const Job& job, Servers& servers, Collector& collector, JobResult& outcome,
             const std::function<void(const Progress&)>& on_progress) {
  Progress progress;
  for (const Server& server : servers) progress.total += server.plan.units.size();
  Journal journal;
  if (!job.journal.empty()) {
    const Send earlier = [&](char kind, std::string_view body) { collector.take(kind, body); };
    journal.open(job.journal, identity_of(job, outcome.report, servers), job.resume ? earlier : nullptr);
    if (journal.is_open()) outcome.journal = job.journal;
    if (job.resume)
      outcome.notes.push_back(
          text("{} of {} units of work came from the journal", collector.units_done(), progress.total));
  }
  const Send take = [&](char kind, std::string_view body) {
    collector.take(kind, body);
    journal.add(kind, body);
  };
  std::optional<Interrupts> interrupts;
  if (job.catches_signals) interrupts.emplace();
  try {
    std::size_t position = 0;
    for (Server& server : servers) {
      const Plan& plan = server.plan;
      take(Collector::backend, std::to_string(position++));
      if (plan.units.empty()) continue;
      // Backends share the time by their numbers of units.
      const double share = static_cast<double>(plan.units.size()) / static_cast<double>(progress.total);
      server.run(job.fuzz_seconds * share, collector.units_left(plan), take, [&] {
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
    for (const Server& server : servers) server.dismiss();
  }
  journal.flush();
  if (!journal.trouble().empty()) outcome.notes.push_back(journal.trouble());
}

/// A case in a file is never passed over in silence.
void add_unscheduled_cases(const Job& job, const std::string& backend, Report& report) {
  std::set<std::string> scheduled;
  for (const OpRun& run : report.ops) scheduled.insert(run.op);
  std::set<std::string> listed;
  for (const Case& call : job.cases) {
    if (scheduled.contains(call.op) || is_lent(job, call)) continue;
    if (listed.insert(call.op).second) report.ops.push_back({.op = call.op, .backend = backend});
    if (job.shard && job.shard->index != 1) continue;
    Result& result = report.results.emplace_back(empty_result(call, backend));
    // After those of every backend.
    if (job.shard) result.place = (int64_t{127} << 46) + 2 * (&call - job.cases.data());
    result.ran = false;
    result.unchecked = text("none of the backends has a kernel for {}", call.op);
  }
}

Request request_of(const Job& job) {
  Request request = job.request;
  request.all_samples = job.cases.empty() && job.samples.empty() && job.sample_set == latest_sample_set &&
                        job.fuzz_seconds == 0;
  request.filtered = !job.dtypes.empty() || !job.samples.empty() || !job.only.empty();
  for (const std::string& pattern : job.ops) {
    if (!is_glob(pattern)) request.named_ops.push_back(canonical_op(pattern));
  }
  return request;
}

/// Source that no backend builds would be passed over in silence.
void check_sources_are_built(const Job& job, const Servers& servers) {
  if (job.sources.files.empty() || job.backends.empty()) return;
  if (std::ranges::all_of(servers, [](const Server& server) { return server.backend == "cpu"; }))
    throw InputError(text(
        "{}: the backend cpu builds no source. Choose sim32, sim64, cuda or rocm, or load a shared library",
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
    outcome.absent[backend] = plan.absent;
  }
}

JobResult run_job(const Job& job, const std::function<void(const Progress&)>& on_progress) {
  Servers servers = start_servers(job);
  JobResult outcome{.report = {.env = describe_environment(job.settings),
                               .seed = job.seed,
                               .request = request_of(job),
                               .shard = job.shard}};
  Report& report = outcome.report;
  for (Server& server : servers) {
    if (server.plan.units.empty()) server.dismiss();
    record_backend(job, server.backend, server.plan, outcome);
  }
  check_sources_are_built(job, servers);
  check_op_names(job, servers);
  check_entries(job, servers, report.env);
  Collector collector(job, report);
  collect(job, servers, collector, outcome, on_progress);
  std::size_t position = 0;
  for (const Server& server : servers) collector.add_to_report(position++, server.backend, server.plan);
  if (!report.backends.empty()) add_unscheduled_cases(job, report.backends.begin()->first, report);
  collector.finish();
  return outcome;
}

Listing list_job(const Job& job) {
  const Servers servers = start_servers(job);
  check_op_names(job, servers);
  Listing listing;
  std::map<std::string, OpListing> ops;
  for (const Server& server : servers) {
    listing.backends.push_back(
        {.name = server.backend, .absent = server.plan.absent, .env = server.plan.env});
    listing.left_out.insert(server.plan.left_out.begin(), server.plan.left_out.end());
    for (const PlannedOp& op : server.plan.ops) {
      ops.try_emplace(op.op,
                      OpListing{.op = op.op, .reference = op.reference, .dtypes = op.dtypes, .core = op.core})
          .first->second.backends.push_back(server.backend);
    }
  }
  for (auto& [name, op] : ops) {
    // An absent GPU cannot be asked. It would run ATen, and the source that the simulator runs.
    const bool for_gpus = name.starts_with("aten::")
                              ? !name.ends_with("_for_cpu")
                              : std::ranges::any_of(op.backends, [](const std::string& backend) {
                                  return backend.starts_with("sim");
                                });
    for (const BackendListing& backend : listing.backends) {
      if (for_gpus && !backend.absent.empty() && (backend.name == "cuda" || backend.name == "rocm"))
        op.backends.push_back(backend.name);
    }
    std::ranges::sort(op.backends);
    listing.ops.push_back(std::move(op));
  }
  return listing;
}

}  // namespace crossref
