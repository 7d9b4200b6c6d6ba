#include "tests/sim/specimen.h"

std::vector<crossref::sim::test::Specimen>& crossref::sim::test::specimens() {
  static std::vector<Specimen> all;
  return all;
}
