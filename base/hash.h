// Digests of content, by xxHash's XXH3. They are the same in every build and on every machine, so they may be
// stored. They tell contents apart, and are no defence against forgery.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace crossref::inline base {

uint64_t hash_bytes(std::string_view content);

/// The value of hash_bytes() as 16 hexadecimal digits.
std::string hex_digest(std::string_view content);

}  // namespace crossref::inline base
