#include "opinfo/spec/value_samples.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "opinfo/samples/large_head.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/spec/packed_tensors.h"

namespace crossref::inline opinfo {
namespace {

/// Whether samples choose its values freely. A partly written tensor starts with ordinary values, so that no
/// result equals them by chance.
bool is_free(const SpecTensor& tensor) {
  return (tensor.role == Role::input || tensor.role == Role::in_out) && !tensor.structure &&
         tensor.range.empty() && tensor.values.empty() && tensor.among.empty();
}

void scale(Fill& fill, double factor) {
  const auto multiply = [&](Number& number) { number = as_double(number) * factor; };
  if (fill.kind == Fill::Kind::exponents) {
    for (Number& exponent : fill.numbers) exponent = std::get<int64_t>(exponent) + std::ilogb(factor);
  } else if (fill.kind == Fill::Kind::integers) {
    multiply(fill.numbers.back());
  } else {
    std::ranges::for_each(fill.numbers, multiply);
  }
  std::ranges::for_each(fill.patches, multiply, &Patch::value);
}

void shape_row(Rows kind, std::span<double> row) {
  if (kind == Rows::equal_halves || kind == Rows::equal_pairs) {
    const std::size_t half = (row.size() + 1) / 2;
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = row[kind == Rows::equal_halves ? i % half : i / 2 * 2];
    return;
  }
  // Each element's probability grows with its square, and is never 0.
  double total = 0;
  const double least = kind == Rows::unit_norm ? 0 : 0x1p-6;
  for (const double element : row) total += element * element + least;
  for (double& element : row) {
    const double share = total == 0 ? 0 : (element * element + least) / total;
    element = kind == Rows::unit_norm       ? std::copysign(std::sqrt(share), element)
              : kind == Rows::probabilities ? share
                                            : std::log(share);
  }
}

/// The offset of the second row, which has neighbours on both sides, or of the first if there is only one.
int64_t inner_row(const Shape& sizes) { return numel(sizes) > sizes.back() ? sizes.back() : 0; }

}  // namespace

std::string size_label(const SpecSize& size, int64_t value) {
  return text("{}={}", size.name == leading_dims ? "rows" : size.name, value);
}

ValueSampler::ValueSampler(const Spec& spec, Sampler& s) : spec_(spec), s_(s) {
  for (const SpecArgument& arg : spec.args) {
    if (arg.tensor && is_free(*arg.tensor) && !is_packed_part(spec, arg.name)) free_.push_back(arg.name);
  }
}

std::vector<std::string> ValueSampler::mixable() const {
  std::vector<std::string> names = free_;
  std::erase_if(names, [&](const std::string& name) {
    return is_float8(spec_.tensor(name)->dtype.value_or(s_.dtype()));
  });
  return names;
}

Arguments ValueSampler::with_heavy_tails(Arguments args) const {
  for (const std::string& name : free_) {
    TensorSpec& input = args.tensor(name);
    if (!input.sizes.empty() && input.sizes.back() > 0) input.fill = heavy_tails(input.dtype, input.sizes, 9);
  }
  return args;
}

bool ValueSampler::takes_nonfinite(const std::string& name) const {
  const DType dtype = spec_.tensor(name)->dtype.value_or(s_.dtype());
  return !spec_.tensor(name)->finite && is_floating(dtype) && !is_float8(dtype);
}

void ValueSampler::add_filled(const std::string& sample, Arguments args, const std::string& name, Fill fill) {
  args.tensor(name).fill = std::move(fill);
  s_.add(sample, std::move(args));
}

void ValueSampler::every_kind(const std::string& tag, const Arguments& args) {
  using enum Values;
  s_.values(tag, args, free_, {positive, negative, ties, halves, zeros, constant, large_tail});
  for (const std::string& name : free_) {
    // One tensor gets extreme values at a time, so that no product of several overflows the accumulator.
    const std::string own = free_.size() > 1 ? text("{}/{}", tag, name) : tag;
    const TensorSpec& tensor = args.tensor(name);
    if (spec_.tensor(name)->moderate) {
      if (takes_nonfinite(name)) s_.values(own, args, {name}, {nan_body, inf_tail});
      continue;
    }
    if (is_float8(tensor.dtype)) {
      const DTypeFacts& type = facts(tensor.dtype);
      add_filled("wide/" + own, args, name, fill::exponents(type.min_exponent - 2, 6));
      add_filled("huge/" + own, args, name, fill::uniform(-type.max, type.max));
      continue;
    }
    s_.values(own, args, {name}, {large_mean, large_negative, small, tiny, wide, integer_extremes});
    if (tensor.dtype == DType::float16 && free_.size() > 1 && !tensor.sizes.empty()) {
      // Squares must overflow, but a row's product with another tensor's need not.
      const double width = static_cast<double>(std::max<int64_t>(tensor.sizes.back(), 1));
      add_filled("huge/" + own, args, name,
                 fill::normal(0, std::clamp(7000 / std::sqrt(width), 300.0, 2000.0)));
    } else {
      s_.values(own, args, {name}, {huge});
    }
    if (!spec_.tensor(name)->finite)
      s_.values(own, args, {name}, {nan_first, nan_body, nan_tail, inf_body, inf_tail, minus_inf});
    if (tensor.sizes.size() < 2 || numel(tensor.sizes) == 0) continue;
    // One row is all zeros, like that of a padding token.
    const Patch row = {.start = inner_row(tensor.sizes), .count = tensor.sizes.back(), .value = int64_t{0}};
    add_filled(text("zeros/{}/one_row", own), args, name, tensor.fill.patched(row));
    masked_runs(name, own, args, /*every_run=*/false);
  }
  special_together(tag, args);
}

void ValueSampler::special_together(const std::string& tag, const Arguments& args) {
  std::vector<std::string> names = free_;
  std::erase_if(names, [&](const std::string& name) { return !takes_nonfinite(name); });
  if (names.size() < 2) return;
  // The tensors' last elements are combined with each other, whether their shapes are equal or broadcast.
  const auto add = [&](std::string_view kind, double first, double others) {
    Arguments changed = args;
    for (const std::string& name : names)
      changed.tensor(name).fill =
          fill::normal().patched({.start = -1, .value = name == names[0] ? first : others});
    s_.add(text("special_values/{}/{}", kind, tag), std::move(changed));
  };
  add("nan_in_all", NAN, NAN);
  add("inf_in_all", HUGE_VAL, HUGE_VAL);
  add("minus_inf_in_all", -HUGE_VAL, -HUGE_VAL);
  add("inf_and_minus_inf", HUGE_VAL, -HUGE_VAL);
  add("minus_inf_and_zero", -HUGE_VAL, 0);
  add("zero_and_minus_inf", 0, -HUGE_VAL);
  add("nan_and_zero", NAN, 0);
  add("zero_and_nan", 0, NAN);
}

void ValueSampler::masked_runs(const std::string& name, const std::string& tag, const Arguments& args,
                               bool every_run) {
  const TensorSpec& tensor = args.tensor(name);
  const bool is_bool = tensor.dtype == DType::boolean;
  const bool is_mask = is_bool || spec_.tensor(name)->masked;
  if (tensor.sizes.empty() || numel(tensor.sizes) < 4 || !(is_bool || takes_nonfinite(name))) return;
  const int64_t width = tensor.sizes.back();
  const int64_t kept = std::min<int64_t>(8, (width + 1) / 2);
  const auto add = [&](std::string_view kind, int64_t start, int64_t count, double value,
                       std::string_view how = "") {
    const Patch run = {.start = inner_row(tensor.sizes) + start, .count = count, .value = value};
    const Fill rest = is_bool ? fill::constant(int64_t{value == 0}) : fill::normal();
    add_filled(text("{}/{}{}", kind, tag, how), args, name, rest.patched(run));
  };
  // Either truth value may be the one that masks.
  for (const double value : is_bool ? std::vector{0.0, 1.0} : std::vector{-HUGE_VAL}) {
    const std::string_view how = value == 1 ? "/true" : "";
    add("masked_prefix", 0, width - kept, value, how);
    if (!every_run) continue;
    add("masked_suffix", kept, width - kept, value, how);
    add("masked_row", 0, width, value, how);
  }
  // Many models mask with the lowest finite number, which is below any that a maximum may start from.
  if (is_mask && !is_bool && every_run) add("masked_by_lowest", 0, width - kept, -facts(tensor.dtype).max);
}

void ValueSampler::add_long_product(const SpecSize& size, const Sizes& usual) {
  // An accumulator that is rounded to a half type only once for each tile needs hundreds of tiles to show.
  const int64_t terms = allowed_near(size, large_head_terms).at(0);
  const bool has_packed = std::ranges::any_of(
      spec_.args, [](const SpecArgument& arg) { return arg.tensor && arg.tensor->packed; });
  if (free_.size() < (has_packed ? 1 : 2) || terms <= 4096) return;
  const std::optional<Sizes> sizes = sizes_with(spec_, usual, {{size.name, terms}}, 8 * element_budget);
  if (!sizes) return;
  Arguments args =
      call_of(spec_, Draft{.sizes = *sizes}.with_pattern(spec_, has_packed ? "positive" : ""), s_.request());
  std::vector<std::string> names = free_;
  std::erase_if(names, [&](const std::string& name) {
    const TensorSpec& tensor = args.tensor(name);
    return tensor.sizes.size() < 2 || !is_floating(tensor.dtype) ||
           std::ranges::count(tensor.sizes, terms) == 0;
  });
  const bool is_inner = is_innermost(spec_, size.name);
  const auto add_large_head = [&] {
    for (const std::string& name : names) {
      TensorSpec& factor = args.tensor(name);
      const bool fits = is_half(factor.dtype) || (is_float8(factor.dtype) && names.size() == 2);
      if (!is_inner || !fits || spec_.tensor(name)->moderate) return;
      fill_with_large_head(factor, std::ranges::find(factor.sizes, terms) - factor.sizes.begin(),
                           names.size() == 1);
    }
    s_.add(text("positive/{}/large_head", size_label(size, terms)), args);
  };
  if (names.size() == 1 && has_packed) add_large_head();
  if (names.size() != 2) return;
  if (is_inner ? args.tensor(names[0]).sizes == args.tensor(names[1]).sizes : names[0] == free_[0]) return;
  // The other factor is small enough for the sum to fit float16. Attention's weights are positive anyway.
  if (is_inner) args.tensor(names[0]).fill = fill::uniform(0.125, 1);
  s_.values(size_label(size, terms), args, {names[1]}, {Values::positive});
  add_large_head();
}

void ValueSampler::aimed_kinds(const Sizes& usual) {
  const auto call = [&](const Draft& draft) { return call_of(spec_, draft, s_.request()); };
  const Arguments plain = call({.sizes = usual});
  // Grows the size to about the first value in `wanted` for which the call stays small.
  const auto grown = [&](const SpecSize& size, const Shape& wanted) -> std::optional<Sizes> {
    for (const int64_t each : wanted) {
      const int64_t value = allowed_near(size, each).at(0);
      std::optional<Sizes> sizes =
          value > 200 ? sizes_with(spec_, usual, {{size.name, value}}) : std::nullopt;
      if (sizes) return sizes;
    }
    return std::nullopt;
  };
  for (const SpecSize& size : spec_.sizes) {
    const bool is_inner = is_innermost(spec_, size.name);
    // A narrow accumulator stalls on a long row of one sign, and an exact sum shows any lost element.
    if (const std::optional<Sizes> sizes = grown(size, {is_inner ? 3000 : 1000}))
      s_.values(size_label(size, sizes->at(size.name)),
                call(Draft{.sizes = *sizes}.with_pattern(spec_, "positive")), free_,
                {Values::positive, Values::ties});
    add_long_product(size, usual);
    // The sum of a long row of one sign overflows float16 long before its mean does.
    if (const std::optional<Sizes> sizes = is_inner && !free_.empty() && !spec_.tensor(free_[0])->moderate
                                               ? grown(size, {1000})
                                               : std::nullopt)
      s_.values(size_label(size, sizes->at(size.name)), call({.sizes = *sizes}), {free_[0]},
                {Values::large_mean});
    // A masked run must be long enough to cover whole blocks of a row. Indices point at unmasked elements.
    const std::optional<Sizes> near = is_inner ? grown(size, {300}) : std::nullopt;
    const std::optional<Sizes> far = is_inner ? grown(size, {4200, 1100}) : std::nullopt;
    for (const std::optional<Sizes>& sizes : {near, far == near ? std::nullopt : far}) {
      if (!sizes) continue;
      const Arguments args = call(Draft{.sizes = *sizes}.with_pattern(spec_, "descending"));
      for (const std::string& name : free_) {
        const Shape& shape = args.tensor(name).sizes;
        if (!shape.empty() && shape.back() > plain.tensor(name).sizes.back() &&
            (shape.size() > 1 || name == free_[0]))
          masked_runs(name, text("{}/{}", size_label(size, sizes->at(size.name)), name), args, sizes == near);
      }
    }
  }
  for (const auto& [name, tensor, choices] : spec_.args) {
    if (!tensor || tensor->range.empty()) continue;
    const std::vector<Number>& ends = plain.tensor(name).fill.numbers;
    add_filled(text("range/{}:least", name), plain, name, fill::constant(ends[0]));
    add_filled(text("range/{}:greatest", name), plain, name, fill::constant(ends[1]));
    add_filled(text("range/{}:ends", name), plain, name, fill::choice({ends[0], ends[1]}));
  }
}

void ValueSampler::finish() {
  for (Sample& sample : s_.samples()) {
    for (Arguments* args : {&sample.args, &sample.earlier}) {
      args->for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
        const SpecTensor& rule = *spec_.tensor(name);
        if (!is_floating(tensor.dtype) || tensor.fill.kind == Fill::Kind::unset || numel(tensor.sizes) == 0)
          return;
        if (rule.scale != 1) scale(tensor.fill, rule.scale);
        if (rule.rows == Rows::any) return;
        Array values = generate(tensor.fill, tensor.dtype, tensor.sizes, s_.request().seed,
                                tensor.fill_name.empty() ? name : tensor.fill_name);
        for (auto row = values.real.begin(); row != values.real.end(); row += tensor.sizes.back())
          shape_row(rule.rows, {row, row + tensor.sizes.back()});
        tensor.fill = fill::values({values.real.begin(), values.real.end()});
      });
    }
  }
}

}  // namespace crossref::inline opinfo
