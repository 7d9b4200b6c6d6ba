#include <cstdlib>
#include <iostream>

#include "cli/commands.h"
#include "opinfo/input_error.h"

namespace crossref::cli {
namespace {

int run(int count, char** words) {
  try {
    Options options;
    if (const std::optional<int> status = parse_options(count, words, options)) return *status;
    if (options.command == Command::model || options.command == Command::bisect) return check_model(options);
    if (options.command == Command::list) return list_ops(options);
    return options.command == Command::env ? show_env(options) : check_ops(options);
  } catch (const InputError& error) {
    std::cerr << "crossref: " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "crossref: the run could not be finished: " << error.what() << '\n';
  }
  return 2;
}

}  // namespace
}  // namespace crossref::cli

int main(int count, char** words) {
  const int status = crossref::cli::run(count, words);
  // Taking LibTorch's dispatcher apart would cost a short replay a fifth of its time.
  std::_Exit(std::cout.flush() ? status : 2);
}
