// Handles ties and results whose order is unspecified, by accepting any valid answer of the kernel.
#pragma once

#include <optional>

#include "harness/checks/stepwise.h"

namespace crossref::harness {

struct Ordered {
  Stepwise reference;  ///< The reference, made to repeat the kernel's choices where they are known and valid.
  Outputs base;        ///< The outputs of `reference`.
  Outputs want;        ///< `base`, with leeway for the choices that the kernel's results do not reveal.
};

/// Finds valid choices for the reference's `topk`, `sort`, `argmax` and similar calls that agree with `got`,
/// which is null for each output that cannot be compared. Two keys tie if rounding noise, including that of
/// `rounding`, can swap them. Returns nullopt if the reference rejects a choice.
std::optional<Ordered> settle_order(const Stepwise& reference, const Args& args,
                                    const std::optional<Rounding>& rounding,
                                    const std::vector<const Array*>& got);

/// Puts each row of these outputs into the kernel's order. Outputs of equal sizes move together, as values
/// and their indices must.
void settle_unordered(const std::vector<std::size_t>& outputs, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::harness
