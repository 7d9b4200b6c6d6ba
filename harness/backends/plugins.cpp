#include "harness/backends/plugins.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "base/float_mode.h"
#include "base/input_error.h"
#include "base/text.h"

namespace crossref::harness {

namespace fs = std::filesystem;

void load_library(const fs::path& path) {
  const FloatModeGuard float_mode;
  // A plug-in may leave LibTorch's symbols to the process, and Python loads those privately.
  for (const char* library : {"libc10.so", "libtorch_cpu.so"})
    dlopen(library, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  // Without a slash, the loader would search the system's folders and not this one.
  if (dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
  const std::string reason = dlerror();
  const bool mismatch = reason.find("undefined symbol") != std::string::npos;
  throw InputError(
      text("{}: cannot load the library: {}{}", path.string(), reason,
           mismatch ? "\nIt may be built for another LibTorch; `crossref env` names this one." : ""));
}

fs::path shipped_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&shipped_folder), &library);
  return fs::absolute(library.dli_fname).parent_path() / "crossref";
}

fs::path python_folder() {
  // In an installation, in the build tree, and in a wheel, whose package is the prefix.
  for (const char* place : {"python", "../../python"}) {
    if (fs::exists(shipped_folder() / place / "torch_crossref"))
      return fs::canonical(shipped_folder() / place);
  }
  return fs::weakly_canonical(shipped_folder() / "../../..");
}

void load_folder(const fs::path& folder) {
  std::vector<fs::path> libraries;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() == ".so") libraries.push_back(entry.path());
  }
  std::ranges::sort(libraries);
  for (const fs::path& library : libraries) load_library(library);
}

std::set<std::string> loaded_libraries() {
  std::set<std::string> files;
  const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* all) {
    static_cast<std::set<std::string>*>(all)->insert(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &files);
  return files;
}

}  // namespace crossref::harness
