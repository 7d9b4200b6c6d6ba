#include "opinfo/spec/draft.h"

#include <algorithm>
#include <cmath>

#include "base/input_error.h"
#include "opinfo/spec/packed_tensors.h"
#include "opinfo/spec/structures.h"

namespace crossref::inline opinfo {
namespace {

class Drafter {
 public:
  Drafter(const Spec& spec, const SampleRequest& request) : spec_(spec), request_(request) {}

  [[nodiscard]] Number number(const Expr& expr, const Sizes& sizes, const std::string& name) const {
    if (const std::optional<Number> value = number_at(expr, sizes)) return *value;
    throw InputError(
        text("{}: args.{}: the expression divides by zero or overflows at some sizes. Rule "
             "those out with a constraint",
             spec_.path, name));
  }

  [[nodiscard]] Fill fill_in_range(const SpecArgument& arg, DType dtype, const Sizes& sizes) const {
    const double low = as_double(number(arg.tensor->range[0], sizes, arg.name));
    const double high = std::max(low, as_double(number(arg.tensor->range[1], sizes, arg.name)));
    if (!is_whole(dtype))
      return fill::uniform(std::max(low, -facts(dtype).max), std::min(high, facts(dtype).max));
    const auto whole = [&](double bound) {
      return std::clamp(std::llround(std::clamp(bound, -0x1p62, 0x1p62)),
                        static_cast<long long>(facts(dtype).lowest),
                        static_cast<long long>(facts(dtype).highest));
    };
    return fill::integers(whole(std::ceil(low)), whole(std::max(std::ceil(low), std::floor(high))));
  }

  [[nodiscard]] Arguments call(Draft draft) const {
    // Structures come first, since the greatest length may be a size of the others.
    std::map<std::string, Shape> drawn;
    for (const SpecArgument* arg : structured_arguments(spec_)) {
      const auto& [name, tensor, choices] = *arg;
      if (Sizes sizes = draft.sizes; !structure_fits(spec_, *tensor, sizes))
        throw InputError(text("{}: args.{}: no such structure exists at some lengths", spec_.path, name));
      Structure structure = *tensor->structure;
      if (const std::string& source = structure.padding_argument; !source.empty()) {
        const auto& values = std::ranges::find(spec_.args, source, &SpecArgument::name)->choices;
        structure.padding = *values[draft.choices[source]].as<int64_t>();
      }
      const std::string& twin = structure.same_as.empty() ? name : structure.same_as;
      drawn[name] =
          draw_structure(structure, *shape_at(*tensor, draft.sizes, draft.leading_rank), draft.patterns[twin],
                         drawn[structure.lengths], Random(request_.seed, twin), draft.sizes);
    }
    Arguments args;
    for (const SpecArgument& arg : spec_.args) {
      args.set(arg.name, arg.tensor ? tensor(arg, draft, drawn[arg.name])
                                    : value(arg.choices[draft.choices[arg.name]], draft.sizes, arg.name));
    }
    return args;
  }

  [[nodiscard]] Value tensor(const SpecArgument& arg, const Draft& draft, const Shape& structure) const {
    const SpecTensor& rule = *arg.tensor;
    const std::optional<Shape> shape = shape_at(rule, draft.sizes, draft.leading_rank);
    if (!shape)
      throw InputError(
          text("{}: args.{}.sizes: one is negative or too large at some lengths", spec_.path, arg.name));
    TensorSpec made{.dtype = rule.dtype.value_or(request_.dtype), .sizes = *shape};
    const std::string pattern = draft.patterns.contains(arg.name) ? draft.patterns.at(arg.name) : "";
    made.fill = rule.role == Role::output || rule.role == Role::scratch ? fill::unset()
                : !structure.empty()              ? fill::values({structure.begin(), structure.end()})
                : !rule.values.empty()            ? fill::values(rule.values)
                : !rule.among.empty()             ? fill::choice(rule.among)
                : !rule.range.empty()             ? fill_in_range(arg, made.dtype, draft.sizes)
                : is_packed_part(spec_, arg.name) ? packed_fill(spec_, arg.name, made, pattern, request_)
                                                  : ordinary(made.dtype);
    return made;
  }

  [[nodiscard]] Value value(const BasicValue<Expr>& choice, const Sizes& sizes,
                            const std::string& name) const {
    return std::visit(
        [&]<class T>(const T& held) -> Value {
          if constexpr (std::same_as<T, Expr>) {
            return std::visit([](auto plain) { return Value(plain); }, number(held, sizes, name));
          } else if constexpr (std::same_as<T, BasicValue<Expr>::List>) {
            Value::List list;
            for (const auto& item : held) list.push_back(value(item, sizes, name));
            return list;
          } else {
            return held;
          }
        },
        choice.data);
  }

 private:
  const Spec& spec_;
  const SampleRequest& request_;
};

}  // namespace

Draft Draft::with_pattern(const Spec& spec, const std::string& pattern) const {
  Draft changed = *this;
  for (const SpecArgument& arg : spec.args) {
    if (std::ranges::count(patterns_of(spec, arg), pattern) > 0) changed.patterns[arg.name] = pattern;
  }
  return changed;
}

std::vector<std::string> patterns_of(const Spec& spec, const SpecArgument& arg) {
  if (!arg.tensor) return {};
  return arg.tensor->structure ? patterns(*arg.tensor->structure) : packed_patterns(spec, arg.name);
}

Arguments call_of(const Spec& spec, Draft draft, const SampleRequest& request) {
  return Drafter(spec, request).call(std::move(draft));
}

}  // namespace crossref::inline opinfo
