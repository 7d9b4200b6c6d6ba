// What the records of the losses share.
#pragma once

#include <array>

#include "opinfo/op_info.h"
#include "reference/loss.h"

namespace crossref {

struct NamedReduction {
  const char* name;
  int64_t value;
};

inline constexpr std::array<NamedReduction, 3> loss_reductions = {{{"none", reference::no_reduction},
                                                                   {"mean", reference::mean_reduction},
                                                                   {"sum", reference::sum_reduction}}};

inline TensorSpec class_labels(Shape sizes, Fill fill) {
  return {.dtype = DType::int64, .sizes = std::move(sizes), .fill = std::move(fill)};
}

/// For OpInfo::invalid of a backward op: the invalid calls of its forward op, which must all reduce, with a
/// scalar for each of these arguments.
inline Generator with_scalars(Generator invalid, std::vector<std::string> names) {
  return [invalid = std::move(invalid), names = std::move(names)](Sampler& s) {
    const std::size_t first = s.samples().size();
    invalid(s);
    for (std::size_t i = first; i < s.samples().size(); ++i) {
      for (const std::string& name : names) s.samples()[i].args.set(name, s.tensor({}));
    }
  };
}

}  // namespace crossref
