#include "opinfo/case/fill.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/random.h"
#include "base/rounding.h"
#include "base/vectorized.h"

namespace crossref::inline opinfo {
namespace {

template <class Value>
CROSSREF_VECTORIZED void fill_each(double* values, int64_t count, Value value) {
  for (int64_t index = 0; index < count; ++index) values[index] = value(index);
}

/// Stores values into an array, in the array's dtype.
class Writer {
 public:
  explicit Writer(Array& array) : array_(array), whole_(is_whole(array.dtype)) {}

  [[nodiscard]] int64_t size() const { return whole_ ? std::ssize(array_.whole) : std::ssize(array_.real); }

  void put(int64_t index, int64_t value) {
    if (!whole_) return put(index, static_cast<double>(value));
    array_.whole[index] = array_.dtype == DType::boolean ? int64_t{value > 0} : wrap_to(array_.dtype, value);
  }

  void put(int64_t index, double value) {
    if (whole_) {
      put(index, std::isnan(value) ? 0
                                   : static_cast<int64_t>(
                                         std::clamp(std::nearbyint(value), -0x1p63, 0x1.fffffffffffffp62)));
    } else {
      array_.real[index] = round_to(array_.dtype, value);
    }
  }

  void put(int64_t index, const Number& value) {
    std::visit([&](auto plain) { put(index, plain); }, value);
  }

  template <class Value>
  void each(Value value) {
    const int64_t count = size();
    if constexpr (std::is_same_v<decltype(value(0)), double>) {
      if (!whole_) {
        fill_each(array_.real.data(), count, value);
        return round_all(array_.dtype, array_.real);
      }
    }
    for (int64_t index = 0; index < count; ++index) put(index, value(index));
  }

 private:
  Array& array_;
  bool whole_;
};

void draw(const Fill& fill, const Random& random, Writer& writer) {
  const std::vector<Number>& numbers = fill.numbers;
  const double first = numbers.empty() ? 0 : as_double(numbers[0]);
  const double second = numbers.size() < 2 ? 0 : as_double(numbers[1]);
  const auto bounded = [&](int64_t i) {
    return random.integer(i, std::get<int64_t>(numbers[0]), std::get<int64_t>(numbers[1]));
  };
  switch (fill.kind) {
    case Fill::Kind::normal:
      return writer.each([=](int64_t i) { return first + second * random.normal(i); });
    case Fill::Kind::uniform:
      return writer.each([=](int64_t i) { return first + (second - first) * random.uniform(i); });
    case Fill::Kind::integers: {
      const double scale = as_double(numbers[2]);
      if (scale == 1) return writer.each(bounded);
      return writer.each([&](int64_t i) { return static_cast<double>(bounded(i)) * scale; });
    }
    case Fill::Kind::exponents:
      return writer.each([&](int64_t i) {
        const double size = std::ldexp(1 + random.uniform(3 * i + 1), static_cast<int>(bounded(3 * i)));
        return (random.bits(3 * i + 2) & 1) != 0 ? -size : size;
      });
    case Fill::Kind::ramp:
      return writer.each([&](int64_t i) { return first + second * static_cast<double>(i); });
    case Fill::Kind::choice:
      return writer.each([&](int64_t i) { return numbers[random.integer(i, 0, std::ssize(numbers) - 1)]; });
    case Fill::Kind::values:
      return writer.each([&](int64_t i) { return numbers[i % std::ssize(numbers)]; });
    case Fill::Kind::unset:
      return;
  }
}

}  // namespace

double as_double(const Number& number) {
  return std::visit([](auto plain) { return static_cast<double>(plain); }, number);
}

Fill Fill::patched(const Patch& patch) const {
  Fill result = *this;
  result.patches.push_back(patch);
  return result;
}

namespace fill {

Fill normal(double mean, double deviation) { return {Fill::Kind::normal, {mean, deviation}}; }
Fill uniform(double low, double high) { return {Fill::Kind::uniform, {low, high}}; }
Fill integers(int64_t low, int64_t high, double scale) { return {Fill::Kind::integers, {low, high, scale}}; }
Fill exponents(int64_t low, int64_t high) { return {Fill::Kind::exponents, {low, high}}; }
Fill ramp(double start, double step) { return {Fill::Kind::ramp, {start, step}}; }
Fill choice(std::vector<Number> among) { return {Fill::Kind::choice, std::move(among)}; }
Fill values(std::vector<Number> list) { return {Fill::Kind::values, std::move(list)}; }
Fill constant(Number value) { return values({value}); }
Fill unset() { return {Fill::Kind::unset, {}}; }

}  // namespace fill

Array generate(const Fill& fill, DType dtype, const Shape& sizes, uint64_t seed, std::string_view name) {
  Array array = Array::zeros(dtype, sizes);
  Writer writer(array);
  draw(fill, Random(seed, name), writer);
  for (const Patch& patch : fill.patches) {
    int64_t index = patch.start < 0 ? patch.start + writer.size() : patch.start;
    for (int64_t done = 0; done < patch.count && index >= 0 && index < writer.size();
         ++done, index += patch.step) {
      writer.put(index, patch.value);
    }
  }
  return array;
}

}  // namespace crossref::inline opinfo
