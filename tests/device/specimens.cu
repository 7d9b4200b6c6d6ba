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
