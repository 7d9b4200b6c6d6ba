#include "opinfo/samples/products.h"

#include <cmath>
#include <set>
#include <utility>

#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

Value scalar(const Sampler& s, double real, int whole) {
  return is_whole(s.dtype()) ? Value(whole) : Value(real);
}

Arguments both_scalars(const Sampler& s) {
  return {{"beta", scalar(s, -0.5, 2)}, {"alpha", scalar(s, 1.75, 3)}};
}

Arguments with_ignored_self(const Sampler& s, const Arguments& args, const Shape& sizes) {
  const Fill poison = fill::values({double{NAN}, 1.0, HUGE_VAL, -HUGE_VAL, 2.0});
  return args.with({{"self", s.tensor(sizes, poison)}, {"beta", 0}});
}

/// Without any terms, beta still applies.
void empty_products(Sampler& s, const ProductPlan& plan) {
  for (const Shape& sizes : plan.empty) {
    const std::string name = "empty/" + label(sizes);
    const Arguments args = plan.call(s, sizes);
    s.add(name, args);
    if (plan.factors.added.empty() || numel(args.tensor("self").sizes) == 0) continue;
    s.add(name + "/beta=2", args.with({{"beta", 2}}));
    s.add(name + "/beta=2/broadcast", args.with({{"beta", 2}, {"self", s.tensor({1})}}));
    if (!is_whole(s.dtype())) s.add(name + "/beta=0", with_ignored_self(s, args, args.tensor("self").sizes));
  }
}

Arguments draw_product(const Sampler& s, const ProductPlan& plan, Random& random) {
  Shape sizes;
  for (std::size_t i = 0; i < plan.most.size(); ++i)
    sizes.push_back(random.between(plan.least[i], plan.most[i]));
  Arguments args = plan.call(s, sizes);
  if (plan.factors.added.empty()) return args;
  for (const char* name : {"beta", "alpha"}) {
    const int64_t drawn = random.between(is_whole(s.dtype()) ? 0 : -8, 8);
    if (random.coin()) args.set(name, scalar(s, drawn / 4.0, static_cast<int>(drawn)));
  }
  return args;
}

}  // namespace

void product_values(Sampler& s, const std::string& tag, const Arguments& args, const Factors& factors) {
  using enum Values;
  const auto& [left, right, added] = factors;
  std::vector<std::string> all = {left, right};
  if (!added.empty()) all.push_back(added);
  s.values(tag, args, all,
           {positive, ties, zeros, constant, large_tail, nan_first, nan_tail, inf_body, minus_inf,
            integer_extremes});
  s.values(tag, args, {left, right}, {wide, nan_body, both_infs});
  s.values(text("{}/{}", tag, left), args, {left}, {negative, large_mean, huge});
  s.values(text("{}/{}", tag, right), args, {right}, {huge});
  // A bias of ordinary size would hide the products.
  s.values(text("{}/{}", tag, left), args, {left, added}, {small, tiny});
  if (!s.floating()) return;

  // A kernel that skips zeros loses the NaN that each makes with an infinity.
  for (const auto& [zero, infinite] : {std::pair(left, right), std::pair(right, left)}) {
    Arguments changed = args;
    changed.tensor(zero).fill = fill::integers(-1, 1);
    TensorSpec& other = changed.tensor(infinite);
    other.fill = fill::normal().patched({.start = numel(other.sizes) / 2, .value = HUGE_VAL});
    s.add(text("special_values/zero_times_inf/{}/{}", tag, infinite), std::move(changed));
  }
}

void added_term(Sampler& s, const std::string& tag, const Arguments& args) {
  const Shape full = args.tensor("self").sizes;
  const Shape row = {full.back()};
  std::set<Shape> smaller = {{}, {1}, Shape(full.size(), 1), full};
  for (int64_t dim = 0; dim < std::ssize(full); ++dim) smaller.insert(varying(full, {dim}, {1})[0]);
  for (const Shape& self : smaller)
    s.add(text("broadcast/{}/{}", tag, label(self)), args.with({{"self", s.tensor(self)}}));
  const auto add = [&](std::string_view kind, const Arguments& changes) {
    s.add(text("scalars/{}/{}", tag, kind), args.with(changes));
  };
  add("defaults", {{"beta", 1}, {"alpha", 1}});
  add("beta", {{"beta", scalar(s, 0.3, 3)}});
  add("alpha", {{"alpha", scalar(s, -0.3, 2)}});
  add("integers", {{"beta", 3}, {"alpha", 2}});
  add("both", both_scalars(s));
  add("both_with_row", both_scalars(s).with({{"self", s.tensor(row)}}));
  add("alpha=0", {{"beta", 2}, {"alpha", 0}});
  add("beta=0", {{"beta", 0}, {"alpha", 2}});
  if (is_whole(s.dtype())) return;
  for (const Shape& self : std::set{full, row})
    s.add(text("special_values/beta=0/{}/{}", tag, label(self)), with_ignored_self(s, args, self));
}

Generator planned(ProductPlan plan) {
  return [plan = std::move(plan)](Sampler& s) {
    const auto& [left, right, added] = plan.factors;
    empty_products(s, plan);
    for (const Shape& sizes : plan.sizes) s.add("size/" + label(sizes), plan.call(s, sizes));
    for (const Shape& sizes : plan.long_sums) {
      const Arguments args = plan.call(s, sizes);
      s.add("long_sum/" + label(sizes), args);
      // A low-precision accumulator stops growing on many terms of one sign, and a sum that is exact shows
      // any lost term.
      s.values(label(sizes), args, {left, right}, {Values::positive, Values::ties});
    }
    for (const Shape& sizes : plan.layouts) {
      const Arguments args = plan.call(s, sizes);
      // Each path that a layout picks must apply the scalars.
      s.layouts(label(sizes), added.empty() ? args : args.with(both_scalars(s)));
      if (!added.empty()) added_term(s, label(sizes), args);
    }
    for (const Shape& sizes : plan.values) product_values(s, label(sizes), plan.call(s, sizes), plan.factors);
    s.mixes(10, {left, right}, [&](Random& random) { return draw_product(s, plan, random); });
  };
}

std::vector<Shape> varying(const Shape& base, const Shape& places, const Shape& numbers,
                           const std::vector<Shape>& others) {
  std::vector<Shape> all;
  for (const int64_t place : places) {
    for (const int64_t number : numbers) {
      all.push_back(base);
      all.back()[place] = number;
    }
  }
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

Generator mismatches(Factors factors, std::function<Arguments(const Sampler&)> valid) {
  return [factors = std::move(factors), valid = std::move(valid)](Sampler& s) {
    const auto add = [&](std::string kind, const std::string& name,
                         const std::function<void(TensorSpec&)>& change) {
      Arguments args = valid(s);
      change(args.tensor(name));
      s.add(std::move(kind), std::move(args));
    };
    add("inner_sizes_differ", factors.left, [](TensorSpec& t) { ++t.sizes.back(); });
    add("rank_too_low", factors.left, [](TensorSpec& t) { t.sizes.erase(t.sizes.begin()); });
    add("rank_too_high", factors.right, [](TensorSpec& t) { t.sizes.push_back(2); });
    add("dtypes_differ", factors.right,
        [](TensorSpec& t) { t.dtype = t.dtype == DType::float64 ? DType::float32 : DType::float64; });
    if (!factors.added.empty())
      add("self_does_not_broadcast", factors.added, [](TensorSpec& t) { ++t.sizes.back(); });
  };
}

}  // namespace crossref::inline opinfo
