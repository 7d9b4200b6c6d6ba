// What `model`, `bisect` and `compare` add to a report.
#pragma once

#include <cmath>
#include <string>
#include <vector>

namespace crossref::inline reports {

/// One output's RMSE against float64. Over several training steps, it is that of the median step.
struct OutputError {
  std::string name;
  double candidate = NAN;  ///< NaN if the candidate gave no output, and infinite if it is not finite.
  double baseline = NAN;
  double limit = NAN;
};

/// In a comparison it is a module, whose path is its `node` and `sample` too, and `op` may be empty.
struct Culprit {
  std::string node;
  std::string op;           ///< The model's own.
  std::string replacement;  ///< The op that ran in its place, if another did.
  std::string module;
  std::string source;
  std::string check;
  std::string message;
  std::vector<std::string> region;  ///< The nodes that fail only together, if it is not one alone.
  std::vector<int> steps;           ///< The steps of training or generation in which it fails.
  bool confirmed = false;           ///< The model passes once the culprits are corrected.
  std::string sample;               ///< That of its result, if it has one.
  std::string replay;               ///< For a region, only the command's words after `crossref model`.
  std::string module_class;
  int call = 0;           ///< The module's first call that fails, counted from 0.
  double error = NAN;     ///< The relative error that it adds.
  std::string case_file;  ///< In a comparison, the file that holds its inputs.
};

/// Errors are RMSEs against float64 over the RMS of the node's result. NaN stands for one that is not known.
struct NodeError {
  std::string node;
  int step = 0;
  std::string op;
  std::string module;
  double candidate = NAN;
  double baseline = NAN;
  double growth = NAN;  ///< The candidate's error here, over the largest in the node's inputs.
  std::string status;   ///< Of its check alone.
};

/// The relative error of the model's output in one step of a run that calls the model several times.
struct StepError {
  int step = 0;
  double candidate = NAN;
  double baseline = NAN;
};

/// A parameter or buffer that differs between two models.
struct WeightDifference {
  std::string name;
  std::string message;
  double error = NAN;  ///< Relative to the old one.
};

/// A part of one model that has no counterpart in the other.
struct Unpaired {
  std::string side;  ///< "old", "new" or "both".
  std::string kind;  ///< "module", "weight" or "output".
  std::string name;
  std::string reason;
};

struct ModelReport {
  std::string path;
  std::string candidate;
  std::string baseline;
  bool bisected = false;
  bool passed = false;
  std::vector<OutputError> outputs;     ///< The worst comes first.
  std::vector<Culprit> broken_promise;  ///< The first node whose result is not as promised, if there is one.
  std::vector<Culprit> culprits;
  bool amplifies = false;  ///< No op is wrong, and the error is rounding that the model makes larger.
  std::vector<NodeError> nodes;
  std::string stage;                   ///< The first stage of torch.compile at which it is wrong.
  std::vector<std::string> only_with;  ///< What the fault needs to show: "backward", "dynamic_shapes".
  std::vector<std::string> notes;
  int runs = 0;
  std::vector<std::string> layers;  ///< The globs of the modules that were searched. Empty means all.

  /// It is a comparison: the candidate is the new model, the baseline the old one, and a node a module's
  /// call.
  bool compared = false;
  bool ranked = false;  ///< The culprits are sorted by their errors, and not in the order in which they run.
  std::vector<StepError> steps;
  std::vector<WeightDifference> weights;  ///< The worst comes first.
  std::vector<Unpaired> unpaired;
};

/// Of a recording, one step stands for all: the first in which a culprit fails.
inline int shown_step(const ModelReport& model) {
  if (!model.culprits.empty() && !model.culprits[0].steps.empty()) return model.culprits[0].steps[0];
  return model.nodes.empty() ? 0 : model.nodes[0].step;
}

/// The name that stands for the op in the results on a whole model.
inline constexpr const char* whole_model = "model";

}  // namespace crossref::inline reports
