#include "commands/commands.h"

#include "base/input_error.h"

namespace crossref::commands {
namespace {

int dispatch(const Options& options) {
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
    case Command::compare:
      return compare_models(options);
    case Command::list:
      return list_ops(options);
    case Command::env:
      return show_env(options);
    case Command::doctor:
      return check_machine(options);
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

int execute(const Options& options) {
  try {
    return dispatch(options);
  } catch (const InputError& error) {
    throw InputError(respelt(options.caller.reader, error.what()));
  } catch (const std::exception& error) {
    throw InputError(std::string("the run could not be finished: ") + error.what());
  }
}

}  // namespace crossref::commands
