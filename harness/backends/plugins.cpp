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
  // A plug-in need not link LibTorch, so its symbols must be global. Python loads them with RTLD_LOCAL.
  for (const char* library : {"libc10.so", "libtorch_cpu.so"})
    dlopen(library, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  // Given a bare file name, dlopen would search the system's folders and not the working folder.
  if (dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
  const std::string reason = dlerror();
  const bool mismatch = reason.find("undefined symbol") != std::string::npos;
  throw InputError(
      text("{}: cannot load the library: {}{}", path.string(), reason,
           mismatch ? "\nIt may be built for another LibTorch; `crossref env` names this one." : ""));
}

fs::path support_folder() { return loaded_library("libcrossref-core.so").parent_path() / "crossref"; }

fs::path plugin_folder() { return loaded_library("libcrossref.so").parent_path() / "plugins"; }

fs::path python_folder() {
  // It is lib/crossref/python in an installation, and python in the build folder. A wheel's prefix is the
  // package.
  for (const char* place : {"python", "../../python"}) {
    if (fs::exists(support_folder() / place / "torch_crossref"))
      return fs::canonical(support_folder() / place);
  }
  return fs::weakly_canonical(support_folder() / "../../..");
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

fs::path loaded_library(const std::string& name) {
  for (const std::string& library : loaded_libraries()) {
    if (fs::path(library).filename() == name)
      return fs::weakly_canonical(fs::path(library).parent_path()) / name;
  }
  throw InputError(text("{} is not loaded in this process", name));
}

}  // namespace crossref::harness
