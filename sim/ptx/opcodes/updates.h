// What atomics and reducing copies make of the value in memory and their operand.
#pragma once

#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {

Reduction take_reduction(Decoder& decoder);

/// Null if there is no such reduction for the type. In global memory, a float32 sum flushes subnormal values.
Update update_for(Reduction reduction, Type type, bool is_global = true);

}  // namespace crossref::sim::ptx
