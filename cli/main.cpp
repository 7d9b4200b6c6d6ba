// The program. It links neither LibTorch nor the rest of crossref: it chooses the adapter for the LibTorch in
// use, and then loads both.
//
// `crossref --print-adapter` only prints the adapter's folder, or with status 2 the reason why there is none.
// That is how the Python package and find_package(crossref) choose theirs. `crossref --fetch-nvcc` prints
// the path of the nvcc in crossref's cache, which it fetches if it must.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/input_error.h"
#include "cli/simulate.h"
#include "harness/backends/adapters.h"
#include "harness/backends/fetched_nvcc.h"

namespace crossref::cli {
namespace {

void* load_globally(const std::filesystem::path& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (handle == nullptr) throw InputError(dlerror());
  return handle;
}

int launch(int argc, char** argv, bool print_adapter) {
  const std::filesystem::path prefix =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  if (argc > 1 && std::string_view(argv[1]) == "simulate") return simulate({argv + 2, argv + argc}, prefix);
  if (argc > 1 && std::string_view(argv[1]) == "--fetch-nvcc")
    return std::puts(harness::fetch_nvcc({argv + 2, argv + argc}).c_str()) < 0 ? 2 : 0;
  const harness::ChosenTorch torch = harness::chosen_torch(prefix);
  if (torch.lib.empty()) {
    throw InputError(
        "this program does not know where LibTorch is. Run `python -m torch_crossref`, or set "
        "CROSSREF_TORCH_LIB to the folder of libtorch_cpu.so");
  }
  const std::filesystem::path adapter = harness::find_adapter(prefix, torch);
  if (print_adapter) return std::puts(adapter.c_str()) < 0 ? 2 : 0;
  for (const char* library : {"libc10.so", "libtorch_cpu.so", "libtorch.so"})
    load_globally(torch.lib / library);
  void* run = dlsym(load_globally(adapter / "libcrossref.so"), "crossref_main");
  // Destroying LibTorch's dispatcher would cost a short replay a fifth of its time.
  std::_Exit(reinterpret_cast<int (*)(int, char**)>(run)(argc, argv));
}

}  // namespace
}  // namespace crossref::cli

int main(int argc, char** argv) {
  const bool print_adapter = argc == 2 && std::string_view(argv[1]) == "--print-adapter";
  try {
    return crossref::cli::launch(argc, argv, print_adapter);
  } catch (const std::exception& error) {
    if (print_adapter) {
      std::puts(error.what());
    } else {
      std::fprintf(stderr, "crossref: %s\n", error.what());
    }
    return 2;
  }
}
