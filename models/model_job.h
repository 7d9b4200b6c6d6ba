// What the commands `model` and `bisect` ask of the harness. run_model_job.h runs it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/run/run_job.h"

namespace crossref::models {

/// An op of the model and another op, such as "aten::gelu" and "mylib::gelu". The first may also be "@" and
/// the name of a node.
using OpPair = std::pair<std::string, std::string>;

struct ModelJob {
  harness::Job job;  ///< Its one backend, libraries, settings, tables and limits.
  std::string path;
  std::string inputs;

  // What makes the candidate differ from the baseline.
  std::optional<DType> dtype;  ///< The baseline is cast to it too.
  std::string memory_format;
  std::vector<OpPair> replacements;
  bool fused = false;
  std::string package;
  bool live = false;  ///< The model is the module that Python holds, and `path` is where to record it.
  std::string live_manifest;  ///< LiveStep::manifest, once the module is recorded.

  std::vector<OpPair> likes;  ///< For custom ops. An empty first op means all without a reference.
  bool bisect = false;
  std::vector<std::string> layers;  ///< Globs of the modules that are searched. Empty means all.
  std::string baseline;             ///< A stored run.
  std::string save_run;
  std::string harvest;
  std::string failures = "failures";                          ///< The folder for culprits' values, if any.
  std::function<void(const harness::Progress&)> on_progress;  ///< It may be empty.
};

}  // namespace crossref::models
