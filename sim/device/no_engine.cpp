// Until the PTX engine is linked, every module is refused.
#include "sim/ptx/launch.h"

namespace crossref::sim {
std::string Dim3::describe() const { return ""; }
std::string why_illegal(const LaunchShape&) { return ""; }
}  // namespace crossref::sim

namespace crossref::sim::ptx {
struct Module::Contents {};
Module::Module(std::string, std::string, const Allocate&) {
  throw SyntaxError("this build has no PTX engine");
}
Module::~Module() = default;
const Kernel* Module::find_kernel(std::string_view) { return nullptr; }
Allocation* Module::find_variable(std::string_view) const { return nullptr; }
Outcome run(const Launch&) { return {.ending = Ending::unsupported}; }
}  // namespace crossref::sim::ptx
