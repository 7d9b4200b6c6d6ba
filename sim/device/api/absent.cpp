// The functions that absent.txt lists.
#include "sim/device/api/exports.h"

namespace crossref::sim::device {

#define CROSSREF_ABSENT(NAME) \
  CROSSREF_EXPORT int NAME() { return refuse_call(#NAME); }
#include "sim/device/absent.inc"

struct ChannelFormat {
  int x, y, z, w, kind;
};

/// It cannot return an error. Whatever takes its result is refused.
CROSSREF_EXPORT ChannelFormat cudaCreateChannelDesc(int x, int y, int z, int w, int kind) {
  return {x, y, z, w, kind};
}

}  // namespace crossref::sim::device
