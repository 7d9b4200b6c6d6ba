// crossref-sim-translate FILE: translates a preprocessed file in place, for cmake/Simulator.cmake.
#include <fstream>
#include <iostream>
#include <sstream>

#include "sim/source/translate.h"

int main(int argc, char** argv) try {
  std::ifstream in(argc == 2 ? argv[1] : "");
  if (!in) throw std::runtime_error("usage: crossref-sim-translate PREPROCESSED_FILE");
  std::ostringstream source;
  source << in.rdbuf();
  const std::string translated = crossref::sim::translate(source.view());
  if (!(std::ofstream(argv[1]) << translated << std::flush))
    throw std::runtime_error("cannot write the file");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
