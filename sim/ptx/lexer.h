// Splits PTX text into tokens, one at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace crossref::sim::ptx {

struct Token {
  enum class Kind : std::uint8_t { end, name, directive, number, string, mark };

  Kind kind{};
  std::string_view text;  ///< A directive is without its dot, and a string without its quotes. A mark may be
                          ///< an operator such as `<<`.
  int line{};
};

class Lexer {
 public:
  Lexer(std::string_view text, const std::string& name);

  [[nodiscard]] const Token& peek() const { return token_; }
  Token next();
  /// Whether the token lies between the comments that a compiler puts around inline assembly.
  [[nodiscard]] bool is_in_inline_asm() const { return is_in_inline_asm_; }

  [[nodiscard]] bool at(char mark) const {
    return token_.kind == Token::Kind::mark && token_.text.size() == 1 && token_.text[0] == mark;
  }
  /// Passes over the token if it is this one.
  bool take(char mark);
  bool take(Token::Kind kind, std::string_view text);

  void expect(char mark);
  /// `what` describes the token for the error.
  std::string_view expect(Token::Kind kind, const char* what);

  /// These throw SyntaxError: at the last token that was passed, at the current one, and at a line.
  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_expecting(const std::string& what) const;
  [[noreturn]] void fail_at(int line, const std::string& cause) const;

 private:
  void skip_blanks();
  [[nodiscard]] Token::Kind kind_here() const;
  void pass_number();
  [[nodiscard]] char character(std::size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
  }

  std::string_view text_;
  const std::string& name_;
  std::size_t position_{};
  int line_ = 1, passed_line_ = 1;
  Token token_;
  bool is_in_inline_asm_{};
};

}  // namespace crossref::sim::ptx
