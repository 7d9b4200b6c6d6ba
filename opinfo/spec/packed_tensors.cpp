#include "opinfo/spec/packed_tensors.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

#include "base/input_error.h"

namespace crossref::inline opinfo {
namespace {

using reference::PackedFormat;
using reference::Packing;

enum class PackedPart : uint8_t { scales, zeros, global_scale };

/// What a tensor is to the packed tensor that names it.
struct PackedUse {
  const PackedRule* owner;
  PackedPart part;
};

std::optional<PackedUse> packed_use(const Spec& spec, const std::string& name) {
  for (const SpecArgument& arg : spec.args) {
    if (!arg.tensor || !arg.tensor->packed) continue;
    const PackedRule& packed = *arg.tensor->packed;
    if (packed.scales == name) return PackedUse{&packed, PackedPart::scales};
    if (packed.zeros == name) return PackedUse{&packed, PackedPart::zeros};
    if (packed.global_scale == name) return PackedUse{&packed, PackedPart::global_scale};
  }
  return std::nullopt;
}

/// The greatest number that divides the expression at all sizes, as far as its form shows.
int64_t common_divisor(const Spec& spec, const Expr& expr) {
  if (expr.kind != Expr::Kind::symbol) return std::max<int64_t>(whole_at(expr, {}).value_or(1), 1);
  const auto size = std::ranges::find(spec.sizes, expr.symbol->name, &SpecSize::name);
  if (size == spec.sizes.end()) return 1;
  int64_t divisor = 0;
  for (const int64_t value : size->among) divisor = std::gcd(divisor, value);
  return divisor == 0 ? size->multiple : divisor;
}

/// A size such as "k // 128" would otherwise let `k` end in a part of a block, or a part of a word.
void demand_whole_quotients(Spec& spec, const std::vector<Expr>& sizes) {
  for (const Expr& expr : sizes) {
    if (expr.function != "truediv" && expr.function != "floordiv" && expr.function != "ceildiv") continue;
    spec.constraints.push_back(
        Expr::call("eq", {Expr::call("mod", expr.operands), Expr::constant(int64_t{0})}));
    const Expr& dividend = expr.operands[0];
    for (SpecSize& size : spec.sizes) {
      if (dividend.kind != Expr::Kind::symbol || dividend.symbol->name != size.name) continue;
      const int64_t divisor = common_divisor(spec, expr.operands[1]);
      const int64_t factor = divisor / std::gcd(divisor, size.multiple);
      if (factor <= largest_size / size.multiple) size.multiple *= factor;
      if (size.among.empty() && (size.least + size.multiple - 1) / size.multiple > size.most / size.multiple)
        throw InputError(
            text("{}: sizes.{}: packed tensors need a multiple of {}, and none lies between the bounds",
                 spec.path, size.name, size.multiple));
    }
  }
}

/// The sizes of swizzled scales are padded, so they do not say that a row consists of whole blocks.
void demand_whole_blocks(Spec& spec, const SpecTensor& tensor) {
  const Packing& packing = tensor.packed->packing;
  const int64_t leading = tensor.has_leading_dims ? 1 : 0;
  const int64_t dim = packing.dim < 0 ? packing.dim + std::ssize(tensor.sizes) : packing.dim - leading;
  if (dim < 0) return;
  const int64_t words =
      (packing.format == PackedFormat::mxfp4 ? 32 : 16) / reference::codes_per_word(*tensor.dtype, packing);
  const Expr& size = tensor.sizes[dim];
  const bool is_quotient = size.function.ends_with("div");
  const Expr divisor = is_quotient ? size.operands[1] : Expr::constant(int64_t{1});
  const Expr blocks = Expr::call("truediv", {is_quotient ? size.operands[0] : size,
                                             Expr::call("mul", {divisor, Expr::constant(words)})});
  demand_whole_quotients(spec, {blocks});
}

void complete_part(Spec& spec, const SpecArgument& owner, const std::string& name, std::string_view key,
                   PackedPart part) {
  if (name.empty()) return;
  const std::string place = text("{}: args.{}.packed.{}", spec.path, owner.name, key);
  const auto found = std::ranges::find(spec.args, name, &SpecArgument::name);
  if (found == spec.args.end() || !found->tensor || name == owner.name) {
    std::vector<std::string> known;
    for (const SpecArgument& arg : spec.args) {
      if (arg.tensor && arg.name != owner.name) known.push_back(arg.name);
    }
    throw InputError(text("{}: {}", place, unknown_name("other tensor", name, known)));
  }
  SpecTensor& tensor = *found->tensor;
  if (tensor.structure || (tensor.packed && part != PackedPart::zeros))
    throw InputError(text("{}: '{}' is packed or has a structure, so it cannot serve here", place, name));
  if (packed_use(spec, name)->part != part)
    throw InputError(text("{}: '{}' already serves a packed tensor in another way", place, name));
  const PackedFormat format = owner.tensor->packed->packing.format;
  if (!tensor.dtype && part == PackedPart::global_scale) tensor.dtype = DType::float32;
  if (!tensor.dtype && part == PackedPart::scales && format >= PackedFormat::mxfp4)
    tensor.dtype = format == PackedFormat::mxfp4 ? DType::float8_e8m0fnu : DType::float8_e4m3fn;
  if (part == PackedPart::global_scale && !is_floating(*tensor.dtype))
    throw InputError(
        text("{}: '{}' must have a floating dtype, not {}", place, name, crossref::name(*tensor.dtype)));
  try {
    if (part == PackedPart::scales && tensor.dtype)
      reference::scale_values(Array::zeros(*tensor.dtype, {0}), format);
  } catch (const Invalid& error) {
    throw InputError(text("{}: {}", place, error.what()));
  }
  demand_whole_quotients(spec, tensor.sizes);
}

/// The sizes of the values that the tensor holds, which are more than its own if it is packed.
std::optional<Shape> value_sizes(const SpecTensor& tensor, const Sizes& sizes) {
  const std::optional<Shape> shape = shape_at(tensor, sizes);
  return shape && tensor.packed ? reference::unpacked_sizes(*tensor.dtype, *shape, tensor.packed->packing)
                                : shape;
}

/// A short list of words, to be repeated, whose nibbles are `code(word, nibble)`.
template <class Code>
Fill words_of_codes(DType dtype, int64_t count, Code code) {
  std::vector<Number> words;
  for (int64_t word = 0; word < count; ++word) {
    uint64_t bits = 0;
    for (int64_t nibble = 0; nibble < int64_t{2} * facts(dtype).bytes; ++nibble)
      bits |= static_cast<uint64_t>(code(word, nibble) & 15) << (4 * nibble);
    words.emplace_back(wrap_to(dtype, static_cast<int64_t>(bits)));
  }
  return fill::values(std::move(words));
}

Fill codes_between(DType dtype, int64_t least, int64_t most, Random random) {
  // A prime number of words does not line up with rows.
  return words_of_codes(dtype, 127, [&](int64_t, int64_t) { return random.between(least, most); });
}

Fill zero_points(const SpecTensor& rule, const PackedRule& owner, DType dtype, bool is_low,
                 const Random& random) {
  const bool is_signed = owner.packing.format == PackedFormat::int4;
  const int64_t least = is_signed && (rule.packed || !is_whole(dtype) || facts(dtype).lowest < 0) ? -8 : 0;
  // Kernels differ on whether a zero point wraps around once the offset is added.
  const int64_t most = (is_signed ? 7 : 15) - (is_low ? 7 : 0) - std::clamp<int64_t>(owner.offset, 0, 1);
  return rule.packed ? codes_between(dtype, least, std::max(least, most), random)
                     : fill::integers(least, std::max(least, most));
}

/// Whether all values are held in types with the range of float32.
bool has_wide_range(const Spec& spec, DType tested) {
  const auto is_narrow = [](const SpecArgument& arg) {
    return arg.tensor && arg.tensor->dtype == DType::float16;
  };
  return facts(tested).max > 1e30 && std::ranges::none_of(spec.args, is_narrow) &&
         std::ranges::count(spec.returns, DType::float16, &SpecReturn::dtype) == 0;
}

/// The largest scale, which usually makes the values about as small as a layer's weights.
double top_scale(const PackedRule& owner, const std::string& pattern, bool is_wide) {
  const auto pick = [&](double usual, double small, double large) {
    return pattern == "small" ? small : pattern == "large" ? large : usual;
  };
  if (owner.packing.format == PackedFormat::mxfp4)
    return pick(0.25, is_wide ? 0x1p-30 : 0x1p-7, is_wide ? 0x1p30 : 16);
  if (owner.packing.format == PackedFormat::nvfp4)
    return pick(owner.global_scale.empty() ? 0.25 : 8, 0x1p-5, 448);
  return pick(0x1p-4, 0x1p-9, 2);
}

int64_t nearest_byte(double scale, DType dtype, PackedFormat format) {
  Array bytes = Array::zeros(dtype, {format == PackedFormat::nvfp4 && dtype == DType::uint8 ? 127 : 255});
  std::iota(bytes.whole.begin(), bytes.whole.end(), 0);
  const std::vector<double> values = reference::scale_values(bytes, format).real;
  return std::ranges::min_element(values, {}, [&](double value) { return std::abs(value - scale); }) -
         values.begin();
}

/// Repeats a prime number of different scales. Neighbours differ because no stride is a multiple of it.
Fill distinct_scales(const TensorSpec& tensor, PackedFormat format, double top, Random random) {
  const bool is_power = format == PackedFormat::mxfp4 || tensor.dtype == DType::float8_e8m0fnu;
  const Shape primes = is_power ? Shape{7, 5, 11, 13} : Shape{13, 11, 7, 17};
  const int64_t period = *std::find_if(primes.begin(), primes.end() - 1, [&](int64_t prime) {
    return std::ranges::none_of(tensor.sizes, [&](int64_t size) { return size % prime == 0; });
  });
  std::vector<Number> scales;
  for (int64_t i = 0, first = random.between(0, period - 1); i < period; ++i) {
    const auto rank = static_cast<double>((first + 3 * i) % period);
    const double scale = top * std::exp2(is_power ? -rank : -4 * rank / static_cast<double>(period));
    // Float32 hides how one machine's exp2 differs from another's.
    scales.push_back(is_whole(tensor.dtype) ? Number(nearest_byte(scale, tensor.dtype, format))
                                            : Number(round_to(DType::float32, scale)));
  }
  return fill::values(std::move(scales));
}

std::string dequantize_call(const Spec& spec, const std::string& name) {
  const PackedRule& packed = *spec.tensor(name)->packed;
  const auto part = [&](const std::string& other) -> std::string { return other.empty() ? "None" : other; };
  const Packing& packing = packed.packing;
  const auto call = [](const std::string& tensor, const Packing& how, const std::string& rest) {
    return text("crossref.dequantize({}, '{}', {}dim={}, order='{}')", tensor,
                reference::packed_format_names()[static_cast<std::size_t>(how.format)], rest, how.dim,
                reference::nibble_order_names()[static_cast<std::size_t>(how.order)]);
  };
  std::string zeros = part(packed.zeros);
  if (const SpecTensor* rule = spec.tensor(zeros); rule != nullptr && rule->packed) {
    const std::string values = call(zeros, rule->packed->packing, "");
    zeros = rule->optional ? text("({} if {} is not None else None)", values, zeros) : values;
  }
  return call(
      name, packing,
      text("{}, {}, {}{}, offset={}, swizzled={}, ", part(packed.scales), zeros, packed.divides ? "1 / " : "",
           part(packed.global_scale), packed.offset, packing.swizzled ? "True" : "False"));
}

}  // namespace

void complete_packed(Spec& spec) {
  for (const SpecArgument& arg : spec.args) {
    if (!arg.tensor || !arg.tensor->packed) continue;
    const PackedRule& packed = *arg.tensor->packed;
    demand_whole_quotients(spec, arg.tensor->sizes);
    if (packed.packing.swizzled) demand_whole_blocks(spec, *arg.tensor);
    complete_part(spec, arg, packed.scales, "scales", PackedPart::scales);
    complete_part(spec, arg, packed.zeros, "zeros", PackedPart::zeros);
    complete_part(spec, arg, packed.global_scale, packed.divides ? "inverse_global_scale" : "global_scale",
                  PackedPart::global_scale);
  }
}

std::string packed_misfit(const Spec& spec, const Sizes& sizes) {
  for (const auto& [name, tensor, choices] : spec.args) {
    if (!tensor || !tensor->packed) continue;
    const PackedRule& packed = *tensor->packed;
    const std::optional<Shape> values = value_sizes(*tensor, sizes);
    std::optional<Shape> blocks;
    for (const auto& [key, other] : {std::pair{"scales", packed.scales}, {"zeros", packed.zeros}}) {
      const std::optional<Shape> own = other.empty() ? std::nullopt : value_sizes(*spec.tensor(other), sizes);
      if (!values || !own) continue;
      try {
        reference::require_blocks(*values, *own, packed.packing);
        reference::require(
            own == blocks.value_or(*own),
            R"(it holds zero points of sizes {}, and the scales have sizes {}. Is it "packed" too?)",
            bracketed(*own), bracketed(blocks.value_or(*own)));
      } catch (const Invalid& error) {
        return text("args.{}.packed.{}: {}", name, key, error.what());
      }
      blocks = own;
    }
  }
  return "";
}

bool is_packed_part(const Spec& spec, const std::string& name) {
  const SpecTensor& tensor = *spec.tensor(name);
  return tensor.packed || is_encoded(tensor.dtype.value_or(spec.dtypes[0])) || packed_use(spec, name);
}

std::vector<std::string> packed_patterns(const Spec& spec, const std::string& name) {
  const SpecTensor& tensor = *spec.tensor(name);
  if (tensor.role == Role::output || tensor.role == Role::scratch || !tensor.range.empty() ||
      !tensor.values.empty() || !tensor.among.empty())
    return {};
  const std::optional<PackedUse> use = packed_use(spec, name);
  if (use && use->part == PackedPart::scales) return {"small", "large"};
  if (use && use->part == PackedPart::zeros) return {"positive"};
  if (tensor.packed) return {"every_code", "positive"};
  return {};
}

Fill packed_fill(const Spec& spec, const std::string& name, const TensorSpec& tensor,
                 const std::string& pattern, const SampleRequest& request) {
  const SpecTensor& rule = *spec.tensor(name);
  const Random random(request.seed, name);
  if (const std::optional<PackedUse> use = packed_use(spec, name)) {
    const PackedRule& owner = *use->owner;
    if (use->part == PackedPart::zeros)
      return zero_points(rule, owner, tensor.dtype, pattern == "positive", random);
    if (use->part == PackedPart::global_scale)
      return owner.divides ? fill::uniform(25, 50) : fill::uniform(0.02, 0.04);
    return distinct_scales(tensor, owner.packing.format,
                           top_scale(owner, pattern, has_wide_range(spec, request.dtype)), random);
  }
  if (tensor.dtype == DType::float8_e8m0fnu) return distinct_scales(tensor, PackedFormat::mxfp4, 2, random);
  // Each nibble takes each code, and the 17th word shifts them against the rows.
  if (pattern == "every_code")
    return words_of_codes(tensor.dtype, 17, [](int64_t word, int64_t nibble) { return word + 5 * nibble; });
  if (pattern != "positive") return fill::integers(facts(tensor.dtype).lowest, facts(tensor.dtype).highest);
  const bool is_unsigned = rule.packed->packing.format == PackedFormat::uint4;
  return codes_between(tensor.dtype, is_unsigned ? 9 : 1, is_unsigned ? 15 : 7, random);
}

std::string with_dequantize_spelt_out(const Spec& spec) {
  std::vector<std::string> names;
  for (const SpecArgument& arg : spec.args) {
    if (arg.tensor && arg.tensor->packed) names.push_back(arg.name);
  }
  constexpr std::string_view start = "dequantize(";
  std::string script = spec.script;
  for (std::size_t at = 0; !names.empty() && (at = script.find(start, at)) != std::string::npos;) {
    const std::string_view before = std::string_view(script).substr(0, at);
    const std::size_t end = std::min(script.find(')', at), script.size());
    std::string name = script.substr(at + start.size(), end - at - start.size());
    std::erase(name, ' ');
    if (before.ends_with("crossref.") || before.ends_with('_') ||
        (at > 0 && std::isalnum(static_cast<unsigned char>(before.back())) != 0)) {
      at += start.size();
      continue;
    }
    // ATen's op of this name would take the words for numbers.
    if (before.ends_with('.') || std::ranges::count(names, name) == 0)
      throw InputError(text("{}: reference: expected dequantize(NAME) with the name of a packed argument: {}",
                            spec.path, join(names, ", ")));
    const std::string call = dequantize_call(spec, name);
    script.replace(at, end + 1 - at, call);
    at += call.size();
  }
  return script;
}

}  // namespace crossref::inline opinfo
