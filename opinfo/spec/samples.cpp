#include <algorithm>
#include <cmath>
#include <set>

#include "opinfo/input_error.h"
#include "opinfo/rowwise.h"
#include "opinfo/spec/sizes.h"
#include "opinfo/spec/structures.h"

namespace crossref {
namespace {

/// One call, before its layouts and values are varied.
struct Draft {
  Sizes sizes;
  int leading_rank = 1;
  std::map<std::string, std::string> patterns;
  std::map<std::string, std::size_t> choices;
};

bool is_float8(DType dtype) { return is_floating(dtype) && facts(dtype).bytes == 1; }

/// Whether samples choose its values freely. What a partly written tensor held stays ordinary, so that no
/// result equals it by chance.
bool is_free(const SpecTensor& tensor) {
  return (tensor.role == Role::input || tensor.role == Role::in_out) && !tensor.structure &&
         tensor.range.empty() && tensor.values.empty();
}

bool allows(const SpecTensor& rule, const TensorSpec& tensor) {
  const Shape strides = tensor.actual_strides();
  // Shared elements would undo a structure, and cannot be written.
  const bool has_own_elements = rule.structure || !rule.values.empty() || rule.role != Role::input;
  if (has_own_elements && is_expanded(tensor.sizes, strides)) return false;
  switch (rule.layouts) {
    case Layouts::any:
      return true;
    case Layouts::last_dim_contiguous:
      return tensor.sizes.empty() || strides.back() == 1;
    case Layouts::contiguous:
      return same_strides(tensor.sizes, strides, contiguous_strides(tensor.sizes));
    case Layouts::aligned:
      break;
  }
  return false;
}

class SpecSampler {
 public:
  SpecSampler(const Spec& spec, Sampler& s) : spec_(spec), s_(s), usual_{.sizes = usual_sizes(spec)} {
    for (const SpecArgument& arg : spec.args) {
      if (arg.tensor && is_free(*arg.tensor)) free_.push_back(arg.name);
    }
    s.restrict_layouts([&spec](const std::string& name, const TensorSpec& tensor) {
      return allows(*spec.tensor(name), tensor);
    });
  }

  void run() {
    vary_sizes();
    s_.layouts("usual", call(usual_));
    vary_rank();
    vary_values();
    vary_arguments();
    // The draws after the mixes are the crossed ones, which may take their time.
    constexpr int mixes = 12;
    int draws = 0;
    s_.mixes(mixes, mixable(), [&](Random& random) { return call(random_draft(random, ++draws > mixes)); });
  }

 private:
  [[nodiscard]] std::optional<Draft> with(const Sizes& pinned) const {
    const std::optional<Sizes> sizes = sizes_with(spec_, usual_.sizes, pinned);
    return sizes ? std::optional(Draft{.sizes = *sizes}) : std::nullopt;
  }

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
      drawn[name] = draw_structure(*tensor->structure, *shape_at(*tensor, draft.sizes, draft.leading_rank),
                                   draft.patterns[name], drawn[tensor->structure->lengths],
                                   Random(s_.request().seed, name), draft.sizes);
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
    TensorSpec made{.dtype = rule.dtype.value_or(s_.dtype()), .sizes = *shape};
    made.fill = rule.role == Role::output || rule.role == Role::scratch ? fill::unset()
                : !structure.empty()   ? fill::values({structure.begin(), structure.end()})
                : !rule.values.empty() ? fill::values(rule.values)
                : !rule.range.empty()  ? fill_in_range(arg, made.dtype, draft.sizes)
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

  /// A large value ends each long row, so that a dropped tail stands out of the noise.
  [[nodiscard]] Arguments with_heavy_tails(Arguments args) const {
    for (const std::string& name : free_) {
      TensorSpec& input = args.tensor(name);
      if (!input.sizes.empty() && input.sizes.back() > 0)
        input.fill = heavy_tails(input.dtype, input.sizes, 9);
    }
    return args;
  }

  static std::string tag(const SpecSize& size, int64_t value) {
    return text("{}={}", size.name == leading_dims ? "rows" : size.name, value);
  }

  void vary_sizes() {
    for (const SpecSize& size : spec_.sizes) {
      if (size.among.size() == 1) continue;
      Shape wanted = {1, 2, 7, 16, 17, 33, 64, 65, 129, 257, 1025, 65537};
      if (is_innermost(spec_, size.name)) {
        wanted = edge_widths();
        wanted.insert(wanted.end(), {1023, 1024, 1025, 2049, 4096, 4099, 16385});
      }
      wanted.insert(wanted.end(), {size.least, size.least + 1});
      if (size.most < INT64_MAX) wanted.push_back(size.most);
      std::set<int64_t> values(size.among.begin(), size.among.end());
      for (const int64_t each : wanted) {
        for (const int64_t value : allowed_near(size, each)) values.insert(value);
      }
      for (const int64_t value : values) add_size(size, value);
    }
    Sizes least;
    for (const SpecSize& size : spec_.sizes) least[size.name] = allowed_near(size, 1).at(0);
    if (const std::optional<Draft> draft = with(least)) s_.add("size/least", call(*draft));
  }

  void add_size(const SpecSize& size, int64_t value) {
    const std::optional<Draft> draft = with({{size.name, value}});
    if (!draft) return;
    const bool is_long = value >= 1000 && is_innermost(spec_, size.name);
    const char* kind = value == 0 ? "empty" : is_long ? "long_row" : value > 65535 ? "many_rows" : "size";
    s_.add(text("{}/{}", kind, tag(size, value)), call(*draft));
    if (is_long) s_.add("large_tail/" + tag(size, value), with_heavy_tails(call(*draft)));
  }

  void vary_rank() {
    if (!usual_.sizes.contains(leading_dims)) return;
    for (const auto& [rank, rows] : {std::pair{0, 1}, {2, 10}, {3, 24}}) {
      std::optional<Draft> draft = with({{leading_dims, rows}});
      if (!draft) continue;
      draft->leading_rank = rank;
      const std::string name = text("leading_dims={}", rank);
      rank == 3 ? s_.layouts(name, call(*draft)) : s_.add("size/" + name, call(*draft));
    }
  }

  /// The free tensors that have every moderate kind of values.
  [[nodiscard]] std::vector<std::string> mixable() const {
    std::vector<std::string> names = free_;
    std::erase_if(names, [&](const std::string& name) {
      return is_float8(spec_.tensor(name)->dtype.value_or(s_.dtype()));
    });
    return names;
  }

  void vary_values() {
    using enum Values;
    const Arguments usual = call(usual_);
    s_.values("usual", usual, free_, {positive, negative, ties, halves, zeros, constant, large_tail});
    for (const std::string& name : free_) {
      // One at a time, so that no product of several leaves the accumulator's range.
      const std::string own = free_.size() > 1 ? "usual/" + name : "usual";
      const DType dtype = usual.tensor(name).dtype;
      if (is_float8(dtype)) {
        add_filled("wide/" + own, usual, name, fill::exponents(facts(dtype).min_exponent - 2, 6));
        add_filled("huge/" + own, usual, name, fill::uniform(-facts(dtype).max, facts(dtype).max));
        continue;
      }
      s_.values(own, usual, {name}, {large_mean, large_negative, small, tiny, huge, wide, integer_extremes});
      if (!spec_.tensor(name)->finite)
        s_.values(own, usual, {name}, {nan_first, nan_body, nan_tail, inf_body, inf_tail, minus_inf});
    }
    // A narrow accumulator stalls on a long row of one sign, and an exact sum shows any lost element.
    for (const SpecSize& size : spec_.sizes) {
      const int64_t value = allowed_near(size, is_innermost(spec_, size.name) ? 3000 : 1000).at(0);
      const std::optional<Draft> draft = value > 200 ? with({{size.name, value}}) : std::nullopt;
      if (draft) s_.values(tag(size, value), call(*draft), free_, {positive, ties});
    }
  }

  void add_filled(const std::string& sample, Arguments args, const std::string& name, Fill fill) {
    args.tensor(name).fill = std::move(fill);
    s_.add(sample, std::move(args));
  }

  void vary_range(const SpecArgument& arg) {
    const Arguments usual = call(usual_);
    const Fill& all = usual.tensor(arg.name).fill;
    add_filled(text("range/{}:least", arg.name), usual, arg.name, fill::constant(all.numbers[0]));
    add_filled(text("range/{}:greatest", arg.name), usual, arg.name, fill::constant(all.numbers[1]));
    add_filled(text("range/{}:ends", arg.name), usual, arg.name,
               fill::choice({all.numbers[0], all.numbers[1]}));
  }

  void vary_arguments() {
    for (const SpecArgument& arg : spec_.args) {
      for (std::size_t i = 1; i < arg.choices.size(); ++i) {
        const Arguments args = call({.sizes = usual_.sizes, .choices = {{arg.name, i}}});
        s_.add(text("argument/{}:{}", arg.name, i), args);
        // Beside small values, an `eps` counts.
        s_.values(text("argument/{}:{}", arg.name, i), args, mixable(), {Values::small});
      }
      if (!arg.tensor) continue;
      if (arg.tensor->optional) s_.add("absent/" + arg.name, call(usual_).with({{arg.name, none}}));
      if (!arg.tensor->range.empty()) vary_range(arg);
      if (!arg.tensor->structure) continue;
      for (const std::string& pattern : patterns(*arg.tensor->structure))
        s_.add(text("structure/{}:{}", arg.name, pattern),
               call({.sizes = usual_.sizes, .patterns = {{arg.name, pattern}}}));
    }
  }

  [[nodiscard]] Draft random_draft(Random& random, bool goes_far) const {
    Draft draft = usual_;
    for (int tries = 0; tries < 8 && draft.sizes == usual_.sizes; ++tries) {
      Sizes pinned;
      for (const SpecSize& size : spec_.sizes) {
        const int64_t usual = is_innermost(spec_, size.name) ? 150 : 20;
        const int64_t wanted = random.between(1, goes_far ? usual * random.pick({1, 1, 2, 4, 16}) : usual);
        const int64_t value = size.among.empty() ? allowed_near(size, wanted).at(0) : random.pick(size.among);
        if (random.between(0, 3) > 0) pinned[size.name] = value;
      }
      draft = with(pinned).value_or(usual_);
    }
    for (const SpecArgument& arg : spec_.args) {
      if (!arg.choices.empty()) draft.choices[arg.name] = random.between(0, std::ssize(arg.choices) - 1);
      if (arg.tensor && arg.tensor->structure && random.coin())
        draft.patterns[arg.name] = random.pick(patterns(*arg.tensor->structure));
    }
    return draft;
  }

  const Spec& spec_;
  Sampler& s_;
  Draft usual_;
  std::vector<std::string> free_;
};

}  // namespace

void spec_samples(const Spec& spec, Sampler& s) { SpecSampler(spec, s).run(); }

}  // namespace crossref
