#include "opinfo/samples/contiguous_only.h"

#include <utility>

#include "opinfo/case/strides.h"

namespace crossref::inline opinfo {

Formula may_refuse_strided(Formula formula, std::vector<std::string> names) {
  return [formula = std::move(formula), names = std::move(names)](const Args& args) {
    Outputs results = formula(args);
    for (const std::string& name : names) {
      const Array* tensor = args.optional_tensor(name);
      if (tensor != nullptr && tensor->strides.size() == tensor->sizes.size() &&
          !same_strides(tensor->sizes, tensor->strides, contiguous_strides(tensor->sizes)))
        results[0].may_raise = true;
    }
    return results;
  };
}

}  // namespace crossref::inline opinfo
