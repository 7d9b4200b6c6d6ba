// The twin's gradients as a sound, unfused implementation might compute them in a narrower dtype.
#pragma once

#include <memory>
#include <set>

#include "harness/checks/gradient/gradients.h"

namespace crossref::harness {

/// What lasts from case to case.
struct DrawCache {
  std::shared_ptr<const void> interception;
};

/// The inputs and the result of each op within are moved by noise and rounded.
class Draws {
 public:
  /// `is_foreign` says that the kernel may take other steps than the twin. All must outlive this.
  Draws(const Twin& twin, const Args& args, const Incoming& incoming, DType dtype, bool is_foreign,
        DrawCache& cache)
      : twin_(twin),
        args_(args),
        incoming_(incoming),
        dtype_(dtype),
        is_foreign_(is_foreign),
        cache_(cache) {}

  /// Draws 2n and 2n + 1 move things in opposite ways. Nothing if the twin raises.
  std::optional<Gradients> operator()(int number);

  /// Whether the draws so far have called only ops that have no kinks or jumps.
  [[nodiscard]] bool is_smooth() const { return is_smooth_; }

 private:
  class Shaker;

  const Twin& twin_;
  const Args& args_;
  const Incoming& incoming_;
  DType dtype_;
  bool is_foreign_;
  DrawCache& cache_;
  bool is_smooth_ = true;
  std::set<const OpInfo*> plain_ops_;  ///< Those in which nothing cancels.
};

}  // namespace crossref::harness
