#include "sim/source/tokens.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace crossref::sim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_part(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || (c & 0x80) != 0;
}

std::size_t quoted_length(std::string_view rest) {
  std::size_t n = 1;
  while (n < rest.size() && rest[n] != rest[0] && rest[n] != '\n') n += rest[n] == '\\' ? 2 : 1;
  return std::min(n + 1, rest.size());
}

std::size_t token_length(std::string_view rest) {
  if (rest[0] == '"' || rest[0] == '\'') return quoted_length(rest);
  if (rest.starts_with("::") || rest.starts_with("->")) return 2;
  if (!is_word_part(rest[0])) return 1;
  const bool number = is_digit(rest[0]);
  std::size_t n = 1;
  while (n < rest.size() && (is_word_part(rest[n]) || (number && (rest[n] == '.' || rest[n] == '\'')))) ++n;
  const std::string_view word = rest.substr(0, n);
  const bool raw = word == "R" || word == "u8R" || word == "LR" || word == "uR" || word == "UR";
  if (!raw || !rest.substr(n).starts_with('"')) return n;
  const std::string end = ")" + std::string(rest.substr(n + 1, rest.find('(', n) - n - 1)) + "\"";
  const std::size_t found = rest.find(end, n);
  return found == std::string_view::npos ? rest.size() : found + end.size();
}

/// Reads a line marker, `# 12 "my.cu" 2 3`. Other directives leave the origin alone.
void read_directive(std::string_view directive, Token& origin) {
  const std::size_t open = directive.find('"'), close = directive.rfind('"');
  if (directive.size() < 3 || !is_digit(directive[2]) || open == close) return;
  std::from_chars(directive.data() + 2, directive.data() + open, origin.line);
  --origin.line;
  origin.file = directive.substr(open + 1, close - open - 1);
  origin.in_system_header = directive.find('3', close) != std::string_view::npos;
}

bool opens(std::string_view token) { return token == "(" || token == "[" || token == "{"; }
bool closes(std::string_view token) { return token == ")" || token == "]" || token == "}"; }

}  // namespace

Tokens::Tokens(std::string_view preprocessed) : source_(preprocessed) {
  Token origin{.line = 1};
  for (std::size_t at = 0; at < source_.size();) {
    const std::string_view rest = source_.substr(at);
    std::size_t length = 1;
    if (rest[0] == '#') {
      length = std::min(rest.find('\n'), rest.size());
      read_directive(rest.substr(0, length), origin);
    } else if (std::isspace(static_cast<unsigned char>(rest[0])) == 0) {
      length = token_length(rest);
      origin.text = rest.substr(0, length);
      tokens_.push_back(origin);
    }
    origin.line += static_cast<int>(std::ranges::count(rest.substr(0, length), '\n'));
    at += length;
  }
}

bool Tokens::touches_next(std::size_t i) const {
  return i + 1 < size() && tokens_[i].text.end() == tokens_[i + 1].text.begin();
}

bool Tokens::spells(std::size_t i, std::string_view op) const {
  for (std::size_t k = 0; k < op.size(); ++k) {
    if ((*this)[i + k] != op.substr(k, 1) || (k > 0 && !touches_next(i + k - 1))) return false;
  }
  return true;
}

std::size_t Tokens::closing(std::size_t i) const {
  for (int depth = 0; i < size(); ++i) {
    depth += static_cast<int>(opens(tokens_[i].text)) - static_cast<int>(closes(tokens_[i].text));
    if (depth == 0) return i;
  }
  return size();
}

std::size_t Tokens::skip(std::size_t i) const { return (opens((*this)[i]) ? closing(i) : i) + 1; }

std::size_t Tokens::body_of(std::size_t i) const {
  const Tokens& t = *this;
  bool has_parameters = false, in_initializers = false;
  for (; i < size() && !is_one_of(t[i], {";", ")", "}"}); i = skip(i)) {
    has_parameters |= t[i] == "(";
    in_initializers |= t[i] == ":" && t[i - 1] == ")";
    const bool initializes = t[i - 1] == "=" || (in_initializers && !is_one_of(t[i - 1], {")", "}"}));
    if (t[i] == "{" && has_parameters && !initializes) return closing(i) < size() ? i : 0;
  }
  return 0;
}

std::string Tokens::joined(std::size_t begin, std::size_t end) const {
  std::string line;
  for (std::size_t i = begin; i < std::min(end, size()); ++i) {
    const auto found = edits_.find(i);
    line += found == edits_.end() ? tokens_[i].text : found->second;
    if (!touches_next(i) && i + 1 < end) line += ' ';
  }
  return line;
}

std::string Tokens::place(std::size_t i) const {
  return std::string(at(i).file) + ":" + std::to_string(at(i).line);
}

std::string& Tokens::edit(std::size_t i) { return edits_.try_emplace(i, at(i).text).first->second; }

void Tokens::replace(std::size_t i, std::string text) { edit(i) = std::move(text); }
void Tokens::prepend(std::size_t i, const std::string& text) { edit(i).insert(0, text); }
void Tokens::append(std::size_t i, const std::string& text) { edit(i) += text; }

void Tokens::erase(std::size_t begin, std::size_t end) {
  for (std::size_t i = begin; i < std::min(end, size()); ++i)
    replace(i, std::string(tokens_[i].text.size(), ' '));
}

std::string Tokens::edited() const {
  std::string out;
  const char* copied = source_.data();
  for (const auto& [i, text] : edits_) {
    out.append(copied, tokens_[i].text.begin()).append(text);
    copied = tokens_[i].text.end();
  }
  return out.append(copied, source_.end());
}

bool is_one_of(std::string_view token, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, token) != words.end();
}

bool is_identifier(std::string_view token) {
  return !token.empty() && !is_digit(token[0]) && std::ranges::all_of(token, is_word_part);
}

}  // namespace crossref::sim
