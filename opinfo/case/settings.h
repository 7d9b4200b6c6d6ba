// The settings that change results. Each is pinned to a default, whatever the environment says, and recorded.
#pragma once

#include <string>
#include <string_view>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// Every setting, at its default.
const Settings& default_settings();

/// The values of `compile_stage`, in the order in which torch.compile goes through them.
const std::vector<std::string>& compile_stages();

/// Stores the value in its plain spelling: "true", "false", a number or a word. Throws InputError, which
/// names `place`.
void set_setting(Settings& settings, std::string_view name, std::string_view value, const std::string& place);

/// The value in `changed`, or else the default.
const std::string& setting(const Settings& changed, const std::string& name);

}  // namespace crossref::inline opinfo
