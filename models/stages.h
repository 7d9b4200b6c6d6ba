// Names the stage of torch.compile at which a model goes wrong, and what the fault needs in order to show.
#pragma once

#include <optional>

#include "models/model_runs.h"

namespace crossref::models {

/// Compiles the model, for `bisect` with static and then with dynamic shapes. If it fails, this finds the
/// first stage at which it does, and leaves `settings`, which are those of the model's job, at that stage.
/// Gives the run.
Trace find_stage(ModelRuns& model, Settings& settings, ModelReport& report);

/// For a model that passes as a whole: the first stage at which a culprit fails alone.
void find_stage_of_culprits(ModelRuns& model, Settings& settings, ModelReport& report);

/// Writes the ops that Python's live module runs, eagerly, to the job's path, and sets the job's manifest.
/// Throws InputError.
void record_live(ModelJob& job);

/// For a live module that fails at the first stage. If it fails without torch.compile too, this notes that.
/// With no culprit to explain it, the recording is no reference for the module, and this throws InputError.
void check_without_compiler(ModelRuns& model, ModelReport& report);

/// The first node in whose place the code that Dynamo has traced calls something else.
std::optional<Culprit> first_divergence(const ModelRuns& model);

}  // namespace crossref::models
