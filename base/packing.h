// The binary encoding of everything that passes between processes, and of the journal. Only the build that
// packed a value can unpack it, so it is no format for stored files.
//
//   struct Point { std::string name; std::vector<double> coordinates; };
//   CROSSREF_PACKED_FIELDS(Point, name, coordinates)
//
//   Point copy = unpack<Point>(pack(point));
//
// Strings, vectors, maps, optionals and variants need no declaration. Nor do trivially copyable types, which
// are copied byte for byte and must therefore hold no pointer.
#pragma once

#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

/// Declares how a struct is packed. It must stand in the struct's namespace. It does not compile unless it
/// names as many fields as the struct has, so a new field cannot be lost on its way to another process.
#define CROSSREF_PACKED_FIELDS(Struct, ...)               \
  template <class Self>                                   \
    requires std::is_same_v<const Self, const Struct>     \
  void visit_packed_fields(Self& self_, auto& visitor_) { \
    auto& [__VA_ARGS__] = self_;                          \
    visitor_(__VA_ARGS__);                                \
  }

namespace crossref::inline base {

/// The bytes are not what pack() made of this type.
struct DamagedMessage : std::runtime_error {
  DamagedMessage() : std::runtime_error("a message from another process is damaged") {}
};

class Packer {
 public:
  explicit Packer(std::string& bytes) : bytes_(bytes) {}

  void operator()(const auto&... values) { (put(values), ...); }

 private:
  /// Seven bits go in each byte, whose top bit says that another follows.
  void put_count(std::size_t count) {
    for (; count >= 0x80; count >>= 7) bytes_ += static_cast<char>(count | 0x80);
    bytes_ += static_cast<char>(count);
  }

  template <class T>
  void put(const T& value) {
    if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (requires { value.valueless_by_exception(); }) {
      put_count(value.index());
      std::visit(*this, value);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { typename T::mapped_type; }) {
      put_count(value.size());
      for (const auto& [key, item] : value) (*this)(key, item);
    } else if constexpr (requires { value.data(); }) {
      put_count(value.size());
      if constexpr (std::is_arithmetic_v<typename T::value_type>) {
        bytes_.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
      } else {
        for (const auto& item : value) put(item);
      }
    } else {
      visit_packed_fields(value, *this);
    }
  }

  std::string& bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : bytes_(bytes) {}

  void operator()(auto&... values) { (get(values), ...); }

  [[nodiscard]] bool at_end() const { return bytes_.empty(); }

 private:
  const char* take(std::size_t size) {
    if (size > bytes_.size()) throw DamagedMessage();
    return std::exchange(bytes_, bytes_.substr(size)).data();
  }

  std::size_t get_count() {
    std::size_t count = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(*take(1));
      count |= std::size_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return count;
    }
    throw DamagedMessage();
  }

  /// Each element takes at least one byte, so a damaged length cannot make a huge allocation.
  std::size_t get_length() {
    const std::size_t length = get_count();
    if (length > bytes_.size()) throw DamagedMessage();
    return length;
  }

  template <std::size_t candidate = 0, class... Types>
  void get_alternative(std::size_t index, std::variant<Types...>& value) {
    if constexpr (candidate == sizeof...(Types)) {
      throw DamagedMessage();
    } else if (index == candidate) {
      get(value.template emplace<candidate>());
    } else {
      get_alternative<candidate + 1>(index, value);
    }
  }

  template <class T>
  void get(T& value) {
    if constexpr (requires { value.has_value(); }) {
      value.reset();
      if (*take(1) != 0) get(value.emplace(typename T::value_type()));
    } else if constexpr (requires { value.valueless_by_exception(); }) {
      get_alternative(get_count(), value);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(static_cast<void*>(&value), take(sizeof value), sizeof value);
    } else if constexpr (requires { typename T::mapped_type; }) {
      value.clear();
      for (std::size_t left = get_length(); left > 0; --left) {
        typename T::key_type key{};
        get(key);
        get(value[std::move(key)]);
      }
    } else if constexpr (requires { value.data(); }) {
      value.resize(get_length());
      if constexpr (std::is_arithmetic_v<typename T::value_type>) {
        const std::size_t size = value.size() * sizeof value[0];
        if (size > 0) std::memcpy(value.data(), take(size), size);
      } else {
        for (auto& item : value) get(item);
      }
    } else {
      visit_packed_fields(value, *this);
    }
  }

  std::string_view bytes_;
};

template <class T>
std::string pack(const T& value) {
  std::string bytes;
  bytes.reserve(256);
  Packer{bytes}(value);
  return bytes;
}

/// Throws DamagedMessage.
template <class T>
T unpack(std::string_view bytes) {
  T value{};
  Unpacker unpacker(bytes);
  unpacker(value);
  if (!unpacker.at_end()) throw DamagedMessage();
  return value;
}

/// A value that stays packed inside a message, so that a process which only passes it on need not rebuild it.
template <class T>
class Packed {
 public:
  Packed() = default;
  explicit Packed(const T& value) : bytes_(pack(value)) {}

  [[nodiscard]] T unpacked() const { return unpack<T>(bytes_); }

  friend void visit_packed_fields(const Packed& self, Packer& packer) { packer(self.bytes_); }
  friend void visit_packed_fields(Packed& self, Unpacker& unpacker) { unpacker(self.bytes_); }

 private:
  std::string bytes_;
};

}  // namespace crossref::inline base
