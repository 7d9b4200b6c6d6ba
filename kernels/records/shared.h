// What the records of the fused ops share.
#pragma once

#include <string>
#include <vector>

#include "kernels/formulas.h"
#include "opinfo/op_info.h"

namespace fused::records {

using namespace crossref;

inline std::vector<DType> kernel_types() { return {DType::float32, DType::float16, DType::bfloat16}; }

/// For Accuracy::reduces.
inline std::function<int64_t(const Args&)> row_length(std::string tensor) {
  return [tensor = std::move(tensor)](const Args& args) { return args.tensor(tensor).sizes.back(); };
}

/// Rows that need several warps, and so many that a block handles more than one. They reveal a missing
/// barrier between the reductions of two rows.
inline Generator successive_long_rows(std::function<Arguments(const TensorSpec&)> call) {
  return [call = std::move(call)](Sampler& s) {
    for (const Shape& sizes : {Shape{15, 520}, {9, 1100}})
      s.add("long_rows/" + label(sizes), call(s.tensor(sizes)));
  };
}

/// For OpInfo::invalid: a valid call with all the named tensors in float64, and with each but the first on
/// its own in another dtype, or one element short in its last dimension.
inline void mismatches(Sampler& s, const Arguments& valid, const std::vector<std::string>& names) {
  Arguments wide = valid;
  for (const std::string& name : names) {
    wide.tensor(name).dtype = DType::float64;
    if (name == names[0]) continue;
    Arguments other = valid;
    other.tensor(name).dtype = s.dtype() == DType::float16 ? DType::bfloat16 : DType::float16;
    s.add(name + "_of_another_dtype", other);
    Arguments shorter = valid;
    --shorter.tensor(name).sizes.back();
    s.add(name + "_too_short", shorter);
  }
  s.add("float64", wide);
}

/// Removes these arguments from the samples made so far, to fit an ATen op's samples to a fused op's schema.
inline Generator without_arguments(std::vector<std::string> names) {
  return [names = std::move(names)](Sampler& s) {
    for (Sample& sample : s.samples()) {
      for (const std::string& name : names)
        std::erase_if(sample.args.items, [&](const Arguments::Item& item) { return item.name == name; });
    }
  };
}

}  // namespace fused::records
