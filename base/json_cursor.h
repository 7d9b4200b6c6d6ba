// Walks JSON text without parsing it, for a file that is too large to parse whole, and for edits that must
// keep a user's comments. It passes over what json_input.h does.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace crossref::inline base {

/// Each method throws InputError, with the file's name and the line.
class JsonCursor {
 public:
  /// Both must outlive the cursor.
  JsonCursor(std::string_view content, const std::string& name, std::size_t start = 0)
      : content_(content), name_(name), at_(start) {}

  /// Passes over blanks and comments, and gives the offset of what follows.
  std::size_t next();
  [[nodiscard]] std::size_t offset() const { return at_; }
  bool at_end() { return next() == content_.size(); }
  bool is_at(char letter) { return !at_end() && content_[at_] == letter; }

  /// Passes over one value, and gives its text.
  std::string_view value();

  /// Calls `take` in front of each item of a list. It must pass over the item.
  void items(const std::function<void()>& take);

  /// Likewise for an object. Keys come in lower case, without blanks at their ends.
  void members(const std::function<void(const std::string& key)>& take);

  [[noreturn]] void fail(const std::string& cause) const;

 private:
  void expect(char letter);
  void pass_string(std::size_t start);
  void require_short(std::size_t start) const;
  void sequence(char open, char close, const std::function<void()>& take);

  std::string_view content_;
  const std::string& name_;
  std::size_t at_;
};

}  // namespace crossref::inline base
