#include "base/hash.h"

// The whole library is compiled into this file, so that crossref does not need libxxhash at run time.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

namespace crossref::inline base {

uint64_t hash_bytes(std::string_view content) { return XXH3_64bits(content.data(), content.size()); }

std::string hex_digest(std::string_view content) { return text("{:016x}", hash_bytes(content)); }

}  // namespace crossref::inline base
