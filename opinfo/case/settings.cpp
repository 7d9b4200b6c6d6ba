#include "opinfo/case/settings.h"

#include <algorithm>
#include <charconv>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline opinfo {

const Settings& default_settings() {
  static const Settings defaults = {{"threads", "1"},
                                    {"tf32", "false"},
                                    {"reduced_precision_reductions", "false"},
                                    {"float8_fast_accum", "false"},
                                    {"fast_math", "false"},
                                    {"cudnn_benchmark", "false"},
                                    {"use_onednn", "true"},
                                    {"gradients", "true"},
                                    {"inplace_backward", "false"},
                                    {"rounding", "eager"},
                                    {"compile_stage", "inductor"},
                                    {"dynamic_shapes", "false"}};
  return defaults;
}

const std::vector<std::string>& compile_stages() {
  static const std::vector<std::string> stages = {"dynamo", "aot_eager", "decompositions", "inductor"};
  return stages;
}

void set_setting(Settings& settings, std::string_view name, std::string_view value,
                 const std::string& place) {
  std::string key = lowercase(name);
  std::ranges::replace(key, '-', '_');
  if (!default_settings().contains(key)) {
    std::vector<std::string> known;
    for (const auto& entry : default_settings()) known.push_back(entry.first);
    throw InputError(text("{}: {}", place, unknown_name("setting", name, known)));
  }
  const std::string word = lowercase(value);
  if (key == "threads") {
    constexpr int most = 1024;
    int count = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, count).ptr != end || count < 1 || count > most) {
      throw InputError(text("{}: threads must be from 1 to {}, got '{}'", place, most, value));
    }
    settings[key] = std::to_string(count);
  } else if (key == "compile_stage" || key == "rounding") {
    const bool is_stage = key == "compile_stage";
    const std::vector<std::string> known =
        is_stage ? compile_stages() : std::vector<std::string>{"eager", "once"};
    if (std::ranges::count(known, word) == 0)
      throw InputError(text("{}: {}", place, unknown_name(is_stage ? "stage" : "rounding", value, known)));
    settings[key] = word;
  } else if (word == "true" || word == "1" || word == "on" || word == "yes") {
    settings[key] = "true";
  } else if (word == "false" || word == "0" || word == "off" || word == "no") {
    settings[key] = "false";
  } else {
    throw InputError(text("{}: {} must be true or false, got '{}'", place, key, value));
  }
}

const std::string& setting(const Settings& changed, const std::string& name) {
  const auto found = changed.find(name);
  return found != changed.end() ? found->second : default_settings().at(name);
}

}  // namespace crossref::inline opinfo
