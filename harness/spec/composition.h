// A user's composition of ops as a reference.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "opinfo/schema.h"
#include "reference/formula.h"

namespace crossref {

/// An argument as LibTorch takes it: a fresh CPU tensor, in float64 unless it is whole.
c10::IValue wide_value(const Parameter& parameter, const Args::Value& value);

/// Runs `work`, in which each op gets float64 for any narrower type of 16 or 32 bits, whatever the code asks
/// for. During a draw of Sensitivity, each op's result moves as if it were rounded, which shows what cancels
/// within the composition.
void compose_in_float64(const std::function<void()>& work);

/// NaN or an infinity that no input holds comes from the way in which the formula is written, as in
/// exp(x) / exp(x), so it binds no kernel.
void excuse_accidents(const Args& args, Output& output);

}  // namespace crossref
