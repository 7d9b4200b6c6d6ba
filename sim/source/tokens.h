// Splits the preprocessor's output into tokens that know where they came from, and writes it back with edits.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::sim {

struct Token {
  std::string_view text;  ///< A word, a literal, "::", "->", or one other character.
  std::string_view file;  ///< As the line marker quotes it.
  int line{};
  bool in_system_header{};
};

class Tokens {
 public:
  /// Keeps a view of the text.
  explicit Tokens(std::string_view preprocessed);

  [[nodiscard]] std::size_t size() const { return tokens_.size(); }
  [[nodiscard]] const Token& at(std::size_t i) const { return tokens_.at(i); }
  /// Empty outside the text, on either side.
  std::string_view operator[](std::size_t i) const { return i < size() ? tokens_[i].text : ""; }

  /// Whether tokens i, i + 1, ... spell the operator with no space between them.
  [[nodiscard]] bool spells(std::size_t i, std::string_view op) const;
  /// The bracket that closes the one at i; size() if there is none.
  [[nodiscard]] std::size_t closing(std::size_t i) const;
  /// The next token after i, or after the brackets that open at i.
  [[nodiscard]] std::size_t skip(std::size_t i) const;
  /// The brace that opens the function whose declaration holds token i; 0 if it has no body.
  [[nodiscard]] std::size_t body_of(std::size_t i) const;
  /// Tokens [begin, end) with their edits, on one line.
  [[nodiscard]] std::string joined(std::size_t begin, std::size_t end) const;
  /// "my.cu:12"
  [[nodiscard]] std::string place(std::size_t i) const;

  // An edit holds no line break, so every token stays on its line.
  void replace(std::size_t i, std::string text);
  void erase(std::size_t begin, std::size_t end);
  void prepend(std::size_t i, const std::string& text);
  void append(std::size_t i, const std::string& text);

  [[nodiscard]] std::string edited() const;

 private:
  [[nodiscard]] bool touches_next(std::size_t i) const;
  std::string& edit(std::size_t i);

  std::string_view source_;
  std::vector<Token> tokens_;
  std::map<std::size_t, std::string> edits_;
};

bool is_identifier(std::string_view token);
bool is_one_of(std::string_view token, std::initializer_list<std::string_view> words);

}  // namespace crossref::sim
