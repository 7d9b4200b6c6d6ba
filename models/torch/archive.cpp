#include "models/torch/archive.h"

#include <c10/util/Exception.h>
#include <caffe2/serialize/inline_container.h>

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
