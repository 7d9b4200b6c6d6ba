// The command `shrink`.
#include <algorithm>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/shell.h"
#include "base/text.h"
#include "commands/commands.h"
#include "harness/tools/repro_script.h"
#include "harness/tools/shrink_job.h"
#include "reports/analysis/digest.h"
#include "reports/render/render.h"
#include "reports/render/terminal_text.h"

namespace crossref::commands {

using namespace harness;

namespace {

namespace fs = std::filesystem;

std::optional<Check> parse_check(const std::string& word) {
  if (word.empty()) return std::nullopt;
  const auto* found = std::ranges::find(check_names, lowercase(word));
  if (found == check_names.end())
    throw InputError("--check: " + unknown_name("check", word, {check_names.begin(), check_names.end()}));
  return static_cast<Check>(found - check_names.begin());
}

fs::path script_for(const Options& options, fs::path file) {
  return options.script.empty() ? file.replace_extension(".py") : fs::path(options.script);
}

/// With --output alone, the script's name is derived from it, and must not replace a file of the user's.
void require_script_harmless(const Options& options) {
  if (options.output.empty()) return;
  const fs::path script = script_for(options, options.output);
  if (is_same_file(script, options.output))
    throw InputError(text("{}: the case and its script would both be written there", options.output));
  std::error_code unknown;
  if (options.script.empty() && fs::exists(script, unknown) &&
      FileBytes(script).view().find(script_mark) == std::string::npos)
    throw InputError(
        text("{}: the script would replace this file; name another with --script", script.string()));
}

/// Writes the case and the script, and says what was found.
Json deliver(const Options& options, const Request& request, Shrunk& shrunk, std::ostream& out) {
  Result& result = shrunk.result;
  const fs::path file =
      options.output.empty()
          ? fs::path(options.failures) / file_name(result.op + ".small", ".json", result.case_json)
          : fs::path(options.output);
  const fs::path script = script_for(options, file);
  write_file(file, [&](std::ostream& stream) { stream << result.case_json << '\n'; });
  if (!shrunk.script.empty()) write_file(script, [&](std::ostream& stream) { stream << shrunk.script; });
  result.replay =
      replay_command(options, request).line("replay " + shell_quote(file.string()), {result.backend}) +
      (options.no_expect ? "" : " --no-expect");
  out << printable(text(
      "{}  {}  {}  fails {}, with {} input elements in place of {}, after {} runs{}\n  {}\n{}  script: "
      "{}\n\n",
      result.op, result.backend, result.dtype, shrunk.check, shrunk.elements_after, shrunk.elements_before,
      shrunk.runs, shrunk.out_of_time ? "; more --time may make it smaller" : "",
      indented(shrunk.call + "\n" + describe_conditions(shrunk.conditions), "  "), describe_failures(result),
      shrunk.script.empty() ? "none, since " + shrunk.no_script : "python " + shell_quote(script.string())));
  Json row = Json::parse(write_result(result));
  row.update({{"origin", shrunk.origin},
              {"check", shrunk.check},
              {"conditions", shrunk.conditions},
              {"file", file.string()},
              {"script", shrunk.script.empty() ? Json() : Json(script.string())},
              {"elements_before", shrunk.elements_before},
              {"elements_after", shrunk.elements_after},
              {"runs", shrunk.runs}});
  return row;
}

}  // namespace

int shrink_cases(const Options& options) {
  Job job = to_job_on_one_backend(options);
  if (job.cases.size() > 1 && !(options.output + options.script).empty())
    throw InputError(text("--output and --script are for one case, and there are {}", job.cases.size()));
  for (const std::string& path : {options.output, options.script}) {
    if (!path.empty()) require_writable(path);
  }
  require_script_harmless(options);
  Json rows = Json::array();
  for (Shrunk& shrunk : shrink_job(job, parse_check(options.check), options.seconds)) {
    if (shrunk.unchanged.empty()) {
      rows.push_back(deliver(options, job.request, shrunk, terminal_of(options)));
    } else {
      *options.caller.err << printable(
          text("crossref: {}: there is nothing to shrink: {}\n", shrunk.origin, shrunk.unchanged));
    }
  }
  write_json_output(options, [&](std::ostream& out) {
    out << dump({{"format", report_format}, {"results", rows}}) << '\n';
  });
  return rows.empty() ? 2 : 0;
}

}  // namespace crossref::commands
