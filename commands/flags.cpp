#include "commands/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <sstream>

#include "base/input_error.h"
#include "harness/torch/environment.h"

namespace crossref::commands {

using namespace harness;

namespace {

/// A flag that may be given many times, with one value each time.
CLI::Option* add_many(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                      const std::string& type, const std::string& help) {
  const auto append = [&values](const std::vector<std::string>& given) {
    values.insert(values.end(), given.begin(), given.end());
  };
  return command.add_option_function<std::vector<std::string>>(flag, append, help)
      ->type_name(type)
      ->allow_extra_args(false);
}

void add_json(CLI::App& command, Options& options) {
  command.add_option("--json", options.json, "Write the outcome as JSON; - is standard output")
      ->type_name("FILE");
}

void add_arch(CLI::App& command, Options& options) {
  command.add_option("--arch", options.arch, "Use simcuda as an sm_80 (the default), an sm_89 or an sm_90")
      ->type_name("NAME");
}

void add_loading(CLI::App& command, Options& options) {
  add_many(command, "--load", options.loads, "FILE",
           "A shared library that registers ops, or GPU source to build");
  add_many(command, "--import", options.imports, "FILE.py", "A Python file or module that registers ops");
  command.add_flag("--python", options.python,
                   "Run under Python, with PyTorch's meta kernels and fake tensors");
  add_many(command, "--spec", options.specs, "FILE", "The samples, reference and layout rule of an op");
  add_many(command, "-I", options.includes, "DIR", "An include folder for that source");
  add_many(command, "-D", options.defines, "NAME[=VALUE]", "A macro for that source");
  add_many(command, "--gpu-flag", options.gpu_flags, "FLAG",
           "A flag for nvcc or hipcc, as in --gpu-flag=--use_fast_math");
  add_many(command, "--backend", options.backends, "NAME",
           "cpu, cuda, rocm, simcuda, sim32, sim64, nnc, inductor, inductor-cuda or a plug-in's (default: "
           "cpu for a model, "
           "else all but the compilers and simcuda)")
      ->delimiter(',');
  add_arch(command, options);
  add_json(command, options);
}

void add_selection(CLI::App& command, Options& options) {
  add_many(command, "--op", options.ops, "GLOB", "The ops, such as aten::gelu or 'mylib::*' (default: all)");
  command.add_flag("--loaded", options.only_loaded, "Only the ops that --load and --import add");
  add_many(command, "--dtype", options.dtypes, "NAME", "The dtypes (default: all that each op has)")
      ->delimiter(',');
}

void add_like(CLI::App& command, Options& options) {
  command
      .add_option("--like", options.like,
                  "Hold the ops to the samples, reference and layout rule of this registry op")
      ->type_name("OP");
}

void add_in_process(CLI::App& command, Options& options) {
  command.add_flag("--in-process", options.in_process,
                   "Fork no worker, as a debugger needs; a crash ends the run");
}

void add_settings(CLI::App& command, Options& options) {
  add_many(command, "--set", options.settings, "NAME=VALUE",
           "Change a setting that affects results; `crossref env` shows them");
}

void add_calling(CLI::App& command, Options& options) {
  add_loading(command, options);
  add_settings(command, options);
  add_many(command, "--refuses", options.refuses, "REGEX", "Count an error whose message matches as a skip");
  add_many(command, "--accepts", options.accepts, "KIND",
           "The op's domain: contiguous, last_dim_contiguous, aligned, finite or nonempty")
      ->delimiter(',');
  command
      .add_option_function<std::string>(
          "--rounding", [&](const std::string& word) { options.settings.push_back("rounding=" + word); },
          "eager: as accurate as the reference in eager PyTorch (default); once: rounded once")
      ->type_name("RULE");
  command.add_flag_callback(
      "--inplace-backward", [&] { options.settings.emplace_back("inplace_backward=true"); },
      "The backward pass may overwrite its incoming gradient and what it saved");
  command
      .add_option("--timeout", options.timeout,
                  "The time for one call of a kernel (default: 30, or 600 with --large or inductor)")
      ->type_name("SECONDS");
  command.add_option("--memory-limit", options.memory_limit_mib, "The size of one tensor (default: 4096)")
      ->type_name("MIB")
      ->check(CLI::Range(1, 1 << 24));
}

void add_workers(CLI::App& command, Options& options) {
  command
      .add_option("-j,--jobs", options.workers,
                  "Workers (default: one for each processor, and at most 4 for each GPU)")
      ->type_name("N")
      ->check(CLI::Range(1, 256));
}

void add_sampling(CLI::App& command, Options& options) {
  add_selection(command, options);
  command.add_option("--seed", options.seed, "The seed of values and mixes (default: 0)")->type_name("N");
  add_like(command, options);
}

void add_time(CLI::App& command, Options& options, const std::string& help) {
  const std::map<std::string, double> units = {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  command.add_option("--time,--seconds", options.seconds, help + ", such as 90, 10m or 2h (default: 60)")
      ->transform(CLI::AsNumberWithUnit(units).description(""))
      ->type_name("SECONDS");
}

void add_tables(CLI::App& command, Options& options) {
  add_many(command, "--expect", options.tables, "FILE", "Add an expected-failure table to the shipped ones");
  command.add_flag("--no-expect", options.no_expect, "Apply no table at all");
}

void add_report_files(CLI::App& command, Options& options) {
  command.add_option("--junit", options.junit, "Write a JUnit XML report")->type_name("FILE");
  command.add_option("--html", options.html, "Write a report for a browser, in one file")->type_name("FILE");
  command.add_option("--markdown,--md", options.markdown, "Write a summary for a pull request")
      ->type_name("FILE");
  command.add_option("--failures", options.failures, "Where failing cases are saved (default: failures)")
      ->type_name("DIR");
}

void add_reporting(CLI::App& command, Options& options) {
  add_tables(command, options);
  add_report_files(command, options);
  command.add_flag("-v,--verbose", options.verbose, "Print every failure, expected ones too");
}

void add_running(CLI::App& command, Options& options) {
  add_calling(command, options);
  command.add_flag("--skip-absent", options.skip_absent,
                   "Exit with 77, not 2, if a backend that is asked for is absent");
  add_workers(command, options);
  add_reporting(command, options);
}

void add_parts(CLI::App& command, Options& options) {
  command.add_option("--shard", options.shard, "Run one of N parts of equal cost, counted from 1")
      ->type_name("I/N");
  command.add_flag("--resume", options.resume,
                   "Go on from the journal of a run that did not end, if there is one");
  command
      .add_option("--journal", options.journal,
                  "Where results are kept as they come (default: beside --json, or in the cache)")
      ->type_name("FILE");
}

void add_expect(CLI::App& command, Options& options) {
  ExpectOptions& expect = options.expect;
  command.add_option("report", options.files, "A JSON report")->type_name("REPORT")->required()->expected(1);
  command
      .add_option("--table,--expect", expect.table, "The table to edit or make (default: print a new one)")
      ->type_name("FILE");
  command.add_option("--reason", expect.reason, "The cause of the failures, for the new entries")
      ->type_name("TEXT");
  command.add_option("--link", expect.link, "The bug report, for the new entries")->type_name("URL");
  add_many(command, "--env", expect.env, "FIELD", "Limit the new entries to this field's value in the report")
      ->delimiter(',');
  add_many(command, "--op", options.ops, "GLOB", "Only these ops (default: all)");
  add_many(command, "--backend", options.backends, "NAME", "Only these backends (default: all)")
      ->delimiter(',');
  command.add_flag("--prune", expect.prune, "Without --reason, only take out stale entries");
  command.add_flag("--dry-run", expect.dry_run, "Print the table, and leave its file as it is");
}

void add_report_commands(CLI::App& report, Options& options) {
  report.require_subcommand(0, 1);
  const auto add = [&](const std::string& name, const std::string& help, int files) -> CLI::App& {
    CLI::App& command = *report.add_subcommand(name, help);
    CLI::Option* reports =
        command.add_option("reports", options.files, "From --json")->type_name("FILE")->required();
    if (files > 0) reports->expected(files);
    add_json(command, options);
    return command;
  };
  add_reporting(add("merge", "Make the report of a whole run from those of its shards", 0), options);
  add("diff", "List what broke, what was fixed, and errors that grew, from the first report to the second", 2)
      .add_flag("-v,--verbose", options.verbose, "Print every case");
  add_reporting(add("show", "Print a report, or write it in another format", 1), options);
}

void add_layers(CLI::App& command, Options& options) {
  add_many(command, "--layer", options.model.layers, "GLOB",
           "Search only these modules and what is inside them, such as '*.layers.3' (default: all)");
}

void add_model(CLI::App& command, Options& options) {
  ModelOptions& model = options.model;
  const auto add_file = [&](const std::string& flag, std::string& path, const std::string& help) {
    return command.add_option(flag, path, help)->type_name("FILE");
  };
  if (!model.live) add_file("model", model.path, "A .pt2 from torch.export.save, or a recording")->required();
  add_file("--inputs", model.inputs, "A safetensors file with inputs, in place of the model's samples");
  add_many(command, "--dtype", options.dtypes, "NAME", "Cast the model (default: as it is)");
  add_many(
      command, "--replace", model.replacements, "OP=OTHER_OP",
      "Run another op in the place of this one. MODULE:OP selects its calls in a module, and @NAME one node");
  command.add_flag("--fused", model.fused, "Run the fused ops where they fit");
  command.add_option("--memory-format", model.memory_format, "channels_last, channels_last_3d or contiguous")
      ->type_name("NAME");
  add_file("--package", model.package, "Run this AOTInductor package, which is code, as the candidate");
  add_many(command, "--like", model.likes, "[OP=]OTHER_OP",
           "Hold the model's custom op to the reference of this one");
  add_file("--baseline", model.baseline, "Compare with a stored run, in place of eager ATen");
  add_file("--save-run", model.save_run, "Store this run");
  add_file("--harvest", model.harvest, "Write the model's distinct op calls as cases");
  add_running(command, options);
}

void add_compare(CLI::App& command, Options& options) {
  ModelOptions& model = options.model;
  if (!model.live) {
    command.add_option("models", options.files, "The old and the new model, each from torch.export.save")
        ->type_name("OLD.pt2 NEW.pt2")
        ->required()
        ->expected(2);
    command
        .add_option("--inputs", model.inputs, "A safetensors file with inputs, in place of the old model's")
        ->type_name("FILE");
    add_many(command, "--import", options.imports, "FILE.py", "A Python file or module that registers ops");
    add_many(command, "--load", options.loads, "FILE", "A shared library that registers ops");
  }
  add_many(command, "--map", model.mapping, "OLD=NEW", "Pair two modules whose paths differ");
  add_layers(command, options);
  command.add_flag("--backward", model.backward, "Compare the gradients too");
  add_settings(command, options);
  add_json(command, options);
  add_report_files(command, options);
  command.add_flag("-v,--verbose", options.verbose, "Print every module, output, weight and culprit");
}

/// Adds a suggestion to the error for an unexpected argument, which CLI11 does not make.
std::string describe_unexpected(const CLI::App& app, const std::string& word) {
  if (!app.get_subcommands().empty()) return describe_unexpected(*app.get_subcommands()[0], word);
  std::vector<std::string> known;
  for (const CLI::App* command : app.get_subcommands(nullptr)) known.push_back(command->get_name());
  if (!known.empty()) return unknown_name("command", word, known);
  if (!word.starts_with('-')) return "unexpected '" + word + "'; a flag takes one value, and can be repeated";
  for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  return unknown_name("flag", word.substr(0, word.find('=')), known);
}

}  // namespace

std::optional<Help> parse_command_line(std::vector<std::string> args, Options& options) {
  CLI::App app(
      "Cross-checks tensor kernels against a float64 reference, a layout rule and their meta kernels.",
      "crossref");
  app.footer(
      "Exit status: 0 as expected; 1 a failure or an unexpected success; 2 bad input, or too little was "
      "checked.");
  app.set_version_flag("--version", [] { return "crossref " + describe_environment({}).at("crossref"); });
  app.require_subcommand(0, 1);

  CLI::App& run = *app.add_subcommand("run", "Check ops on the registry's samples");
  add_sampling(run, options);
  add_many(run, "--sample", options.samples, "GLOB", "The samples, such as 'layout/*' (default: all)");
  add_many(run, "--example", options.examples, "FILE",
           "Cases that join their op's samples, and must be checked");
  run.add_flag("--thorough", options.thorough, "Add samples that cross the axes, and more gradients");
  run.add_flag("--large", options.large,
               "Add samples of more than 2^31 elements, which need up to 16 GiB a worker");
  add_many(run, "--op-db", options.op_db, "GLOB", "Take the samples from these entries of PyTorch's op_db");
  run.add_flag("--last-failed,--lf", options.last_failed,
               "Only the cases that failed when they last ran in this folder");
  run.add_option("--failed-in", options.failed_in, "Only the cases that failed in this JSON report")
      ->type_name("FILE");
  add_parts(run, options);
  add_in_process(run, options);
  add_running(run, options);

  CLI::App& replay = *app.add_subcommand("replay", "Check the cases in files");
  add_many(replay, "files", options.files, "FILE", "A case, or one case a line")
      ->allow_extra_args()
      ->required(options.files.empty());
  add_many(replay, "--op", options.ops, "GLOB",
           "Only these ops' cases. One op also gets those of the op that it is --like");
  add_like(replay, options);
  add_parts(replay, options);
  add_in_process(replay, options);
  add_running(replay, options);

  CLI::App& fuzz = *app.add_subcommand("fuzz", "Check ops on samples that are drawn anew, for a given time");
  add_sampling(fuzz, options);
  add_time(fuzz, options, "How long");
  add_running(fuzz, options);

  CLI::App& shrink =
      *app.add_subcommand("shrink", "Reduce a failing case, and write a script that shows its fault");
  shrink.add_option("files", options.files, "A case, or one case a line")->type_name("FILE")->required();
  shrink
      .add_option("--check", options.check, "The check that must go on failing (default: the most telling)")
      ->type_name("NAME");
  shrink
      .add_option("-o,--output,--out", options.output, "Write the small case here (default: into --failures)")
      ->type_name("FILE");
  shrink.add_option("--script", options.script, "Write the Python script here (default: beside the case)")
      ->type_name("FILE");
  shrink.add_option("--failures", options.failures, "Where small cases are saved (default: failures)")
      ->type_name("DIR");
  shrink.add_flag("--no-expect", options.no_expect, "Taken for the sake of pasted flags: no table applies");
  add_time(shrink, options, "The most for one case");
  add_like(shrink, options);
  add_calling(shrink, options);

  CLI::App& mutate =
      *app.add_subcommand("mutate", "Plant generic faults in ops, and report those that their samples miss");
  add_sampling(mutate, options);
  add_many(mutate, "--sample", options.samples, "GLOB", "Judge only these samples (default: all)");
  add_calling(mutate, options);
  add_workers(mutate, options);
  add_tables(mutate, options);
  mutate.add_flag("-v,--verbose", options.verbose, "Print every mutant, and the sample that catches it");

  add_model(*app.add_subcommand("model", "Compare a model's error against float64 with that of eager ATen"),
            options);
  CLI::App& bisect = *app.add_subcommand("bisect", "Find the node that makes a model wrong");
  add_model(bisect, options);
  add_layers(bisect, options);
  add_compare(*app.add_subcommand("compare", "Find the module at which two implementations of a model part"),
              options);

  CLI::App& list = *app.add_subcommand("list", "List the ops, with their references, dtypes and backends");
  add_selection(list, options);
  add_like(list, options);
  add_loading(list, options);

  CLI::App& env = *app.add_subcommand("env", "Show versions, devices and settings");
  add_loading(env, options);
  add_settings(env, options);

  CLI::App& doctor = *app.add_subcommand("doctor", "Run a sound and a faulty kernel on each backend");
  add_many(doctor, "--backend", options.backends, "NAME",
           "Only these, and each must be available (default: all)")
      ->delimiter(',');
  add_json(doctor, options);

  add_expect(
      *app.add_subcommand("expect", "Propose table entries for a report's failures, and take out stale ones"),
      options);
  add_report_commands(*app.add_subcommand("report", "Merge, compare or show stored reports"), options);

  // The program runs it without loading this library, so it is here only for the help.
  app.add_subcommand("simulate", "Run a program on the virtual GPU, and report its GPU faults")
      ->prefix_command()
      ->callback([] { throw InputError("`simulate` must be the first argument of the crossref program"); });

  try {
    std::ranges::reverse(args);
    app.parse(args);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) {
      std::ostringstream help;
      app.exit(error, help, help);
      return Help{help.str()};
    }
    const std::vector<std::string> extras = app.remaining(true);
    const bool unexpected = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && !extras.empty();
    throw InputError((unexpected ? describe_unexpected(app, extras[0]) : error.what()) + " (see --help)");
  }
  const CLI::App* chosen = &app;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands()[0];
  const auto* found = std::ranges::find(command_names, chosen->get_name());
  if (found == command_names.end()) return Help{.text = app.help(), .was_asked_for = false};
  if (!options.arch.empty() && options.backends.empty()) options.backends = {"simcuda"};
  options.command = static_cast<Command>(found - command_names.begin());
  return std::nullopt;
}

}  // namespace crossref::commands
