// Runs a model's job. As for any job, the calling process runs no kernel and loads no plug-in.
#pragma once

#include "models/model_job.h"

namespace crossref::models {

/// The report has a `model`, unless the backend is absent. Throws InputError.
harness::JobResult run_model_job(const ModelJob& job);

}  // namespace crossref::models
