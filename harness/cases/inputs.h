// From a case's descriptions of tensors to their values.
#pragma once

#include <string>
#include <vector>

#include "opinfo/case/case.h"
#include "opinfo/samples/sampler.h"
#include "reference/formula.h"

namespace crossref::harness {

/// A call that is bound to its schema: both have one item for each parameter, in order.
struct Inputs {
  Arguments specs;
  Args values;   ///< What a kernel finds in each tensor, also where elements share memory.
  Args earlier;  ///< If it has any, the values of a call that comes first, in the same tensors.
};

/// Throws InputError if a side file or an earlier call does not give what the case says.
Inputs make_inputs(Arguments bound, uint64_t seed);

/// Throws InputError unless each earlier call is one of a registry op, with arguments that fit its schema.
void check_earlier_calls(const Arguments& args, const std::string& origin);

/// The Predict function for samples.
std::vector<TensorSpec> predict(const std::string& op, const Arguments& args, uint64_t seed);

}  // namespace crossref::harness
