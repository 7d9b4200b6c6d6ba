// The commands for a caller in the same process, which is Python. A request is a JSON object whose keys are
// the members of Options; `Request` in torch_crossref/_request.py describes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace crossref::commands {

/// A spec, a list of cases or a safetensors file that the request names, and that is not on disk.
struct Attachment {
  std::string name;
  std::string_view content;
};

/// Every string is valid UTF-8.
struct Answer {
  int status = 0;      ///< The exit status that the command line would have.
  std::string text;    ///< What the command line would print.
  std::string report;  ///< The JSON report. It is empty if there is an error.
  std::string error;   ///< Why the request could not be carried out.
};

Answer answer(const std::string& request, const std::vector<Attachment>& attachments);

/// The request with these flags of its command applied to it. Throws InputError.
std::string with_flags(const std::string& request, std::vector<std::string> flags);

/// The last value in a user's JSON file as strict JSON, without comments or trailing commas. Throws
/// InputError.
std::string strict_json(const std::string& path);

}  // namespace crossref::commands
