// Samples that pointwise ops share. With them, another such op is one record:
//
//   {.name = "aten::sin", .dtypes = real_types(), .samples = unary(), .reference = reference::sin,
//    .layout = layout::like_operands({"self"})}
#pragma once

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

/// Other arguments that select another formula. Its samples' names end in "/" and `name`, unless that is
/// empty.
struct Variant {
  std::string name;
  Arguments args;
};

struct PointwiseOptions {
  /// The first gets every sample. The others get every kind of values, but fewer sizes and layouts, as
  /// complex dtypes do.
  std::vector<Variant> variants = {{}};
  /// The op's own samples, made for each variant.
  Generator own;
  /// Integer inputs are only converted to float32, so they too get fewer sizes and layouts.
  bool converts_integers = false;
  /// `other` is a divisor, so an integer one is never 0, nor -1, by which the lowest integer overflows.
  bool divides = false;
};

/// For an op on `self`: sizes, layouts, every kind of values, the whole range of the dtype, and seeded mixes.
/// Complex values are finite, but some lie on the axes, where branch cuts are.
Generator unary(PointwiseOptions options = {});

/// The same for `self` and `other`, with broadcasting, type promotion and views of one storage.
Generator binary(PointwiseOptions options = {});

/// Adds the call twice: as it is, for a kernel's vector body and scalar tail, and as "NAME/strided" with its
/// tensors sliced, which sends every value down the scalar path.
void add_dense_and_strided(Sampler& s, const std::string& name, Arguments args);

/// Fills that together span a floating dtype, named "range/near_max", "special_values/all" and so on.
std::vector<std::pair<std::string, Fill>> whole_range(DType dtype);

/// For OpInfo::invalid: `self` and `other` have sizes that do not broadcast. `rest` holds the other
/// arguments.
Generator sizes_do_not_broadcast(Arguments rest = {});

/// For OpInfo::invalid: the named tensors have a dtype that the op does not take.
Generator wrong_dtype(DType dtype, std::vector<std::string> names, Arguments rest = {});

}  // namespace crossref::inline opinfo
