// From a file's bytes to JSON values: encodings, comments, limits, and the places of syntax errors.
#include <algorithm>
#include <array>
#include <set>

#include "opinfo/input_error.h"
#include "opinfo/json_input.h"
#include "reference/text.h"

namespace crossref {
namespace {

/// One top-level value, as strict JSON.
struct Piece {
  std::string json;
  std::size_t line = 1;
  std::size_t column = 1;
  std::size_t keys = 0;
};

/// Cuts text into top-level values. Comments and trailing commas become spaces, so places stay as they were.
class Splitter {
 public:
  Splitter(std::string_view content, const std::string& name) : content_(content), name_(name) {}

  bool at_end() {
    Piece ignored;
    while (at_ < content_.size() && skip_blank(ignored)) ignored.json.clear();
    return at_ == content_.size();
  }

  Piece next() {
    Piece piece{.line = line_, .column = at_ - line_start_ + 1};
    if (content_[at_] != '{' && content_[at_] != '[') fail("expected a JSON object, which starts with '{'");
    std::vector<std::size_t> open;  // The keys so far of each bracket that is open.
    std::size_t comma = std::string::npos;
    char last = 0;
    do {
      if (at_ == content_.size()) cut_off(piece);
      if (piece.json.size() > max_value_bytes) too_long(piece);
      if (skip_blank(piece)) continue;
      const char letter = content_[at_];
      if (letter == '{' || letter == '[') {
        open.push_back(0);
        if (open.size() > max_nesting)
          fail(text("nested more than {} levels deep, which is the limit", max_nesting));
      } else if (letter == '}' || letter == ']') {
        open.pop_back();
        if (comma != std::string::npos) piece.json[comma] = ' ';
      } else if (letter == ':') {
        ++piece.keys;
        if (++open.back() > max_keys)
          fail(text("an object has more than {} keys, which is the limit", max_keys));
      }
      comma = letter == ',' && last != '[' && last != '{' ? piece.json.size() : std::string::npos;
      last = letter;
      if (letter == '"') {
        copy_string(piece);
      } else if (!copy_bare_word(piece)) {
        piece.json += content_[at_++];
      }
    } while (!open.empty());
    return piece;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(text("{}: line {}, column {}: {}", name_, line_, at_ - line_start_ + 1, cause));
  }

  [[noreturn]] void cut_off(const Piece& piece) const {
    fail(text(
        "unexpected end of file: the value that starts on line {} is cut off, or lacks a closing bracket",
        piece.line));
  }

  [[noreturn]] void too_long(const Piece& piece) const {
    fail(text("the value that starts on line {} is larger than {} MiB, which is the limit", piece.line,
              max_value_bytes >> 20));
  }

  void blank_until(std::size_t end, Piece& piece) {
    for (; at_ < end; ++at_) {
      const bool ends_line =
          content_[at_] == '\n' || (content_[at_] == '\r' && !content_.substr(at_).starts_with("\r\n"));
      if (piece.json.size() <= max_value_bytes) piece.json += ends_line ? '\n' : ' ';
      if (ends_line) {
        ++line_;
        line_start_ = at_ + 1;
      }
    }
  }

  bool skip_blank(Piece& piece) {
    const std::string_view rest = content_.substr(at_);
    if (rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\r' || rest[0] == '\n') {
      blank_until(at_ + 1, piece);
    } else if (rest.starts_with("\xef\xbb\xbf")) {
      at_ += 3;
      line_start_ += 3;
    } else if (rest[0] == '#' || rest.starts_with("//")) {
      blank_until(std::min(content_.find_first_of("\r\n", at_), content_.size()), piece);
    } else if (rest.starts_with("/*")) {
      const std::size_t end = content_.find("*/", at_ + 2);
      if (end == std::string_view::npos) fail("this comment is never closed");
      blank_until(end + 2, piece);
    } else {
      return false;
    }
    return true;
  }

  void copy_string(Piece& piece) {
    const std::size_t start = at_++;
    while (at_ < content_.size() && content_[at_] != '"') {
      if (at_ - start > max_value_bytes) too_long(piece);
      if (content_[at_] == '\n') fail("a string is not closed at the end of its line");
      at_ = std::min(at_ + (content_[at_] == '\\' ? 2 : 1), content_.size());
    }
    if (at_ == content_.size()) cut_off(piece);
    piece.json += content_.substr(start, ++at_ - start);
  }

  bool copy_bare_word(Piece& piece) {
    static constexpr std::array<std::pair<std::string_view, std::string_view>, 6> words = {
        {{"NaN", "\"nan\""},
         {"Infinity", "\"inf\""},
         {"-Infinity", "\"-inf\""},
         {"True", "true"},
         {"False", "false"},
         {"None", "null"}}};
    for (const auto& [bare, strict] : words) {
      if (content_[at_] != bare[0] || !content_.substr(at_).starts_with(bare)) continue;
      piece.json += strict;
      at_ += bare.size();
      return true;
    }
    return false;
  }

  std::string_view content_;
  const std::string& name_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
  std::size_t line_start_ = 0;
};

std::size_t count_keys(const Json& json) {
  if (!json.is_structured()) return 0;
  std::size_t keys = json.is_object() ? json.size() : 0;
  for (const Json& item : json) keys += count_keys(item);
  return keys;
}

/// The parser keeps the last of two equal keys, which would lose the first without a word.
std::string repeated_key(const std::string& json) {
  std::vector<std::set<std::string>> open;
  std::string repeated;
  std::ignore = Json::parse(json, [&](int, Json::parse_event_t event, Json& value) {
    if (event == Json::parse_event_t::object_start) open.emplace_back();
    if (event == Json::parse_event_t::object_end) open.pop_back();
    if (event == Json::parse_event_t::key && !open.back().insert(value.get<std::string>()).second) {
      repeated = value.get<std::string>();
    }
    return true;
  });
  return repeated;
}

Json parse(const Piece& piece, const std::string& name) {
  try {
    Json json = Json::parse(piece.json);
    if (count_keys(json) != piece.keys) {
      throw InputError(text("{}: line {}: the key '{}' stands twice in one object", name, piece.line,
                            repeated_key(piece.json)));
    }
    return json;
  } catch (const Json::parse_error& error) {
    const std::string_view before = std::string_view(piece.json).substr(0, error.byte - 1);
    const std::size_t last_break = before.rfind('\n');
    const std::string_view what = error.what();
    throw InputError(
        text("{}: line {}, column {}: {}", name, piece.line + std::ranges::count(before, '\n'),
             last_break == std::string_view::npos ? piece.column + before.size() : before.size() - last_break,
             what.substr(what.find(": ") + 2, 200)));
  } catch (const Json::exception& error) {
    throw InputError(
        text("{}: in the value that starts on line {}: {}", name, piece.line, json_cause(error)));
  }
}

}  // namespace

std::string json_cause(const Json::exception& error) {
  const std::string_view what = error.what();
  return std::string(what.substr(what.find("] ") + 2, 200));
}

std::optional<std::string> from_utf16(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xfe\xff");
  if (!big_endian && !bytes.starts_with("\xff\xfe")) return std::nullopt;
  std::string plain;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const unsigned unit = static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) * 256U +
                          static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
    // Other than ASCII can only stand in strings and comments, so an escape serves.
    plain += unit < 128 ? std::string(1, static_cast<char>(unit)) : text("\\u{:04x}", unit);
  }
  return plain;
}

void for_each_document(std::string_view content, const std::string& name,
                       const std::function<void(const Field&)>& use) {
  const std::optional<std::string> converted = from_utf16(content);
  if (converted) content = *converted;
  Splitter splitter(content, name);
  if (splitter.at_end()) throw InputError(text("{}: the file is empty", name));
  for (bool first = true, last = false; !last; first = false) {
    const Piece piece = splitter.next();
    const Json json = parse(piece, name);
    last = splitter.at_end();
    const std::string origin = first && last ? name : text("{}:{}", name, piece.line);
    use(Field(json, origin));
  }
}

}  // namespace crossref
