// Samples for pointwise ops. With them, the record of such an op is short:
//
//   {.name = "aten::sin", .dtypes = real_types(), .samples = unary(), .reference = reference::sin,
//    .layout = layout::like_operands({"self"})}
//
// unary() and binary() make the full set in every dtype. brief_unary() and elementwise() make fewer, for ops
// whose loop is shared with an op that has the full set.
#pragma once

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

/// Arguments that select another formula, such as gelu's `approximate`. Unless `name` is empty, "/" and
/// `name` are appended to the names of the variant's samples.
struct Variant {
  std::string name;
  Arguments args;
};

struct PointwiseOptions {
  /// The first variant gets every sample. Later variants, and complex dtypes, get every kind of values but
  /// fewer sizes and layouts.
  std::vector<Variant> variants = {{}};
  /// The op's own samples, which are made for each variant.
  Generator own;
  /// Whether the op converts integer inputs to float32. Integer dtypes then get fewer sizes and layouts.
  bool converts_integers = false;
  /// Whether `other` is a divisor. An integer divisor is then never 0, nor -1, which overflows the lowest
  /// integer.
  bool divides = false;
};

/// For an op on `self`: sizes, layouts, every kind of values, the whole range of the dtype, and seeded mixes.
/// Complex values are finite, but some lie on the axes, where branch cuts are.
Generator unary(PointwiseOptions options = {});

/// As unary(), without the samples of more than 2^16 elements. If `domain` is given, it replaces the ordinary
/// floating values.
Generator brief_unary(PointwiseOptions options = {}, std::optional<Fill> domain = std::nullopt);

/// As unary(), for an op on `self` and `other`. It adds broadcasting, type promotion and views of one
/// storage.
Generator binary(PointwiseOptions options = {});

struct ElementwiseOptions {
  std::vector<std::string> tensors = {"self", "other"};
  /// The other arguments. Only the first variant gets every size and layout.
  std::vector<Variant> variants = {{}};
  /// The op's own samples, which are made for each variant and may override its arguments.
  Generator own;
  bool promotes = true;  ///< Whether the tensors may have different dtypes.
  bool extremes = true;  ///< Whether to add samples in which all the tensors span the dtype's range.
};

/// For an op on any number of tensors, of any names: sizes, layouts, broadcasting, type promotion, values and
/// seeded mixes. Except in float32, bfloat16 and int32, it makes far fewer samples than binary().
Generator elementwise(ElementwiseOptions options = {});

/// As elementwise(), for an overload on a tensor and a number. Every kind of number is paired with every kind
/// of element.
Generator with_number(const std::string& tensor = "self", const std::string& number = "other",
                      std::vector<Variant> variants = {{}}, Generator own = {});

// Parts of an op's own samples.

/// Adds the call twice. As it is, it reaches a kernel's vector body and scalar tail. As "NAME/strided", its
/// tensors are sliced, which sends every value down the scalar path.
void add_dense_and_strided(Sampler& s, const std::string& name, Arguments args);

/// Adds "NAME", in which `tensor` cycles through the values, and for a floating dtype "NAME/strided". The
/// reference decides whether the call is valid.
void add_listed(Sampler& s, const std::string& name, const std::string& tensor, std::vector<Number> values,
                Arguments rest);

/// Ordinary and special values of a dtype.
std::vector<Number> assorted_values(DType dtype);

/// Fills that together span a floating dtype, named "range/near_max", "special_values/all" and so on.
std::vector<std::pair<std::string, Fill>> whole_range(DType dtype);

/// Calls on a complex `other` whose squared parts overflow or underflow.
void complex_extremes(Sampler& s);

/// Floating values of `self` at each of these points, and at every relative distance of 2^-k from it.
Generator near_points(std::vector<double> points);

/// Seeded mixes of `self`, with the other arguments that `draw` makes.
Generator scalar_mixes(std::function<Arguments(const Sampler&, Random&)> draw);

// For OpInfo::invalid. `rest` holds the other arguments of the call.

/// The sizes of `self` and `other` do not broadcast.
Generator sizes_do_not_broadcast(Arguments rest = {});

/// The sizes of the last tensor do not broadcast with those of the others.
Generator last_does_not_broadcast(std::vector<std::string> tensors, Arguments rest = {});

/// The named tensors have a dtype that the op does not take.
Generator wrong_dtype(DType dtype, std::vector<std::string> names, Arguments rest = {});

}  // namespace crossref::inline opinfo
