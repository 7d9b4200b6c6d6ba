#include "opinfo/forms.h"

#include <algorithm>
#include <utility>

#include "opinfo/samples/adapt.h"

namespace crossref::inline opinfo {
namespace {

using reference::require;

/// Calls `use(sample, results)` for each of the op's valid samples that the form takes.
template <class Use>
void for_each_sample(const OpInfo& op, const Sampler& form, FormSamples which, Use use) {
  Sampler base(form.request(), op.name, op.writes);
  op.samples(base);
  for (Sample& sample : base.samples()) {
    if (which == FormSamples::small && !is_small(sample)) continue;
    const std::vector<TensorSpec> results = form.request().predict(op.name, sample.args, form.request().seed);
    if (!results.empty()) use(sample, results);
  }
}

/// Changes `output` to what the tensor `target` holds after the result is written into it.
void write_into(const Array& target, const std::string& name, Output& output) {
  const DType computed = output.value.dtype;
  require(can_cast(computed, target.dtype), "{} is {}, which cannot hold a {} result", name,
          crossref::name(target.dtype), crossref::name(computed));
  if (target.sizes == output.value.sizes && target.numel() > 0) {
    require(!is_expanded(target.sizes, target.strides), "{} must not have elements that share memory", name);
  }
  if (computed == target.dtype) return;
  if (is_whole(computed)) {
    output.value = cast(output.value, target.dtype);
  } else if (facts(target.dtype).precision < facts(computed).precision) {
    output.value.dtype = target.dtype;
  } else {
    throw Undefined(text("{} is more precise than the result, which ops may or may not round first", name));
  }
}

/// The reason why the call cannot be made in place, as a sample name, or an empty string if it can.
std::string in_place_obstacle(const TensorSpec& self, const TensorSpec& result) {
  if (self.sizes != result.sizes) return "self_would_grow";
  if (!can_cast(result.dtype, self.dtype)) return "result_does_not_fit_dtype";
  if (numel(self.sizes) > 0 && is_expanded(self.sizes, self.actual_strides())) return "self_shares_memory";
  return "";
}

/// Whether two different views share a storage, which makes the result of writing one depend on the order.
bool has_views(const Arguments& args) {
  bool found = false;
  args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    const TensorSpec* base = args.optional_tensor(tensor.view_of);
    found = found || (base != nullptr && (base->sizes != tensor.sizes || base->strides != tensor.strides ||
                                          base->offset != tensor.offset));
  });
  return found;
}

Arguments with_outs(Arguments args, const std::vector<std::string>& names,
                    const std::vector<TensorSpec>& results) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    args.set(names[i],
             TensorSpec{.dtype = results[i].dtype, .sizes = results[i].sizes, .fill = fill::unset()});
  }
  return args;
}

void out_layouts(Sampler& s, const OpInfo& op, const std::string& tag, const Arguments& args) {
  for (const std::string& out : op.out.args) {
    const TensorSpec& plain = args.tensor(out);
    for (const Arrangement arrangement : all_arrangements()) {
      const std::optional<TensorSpec> changed = arranged(plain, arrangement);
      if (changed && !is_expanded(changed->sizes, *changed->strides)) {
        s.add(text("{}/{}:{}", tag, out, name(arrangement)), args.with({{out, *changed}}));
      }
    }
    s.add(text("{}/{}:resized", tag, out),
          args.with({{out, TensorSpec{.dtype = plain.dtype, .sizes = {0}}}}));
  }
  const TensorSpec* self = args.optional_tensor("self");
  TensorSpec out = args.tensor(op.out.args[0]);
  if (!op.accuracy.reduces && self != nullptr && self->sizes == out.sizes && self->dtype == out.dtype) {
    out.view_of = "self";
    s.add(tag + "/out:is_self", args.with({{op.out.args[0], out}}));
  }
}

OpInfo derived(const OpInfo& op, const std::string& name) {
  OpInfo form = op;
  form.name = name;
  form.in_place.clear();
  form.out = {};
  return form;
}

/// In an in-place call, the argument `dtype` can only be the dtype of `self`.
void keep_to_own_dtype(const OpInfo& /*op*/, OpInfo& form) {
  form.samples = adapted(form.samples, [](Sample& sample) {
    return !sample.args.has("dtype") || sample.args.word("dtype") == name(sample.args.tensor("self").dtype);
  });
  form.reference = [formula = form.reference](const Args& args) {
    const DType own = args.tensor("self").dtype;
    if (reference::dtype_argument(args, "dtype", own) != own)
      throw Undefined("self has another dtype than the one asked for");
    return formula(args);
  };
}

}  // namespace

OpInfo in_place_form(const OpInfo& op, const std::string& target, FormSamples which) {
  OpInfo form = derived(op, op.in_place);
  form.samples = [op, target, which](Sampler& s) {
    std::vector<std::string> shown;
    for_each_sample(op, s, which, [&](Sample& sample, const std::vector<TensorSpec>& results) {
      if (has_views(sample.args)) return;
      const std::string obstacle = in_place_obstacle(sample.args.tensor(target), results[0]);
      if (obstacle.empty()) {
        s.add(sample.name, std::move(sample.args), sample.outcome);
      } else if (std::ranges::count(shown, obstacle) == 0 && numel(results[0].sizes) > 0) {
        shown.push_back(obstacle);
        s.add("invalid/" + obstacle, std::move(sample.args), Outcome::error);
      }
    });
  };
  form.reference = [formula = op.reference, target](const Args& args) {
    Outputs results = formula(args);
    const Array& self = args.tensor(target);
    require(self.sizes == results[0].value.sizes, "self must have the result's sizes");
    write_into(self, target, results[0]);
    return results;
  };
  form.layout = [target](const LayoutQuestion& question) {
    return Layout{{question.args.tensor(target).strides}};
  };
  return form;
}

OpInfo out_form(const OpInfo& op, FormSamples which) {
  OpInfo form = derived(op, op.out.name);
  form.samples = [op, which](Sampler& s) {
    // The smallest call with an expanded `out`. A kernel that treats it as dense then writes no further than
    // the guard zone.
    std::optional<Arguments> shared;
    for_each_sample(op, s, which, [&](Sample& sample, const std::vector<TensorSpec>& results) {
      const Arguments args = with_outs(std::move(sample.args), op.out.args, results);
      s.add(sample.name, args, sample.outcome);
      if (!sample.shows_layouts) return;
      out_layouts(s, op, sample.name.substr(0, sample.name.rfind('/')), args);
      const std::string& out = op.out.args[0];
      const auto expanded = arranged(args.tensor(out), Arrangement::expanded);
      if (expanded && (!shared || numel(expanded->sizes) < numel(shared->tensor(out).sizes)))
        shared = args.with({{out, *expanded}});
    });
    if (shared) s.add("invalid/out_shares_memory", *shared, Outcome::error);
  };
  form.invalid = [op](Sampler& s) {
    const std::size_t first = s.samples().size();
    if (op.invalid) op.invalid(s);
    for (std::size_t i = first; i < s.samples().size(); ++i) {
      // Only the first output is known to have the dtype under test. Any further outputs are taken to be
      // indices.
      for (const std::string& out : op.out.args) {
        s.samples()[i].args.set(
            out, TensorSpec{.dtype = out == op.out.args[0] ? s.dtype() : DType::int64, .sizes = {0}});
      }
    }
  };
  form.reference = [formula = op.reference, names = op.out.args](const Args& args) {
    Outputs results = formula(args);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Array& out = args.tensor(names[i]);
      // Ops differ in whether they cast to the dtype of `out`, compute in it, or refuse it.
      if (out.dtype != results[i].value.dtype)
        throw Undefined(text("{} has another dtype than the result", names[i]));
      write_into(out, names[i], results[i]);
    }
    return results;
  };
  form.layout = [names = op.out.args](const LayoutQuestion& question) {
    const Array& out = question.args.tensor(names.at(question.output));
    if (out.sizes != question.sizes)
      return Layout{.open = "PyTorch promises no strides for an output that it resizes"};
    return Layout{{out.strides}};
  };
  return form;
}

FormRules light_forms() {
  // A float16 or bfloat16 result is often computed in a buffer, and so reaches `out` by another path.
  const Thinning few = {
      .rules = {{.dtypes = {DType::float32}}, {.dtypes = {DType::bfloat16}, .test = is_layout_base}},
      .otherwise = 16};
  return {.in_place = {few, keep_to_own_dtype}, .out = {few}};
}

}  // namespace crossref::inline opinfo
