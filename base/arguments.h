// The named arguments of one op call. The tensor type is a template parameter, because a case holds
// descriptions of tensors while a reference holds their values.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace crossref::inline base {

using None = std::monostate;
inline constexpr None none{};

/// The value of one argument. Dtypes, memory formats, layouts and devices are stored as strings.
template <class Tensor>
struct BasicValue {
  using List = std::vector<BasicValue>;
  std::variant<None, bool, int64_t, double, std::string, Tensor, List> data;

  BasicValue() = default;
  BasicValue(None /*unused*/) {}
  BasicValue(bool flag) : data(flag) {}
  BasicValue(int number) : data(int64_t{number}) {}
  BasicValue(int64_t number) : data(number) {}
  BasicValue(double number) : data(number) {}
  BasicValue(const char* word) : data(std::string(word)) {}
  BasicValue(std::string word) : data(std::move(word)) {}
  BasicValue(Tensor tensor) : data(std::move(tensor)) {}
  BasicValue(List items) : data(std::move(items)) {}
  BasicValue(const std::vector<int64_t>& numbers) : data(List(numbers.begin(), numbers.end())) {}

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&data);
  }
  template <class T>
  [[nodiscard]] T* as() {
    return std::get_if<T>(&data);
  }
  [[nodiscard]] bool is_none() const { return as<None>() != nullptr; }
};

/// Calls `visit(name, tensor)` for each tensor in a value. Those in a list are named "tensors[0]" and so on.
template <class Value, class Visit>
void visit_tensors(const std::string& name, Value& value, const Visit& visit) {
  if (auto* tensor = std::get_if<5>(&value.data)) {
    visit(name, *tensor);
  } else if (auto* list = std::get_if<6>(&value.data)) {
    for (std::size_t i = 0; i < list->size(); ++i) {
      if ((*list)[i].data.index() >= 5)
        visit_tensors(name + "[" + std::to_string(i) + "]", (*list)[i], visit);
    }
  }
}

/// Returns a copy of the value in which each tensor is replaced by `convert(name, tensor)`.
template <class To, class From, class Convert>
BasicValue<To> map_tensors(const std::string& name, const BasicValue<From>& value, const Convert& convert) {
  return std::visit(
      [&]<class T>(const T& held) -> BasicValue<To> {
        if constexpr (std::same_as<T, From>) {
          return convert(name, held);
        } else if constexpr (std::same_as<T, typename BasicValue<From>::List>) {
          typename BasicValue<To>::List list;
          for (const auto& item : held)
            list.push_back(map_tensors<To>(name + "[" + std::to_string(list.size()) + "]", item, convert));
          return list;
        } else {
          return held;
        }
      },
      value.data);
}

/// Throws std::logic_error: a formula or rule asked for an argument that the op's schema does not have.
[[noreturn]] void no_such_argument(std::string_view name, std::string_view type);

template <class Tensor>
struct BasicArguments {
  using Value = BasicValue<Tensor>;
  struct Item {
    std::string name;
    Value value;
  };
  std::vector<Item> items;

  BasicArguments() = default;
  BasicArguments(std::initializer_list<Item> list) : items(list) {}

  [[nodiscard]] const Value* find(std::string_view name) const {
    for (const Item& item : items) {
      if (item.name == name) return &item.value;
    }
    return nullptr;
  }
  [[nodiscard]] Value* find(std::string_view name) {
    return const_cast<Value*>(std::as_const(*this).find(name));
  }

  void set(std::string_view name, Value value) {
    if (Value* old = find(name)) {
      *old = std::move(value);
    } else {
      items.push_back({std::string(name), std::move(value)});
    }
  }

  /// A copy with some arguments added or replaced.
  [[nodiscard]] BasicArguments with(const BasicArguments& changes) const {
    BasicArguments changed = *this;
    for (const Item& item : changes.items) changed.set(item.name, item.value);
    return changed;
  }

  /// Whether the argument is there and not None.
  [[nodiscard]] bool has(std::string_view name) const {
    const Value* value = find(name);
    return value != nullptr && !value->is_none();
  }

  /// Returns null if the argument is missing, is None, or has another type.
  template <class T>
  [[nodiscard]] const T* get_if(std::string_view name) const {
    const Value* value = find(name);
    return value != nullptr ? value->template as<T>() : nullptr;
  }

  [[nodiscard]] const Tensor* optional_tensor(std::string_view name) const { return get_if<Tensor>(name); }
  [[nodiscard]] const Tensor& tensor(std::string_view name) const { return get<Tensor>(name, "tensor"); }
  [[nodiscard]] Tensor& tensor(std::string_view name) {
    return const_cast<Tensor&>(get<Tensor>(name, "tensor"));
  }
  [[nodiscard]] bool flag(std::string_view name) const { return get<bool>(name, "bool"); }
  [[nodiscard]] const std::string& word(std::string_view name) const {
    return get<std::string>(name, "string");
  }
  [[nodiscard]] const typename Value::List& list(std::string_view name) const {
    return get<typename Value::List>(name, "list");
  }

  /// An int, or a Scalar that holds an int or a bool.
  [[nodiscard]] int64_t integer(std::string_view name) const {
    const bool* truth = get_if<bool>(name);
    return truth != nullptr ? int64_t{*truth} : get<int64_t>(name, "integer");
  }

  /// A float, or any Scalar.
  [[nodiscard]] double number(std::string_view name) const {
    const auto* real = get_if<double>(name);
    return real != nullptr ? *real : static_cast<double>(integer(name));
  }

  /// Reads an int list. None gives an empty list, and a single int gives a list of one.
  [[nodiscard]] std::vector<int64_t> integers(std::string_view name) const {
    if (const auto* single = get_if<int64_t>(name)) return {*single};
    std::vector<int64_t> numbers;
    if (!has(name)) return numbers;
    for (const Value& item : list(name)) numbers.push_back(std::get<int64_t>(item.data));
    return numbers;
  }

  template <class Visit>
  void for_each_tensor(const Visit& visit) {
    for (Item& item : items) visit_tensors(item.name, item.value, visit);
  }
  template <class Visit>
  void for_each_tensor(const Visit& visit) const {
    for (const Item& item : items) visit_tensors(item.name, item.value, visit);
  }

 private:
  template <class T>
  [[nodiscard]] const T& get(std::string_view name, std::string_view type) const {
    const T* value = get_if<T>(name);
    if (value == nullptr) no_such_argument(name, type);
    return *value;
  }
};

}  // namespace crossref::inline base
