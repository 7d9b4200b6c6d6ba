#include "reports/render/markup.h"

#include <algorithm>
#include <cstdint>

#include "base/text.h"

namespace crossref::inline reports {
namespace {

/// The length of the character at the front, or 0 if it is not UTF-8 or XML 1.0 forbids it.
std::size_t character_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  if (lead < 0x80) return lead >= 0x20 ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || rest.size() < length) return 0;
  uint32_t code = lead & (0xffU >> (length + 1));
  for (const char next : rest.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0x80;
  const bool forbidden =
      (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < least || forbidden ? 0 : length;
}

/// Converts the text to valid UTF-8. `spell` gives the escape for an ASCII character, or nothing if it needs
/// none.
template <class Spell>
std::string respelled(std::string_view plain, Spell spell) {
  std::string result;
  while (!plain.empty()) {
    const std::size_t length = character_length(plain);
    const std::string own = spell(plain[0]);
    result += !own.empty() ? own : length > 0 ? plain.substr(0, length) : "\xef\xbf\xbd";
    plain.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

/// A run of backticks that is longer than any in the text.
std::string fence_for(std::string_view words, std::size_t least) {
  std::size_t run = 0;
  for (const char letter : words) {
    run = letter == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  std::string fence(least, '`');
  return fence;
}

}  // namespace

std::string xml_text(std::string_view plain) {
  return respelled(plain, [](char letter) {
    const bool is_special = std::string_view("<>&\"'\n\r\t").find(letter) != std::string_view::npos;
    return is_special ? text("&#{};", static_cast<int>(letter)) : "";
  });
}

std::string html_command(std::string_view what, const std::string& words) {
  if (words.empty()) return "";
  return text(
      R"(<div class="command"><span>{}</span><code>{}</code><button type="button" hidden>Copy</button></div>)",
      what, xml_text(words));
}

std::string markdown_code(std::string_view plain, bool in_table) {
  const std::string words = respelled(plain, [&](char letter) -> std::string {
    if (letter == '\n' || letter == '\r' || letter == '\t') return " ";
    // Renderers differ on whether an escaped bar after a backslash ends the cell.
    return letter == '|' && in_table ? "\xc2\xa6" : "";
  });
  if (words.empty()) return "";
  const std::string fence = fence_for(words, 1);
  return text("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", words);
}

std::string markdown_block(std::string_view plain) {
  const std::string words = respelled(plain, [](char letter) -> std::string {
    return letter == '\n' ? "\n" : letter == '\r' || letter == '\t' ? " " : "";
  });
  return text("{0}text\n{1}{2}{0}\n", fence_for(words, 3), words, words.ends_with('\n') ? "" : "\n");
}

}  // namespace crossref::inline reports
