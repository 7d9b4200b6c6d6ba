#include "harness/run/server_group.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/backends/plugins.h"
#include "harness/run/worker.h"
#include "harness/torch/environment.h"
#include "harness/torch/guarded_memory.h"

namespace crossref::harness {
namespace {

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

}  // namespace

Server::Server(const Job& job, const std::string& name) : backend(name), job_(job) {
  if (!job.in_process) process_.emplace([&](Channel& parent) { serve(job, name, parent); });
}

Server::~Server() {
  if (!restore_) return;
  retire_guarded_allocator();
  restore_();
}

void Server::await_plan() {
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

void Server::run(double fuzz_seconds, std::vector<std::size_t> units, const Send& take,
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

void Server::dismiss() const {
  if (process_) process_->kill();
}

std::runtime_error Server::lost() {
  return std::runtime_error(text("the server of the backend {} {}", backend, process_->wait()));
}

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

void check_op_names(const Job& job, const Servers& servers) {
  for (const std::string& pattern : job.ops) {
    if (const std::string* message = unknown_to_all(servers, pattern)) throw InputError("--op: " + *message);
  }
  for (const std::string& path : job.specs) {
    if (const std::string* message = unknown_to_all(servers, path)) throw InputError(path + ": " + *message);
  }
  for (const Case& call : job.examples) {
    if (const std::string* message = unknown_to_all(servers, call.origin))
      throw InputError(call.origin + ": " + *message);
  }
  // The earlier failures may be those of several libraries. The ones that are not loaded are skipped.
  const auto is_known = [&](const Case& call) { return unknown_to_all(servers, call.op) == nullptr; };
  if (!job.only.empty() && std::ranges::any_of(job.cases, is_known)) return;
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
    for (const auto& [key, limits] : {std::pair{"env", &entry.env}, {"confirmed", &entry.confirmed}}) {
      for (const auto& limit : *limits) {
        const bool is_seed = limits == &entry.confirmed && limit.first == "seed";
        if (runs && !is_seed && std::ranges::count(fields, limit.first) == 0)
          throw InputError(text("{}.{}: {}", entry.place, key, unknown_name("field", limit.first, fields)));
      }
    }
    const std::string* message = unknown_to_all(servers, entry.op);
    if (message != nullptr && !message->empty() && (runs || entry.op.starts_with("aten::")) &&
        (!entry.env.contains("torch") || entry.applies(env))) {
      throw InputError(text("{}.op: {}", entry.place, *message));
    }
  }
}

}  // namespace crossref::harness
