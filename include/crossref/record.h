// crossref::Recorder, which records a C++ model's forward and backward passes for `crossref bisect`.
#pragma once

#include "models/torch/record.h"
