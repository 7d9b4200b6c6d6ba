// What LibTorch's dispatcher knows of an op, as plain data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opinfo/case/schema.h"

namespace crossref::harness {

enum class MetaKernel : uint8_t {
  none,
  composite,  ///< A composite LibTorch kernel, which may choose strides differently on meta tensors.
  own,
};

enum class Autograd : uint8_t {
  none,
  composite,  ///< Autograd differentiates the ops that it calls, if it calls any.
  own,
};

struct Operator {
  Schema schema;
  MetaKernel meta = MetaKernel::none;
  Autograd autograd = Autograd::none;
  bool is_aten = false;
  bool is_core = false;
  bool is_python = false;  ///< It was defined from Python.
  bool is_plain = false;   ///< It wraps a plain Python function, so its strides and aliasing are not checked.
  bool is_interpreted = false;  ///< It may launch a kernel under Triton's interpreter.
  bool pointwise = false;
  bool random = false;
  bool loose_schema =
      false;  ///< It may alias or write more than its schema says, as tagged ops and ATen composites may.
};

/// Null if the dispatcher has no such op. The result lives until forget_operators().
const Operator* find_operator(const std::string& name);

/// Clears the cache at the start of a job, because a long-lived caller may have redefined an op.
void forget_operators();

/// Whether autocast converts the op's inputs on "cpu" or "cuda".
bool has_autocast_rule(const std::string& op, const std::string& device);

/// Whether PyTorch tags the op as one of core ATen. It is quicker than find_operator().
bool has_core_tag(const std::string& op);

/// The sorted names of all ops in the dispatcher.
std::vector<std::string> operator_names();

}  // namespace crossref::harness
