// The values axis of samples. Each kind is aimed at a kind of fault, and scaled to the dtype.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "opinfo/case/fill.h"

namespace crossref::inline opinfo {

enum class Values : uint8_t {
  positive,        ///< One sign: a minimum that starts at 0, or a sum that outgrows its accumulator.
  negative,        ///< One sign: a maximum that starts at 0, or padding that counts as 0.
  large_mean,      ///< Small spread: one-pass variance, or exponentials without the maximum taken off.
  large_negative,  ///< As large_mean but negative, so that exponentials underflow.
  small,           ///< A variance about the size of the usual `eps`.
  tiny,            ///< So small that 1 + x rounds to 1.
  huge,            ///< Squares overflow a float16, but sums of them fit the accumulator.
  wide,            ///< Magnitudes across many powers of two.
  ties,            ///< A few small integers: equal elements, and sums that are exact.
  halves,          ///< Multiples of 0.5: the direction of rounding.
  zeros,
  constant,
  large_tail,  ///< The last element outweighs the rest, so dropping it shows.
  nan_first,
  nan_body,
  nan_tail,
  inf_body,
  inf_tail,
  minus_inf,  ///< In the first place, the body and the tail.
  both_infs,  ///< +inf next to -inf.
  integer_extremes,
};

const std::vector<Values>& all_values();

/// The kinds whose every element is finite and of moderate size.
const std::vector<Values>& moderate_values();

/// The start of a sample's name: "large_mean", or "special_values/nan_tail".
std::string_view name(Values kind);

/// Whether the kind puts special values at a few places among ordinary ones. Only one tensor of a call gets
/// such values at a time.
bool is_marking(Values kind);

/// Normal values for a floating dtype, and small integers for the others.
Fill ordinary(DType dtype);

/// The fill of that kind for `count` elements, or nothing if the dtype has no such values.
std::optional<Fill> fill_for(Values kind, DType dtype, int64_t count);

}  // namespace crossref::inline opinfo
