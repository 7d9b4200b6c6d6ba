// Each reader of users' files, with what the program does next with what it has read.
#pragma once

#include <string_view>

namespace crossref::fuzz {

/// `reader` is case, table, spec, report, pt2 or ptx. False if it refuses the bytes with an InputError. Any
/// other exception is a fault.
///
/// For pt2, bytes that are no zip archive are a JSON object of the archive's records. A number stands for a
/// record of that many bytes.
bool feed(std::string_view reader, std::string_view bytes);

/// Reads a module, and runs each kernel briefly. False for a SyntaxError, or for a kernel that is refused.
bool feed_ptx(std::string_view bytes);

}  // namespace crossref::fuzz
