// What results depend on: versions, instruction sets and settings.
#pragma once

#include <string>
#include <vector>

#include "opinfo/case.h"
#include "reports/report.h"

namespace crossref {

/// The fields that all backends share. It touches no device.
Env describe_environment(const Settings& settings);

/// The names of the fields that only the GPU backends have.
const std::vector<std::string>& device_fields();

/// Where this build's LibTorch is, for building plug-ins against it.
struct Installation {
  std::vector<std::string> torch_include;
  std::string torch_lib;
  std::string python;  ///< The Python whose torch it is. Empty if there is none.
};

Installation describe_installation();

/// Sets LibTorch to these settings, and to the defaults for the rest. It also silences LibTorch's warnings.
void apply_settings(const Settings& settings);

}  // namespace crossref
