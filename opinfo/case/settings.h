// The settings that affect results, such as tf32. Each has a fixed default that ignores the environment, and
// each is recorded in reports.
#pragma once

#include <string>
#include <string_view>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// Every setting, at its default.
const Settings& default_settings();

/// The values of `compile_stage`, in the order in which torch.compile goes through them.
const std::vector<std::string>& compile_stages();

/// Stores the value in its canonical spelling: "true", "false", a number or a name. Throws an InputError that
/// mentions `place`.
void set_setting(Settings& settings, std::string_view name, std::string_view value, const std::string& place);

/// The value in `changed`, or else the default.
const std::string& setting(const Settings& changed, const std::string& name);

}  // namespace crossref::inline opinfo
