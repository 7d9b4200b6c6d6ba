#include "reports/results/packed_result.h"

#include <cstring>
#include <stdexcept>
#include <type_traits>

namespace crossref::inline reports {
namespace {

template <class T, class Record>
concept Is = std::is_same_v<std::remove_const_t<T>, Record>;

// Each record lists its members once, for both directions.
void members(auto& visit, Is<Witness> auto& r) { visit(r.output, r.argument, r.index, r.want, r.tolerance); }
void members(auto& visit, Is<ErrorMap> auto& r) { visit(r.sizes, r.rows, r.histogram); }
void members(auto& visit, Is<Failure> auto& r) {
  visit(r.check, r.message, r.error, r.excuse, r.witness, r.map, r.incoming_layout);
}
void members(auto& visit, Is<SkippedCheck> auto& r) { visit(r.check, r.reason, r.kind); }
void members(auto& visit, Is<TensorTags> auto& r) {
  visit(r.name, r.sizes, r.layout, r.values, r.nan, r.inf, r.minus_inf);
}
void members(auto& visit, Is<ArgumentTag> auto& r) { visit(r.name, r.value); }
void members(auto& visit, Is<Tags> auto& r) { visit(r.axis, r.size, r.tensors, r.arguments); }
void members(auto& visit, Is<StatedLayout> auto& r) {
  visit(r.source, r.output, r.dtype, r.sizes, r.strides);
}
void members(auto& visit, Is<Findings> auto& r) {
  visit(r.passes, r.failures, r.skips, r.layouts, r.allowances);
}
void members(auto& visit, Is<Result> auto& r) {
  visit(r.op, r.backend, r.dtype, r.sample, r.findings, r.unchecked, r.ran, r.reference, r.refusal, r.rmse,
        r.noise, r.seconds, r.case_json, r.replay, r.flaky, r.sequel, r.place, r.tags, r.skip, r.required,
        r.eager_only, r.status, r.note);
}

struct Packer {
  std::string bytes;

  void operator()(const auto&... values) { (put(values), ...); }

  template <class T>
  void put(const T& value) {
    if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      put(static_cast<uint32_t>(value.size()));
      bytes += value;
    } else if constexpr (requires { value.begin(); }) {
      put(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) put(item);
    } else {
      members(*this, value);
    }
  }
};

struct Unpacker {
  std::string_view bytes;

  void operator()(auto&... values) { (get(values), ...); }

  void require(std::size_t count) const {
    if (count > bytes.size()) throw std::runtime_error("a worker's result is damaged");
  }

  std::string_view take(std::size_t count) {
    require(count);
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }

  std::size_t length() {
    uint32_t count = 0;
    get(count);
    require(count);
    return count;
  }

  template <class T>
  void get(T& value) {
    if constexpr (requires { value.has_value(); }) {
      if (take(1)[0] != 0) get(value.emplace(typename T::value_type()));
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = take(length());
    } else if constexpr (requires { value.begin(); }) {
      value.resize(length());
      for (auto& item : value) get(item);
    } else {
      members(*this, value);
    }
  }
};

}  // namespace

std::string pack(const Result& result) {
  Packer packer;
  packer.bytes.reserve(256);
  packer.put(result);
  return std::move(packer.bytes);
}

Result unpack_result(std::string_view bytes) {
  Result result;
  Unpacker{bytes}.get(result);
  return result;
}

}  // namespace crossref::inline reports
