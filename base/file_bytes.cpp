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

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline base {

FileBytes::FileBytes(const std::filesystem::path& path, std::size_t limit) {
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
  if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

}  // namespace crossref::inline base
