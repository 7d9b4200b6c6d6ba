// Reads JSON text one value at a time, so that a large report never has to be one tree.
//
// nlohmann_json does the parsing. This class finds where each value ends, enforces the limits, and rewrites
// what people and Python add to JSON: byte-order marks, //, /* */ and # comments, trailing commas, and NaN,
// Infinity, True, False and None. NaN and the infinities become the strings "nan", "inf" and "-inf".
#pragma once

#include <cstdint>
#include <forward_list>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace crossref::inline base {

/// The limit on the text of one value, whose tree takes about twenty times as much memory.
inline constexpr std::size_t max_value_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_nesting = 32;
inline constexpr std::size_t max_keys = 256;

enum class RepeatedKeys : uint8_t { refuse, keep_last };

/// Errors are InputErrors that give the file's name, the line and the column.
class JsonReader {
 public:
  /// `content` and `name` must outlive the reader.
  JsonReader(std::string_view content, const std::string& name, RepeatedKeys repeated = RepeatedKeys::refuse)
      : content_(content), name_(name), repeated_(repeated) {}

  /// Skips white space and comments, and returns the offset of what follows.
  std::size_t next() { return at_ < content_.size() && may_start_blank(content_[at_]) ? skip_blanks() : at_; }
  [[nodiscard]] std::size_t offset() const { return at_; }
  /// Continues at this offset, which must lie between two values.
  void seek(std::size_t offset) { at_ = offset; }
  /// The line on which the next token starts.
  std::size_t line() { return line_at(next()); }
  bool at_end() { return next() == content_.size(); }
  bool is_at(char letter) { return !at_end() && content_[at_] == letter; }

  /// Consumes a quoted string, a bare word or number, or one punctuation mark, and returns its text.
  std::string_view token();
  /// Consumes and parses one value.
  Json value();

  /// Consumes a list. `take` is called in front of each item, and must consume it.
  void items(const std::function<void()>& take);
  /// Consumes an object. `take` is called in front of each member's value, and must consume it.
  void members(const std::function<void(const std::string& key)>& take);

  [[noreturn]] void fail(const std::string& cause) { fail_at(at_, cause); }

 private:
  [[noreturn]] void fail_at(std::size_t offset, const std::string& cause);
  [[noreturn]] void fail_cut_off();
  [[noreturn]] void fail_too_large(std::size_t start);
  static bool may_start_blank(char c) { return static_cast<signed char>(c) <= ' ' || c == '#' || c == '/'; }
  std::size_t skip_blanks();
  std::size_t line_at(std::size_t offset);
  void add_key(std::string_view key);
  void expect(char letter);
  void sequence(char open, char close, const std::function<void()>& take);
  void track(std::string_view token, std::string_view previous);

  std::string_view content_;
  const std::string& name_;
  RepeatedKeys repeated_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;  ///< The line of the offset `counted_`.
  std::size_t counted_ = 0;
  std::size_t value_start_ = std::string_view::npos;  ///< The offset of the value that value() is reading.
  std::vector<std::string_view> keys_;        ///< The quoted keys so far of all the objects that are open.
  std::vector<std::size_t> open_;             ///< For each open bracket, where its own keys start in `keys_`.
  std::forward_list<std::string> respelled_;  ///< Holds the keys that had escapes, in one standard spelling.
};

}  // namespace crossref::inline base
