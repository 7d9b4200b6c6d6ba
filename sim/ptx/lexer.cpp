#include "sim/ptx/lexer.h"

#include <algorithm>

#include "sim/ptx/module.h"

namespace crossref::sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) {
  return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$';
}

}  // namespace

Lexer::Lexer(std::string_view text, const std::string& name)
    : text_(text.substr(0, text.find('\0'))), name_(name) {
  if (text_.starts_with("\xef\xbb\xbf")) position_ = 3;
  next();
}

void Lexer::skip_blanks() {
  while (position_ < text_.size()) {
    std::size_t end = position_ + 1;
    if (character() == '/' && character(1) == '/') {
      end = std::min(text_.find('\n', position_), text_.size());
      const std::string_view comment = text_.substr(position_, end - position_);
      if (comment.ends_with(" inline asm")) is_in_inline_asm_ = comment.starts_with("// begin");
    } else if (character() == '/' && character(1) == '*') {
      end = text_.find("*/", position_ + 2);
      token_.line = line_;
      if (end == std::string_view::npos) fail("a comment has no end");
      end += 2;
    } else if (static_cast<unsigned char>(character()) > ' ') {
      return;
    }
    for (; position_ < end; ++position_) line_ += character() == '\n' ? 1 : 0;
  }
}

Token Lexer::next() {
  using enum Token::Kind;
  const Token last = token_;
  skip_blanks();
  const char first = character();
  const auto kind = position_ == text_.size()           ? end
                    : is_digit(first)                   ? number
                    : is_in_word(first) || first == '%' ? name
                    : first == '.'                      ? directive
                    : first == '"'                      ? string
                                                        : mark;
  token_ = {.kind = kind, .line = line_};
  if (kind == end) return last;
  const std::size_t begin = position_++ + (kind == directive || kind == string ? 1 : 0);
  if (kind == string) {
    for (; character() != '"'; position_ += character() == '\\' ? 2 : 1) {
      if (character() == '\0' || character() == '\n') fail("a string has no end");
    }
  } else if (kind != mark) {
    for (bool has_point = false;; ++position_) {
      const char c = character();
      has_point |= kind == number && c == '.';
      const bool is_exponent_sign =
          has_point && (c == '-' || c == '+') && (text_[position_ - 1] | 0x20) == 'e';
      if (kind == directive && c == ':' && character(1) == ':') {
        ++position_;
      } else if (!is_in_word(c) && !is_exponent_sign && (kind != number || c != '.')) {
        break;
      }
    }
  }
  token_.text = text_.substr(begin, position_ - begin);
  if (kind == string) ++position_;
  return last;
}

bool Lexer::take(char mark) { return take(Token::Kind::mark, {&mark, 1}); }

bool Lexer::take(Token::Kind kind, std::string_view text) {
  if (token_.kind != kind || token_.text != text) return false;
  next();
  return true;
}

void Lexer::expect(char mark) {
  if (!take(mark)) fail_expecting(std::string("'") + mark + "'");
}

std::string_view Lexer::expect(Token::Kind kind, const char* what) {
  if (token_.kind != kind) fail_expecting(what);
  return next().text;
}

void Lexer::fail(const std::string& cause) const {
  throw SyntaxError(name_ + ":" + std::to_string(token_.line) + ": " + cause);
}

void Lexer::fail_expecting(const std::string& what) const {
  constexpr std::size_t longest = 40;
  const std::string found =
      (token_.kind == Token::Kind::directive ? "." : "") + std::string(token_.text.substr(0, longest));
  fail("expected " + what + ", but " +
       (token_.kind == Token::Kind::end ? "the text ends" : "found '" + found + "'"));
}

}  // namespace crossref::sim::ptx
