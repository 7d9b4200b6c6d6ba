// One piece of work in a forked worker, so that its crash or hang is a finding.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/child.h"
#include "harness/run/activity.h"

namespace crossref::models {

class Watched {
 public:
  using Send = std::function<void(std::string_view)>;

  struct Ending {
    std::vector<std::string> messages;
    std::optional<harness::Death> death;
    std::size_t position = 0;  ///< The worker's last.
  };

  /// Starts at once.
  explicit Watched(const std::function<void(harness::Activity&, const Send&)>& work);

  /// `timeout` is that of one call of a kernel. Throws what the work threw.
  Ending finish(double timeout);

 private:
  std::shared_ptr<harness::Activity> activity_ = harness::shared_activity();
  Child worker_;
};

}  // namespace crossref::models
