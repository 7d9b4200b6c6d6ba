// What the samples of pooling, padding and convolution share. They state each call once, in three spatial
// dimensions, and an op with fewer takes the last of those.
#pragma once

#include <string>
#include <vector>

#include "opinfo/op_info.h"

namespace crossref::inline opinfo::window {

/// For Accuracy::rounds_intermediate, of an op whose windows overlap in its result. It covers the few terms
/// of usual windows, and no long sum.
inline constexpr const char* adds_in_place =
    "each window's term may be added to the stored result, as a GPU's atomic addition does";

/// The sizes without the first `3 - dims` of their last three. A shorter list stays as it is.
Shape cut(Shape sizes, int64_t dims);

/// Calls that differ only in a dimension that was cut have one name. This keeps the first of each.
void drop_repeats(Sampler& s);

/// The call with every tensor channels-last.
Arguments all_channels_last(Arguments args);

/// Adds the call as it is and with every tensor channels-last, since each format has a kernel of its own.
void add_in_both_formats(Sampler& s, const std::string& name, const Arguments& args);

/// Terms that a kernel scatters. In the half types their sums are exact, so that a narrow accumulator fails
/// only the samples that are aimed at it.
TensorSpec summands(const Sampler& s, Shape sizes);

/// Values of `grad_output` in both formats. One that is not finite must reach its own elements and no other,
/// as it would if multiplied by a mask.
void gradient_values(Sampler& s, const std::string& tag, const Arguments& args);

/// Invalid variants of a valid backward call, with or without `indices`.
void invalid_gradients(Sampler& s, const Arguments& args);

/// Whether the 2-d kernel that computes a 1-d op may take this 3-d tensor for channels-last.
bool suggests_channels_last_1d(const Array& tensor);

/// "aten::avg_pool", 2 and "_backward" make "aten::avg_pool2d_backward".
std::string op_name(std::string_view stem, int64_t dims, std::string_view suffix = "");

/// The `out=` form of a backward op.
OutForm into_grad_input(const std::string& op);

/// Adds a call whose result is so small that a kernel that takes an expanded `out=` for dense overruns no
/// more than the guard zone.
void add_smallest(Sampler& s, Arguments args);

/// The record with a share of its samples, for an op whose kernel another record reaches too.
OpInfo lightly(OpInfo op);

/// As register_ops(). Kernels walk sizes and strides alike in most dtypes, so only float32 and the half types
/// get all such samples. An `out=` form runs the op's own kernel, and gets those that vary layouts.
bool register_windows(std::vector<OpInfo> records);

}  // namespace crossref::inline opinfo::window
