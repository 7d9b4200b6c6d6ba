// LibTorch's headers as device code sees them, for both warp sizes. `--load` compiles this once.
#define __CUDACC__ 1

#include <crossref_sim/bfloat16.h>
#include <crossref_sim/half.h>
// LibTorch's headers use those above without including them.
#include <torch/library.h>
#include <torch/types.h>
