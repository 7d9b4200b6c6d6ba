#include "sim/source/engine_state.h"

crossref::sim::abi::Position crossref_sim_position;

namespace crossref::sim {

Engine engine;

}  // namespace crossref::sim
