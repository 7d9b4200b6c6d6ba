// crossref-sim-translate FILE [HOST_PASS]: translates a preprocessed file in place, for
// cmake/Simulator.cmake.
#include <fstream>
#include <iostream>
#include <sstream>

#include "sim/source/host_pass.h"
#include "sim/source/translate.h"

namespace {

std::string read(const char* file) {
  std::ifstream in(file);
  if (!in) throw std::runtime_error("usage: crossref-sim-translate PREPROCESSED_FILE [HOST_PASS]");
  std::ostringstream source;
  source << in.rdbuf();
  return std::move(source).str();
}

}  // namespace

int main(int argc, char** argv) try {
  std::string source = read(argc == 2 || argc == 3 ? argv[1] : "");
  if (argc == 3) source = crossref::sim::with_host_bodies(source, read(argv[2]));
  const std::string translated = crossref::sim::translate(source);
  if (!(std::ofstream(argv[1]) << translated << std::flush))
    throw std::runtime_error("cannot write the file");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
