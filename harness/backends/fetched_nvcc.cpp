#include "harness/backends/fetched_nvcc.h"

#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "base/files.h"
#include "base/hash.h"
#include "base/input_error.h"
#include "base/shell.h"
#include "base/text.h"
#include "harness/backends/build_tools.h"
#include "sim/device/supervisor.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

constexpr const char* nvcc_packages = "cuda-toolkit[nvcc,cccl]==13.0.*";

std::string setting(const char* name) { return std::getenv(name) != nullptr ? std::getenv(name) : ""; }

std::string fetching_policy() {
  std::string policy = setting("CROSSREF_FETCH_NVCC");
  if (policy.empty() || policy == "missing" || policy == "never" || policy == "always") return policy;
  throw InputError(text("CROSSREF_FETCH_NVCC: expected missing, never or always, but got '{}'", policy));
}

fs::path lazy_homes() { return cache_folder() / "nvcc"; }

/// The first program of that name on PATH that is not in a lazy home.
std::string real_program(const std::string& name) {
  std::istringstream path(setting("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (folder.empty() || fs::exists(fs::path(folder) / ".lazy")) continue;
    if (const std::string found = find_program(fs::path(folder) / name); !found.empty())
      return fs::absolute(found);
  }
  return "";
}

/// An environment that uv made has no pip.
Words installer() {
  for (const std::string& python :
       {setting("CROSSREF_PYTHON"), real_program("python3"), real_program("python")}) {
    if (!python.empty() && run_process({python, "-m", "pip", "--version"}).ok)
      return {python, "-m", "pip", "install"};
  }
  if (const std::string uv = real_program("uv"); !uv.empty()) return {uv, "pip", "install"};
  throw InputError(
      "there is no nvcc, and neither pip nor uv to fetch it with: put nvcc on PATH, or set CUDA_HOME");
}

Words install_toolkit(const fs::path& product) {
  const Words install = installer();
  sim::announce(
      text("crossref: fetching nvcc ({}, 270 MB on disk) from PyPI into {}. CROSSREF_FETCH_NVCC=never "
           "prevents this.",
           nvcc_packages, cache_folder().string()));
  const fs::path target = product.parent_path() / "packages";
  require_success(
      run_process(install + Words{"--quiet", "--only-binary=:all:", "--target", target, nvcc_packages}),
      "there is no nvcc, and it could not be fetched. Put it on PATH, or set CUDA_HOME");
  fs::rename(target / "nvidia/cu13", product);
  // nvcc and the linker expect these names, but a wheel can hold no symbolic link.
  std::error_code exists;
  fs::create_symlink("lib", product / "lib64", exists);
  fs::create_symlink("libcudart.so.13", product / "lib/libcudart.so", exists);
  return {};
}

void add_library_headers(const fs::path& toolkit, const fs::path& torch_include) {
  std::error_code ignored;
  const fs::path packages = torch_include / "../../nvidia";
  for (const fs::directory_entry& package : fs::directory_iterator(packages, ignored)) {
    for (const fs::directory_entry& header : fs::directory_iterator(package.path() / "include", ignored)) {
      const std::string name = header.path().filename();
      const bool is_wanted = name.starts_with("cublas") || name.starts_with("cusparse") ||
                             name.starts_with("cusolver") || name.starts_with("curand");
      if (!is_wanted || fs::exists(toolkit / "include" / name)) continue;
      write_file(toolkit / "include" / name, [&](std::ostream& out) { out << read_whole(header.path()); });
    }
  }
}

void write_script(const fs::path& file, const std::string& body) {
  const std::string script = "#!/bin/sh\n" + body;
  if (access(file.c_str(), X_OK) == 0 && read_whole(file) == script) return;
  write_file(file, [&](std::ostream& out) { out << script; });
  fs::permissions(file, fs::perms::owner_exec, fs::perm_options::add);
}

}  // namespace

std::string installed_nvcc() {
  if (fetching_policy() == "always") return "";
  const fs::path home = setting(std::getenv("CUDA_HOME") != nullptr ? "CUDA_HOME" : "CUDA_PATH");
  if (!home.empty() && !fs::exists(home / "bin/.lazy") && !find_program(home / "bin/nvcc").empty())
    return home / "bin/nvcc";
  const std::string on_path = real_program("nvcc");
  return on_path.empty() ? find_program("/usr/local/cuda/bin/nvcc") : on_path;
}

bool may_fetch_nvcc() { return fetching_policy() != "never"; }

std::string fetch_nvcc(const Words& words) {
  if (!may_fetch_nvcc()) throw InputError("there is no nvcc, and CROSSREF_FETCH_NVCC is `never`");
  const fs::path toolkit = cached({nvcc_packages}, "cuda", [] { return std::string(); }, install_toolkit);
  for (const std::string& word : words) {
    if (word.ends_with("/torch/include")) add_library_headers(toolkit, word.substr(word.find('/')));
  }
  std::error_code ignored;
  for (const fs::directory_entry& home : fs::directory_iterator(lazy_homes(), ignored)) {
    for (const char* part : {"include", "lib64"}) {
      if (!fs::exists(home.path() / part)) fs::remove(home.path() / part, ignored);
      fs::create_symlink(toolkit / part, home.path() / part, ignored);
    }
  }
  return toolkit / "bin/nvcc";
}

fs::path lazy_cuda_home(const fs::path& prefix) {
  const std::string fetch = shell_quote((prefix / "bin/crossref").string()) + " --fetch-nvcc";
  const std::string ninja = real_program("ninja");
  fs::path home = lazy_homes() / hex_digest(fetch + ninja);
  try {
    fs::create_directories(home / "bin");
    if (!fs::exists(home / "bin/.lazy")) write_file(home / "bin/.lazy", [](std::ostream&) {});
    // torch.compile asks for the version, and compiles nothing with it.
    write_script(
        home / "bin/nvcc",
        text("case $1 in --version | -V) echo 'Cuda compilation tools, release 13.0, V13.0'; exit ;; esac\n"
             "nvcc=$({} \"$@\") && exec \"$nvcc\" \"$@\"\n",
             fetch));
    // An extension's host code needs CUDA's headers, and may be compiled before nvcc is first run.
    if (!ninja.empty()) {
      write_script(
          home / "bin/ninja",
          text("if grep -qsF {} build.ninja; then\n"
               "  {} \"$(grep -o -m 1 '/[^ ]*/torch/include' build.ninja | head -n 1)\" >/dev/null || exit\n"
               "fi\nexec {} \"$@\"\n",
               shell_quote(home.string()), fetch, shell_quote(ninja)));
    }
  } catch (const std::exception&) {
    // A command that compiles nothing must run even if the cache cannot be written.
    return {};
  }
  return home;
}

}  // namespace crossref::harness
