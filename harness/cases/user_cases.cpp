#include "harness/cases/user_cases.h"

#include <algorithm>
#include <set>

#include "harness/cases/resize.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/tags.h"
#include "opinfo/samples/user_samples.h"

namespace crossref::harness {
namespace {

constexpr double most_elements = 800000;
/// The limit on the product of a call's distinct sizes, which bounds the work of a matmul or an attention.
constexpr double most_work = 0x1p26;

bool takes_any(const std::string& /*name*/, const TensorSpec& /*tensor*/) { return true; }

/// Appends the cases that `samples` generates, except for their multithreaded copies.
void append(const Subject& subject, const SampleRequest& request, Generator samples,
            std::vector<Case>& cases) {
  OpInfo record{.name = subject.op->schema.name, .samples = std::move(samples)};
  for (const Parameter& parameter : subject.op->schema.parameters) {
    if (parameter.written) record.writes.push_back(parameter.name);
  }
  for (Case& call : make_cases(record, request)) {
    if (call.settings.empty() && std::ranges::count(cases, call.sample, &Case::sample) == 0)
      cases.push_back(std::move(call));
  }
}

bool is_affordable(const Case& call, const SizeGroup& group, int64_t size) {
  double elements = 0;
  std::set<int64_t> different;
  call.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    double own = 1;
    for (std::size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
      const int64_t length =
          std::ranges::count(group.dims, std::pair(name, dim)) > 0 ? size : tensor.sizes[dim];
      own *= static_cast<double>(length);
      different.insert(length);
    }
    elements += own;
  });
  // A length that several tensors share may be squared.
  double work = group.dims.size() > 2 && different.size() > 2 ? static_cast<double>(size) : 1;
  for (const int64_t length : different) work *= static_cast<double>(length);
  return elements <= most_elements && work <= most_work;
}

/// ATen resizes an `out=` tensor, but a user's op need not.
bool fits_its_buffers(const Subject& subject, const Case& call) {
  const Schema& schema = subject.op->schema;
  if (std::ranges::none_of(schema.parameters, &Parameter::written)) return true;
  try {
    const Outputs results = subject.info.reference(make_inputs(call.args, call.seed).values);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool is_returned = results[i].writes.empty() && i < schema.returns.size();
      const TensorSpec* buffer =
          call.args.optional_tensor(is_returned ? schema.returns[i] : results[i].writes);
      if (buffer != nullptr && !results[i].absent && buffer->sizes != results[i].value.sizes) return false;
    }
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

/// Sets one dimension of one tensor to `size`, along with any other dimensions that must match it.
std::optional<Case> with_size(const Subject& subject, const Case& call, const std::string& name,
                              std::size_t dim, int64_t size) {
  if (call.args.tensor(name).sizes[dim] == size) return call;
  for (const SizeGroup& group : size_groups(call)) {
    if (std::ranges::count(group.dims, std::pair(name, dim)) == 0 || !is_affordable(call, group, size))
      continue;
    std::optional<Case> changed = resized(subject, call, {}, group, size, Keep::fill);
    if (changed && fits_its_buffers(subject, *changed)) return changed;
  }
  return std::nullopt;
}

/// Calls `use(name, dim)` for each dimension of each tensor, the last first.
template <class Use>
void for_each_dim(const Case& call, Use use) {
  for (const auto& [name, value] : call.args.items) {
    const auto* tensor = value.template as<TensorSpec>();
    for (std::size_t dim = tensor != nullptr && !tensor->from ? tensor->sizes.size() : 0; dim > 0; --dim)
      use(name, dim - 1);
  }
}

void add_real_sizes(const Subject& subject, const Case& plain, const std::string& first, Sampler& s) {
  const auto label_of = [&](const Case& call) {
    std::vector<std::string> shapes;
    call.args.for_each_tensor(
        [&](const std::string&, const TensorSpec& tensor) { shapes.push_back(label(tensor.sizes)); });
    return join(shapes, ",");
  };
  std::set<std::string> seen = {label_of(plain)};
  const auto add = [&](std::string_view kind, const std::optional<Case>& call) {
    if (call && seen.insert(label_of(*call)).second)
      s.add(text("size/{}/{}", kind, label_of(*call)), call->args);
  };
  const std::size_t rank = plain.args.tensor(first).sizes.size();
  Case narrow = plain;
  for (std::size_t dim = 0; dim + std::min<std::size_t>(rank / 2, 2) < rank; ++dim)
    narrow = with_size(subject, narrow, first, dim, 2).value_or(narrow);
  // In a 4-D tensor, as in attention, real models have a long second-to-last dimension and not a long last
  // one.
  for_each_dim(narrow, [&](const std::string& name, std::size_t dim) {
    const std::size_t own = narrow.args.tensor(name).sizes.size();
    if (own < 2 || dim != own - (own < 4 ? 1 : 2)) return;
    for (const int64_t width : own < 4 ? Shape{4096, 5120, 8192, 128256} : Shape{2049, 4099})
      add("real", with_size(subject, narrow, name, dim, width));
  });
  for (const int64_t step : {2, 0}) {
    Case tiled = rank < 4 ? plain : narrow;
    int64_t size = step == 0 ? 128 : 129;
    for_each_dim(plain, [&](const std::string& name, std::size_t dim) {
      const Shape& sizes = tiled.args.tensor(name).sizes;
      if (sizes[dim] < 128 && sizes[dim] > 1 && dim + 2 >= sizes.size())
        tiled = with_size(subject, tiled, name, dim, size += step).value_or(tiled);
    });
    add("tiles", tiled);
    if (step != 0 || input_elements(tiled) > 1 << 17) continue;
    s.layouts("aligned", tiled.args);
    add_aligned_gaps(s, "aligned", tiled.args, takes_any);
  }
}

}  // namespace

void add_user_cases(const Subject& subject, const SampleRequest& request, std::vector<Case>& cases) {
  const auto is_plain = [](const Case& call) {
    const Tags tags = tags_of(call);
    const auto is_usual = [](const TensorTags& tensor) { return tensor.layout == LayoutTag::contiguous; };
    return call.axis == Axis::layout && call.outcome == Outcome::value && tags.size > SizeTag::single &&
           std::ranges::all_of(tags.tensors, is_usual);
  };
  const auto found = std::ranges::find_if(cases, is_plain);
  if (found == cases.end()) return;
  Case plain = *found;
  plain.args = bind_arguments(subject.op->schema, plain.args, plain.sample);
  const auto samples = [&](Sampler& s) {
    add_far_strides(s, "plain", plain.args, takes_any);
    add_refills(s, "plain", plain.args);
    const auto first = std::ranges::find_if(plain.args.items, [](const Arguments::Item& item) {
      return item.value.as<TensorSpec>() != nullptr &&
             item.value.as<TensorSpec>()->fill.kind != Fill::Kind::unset;
    });
    if (first != plain.args.items.end()) add_real_sizes(subject, plain, first->name, s);
  };
  append(subject, request, samples, cases);
}

void add_examples(const Subject& subject, const SampleRequest& request, const std::vector<Case>& examples,
                  std::vector<Case>& cases) {
  int number = 0;
  for (const Case& example : examples) {
    if (example.op != subject.op->schema.name || tested_dtype(example) != request.dtype) continue;
    const std::string tag = text("given{}", number++);
    Arguments args = bind_arguments(subject.op->schema, example.args, example.origin);
    const auto samples = [&](Sampler& s) {
      s.add("example/" + tag, args);
      s.samples().back().required = "the example in " + example.origin;
      if (static_cast<double>(input_elements(example)) > most_elements) return;
      s.layouts(tag, args);
      std::vector<std::string> drawn;
      args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
        if (is_whole(tensor.dtype) || tensor.from || tensor.fill.kind == Fill::Kind::unset || !drawn.empty())
          return;
        tensor.stored.reset();
        drawn.push_back(name);
      });
      s.values(tag, args, drawn);
    };
    append(subject, request, samples, cases);
  }
}

}  // namespace crossref::harness
