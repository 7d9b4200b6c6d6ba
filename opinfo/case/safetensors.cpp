#include "opinfo/case/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/json_input.h"
#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

/// In the order of DType.
constexpr std::array<std::string_view, 21> type_codes = {
    "BOOL",    "U8",          "I8",          "I16",  "I32",  "I64",     "U16",
    "U32",     "U64",         "F16",         "BF16", "F32",  "F64",     "F8_E4M3",
    "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "C64",  "C128", "F8_E8M0", "F4"};

/// The format's own limit.
constexpr uint64_t max_header_bytes = 100'000'000;

/// The format has no complex128. Such a tensor is stored as float64 with a last dimension of 2, and the
/// metadata says so under this prefix and its key.
constexpr std::string_view true_dtype = "crossref.dtype.";

void restore_complex128(nlohmann::json& index) {
  const nlohmann::json metadata = index.value("__metadata__", nlohmann::json());
  for (const auto& item : index.items()) {
    const auto noted = metadata.find(text("{}{}", true_dtype, item.key()));
    nlohmann::json& entry = item.value();
    if (noted == metadata.end() || *noted != "complex128" || !entry.is_object()) continue;
    nlohmann::json& shape = entry["shape"];
    if (entry["dtype"] != "F64" || !shape.is_array() || shape.empty() || shape.back() != 2) continue;
    entry["dtype"] = "C128";
    shape.erase(shape.size() - 1);
  }
}

/// Removes the header from `bytes`, which leaves the data.
nlohmann::json read_index(std::string_view& bytes, const std::string& path) {
  const auto fail = [&](const std::string& cause) { return InputError(text("{}: {}", path, cause)); };
  uint64_t length = 0;
  if (bytes.size() >= 8) std::memcpy(&length, bytes.data(), 8);
  if (bytes.size() < 8 || length > std::min<uint64_t>(bytes.size() - 8, max_header_bytes))
    throw fail("this is no safetensors file, or its header is cut off");
  const std::string header(bytes.substr(8, length));
  // A model has thousands of keys, which the sorted map finds quickly. The format nests two levels deep.
  auto index = nlohmann::json::parse(
      header,
      [&](int depth, auto, auto&) {
        if (depth > 3) throw fail("the header is nested too deeply");
        return true;
      },
      false);
  if (!index.is_object()) throw fail("the header is no JSON object");
  bytes.remove_prefix(8 + length);
  restore_complex128(index);
  index.erase("__metadata__");
  return index;
}

/// Removes from `bytes` all that comes before the tensor.
TensorSpec seek_tensor(std::string_view& bytes, const StoredTensor& stored) {
  const auto fail = [&](const std::string& cause) { return InputError(text("{}: {}", stored.file, cause)); };
  const nlohmann::json index = read_index(bytes, stored.file);
  if (!index.contains(stored.key)) throw fail(unknown_name("tensor", stored.key, stored_keys(stored.file)));
  Json entry;
  entry[stored.key] = Json(index[stored.key]);
  const Members members =
      Field(entry, stored.file).entries()[0].second.members({"dtype", "shape", "data_offsets"});
  const auto* code = std::ranges::find(type_codes, members.at("dtype").word());
  if (code == type_codes.end()) members.at("dtype").fail("crossref has no such dtype");
  TensorSpec tensor{.dtype = static_cast<DType>(code - type_codes.begin())};
  for (const Field& item : members.at("shape").items()) tensor.sizes.push_back(item.integer(0));
  // The format counts the 4-bit numbers, and PyTorch their pairs.
  if (tensor.dtype == DType::float4_e2m1fn_x2 && !tensor.sizes.empty()) tensor.sizes.back() /= 2;
  const std::vector<Field> offsets = members.at("data_offsets").items();
  if (offsets.size() != 2 || numel(tensor.sizes) > INT64_MAX / 16 ||
      offsets[1].integer(0) - offsets[0].integer(0) != numel(tensor.sizes) * facts(tensor.dtype).bytes) {
    throw fail(text("the data_offsets of '{}' do not fit its shape", stored.key));
  }
  if (static_cast<uint64_t>(offsets[1].integer()) > bytes.size())
    throw fail(text("the data of '{}' is cut off", stored.key));
  bytes.remove_prefix(offsets[0].integer());
  return tensor;
}

std::string_view tensor_bytes(const FileBytes& file, const StoredTensor& stored, DType dtype,
                              const Shape& sizes) {
  std::string_view bytes = file.view();
  const TensorSpec found = seek_tensor(bytes, stored);
  if (found.dtype != dtype || found.sizes != sizes) {
    throw InputError(text("{}: '{}' is {} {}, but the case says {} {}", stored.file, stored.key,
                          name(found.dtype), bracketed(found.sizes), name(dtype), bracketed(sizes)));
  }
  return bytes.substr(0, numel(sizes) * facts(dtype).bytes);
}

}  // namespace

std::vector<std::string> stored_keys(const std::string& path) {
  const FileBytes file(path, SIZE_MAX);
  std::string_view bytes = file.view();
  const nlohmann::json index = read_index(bytes, path);
  std::vector<std::string> keys;
  for (const auto& item : index.items()) keys.push_back(item.key());
  return keys;
}

TensorSpec describe_stored(const StoredTensor& stored) {
  const FileBytes file(stored.file, SIZE_MAX);
  std::string_view bytes = file.view();
  return seek_tensor(bytes, stored);
}

std::string write_safetensors(const std::vector<NamedBytes>& tensors) {
  Json index = Json::object();
  std::string data;
  for (const NamedBytes& tensor : tensors) {
    index[tensor.key] = {{"dtype", type_codes[static_cast<std::size_t>(tensor.dtype)]},
                         {"shape", tensor.sizes},
                         {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    if (tensor.dtype == DType::float4_e2m1fn_x2 && !tensor.sizes.empty())
      index[tensor.key]["shape"].back() = 2 * tensor.sizes.back();
    if (tensor.dtype == DType::complex128) {
      index[tensor.key]["dtype"] = "F64";
      index[tensor.key]["shape"].push_back(2);
      index["__metadata__"][text("{}{}", true_dtype, tensor.key)] = "complex128";
    }
    data.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  std::string header = dump(index);
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

void check_stored(const StoredTensor& stored, DType dtype, const Shape& sizes) {
  tensor_bytes(FileBytes(stored.file, SIZE_MAX), stored, dtype, sizes);
}

std::vector<std::byte> read_stored(const StoredTensor& stored, DType dtype, const Shape& sizes) {
  const FileBytes file(stored.file, SIZE_MAX);
  const std::span<const std::byte> bytes =
      std::as_bytes(std::span<const char>(tensor_bytes(file, stored, dtype, sizes)));
  return {bytes.begin(), bytes.end()};
}

}  // namespace crossref::inline opinfo
