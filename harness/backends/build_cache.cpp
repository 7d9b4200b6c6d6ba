#include "harness/backends/build_cache.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/files.h"
#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kept_unused{30};

/// Removes as much of the folder as it can. PyTorch 2.10's wheel exports a std::filesystem::remove_all that
/// crashes, and the loader prefers it to the standard library's.
void remove_tree(const fs::path& folder) {
  constexpr int most_open_folders = 16;
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  nftw(folder.c_str(), remove_one, most_open_folders, FTW_DEPTH | FTW_PHYS);
}

bool is_usable(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  return access(folder.c_str(), W_OK) == 0;
}

fs::path cache_root() {
  fs::path root = cache_folder() / "builds";
  if (!is_usable(root)) {
    throw InputError(text("cannot write to {}: set CROSSREF_CACHE to a folder for builds", root.string()));
  }
  return root;
}

std::string digest(const Words& words) {
  std::string all;
  for (const std::string& word : words) all += std::to_string(word.size()) + ":" + word;
  return hex_digest(all);
}

std::string digest_of_contents(const std::string& seen, const Words& files) {
  Words contents{seen};
  for (const std::string& file : files)
    contents.push_back(fs::is_regular_file(file) ? "+" + read_whole(file) : "");
  return digest(contents);
}

class Lock {
 public:
  explicit Lock(const fs::path& file) : descriptor_(open(file.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0644)) {
    if (descriptor_ < 0) throw InputError(text("{}: {}", file.string(), std::strerror(errno)));
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { close(descriptor_); }

 private:
  int descriptor_;
};

void remove_unused(const fs::path& root) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, error)) {
    const fs::file_time_type used = fs::last_write_time(entry.path() / "crossref.lock", error);
    if (!error && used < fs::file_time_type::clock::now() - kept_unused) remove_tree(entry.path());
  }
}

}  // namespace

fs::path cached(const Words& recipe, const std::string& file_name, const SourceView& view,
                const Build& build) {
  const fs::path root = cache_root(), folder = root / digest(recipe), list = folder / "files";
  fs::create_directories(folder);
  const Lock lock(folder / "crossref.lock");
  std::error_code ignored;
  fs::last_write_time(folder / "crossref.lock", fs::file_time_type::clock::now(), ignored);

  const std::string seen = view();
  Words files;
  std::ifstream listed(list);
  for (std::string line; std::getline(listed, line);) files.push_back(line);
  if (fs::path product = folder / digest_of_contents(seen, files) / file_name; fs::exists(product))
    return product;

  remove_unused(root);
  const fs::path scratch = folder / "scratch";
  remove_tree(scratch);
  fs::create_directory(scratch);
  const fs::file_time_type start = fs::last_write_time(scratch);
  try {
    files = build(scratch / file_name);
  } catch (...) {
    remove_tree(scratch);
    throw;
  }
  std::erase_if(files, [&](const std::string& file) { return file.starts_with(root.string()); });
  const std::string contents = digest_of_contents(seen, files);
  // A file that was saved during the build may differ from what was compiled. The product is then used once
  // and not cached.
  const bool changed = view() != seen || std::ranges::any_of(files, [&](const std::string& file) {
                         const fs::file_time_type saved = fs::last_write_time(file, ignored);
                         return saved > start && saved <= fs::file_time_type::clock::now();
                       });
  const fs::path product = folder / (changed ? text("once-{}", getpid()) : contents) / file_name;
  fs::create_directories(product.parent_path());
  fs::rename(scratch / file_name, product);
  std::ofstream(list) << join(files, "\n");
  remove_tree(scratch);
  return product;
}

Words read_dependencies(const fs::path& depfile) {
  const std::string rule = read_whole(depfile) + "\n";
  Words files;
  std::string file;
  for (std::size_t i = rule.find(": ") + 1; i < rule.size(); ++i) {
    const char c = rule[i], next = i + 1 < rule.size() ? rule[i + 1] : '\0';
    if ((c == '\\' && (next == ' ' || next == '#')) || (c == '$' && next == '$')) {
      file += rule[++i];
    } else if (c != ' ' && c != '\n' && !(c == '\\' && next == '\n')) {
      file += c;
    } else if (!file.empty()) {
      files.push_back(fs::absolute(file));
      file.clear();
    }
  }
  return files;
}

std::string read_whole(const fs::path& file) {
  const std::ifstream in(file, std::ios::binary);
  if (!in) throw InputError(text("{}: {}", file.string(), std::strerror(errno)));
  std::ostringstream contents;
  contents << in.rdbuf();
  return std::move(contents).str();
}

std::string identity(const fs::path& file) {
  std::error_code ignored;
  return text("{} {} {}", fs::weakly_canonical(file, ignored).string(), fs::file_size(file, ignored),
              fs::last_write_time(file, ignored).time_since_epoch().count());
}

}  // namespace crossref::harness
