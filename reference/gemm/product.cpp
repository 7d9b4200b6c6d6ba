// The matrix product, compiled once for each instruction set because Eigen chooses its SIMD code at compile
// time. Each build renames Eigen's namespace, so that the linker cannot mix them.
#include <Eigen/Core>

#include "reference/gemm/gemm.h"

namespace crossref::reference {

void CROSSREF_GEMM(const Gemm& call) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto a = Matrix::Map(call.a, call.m, call.k);
  auto c = Matrix::Map(call.c, call.m, call.n);
  if (call.b_is_transposed) {
    c.noalias() = a * Matrix::Map(call.b, call.n, call.k).transpose();
  } else {
    c.noalias() = a * Matrix::Map(call.b, call.k, call.n);
  }
}

}  // namespace crossref::reference
