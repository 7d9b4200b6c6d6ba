#include "commands/embedded.h"

#include <cmath>
#include <list>
#include <sstream>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/json_input.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/flags.h"
#include "commands/progress_line.h"
#include "opinfo/case/case_file.h"

namespace crossref::commands {
namespace {

/// Calls `visit(key, member)` for each option that a request can hold: those of the commands that run
/// kernels.
template <class Visit>
void for_each_option(Options& options, const Visit& visit) {
  visit("command", options.command);
  visit("files", options.files);
  visit("ops", options.ops);
  visit("only_loaded", options.only_loaded);
  visit("backends", options.backends);
  visit("arch", options.arch);
  visit("dtypes", options.dtypes);
  visit("samples", options.samples);
  visit("seed", options.seed);
  visit("large", options.large);
  visit("thorough", options.thorough);
  visit("seconds", options.seconds);
  visit("check", options.check);
  visit("output", options.output);
  visit("script", options.script);
  visit("loads", options.loads);
  visit("includes", options.includes);
  visit("defines", options.defines);
  visit("gpu_flags", options.gpu_flags);
  visit("imports", options.imports);
  visit("python", options.python);
  visit("op_db", options.op_db);
  visit("like", options.like);
  visit("specs", options.specs);
  visit("in_process", options.in_process);
  visit("device", options.device);
  visit("shard", options.shard);
  visit("journal", options.journal);
  visit("resume", options.resume);
  visit("last_failed", options.last_failed);
  visit("failed_in", options.failed_in);
  visit("tables", options.tables);
  visit("no_expect", options.no_expect);
  visit("refuses", options.refuses);
  visit("accepts", options.accepts);
  visit("examples", options.examples);
  visit("not_covered", options.not_covered);
  visit("settings", options.settings);
  visit("skip_absent", options.skip_absent);
  visit("workers", options.workers);
  visit("timeout", options.timeout);
  visit("memory_limit_mib", options.memory_limit_mib);
  visit("json", options.json);
  visit("junit", options.junit);
  visit("html", options.html);
  visit("markdown", options.markdown);
  visit("failures", options.failures);
  visit("saves_failures", options.saves_failures);
  visit("verbose", options.verbose);
  visit("path", options.model.path);
  visit("inputs", options.model.inputs);
  visit("replacements", options.model.replacements);
  visit("likes", options.model.likes);
  visit("memory_format", options.model.memory_format);
  visit("fused", options.model.fused);
  visit("package", options.model.package);
  visit("live", options.model.live);
  visit("baseline", options.model.baseline);
  visit("save_run", options.model.save_run);
  visit("harvest", options.model.harvest);
  visit("layers", options.model.layers);
  visit("mapping", options.model.mapping);
  visit("backward", options.model.backward);
  visit("program", options.caller.program);
  visit("rehearsal", options.caller.rehearsal);
  visit("compile_config", options.caller.compile_config);
}

void read_option(const Field& field, std::string& value) { value = field.word(); }
void read_option(const Field& field, bool& value) { value = field.flag(); }
void read_option(const Field& field, int& value) { value = static_cast<int>(field.integer(0, INT32_MAX)); }
void read_option(const Field& field, int64_t& value) { value = field.integer(); }

void read_option(const Field& field, double& value) {
  const std::optional<double> nonfinite =
      field.json().is_string() ? parse_nonfinite(field.word()) : std::nullopt;
  value = nonfinite ? *nonfinite : field.number();
}

void read_option(const Field& field, Command& value) {
  value = static_cast<Command>(field.one_of("command", {command_names.begin(), command_names.end()}));
}

void read_option(const Field& field, std::vector<std::string>& values) {
  for (const Field& item : field.items()) values.push_back(item.word());
}

template <class T>
void read_option(const Field& field, std::optional<T>& value) {
  if (!field.json().is_null()) read_option(field, value.emplace());
}

Json option_json(Command value) { return command_names.at(static_cast<std::size_t>(value)); }
Json option_json(double value) { return std::isfinite(value) ? Json(value) : Json(text("{}", value)); }

template <class T>
Json option_json(const T& value) {
  return value;
}

template <class T>
Json option_json(const std::optional<T>& value) {
  return value ? option_json(*value) : Json();
}

Options read_options(const std::string& request) {
  Options options;
  std::vector<std::string> keys;
  for_each_option(options, [&](const char* key, const auto&) { keys.emplace_back(key); });
  for_each_document(request, "the request", [&](const Field& document) {
    const Members members = document.members(keys);
    for_each_option(options, [&](const char* key, auto& value) {
      if (const std::optional<Field> field = members.find(key)) read_option(*field, value);
    });
  });
  return options;
}

/// A kernel's message may hold bytes that are not UTF-8, which Python would refuse.
std::string as_utf8(const std::string& bytes) { return Json::parse(dump(bytes)).get<std::string>(); }

}  // namespace

Answer answer(const std::string& request, const std::vector<Attachment>& attachments) {
  std::ostringstream out;
  std::ostringstream err;
  std::ostringstream report;
  try {
    std::list<MemoryFile> files;
    for (const auto& [name, content] : attachments) files.emplace_back(name, content);
    Options options = read_options(request);
    Caller& caller = options.caller;
    caller.out = &out;
    caller.err = &err;
    caller.report = &report;
    // A user who will replay a failure with a command is advised in flags, and a user of check() in keywords.
    caller.reader = caller.program.empty() ? Reader::python : Reader::shell;
    ProgressLine line;
    if (options.command == Command::model || options.command == Command::bisect) line.follow(caller);
    const int status = execute(options);
    return {.status = status, .text = as_utf8(out.str() + err.str()), .report = report.str()};
  } catch (const InputError& error) {
    return {.status = 2, .error = as_utf8(error.what())};
  }
}

std::string with_flags(const std::string& request, std::vector<std::string> flags) {
  Options options = read_options(request);
  flags.emplace(flags.begin(), command_names.at(static_cast<std::size_t>(options.command)));
  if (const std::optional<Help> help = parse_command_line(std::move(flags), options))
    throw InputError(help->text);
  Json json;
  for_each_option(options, [&](const char* key, const auto& value) { json[key] = option_json(value); });
  return dump(json);
}

std::string strict_json(const std::string& path) {
  std::string strict;
  for_each_document(FileBytes(path).view(), path,
                    [&](const Field& document) { strict = dump(document.json()); });
  return strict;
}

}  // namespace crossref::commands
