// Whole runs through the command line, with every check on. Only the loading of LibTorch is left out.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/subprocess.h"
#include "base/text.h"
#include "benchmarks/beside.h"
#include "cli/run_command.h"
#include "harness/backends/installation.h"
#include "opinfo/case/case_file.h"

namespace crossref {
namespace {

using namespace crossref::harness;

namespace fs = std::filesystem;

double run(benchmark::State& state, const std::vector<std::string>& words, int expected_status = 0) {
  std::ostringstream printed;
  return seconds_of([&] {
    if (cli::run_command(words, {.program = "crossref", .out = &printed, .err = &printed}) != expected_status)
      state.SkipWithError(printed.str());
  });
}

double python_loop(benchmark::State& state, const fs::path& file, int expected_failures) {
  const Finished loop =
      run_process({describe_installation().python, "-W", "ignore", CROSSREF_PYTHON_LOOP, file});
  double seconds = 0;
  int failures = -1;
  std::istringstream(loop.output) >> seconds >> failures;
  // The loop's fixed tolerance also rejects a few right results in the half types.
  constexpr int most_false_failures = 250;
  if (!loop.ok || std::abs(failures - expected_failures) > most_false_failures)
    state.SkipWithError("the Python loop gave: " + loop.output);
  return seconds;
}

int64_t elements_of(const Case& call, const char* argument) {
  return numel(call.args.find(argument)->as<TensorSpec>()->sizes);
}

/// The calls that PyTorch's op_db makes for twelve common ops in three dtypes. Empty after an error.
std::vector<Case> op_db_calls(benchmark::State& state, const fs::path& folder) {
  std::vector<std::string> argv = {CROSSREF_PROGRAM, "run", "--backend=cpu", "--failures", folder};
  for (const char* dtype : {"float32", "bfloat16", "float16"}) argv.push_back(text("--dtype={}", dtype));
  for (const char* entry : {"add", "mul", "exp", "sigmoid", "softmax", "sum", "amax", "mm", "cumsum",
                            "nn.functional.layer_norm", "nn.functional.gelu", "nn.functional.conv2d"})
    argv.push_back(text("--op-db={}", entry));
  const Finished finished = run_process(argv);
  if (!finished.ok) {
    state.SkipWithError(finished.output);
    return {};
  }
  std::vector<Case> calls = read_cases(folder / "op_db" / "cases.jsonl");
  // LibTorch's own meta kernel gives these two the wrong dtype, and the mix must fail only where it is told
  // to.
  std::erase_if(calls, [](const Case& call) {
    return call.op == "aten::native_layer_norm" && elements_of(call, "input") == 0 &&
           tested_dtype(call) != DType::float32;
  });
  return calls;
}

/// Calls that fail, because they are held to the reference of another op.
std::vector<Case> failing_calls(const std::vector<Case>& calls) {
  const std::map<std::string, std::string> other_op = {{"aten::exp", "aten::sigmoid"},
                                                       {"aten::sigmoid", "aten::exp"},
                                                       {"aten::mul.Tensor", "aten::div.Tensor"},
                                                       {"aten::amax", "aten::amin"},
                                                       {"aten::_softmax", "aten::_log_softmax"}};
  std::vector<Case> failing;
  for (const Case& call : calls) {
    // On a few elements, the two ops might agree.
    if (!other_op.contains(call.op) || elements_of(call, "self") < 25) continue;
    failing.emplace_back(call).like = other_op.at(call.op);
  }
  return failing;
}

/// How the file gives the elements of its tensors.
enum class Elements : uint8_t {
  generated,  ///< By a fill and a seed, as in the cases that crossref makes itself.
  listed,     ///< As op_db drew them. `replay` then also parses about 80 numbers for each case.
};

/// `replay` on one worker, beside benchmarks/python_loop.py. The failing cases are spread evenly.
void op_db_mix(benchmark::State& state, Elements elements, int percent_failing) {
  constexpr int count = 40'000;
  const fs::path folder = fs::temp_directory_path() / text("crossref-{}", getpid());
  const std::vector<Case> calls = op_db_calls(state, folder);
  if (calls.empty()) return;
  const std::vector<Case> failing = failing_calls(calls);
  const fs::path file = folder / "mix.jsonl";
  std::ofstream lines(file);
  int failures = 0;
  for (int i = 0; i < count; ++i) {
    const bool fails = i * percent_failing / 100 != (i + 1) * percent_failing / 100;
    Case call = fails ? failing[failures++ % failing.size()] : calls[i % calls.size()];
    call.seed = i;
    if (elements == Elements::generated)
      call.args.for_each_tensor([](const std::string&, TensorSpec& tensor) { tensor.fill = fill::normal(); });
    lines << write_case(call) << '\n';
  }
  lines.close();
  const std::vector<std::string> replay = {"replay", file, "--backend=cpu", "-j", "1", "--failures", folder};
  beside(
      state, count, [&] { return run(state, replay, failures > 0 ? 1 : 0); },
      [&] { return python_loop(state, file, failures); });
  fs::remove_all(folder);
}

BENCHMARK_CAPTURE(op_db_mix, generated, Elements::generated, 0)->Iterations(2);
BENCHMARK_CAPTURE(op_db_mix, generated_with_failures, Elements::generated, 2)->Iterations(2);
BENCHMARK_CAPTURE(op_db_mix, listed, Elements::listed, 0)->Iterations(2);
BENCHMARK_CAPTURE(op_db_mix, listed_with_failures, Elements::listed, 2)->Iterations(2);

void two_workers(benchmark::State& state) {
  const auto with = [&](const char* workers) {
    return run(state, {"run", "--backend", "cpu", "--op", "aten::s*", "-j", workers});
  };
  beside(state, 1, [&] { return with("2"); }, [&] { return with("1"); });
}

BENCHMARK(two_workers)->Iterations(1);

}  // namespace
}  // namespace crossref
