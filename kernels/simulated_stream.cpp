// The simulator runs each launch at once, so it has only the default stream.
#include "kernels/launch.h"

namespace fused {

Stream current_stream(int /*device*/) { return {nullptr}; }

}  // namespace fused
