// Escapes text from users and kernels for the formats in which it could be taken for markup.
#pragma once

#include <string>
#include <string_view>

namespace crossref::inline reports {

/// Escapes the content of an element or of a quoted attribute, in XML or HTML. What XML cannot hold becomes
/// U+FFFD.
std::string xml_text(std::string_view plain);

/// A command with a button that copies it, in HTML. Empty if there is no command.
std::string html_command(std::string_view what, const std::string& words);

/// One line as a code span that fits in a table cell. Nothing in a code span becomes a link or a mention.
std::string markdown_code(std::string_view plain, bool in_table = false);

/// A fenced code block that its content cannot close.
std::string markdown_block(std::string_view plain);

}  // namespace crossref::inline reports
