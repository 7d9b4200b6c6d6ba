// Ties, and results whose order is free: a kernel's answer is judged by whether it is a valid one.
#pragma once

#include <optional>

#include "harness/checks/stepwise.h"

namespace crossref::harness {

struct Ordered {
  Stepwise reference;  ///< It makes the kernel's choices wherever those are known and valid.
  Outputs base;        ///< What that gives.
  Outputs want;        ///< The same, with leeway for the choices that the kernel's results do not show.
};

/// Finds the valid choices of the reference's `topk`, `sort`, `argmax` and so on that agree with `got`, which
/// has a null for each output that cannot be compared. Two keys tie if rounding noise can exchange them,
/// which includes `rounding` if that is given. Nothing if the reference refuses a choice.
std::optional<Ordered> settle_order(const Stepwise& reference, const Args& args,
                                    const std::optional<Rounding>& rounding,
                                    const std::vector<const Array*>& got);

/// Puts each row of these outputs into the kernel's order. Outputs of equal sizes move together, as values
/// and their indices must.
void settle_unordered(const std::vector<std::size_t>& outputs, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::harness
