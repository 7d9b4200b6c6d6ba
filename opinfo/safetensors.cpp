#include "opinfo/safetensors.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "opinfo/input_error.h"
#include "opinfo/json_input.h"
#include "reference/text.h"

namespace crossref {
namespace {

/// In the order of DType.
constexpr std::array<std::string_view, 19> type_codes = {
    "BOOL", "U8",  "I8",  "I16",     "I32",     "I64",         "U16",         "U32", "U64", "F16",
    "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "C64", "C128"};

/// The format's own limit.
constexpr uint64_t max_header_bytes = 100'000'000;

/// Leaves `file` at the tensor's first byte.
void seek_tensor(std::ifstream& file, const StoredTensor& stored, DType dtype, const Shape& sizes) {
  const auto fail = [&](const std::string& cause) { return InputError(text("{}: {}", stored.file, cause)); };
  if (!file) throw fail(text("cannot read the file: {}", std::strerror(errno)));
  std::error_code unknown;
  const uint64_t size = std::filesystem::file_size(stored.file, unknown);
  uint64_t length = 0;
  if (unknown || !file.read(reinterpret_cast<char*>(&length), 8) ||
      length > std::min(size - 8, max_header_bytes)) {
    throw fail("this is no safetensors file, or its header is cut off");
  }
  std::string header(length, ' ');
  file.read(header.data(), static_cast<std::streamsize>(length));
  // A model has thousands of keys, which the sorted map finds quickly. The format nests two levels deep.
  const auto index = nlohmann::json::parse(
      header,
      [&](int depth, auto, auto&) {
        if (depth > 3) throw fail("the header is nested too deeply");
        return true;
      },
      false);
  if (!index.is_object()) throw fail("the header is no JSON object");
  if (!index.contains(stored.key)) {
    std::vector<std::string> keys;
    for (const auto& item : index.items()) keys.push_back(item.key());
    throw fail(unknown_name("tensor", stored.key, keys));
  }
  const Json entry = index[stored.key];
  const Members members = Field(entry, stored.file, stored.key).members({"dtype", "shape", "data_offsets"});
  Shape shape;
  for (const Field& item : members.at("shape").items()) shape.push_back(item.integer(0));
  const std::string code = members.at("dtype").word();
  if (code != type_codes[static_cast<std::size_t>(dtype)] || shape != sizes) {
    throw fail(text("'{}' is {} {}, but the case says {} {}", stored.key, code, bracketed(shape), name(dtype),
                    bracketed(sizes)));
  }
  const std::vector<Field> offsets = members.at("data_offsets").items();
  if (offsets.size() != 2 ||
      offsets[1].integer(0) - offsets[0].integer(0) != numel(sizes) * facts(dtype).bytes) {
    throw fail(text("the data_offsets of '{}' do not fit its shape", stored.key));
  }
  if (static_cast<uint64_t>(offsets[1].integer()) > size - 8 - length)
    throw fail(text("the data of '{}' is cut off", stored.key));
  file.seekg(offsets[0].integer(), std::ios::cur);
}

}  // namespace

void check_stored(const StoredTensor& stored, DType dtype, const Shape& sizes) {
  std::ifstream file(stored.file, std::ios::binary);
  seek_tensor(file, stored, dtype, sizes);
}

std::vector<std::byte> read_stored(const StoredTensor& stored, DType dtype, const Shape& sizes) {
  std::ifstream file(stored.file, std::ios::binary);
  seek_tensor(file, stored, dtype, sizes);
  std::vector<std::byte> bytes(numel(sizes) * facts(dtype).bytes);
  if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    throw InputError(text("{}: cannot read the data of '{}'", stored.file, stored.key));
  }
  return bytes;
}

}  // namespace crossref
