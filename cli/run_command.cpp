// From a command line to its exit status.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "base/input_error.h"
#include "base/python_interpreter.h"
#include "base/shell.h"
#include "base/text.h"
#include "cli/commands.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"

namespace crossref::cli {

using namespace harness;

namespace {

bool needs_python(const Options& options) {
  const auto is_inductor = [](const std::string& backend) { return lowercase(backend) == "inductor"; };
  // Without a Python, `inductor` is just an absent backend.
  return options.python || !options.imports.empty() || !options.op_db.empty() ||
         (std::ranges::any_of(options.backends, is_inductor) && !describe_installation().python.empty());
}

[[noreturn]] void restart_under_python(const std::vector<std::string>& words, const Caller& caller) {
  const std::string& python = describe_installation().python;
  if (python.empty())
    throw InputError("this needs Python, and none has this LibTorch. Build crossref with a Python's torch");
  // The package is this library's own, whichever that Python may have installed.
  const std::string start =
      "import sys; sys.path[0:1] = [sys.argv.pop(1)]; from torch_crossref.__main__ import main; "
      "del sys.path[0]; main(program=sys.argv.pop(1))";
  std::vector<std::string> all = {python, "-c", start, python_folder(), caller.program};
  all.insert(all.end(), words.begin(), words.end());
  std::vector<char*> pointers;
  pointers.reserve(all.size() + 1);
  for (std::string& word : all) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(python.c_str(), pointers.data());
  throw InputError(text("{}: cannot start it: {}", python, std::strerror(errno)));
}

int run_parsed(const Options& options) {
  switch (options.command) {
    case Command::run:
    case Command::replay:
    case Command::fuzz:
      return check_ops(options);
    case Command::shrink:
      return shrink_cases(options);
    case Command::mutate:
      return mutate_ops(options);
    case Command::model:
    case Command::bisect:
      return check_model(options);
    case Command::list:
      return list_ops(options);
    case Command::env:
      return show_env(options);
    case Command::expect:
      return expect_failures(options);
    case Command::merge:
      return merge_reports(options);
    case Command::diff:
      return compare_reports(options);
    case Command::show:
      break;
  }
  return show_report(options);
}

}  // namespace

int run_command(const std::vector<std::string>& words, const Caller& caller) {
  Options options{.caller = caller};
  try {
    if (const std::optional<int> status = parse_options(words, options)) return *status;
    if (!has_python() && needs_python(options)) restart_under_python(words, caller);
    // A failure's command must load what this run has, also if the program that it names is the plain one.
    options.python = options.python || !options.op_db.empty();
    return run_parsed(options);
  } catch (const InputError& error) {
    *caller.err << "crossref: " << respelt(reader_of(options), error.what()) << '\n';
  } catch (const std::exception& error) {
    *caller.err << "crossref: the run could not be finished: " << error.what() << '\n';
  }
  return 2;
}

}  // namespace crossref::cli

/// What the launcher calls.
extern "C" int crossref_main(int count, char** words) {
  // A limit on the size of files is then an error, as a full disk is.
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = crossref::cli::run_command({words + 1, words + count},
                                                {crossref::shell_word(words[0]), &std::cout, &std::cerr});
  return std::cout.flush() ? status : 2;
}
