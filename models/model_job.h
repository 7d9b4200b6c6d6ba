// `model` and `bisect`: what the front ends ask of the harness. As for any job, the calling process runs no
// kernel and loads no plug-in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/run/job.h"

namespace crossref::models {

/// "aten::gelu" and "mylib::gelu". The left may also be "@" and a node's name.
using OpPair = std::pair<std::string, std::string>;

struct ModelJob {
  harness::Job job;  ///< Its one backend, libraries, settings, tables and limits.
  std::string path;
  std::string inputs;

  // What makes the candidate differ from the baseline.
  std::optional<DType> dtype;  ///< The baseline has it too.
  std::string memory_format;
  std::vector<OpPair> replacements;
  bool fused = false;
  std::string package;
  bool live = false;  ///< The model is the module that Python holds, and `path` is where to record it.

  std::vector<OpPair> likes;  ///< For the model's custom ops. An empty left is each that has no reference.
  bool bisect = false;
  std::string baseline;  ///< A stored run.
  std::string save_run;
  std::string harvest;
  std::string failures = "failures";  ///< The folder for culprits' values.
};

/// The report has a `model`, unless the backend is absent. Throws InputError.
harness::JobResult run_model_job(const ModelJob& job);

}  // namespace crossref::models
