#include "opinfo/samples/sampler.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "opinfo/case/tags.h"

namespace crossref::inline opinfo {
namespace {

/// Whether `names` has this tensor, or the list that it is in.
bool is_named(const std::vector<std::string>& names, const std::string& tensor) {
  return std::ranges::count(names, tensor) + std::ranges::count(names, tensor.substr(0, tensor.find('['))) >
         0;
}

std::vector<std::string> tensor_names(const Arguments& args) {
  std::vector<std::string> names;
  args.for_each_tensor([&](const std::string& name, const TensorSpec&) { names.push_back(name); });
  return names;
}

/// Gives the named tensors values of this kind. False if none can have them.
bool refill(Arguments& args, const std::vector<std::string>& names, Values kind) {
  bool changed = false;
  args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
    if (!is_named(names, name)) return;
    if (const std::optional<Fill> fill = fill_for(kind, tensor.dtype, numel(tensor.sizes))) {
      tensor.fill = *fill;
      changed = true;
    }
  });
  return changed;
}

}  // namespace

std::string label(const Shape& sizes) {
  std::vector<std::string> parts;
  for (const int64_t size : sizes) parts.push_back(std::to_string(size));
  return sizes.empty() ? "scalar" : join(parts, "x");
}

Value dtype_value(DType dtype) { return std::string(name(dtype)); }

Sampler::Sampler(SampleRequest request, std::string op, std::vector<std::string> written)
    : request_(std::move(request)), op_(std::move(op)), written_(std::move(written)) {}

TensorSpec Sampler::tensor(Shape sizes) const { return tensor(std::move(sizes), ordinary(dtype())); }

TensorSpec Sampler::tensor(Shape sizes, Fill fill) const {
  return {.dtype = dtype(), .sizes = std::move(sizes), .fill = std::move(fill)};
}

TensorSpec Sampler::result_of(const std::string& op, const Arguments& args, int64_t output) const {
  const std::vector<TensorSpec> results = request_.predict(op, args, request_.seed);
  if (output >= std::ssize(results))
    throw std::logic_error(text("a sample of {} makes an invalid call of {}", op_, op));
  TensorSpec result = results[output];
  result.from = std::make_shared<EarlierCall>(EarlierCall{.op = op, .args = args, .output = output});
  return result;
}

void Sampler::add(std::string name, Arguments args, Outcome outcome) {
  samples_.push_back({.name = std::move(name), .args = std::move(args), .outcome = outcome});
  samples_.back().axis = axis_of_sample(samples_.back().name);
}

void Sampler::arrange(const std::string& name, TensorSpec& tensor, Arrangement arrangement,
                      std::vector<std::string>& changes) const {
  if (!tensor.view_of.empty()) return;
  if (arrangement == Arrangement::expanded || arrangement == Arrangement::expanded_last) {
    // A tensor that the op writes must not be expanded. Nor may another op's result, which would then no
    // longer match that op's call.
    if (is_named(written_, name) || tensor.from) return;
  }
  if (std::optional<TensorSpec> changed = arranged(tensor, arrangement);
      changed && (!allows_ || allows_(name, *changed))) {
    tensor = *std::move(changed);
    changes.push_back(text("{}:{}", name, crossref::name(arrangement)));
  }
}

void Sampler::layouts(const std::string& tag, const Arguments& args) {
  add(text("layout/{}/contiguous", tag), args);
  samples_.back().shows_layouts = true;
  const std::vector<std::string> names = tensor_names(args);
  for (const Arrangement arrangement : all_arrangements()) {
    const auto add_with = [&](const std::vector<std::string>& chosen, std::size_t least) {
      Arguments changed = args;
      std::vector<std::string> changes;
      changed.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
        if (is_named(chosen, name)) arrange(name, tensor, arrangement, changes);
      });
      if (changes.size() >= least) add(text("layout/{}/{}", tag, join(changes, ",")), std::move(changed));
    };
    for (const std::string& name : names) add_with({name}, 1);
    add_with(names, 2);
  }
  cross({}, {}, [&](Random&) { return args; });
}

void Sampler::values(const std::string& tag, const Arguments& args, const std::vector<std::string>& names,
                     const std::vector<Values>& kinds) {
  for (const Values kind : kinds) {
    const auto add_with = [&](const std::vector<std::string>& chosen, const std::string& suffix) {
      Arguments changed = args;
      if (refill(changed, chosen, kind)) add(text("{}/{}{}", name(kind), tag, suffix), std::move(changed));
    };
    if (is_marking(kind) && names.size() > 1) {
      for (const std::string& name : names) add_with({name}, "/" + name);
    } else {
      add_with(names, "");
    }
  }
  cross(names, kinds, [&](Random&) { return args; });
}

void Sampler::mixes(int count, const std::vector<std::string>& names,
                    const std::function<Arguments(Random&)>& draw) {
  for (int done = 0; done < count; ++done) {
    const int number = mixes_++;
    Random random(request_.seed, text("mix/{}/{}", number, name(dtype())));
    Arguments args = draw(random);
    const Values kind = random.pick(moderate_values());
    const bool refilled = random.coin() && refill(args, names, kind);
    const std::string layouts = scatter(args, random);
    add(text("mix/{}/{}/{}", number, refilled ? name(kind) : "ordinary", layouts), std::move(args));
  }
  for (int done = 0; done < count; ++done) cross(names, moderate_values(), draw);
}

std::string Sampler::scatter(Arguments& args, Random& random) const {
  std::vector<std::string> changes;
  args.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
    // Many arrangements fit only some shapes, so each tensor gets two tries.
    const std::size_t before = changes.size();
    for (int tries = 0; tries < 2 && changes.size() == before; ++tries) {
      arrange(name, tensor, random.pick(all_arrangements()), changes);
    }
  });
  return changes.empty() ? "contiguous" : join(changes, ",");
}

void Sampler::cross(const std::vector<std::string>& names, const std::vector<Values>& kinds,
                    const std::function<Arguments(Random&)>& draw) {
  for (int done = 0; done < request_.crossings; ++done) {
    const int number = crossed_++;
    Random random(request_.seed, text("crossed/{}/{}", number, name(dtype())));
    Arguments args = draw(random);
    std::string_view values = "ordinary";
    if (!names.empty() && !kinds.empty()) {
      const Values kind = random.pick(kinds);
      if (refill(args, is_marking(kind) ? std::vector{random.pick(names)} : names, kind)) values = name(kind);
    }
    const std::string layouts = scatter(args, random);
    add(text("crossed/{}/{}/{}", number, values, layouts), std::move(args));
  }
}

void Sampler::past_2_31(const Arguments& args, const std::vector<std::string>& names) {
  // Wider dtypes would need tens of gigabytes, and kernels index them in the same way.
  if (!request_.large || facts(dtype()).bytes > 2) return;
  const Shape& sizes = args.tensor(names.at(0)).sizes;
  add("past_2_31/" + label(sizes), args);
  samples_.back().repeat = Repeat{.args = names, .times = (int64_t{1} << 31) / numel(sizes) + 2};
}

Generator all_of(std::vector<Generator> generators) {
  return [generators = std::move(generators)](Sampler& sampler) {
    for (const Generator& generator : generators) generator(sampler);
  };
}

}  // namespace crossref::inline opinfo
