// Records the calls that a workload makes, with their values, as cases.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "harness/torch/intercept.h"

namespace crossref::harness {

/// Records op calls for as long as the object exists. The values of small integer tensors, such as positions
/// in a cache, count as arguments. Of the calls that differ only in those, it keeps the first ones and then
/// ever fewer, so that their number grows with the logarithm of the workload's length.
class Capture {
 public:
  struct Options {
    std::filesystem::path
        /// Where the values of large tensors are saved. Cases refer to those files without the folder.
        folder;
    std::vector<std::string> ops;  ///< Glob patterns of the ops to record. If empty, all ops are recorded.
    int64_t repeats = 1;           ///< The most calls to keep of one op with the same sizes and arguments.
    std::string label;             ///< The prefix of each sample's name.
    bool everything = false;       ///< Also record ATen's views, and calls without a tensor.
  };

  explicit Capture(Options options);

  /// The recorded cases, each as one line of JSON.
  [[nodiscard]] const std::vector<std::string>& cases() const { return cases_; }
  /// The number of calls that were not recorded, for each reason.
  [[nodiscard]] const std::map<std::string, int64_t>& left_out() const { return left_out_; }

 private:
  /// The calls of one op that have the same sizes, strides and scalar arguments.
  struct Series {
    /// For each digest of the integer tensors' values, how many more calls with those values may be kept.
    std::map<uint64_t, int64_t> room;
    int64_t next_kept = 0;  ///< The position, among the distinct values, of the next to be kept.
  };

  void keep(const c10::OperatorHandle& handle, const torch::jit::Stack& stack);
  /// Throws Declined unless there is room for a call of `bytes` whose integer tensors have this digest.
  void admit(Series& series, uint64_t digest, int64_t bytes) const;

  Options options_;
  std::mutex mutex_;
  std::vector<std::string> cases_;
  std::map<std::string, Series> series_;
  std::map<std::string, int64_t> left_out_;
  Interception interception_;
};

}  // namespace crossref::harness
