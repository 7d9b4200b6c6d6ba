// What LibTorch's dispatcher knows of an op, as plain data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opinfo/case/schema.h"

namespace crossref::harness {

enum class MetaKernel : uint8_t {
  none,
  composite,  ///< LibTorch's own code for every device. On meta tensors it picks strides by another path.
  own,
};

enum class Autograd : uint8_t {
  none,
  composite,  ///< Autograd sees the ops that it calls, if it calls any.
  own,
};

struct Operator {
  Schema schema;
  MetaKernel meta = MetaKernel::none;
  Autograd autograd = Autograd::none;
  bool is_aten = false;
  bool is_core = false;
  bool is_python = false;       ///< It was defined from Python.
  bool is_plain = false;        ///< It stands for a plain Python function, which promises only its values.
  bool is_interpreted = false;  ///< It may launch a kernel under Triton's interpreter.
  bool pointwise = false;
  bool random = false;
  bool loose_schema =
      false;  ///< By its tag, or as ATen's composite, it may alias or write more than its schema says.
};

/// Null if the dispatcher has no such op. The result lives until forget_operators().
const Operator* find_operator(const std::string& name);

/// For the start of a job: a long-lived caller may have defined an op anew.
void forget_operators();

/// Whether autocast converts the op's inputs on "cpu" or "cuda".
bool has_autocast_rule(const std::string& op, const std::string& device);

/// Whether PyTorch tags the op as one of core ATen. It is quicker than find_operator().
bool has_core_tag(const std::string& op);

/// Sorted.
std::vector<std::string> operator_names();

}  // namespace crossref::harness
