// The least that any LibTorch program takes to start: the yardstick for `crossref replay`.
#include <ATen/ops/zeros.h>

int main() { return static_cast<int>(at::zeros({0}).numel()); }
