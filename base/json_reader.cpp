#include "base/json_reader.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

constexpr std::array<std::pair<std::string_view, std::string_view>, 6> python_words = {
    {{"NaN", R"("nan")"},
     {"Infinity", R"("inf")"},
     {"-Infinity", R"("-inf")"},
     {"True", "true"},
     {"False", "false"},
     {"None", "null"}}};

constexpr bool is_white(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
constexpr bool is_opening(char c) { return c == '{' || c == '['; }
constexpr bool is_closing(char c) { return c == '}' || c == ']'; }
constexpr bool is_punctuation(char c) { return is_opening(c) || is_closing(c) || c == ',' || c == ':'; }
constexpr bool ends_word(char c) {
  return is_punctuation(c) || is_white(c) || c == '"' || c == '/' || c == '#' || c == byte_order_mark[0];
}

/// One value as strict JSON. The text is copied only if a part of it has to be replaced.
class StrictText {
 public:
  StrictText(std::string_view content, std::size_t start)
      : content_(content), start_(start), copied_(start) {}

  /// Pads with spaces, so that offsets stay as they were unless the replacement is longer.
  void replace(std::size_t from, std::size_t to, std::string_view with = "") {
    text_.append(content_.substr(copied_, from - copied_)).append(with);
    text_.append(std::max(to - from, with.size()) - with.size(), ' ');
    if (with.size() > to - from) added_.insert(added_.end(), with.size() - (to - from), text_.size());
    copied_ = to;
  }

  std::string_view until(std::size_t end) {
    const std::string_view rest = content_.substr(copied_, end - copied_);
    return text_.empty() ? rest : text_.append(rest);
  }

  [[nodiscard]] std::size_t offset_in_file(std::size_t offset) const {
    return start_ + offset - (std::ranges::upper_bound(added_, offset) - added_.begin());
  }

 private:
  std::string_view content_;
  std::size_t start_, copied_;
  std::string text_;
  std::vector<std::size_t> added_;  ///< One offset in `text_` for each byte by which it has grown.
};

}  // namespace

std::size_t JsonReader::line_at(std::size_t offset) {
  if (offset < counted_) line_ = 1, counted_ = 0;
  const std::string_view passed = content_.substr(counted_, offset - counted_);
  for (std::size_t at = 0; (at = passed.find('\n', at)) != std::string_view::npos; ++at) ++line_;
  for (std::size_t at = 0; (at = passed.find('\r', at)) != std::string_view::npos; ++at)
    line_ += content_.substr(counted_ + at).starts_with("\r\n") ? 0 : 1;
  counted_ += passed.size();
  return line_;
}

void JsonReader::fail_at(std::size_t offset, const std::string& cause) {
  std::string_view before = content_.substr(0, offset);
  before.remove_prefix(before.find_last_of("\r\n") + 1);
  if (before.starts_with(byte_order_mark)) before.remove_prefix(byte_order_mark.size());
  throw InputError(text("{}: line {}, column {}: {}", name_, line_at(offset), before.size() + 1, cause));
}

void JsonReader::fail_cut_off() {
  const std::string what = value_start_ == std::string_view::npos
                               ? "the text"
                               : text("the value that starts on line {}", line_at(value_start_));
  fail_at(content_.size(), text("unexpected end of file: {} is cut off, or lacks a closing bracket", what));
}

void JsonReader::fail_too_large(std::size_t start) {
  fail_at(start, text("a value is larger than {} MiB, which is the limit", max_value_bytes >> 20));
}

std::size_t JsonReader::skip_blanks() {
  while (at_ < content_.size()) {
    const char letter = content_[at_];
    if (is_white(letter)) {
      ++at_;
    } else if (letter == '#' || (letter == '/' && content_.substr(at_).starts_with("//"))) {
      while (at_ < content_.size() && content_[at_] != '\n' && content_[at_] != '\r') ++at_;
    } else if (letter == '/' && content_.substr(at_).starts_with("/*")) {
      const std::size_t end = content_.find("*/", at_ + 2);
      if (end == std::string_view::npos) fail("this comment is never closed");
      at_ = end + 2;
    } else if (letter == byte_order_mark[0] && content_.substr(at_).starts_with(byte_order_mark)) {
      at_ += byte_order_mark.size();
    } else {
      break;
    }
  }
  return at_;
}

std::string_view JsonReader::token() {
  if (at_end()) fail_cut_off();
  const std::string_view rest = content_.substr(at_, max_value_bytes + 1);
  std::size_t length = 1;
  if (rest[0] == '"') {
    for (; length < rest.size() && rest[length] != '"'; ++length) {
      if (rest[length] == '\n') fail_at(at_ + length, "a string is not closed at the end of its line");
      if (rest[length] == '\\') ++length;
    }
    ++length;
  } else if (!is_punctuation(rest[0])) {
    while (length < rest.size() && !ends_word(rest[length])) ++length;
  }
  if (length > max_value_bytes) fail_too_large(at_);
  if (length > rest.size()) fail_cut_off();
  at_ += length;
  return rest.substr(0, length);
}

// The library has no limits of its own, and would silently keep the last of two equal keys.
inline void JsonReader::track(std::string_view token, std::string_view previous) {
  if (is_opening(token[0])) {
    open_.push_back(keys_.size());
    if (open_.size() > max_nesting)
      fail_at(at_ - 1, text("nested more than {} levels deep, which is the limit", max_nesting));
  } else if (open_.empty()) {
    if (is_punctuation(token[0])) fail_at(at_ - 1, "expected a value");
  } else if (is_closing(token[0])) {
    keys_.resize(open_.back());
    open_.pop_back();
  } else if (token[0] == ':' && previous[0] == '"') {
    add_key(previous);
  }
}

void JsonReader::add_key(std::string_view key) {
  const std::size_t place = key.data() - content_.data();
  if (keys_.size() - open_.back() == max_keys)
    fail_at(place, text("an object has more than {} keys, which is the limit", max_keys));
  if (repeated_ == RepeatedKeys::refuse) {
    if (key.find('\\') != std::string_view::npos)
      key = respelled_.emplace_front(dump(Json::parse(key, nullptr, /*allow_exceptions=*/false)));
    if (std::ranges::count(std::span(keys_).subspan(open_.back()), key) > 0)
      fail_at(place, text("the key '{}' appears twice in one object", key.substr(1, key.size() - 2)));
  }
  keys_.push_back(key);
}

Json JsonReader::value() {
  const std::size_t start = value_start_ = next();
  StrictText strict(content_, start);
  std::string_view previous;
  do {
    const std::size_t from = at_;
    const std::string_view current = token();
    const std::size_t to = at_;
    track(current, previous);
    if (!open_.empty()) next();
    if (at_ - start > max_value_bytes) fail_too_large(start);
    if (current[0] == '-' || (current[0] >= 'A' && current[0] <= 'Z')) {
      for (const auto& [word, replacement] : python_words) {
        if (current == word) strict.replace(from, to, replacement);
      }
    }
    if (current[0] == ',' && !is_opening(previous[0]) && at_ < content_.size() && is_closing(content_[at_])) {
      strict.replace(from, at_);
    } else if (at_ != to && !std::ranges::all_of(content_.substr(to, at_ - to), is_white)) {
      strict.replace(to, at_);
    }
    previous = current;
  } while (!open_.empty());
  value_start_ = std::string_view::npos;
  respelled_.clear();

  try {
    return Json::parse(strict.until(at_));
  } catch (const Json::parse_error& error) {
    // The library's own line and column count from the start of the value.
    const std::string cause = json_cause(error);
    fail_at(strict.offset_in_file(error.byte - 1), cause.substr(cause.find(": ") + 2));
  } catch (const Json::out_of_range& error) {
    // For a number that overflows, the library gives the number in quotes and no offset.
    const std::string cause = json_cause(error);
    const std::size_t digits = cause.find('\'') + 1;
    fail_at(content_.find(cause.substr(digits, cause.size() - digits - 1), start), cause);
  }
}

void JsonReader::expect(char letter) {
  if (at_end()) fail_cut_off();
  if (!is_at(letter)) fail(text("expected '{}'", letter));
  ++at_;
}

void JsonReader::sequence(char open, char close, const std::function<void()>& take) {
  expect(open);
  while (!is_at(close)) {
    take();
    if (!is_at(',')) break;
    ++at_;
  }
  expect(close);
}

void JsonReader::items(const std::function<void()>& take) { sequence('[', ']', take); }

void JsonReader::members(const std::function<void(const std::string&)>& take) {
  sequence('{', '}', [&] {
    if (!is_at('"')) expect('"');
    const auto key = value().get<std::string>();
    expect(':');
    next();
    take(key);
  });
}

}  // namespace crossref::inline base
