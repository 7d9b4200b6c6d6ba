// Asynchronous copies: cp.async, bulk copies with and without a tensor map, st.async and red.async. The data
// moves when the copy is issued, and the checker holds its accesses open until a wait ends them.
#pragma once

#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {

/// `cp`, in all its forms.
void decode_copy(Decoder& decoder);
/// st.async and red.async, after the word `async`.
void decode_async_store(Decoder& decoder);

}  // namespace crossref::sim::ptx
