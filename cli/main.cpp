// The program. It loads libcrossref only after it has seen that LibTorch is the right one, since with another
// the loader would stop at some symbol, or a static initializer would crash.
#include <cstdio>
#include <cstdlib>

#include "harness/backends/torch_version.h"

namespace {

using namespace crossref::harness;

[[noreturn]] void fail(const std::string& message) {
  std::fprintf(stderr, "crossref: %s\n", message.c_str());
  std::_Exit(2);
}

void* load(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_GLOBAL);
  if (handle == nullptr)
    fail(std::string(dlerror()) + ". This build needs LibTorch " + build::torch_version +
         ", and was made with the one in " + build::torch_lib);
  return handle;
}

}  // namespace

int main(int count, char** words) {
  if (const std::string mismatch = torch_mismatch(load(torch_library)); !mismatch.empty()) fail(mismatch);
  const auto run = reinterpret_cast<int (*)(int, char**)>(dlsym(load("libcrossref.so"), "crossref_main"));
  // Taking LibTorch's dispatcher apart would cost a short replay a fifth of its time.
  std::_Exit(run(count, words));
}
