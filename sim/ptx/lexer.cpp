#include "sim/ptx/lexer.h"

#include <algorithm>

#include "sim/ptx/module.h"
#include "sim/ptx/syntax.h"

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
      if (end == std::string_view::npos) fail_at(line_, "a comment has no end");
      end += 2;
    } else if (static_cast<unsigned char>(character()) > ' ') {
      return;
    }
    for (; position_ < end; ++position_) line_ += character() == '\n' ? 1 : 0;
  }
}

Token::Kind Lexer::kind_here() const {
  using enum Token::Kind;
  const char first = character();
  if (position_ == text_.size()) return end;
  // `.5` is a number, but the end of `tex.2d` is not.
  const bool is_apart = position_ == 0 || !is_in_word(text_[position_ - 1]);
  if (is_digit(first) || (first == '.' && is_digit(character(1)) && is_apart)) return number;
  if (is_in_word(first) || (first == '%' && is_in_word(character(1)))) return name;
  return first == '.' ? directive : first == '"' ? string : mark;
}

void Lexer::pass_number() {
  for (bool is_decimal = true;; ++position_) {
    const char c = character();
    const bool is_exponent_sign =
        is_decimal && (c == '-' || c == '+') && (text_[position_ - 1] | 0x20) == 'e';
    if (!is_in_word(c) && c != '.' && !is_exponent_sign) return;
    is_decimal &= is_digit(c) || c == '.' || (c | 0x20) == 'e';
  }
}

Token Lexer::next() {
  using enum Token::Kind;
  const Token last = token_;
  passed_line_ = std::max(last.line, 1);
  skip_blanks();
  const Token::Kind kind = kind_here();
  token_ = {.kind = kind, .line = line_};
  if (kind == end) return last;
  const std::size_t begin = position_++ + (kind == directive || kind == string ? 1 : 0);
  if (kind == string) {
    for (; character() != '"'; position_ += character() == '\\' && character(1) != '\n' ? 2 : 1) {
      if (character() == '\0' || character() == '\n') fail_at(line_, "a string has no end");
    }
  } else if (kind == number) {
    pass_number();
  } else if (kind == mark) {
    if (precedence_of(text_.substr(begin, 2)) != 0 && position_ < text_.size()) ++position_;
  } else {
    while (is_in_word(character()) || (kind == directive && character() == ':' && character(1) == ':'))
      position_ += character() == ':' ? 2 : 1;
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

void Lexer::fail(const std::string& cause) const { fail_at(passed_line_, cause); }

void Lexer::fail_at(int line, const std::string& cause) const {
  throw SyntaxError(name_ + ":" + std::to_string(line) + ": " + cause);
}

void Lexer::fail_expecting(const std::string& what) const {
  constexpr std::size_t longest = 40;
  const std::string found =
      (token_.kind == Token::Kind::directive ? "." : "") + std::string(token_.text.substr(0, longest));
  fail_at(token_.line, "expected " + what + ", but " +
                           (token_.kind == Token::Kind::end ? "the text ends" : "found '" + found + "'"));
}

}  // namespace crossref::sim::ptx
