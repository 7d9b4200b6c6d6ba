// What the records of pointwise ops on one tensor share.
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/pointwise.h"

namespace crossref::inline opinfo {

/// The forms that an op has beside its functional one.
enum class UnaryForms : uint8_t {
  none,
  out,
  out_and_in_place,
  out_and_real_in_place,  ///< Its result is never complex, so it is written in place only into real types.
};

/// As register_ops(). A record without a layout rule is laid out like `self`. Its forms have the usual names,
/// and only the samples that vary sizes and layouts, unless the record names the form itself.
bool register_unary(UnaryForms forms, std::vector<OpInfo> records);

/// For a registered in-place op that changes nothing the second time, in the dtypes for which `applies`. It
/// need not refuse a `self` whose elements share memory.
bool allow_shared_self(const std::string& name, bool (*applies)(DType));

/// unary() without its largest samples, which test the loop that all these ops share. Ordinary floating
/// values are drawn from `domain`, if it is given.
Generator brief_unary(PointwiseOptions options = {}, std::optional<Fill> domain = std::nullopt);

/// Floating values at each of these points, next to it, and at every power of two from it.
Generator near_points(std::vector<double> points);

/// Seeded mixes, with the arguments beside `self` that `draw` makes.
Generator scalar_mixes(std::function<Arguments(const Sampler&, Random&)> draw);

/// For an op whose value at a subnormal number is far from that at zero.
Choice flushed_input(Formula formula);

/// For sigmoid(x), and functions that go as x * exp(x) below zero.
Choice vanishing_sigmoid();

}  // namespace crossref::inline opinfo
