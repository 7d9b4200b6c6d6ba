// The catalogue of generic faults, each of which wraps any kernel.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/cases/subject.h"

namespace at {
class Tensor;
}

namespace crossref::harness {

/// An edit gives the tensor that takes another's place, or an undefined one where the fault does not apply.
using Edit = std::function<at::Tensor(const at::Tensor&)>;

struct Mutant {
  std::string name;    ///< Such as "ignored stride of weight".
  int parameter = -1;  ///< The argument that it changes before the call, if it changes one.
  std::function<c10::IValue(const c10::IValue&)> before;
  int result = -1;  ///< The result that it changes afterwards, or else the argument, if it is `parameter`.
  Edit after;
  bool replaces = false;  ///< `after` gives a tensor of another layout or dtype, and not just other values.
  /// The op may leave open what it changes, so a change that every check lets through is no miss.
  bool may_be_right = false;
};

/// For samples of this dtype. `results` counts the op's results and the arguments that it writes besides.
std::vector<Mutant> mutants_of(const Subject& subject, DType dtype, int results);

}  // namespace crossref::harness
