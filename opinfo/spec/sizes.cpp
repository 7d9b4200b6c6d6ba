#include "opinfo/spec/sizes.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/input_error.h"
#include "opinfo/spec/packed_tensors.h"
#include "opinfo/spec/structures.h"

namespace crossref::inline opinfo {
namespace {

/// A case lists each element of a tensor with a structure, and hundreds of cases have the usual sizes.
constexpr int64_t largest_usual_structure = int64_t{1} << 16;

std::set<std::string> symbols_in(const Expr& expr) {
  std::set<std::string> names;
  walk(expr, [&](const Expr& part) {
    if (part.kind == Expr::Kind::symbol) names.insert(part.symbol->name);
  });
  return names;
}

bool is_split_into_blocks(const Spec& spec, const std::string& size) {
  return std::ranges::any_of(spec.args, [&](const SpecArgument& arg) {
    const auto divides_it = [&](const Expr& expr) {
      return expr.function.ends_with("div") && symbols_in(expr.operands[0]).contains(size);
    };
    return arg.tensor && is_packed_part(spec, arg.name) && std::ranges::any_of(arg.tensor->sizes, divides_it);
  });
}

void require_small(const Spec& spec, const Sizes& usual) {
  for (const auto& [name, tensor, choices] : spec.args) {
    const int64_t most = tensor && tensor->structure ? largest_usual_structure : largest_size;
    if (tensor && extent_at(*tensor, usual) > static_cast<double>(most))
      throw InputError(text("{}: args.{}: the tensor has more than {} elements at the usual sizes", spec.path,
                            name, most));
  }
}

struct Fit {
  int violations = 0;
  double elements = 0;
  double work = 0;
};

struct Budget {
  double elements = HUGE_VAL;
  double work = HUGE_VAL;

  [[nodiscard]] bool covers(const Fit& fit) const { return fit.elements <= elements && fit.work <= work; }
};

/// The greatest distance from the last dimension at which this size appears in any tensor.
std::size_t depth_of(const Spec& spec, const std::string& size) {
  if (size == leading_dims) return SIZE_MAX;
  std::size_t depth = 0;
  for (const SpecArgument& arg : spec.args) {
    for (std::size_t i = 0; arg.tensor && i < arg.tensor->sizes.size(); ++i) {
      if (symbols_in(arg.tensor->sizes[i]).contains(size))
        depth = std::max(depth, arg.tensor->sizes.size() - 1 - i);
    }
  }
  return depth;
}

Fit fit_of(const Spec& spec, Sizes sizes) {
  Fit fit;
  for (const SpecArgument* arg : structured_arguments(spec)) {
    if (!structure_fits(spec, *arg->tensor, sizes)) ++fit.violations;
  }
  for (const Expr& constraint : spec.constraints) {
    if (as_double(number_at(constraint, sizes).value_or(0.0)) == 0) ++fit.violations;
  }
  for (const SpecArgument& arg : spec.args) {
    const std::optional<Shape> shape = arg.tensor ? shape_at(*arg.tensor, sizes) : Shape{0};
    // The reference holds each packed value as it does any other.
    const int per_word = arg.tensor && arg.tensor->packed ? 2 * facts(*arg.tensor->dtype).bytes : 1;
    if (shape) fit.elements += static_cast<double>(numel(*shape)) * per_word;
    if (!shape) ++fit.violations;
  }
  if (!packed_misfit(spec, sizes).empty()) ++fit.violations;
  if (spec.work) fit.work = as_double(number_at(*spec.work, sizes).value_or(HUGE_VAL));
  return fit;
}

/// Scales that fit their values only by chance, as transposed ones may, are a mistake in the spec. So they
/// must also fit where one size is larger. `unpacked` is the spec without its packing.
void require_fitting_blocks(const Spec& spec, const Spec& unpacked, const Sizes& usual) {
  std::vector<Sizes> trials = {usual};
  for (const SpecSize& size : spec.sizes) {
    Sizes grown = usual;
    grown[size.name] = allowed_near(size, 7 * usual.at(size.name)).at(0);
    if (fit_of(unpacked, grown).violations == 0) trials.push_back(std::move(grown));
  }
  for (const Sizes& sizes : trials) {
    if (const std::string misfit = packed_misfit(spec, sizes); !misfit.empty())
      throw InputError(text("{}: {}", spec.path, misfit));
  }
}

/// The values that are worth a try for one size, the nearest to `from` first.
Shape candidates(const SpecSize& size, int64_t from, const Sizes& others) {
  std::set<int64_t> values(size.among.begin(), size.among.end());
  const auto add = [&](int64_t wanted) {
    for (const int64_t value : allowed_near(size, std::max<int64_t>(wanted, 1))) values.insert(value);
  };
  for (int64_t small = 1; small <= 64; ++small) add(small);
  for (int64_t power = 128; power <= 1 << 18; power *= 2) add(power);
  for (const auto& [name, other] : others) {
    for (const int64_t related : {other, other + 1, 2 * other, 3 * other, 4 * other, other / 2}) add(related);
  }
  Shape sorted(values.begin(), values.end());
  std::ranges::stable_sort(sorted, {}, [&](int64_t value) { return std::abs(value - from); });
  return sorted;
}

/// Changes one size at a time while that meets more constraints, and then tries random changes of several.
std::optional<Sizes> search(const Spec& spec, Sizes sizes, const Sizes& pinned, Budget budget, int draws) {
  int violations = fit_of(spec, sizes).violations;
  const auto take_if_better = [&](const Sizes& changed) {
    const Fit fit = fit_of(spec, changed);
    if (fit.violations >= violations || !budget.covers(fit)) return false;
    sizes = changed;
    violations = fit.violations;
    return true;
  };
  std::map<std::string, Shape> choices;
  for (int before = INT32_MAX; violations > 0 && std::exchange(before, violations) > violations;) {
    for (const SpecSize& size : spec.sizes) {
      if (pinned.contains(size.name) || violations == 0) continue;
      Sizes changed = sizes;
      for (const int64_t value : choices[size.name] = candidates(size, sizes.at(size.name), sizes)) {
        changed[size.name] = value;
        if (take_if_better(changed)) break;
      }
    }
  }
  Random random(0, "sizes");
  for (int draw = 0; draw < draws && violations > 0; ++draw) {
    Sizes changed = sizes;
    for (const auto& [name, values] : choices) {
      const int64_t reach = std::min<int64_t>(std::ssize(values), int64_t{2} << random.between(0, 6));
      if (reach > 0) changed[name] = values[random.between(0, reach - 1)];
    }
    take_if_better(changed);
  }
  return violations == 0 ? std::optional(sizes) : std::nullopt;
}

/// Finds the one unknown symbol of an expression that grows with it, such as `batch + 1`.
void solve(const Expr& expr, int64_t value, Sizes& sizes) {
  std::set<std::string> unknown = symbols_in(expr);
  std::erase_if(unknown, [&](const std::string& name) { return sizes.contains(name); });
  if (unknown.size() != 1) return;
  int64_t& guess = sizes[*unknown.begin()];
  int64_t low = 0;
  for (int64_t high = int64_t{1} << 31; low < high;) {
    guess = low + (high - low) / 2;
    if (as_double(number_at(expr, sizes).value_or(HUGE_VAL)) < static_cast<double>(value)) {
      low = guess + 1;
    } else {
      high = guess;
    }
  }
  guess = low + 1;
  const bool is_ambiguous = whole_at(expr, sizes) == value;
  guess = low;
  if (is_ambiguous || whole_at(expr, sizes) != value) sizes.erase(*unknown.begin());
}

}  // namespace

bool is_innermost(const Spec& spec, const std::string& size) {
  return std::ranges::any_of(spec.args, [&](const SpecArgument& arg) {
    return arg.tensor && !arg.tensor->structure && !arg.tensor->sizes.empty() &&
           symbols_in(arg.tensor->sizes.back()).contains(size);
  });
}

bool bounds_lengths(const Spec& spec, const std::string& size) {
  return std::ranges::any_of(structured_arguments(spec), [&](const SpecArgument* arg) {
    const Structure& structure = *arg->tensor->structure;
    return holds_lengths(structure) && symbols_in(structure.bound) == std::set{size};
  });
}

Shape allowed_near(const SpecSize& size, int64_t wanted) {
  if (!size.among.empty())
    return {std::ranges::min(size.among, {}, [&](int64_t value) { return std::abs(value - wanted); })};
  wanted = std::clamp(wanted, size.least, size.most);
  const int64_t below = wanted - (wanted % size.multiple + size.multiple) % size.multiple;
  Shape values;
  if (below != wanted && below <= size.most - size.multiple) values.push_back(below + size.multiple);
  if (below >= size.least) values.push_back(below);
  return values;
}

Sizes usual_sizes(const Spec& spec) {
  // Rows are longer than a vector and have a tail. No two sizes are equal, so that a kernel cannot confuse
  // them unnoticed.
  int64_t inner = 37;
  int64_t outer = 5;
  Sizes start;
  for (const SpecSize& size : spec.sizes) {
    int64_t& next = is_innermost(spec, size.name) ? inner : outer;
    // The total length of packed sequences is larger, so that they have more than one token each.
    const int64_t wanted = bounds_lengths(spec, size.name) ? next + 40 : next;
    // A row of packed values has several blocks, so that each scale has a neighbour.
    const int64_t blocks = is_split_into_blocks(spec, size.name) ? (next == 37 ? 3 : 2) * size.multiple : 0;
    start[size.name] = allowed_near(size, size.usual.value_or(std::max(wanted, blocks))).at(0);
    next = next == 5 ? 3 : next == 3 ? 6 : next == 37 ? 19 : next + 1;
  }
  Spec unpacked{.sizes = spec.sizes, .constraints = spec.constraints, .args = spec.args};
  for (SpecArgument& arg : unpacked.args) {
    if (arg.tensor) arg.tensor->packed.reset();
  }
  const std::optional<Sizes> found = search(unpacked, start, {}, {}, 20000);
  if (found) require_fitting_blocks(spec, unpacked, *found);
  require_small(spec, found.value_or(start));
  if (found) return *found;
  throw InputError(
      text(R"({}: no sizes were found that meet the constraints. Give some as "usual", or write )"
           "a size that others decide as an expression",
           spec.path));
}

std::optional<Sizes> sizes_with(const Spec& spec, const Sizes& usual, const Sizes& pinned, double budget) {
  struct Attempt {
    int64_t inner;  ///< The most for the other sizes that are last dimensions,
    int64_t outer;  ///< and for the rest.
    double share;   ///< Of the budget.
    double work;    ///< In budgets.
  };
  constexpr int64_t any = INT64_MAX;
  const Fit base = fit_of(spec, usual);
  // All sizes shrink together, since shrinking one alone would usually make it 1.
  for (const auto [inner, outer, share, work] : {Attempt{any, any, 0.125, 1},
                                                 {any, 2, 0.25, 1},
                                                 {2, 2, 1, 1},
                                                 {any, 1, 1, 8},
                                                 {1, 1, 1, 8},
                                                 {any, any, 1, 8}}) {
    const Budget limit{std::max(share * budget, 2 * base.elements), std::max(work * budget, 2 * base.work)};
    Sizes start = pinned;
    for (const SpecSize& size : spec.sizes) {
      const int64_t most = is_innermost(spec, size.name) ? inner : outer;
      start.emplace(size.name, allowed_near(size, std::min(most, usual.at(size.name))).at(0));
    }
    if (!limit.covers(fit_of(spec, start))) continue;
    if (std::optional<Sizes> found = search(spec, start, pinned, limit, 50)) return found;
  }
  return std::nullopt;
}

Sizes halved_to(const Spec& spec, Sizes sizes, double elements) {
  std::vector<SpecSize> order = spec.sizes;
  std::ranges::stable_sort(order, std::greater(),
                           [&](const SpecSize& size) { return depth_of(spec, size.name); });
  // Last dimensions get the full budget, since a row as long as a vocabulary is worth its cost.
  for (const bool inner : {false, true}) {
    const double most = inner ? std::max(elements, element_budget) : elements;
    const Budget budget{most, 4 * most};
    // A constraint may let a size shrink only after a later one has.
    for (Sizes before; std::exchange(before, sizes) != sizes;) {
      for (const SpecSize& size : order) {
        while ((inner || !is_innermost(spec, size.name)) && !budget.covers(fit_of(spec, sizes))) {
          Sizes smaller = sizes;
          const int64_t half = smaller[size.name] = allowed_near(size, (sizes.at(size.name) + 1) / 2).at(0);
          if (half < 2 || half >= sizes.at(size.name) || fit_of(spec, smaller).violations > 0) break;
          sizes = std::move(smaller);
        }
      }
    }
  }
  return sizes;
}

double elements_at(const Spec& spec, const Sizes& sizes) { return fit_of(spec, sizes).elements; }

Sizes sizes_of_call(const Spec& spec, const Args& args) {
  std::vector<std::pair<const Expr*, int64_t>> equations;
  for (const SpecArgument& arg : spec.args) {
    const Array* array = arg.tensor ? args.optional_tensor(arg.name) : nullptr;
    const std::size_t rank = array != nullptr ? std::min(arg.tensor->sizes.size(), array->sizes.size()) : 0;
    for (std::size_t back = 1; back <= rank; ++back)
      equations.emplace_back(&arg.tensor->sizes.end()[-back], array->sizes.end()[-back]);
    const auto* whole = args.get_if<int64_t>(arg.name);
    if (whole != nullptr && arg.choices.size() == 1 && arg.choices[0].as<Expr>() != nullptr)
      equations.emplace_back(arg.choices[0].as<Expr>(), *whole);
  }
  Sizes sizes;
  for (const SpecSize& size : spec.sizes) {
    if (size.among.size() == 1) sizes[size.name] = size.among[0];
  }
  // A replayed call may have another size than the one that the spec fixes.
  for (const auto& [expr, value] : equations) {
    if (expr->kind == Expr::Kind::symbol) sizes[expr->symbol->name] = value;
  }
  for (std::size_t known = SIZE_MAX; std::exchange(known, sizes.size()) != sizes.size();) {
    for (const auto& [expr, value] : equations) solve(*expr, value, sizes);
  }
  return sizes;
}

Sizes sizes_of_example(const Spec& spec, const Arguments& example) {
  Args shapes;
  Sizes found;
  for (const auto& [name, value] : example.items) {
    shapes.set(name, map_tensors<Array>(name, value, [](const std::string&, const TensorSpec& tensor) {
                 return Array{.dtype = tensor.dtype, .sizes = tensor.sizes};
               }));
    const SpecTensor* rule = spec.tensor(name);
    const auto* tensor = value.as<TensorSpec>();
    if (rule != nullptr && tensor != nullptr && rule->has_leading_dims &&
        tensor->sizes.size() >= rule->sizes.size())
      found[leading_dims] =
          numel(Shape(tensor->sizes.begin(), tensor->sizes.end() - std::ssize(rule->sizes)));
  }
  found.merge(sizes_of_call(spec, shapes));
  Sizes sizes;
  for (const SpecSize& size : spec.sizes) {
    if (found.contains(size.name)) sizes[size.name] = allowed_near(size, found.at(size.name)).at(0);
  }
  return sizes;
}

}  // namespace crossref::inline opinfo
