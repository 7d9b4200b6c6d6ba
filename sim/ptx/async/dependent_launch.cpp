// griddepcontrol. The kernel before this one has always ended, so no thread has to wait.
#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

void decode_grid_dependency(Decoder& d) {
  d.require_architecture(90);
  require(d.take_one_of({"wait", "launch_dependents"}) >= 0);
}

}  // namespace

const Opcodes& dependent_launch_opcodes() {
  static const Opcodes opcodes = {{"griddepcontrol", decode_grid_dependency}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
