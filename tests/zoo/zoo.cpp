#include "tests/zoo/zoo.h"

#include <ATen/ops/from_blob.h>

namespace zoo {

std::vector<Entry>& entries() {
  static std::vector<Entry> all;
  return all;
}

Variant Family::add(const char* variant, const char* check, const char* dtype) {
  entries().push_back({.op = std::string(name) + "_" + variant,
                       .like = like,
                       .refuses = refuses,
                       .check = check,
                       .dtype = dtype});
  return variants.emplace_back(entries().size() - 1);
}

Tensor ignoring_strides(const Tensor& tensor) {
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.options());
}

Tensor ignoring_offset(const Tensor& tensor) {
  return tensor.as_strided(tensor.sizes(), tensor.strides(), 0);
}

int64_t next_schedule() {
  static int64_t calls = 0;
  return ++calls;
}

}  // namespace zoo
