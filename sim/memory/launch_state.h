// The state of the launch in progress that the memory checks share with the engine that runs the threads.
// Nothing in this folder knows how that engine works.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/memory/fault.h"
#include "sim/memory/ordering.h"

namespace crossref::sim {

/// A fault whose source lines have not been looked up yet, since that can be slow.
struct Finding {
  FaultKind kind{};
  std::string title;  ///< For example, "race on shared memory".
  CallSite site{};
  CallSite other_site{};
  std::string detail;        ///< What happened at `site`.
  std::string other_detail;  ///< What happened at `other_site`.
};

struct LaunchState {
  Dim3 grid{}, block{};
  Ordering order;
  std::vector<Finding> findings;

  /// Whether such a finding would be new, and there is room for it.
  [[nodiscard]] bool wants(FaultKind kind, CallSite site, CallSite other_site) const;

  /// For example, "block (1,0,0) thread (3,0,0)".
  [[nodiscard]] std::string who(std::size_t block_number, int thread_number) const;
  [[nodiscard]] std::string who(int thread_number) const {
    return who(order.block_at(order.now), thread_number);
  }
};

/// Adds the finding to the faults, unless they have one of that kind at those lines, or are many already.
void add_fault(std::vector<Fault>& faults, const Finding& finding, const std::string& kernel,
               const std::function<SourceLine(CallSite)>& line_of);

/// `why` is the answer of why_illegal().
Fault illegal_launch(const LaunchShape& shape, const std::string& why, const std::string& kernel,
                     const SourceLine& where);

}  // namespace crossref::sim
