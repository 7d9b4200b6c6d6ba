// A library whose static initializer fails, as one that registers an op twice does.
#include <cstdlib>

namespace {

[[gnu::constructor]] void initialize() { std::abort(); }

}  // namespace
