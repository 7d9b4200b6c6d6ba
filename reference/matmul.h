// Products of matrices and vectors, and the trace.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// [..., m, k] times [..., k, n], with one dtype and as many matrices in each, which the caller has checked.
/// Integers wrap. No term is skipped, so zero times infinity is NaN.
Array product(const Array& a, const Array& b);

/// Requires one real dtype of both factors, in which products and sums are defined.
void require_factors(const Array& a, const Array& b);

Outputs mm(const Args& args);
Outputs bmm(const Args& args);
Outputs mv(const Args& args);
Outputs dot(const Args& args);

/// With the conjugate of `self`.
Outputs vdot(const Args& args);

/// `alpha` times a product, plus `beta` times `self`, which is ignored if `beta` is 0.
Outputs addmm(const Args& args);
Outputs baddbmm(const Args& args);
Outputs addmv(const Args& args);

/// Likewise, with the sum of a batch of products.
Outputs addbmm(const Args& args);

/// Likewise, with an outer product. The dtypes are promoted, and bools take `and` and `or`.
Outputs addr(const Args& args);

/// Factors of 8 bits, and a result of 32.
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
