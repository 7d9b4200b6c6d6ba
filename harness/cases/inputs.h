// Generates the values of a case's tensors from their descriptions.
#pragma once

#include <string>
#include <vector>

#include "opinfo/case/case.h"
#include "opinfo/samples/sampler.h"
#include "reference/formula.h"

namespace crossref::harness {

/// The arguments of a call. `specs` and `values` each have one item per schema parameter, in order.
struct Inputs {
  Arguments specs;
  Args values;   ///< The values that the kernel will read, taking shared memory into account.
  Args earlier;  ///< If not empty, the values for a preceding call that uses the same tensors.
};

/// Throws InputError if a side file, or the call that a tensor comes `from`, does not match the case.
Inputs make_inputs(Arguments bound, uint64_t seed);

/// Throws InputError unless every `from` call names a registry op and has arguments that fit its schema.
void check_earlier_calls(const Arguments& args, const std::string& origin);

/// The dtypes and sizes of a registry op's results, or nothing if its reference rejects the call. Sample
/// generators use this as their Predict function.
std::vector<TensorSpec> predict(const std::string& op, const Arguments& args, uint64_t seed);

/// The tensor with this name, which may be a list item such as "tensors[1]".
const Array& tensor_named(const Args& args, const std::string& name);

}  // namespace crossref::harness
