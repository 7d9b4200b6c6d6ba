#include "cli/run_command.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "base/input_error.h"
#include "base/python_interpreter.h"
#include "base/shell.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/flags.h"
#include "commands/progress_line.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"
#include "harness/run/driver_state.h"

namespace crossref::cli {

using namespace harness;
using commands::Caller;
using commands::Options;

namespace {

bool needs_python(const Options& options) {
  const auto is_inductor = [](const std::string& backend) {
    return lowercase(backend).starts_with("inductor");
  };
  // Without a Python, `inductor` is just an absent backend.
  return options.python || options.command == commands::Command::compare || !options.imports.empty() ||
         !options.op_db.empty() ||
         (std::ranges::any_of(options.backends, is_inductor) && !describe_installation().python.empty());
}

[[noreturn]] void restart_as(const std::string& program, std::vector<std::string> all,
                             const std::vector<std::string>& words) {
  all.insert(all.end(), words.begin(), words.end());
  std::vector<char*> pointers;
  pointers.reserve(all.size() + 1);
  for (std::string& word : all) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(program.c_str(), pointers.data());
  throw InputError(text("{}: cannot start it: {}", program, std::strerror(errno)));
}

[[noreturn]] void restart_under_python(const std::vector<std::string>& words, const Caller& caller) {
  const std::string& python = describe_installation().python;
  if (python.empty())
    throw InputError("this needs Python, and none has this LibTorch. Build crossref with a Python's torch");
  // The package is this library's own, whichever that Python may have installed.
  const std::string start =
      "import sys; sys.path[0:1] = [sys.argv.pop(1)]; from torch_crossref.__main__ import main; "
      "del sys.path[0]; main(program=sys.argv.pop(1))";
  restart_as(python, {python, "-c", start, python_folder(), caller.program}, words);
}

/// Sets the variables of the virtual GPU if the command needs it and is not on it. Returns whether it did.
bool prepare_simulation(const Options& options) {
  using commands::Command;
  const auto is_simcuda = [](const std::string& backend) { return lowercase(backend).ends_with("simcuda"); };
  if (options.command == Command::expect || options.command == Command::doctor ||
      std::ranges::none_of(options.backends, is_simcuda))
    return false;
  const Variables variables = variables_for_simulation(options.arch);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  return !variables.empty();
}

}  // namespace

int run_command(const std::vector<std::string>& args, const Caller& caller) {
  Options options{.caller = caller};
  options.caller.owns_process = true;
  options.caller.colour = commands::is_terminal(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr;
  try {
    if (const std::optional<commands::Help> help = commands::parse_command_line(args, options)) {
      *(help->was_asked_for ? caller.out : caller.err) << help->text;
      return help->was_asked_for ? 0 : 2;
    }
    // The virtual GPU is preloaded, so only a new program can be on it.
    const bool simulates = prepare_simulation(options);
    if (has_python() ? simulates : needs_python(options)) restart_under_python(args, caller);
    if (simulates)
      restart_as(describe_installation().prefix / "bin/crossref", {program_invocation_name}, args);
    commands::ProgressLine line(options.command == commands::Command::fuzz ? options.seconds : 0);
    line.follow(options.caller);
    return commands::execute(options);
  } catch (const std::exception& error) {
    *caller.err << "crossref: " << error.what() << '\n';
    return 2;
  }
}

}  // namespace crossref::cli

/// The command line for `python -m torch_crossref`. `program` is the quoted start of the commands that it
/// prints.
extern "C" int crossref_run(const char* program, int count, const char* const* args) {
  // Exceeding a limit on file sizes is then an ordinary write error, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = crossref::cli::run_command({args, args + count},
                                                {.program = program, .out = &std::cout, .err = &std::cerr});
  return std::cout.flush() ? status : 2;
}

/// The command line for the `crossref` executable.
extern "C" int crossref_main(int argc, char** argv) {
  return crossref_run(crossref::shell_quote(argv[0]).c_str(), argc - 1, argv + 1);
}
