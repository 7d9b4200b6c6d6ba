// Ops that make a tensor from sizes and scalars.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// The dtype of `out` if the call has one, else the argument `dtype`, else `otherwise`.
DType created_dtype(const Args& args, DType otherwise);

/// An output of these sizes whose elements may hold any value. Throws Invalid for a negative size.
Output unspecified_output(DType dtype, const Shape& sizes);

/// Reads a Scalar argument without rounding a large integer.
long double exact_number(const Args& args, std::string_view name);

/// A Scalar argument as one element of that dtype. Throws Invalid if an integer type cannot hold it.
Output scalar_in(const Args& args, std::string_view name, DType dtype);

Outputs empty(const Args& args);
Outputs empty_like(const Args& args);
Outputs empty_strided(const Args& args);
Outputs full(const Args& args);
Outputs full_like(const Args& args);
Outputs scalar_tensor(const Args& args);
Outputs fill_scalar(const Args& args);
Outputs fill_tensor(const Args& args);
Outputs arange(const Args& args);
Outputs linspace(const Args& args);

}  // namespace crossref::reference
