// Random numbers that are the same on every machine. The distributions in <random> do not guarantee that.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace crossref::inline base {

/// The SplitMix64 finalizer (Steele, Lea and Flood, 2014).
constexpr uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

constexpr uint64_t hash_name(uint64_t seed, std::string_view name) {
  uint64_t key = scramble(seed + 1);
  for (const char letter : name) key = scramble(key + static_cast<unsigned char>(letter));
  return key;
}

/// A counter-based random stream: draw number `index` depends only on the seed, the name and `index`.
class Random {
 public:
  Random(uint64_t seed, std::string_view name) : key_(hash_name(seed, name)) {}

  [[nodiscard]] uint64_t bits(uint64_t index) const { return scramble(key_ + index * 0x9e3779b97f4a7c15); }

  /// In [0, 1).
  [[nodiscard]] double uniform(uint64_t index) const {
    return static_cast<double>(static_cast<int64_t>(bits(index) >> 11)) * 0x1p-53;
  }

  /// An approximately normal draw with mean 0 and variance 1: the sum of 64 coin tosses and a uniform draw.
  /// It calls no math library function, whose rounding could differ between machines.
  [[nodiscard]] double normal(uint64_t index) const {
    constexpr double deviation = 4.010403138505322;  // sqrt(64 / 4 + 1 / 12)
    return (std::popcount(bits(2 * index)) - 32.5 + uniform(2 * index + 1)) * (1 / deviation);
  }

  /// In [low, high].
  [[nodiscard]] int64_t integer(uint64_t index, int64_t low, int64_t high) const {
    const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low) + 1;
    return static_cast<int64_t>(static_cast<uint64_t>(low) + (span == 0 ? bits(index) : bits(index) % span));
  }

  // Returns the next integer of the stream, in [low, high]. C++ evaluates a function's arguments in an
  // unspecified order, so make one draw per statement, or use a braced list.
  int64_t between(int64_t low, int64_t high) { return integer(next_++, low, high); }
  bool coin() { return between(0, 1) == 1; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

 private:
  uint64_t key_;
  uint64_t next_ = 0;
};

}  // namespace crossref::inline base
