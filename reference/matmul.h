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

}  // namespace crossref::reference
