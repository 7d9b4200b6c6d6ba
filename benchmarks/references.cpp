// The references of the dearest ops, beside ATen in float64. Both have one thread.
#include <ATen/Parallel.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/randn.h>

#include "benchmarks/beside.h"
#include "harness/cases/inputs.h"
#include "harness/torch/catalog.h"
#include "opinfo/op_info.h"

namespace crossref {
namespace {

using namespace crossref::harness;

void reference_beside(benchmark::State& state, const char* op, const Arguments& args, double flops,
                      const std::function<at::Tensor()>& aten) {
  at::set_num_threads(1);
  const Args values = make_inputs(bind_arguments(find_operator(op)->schema, args, op), 0).values;
  beside(
      state, flops,
      [&] { return seconds_of([&] { benchmark::DoNotOptimize(find_op(op)->reference(values)); }); },
      [&] { return seconds_of(aten); });
}

void matrix_product(benchmark::State& state) {
  const int64_t n = state.range(0);
  const TensorSpec square{.sizes = {n, n}};
  const at::Tensor a = at::randn(square.sizes, at::kDouble);
  const at::Tensor b = at::randn(square.sizes, at::kDouble);
  reference_beside(state, "aten::mm", {{"self", square}, {"mat2", square}}, 2 * std::pow(n, 3),
                   [&] { return at::mm(a, b); });
}

BENCHMARK(matrix_product)->Arg(128)->Arg(1024)->Iterations(10);

void convolution(benchmark::State& state) {
  const int64_t channels = state.range(0);
  const int64_t side = state.range(1);
  const TensorSpec input{.sizes = {4, channels, side, side}};
  const TensorSpec weight{.sizes = {channels, channels, 3, 3}};
  const at::Tensor x = at::randn(input.sizes, at::kDouble);
  const at::Tensor w = at::randn(weight.sizes, at::kDouble);
  const Shape ones = {1, 1};
  const Shape zeros = {0, 0};
  reference_beside(state, "aten::convolution",
                   {{"input", input},
                    {"weight", weight},
                    {"bias", none},
                    {"stride", ones},
                    {"padding", ones},
                    {"dilation", ones},
                    {"transposed", false},
                    {"output_padding", zeros},
                    {"groups", 1}},
                   2.0 * static_cast<double>(x.numel() * channels * 9),
                   [&] { return at::convolution(x, w, {}, ones, ones, ones, false, zeros, 1); });
}

BENCHMARK(convolution)->Args({64, 56})->Args({256, 14})->Args({8, 32})->Iterations(10);

}  // namespace
}  // namespace crossref
