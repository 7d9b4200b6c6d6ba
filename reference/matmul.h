// Products of matrices and vectors, and the trace.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Multiplies [..., m, k] by [..., k, n]. The caller must have checked that the dtypes and batch sizes match.
/// Integers wrap. No term is skipped, so zero times infinity is NaN.
Array product(const Array& a, const Array& b);

/// Throws unless both factors have the same dtype, and it is neither bool nor complex.
void require_factors(const Array& a, const Array& b);

Outputs mm(const Args& args);
Outputs bmm(const Args& args);
Outputs mv(const Args& args);
Outputs dot(const Args& args);

/// The dot product of conj(self) and `other`.
Outputs vdot(const Args& args);

/// `alpha` times a product, plus `beta` times `self`, which is ignored if `beta` is 0.
Outputs addmm(const Args& args);
Outputs baddbmm(const Args& args);
Outputs addmv(const Args& args);

/// Like addmm, but it sums a batch of products.
Outputs addbmm(const Args& args);

/// Like addmm, but with an outer product. The dtypes are promoted, and bools use `and` and `or`.
Outputs addr(const Args& args);

/// Multiplies 8-bit integer matrices, with an int32 result.
Outputs int_mm(const Args& args);

/// `self` times the transpose of the int8 matrix `mat2`, each of whose rows has a scale.
Outputs weight_int8pack_mm(const Args& args);

Outputs linalg_cross(const Args& args);

/// Integers are summed as int64.
Outputs trace(const Args& args);

/// A vector is a row on the left and a column on the right. The dimensions before a matrix broadcast.
Outputs matmul(const Args& args);

/// `input` times the transpose of `weight`, plus `bias` if there is one.
Outputs linear(const Args& args);

}  // namespace crossref::reference
