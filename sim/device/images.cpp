#include "sim/device/images.h"

#include <dlfcn.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>

#include "sim/device/process.h"

namespace crossref::sim::device {
namespace {

constexpr std::uint32_t wrapper_magic = 0x466243b1, fat_magic = 0xba55ed50, elf_magic = 0x464c457f;
constexpr std::size_t most_ptx_bytes = std::size_t{1} << 30;

struct Wrapper {
  std::uint32_t magic, version;
  const void* image;
  const void* const* linked_images;  ///< In version 2. A null ends them.
};

struct FatHeader {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t entry_bytes;
};

struct FatEntry {
  static constexpr std::uint16_t ptx = 1;
  static constexpr std::uint64_t lz4 = 0x2000, zstd = 0x8000;
  static constexpr std::uint64_t specific = 0x100000;  ///< The `a` of sm_90a.

  std::uint16_t kind, version;
  std::uint32_t header_bytes;
  std::uint64_t padded_bytes;
  std::uint32_t packed_bytes, unused[2], architecture, name[2];
  std::uint64_t flags, reserved, unpacked_bytes;

  [[nodiscard]] auto rank() const { return std::pair(architecture, flags & specific); }
};

template <class T>
T read_as(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Byte by byte, since PTX may be shorter than the magic number.
bool begins_with_magic(const void* image, std::uint32_t magic) {
  return std::strncmp(static_cast<const char*>(image), reinterpret_cast<const char*>(&magic), sizeof magic) ==
         0;
}

template <class Signature>
Signature* from_library(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  return handle != nullptr ? reinterpret_cast<Signature*>(dlsym(handle, name)) : nullptr;
}

ImagePtx unpack(const FatEntry& entry, std::string_view payload) {
  ImagePtx damaged{.why_none = "has PTX that cannot be unpacked"};
  std::string text(payload);
  const char* packed = std::to_address(payload.begin());
  if ((entry.flags & (FatEntry::lz4 | FatEntry::zstd)) != 0) {
    if (entry.packed_bytes > payload.size() || entry.unpacked_bytes > most_ptx_bytes) return damaged;
    text.assign(entry.unpacked_bytes, '\0');
    if ((entry.flags & FatEntry::zstd) != 0) {
      static const auto expand = from_library<std::size_t(void*, std::size_t, const void*, std::size_t)>(
          "libzstd.so.1", "ZSTD_decompress");
      if (expand == nullptr) return {.why_none = "has compressed PTX, and libzstd.so.1 is not installed"};
      if (expand(text.data(), text.size(), packed, entry.packed_bytes) > text.size()) return damaged;
    } else {
      static const auto expand =
          from_library<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe");
      if (expand == nullptr) return {.why_none = "has compressed PTX, and liblz4.so.1 is not installed"};
      if (expand(packed, text.data(), static_cast<int>(entry.packed_bytes), static_cast<int>(text.size())) <
          0)
        return damaged;
    }
  }
  text.resize(std::strlen(text.c_str()));
  return {.texts = {std::move(text)}};
}

ImagePtx from_fat_binary(std::string_view image) {
  std::optional<FatEntry> best;
  std::string_view payload;
  ImagePtx none{.why_none = "has no PTX"};
  image.remove_prefix(std::min<std::size_t>(read_as<FatHeader>(image.data()).header_bytes, image.size()));
  while (image.size() >= sizeof(FatEntry)) {
    const auto entry = read_as<FatEntry>(image.data());
    if (entry.header_bytes < sizeof entry || entry.header_bytes > image.size() ||
        entry.padded_bytes > image.size() - entry.header_bytes) {
      return {.why_none = "is in a damaged fat binary"};
    }
    if (const int target = static_cast<int>(entry.architecture);
        entry.kind == FatEntry::ptx && target > architecture().number) {
      if (none.later_target == 0 || target < none.later_target)
        none = {.why_none = "has PTX only for sm_" + std::to_string(target), .later_target = target};
    } else if (entry.kind == FatEntry::ptx && (!best || entry.rank() > best->rank())) {
      best = entry;
      payload = image.substr(entry.header_bytes, entry.padded_bytes);
    }
    image.remove_prefix(entry.header_bytes + entry.padded_bytes);
  }
  return best ? unpack(*best, payload) : none;
}

}  // namespace

std::string_view whole_image(const void* image) {
  if (begins_with_magic(image, wrapper_magic)) image = read_as<Wrapper>(image).image;
  const auto* bytes = static_cast<const char*>(image);
  if (begins_with_magic(image, elf_magic)) return {bytes, sizeof elf_magic};
  if (!begins_with_magic(image, fat_magic)) return bytes;
  const auto header = read_as<FatHeader>(image);
  return {bytes, header.header_bytes + header.entry_bytes};
}

ImagePtx extract_ptx(std::string_view image) {
  const std::uint32_t magic = image.size() >= sizeof magic ? read_as<std::uint32_t>(image.data()) : 0;
  if (magic == elf_magic) return {.why_none = "has no PTX"};
  if (magic == fat_magic && image.size() >= sizeof(FatHeader)) return from_fat_binary(image);
  return {.texts = {std::string(image.substr(0, image.find('\0')))}};
}

ImagePtx extract_registered_ptx(const void* wrapper) {
  ImagePtx found = extract_ptx(whole_image(wrapper));
  const auto record = read_as<Wrapper>(wrapper);
  if (!found.texts.empty() || record.version != 2 || record.linked_images == nullptr) return found;
  for (const void* const* image = record.linked_images; *image != nullptr; ++image) {
    for (std::string& text : extract_ptx(whole_image(*image)).texts) found.texts.push_back(std::move(text));
  }
  return found;
}

}  // namespace crossref::sim::device
