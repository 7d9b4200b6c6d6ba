// The commands that run nothing: `list` and `env`.
#include <algorithm>

#include "base/json_input.h"
#include "base/text.h"
#include "commands/commands.h"
#include "harness/backends/installation.h"
#include "harness/run/list_job.h"
#include "harness/torch/environment.h"

namespace crossref::commands {

using namespace harness;

namespace {

void write_indented(const Options& options, const Json& json) {
  write_json_output(options, [&](std::ostream& out) {
    out << json.dump(1, ' ', false, Json::error_handler_t::replace) << '\n';
  });
}

}  // namespace

int list_ops(const Options& options) {
  const Listing listing = list_job(to_job(options));
  Json ops = Json::array();
  std::size_t width = 0;
  for (const OpListing& op : listing.ops) width = std::max(width, op.op.size());
  for (const OpListing& op : listing.ops) {
    ops.push_back({{"op", op.op},
                   {"reference", op.reference},
                   {"dtypes", op.dtypes},
                   {"backends", op.backends},
                   {"core", op.core}});
    if (options.json.empty())
      *options.caller.out << text("{:{}}  {:5}  {:25}  {}\n", op.op, width, op.reference,
                                  join(op.backends, ","), join(op.dtypes, ","));
  }
  for (const auto& [op, reason] : listing.left_out) {
    if (options.json.empty()) *options.caller.out << text("{:{}}  left out: {}\n", op, width, reason);
  }
  Json absent = Json::array();
  for (const BackendListing& backend : listing.backends) {
    if (!backend.absent.empty()) absent.push_back(backend.name);
  }
  write_indented(options, {{"ops", ops}, {"absent", absent}, {"left_out", listing.left_out}});
  return 0;
}

int show_env(const Options& options) {
  const Job job = to_job(options);
  const Installation& installation = describe_installation();
  Json env = describe_environment(job.settings);
  env["torch_include"] = installation.torch_include;
  env["torch_lib"] = installation.torch_lib;
  env["python"] = installation.python.empty() ? Json() : Json(installation.python);
  std::string lines;
  for (const auto& field : env.items()) {
    lines += text("{:29} {}\n", field.key(),
                  field.value().is_string() ? field.value().get<std::string>() : dump(field.value()));
  }
  for (const BackendListing& backend : list_job(job).backends) {
    Json& entry = env["backends"][backend.name] = backend.env;
    entry["available"] = backend.absent.empty();
    if (!backend.absent.empty()) entry["reason"] = backend.absent;
    lines += text("backend {:21} {}\n", backend.name,
                  backend.absent.empty() ? "available" : "absent: " + backend.absent);
    for (const auto& [name, value] : backend.env) lines += text("  {:27} {}\n", name, value);
  }
  if (options.json.empty()) *options.caller.out << lines;
  write_indented(options, env);
  return 0;
}

}  // namespace crossref::commands
