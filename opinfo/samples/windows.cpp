#include "opinfo/samples/windows.h"

#include <algorithm>
#include <array>
#include <set>

#include "opinfo/forms.h"

namespace crossref::inline opinfo::window {
namespace {

/// Whether it is aimed at a fault that depends on the dtype.
bool is_aimed(const Sample& sample) {
  const auto is_kind = [&](std::string_view kind) { return sample.name.starts_with(kind); };
  constexpr std::array kinds = {"long_sum", "large_", "lowest/", "near_ties/", "divisor/large/", "value/"};
  return std::ranges::any_of(kinds, is_kind) ||
         std::ranges::any_of(all_values(), [&](Values values) { return is_kind(name(values)); });
}

/// What follows a mix's number depends on the seed.
std::string_view lasting_name(const Sample& sample) {
  const std::string_view name = sample.name;
  for (std::size_t end = 0; name.starts_with("mix/") && end + 1 < name.size(); ++end) {
    if (name[end] >= '0' && name[end] <= '9' && name[end + 1] == '/') return name.substr(0, end + 1);
  }
  return name;
}

/// Whether it gives all its tensors an offset, or all of them gaps.
bool moves_every_tensor(const Sample& sample) {
  int64_t tensors = 0;
  sample.args.for_each_tensor([&](const std::string&, const TensorSpec&) { ++tensors; });
  const std::string& name = sample.name;
  return name.starts_with("layout/") && (name.ends_with(":offset") || name.ends_with(":sliced")) &&
         std::ranges::count(name, ':') == tensors;
}

/// Keeps one in `one_in` of the samples, and enough others that each argument matters. Which ones differs
/// with the dtype, but not with the seed. A run that crosses the axes keeps all.
Generator share_of(Generator base, uint64_t (*one_in)(const Sample&, DType)) {
  return [base = std::move(base), one_in](Sampler& s) {
    base(s);
    if (s.request().crossings > 0) return;
    std::set<std::string> kinds;
    std::vector<Sample> kept;
    for (Sample& sample : s.samples()) {
      const std::size_t end =
          sample.name.find('/', sample.name.starts_with("divisor/") ? sizeof("divisor") : 0);
      const bool is_first = kinds.insert(sample.name.substr(0, end)).second;
      const uint64_t lots = one_in(sample, s.dtype());
      if (is_first || sample.shows_layouts || sample.repeat || moves_every_tensor(sample) ||
          hash_name(static_cast<uint64_t>(s.dtype()) * 8 + lots, lasting_name(sample)) % lots == 0)
        kept.push_back(std::move(sample));
    }
    s.samples() = std::move(kept);
  };
}

/// A kernel treats `out=` alike in every dtype, but a half type's result may go through a buffer.
Generator adapted_for_out(Generator base) {
  return [base = std::move(base)](Sampler& s) {
    base(s);
    const bool is_usual = s.dtype() == DType::float32;
    std::set<std::string> wanted = {"special_values/nan_body", "special_values/inf_body"};
    std::erase_if(s.samples(), [&](const Sample& sample) {
      const bool is_first_nonfinite =
          wanted.erase(sample.name.substr(0, sample.name.find('/', sizeof("special_values")))) > 0;
      const bool has_other_path = sample.name.starts_with("layout/") || sample.name.starts_with("empty/") ||
                                  sample.name.starts_with("crossed/") || is_first_nonfinite;
      return !sample.shows_layouts && !(is_usual && has_other_path);
    });
    if (is_usual || s.dtype() == DType::bfloat16) return;
    for (Sample& sample : s.samples()) sample.shows_layouts = false;
  };
}

}  // namespace

Shape cut(Shape sizes, int64_t dims) {
  if (sizes.size() >= 3) sizes.erase(sizes.end() - 3, sizes.end() - dims);
  return sizes;
}

void drop_repeats(Sampler& s) {
  std::set<std::string> names;
  std::erase_if(s.samples(), [&](const Sample& sample) { return !names.insert(sample.name).second; });
}

Arguments all_channels_last(Arguments args) {
  args.for_each_tensor([](const std::string&, TensorSpec& t) {
    if (t.sizes.size() >= 3) t.strides = channels_last_strides(t.sizes);
  });
  return args;
}

void add_in_both_formats(Sampler& s, const std::string& name, const Arguments& args) {
  s.add(name, args);
  s.add(name + "/channels_last", all_channels_last(args));
}

TensorSpec summands(const Sampler& s, Shape sizes) {
  return s.tensor(std::move(sizes),
                  is_half(s.dtype()) ? fill::integers(-15, 15, 0.125) : ordinary(s.dtype()));
}

void gradient_values(Sampler& s, const std::string& tag, const Arguments& args) {
  using enum Values;
  const std::vector<Values> kinds = {ties, zeros, nan_body, nan_tail, inf_body, minus_inf};
  s.values(tag, args, {"grad_output"}, kinds);
  s.values(tag + "/channels_last", all_channels_last(args), {"grad_output"}, kinds);
}

void invalid_gradients(Sampler& s, const Arguments& args) {
  const auto add = [&](const char* name, const char* tensor, DType dtype, int64_t shorter) {
    if (!args.has(tensor)) return;
    TensorSpec changed = {.dtype = dtype, .sizes = args.tensor(tensor).sizes, .fill = fill::constant(0.0)};
    changed.sizes.back() -= shorter;
    s.add(name, args.with({{tensor, changed}}));
  };
  add("gradient_too_short", "grad_output", s.dtype(), 1);
  add("indices_too_short", "indices", DType::int64, 1);
  add("indices_not_int64", "indices", DType::float32, 0);
  add("dtypes_differ", "grad_output", s.dtype() == DType::float64 ? DType::float32 : DType::float64, 0);
}

bool suggests_channels_last_1d(const Array& tensor) {
  const Shape& strides = tensor.strides;
  return suggests_channels_last({tensor.sizes[0], tensor.sizes[1], 1, tensor.sizes[2]},
                                {strides[0], strides[1], strides[2] * tensor.sizes[2], strides[2]});
}

std::string op_name(std::string_view stem, int64_t dims, std::string_view suffix) {
  return text("{}{}d{}", stem, dims, suffix);
}

OutForm into_grad_input(const std::string& op) { return {op + ".grad_input", {"grad_input"}}; }

void add_smallest(Sampler& s, Arguments args) {
  s.add("layout/smallest/contiguous", std::move(args));
  s.samples().back().shows_layouts = true;
}

OpInfo lightly(OpInfo op) {
  op.samples = share_of(op.samples, [](const Sample& sample, DType dtype) -> uint64_t {
    if (dtype == DType::float32) return sample.name.starts_with("layout/") || is_aimed(sample) ? 1 : 3;
    if (!is_half(dtype)) return 2;
    return is_aimed(sample) ? 1 : 6;
  });
  return op;
}

bool register_windows(std::vector<OpInfo> records) {
  std::vector<OpInfo> forms;
  for (OpInfo& op : records) {
    op.samples = share_of(op.samples, [](const Sample& sample, DType dtype) -> uint64_t {
      if (dtype == DType::float32 || is_half(dtype)) return 1;
      return is_aimed(sample) && !is_complex(dtype) ? 1 : 4;
    });
    if (op.out.name.empty()) continue;
    OpInfo brief = op;
    brief.samples = adapted_for_out(op.samples);
    forms.push_back(out_form(brief));
    op.out = {};
  }
  return register_ops(std::move(records)) && register_ops(std::move(forms));
}

}  // namespace crossref::inline opinfo::window
