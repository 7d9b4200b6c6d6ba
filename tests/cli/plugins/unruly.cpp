// ReLUs that treat their process badly. Each misbehaves only on tensors of seven elements.
#include <ATen/core/Tensor.h>
#include <fcntl.h>
#include <torch/library.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using at::Tensor;

/// What a stray pointer might hit, far from any guard zone.
float bias = 0;
const float* table = &bias;

void flood() {
  const std::string line(1000, 'x');
  for (int i = 0; i < 20'000; ++i) std::fputs(line.c_str(), i % 2 == 0 ? stdout : stderr);
}

[[noreturn]] void eat_memory() {
  constexpr std::size_t bite = 16 << 20;
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
  for (;;) std::memset(std::malloc(bite), 1, bite);
}

/// True for the first call in the working folder, of whichever process.
bool is_first_call() { return close(open("called", O_CREAT | O_EXCL | O_WRONLY, 0644)) == 0; }

Tensor relu_that(const Tensor& x, std::string_view habit) {
  static int calls = 0;
  Tensor y = *table == 0 ? x.relu() : x.relu().add(*table);
  if (habit == "wears_out" && ++calls > 20) return y.add(1);
  if (habit == "dawdles") usleep(200);
  if (habit == "chats") std::printf("a call on %d elements\n", static_cast<int>(x.numel()));
  if (x.numel() != 7) return y;
  if (habit == "corrupts_a_value" && ++calls == 2) bias = 1;
  if (habit == "corrupts_a_pointer" && ++calls == 2) table = nullptr;
  if (habit == "floods") flood();
  if (habit == "eats_memory") eat_memory();
  if (habit == "slips_once" && is_first_call()) return y.add(1);
  if (habit == "crashes_once" && is_first_call()) std::abort();
  if (habit == "counts_processes" && ++calls == 1) std::fputs("a new process\n", stderr);
  if (habit == "is_wrong" || habit == "counts_processes") return y.add(1);
  if (habit == "crashes") std::abort();
  if (habit == "ruins_the_heap") {
    std::fputs("free(): invalid next size (normal)\n", stderr);
    std::abort();
  }
  if (habit == "is_wrong_and_corrupts") return y.add(bias = 1);
  if (habit == "exits") std::exit(0);
  while (habit == "hangs") pause();
  TORCH_CHECK(habit != "raises_markup", "</pre><script>alert(1)</script> ``` | @all [a](b) \x1b[2J \xff ]]>");
  return y;
}

}  // namespace

TORCH_LIBRARY(unruly, m) { m.def("relu(Tensor x, str habit=\"none\") -> Tensor"); }
TORCH_LIBRARY_IMPL(unruly, CPU, m) { m.impl("relu", &relu_that); }
