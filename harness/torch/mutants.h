// The catalogue of mutants: generic bugs that can be injected into any kernel by wrapping it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/cases/subject.h"

namespace at {
class Tensor;
}

namespace crossref::harness {

/// Returns a replacement for a tensor, or an undefined tensor if the bug does not apply to it.
using Edit = std::function<at::Tensor(const at::Tensor&)>;

struct Mutant {
  std::string name;    ///< Such as "ignored stride of weight".
  int parameter = -1;  ///< The index of the argument that `before` or `after` changes, if any.
  std::function<c10::IValue(const c10::IValue&)> before;
  int result = -1;  ///< The index of the result that `after` changes, or -1 if it changes `parameter`.
  Edit after;
  bool replaces = false;  ///< `after` changes the tensor's layout or dtype, and not just its values.
  /// The op may leave the changed property unspecified, so it is not a miss if every check passes.
  bool may_be_right = false;
};

/// The mutants for samples of this dtype. `results` counts the op's results plus the other arguments it
/// writes.
std::vector<Mutant> mutants_of(const Subject& subject, DType dtype, int results);

}  // namespace crossref::harness
