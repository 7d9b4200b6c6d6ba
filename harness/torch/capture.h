// Records the calls that a workload makes, with their values, as cases.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "harness/torch/intercept.h"

namespace crossref::harness {

/// It records while it lives.
class Capture {
 public:
  struct Options {
    std::filesystem::path
        folder;  ///< For the values of large tensors. The cases name them by bare file names.
    std::vector<std::string> ops;  ///< Globs. Empty selects all.
    int64_t repeats = 1;      ///< The most calls that it keeps of one op with the same sizes and arguments.
    std::string label;        ///< Each sample's name starts with it.
    bool everything = false;  ///< Also ATen's views, and calls without a tensor.
  };

  explicit Capture(Options options);

  /// One line of JSON for each.
  [[nodiscard]] const std::vector<std::string>& cases() const { return cases_; }
  /// How many calls it has not kept, by the reason.
  [[nodiscard]] const std::map<std::string, int64_t>& left_out() const { return left_out_; }

 private:
  void keep(const c10::OperatorHandle& handle, const torch::jit::Stack& stack);

  Options options_;
  std::mutex mutex_;
  std::vector<std::string> cases_;
  std::map<std::string, int64_t> counts_;
  std::map<std::string, int64_t> left_out_;
  Interception interception_;
};

}  // namespace crossref::harness
