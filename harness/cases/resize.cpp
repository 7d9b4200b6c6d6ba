#include "harness/cases/resize.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "opinfo/case/strides.h"

namespace crossref::harness {
namespace {

bool is_dim_argument(const std::string& name) {
  return name.find("dim") != std::string::npos || name == "axis";
}

/// Resizes a tensor, and keeps its dimension order in memory, its gaps and its zero strides.
void set_sizes(TensorSpec& tensor, const Shape& sizes) {
  if (tensor.strides && tensor.sizes.size() == sizes.size()) {
    const Shape old = *tensor.strides;
    Shape order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::ranges::stable_sort(order, {},
                             [&](int64_t dim) { return std::pair(old[dim], tensor.sizes[dim] > 1); });
    int64_t old_reach = 1;
    int64_t reach = 1;
    for (const int64_t dim : order) {
      if (old[dim] == 0) continue;
      (*tensor.strides)[dim] = std::max<int64_t>(reach + old[dim] - old_reach, 1);
      // The stride of a dimension of size 1 says nothing about the next stride.
      if (tensor.sizes[dim] <= 1 && old[dim] != old_reach) continue;
      old_reach = old[dim] * std::max<int64_t>(tensor.sizes[dim], 1);
      reach = (*tensor.strides)[dim] * std::max<int64_t>(sizes[dim], 1);
    }
  } else {
    tensor.strides.reset();
  }
  tensor.sizes = sizes;
  for (Patch& patch : tensor.fill.patches) {
    if (patch.start >= numel(sizes)) patch.start = numel(sizes) / 2;
  }
}

Array cut(const Array& values, const Shape& sizes, Keep keep) {
  const Shape strides = contiguous_strides(values.sizes);
  int64_t offset = 0;
  for (std::size_t dim = 0; dim < sizes.size() && keep == Keep::tail; ++dim)
    offset += (values.sizes[dim] - sizes[dim]) * strides[dim];
  return strided_copy(values, sizes, strides, offset);
}

void replace_integers(Value& value, int64_t from, int64_t to) {
  if (auto* number = value.as<int64_t>(); number != nullptr && *number == from) *number = to;
  if (auto* list = value.as<Value::List>()) {
    for (Value& item : *list) replace_integers(item, from, to);
  }
}

/// Updates the arguments of a `from` call to match those of the outer call with the same name or fill name.
void follow(const Arguments& outer, Arguments& inner) {
  for (auto& [name, value] : inner.items) {
    auto* tensor = value.as<TensorSpec>();
    if (tensor == nullptr) {
      if (const Value* own = outer.find(name); own != nullptr && own->as<TensorSpec>() == nullptr)
        value = *own;
      continue;
    }
    const std::string seed_name = tensor->fill_name.empty() ? name : tensor->fill_name;
    outer.for_each_tensor([&](const std::string& own_name, const TensorSpec& own) {
      if ((own.fill_name.empty() ? own_name : own.fill_name) != seed_name || own.from) return;
      *tensor = {.dtype = own.dtype, .sizes = own.sizes, .fill = own.fill, .fill_name = seed_name};
      if (is_expanded(own.sizes, own.actual_strides())) tensor->strides = own.strides;
    });
  }
}

/// Returns false if a `from` call is no longer valid.
bool update_saved_results(Case& call) {
  bool valid = true;
  std::map<Shape, Shape> moves;
  const Arguments outer = call.args;
  call.args.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
    if (!tensor.from) return;
    EarlierCall earlier = *tensor.from;
    follow(outer, earlier.args);
    const std::vector<TensorSpec> results = predict(earlier.op, earlier.args, call.seed);
    valid = valid && earlier.output < std::ssize(results);
    if (!valid) return;
    moves[tensor.sizes] = results[earlier.output].sizes;
    set_sizes(tensor, results[earlier.output].sizes);
    tensor.from = std::make_shared<EarlierCall>(std::move(earlier));
  });
  call.args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
    if (name.starts_with("grad") && moves.contains(tensor.sizes))
      set_sizes(tensor, Shape(moves.at(tensor.sizes)));
  });
  return valid;
}

Case with_wrapped_indices(Case call, int64_t size) {
  call.args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
    if (facts(tensor.dtype).category != Category::integer || facts(tensor.dtype).bytes < 4 || tensor.from ||
        tensor.stored)
      return;
    Array values = generate(tensor.fill, tensor.dtype, tensor.sizes, call.seed,
                            tensor.fill_name.empty() ? name : tensor.fill_name);
    for (int64_t& index : values.whole) index %= std::max<int64_t>(size, 1);
    set_values(tensor, values);
  });
  return call;
}

/// Guesses new sizes for a backward op's incoming gradient, which must match a forward result that is not
/// given.
std::optional<Case> with_fitting_gradient(const Subject& subject, const Case& call, const SizeGroup& group,
                                          int64_t size) {
  const auto is_gradient = [](const Arguments::Item& item) {
    return item.name.starts_with("grad") && item.value.as<TensorSpec>() != nullptr;
  };
  const auto item = std::ranges::find_if(call.args.items, is_gradient);
  const std::size_t dim = group.dims[0].second;
  if (item == call.args.items.end() || item->name == group.dims[0].first) return std::nullopt;
  Shape sizes = item->value.as<TensorSpec>()->sizes;
  if (dim >= sizes.size()) return std::nullopt;
  const int64_t scaled = sizes[dim] * size / group.size;
  for (const int64_t guess :
       {sizes[dim] - group.size + size, scaled, scaled + 1, scaled - 1, scaled + 2, scaled - 2}) {
    if (guess < 1) continue;
    Case changed = call;
    sizes[dim] = guess;
    set_sizes(changed.args.tensor(item->name), sizes);
    if (std::optional<Case> valid = settled(subject, std::move(changed))) return valid;
  }
  return std::nullopt;
}

}  // namespace

TensorSpec& spec_named(Arguments& args, const std::string& name) {
  TensorSpec* found = nullptr;
  args.for_each_tensor(
      [&](const std::string& own, TensorSpec& tensor) { found = own == name ? &tensor : found; });
  if (found == nullptr) no_such_argument(name, "tensor");
  return *found;
}

void set_values(TensorSpec& tensor, const Array& values) {
  std::vector<Number> numbers(values.whole.begin(), values.whole.end());
  numbers.insert(numbers.end(), values.real.begin(), values.real.end());
  tensor.stored.reset();
  tensor.from.reset();
  tensor.fill = numbers.empty() ? Fill() : fill::values(numbers);
  constexpr std::size_t most_patches = 4;
  if (numbers.size() <= 2 * most_patches || is_complex(values.dtype)) return;
  const auto same = [](const Number& a, const Number& b) {
    return a == b || (std::isnan(as_double(a)) && std::isnan(as_double(b)));
  };
  for (std::size_t usual = 0; usual <= most_patches; ++usual) {
    Fill brief = fill::constant(numbers[usual]);
    for (std::size_t i = 0; i < numbers.size() && brief.patches.size() <= most_patches; ++i) {
      if (!same(numbers[i], numbers[usual]))
        brief.patches.push_back({.start = static_cast<int64_t>(i), .value = numbers[i]});
    }
    if (brief.patches.size() > most_patches) continue;
    tensor.fill = brief;
    return;
  }
}

std::vector<SizeGroup> size_groups(const Case& call) {
  std::map<int64_t, SizeGroup, std::greater<>> by_size;
  std::map<std::string, std::size_t> ranks;
  call.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    ranks[name] = tensor.sizes.size();
    for (std::size_t dim = 0; dim < tensor.sizes.size() && !tensor.from; ++dim) {
      if (tensor.sizes[dim] <= 1) continue;
      by_size[tensor.sizes[dim]].size = tensor.sizes[dim];
      by_size[tensor.sizes[dim]].dims.emplace_back(name, dim);
    }
  });
  std::vector<SizeGroup> groups;
  const auto add = [&](const SizeGroup& group) {
    if (std::ranges::count(groups, group.dims, &SizeGroup::dims) == 0) groups.push_back(group);
  };
  for (const auto& [size, all] : by_size) add(all);
  for (const auto& [size, all] : by_size) {
    for (const auto& place : all.dims) {
      const auto add_those = [&, whole = all](auto belongs) {
        SizeGroup part = whole;
        std::erase_if(part.dims, std::not_fn(belongs));
        add(part);
      };
      add_those([&](const auto& other) {
        return ranks[other.first] - other.second == ranks[place.first] - place.second;
      });
      add_those([&](const auto& other) { return other.second == place.second; });
      add_those([&](const auto& other) { return other == place; });
    }
  }
  for (std::size_t i = 0, count = groups.size(); i < count; ++i) {
    const auto holds = [&](const Arguments::Item& item) {
      const auto is_size = [&](const Value& value) {
        return value.as<int64_t>() != nullptr && *value.as<int64_t>() == groups[i].size;
      };
      const auto* list = item.value.as<Value::List>();
      return !is_dim_argument(item.name) &&
             (list != nullptr ? std::ranges::any_of(*list, is_size) : is_size(item.value));
    };
    if (std::ranges::any_of(call.args.items, holds)) groups.push_back({groups[i].size, groups[i].dims, true});
  }
  return groups;
}

std::optional<Case> settled(const Subject& subject, Case call) {
  try {
    if (!update_saved_results(call)) return std::nullopt;
    // A case that tests invalid input stays invalid. The caller can tell from the error whether it is the
    // same case.
    if (!subject.info.reference || call.outcome != Outcome::value) return call;
    const Outputs results = subject.info.reference(make_inputs(call.args, call.seed).values);
    for (std::size_t i = 0; i < std::min(results.size(), subject.op->schema.returns.size()); ++i) {
      const Parameter* target = subject.op->schema.find(subject.op->schema.returns[i]);
      if (target == nullptr || !target->is_out || target->list) continue;
      TensorSpec& out = call.args.tensor(target->name);
      if (numel(out.sizes) > 0) set_sizes(out, results[i].value.sizes);
    }
    return call;
  } catch (const Uncovered&) {
    return subject.reference == ReferenceKind::eigen ? std::optional(call) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::optional<Case> resized(const Subject& subject, const Case& call, const Args& values,
                            const SizeGroup& group, int64_t size, Keep keep) {
  Case changed = call;
  changed.args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
    Shape sizes = tensor.sizes;
    for (const auto& [owner, dim] : group.dims) {
      if (owner == name) sizes[dim] = size;
    }
    if (sizes == tensor.sizes) return;
    set_sizes(tensor, sizes);
    if (tensor.fill.kind == Fill::Kind::unset || (keep == Keep::fill && !tensor.stored)) return;
    if (size <= group.size) set_values(tensor, cut(tensor_named(values, name), sizes, keep));
  });
  for (auto& [name, value] : changed.args.items) {
    if (group.with_integers && !is_dim_argument(name)) replace_integers(value, group.size, size);
  }
  if (std::optional<Case> valid = settled(subject, changed)) return valid;
  if (std::optional<Case> valid = settled(subject, with_wrapped_indices(changed, size))) return valid;
  return with_fitting_gradient(subject, changed, group, size);
}

std::vector<Case> squeezed(const Case& call) {
  std::size_t rank = 0;
  call.args.for_each_tensor(
      [&](const std::string&, const TensorSpec& tensor) { rank = std::max(rank, tensor.sizes.size()); });
  std::vector<Case> calls;
  for (std::size_t dim = 0; dim < rank; ++dim) {
    Case changed = call;
    bool fits = true;
    changed.args.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
      if (tensor.sizes.size() != rank) return;
      fits = fits && tensor.sizes[dim] == 1;
      tensor.sizes.erase(tensor.sizes.begin() + static_cast<int64_t>(dim));
      if (tensor.strides) tensor.strides->erase(tensor.strides->begin() + static_cast<int64_t>(dim));
    });
    if (!fits) continue;
    const auto renumber = [&](Value& value) {
      auto* number = value.as<int64_t>();
      if (number != nullptr && *number > static_cast<int64_t>(dim)) --*number;
      if (number != nullptr && *number < static_cast<int64_t>(dim) - static_cast<int64_t>(rank)) ++*number;
    };
    for (auto& [name, value] : changed.args.items) {
      if (!is_dim_argument(name)) continue;
      renumber(value);
      if (auto* list = value.as<Value::List>()) std::ranges::for_each(*list, renumber);
    }
    calls.push_back(std::move(changed));
  }
  return calls;
}

}  // namespace crossref::harness
