#include "opinfo/samples/user_samples.h"

#include <algorithm>

#include "base/text.h"
#include "opinfo/case/far_stride.h"

namespace crossref::inline opinfo {
namespace {

/// Calls `use(name, tensor)` for each tensor argument that has a storage to itself.
template <class Use>
void for_each_own_tensor(const Arguments& args, Use use) {
  bool has_views = false;
  args.for_each_tensor(
      [&](const std::string&, const TensorSpec& t) { has_views = has_views || !t.view_of.empty(); });
  for (const auto& [name, value] : args.items) {
    const auto* tensor = value.template as<TensorSpec>();
    if (tensor != nullptr && !has_views && numel(tensor->sizes) > 0) use(name, *tensor);
  }
}

}  // namespace

void add_aligned_gaps(Sampler& s, const std::string& tag, const Arguments& args, const TakesLayout& takes) {
  constexpr int64_t gap = 64;
  for_each_own_tensor(args, [&](const std::string& name, const TensorSpec& tensor) {
    const auto add = [&](std::string_view how, const TensorSpec& changed) {
      if (takes(name, changed)) s.add(text("layout/{}/{}:{}", tag, name, how), args.with({{name, changed}}));
    };
    TensorSpec changed = tensor;
    changed.offset = gap;
    add("aligned_offset", changed);
    if (tensor.sizes.size() < 2) return;
    Shape larger = tensor.sizes;
    larger.back() += gap;
    changed.offset = 0;
    changed.strides = contiguous_strides(larger);
    add("aligned_padded", changed);
    if (tensor.sizes.size() < 3) return;
    // As attention's [batch, heads, tokens, size] is, when it is a view of a projection.
    Shape swapped = tensor.sizes;
    std::swap(swapped.end()[-2], swapped.end()[-3]);
    changed.strides = contiguous_strides(swapped);
    std::swap(changed.strides->end()[-2], changed.strides->end()[-3]);
    add("rows_transposed", changed);
  });
}

void add_far_strides(Sampler& s, const std::string& tag, const Arguments& args, const TakesLayout& takes) {
  // Other devices may have no memory to map.
  if (s.request().device != "cpu" && s.request().device != "cuda") return;
  for_each_own_tensor(args, [&](const std::string& name, const TensorSpec& tensor) {
    // No real tensor has such a stride in its last dimension, unless it is a transposed matrix. LibTorch's
    // own product of those is wrong in the half types, and a kernel that calls it is not to blame.
    const bool may_be_transposed = tensor.sizes.size() == 2 && !is_half(s.dtype());
    const std::size_t dims = may_be_transposed ? 2 : std::max<std::size_t>(tensor.sizes.size(), 1) - 1;
    for (std::size_t dim = 0; dim < dims; ++dim) {
      const std::optional<TensorSpec> changed = with_far_stride(tensor, dim);
      if (changed && takes(name, *changed))
        s.add(text("layout/{}/{}:far_stride{}", tag, name, dim), args.with({{name, *changed}}));
    }
  });
}

void add_refills(Sampler& s, const std::string& tag, const Arguments& args) {
  Arguments earlier;
  for_each_own_tensor(args, [&](const std::string& name, TensorSpec tensor) {
    // Only random fills change with the name that seeds them.
    const bool is_drawn = tensor.fill.kind <= Fill::Kind::exponents || tensor.fill.kind == Fill::Kind::choice;
    if (!is_drawn || tensor.from || tensor.stored) return;
    tensor.fill_name = "earlier " + name;
    earlier.set(name, std::move(tensor));
  });
  const auto add = [&](const std::string& which, Arguments before) {
    s.add(text("state/{}/{}", tag, which), args);
    s.samples().back().earlier = std::move(before);
  };
  if (earlier.items.size() > 1) add("all", earlier);
  for (const Arguments::Item& item : earlier.items) add(item.name + ":refilled", {item});
}

}  // namespace crossref::inline opinfo
