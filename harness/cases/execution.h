// All that can be seen of one call of a kernel afterwards, as plain data.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/array.h"
#include "reports/results/findings.h"

namespace crossref::harness {

/// A tensor after the call. A number that the op returns is a tensor without dimensions.
struct ObservedTensor {
  bool defined = true;
  Array value;                    ///< With its strides. A meta tensor's has no elements.
  std::vector<int64_t> poisoned;  ///< The elements that hold nothing but poison, in order.
  std::string storage_of;         ///< The argument that owns the storage it lies in, if any does.
  int overlaps_output = -1;       ///< An earlier output that starts at the same address, if any does.
};

/// An argument that the op may write, or did.
struct ObservedArgument {
  ObservedTensor after;
  bool changed = false;
  bool reshaped = false;  ///< Its sizes or strides are no longer those that it came with.
};

struct Raised {
  std::string message;
  bool unsupported = false;  ///< LibTorch says that it has no kernel for this op or dtype.
};

struct Execution {
  std::string declined;  ///< Why the kernel did not run, or its result cannot be read. Empty if all is well.
  std::optional<Raised> raised;
  std::vector<ObservedTensor> outputs;  ///< With lists flattened.
  std::map<std::string, ObservedArgument> arguments;
  Findings findings;  ///< Guard zones, and what the backend saw.
};

}  // namespace crossref::harness
