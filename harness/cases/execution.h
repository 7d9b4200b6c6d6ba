// Everything that was observed about one call of a kernel, as plain data.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/array.h"
#include "reports/results/findings.h"

namespace crossref::harness {

/// A tensor after the call. A number that the op returns becomes a 0-dim tensor.
struct ObservedTensor {
  bool defined = true;
  Array value;                    ///< It includes the strides. For a meta tensor it has no elements.
  std::vector<int64_t> poisoned;  ///< The sorted indices of the elements that still hold poison.
  std::string storage_of;         ///< The argument that owns the storage it lies in, if any does.
  int overlaps_output = -1;       ///< An earlier output that starts at the same address, if any does.
};

/// An argument that the op is allowed to write, or did write.
struct ObservedArgument {
  ObservedTensor after;
  bool changed = false;
  bool reshaped = false;  ///< Its sizes or strides changed during the call.
};

struct Raised {
  std::string message;
  bool unsupported = false;  ///< LibTorch says that it has no kernel for this op or dtype.
};

struct Execution {
  std::string declined;  ///< Why the kernel did not run, or its result cannot be read. Empty if all is well.
  std::optional<Raised> raised;
  std::vector<ObservedTensor> outputs;  ///< The returned values, with lists flattened.
  std::map<std::string, ObservedArgument> arguments;
  Findings findings;  ///< Damaged guard zones, and any faults that the backend detected.
};

/// Whether two arrays hold the same numbers. All NaNs count as equal, and sizes and dtypes are not compared.
bool have_same_values(const Array& one, const Array& other);

}  // namespace crossref::harness
