// The backend `nnc`: LibTorch's TensorExpr fuser, which compiles runs of pointwise ops into one loop.
#pragma once

#include <memory>

#include "harness/backends/backend.h"

namespace crossref {

std::unique_ptr<Backend> make_nnc_backend();

}  // namespace crossref
