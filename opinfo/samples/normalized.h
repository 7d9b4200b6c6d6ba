// Samples that the ops which normalize their last dimensions share: layer norm, RMS norm and their fusions.
//
//   Arguments call(const TensorSpec& input, const Shape& shape) {
//     return {{"x", input}, {"weight", parameter_for(input, shape)}, {"eps", 1e-6}};
//   }
//   ... .samples = normalized_rows(call, {.inputs = {"x"}, .optional = {}, .several_dims = false})
#pragma once

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

/// Makes an op's usual call, with all its optional tensors, from its input and the sizes that it normalizes.
using NormCall = std::function<Arguments(const TensorSpec& input, const Shape& shape)>;

struct NormOptions {
  /// The tensors of the input's sizes. They get each kind of values.
  std::vector<std::string> inputs = {"input"};
  /// The tensors of the normalized sizes, and which of them may be None.
  std::vector<std::string> parameters = {"weight"};
  std::vector<std::string> optional = {"weight"};
  bool several_dims = true;  ///< Whether the op can normalize more than the last dimension.
  bool has_eps = true;       ///< Whether the call has an argument `eps`.
  bool by_rows = true;       ///< Whether every output's first dimension is the input's.
};

/// A tensor of the input's dtype, with ordinary values.
TensorSpec parameter_for(const TensorSpec& input, Shape sizes);

/// Every size, layout and kind of values, each optional tensor present and absent, `eps`, and seeded mixes.
Generator normalized_rows(NormCall call, NormOptions options = {});

/// The call with None for these arguments.
Arguments without(Arguments args, const std::vector<std::string>& names);

/// The call with those of these tensors that it has in another dtype.
Arguments with_dtype(Arguments args, const std::vector<std::string>& names, DType dtype);

/// Adds calls that reveal an `eps` which is ignored, hard-coded, or added outside the square root.
void eps_samples(Sampler& s, const std::string& tag, const Arguments& args, const std::string& input);

}  // namespace crossref::inline opinfo
