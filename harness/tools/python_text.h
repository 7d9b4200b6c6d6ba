// Values and tensors as Python source.
#pragma once

#include <string>

#include "base/array.h"
#include "opinfo/case/case.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// A name that is neither a keyword nor one of the script's own.
std::string python_name(const std::string& name);

/// As Python reads it back, NaN and the infinities included.
std::string python_number(double number);

/// An argument that holds no tensor, as a Python expression.
std::string python_value(const Parameter& parameter, const Value& value);

/// Lines that make the variable `name` a dense CPU tensor of these values.
std::string python_tensor(const std::string& name, const Array& values);

/// Each line of `words` as a comment.
std::string python_comment(const std::string& words);

}  // namespace crossref::harness
