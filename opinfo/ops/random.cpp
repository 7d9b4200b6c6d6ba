// Ops that draw random numbers.
#include "reference/random.h"

#include <algorithm>
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/distributions.h"
#include "opinfo/samples/factories.h"
#include "opinfo/samples/on_gpu.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"

namespace crossref::inline opinfo::random_ops {
namespace {

/// Enough draws to detect a probability that is off by 0.015.
constexpr int64_t many = (1 << 16) + 7;

const Derivative depends_on_draw = {.unchecked = "its result is random"};

Generator many_draws(Sized call, int64_t count = many) {
  return [call = std::move(call), count](Sampler& s) {
    if (s.floating()) s.add(text("distribution/{}", count), call(s, {count}));
  };
}

/// Normal draws that are made in a half type lack the far tails.
void far_tails(Sampler& s) {
  if (s.dtype() == DType::bfloat16) s.add("distribution/tails", by_size()(s, {1 << 18}));
  if (s.dtype() == DType::float16) s.add("distribution/tails", by_size()(s, {3 << 19}));
}

Generator integer_result(Sized call) {
  return [call = std::move(call)](Sampler& s) {
    if (s.dtype() != DType::float32) return;
    SampleRequest request = s.request();
    request.dtype = DType::int64;
    s.add("int64_result", call(Sampler(request, "", {}), {5}));
  };
}

/// Adds each set of parameters twice, for the vectorized path and for the strided one.
void add_parameters(Sampler& s, const std::vector<Variant>& variants) {
  for (const auto& [name, args] : variants) add_dense_and_strided(s, name, by_self(args)(s, {2051}));
}

void uniform_parameters(Sampler& s) {
  const auto between = [](double from, double to) { return Arguments{{"from", from}, {"to", to}}; };
  const DTypeFacts& type = facts(s.dtype());
  add_parameters(s, {{"range/-3,5", between(-3, 5)},
                     {"range/-0.7,-0.1", between(-0.7, -0.1)},
                     {"range/equal_bounds", between(2.5, 2.5)},
                     // Many draws round to the upper bound, which is excluded.
                     {"range/few_values", between(1, 1 + std::ldexp(16.0, -type.precision))},
                     {"special_values/near_max", between(type.max / 2, type.max)}});
}

void uniform_invalid(Sampler& s) {
  s.add("from_above_to", by_self({{"from", 2.0}, {"to", 1.0}})(s, {5}));
  s.add("to=inf", by_self({{"to", HUGE_VAL}})(s, {5}));
  s.add("from=nan", by_self({{"from", double{NAN}}})(s, {5}));
}

void normal_parameters(Sampler& s) {
  add_parameters(s, {{"std=0.02", {{"std", 0.02}}},
                     {"std=0", {{"std", 0.0}}},
                     {"special_values/large_std", {{"std", facts(s.dtype()).max / 16}}}});
  if (s.complex()) return;
  const Arguments moved = {{"mean", -30.0}, {"std", 2.5}};
  add_parameters(s, {{"mean=-30,std=2.5", moved}});
  s.add("mean=-30,std=2.5/15", by_self(moved)(s, {15}));
}

void normal_invalid(Sampler& s) {
  s.add("std=-1", by_self({{"std", -1.0}})(s, {5}));
  s.add("std=nan", by_self({{"std", double{NAN}}})(s, {5}));
}

void exponential_parameters(Sampler& s) {
  add_parameters(s, {{"lambd=0.05", {{"lambd", 0.05}}},
                     {"lambd=3", {{"lambd", 3.0}}},
                     {"special_values/large_lambd", {{"lambd", facts(s.dtype()).max / 1024}}}});
}

void exponential_invalid(Sampler& s) {
  for (const double rate : {0.0, -1.0, double{NAN}})
    s.add(text("lambd={}", rate), by_self({{"lambd", rate}})(s, {5}));
}

Arguments randint_call(const Sampler& s, const Shape& sizes) {
  const bool coin = s.dtype() == DType::boolean;
  return by_size({{"low", coin ? 0 : 3}, {"high", coin ? 2 : 100}})(s, sizes);
}

void randint_ranges(Sampler& s) {
  const auto add = [&](const char* name, int64_t low, int64_t high, int64_t count = 2051) {
    s.add(name, by_size({{"low", low}, {"high", high}})(s, {count}));
  };
  const DTypeFacts& type = facts(s.dtype());
  const int64_t highest = s.floating() ? int64_t{1} << type.precision : std::min(type.highest, INT64_MAX - 1);
  const int64_t lowest = s.floating() ? -highest : type.lowest;
  add("range/one_value", 1, 2);
  add("special_values/whole_range", lowest, highest + 1);
  if (s.dtype() == DType::boolean) return;
  add("range/highest", highest - 2, highest + 1);
  add("range/lowest", lowest, lowest + 3);
  if (s.dtype() != DType::int64) return;
  add("distribution/0,7", 0, 7, many);
  // These expose modulo bias. Reducing a random 32-bit or 64-bit integer modulo such a range favours its low
  // third, increasingly so as the range approaches the integer's.
  add("distribution/3*2^26", 0, 3 << 26, 1 << 19);
  add("distribution/3*2^30", 0, int64_t{3} << 30);
  add("distribution/3*2^40", 0, int64_t{3} << 40);
  add("distribution/3*2^62", lowest, int64_t{1} << 62);
}

void randint_invalid(Sampler& s) {
  s.add("empty_range", by_size({{"low", 1}, {"high", 1}})(s, {5}));
  const DTypeFacts& type = facts(s.dtype());
  if (s.floating() || s.dtype() == DType::int64) return;
  s.add("high_past_dtype", by_size({{"low", 0}, {"high", type.highest + 2}})(s, {5}));
  s.add("low_past_dtype", by_size({{"low", type.lowest - 1}, {"high", 1}})(s, {5}));
}

Arguments randperm_call(const Sampler& s, const Shape& sizes) {
  return {{"n", sizes[0]}, {"dtype", dtype_value(s.dtype())}};
}

/// The largest n for which the dtype holds every integer below n. Returns nullopt for dtypes wider than 16
/// bits.
std::optional<int64_t> longest_permutation(DType dtype) {
  const DTypeFacts& type = facts(dtype);
  if (type.bytes > 2) return std::nullopt;
  return 1 + (is_whole(dtype) ? type.highest : int64_t{1} << type.precision);
}

void randperm_samples(Sampler& s) {
  s.add("special_values/longest", randperm_call(s, {longest_permutation(s.dtype()).value_or(many)}));
  for (const int64_t count : {127, 64, 17, 2, 1}) s.add(text("size/{}", count), randperm_call(s, {count}));
  s.add("empty/0", randperm_call(s, {0}));
  s.layouts("101", randperm_call(s, {101}));
  s.mixes(2, {}, [&](Random& random) { return randperm_call(s, {random.between(2, 128)}); });
}

void randperm_invalid(Sampler& s) {
  s.add("n=-1", randperm_call(s, {-1}));
  if (const auto longest = longest_permutation(s.dtype()))
    s.add("n_past_dtype", randperm_call(s, {*longest + 1}));
}

/// Some probabilities are 0 or 1, so an element that gets another element's probability is soon detected.
const Fill chances = fill::choice({0.0, 1.0, 0.125, 0.5, 0.75});

Arguments bernoulli_call(const Sampler& s, const Shape& sizes) {
  return {{"self", s.tensor(sizes, chances)}};
}

Arguments chance_tensor_call(const Sampler& s, const Shape& sizes) {
  const TensorSpec p = {.dtype = s.floating() ? s.dtype() : DType::float32, .sizes = sizes, .fill = chances};
  return by_self({{"p", p}})(s, sizes);
}

void bernoulli_samples(Sampler& s) {
  s.add("distribution/any_chance", {{"self", s.tensor({many}, fill::uniform(0, 1))}});
  // A kernel that compares p with a low-precision random number returns 1 too often.
  s.add("special_values/rare", {{"self", s.tensor({many}, fill::constant(0x1p-14))}});
}

void chance_tensors(Sampler& s) {
  const Arguments call = chance_tensor_call(s, {37, 41});
  const auto add = [&](const std::string& name, DType dtype, const Shape& sizes, const Fill& fill) {
    s.add(name, call.with({{"p", TensorSpec{.dtype = dtype, .sizes = sizes, .fill = fill}}}));
  };
  for (const Shape& sizes : std::vector<Shape>{{41}, {37, 1}})
    add("broadcast/" + label(sizes), DType::float32, sizes, chances);
  add("broadcast/scalar", DType::float32, {}, fill::constant(0.25));
  for (const DType dtype : floating_types())
    add(text("promotion/p:{}", name(dtype)), dtype, {37, 41}, chances);
  add("special_values/certain", DType::float32, {37, 41}, fill::choice({0.0, 1.0}));
}

Generator wrong_chances(Sized call, std::string argument) {
  return [call = std::move(call), argument = std::move(argument)](Sampler& s) {
    for (const double p : {-0.25, 1.25, double{NAN}}) {
      Arguments args = call(s, {67});
      if (args.optional_tensor(argument) != nullptr) {
        args.tensor(argument).fill = chances.patched({.start = 40, .value = p});
      } else {
        args.set(argument, p);
      }
      s.add(text("p={}", p), args);
    }
  };
}

const Sized coin_call = by_self({{"p", 0.3}});

void scalar_chances(Sampler& s) {
  add_parameters(s, {{"special_values/p=0", {{"p", 0.0}}},
                     {"special_values/p=1", {{"p", 1.0}}},
                     {"p=0.99", {{"p", 0.99}}}});
}

Arguments dropout_call(const Sampler& s, const Shape& sizes) {
  return {{"input", s.tensor(sizes)}, {"p", 0.3}, {"train", true}};
}

void dropout_samples(Sampler& s) {
  const Arguments call = dropout_call(s, {1031});
  s.values("131", dropout_call(s, {131}), {"input"});
  for (const double p : {0.0, 0.01, 0.5, 0.99, 1.0})
    add_dense_and_strided(s, text("p={}", p), call.with({{"p", p}}));
  s.add("train=None", call.with({{"train", none}}));
  s.layouts("5x40/train=false", dropout_call(s, {5, 40}).with({{"train", false}}));
  const double max = facts(s.dtype()).max;
  // An element that is scaled before it is dropped overflows, and gives NaN.
  s.add("range/near_max", call.with({{"input", s.tensor({131}, fill::uniform(max / 2, max))}}));
}

Arguments dropout_backward_call(const Sampler& s, const Shape& sizes) {
  const TensorSpec mask = {.dtype = DType::boolean, .sizes = sizes, .fill = ordinary(DType::boolean)};
  return {{"grad_output", s.tensor(sizes)}, {"mask", mask}, {"scale", 1 / 0.7}};
}

void dropout_backward_samples(Sampler& s) {
  const Arguments call = dropout_backward_call(s, {131});
  s.values("131", call, {"grad_output"});
  for (const double scale : {0.0, 1.0, 100.0})
    add_dense_and_strided(s, text("scale={}", scale), call.with({{"scale", scale}}));
  const double max = facts(s.dtype()).max;
  s.add("range/near_max", call.with({{"grad_output", s.tensor({131}, fill::uniform(max / 2, max))}}));
}

Arguments weighted(const Sampler& s, const Shape& sizes, int64_t count, bool replaces, const Fill& weights) {
  return {{"self", s.tensor(sizes, weights)}, {"num_samples", count}, {"replacement", replaces}};
}

void multinomial_samples(Sampler& s) {
  const DTypeFacts& type = facts(s.dtype());
  // The list's length is prime, so rows differ. Each has several positive weights.
  const auto uneven = [](double scale) {
    return fill::values({0.0, 3 * scale, scale, 0.0, 2 * scale, 8 * scale, scale});
  };
  for (const bool replaces : {false, true}) {
    const std::string how = replaces ? "replaced" : "not_replaced";
    const auto add = [&](std::string_view name, const Shape& sizes, int64_t count, const Fill& weights) {
      s.add(text("{}/{}", name, how), weighted(s, sizes, count, replaces, weights));
    };
    add("empty/0x5", {0, 5}, 2, uneven(1));
    add("size/1", {1}, 1, fill::constant(0.5));
    add("size/131", {131}, 131, fill::uniform(0.5, 2));
    add("size/3x4099", {3, 4099}, 50, uneven(1));
    add("distribution/one_sample", {4099, 9}, 1, uneven(1));
    add("distribution/three_samples", {2053, 9}, 3, uneven(1));
    // A kernel that rounds its random keys gets ties, which favour the first category.
    add("distribution/equal_weights", {2053, 33}, 1, fill::constant(1.0));
    add("special_values/near_max", {2053, 9}, 2, uneven(type.max / 8));
    const double least = std::ldexp(1.0, s.dtype() == DType::float16 ? -24 : type.min_exponent + 8);
    add("special_values/near_zero", {2053, 9}, 2, uneven(least));
    // No row starts with a zero, because expanding that row would make all its weights zero.
    const Fill leading = uneven(1).patched({.start = 0, .count = 37, .step = 19, .value = 1.0});
    s.layouts("37x19/" + how, weighted(s, {37, 19}, 5, replaces, leading));
  }
  // A running sum of the weights stops growing in a half type.
  s.add("distribution/long_row", weighted(s, {8209}, 8192, true, fill::uniform(0.5, 1)));
  s.add("more_samples_than_categories", weighted(s, {3, 5}, 700, true, uneven(1)));
  s.mixes(4, {}, [&](Random& random) {
    const Shape sizes = {random.between(1, 40), random.between(7, 70)};
    const int64_t count = random.between(1, 5);
    return weighted(s, sizes, count, random.coin(), fill::uniform(0.01, 3));
  });
}

void multinomial_invalid(Sampler& s) {
  const Fill ones = fill::constant(1.0);
  s.add("3d", weighted(s, {2, 3, 4}, 1, false, ones));
  s.add("no_samples", weighted(s, {4}, 0, true, ones));
  s.add("too_many_samples", weighted(s, {4}, 5, false, ones));
  for (const bool replaces : {false, true}) {
    for (const double weight : {-1.0, HUGE_VAL, double{NAN}}) {
      s.add(text("weight={}/replacement={}", weight, replaces),
            weighted(s, {2, 19}, 2, replaces, ones.patched({.start = 30, .value = weight})));
    }
    s.add(text("row_of_zeros/replacement={}", replaces),
          weighted(s, {2, 4}, 2, replaces, ones.patched({.start = 4, .count = 4, .value = 0.0})));
  }
}

OpInfo standard(const std::string& name, const std::string& out, Randomness random,
                const Generator& own = all_of({})) {
  return {.name = name,
          .dtypes = with_complex(floating_types()),
          .samples = all_of({many_draws(by_size()), result_sizes(by_size()), tensor_options(by_size()), own}),
          .invalid = negative_size(by_size()),
          .reference = reference::continuous_draws,
          .layout = requested_layout,
          .out = {out},
          .random = std::move(random)};
}

OpInfo standard_like(const std::string& name, Randomness random) {
  return {.name = name,
          .dtypes = with_complex(floating_types()),
          .samples = all_of({result_sizes(by_self()), like_options(by_self())}),
          .invalid = all_of({misfit_formats(by_self()), integer_result(by_self())}),
          .reference = reference::continuous_draws,
          .layout = requested_layout,
          .derivative = depends_on_draw,
          .random = std::move(random)};
}

/// An op that writes its draws into `self`.
OpInfo overwriting(OpInfo op, const Sized& call) {
  op.samples = unexpanded_self(all_of({many_draws(call), result_sizes(call), op.samples}));
  op.invalid = all_of({op.invalid, [call](Sampler& s) {
                         Arguments args = call(s, {5, 8});
                         args.set("self", arranged(args.tensor("self"), Arrangement::expanded).value());
                         s.add("self_shares_memory", args);
                       }});
  op.in_place = op.name;
  op.derivative = depends_on_draw;
  OpInfo form = in_place_form(op);
  form.samples = op.samples;
  return form;
}

const bool factories_registered = register_ops(
    factory_forms(),
    {
        standard("aten::rand", "aten::rand.out", distribution::uniform()),
        standard("aten::randn", "aten::randn.out", distribution::normal(), far_tails),
        standard_like("aten::rand_like", distribution::uniform()),
        standard_like("aten::randn_like", distribution::normal()),
        {
            .name = "aten::randint.low",
            .dtypes = real_types(),
            .samples = all_of({result_sizes(randint_call), tensor_options(randint_call), randint_ranges}),
            .invalid = all_of({negative_size(randint_call), randint_invalid}),
            .reference = reference::randint,
            .layout = requested_layout,
            .out = {"aten::randint.low_out"},
            .random = distribution::integers(),
        },
        {
            .name = "aten::randperm",
            .dtypes = numeric_types(),
            .samples = all_of({randperm_samples, tensor_options(randperm_call)}),
            .invalid = randperm_invalid,
            .reference = reference::randperm,
            .layout = requested_layout,
            .out = {"aten::randperm.out"},
            .random = distribution::permutation(),
        },
    });

const bool registered = register_ops({
    overwriting({.name = "aten::uniform_",
                 .dtypes = with_complex(floating_types()),
                 .samples = uniform_parameters,
                 .invalid = all_of({uniform_invalid, integer_result(by_self())}),
                 .reference = reference::uniform_draws,
                 .random = distribution::uniform()},
                by_self()),
    overwriting({.name = "aten::normal_",
                 .dtypes = with_complex(floating_types()),
                 .samples = normal_parameters,
                 .invalid = all_of({normal_invalid, integer_result(by_self())}),
                 .reference = reference::normal_draws,
                 .random = distribution::normal()},
                by_self()),
    overwriting({.name = "aten::exponential_",
                 .dtypes = floating_types(),
                 .samples = exponential_parameters,
                 .invalid = all_of({exponential_invalid, integer_result(by_self())}),
                 .reference = reference::exponential_draws,
                 .random = distribution::exponential()},
                by_self()),
    overwriting(
        {.name = "aten::bernoulli_.float",
         .dtypes = real_types(),
         .samples = all_of({scalar_chances, [](Sampler& s) { add_parameters(s, {{"p=default", {}}}); }}),
         .invalid = wrong_chances(coin_call, "p"),
         .reference = reference::bernoulli,
         .random = distribution::bernoulli()},
        coin_call),
    overwriting({.name = "aten::bernoulli_.Tensor",
                 .dtypes = real_types(),
                 .samples = chance_tensors,
                 .invalid = wrong_chances(chance_tensor_call, "p"),
                 .reference = reference::bernoulli,
                 .random = distribution::bernoulli()},
                chance_tensor_call),
    {
        .name = "aten::bernoulli",
        .dtypes = floating_types(),
        .samples = all_of({result_sizes(bernoulli_call), bernoulli_samples}),
        .invalid = wrong_chances(bernoulli_call, "self"),
        .reference = reference::bernoulli,
        .layout = layout::contiguous,
        .out = {"aten::bernoulli.out"},
        .derivative = depends_on_draw,
        .random = distribution::bernoulli(),
    },
    {
        .name = "aten::bernoulli.p",
        .dtypes = real_types(),
        .samples = all_of({result_sizes(coin_call), scalar_chances}),
        .invalid = wrong_chances(coin_call, "p"),
        .reference = reference::bernoulli,
        .layout = layout::contiguous,
        .derivative = depends_on_draw,
        .random = distribution::bernoulli(),
    },
    {
        .name = "aten::native_dropout",
        .dtypes = floating_types(),
        .samples = all_of({many_draws(dropout_call), result_sizes(dropout_call), dropout_samples}),
        .invalid = wrong_chances(dropout_call, "p"),
        .reference = reference::native_dropout,
        .layout = layout::preserve("input"),
        .accuracy = {.choice = distribution::dropped_by_mask()},
        .derivative = depends_on_draw,
        .random = distribution::dropout_mask(),
    },
    {
        .name = "aten::native_dropout_backward",
        .dtypes = floating_types(),
        .samples = all_of({result_sizes(dropout_backward_call), dropout_backward_samples}),
        .reference = reference::native_dropout_backward,
        .layout = or_contiguous_on_gpu(like_converted({"grad_output", "mask"})),
    },
    {
        .name = "aten::multinomial",
        .dtypes = floating_types(),
        .samples = multinomial_samples,
        .invalid = multinomial_invalid,
        .reference = reference::multinomial,
        .layout = layout::contiguous,
        .random = distribution::multinomial(),
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::random_ops
