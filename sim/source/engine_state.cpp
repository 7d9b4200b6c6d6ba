#include "sim/source/engine_state.h"

#include <cstdlib>

crossref::sim::abi::Position crossref_sim_position;

namespace crossref::sim {

Device device;
Engine engine;

void Device::halt() {
  halted = true;
  abandon_thread();
  std::abort();
}

}  // namespace crossref::sim
