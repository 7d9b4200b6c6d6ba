// The source simulator's specimens, as a program that nvcc builds. It runs the one that is named, or lists
// all.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>

#include <cstdio>
#include <cub/cub.cuh>
#include <string_view>

// NOLINTBEGIN(bugprone-suspicious-include)
#include "tests/sim/faulty.cu"
#include "tests/sim/loops.cu"
#include "tests/sim/memory_model.cu"
#include "tests/sim/sound.cu"
#include "tests/sim/specimens.cpp"
// NOLINTEND(bugprone-suspicious-include)

// The source simulator does not check a thread's own arrays.
__global__ void count_digits(const int* digits, int* most, int cleared) {
  int counts[10];
  for (int i = 0; i < cleared; ++i) counts[i] = 0;
  for (int i = 0; i < 20; ++i) ++counts[digits[i] % 10];  // local_array_not_cleared
  *most = counts[digits[9]];
}
FAULTY(local_array_not_cleared, unset_global, count_digits<<<1, 1>>>(Ints(20, 0, 1), Ints(1), 9))
SOUND(local_array_is_cleared) {
  const Ints most(1);
  count_digits<<<1, 1>>>(Ints(20, 0, 1), most, 10);
  return most[0] == 2;
}

int main(int argc, char** argv) {
  for (const auto& specimen : crossref::sim::test::specimens()) {
    if (argc == 1) {
      std::printf("%s\t%s\t%s\n", specimen.name, specimen.file,
                  specimen.fault ? kind_name(*specimen.fault) : "");
    } else if (std::string_view(argv[1]) == specimen.name) {
      return specimen.run() ? 0 : 3;
    }
  }
  return argc == 1 ? 0 : 4;
}
