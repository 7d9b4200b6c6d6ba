#include "harness/tools/mutant_probes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/cases/resize.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

/// A spec may fix a size, or keep it a multiple of something. Its samples show that.
bool may_have_size(const std::vector<Case>& samples, const SizeGroup& group, int64_t size) {
  return std::ranges::all_of(group.dims, [&](const auto& place) {
    int64_t step = 0;
    for (const Case& call : samples) {
      const TensorSpec* tensor = call.args.optional_tensor(place.first);
      if (tensor != nullptr && place.second < tensor->sizes.size())
        step = std::gcd(step, tensor->sizes[place.second]);
    }
    return step == 0 || size % step == 0;
  });
}

void add_variants(const Subject& subject, const std::vector<Case>& samples, const Case& usual,
                  std::vector<Case>& probes) {
  const auto add = [&](const std::string& what, std::optional<Case> call) {
    if (call) call = settled(subject, *std::move(call));
    // An `out=` tensor may grow along several dimensions at once.
    if (!call || input_elements(*call) > std::max<int64_t>(1 << 18, input_elements(usual))) return;
    call->sample = what;
    probes.push_back(*std::move(call));
  };
  const auto with = [&](const std::function<void(Arguments&)>& change) {
    Case call = usual;
    change(call.args);
    return call;
  };
  usual.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    if (!tensor.view_of.empty()) return;
    for (const Arrangement arrangement :
         {Arrangement::transposed, Arrangement::sliced, Arrangement::offset}) {
      if (const std::optional<TensorSpec> moved = arranged(tensor, arrangement))
        add(text("{} is {}", name, crossref::name(arrangement)),
            with([&](Arguments& args) { spec_named(args, name) = *moved; }));
    }
    if (!is_floating(tensor.dtype) || tensor.from || tensor.fill.kind == Fill::Kind::unset) return;
    for (const double value : {double{NAN}, HUGE_VAL}) {
      add(text("{} holds {}", name, value), with([&](Arguments& args) {
            spec_named(args, name).fill.patches.push_back({.start = numel(tensor.sizes) / 2, .value = value});
          }));
    }
  });
  for (const auto& [name, value] : usual.args.items) {
    const auto* real = value.as<double>();
    const auto* flag = value.as<bool>();
    if (real == nullptr && flag == nullptr) continue;
    const Value other = real != nullptr ? Value(*real / 2 + 0.375) : Value(!*flag);
    add(real != nullptr ? text("{} is {}", name, *other.as<double>()) : text("{} is {}", name, !*flag),
        with([&, key = name](Arguments& args) { args.set(key, other); }));
  }
  const Args values = make_inputs(usual.args, usual.seed).values;
  const int64_t elements = input_elements(usual);
  const std::vector<SizeGroup> groups = size_groups(usual);
  for (std::size_t i = 0; i < std::min<std::size_t>(groups.size(), 4); ++i) {
    for (const int64_t size : {7, 259}) {
      if (elements / groups[i].size * size > 1 << 16) continue;
      if (subject.reference == ReferenceKind::spec && !may_have_size(samples, groups[i], size)) continue;
      add(text("size {} of {} is {}", groups[i].dims[0].second, groups[i].dims[0].first, size),
          resized(subject, usual, values, groups[i], size, Keep::fill));
    }
  }
}

}  // namespace

std::vector<Case> probes_beyond(const Subject& subject, const std::vector<Case>& samples) {
  std::vector<const Case*> usual;
  for (const Case& call : samples) {
    if (call.sample.starts_with("layout/") && call.sample.ends_with("/contiguous") && usual.size() < 2)
      usual.push_back(&call);
  }
  if (usual.empty() && !samples.empty()) usual.push_back(samples.data());
  std::vector<Case> probes;
  for (const Case* call : usual) {
    Case bound = *call;
    bound.args = bind_arguments(subject.op->schema, call->args, call->sample);
    add_variants(subject, samples, bound, probes);
  }
  return probes;
}

}  // namespace crossref::harness
