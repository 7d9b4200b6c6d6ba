// What the reference says about a call.
#pragma once

#include <string>

#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

struct Expectation {
  enum class Kind : uint8_t {
    values,     ///< The call is valid, and `outputs` has its results.
    invalid,    ///< The kernel must raise.
    undefined,  ///< The kernel may raise or return anything.
    unknown,    ///< No reference covers the call.
  };

  /// Differs from the op's own subject if the reference fell back to ATen.
  const Subject* subject = nullptr;
  Kind kind = Kind::unknown;
  Outputs outputs;
  std::string why;  ///< The reason, for every kind except `values`.

  /// Drops all but the first `count` return values. Written arguments stay.
  void keep_returns(std::size_t count);
};

/// Runs the reference. Throws TooLarge.
Expectation expectation_of(const Subject& subject, const Inputs& inputs);

}  // namespace crossref::harness
