#include "opinfo/samples/movement.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

namespace crossref::inline opinfo::movement {
namespace {

Arguments arguments(const Sampler& s, const Call& call) {
  return call.rest.with({{"self", s.tensor(call.sizes)}});
}

bool multiplies(const Arguments& args) {
  return args.has("reduce") && (args.word("reduce") == "prod" || args.word("reduce") == "multiply");
}

bool is_contiguous_call(const Sample& sample) { return sample.name.ends_with("/contiguous"); }

bool is_long(const Sample& sample) {
  bool found = false;
  sample.args.for_each_tensor(
      [&](const std::string&, const TensorSpec& t) { found = found || numel(t.sizes) >= 1024; });
  return found && sample.name.starts_with("size/");
}

/// The names of the first long sample, and of the first call with all its tensors sliced, and offset.
std::set<std::string> essentials(const std::vector<Sample>& samples) {
  std::set<std::string> names;
  if (const auto first = std::ranges::find_if(samples, is_long); first != samples.end())
    names.insert(first->name);
  const auto plain = std::ranges::find_if(samples, &Sample::shows_layouts);
  if (plain == samples.end()) return names;
  const std::string call = plain->name.substr(0, plain->name.rfind('/') + 1);
  for (const char* arrangement : {":sliced", ":offset"}) {
    const auto last = std::find_if(samples.rbegin(), samples.rend(), [&](const Sample& sample) {
      return sample.name.substr(0, sample.name.rfind('/') + 1) == call && sample.name.ends_with(arrangement);
    });
    if (last != samples.rend()) names.insert(last->name);
  }
  return names;
}

}  // namespace

const std::vector<Values>& copied_values() {
  using enum Values;
  static const std::vector<Values> kinds = {wide, tiny, nan_body, both_infs, integer_extremes};
  return kinds;
}

Accuracy exactly() {
  return {.exact = always, .reduces = [](const Args&) { return int64_t{1}; }};
}

Thinning by_width(uint64_t one_in) {
  return {.rules = {{.dtypes = {DType::float32}},
                    // These show how values are stored, or reach a kernel that only some dtypes have.
                    {.prefixes = {"special_values/", "wide/", "integer_extremes/", "value/", "long/",
                                  "by_rows/", "one_column/"}},
                    {.test = is_contiguous_call, .pick = essentials}},
          .otherwise = one_in,
          .key = Thinning::Key::full_name,
          .out_layouts = {.limit = 1, .unlimited_in = {DType::float32}}};
}

Generator in_float32(Generator all) {
  return [all = std::move(all)](Sampler& s) {
    if (s.dtype() == DType::float32) all(s);
  };
}

Shape random_sizes(Random& random, int64_t least_rank, int64_t largest) {
  Shape sizes(random.between(least_rank, 4));
  for (int64_t& size : sizes) size = random.between(1, largest);
  return sizes;
}

int64_t random_dim(Random& random, const Shape& sizes) {
  return random.between(-std::ssize(sizes), std::ssize(sizes) - 1);
}

Shape shuffled(Random& random, int64_t size, int64_t count) {
  Shape numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int64_t i = 0; i < count; ++i) std::swap(numbers[i], numbers[random.between(i, size - 1)]);
  numbers.resize(count);
  return numbers;
}

TensorSpec below(int64_t size, Shape sizes, DType dtype) {
  return {
      .dtype = dtype, .sizes = std::move(sizes), .fill = fill::integers(0, std::max<int64_t>(size - 1, 0))};
}

TensorSpec listed(const Shape& indices, DType dtype) {
  if (indices.empty()) return below(1, {0}, dtype);
  return {.dtype = dtype,
          .sizes = {std::ssize(indices)},
          .fill = fill::values(std::vector<Number>(indices.begin(), indices.end()))};
}

TensorSpec mask(Shape sizes, Fill fill) {
  return {.dtype = DType::boolean, .sizes = std::move(sizes), .fill = std::move(fill)};
}

Shape result_sizes(const Sampler& s, const std::string& op, const Arguments& args) {
  return s.result_of(op, args, 0).sizes;
}

void add_nonfinite(Sampler& s, Arguments args, const std::vector<std::string>& names) {
  if (!s.floating()) return;
  for (const std::string& name : names) args.tensor(name).fill = fill::values({NAN, HUGE_VAL, -HUGE_VAL});
  s.add("special_values/all", std::move(args));
}

Generator samples(Calls calls, Complete complete, std::vector<std::string> valued) {
  return [calls = std::move(calls), complete = std::move(complete), valued = std::move(valued)](Sampler& s) {
    const auto made = [&](const Call& call) {
      return complete ? complete(s, arguments(s, call)) : arguments(s, call);
    };
    for (const Call& call : calls.plain) s.add(call.name, made(call));
    for (const Call& call : calls.varied) s.layouts(call.name, made(call));
    s.values(calls.varied[0].name, made(calls.varied[0]), valued, copied_values());
    add_nonfinite(s, made(calls.varied.back()), valued);
    s.mixes(8, valued, [&](Random& random) { return made(calls.draw(random)); });
  };
}

Generator refused(std::vector<Call> calls) {
  return in_float32([calls = std::move(calls)](Sampler& s) {
    for (const Call& call : calls) s.add(call.name, arguments(s, call));
  });
}

Layout strides_of_self(const LayoutQuestion& question) {
  const Array& self = question.args.tensor("self");
  return is_expanded(self.sizes, self.strides) ? layout::preserve("self")(question) : Layout{{self.strides}};
}

OpInfo replacing(reference::ListUpdates list, OpInfo record) {
  record.reference = [list](const Args& args) { return reference::outputs(reference::applied(list(args))); };
  record.accuracy = exactly();
  record.accuracy.choice = {"any one of the values that go to an element may land there",
                            [list](const Args& args, const std::vector<Array>& got, Outputs& want) {
                              if (!want[0].leeway.empty())
                                reference::settle_replacements(list(args), got[0], want[0]);
                            }};
  return record;
}

OpInfo reducing(reference::ListUpdates list, OpInfo record) {
  record = replacing(list, std::move(record));
  // The formula marks the results that are exact.
  record.accuracy.exact = nullptr;
  record.accuracy.reduces = [list](const Args& args) { return list(args).most_terms(); };
  record.accuracy.rounds_intermediate = "an update may be rounded before it is added, as an atomic one is";
  record.nondeterministic = "the updates of one element may be applied in any order";
  record.on_gpu.accumulates_in_half = true;
  return record;
}

std::vector<Mode> reduction_modes(const Sampler& s, const std::vector<std::string>& reductions) {
  std::vector<Mode> modes;
  for (const std::string& reduce : reductions) {
    if (s.complex() && (reduce == "amax" || reduce == "amin")) continue;
    if (s.dtype() == DType::boolean && reduce == "mean") continue;
    modes.push_back({reduce, {{"reduce", reduce}}});
    modes.push_back({reduce + "_without_self", {{"reduce", reduce}, {"include_self", false}}});
  }
  return modes;
}

std::vector<Values> updated_values(const Arguments& args) {
  using enum Values;
  if (multiplies(args)) return {ties, nan_body, inf_body, integer_extremes};
  return {positive, negative, wide, nan_body, minus_inf, integer_extremes};
}

Fill exact_terms(const Arguments& args) {
  if (!multiplies(args)) return fill::integers(-2, 2);
  // Complex factors are 1, i, -1, -i and i again.
  return is_complex(args.tensor("self").dtype)
             ? fill::values({1.0, 0.0, 0.0, 1.0, -1.0, 0.0, 0.0, -1.0, 0.0, 1.0})
             : fill::choice({1.0, 1.0, -1.0});
}

Fill one_term() { return fill::constant(int64_t{0}).patched({.start = 0, .value = int64_t{100}}); }

}  // namespace crossref::inline opinfo::movement
