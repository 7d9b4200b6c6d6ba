// A user's composition of ops as a reference.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "opinfo/schema.h"
#include "reference/formula.h"

namespace crossref {

/// An argument as LibTorch takes it: a fresh CPU tensor, in float64 unless it is whole.
c10::IValue wide_value(const Parameter& parameter, const Args::Value& value);

/// What a reference turned out to be made of.
struct Composition {
  int steps = 0;        ///< The ops that compute something.
  bool sums = false;    ///< Whether any of them may add many terms.
  bool orders = false;  ///< Whether any sorts, and so leaves the order of equal elements open.
};

/// Runs `work`, in which each op gets float64 for any narrower type of 16 or 32 bits, whatever the code asks
/// for. During a draw of Sensitivity, each op's result moves as if it were rounded, which shows what cancels
/// within the composition.
Composition compose_in_float64(const std::function<void()>& work);

/// NaN or an infinity that no input holds comes from the way in which the formula is written, as in
/// exp(x) / exp(x), so it binds no kernel. That of a single op does.
void excuse_accidents(const Args& args, const Composition& composition, Output& output);

}  // namespace crossref
