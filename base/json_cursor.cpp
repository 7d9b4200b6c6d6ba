#include "base/json_cursor.h"

#include <algorithm>

#include "base/input_error.h"
#include "base/json_blank.h"
#include "base/json_input.h"
#include "base/text.h"

namespace crossref::inline base {

void JsonCursor::fail(const std::string& cause) const {
  throw InputError(
      text("{}: line {}: {}", name_, std::ranges::count(content_.substr(0, at_), '\n') + 1, cause));
}

std::size_t JsonCursor::next() {
  while (const std::size_t length = blank_length(content_.substr(at_))) {
    if (length == std::string_view::npos) fail("this comment is never closed");
    at_ += length;
  }
  return at_;
}

void JsonCursor::expect(char letter) {
  if (at_end()) fail("unexpected end of file: it is cut off");
  if (content_[at_] != letter) fail(text("expected '{}'", letter));
  ++at_;
}

void JsonCursor::require_short(std::size_t start) const {
  if (at_ - start > max_value_bytes)
    fail(text("a value is larger than {} MiB, which is the limit", max_value_bytes >> 20));
}

void JsonCursor::pass_string(std::size_t start) {
  expect('"');
  while (at_ < content_.size() && content_[at_] != '"') {
    at_ = std::min(at_ + (content_[at_] == '\\' ? 2 : 1), content_.size());
    require_short(start);
  }
  expect('"');
}

std::string_view JsonCursor::value() {
  const std::size_t start = next();
  std::size_t depth = 0;
  do {
    if (at_end()) fail("unexpected end of file: it is cut off");
    const char letter = content_[at_];
    if (letter == '"') {
      pass_string(start);
    } else if (letter == '{' || letter == '[') {
      if (++depth > max_nesting)
        fail(text("nested more than {} levels deep, which is the limit", max_nesting));
      ++at_;
    } else if (letter == '}' || letter == ']' || letter == ',' || letter == ':') {
      if (depth == 0) fail("expected a value");
      depth -= letter == '}' || letter == ']' ? 1 : 0;
      ++at_;
    } else {
      const std::string_view reach = content_.substr(0, at_ + max_value_bytes + 1);
      at_ = std::min(reach.find_first_of(",]} \t\r\n\"{[:/#", at_ + 1), reach.size());
    }
    require_short(start);
  } while (depth > 0);
  return content_.substr(start, at_ - start);
}

void JsonCursor::sequence(char open, char close, const std::function<void()>& take) {
  expect(open);
  while (!is_at(close)) {
    take();
    if (!is_at(',')) break;
    ++at_;
  }
  expect(close);
}

void JsonCursor::items(const std::function<void()>& take) { sequence('[', ']', take); }

void JsonCursor::members(const std::function<void(const std::string&)>& take) {
  sequence('{', '}', [&] {
    const std::size_t start = next();
    pass_string(start);
    std::string key = lowercase(content_.substr(start + 1, at_ - start - 2));
    key.erase(key.find_last_not_of(' ') + 1).erase(0, key.find_first_not_of(' '));
    expect(':');
    next();
    take(key);
  });
}

}  // namespace crossref::inline base
