// Whole runs through the command line, with every check on. Only the loading of LibTorch is left out.
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/shell.h"
#include "base/text.h"
#include "benchmarks/beside.h"
#include "cli/commands.h"
#include "harness/backends/installation.h"
#include "opinfo/case/case_file.h"

namespace crossref {
namespace {

using namespace crossref::harness;

double run(benchmark::State& state, const std::vector<std::string>& words) {
  std::ostringstream printed;
  return seconds_of([&] {
    if (cli::run_command(words, {"crossref", &printed, &printed}) != 0) state.SkipWithError(printed.str());
  });
}

double python_loop(benchmark::State& state, const std::string& file) {
  const std::string command = text("{} {} {}", shell_word(describe_installation().python),
                                   shell_word(CROSSREF_PYTHON_LOOP), shell_word(file));
  FILE* output = popen(command.c_str(), "r");
  double seconds = 0;
  const bool has_answer = output != nullptr && std::fscanf(output, "%lf", &seconds) == 1;
  if (output == nullptr || pclose(output) != 0 || !has_answer) state.SkipWithError("the Python loop failed");
  return seconds;
}

void small_cases(benchmark::State& state, const char* op, const Arguments& args) {
  constexpr int count = 10000;
  const std::string file = std::filesystem::temp_directory_path() / text("crossref-{}.jsonl", getpid());
  std::ofstream lines(file);
  for (uint64_t seed = 0; seed < count; ++seed)
    lines << write_case({.op = op, .seed = seed, .args = args}) << '\n';
  lines.close();
  beside(
      state, count, [&] { return run(state, {"replay", file, "--backend", "cpu", "-j", "1"}); },
      [&] { return python_loop(state, file); });
  std::filesystem::remove(file);
}

const TensorSpec small{.sizes = {5, 5}};

BENCHMARK_CAPTURE(small_cases, softmax, "aten::_softmax",
                  Arguments({{"self", small}, {"dim", -1}, {"half_to_float", false}}))
    ->Iterations(3);
BENCHMARK_CAPTURE(small_cases, add, "aten::add.Tensor", Arguments({{"self", small}, {"other", small}}))
    ->Iterations(3);

void two_workers(benchmark::State& state) {
  const auto with = [&](const char* workers) {
    return run(state, {"run", "--backend", "cpu", "--op", "aten::s*", "-j", workers});
  };
  beside(state, 1, [&] { return with("2"); }, [&] { return with("1"); });
}

BENCHMARK(two_workers)->Iterations(1);

}  // namespace
}  // namespace crossref
