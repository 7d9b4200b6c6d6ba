#include "opinfo/case/case.h"

#include <algorithm>

#include "base/text.h"

namespace crossref::inline opinfo {

int64_t TensorSpec::storage_elements() const {
  if (numel(sizes) == 0) return offset;
  int64_t last = offset;
  if (!strides) return __builtin_add_overflow(last, numel(sizes), &last) ? INT64_MAX : last;
  const Shape& steps = *strides;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(sizes[dim] - 1, steps[dim], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return INT64_MAX;
    }
  }
  return last == INT64_MAX ? last : last + 1;
}

std::optional<DType> tested_dtype(const Case& call) {
  if (call.dtype) return call.dtype;
  std::optional<DType> found;
  call.args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    if (!found || (is_whole(*found) && !is_whole(tensor.dtype))) found = tensor.dtype;
  });
  return found;
}

std::string canonical_op(std::string_view spelling) {
  const std::size_t first = spelling.find_first_not_of(" \t");
  if (first == std::string_view::npos) return "";
  std::string op(spelling.substr(first, spelling.find_last_not_of(" \t") + 1 - first));
  const bool from_python = op.starts_with("torch.ops.");
  if (from_python) op.erase(0, 10);
  if (op.ends_with(".default")) op.resize(op.size() - 8);
  if (op.find("::") != std::string::npos) return op;
  const std::size_t dot = op.find('.');
  if (dot != std::string::npos && (from_python || lowercase(op).starts_with("aten.")))
    return op.replace(dot, 1, "::");
  return "aten::" + op;
}

}  // namespace crossref::inline opinfo
