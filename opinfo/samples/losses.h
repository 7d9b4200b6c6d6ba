// What the records of the losses share.
#pragma once

#include <array>

#include "opinfo/op_info.h"
#include "reference/loss.h"

namespace crossref::inline opinfo {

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

/// For OpInfo::invalid of a backward op: the invalid calls of its forward op, with a scalar for each of these
/// arguments. Without a reduction, `grad_output` has the target's sizes.
inline Generator with_scalars(Generator invalid, std::vector<std::string> names) {
  return [invalid = std::move(invalid), names = std::move(names)](Sampler& s) {
    const std::size_t first = s.samples().size();
    invalid(s);
    for (std::size_t i = first; i < s.samples().size(); ++i) {
      Arguments& args = s.samples()[i].args;
      for (const std::string& name : names) args.set(name, s.tensor({}));
      if (args.integer("reduction") == reference::no_reduction)
        args.set("grad_output", s.tensor(args.tensor("target").sizes));
    }
  };
}

}  // namespace crossref::inline opinfo
