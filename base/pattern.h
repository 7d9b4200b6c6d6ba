// The patterns with which users select: globs, version conditions and regular expressions.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace crossref::inline base {

/// `*` is any run of characters and `?` any one. Brackets are plain, since sample names hold them.
bool glob_matches(std::string_view glob, std::string_view word);

inline bool is_glob(std::string_view pattern) {
  return pattern.find_first_of("*?") != std::string_view::npos;
}

/// Whether a value meets a condition: a glob in any letter case, or bounds such as ">=2.10,<2.15".
/// Throws InputError, which names `place`, for bounds that are no versions.
bool meets(std::string_view condition, std::string_view value, const std::string& place);

/// An ECMAScript regular expression that may match anywhere in a message.
class Regex {
 public:
  /// Throws InputError, which names `place`.
  Regex(const std::string& pattern, const std::string& place);

  /// Looks at the first 4,000 bytes.
  [[nodiscard]] bool found_in(std::string_view message) const;

  /// The pattern that matches just this text.
  static std::string escape(std::string_view literal);

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

/// A regular expression for a message's first line in which any number matches, so that it covers all sizes.
std::string message_pattern(const std::string& message);

}  // namespace crossref::inline base
