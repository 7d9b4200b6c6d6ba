#include "opinfo/windows.h"

#include <set>

#include "opinfo/forms.h"

namespace crossref::window {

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

bool register_with_brief_out(std::vector<OpInfo> records) {
  std::vector<OpInfo> forms;
  for (OpInfo& op : records) {
    if (op.out.name.empty()) continue;
    OpInfo brief = op;
    brief.samples = [all = op.samples](Sampler& s) {
      all(s);
      if (s.dtype() != DType::float32)
        std::erase_if(s.samples(), [](const Sample& sample) { return !sample.shows_layouts; });
    };
    forms.push_back(out_form(brief));
    op.out = {};
  }
  return register_ops(std::move(records)) && register_ops(std::move(forms));
}

}  // namespace crossref::window
