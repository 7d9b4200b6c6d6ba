// Users' words as text, in formats where they could be taken for markup.
#pragma once

#include <string>
#include <string_view>

namespace crossref::inline reports {

/// For an element or a quoted attribute, in HTML too. What XML cannot hold becomes U+FFFD.
std::string xml_text(std::string_view plain);

/// One line in a code span, which a table's cell can hold. There, nothing is a link or a mention.
std::string markdown_code(std::string_view plain, bool in_table = false);

/// A fenced block that the words cannot close.
std::string markdown_block(std::string_view plain);

}  // namespace crossref::inline reports
