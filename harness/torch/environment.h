// The environment that results depend on: versions, instruction sets and LibTorch's global settings.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "opinfo/case/case.h"
#include "reports/results/report.h"

namespace crossref::harness {

/// The fields that all backends share. It touches no device.
Env describe_environment(const Settings& settings);

/// The names of the fields that only the GPU backends have.
const std::vector<std::string>& device_fields();

/// The backend for tensors on "cpu", "cuda" or another device.
std::string backend_of_device(const std::string& device);

/// Sets LibTorch to these settings, and to the defaults for the rest. It also silences LibTorch's warnings.
void apply_settings(const Settings& settings);
const Settings& applied_settings();

/// Applies the default settings again, even if a user's code has changed LibTorch's since the last call.
void pin_settings();

/// Stops LibTorch from recording a C++ stack trace in each of its errors, which takes longer than a small
/// case. It cannot be undone, so it is only for workers.
void omit_stack_traces();

/// Returns a function that restores LibTorch's current settings.
std::function<void()> saved_settings();

}  // namespace crossref::harness
