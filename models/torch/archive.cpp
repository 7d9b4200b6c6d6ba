#include "models/torch/archive.h"

#include <c10/util/Exception.h>
#include <caffe2/serialize/inline_container.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::models {
namespace {

/// PyTorch stores weights without compression, and they hardly compress.
constexpr std::size_t most_expansion = 100;
constexpr std::size_t least_allowance = std::size_t{64} << 20;

template <class Read>
auto guarded(const std::string& place, Read read) {
  try {
    return read();
  } catch (const c10::Error& error) {
    std::string cause = error.what_without_backtrace();
    cause = cause.substr(0, std::min(cause.find(". This is an internal"), cause.find('\n')));
    throw InputError(text("{}: the archive is corrupt or cut off: {}", place, cause));
  }
}

}  // namespace

struct Archive::Reader {
  caffe2::serialize::PyTorchStreamReader zip;

  explicit Reader(const std::string& path) : zip(path) {}
};

/// Maps parts of the file. Weights that lay in the heap would make each fork copy their page tables.
class Archive::File {
 public:
  explicit File(std::string path)
      : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0 || fstat(descriptor_, &opened_) != 0) throw cannot_read();
  }
  ~File() { close(descriptor_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Whether the record with this zip header lies in the file as it is, and is aligned for any dtype.
  [[nodiscard]] bool can_map(std::size_t header, std::size_t offset, std::size_t size) const {
    constexpr std::size_t method_at = 8;
    constexpr std::size_t widest_element = 16;
    const std::size_t end = opened_.st_size;
    uint16_t compression = 1;
    return size > 0 && offset % widest_element == 0 && offset <= end && size <= end - offset &&
           pread(descriptor_, &compression, 2, static_cast<off_t>(header + method_at)) == 2 &&
           compression == 0;
  }

  [[nodiscard]] std::shared_ptr<const std::byte> map(std::size_t offset, std::size_t size) const {
    struct stat now{};
    if (fstat(descriptor_, &now) != 0) throw cannot_read();
    // Runs on different weights would accuse a sound kernel.
    if (now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec)
      throw InputError(path_ + ": the file has changed during the run, which reads its weights as it goes");
    const std::size_t lead = offset % sysconf(_SC_PAGESIZE);
    void* start =
        mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, descriptor_, static_cast<off_t>(offset - lead));
    if (start == MAP_FAILED) throw cannot_read();
    return {static_cast<const std::byte*>(start) + lead,
            [=](const std::byte*) { munmap(start, lead + size); }};
  }

 private:
  [[nodiscard]] InputError cannot_read() const {
    return InputError(text("{}: cannot read the file: {}", path_, std::strerror(errno)));
  }

  std::string path_;
  int descriptor_;
  struct stat opened_{};
};

Archive::Archive(std::string path) : path_(std::move(path)) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path_, error);
  if (error) throw InputError(text("{}: cannot read the file: {}", path_, error.message()));
  std::string magic(2, ' ');
  std::ifstream(path_, std::ios::binary).read(magic.data(), 2);
  if (magic != "PK")
    throw InputError(text("{}: this is no zip archive, as a .pt2 from torch.export.save is", path_));
  allowance_ = std::max(size * most_expansion, least_allowance);
  guarded(path_, [&] { reader_ = std::make_unique<Reader>(path_); });
  file_ = std::make_shared<const File>(path_);
}

Archive::~Archive() = default;

std::vector<std::string> Archive::names() const {
  return guarded(path_, [&] { return reader_->zip.getAllRecords(); });
}

bool Archive::has(const std::string& name) const {
  return guarded(path_, [&] { return reader_->zip.hasRecord(name); });
}

std::size_t Archive::admit(const std::string& name, std::size_t limit) {
  const std::string place = text("{}: {}", path_, name);
  if (!has(name)) throw InputError(place + ": the archive has no such record");
  return guarded(place, [&] {
    const std::size_t size = reader_->zip.getRecordSize(name);
    if (size > limit) throw InputError(text("{}: it has {} bytes, and the limit is {}", place, size, limit));
    if (size > allowance_)
      throw InputError(
          text("{}: it has {} bytes, so the archive would unpack to more than {} times its size, which is "
               "the limit",
               place, size, most_expansion));
    allowance_ -= size;
    return size;
  });
}

Bytes Archive::read(const std::string& name, std::size_t limit) {
  Bytes bytes(admit(name, limit));
  if (!bytes.empty())
    guarded(text("{}: {}", path_, name), [&] { reader_->zip.getRecord(name, bytes.data(), bytes.size()); });
  return bytes;
}

std::shared_ptr<const TensorBytes> Archive::refer_to(const std::string& name, std::size_t limit) {
  const std::size_t size = admit(name, limit);
  return guarded(text("{}: {}", path_, name), [&] {
    const std::size_t offset = reader_->zip.getRecordOffset(name);
    if (file_->can_map(reader_->zip.getRecordHeaderOffset(name), offset, size))
      return std::make_shared<const TensorBytes>(TensorBytes{
          .size = size, .hold = [file = file_, offset, size] { return file->map(offset, size); }});
    Bytes bytes(size);
    if (size > 0) reader_->zip.getRecord(name, bytes.data(), size);
    return in_memory(std::move(bytes));
  });
}

std::string Archive::read_text(const std::string& name, std::size_t limit,
                               const std::function<void(std::string_view)>& vet) {
  const std::size_t size = admit(name, limit);
  std::string content;
  guarded(text("{}: {}", path_, name), [&] {
    std::string piece(std::size_t{1} << 16, 0);
    auto pieces = reader_->zip.createChunkReaderIter(name, size, piece.size());
    while (const std::size_t length = pieces.next(piece.data())) {
      vet({piece.data(), length});
      content.append(piece, 0, length);
    }
  });
  return content;
}

std::string write_archive(const std::vector<std::pair<std::string, std::string>>& records) {
  std::string content;
  caffe2::serialize::PyTorchStreamWriter writer([&](const void* bytes, std::size_t size) {
    content.append(static_cast<const char*>(bytes), size);
    return size;
  });
  for (const auto& [name, bytes] : records) writer.writeRecord(name, bytes.data(), bytes.size());
  writer.writeEndOfFile();
  return content;
}

}  // namespace crossref::models
