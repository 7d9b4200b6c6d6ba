// Turns preprocessed CUDA or HIP into C++ for the simulator, with every token left on its line.
//
//   __global__ void f(int* p) { ... }   the body becomes a closure, which f hands to the runtime
//   f<<<grid, block>>>(p)               f(p), launch(grid, block)
//   __shared__ float s[32];             a static array between guard zones, made known to the runtime
//   asm("...")                          a call that refuses the kernel, if it is reached
//   for, while, goto                    in device code, each turn is told to the runtime
//   a << b, a >> b                      in device code, a large count has the GPU's result
//   x.is_cuda(), kCUDA                  their CPU forms, outside system headers
//
// It runs after the preprocessor, so it sees through macros and headers, and never sees code that is left
// out.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace crossref::sim {

/// The message gives the file, the line and what stands there.
struct Untranslatable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws Untranslatable for broken CUDA syntax, and for tensor cores and the vendors' libraries.
std::string translate(std::string_view preprocessed);

}  // namespace crossref::sim
