#include "reference/scatter.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "reference/gather.h"
#include "reference/movement.h"
#include "reference/views.h"

namespace crossref::reference {
namespace {

using Complex = std::complex<double>;

Complex element(const Array& x, int64_t i) {
  return is_complex(x.dtype) ? Complex(x.real[2 * i], x.real[2 * i + 1]) : Complex(x.real[i]);
}

bool same_element(const Array& a, int64_t i, const Array& b, int64_t j) {
  if (is_whole(a.dtype)) return a.whole[i] == b.whole[j];
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return same(element(a, i).real(), element(b, j).real()) && same(element(a, i).imag(), element(b, j).imag());
}

/// Calls `visit(place, terms)` for each element that is updated. `terms` is a flat list whose `sizes` is not
/// set.
template <class Visit>
void for_each_group(const Updates& updates, Visit visit) {
  std::vector<Shape> groups(updates.base.numel());
  for (int64_t i = 0; i < std::ssize(updates.places); ++i) groups[updates.places[i]].push_back(i);
  const int64_t own = updates.includes_base ? 1 : 0;
  const int64_t parts = is_complex(updates.base.dtype) ? 2 : 1;
  Array terms = {.dtype = updates.base.dtype};
  for (int64_t place = 0; place < std::ssize(groups); ++place) {
    const Shape& group = groups[place];
    if (group.empty()) continue;
    if (is_whole(terms.dtype)) {
      terms.whole.resize(group.size() + own);
    } else {
      terms.real.resize((group.size() + own) * parts);
    }
    copy_elements(updates.base, place, own, terms, 0);
    for (int64_t k = 0; k < std::ssize(group); ++k)
      copy_elements(updates.values, group[k], 1, terms, own + k);
    visit(place, terms);
  }
}

void reduce_integers(const Array& terms, ScatterReduction reduction, int64_t place, Output& y) {
  int64_t& result = y.value.whole[place];
  if (reduction == ScatterReduction::amax || reduction == ScatterReduction::amin) {
    result =
        reduction == ScatterReduction::amax ? std::ranges::max(terms.whole) : std::ranges::min(terms.whole);
    return;
  }
  int64_t total = reduction == ScatterReduction::prod ? 1 : 0;
  bool overflows = false;
  for (const int64_t term : terms.whole) {
    overflows |= reduction == ScatterReduction::prod ? __builtin_mul_overflow(total, term, &total)
                                                     : __builtin_add_overflow(total, term, &total);
  }
  result = wrap_to(terms.dtype, total);
  if (reduction != ScatterReduction::mean) return;
  // Kernels may divide the sum before or after it wraps.
  if (overflows || result != total) y.allow(place, Leeway::any);
  const int64_t count = std::ssize(terms.whole);
  result = result / count - (result % count < 0 ? 1 : 0);
}

double reduce_real(const std::vector<double>& terms, ScatterReduction reduction) {
  double result = terms[0];
  for (std::size_t k = 1; k < terms.size(); ++k) {
    const double term = terms[k];
    if (reduction == ScatterReduction::prod) {
      result *= term;
    } else if (reduction == ScatterReduction::sum || reduction == ScatterReduction::mean) {
      result += term;
    } else if (std::isnan(term) || (reduction == ScatterReduction::amax ? term > result : term < result)) {
      result = term;
    }
  }
  return reduction == ScatterReduction::mean ? result / static_cast<double>(terms.size()) : result;
}

Complex reduce_complex(const Array& terms, ScatterReduction reduction) {
  const int64_t count = std::ssize(terms.real) / 2;
  Complex result = element(terms, 0);
  for (int64_t k = 1; k < count; ++k)
    result = reduction == ScatterReduction::prod ? result * element(terms, k) : result + element(terms, k);
  return reduction == ScatterReduction::mean ? result / static_cast<double>(count) : result;
}

Output replaced(const Updates& updates) {
  Output y{.value = overwritten(updates.base, updates.places, updates.values), .exact = true};
  // PyTorch documents that, with duplicate indices, any one of the values may be written.
  for (int64_t i = 0; i < std::ssize(updates.places); ++i) {
    if (!same_element(updates.values, i, y.value, updates.places[i])) y.allow(updates.places[i], Leeway::any);
  }
  return y;
}

ScatterReduction named_reduction(const Args& args) {
  const std::string& word = args.word("reduce");
  const DType dtype = args.tensor("self").dtype;
  if (args.find("include_self") == nullptr) {
    require(word == "add" || word == "multiply", "reduce must be add or multiply, got {}", word);
    return word == "add" ? ScatterReduction::sum : ScatterReduction::prod;
  }
  if (word == "max" || word == "min") throw Undefined("max and min are no documented reductions");
  if (word == "sum") return ScatterReduction::sum;
  if (word == "prod") return ScatterReduction::prod;
  if (word == "mean" && dtype == DType::boolean) throw Undefined("bool has no mean");
  if (word == "mean") return ScatterReduction::mean;
  require(word == "amax" || word == "amin", "reduce must be sum, prod, mean, amax or amin, got {}", word);
  require(!is_complex(dtype), "complex numbers have no order");
  return word == "amax" ? ScatterReduction::amax : ScatterReduction::amin;
}

Array repeated_value(const Args& args, std::size_t count) {
  return broadcast_to(single_element(args, "value", args.tensor("self").dtype),
                      {static_cast<int64_t>(count)});
}

/// The updates that send the slices of `source` to the slices of `self` that `index` selects.
Updates slice_updates(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& source = args.tensor("source");
  require_same_dtype(args, "self", "source");
  Slices slices = slices_at(x.sizes, args.integer("dim"), index_vector(args));
  if ((x.rank() == 0) != (source.rank() == 0)) throw Undefined("only one of self and source has dimensions");
  require(source.sizes == slices.sizes && source.numel() == std::ssize(slices.places),
          "source of sizes {} does not fit self's {} and {} indices", bracketed(source.sizes),
          bracketed(x.sizes), index_vector(args).size());
  return {x, std::move(slices.places), source};
}

void require_int64_index(const Args& args) {
  if (args.tensor("index").dtype == DType::int32) throw Undefined("only int64 indices are documented");
}

}  // namespace

int64_t Updates::most_terms() const {
  Shape counts(base.numel());
  int64_t most = 0;
  for (const int64_t place : places) most = std::max(most, ++counts[place]);
  return most + 1;
}

Output applied(const Updates& updates) {
  const ScatterReduction reduction = updates.reduction;
  if (reduction == ScatterReduction::replace) return replaced(updates);
  const DType dtype = updates.base.dtype;
  Output y{.value = updates.base,
           .exact = reduction == ScatterReduction::amax || reduction == ScatterReduction::amin};
  for_each_group(updates, [&](int64_t place, const Array& terms) {
    if (is_whole(dtype)) {
      reduce_integers(terms, reduction, place, y);
    } else if (is_complex(dtype)) {
      const Complex result = reduce_complex(terms, reduction);
      y.value.real[2 * place] = result.real();
      y.value.real[2 * place + 1] = result.imag();
    } else {
      y.value.real[place] = reduce_real(terms.real, reduction);
    }
  });
  return y;
}

void settle_replacements(const Updates& updates, const Array& got, Output& want) {
  if (updates.reduction != ScatterReduction::replace) return;
  want.leeway.clear();
  for (int64_t i = 0; i < std::ssize(updates.places); ++i) {
    const int64_t place = updates.places[i];
    if (same_element(updates.values, i, got, place)) copy_elements(got, place, 1, want.value, place);
  }
}

namespace updates {

Updates scatter(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& index = args.tensor("index");
  Updates all = {.base = x,
                 .places = places_of_elements(args),
                 .reduction = args.has("reduce") ? named_reduction(args) : ScatterReduction::replace,
                 .includes_base = !args.has("include_self") || args.flag("include_self")};
  const Array* src = args.optional_tensor("src");
  if (src == nullptr) {
    all.values = repeated_value(args, all.places.size());
    return all;
  }
  require_same_dtype(args, "self", "src");
  if (index.numel() == 0) return all;
  const Shape sizes = index.rank() == 0 ? Shape{1} : index.sizes;
  const Shape room = src->rank() == 0 ? Shape{1} : src->sizes;
  require(std::ranges::equal(sizes, room, std::less_equal()), "index {} must fit within src {}",
          bracketed(sizes), bracketed(room));
  all.values = strided_copy(*src, sizes, contiguous_strides(room));
  return all;
}

Updates scatter_add(const Args& args) {
  Updates all = scatter(args);
  all.reduction = ScatterReduction::sum;
  return all;
}

Updates index_put(const Args& args) {
  const Array& x = args.tensor("self");
  const IndexPlan plan = plan_index(args);
  const Array& values = args.tensor("values");
  const bool accumulate = args.flag("accumulate");
  if (values.dtype != x.dtype && values.numel() == 1 && !accumulate)
    throw Undefined("ATen converts a single value only if the index is one mask");
  require_same_dtype(args, "self", "values");
  return {x, plan.places(x.sizes), broadcast_to(values, plan.arranged(x.sizes, plan.index_sizes)),
          accumulate ? ScatterReduction::sum : ScatterReduction::replace};
}

Updates index_add(const Args& args) {
  Updates all = slice_updates(args);
  all.reduction = ScatterReduction::sum;
  const DType dtype = all.base.dtype;
  if (is_whole(dtype) && args.get_if<double>("alpha") != nullptr) throw Undefined("alpha is no integer");
  const Array alpha = single_element(args, "alpha", is_whole(dtype) ? dtype : DType::float64);
  for (double& value : all.values.real) value *= alpha.real[0];
  for (int64_t& value : all.values.whole)
    value = wrap_to(dtype, static_cast<int64_t>(static_cast<uint64_t>(value) * alpha.whole[0]));
  return all;
}

Updates index_reduce(const Args& args) {
  Updates all = slice_updates(args);
  all.reduction = named_reduction(args);
  require(all.reduction != ScatterReduction::sum, "reduce must be prod, mean, amax or amin");
  all.includes_base = args.flag("include_self");
  return all;
}

Updates index_copy(const Args& args) {
  require_int64_index(args);
  return slice_updates(args);
}

Updates index_fill(const Args& args) {
  require_int64_index(args);
  const Array& x = args.tensor("self");
  const int64_t dim = wrap_dim(args.integer("dim"), x.rank());
  const Shape positions = from_either_end(index_vector(args), x.rank() == 0 ? 1 : x.sizes[dim]);
  const Shape places = slices_at(x.sizes, dim, positions).places;
  return {x, places, repeated_value(args, places.size())};
}

Updates masked_scatter(const Args& args) {
  const Array& source = args.tensor("source");
  require_same_dtype(args, "self", "source");
  auto [x, places] = masked_places(args);
  require(source.numel() >= std::ssize(places), "source must have {} elements, got {}", places.size(),
          source.numel());
  return {std::move(x), std::move(places), source};
}

Updates unfold_backward(const Args& args) {
  const Array& grad = args.tensor("grad_in");
  const Shape sizes = args.integers("input_sizes");
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
          "input_sizes must not be negative, got {}", bracketed(sizes));
  const Geometry windows =
      views::windows(Geometry::dense(sizes), args.integer("dim"), args.integer("size"), args.integer("step"));
  if (grad.sizes != windows.sizes) throw Undefined("grad_in does not have the sizes of unfold's result");
  return {.base = Array::zeros(grad.dtype, sizes),
          .places = windows.places(),
          .values = grad,
          .reduction = ScatterReduction::sum};
}

}  // namespace updates
}  // namespace crossref::reference
