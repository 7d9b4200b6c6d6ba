#include "reports/analysis/advice.h"

#include <algorithm>
#include <map>

#include "base/json_input.h"
#include "base/shell.h"
#include "base/text.h"

namespace crossref::inline reports {
namespace {

/// Empty for a flag that check() takes only in `args`.
std::string_view keyword_of(std::string_view flag) {
  static const std::map<std::string_view, std::string_view> keywords = {
      {"--accepts", "accepts="},
      {"--arch", "arch="},
      {"--backend", "backend="},
      {"--dtype", "dtypes="},
      {"--expect", "expect="},
      {"--failures", "failures="},
      {"--in-process", "isolate=False"},
      {"--inplace-backward", "inplace_backward=True"},
      {"--like", "like="},
      {"--op", "kernel="},
      {"--refuses", "refuses="},
      {"--rounding", "rounding="},
      {"--sample", "samples="},
      {"--seed", "seed="},
      {"--set", "settings="},
      {"--spec", "spec="},
      {"--timeout", "timeout="}};
  const auto found = keywords.find(flag);
  return found == keywords.end() ? "" : found->second;
}

bool goes_in_args(std::string_view flag) {
  return flag == "--memory-limit" || flag == "--verbose" || flag == "--load" || flag == "--import" ||
         flag == "--skip-absent";
}

}  // namespace

std::string option(Reader reader, std::string_view flag, const std::vector<std::string>& values) {
  std::string typed = std::string(flag) + (values.empty() ? "" : " " + shell_quote(join(values, ",")));
  if (reader == Reader::shell) return typed;
  const std::string_view keyword = keyword_of(flag);
  if (keyword.empty()) return "args=" + dump(typed);
  // JSON's escapes are Python's too.
  std::vector<std::string> strings(values.size());
  std::ranges::transform(values, strings.begin(), [](const std::string& value) { return dump(value); });
  return std::string(keyword) + (values.size() > 1 ? text("[{}]", join(strings, ", ")) : join(strings, ""));
}

std::string setting_option(Reader reader, Allowance allowance) {
  return reader == Reader::shell ? text("--set {}=true", name(allowance))
                                 : text(R"(settings={{"{}": True}})", name(allowance));
}

std::string_view imprecision(Allowance allowance) {
  switch (allowance) {
    case Allowance::tf32:
      return "TF32";
    case Allowance::reduced_precision_reductions:
      return "a float16 accumulator";
    case Allowance::float8_fast_accum:
      return "float8's fast accumulation";
    case Allowance::fast_math:
      return "fast math";
    default:
      return name(allowance);
  }
}

std::string respelt(Reader reader, std::string_view message) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t start = 0; reader == Reader::python && start < message.size(); ++start) {
    const bool starts_word = start == 0 || message[start - 1] == ' ' || message[start - 1] == '(';
    if (!starts_word || !message.substr(start).starts_with("--")) continue;
    std::size_t end =
        std::min(message.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", start), message.size());
    const std::string_view flag = message.substr(start, end - start);
    if (keyword_of(flag).empty() && !goes_in_args(flag)) continue;
    std::string spelling = option(reader, flag);
    // An error opens with its place, as "--dtype: " or "--like aten::relu: ".
    if (spelling.ends_with('=') && message.substr(end).starts_with(':')) spelling.pop_back();
    if (spelling.ends_with('=') && start == 0 && message.substr(end).starts_with(' ')) ++end;
    result.append(message.substr(done, start - done)).append(spelling);
    done = end;
  }
  return result.append(message.substr(done));
}

}  // namespace crossref::inline reports
