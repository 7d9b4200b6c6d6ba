// From a file's bytes to JSON values: encodings, comments, limits, and the places of syntax errors.
#include <algorithm>
#include <array>

#include "base/input_error.h"
#include "base/json_blank.h"
#include "base/json_cursor.h"
#include "base/json_input.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

/// One top-level value, as strict JSON.
struct Piece {
  std::string json;
  std::size_t line = 1;
  std::size_t column = 1;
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
    // A value that is too large is refused before any of it is copied.
    if (content_.size() - at_ > max_value_bytes) JsonCursor(content_, name_, at_).value();
    std::vector<std::size_t> open;  // The keys so far of each bracket that is open.
    open.reserve(max_nesting);
    piece.json.reserve(512);
    std::size_t comma = std::string::npos;
    char last = 0;
    do {
      if (at_ == content_.size()) cut_off(piece);
      const char letter = content_[at_];
      if (may_start_blank(letter) && skip_blank(piece)) continue;
      if (letter == '{' || letter == '[') {
        open.push_back(0);
        if (open.size() > max_nesting)
          fail(text("nested more than {} levels deep, which is the limit", max_nesting));
      } else if (letter == '}' || letter == ']') {
        open.pop_back();
        if (comma != std::string::npos) piece.json[comma] = ' ';
      } else if (letter == ':') {
        if (++open.back() > max_keys)
          fail(text("an object has more than {} keys, which is the limit", max_keys));
      }
      comma = letter == ',' && last != '[' && last != '{' ? piece.json.size() : std::string::npos;
      last = letter;
      if (letter == '"') {
        copy_string(piece);
      } else if (letter == ',' || letter == ':' || !copy_bare_word(piece)) {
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
    const std::size_t length = blank_length(rest);
    if (length == std::string_view::npos) fail("this comment is never closed");
    if (rest.starts_with(byte_order_mark)) {
      at_ += length;
      line_start_ += length;
    } else {
      blank_until(at_ + length, piece);
    }
    return length > 0;
  }

  void copy_string(Piece& piece) {
    const std::size_t start = at_++;
    while (at_ < content_.size() && content_[at_] != '"') {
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

/// The library's own builder keeps the last of two equal keys, which would lose the first without a word. It
/// also copies an object's values each time that the object grows.
class Builder final : public Json::json_sax_t {
 public:
  Builder(const Piece& piece, const std::string& name) : piece_(piece), name_(name) {}

  Json build() {
    open_.emplace_back();
    Json::sax_parse(piece_.json, this);
    return std::move(open_.back().values.back());
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*spelling*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& value) override { return add(value); }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }

  bool key(string_t& key) override {
    std::vector<std::string>& keys = open_.back().keys;
    if (std::ranges::count(keys, key) > 0)
      throw InputError(text("{}: line {}: the key '{}' stands twice in one object", name_, piece_.line, key));
    keys.reserve(usual_size);
    keys.push_back(key);
    return true;
  }

  bool end_object() override {
    auto& [keys, values] = open_.back();
    Json::object_t object;
    object.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i)
      object.emplace_back(std::move(keys[i]), std::move(values[i]));
    open_.pop_back();
    return add(std::move(object));
  }

  bool end_array() override {
    Json::array_t values = std::move(open_.back().values);
    open_.pop_back();
    return add(std::move(values));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view before = std::string_view(piece_.json).substr(0, position - 1);
    const std::size_t last_break = before.rfind('\n');
    std::string cause = json_cause(error);
    // The library's place is within the piece.
    if (cause.starts_with("parse error")) cause.erase(0, cause.find(": ") + 2);
    throw InputError(text(
        "{}: line {}, column {}: {}", name_, piece_.line + std::ranges::count(before, '\n'),
        last_break == std::string_view::npos ? piece_.column + before.size() : before.size() - last_break,
        cause));
  }

 private:
  static constexpr std::size_t usual_size = 8;

  struct Open {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool open() {
    open_.reserve(usual_size);
    open_.emplace_back();
    return true;
  }

  bool add(Json value) {
    Json::array_t& values = open_.back().values;
    if (values.empty()) values.reserve(open_.back().keys.empty() ? 2 : usual_size);
    values.push_back(std::move(value));
    return true;
  }

  const Piece& piece_;
  const std::string& name_;
  std::vector<Open> open_;
};

}  // namespace

std::string json_cause(const Json::exception& error) {
  const std::string_view what = error.what();
  return std::string(what.substr(what.find("] ") + 2, 200));
}

std::optional<std::string> from_utf16(std::string_view bytes, const std::string& name) {
  const bool big_endian = bytes.starts_with("\xfe\xff");
  if (!big_endian && !bytes.starts_with("\xff\xfe")) return std::nullopt;
  if (bytes.size() > max_value_bytes)
    throw InputError(
        text("{}: the file is larger than {} MiB, which is the limit for UTF-16; save it as UTF-8", name,
             max_value_bytes >> 20));
  std::string plain;
  plain.reserve(bytes.size() / 2);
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
  const std::optional<std::string> converted = from_utf16(content, name);
  if (converted) content = *converted;
  Splitter splitter(content, name);
  if (splitter.at_end()) throw InputError(text("{}: the file is empty", name));
  for (bool first = true, last = false; !last; first = false) {
    const Piece piece = splitter.next();
    const Json json = Builder(piece, name).build();
    last = splitter.at_end();
    const std::string origin = first && last ? name : text("{}:{}", name, piece.line);
    use(Field(json, origin));
  }
}

}  // namespace crossref::inline base
