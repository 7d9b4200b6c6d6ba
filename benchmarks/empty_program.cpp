// The least that any LibTorch program takes to start: the yardstick for `crossref replay`.
#include <ATen/ops/zeros.h>

#include <cstdlib>

// Like crossref, it skips the dispatcher's destructors.
int main() { std::_Exit(static_cast<int>(at::zeros({0}).numel())); }
