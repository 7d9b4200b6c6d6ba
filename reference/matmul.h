// Matrix products.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// [..., m, k] times [..., k, n], with one dtype and as many matrices in each, which the caller has checked.
/// Integers wrap. No term is skipped, so zero times infinity is NaN.
Array product(const Array& a, const Array& b);

/// Requires one dtype of both factors, in which products and sums are defined.
void require_factors(const Array& a, const Array& b);

Outputs mm(const Args& args);
Outputs bmm(const Args& args);
Outputs addmm(const Args& args);

/// A vector is a row on the left and a column on the right. The dimensions before a matrix broadcast.
Outputs matmul(const Args& args);

/// `input` times the transpose of `weight`, plus `bias` if there is one.
Outputs linear(const Args& args);

}  // namespace crossref::reference
