// What the records of ops that move elements share: views, copies, gathers and scatters.
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/thinning.h"
#include "reference/scatter.h"

namespace crossref::inline opinfo::movement {

/// The kinds of values that reveal a copy which goes through another dtype, or through arithmetic.
const std::vector<Values>& copied_values();

/// The accuracy of an op that is exact but not pointwise, so that `out` may not be one of its inputs.
Accuracy exactly();

/// For an op that only moves elements, whose code depends on their size in bytes at most. float32 keeps every
/// sample. Other dtypes keep the contiguous calls, the kinds of values, one long, one sliced and one offset
/// call, and one in `one_in` of the rest.
Thinning by_width(uint64_t one_in);

/// Runs `all` only in float32. This is for invalid calls, which do not depend on the dtype, and which on a
/// GPU each cost a new worker process.
Generator in_float32(Generator all);

/// Sizes from 1 to `largest`, in `least_rank` to 4 dimensions.
Shape random_sizes(Random& random, int64_t least_rank = 1, int64_t largest = 6);

/// A random dimension, which may be negative.
int64_t random_dim(Random& random, const Shape& sizes);

/// The first `count` of the numbers below `size`, in a random order.
Shape shuffled(Random& random, int64_t size, int64_t count);

/// Indices from 0 to `size` - 1, which may repeat.
TensorSpec below(int64_t size, Shape sizes, DType dtype = DType::int64);

/// A vector of these indices.
TensorSpec listed(const Shape& indices, DType dtype = DType::int64);

TensorSpec mask(Shape sizes, Fill fill = fill::integers(0, 1));

/// The sizes of an op's first result. The call must be valid.
Shape result_sizes(const Sampler& s, const std::string& op, const Arguments& args);

/// Adds the call with only NaN and infinities in the named tensors, so that some reach the result whichever
/// elements the op picks.
void add_nonfinite(Sampler& s, Arguments args, const std::vector<std::string>& names);

/// A call on a tensor `self` of these sizes.
struct Call {
  std::string name;
  Shape sizes;
  Arguments rest;
};

/// The samples of an op that takes one tensor.
struct Calls {
  std::vector<Call> plain;
  std::vector<Call> varied;  ///< Each is made in every layout, and the first with each of copied_values().
  std::function<Call(Random&)> draw;
};

/// Turns a call into that of a related op, which may take more tensors.
using Complete = std::function<Arguments(const Sampler&, const Arguments&)>;

/// `valued` names the tensors whose values are varied.
Generator samples(Calls calls, Complete complete = {}, std::vector<std::string> valued = {"self"});

/// For OpInfo::invalid.
Generator refused(std::vector<Call> calls);

/// The strides of `self`, including any gaps, unless its elements share memory.
Layout strides_of_self(const LayoutQuestion& question);

/// Gives the record the formula that applies these updates, and the accuracy of an op that only replaces
/// elements.
OpInfo replacing(reference::ListUpdates list, OpInfo record);

/// As replacing(), for an op that may combine several updates of one element.
OpInfo reducing(reference::ListUpdates list, OpInfo record);

/// One way in which an op updates elements, as the arguments that select it.
struct Mode {
  std::string name;
  Arguments args;
};

/// Each of these reductions that the dtype has, with and without `include_self`.
std::vector<Mode> reduction_modes(const Sampler& s, const std::vector<std::string>& reductions);

/// The kinds of values for a call that updates elements. No partial result of them overflows a floating type.
std::vector<Values> updated_values(const Arguments& args);

/// Many terms of a sum or a product whose partial results are all exact, in any order.
Fill exact_terms(const Arguments& args);

/// With one_term(), this many terms give a mean whose sum is exact, so that only the count can be wrong.
inline constexpr int64_t counted_terms = 3000;
Fill one_term();

}  // namespace crossref::inline opinfo::movement
