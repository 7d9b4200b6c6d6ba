#include "base/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

std::vector<const MemoryFile*> memory_files;

}  // namespace

MemoryFile::MemoryFile(std::filesystem::path name, std::string_view content)
    : name_(std::move(name)),
      absolute_(std::filesystem::absolute(name_).lexically_normal()),
      content_(content) {
  memory_files.push_back(this);
}

MemoryFile::~MemoryFile() { std::erase(memory_files, this); }

std::optional<std::string_view> MemoryFile::find(const std::filesystem::path& name) {
  for (const MemoryFile* file : memory_files) {
    if (file->name_.native() == name.native() || file->absolute_.native() == name.native())
      return file->content_;
  }
  return std::nullopt;
}

std::filesystem::path stable_name(const std::filesystem::path& name) {
  return MemoryFile::find(name) ? name : std::filesystem::absolute(name).lexically_normal();
}

FileBytes::FileBytes(const std::filesystem::path& path, std::size_t limit) {
  if (const std::optional<std::string_view> content = MemoryFile::find(path)) {
    mapped_ = *content;
    is_borrowed_ = true;
    return;
  }
  const auto cannot_read = [&] {
    return InputError(text("{}: cannot read the file: {}", path.string(), std::strerror(errno)));
  };
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw cannot_read();
  const std::unique_ptr<int, void (*)(const int*)> closer(&file, [](const int* open) { close(*open); });
  struct stat status{};
  if (fstat(file, &status) != 0) throw cannot_read();
  if (S_ISDIR(status.st_mode)) throw InputError(text("{}: this is a folder, not a file", path.string()));
  const std::size_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
  if (size > limit)
    throw InputError(
        text("{}: the file is larger than {} MiB, which is the limit", path.string(), limit >> 20));
  void* memory = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  if (memory != MAP_FAILED) {
    mapped_ = {static_cast<const char*>(memory), size};
    return;
  }
  // A stream has to be held whole before its length is known.
  const std::size_t most = std::max(size, std::min(limit, std::size_t{32} << 20));
  std::array<char, 1 << 16> block{};
  for (ssize_t count = 0; (count = read(file, block.data(), block.size())) != 0;) {
    if (count < 0 && errno != EINTR) throw cannot_read();
    if (count < 0) continue;
    if (copied_.size() + count > most)
      throw InputError(text("{}: the stream is larger than {} MiB, which is the limit; save it as a file",
                            path.string(), most >> 20));
    copied_.append(block.data(), count);
  }
}

FileBytes::~FileBytes() {
  if (!mapped_.empty() && !is_borrowed_) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

}  // namespace crossref::inline base
