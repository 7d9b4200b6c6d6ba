// What the samples of pooling, padding and convolution share. They state each call once, in three spatial
// dimensions, and an op with fewer takes the last of those.
#pragma once

#include <string>
#include <vector>

#include "opinfo/forms.h"
#include "opinfo/op_info.h"

namespace crossref::inline opinfo::window {

/// For Accuracy::rounds_intermediate, of an op whose windows overlap in its result. It covers the few terms
/// of usual windows, and no long sum.
inline constexpr const char* adds_in_place =
    "each window's term may be added to the stored result, as a GPU's atomic addition does";

/// Reduces sizes for three spatial dimensions to `dims` of them, keeping the last. A list of fewer than three
/// is unchanged.
Shape cut(Shape sizes, int64_t dims);

/// Calls that differ only in a dimension that cut() removed have the same name. This keeps the first sample
/// of each name.
void drop_repeats(Sampler& s);

/// The call with every tensor channels-last.
Arguments all_channels_last(Arguments args);

/// Adds the call as it is and with every tensor channels-last, since each format has a kernel of its own.
void add_in_both_formats(Sampler& s, const std::string& name, const Arguments& args);

/// Terms that a kernel adds into its result. In float16 and bfloat16 their sums are exact, so that a
/// low-precision accumulator fails only the samples that are aimed at it.
TensorSpec summands(const Sampler& s, Shape sizes);

/// Adds values of `grad_output`, both contiguous and channels-last. A NaN or infinity must reach only its own
/// elements, which fails if the kernel multiplies by a mask.
void gradient_values(Sampler& s, const std::string& tag, const Arguments& args);

/// Invalid variants of a valid backward call, with or without `indices`.
void invalid_gradients(Sampler& s, const Arguments& args);

/// Whether the 2-d kernel that computes a 1-d op may take this 3-d tensor for channels-last.
bool suggests_channels_last_1d(const Array& tensor);

/// The `out=` form of that name of a backward op, whose output argument is `grad_input`.
OutForm into_grad_input(std::string name);

/// Adds a call with a result so small that a kernel which treats an expanded `out` as dense writes no further
/// than the guard zone.
void add_smallest(Sampler& s, Arguments args);

/// Thins the samples of a record. float32, float16 and bfloat16 keep them all. Other dtypes keep a quarter,
/// and those that are aimed at a fault which depends on the dtype.
OpInfo window_op(OpInfo op);

/// As window_op(), but thins every dtype further. This is for an op whose kernel another record also reaches.
OpInfo light_window_op(OpInfo op);

/// An `out=` form runs the op's own kernel, so it keeps little but the samples that vary layouts.
FormRules window_forms();

}  // namespace crossref::inline opinfo::window
