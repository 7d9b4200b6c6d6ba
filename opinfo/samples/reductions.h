// Samples that reductions, scans and selections share.
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/rowwise.h"

namespace crossref::inline opinfo::reductions {

// The calls of ops whose `dim` is a list, of those whose `dim` is one integer, and of those without `dim`.
Arguments over_dims(const TensorSpec& input, int64_t dim);
Arguments along_dim(const TensorSpec& input, int64_t dim);
Arguments of_all(const TensorSpec& input, int64_t dim);

inline const RowOptions sums = {.heavy = 100};
inline const RowOptions maxima = {.empty_rows = false};

/// The samples of a reduction over a list of dimensions. `every_dim` is the value of `dim` that means all
/// dimensions.
Generator over_list(const Value& every_dim, const RowOptions& options);
/// The samples of a reduction along one dimension.
Generator along_one(const RowCall& call, const RowOptions& options);
/// The samples of a reduction that takes no `dim`.
Generator to_scalar(const RowOptions& options);

/// Reducing everything to one number is a kernel of its own, which splits a long input among threads.
Generator whole_tensor(const Arguments& others);

/// Lists of dimensions, in any order, and the empty one.
void several_dims(Sampler& s);

/// Rows that rise or fall, so that the partial results which a kernel merges differ.
Generator ramps(const RowCall& call);

/// Each row has one nonzero element, at a different position, which reveals a lane that is lost or counted
/// twice.
Generator one_hot(const RowCall& call);

Generator cancelling_rows(const RowCall& call);

/// The argument `dtype`. Every element is cast to it before any is combined with another.
Generator result_dtypes(const RowCall& call, const std::vector<DType>& dtypes);
std::vector<DType> sum_dtypes();

/// The samples of `base`, with factors in place of ordinary values: no product vanishes or overflows.
Generator as_factors(Generator base);

/// Products that are zero, or that leave a half type's range and come back.
Generator hard_products(const RowCall& call);

/// The argument `dtype` of a product.
Generator product_dtypes(const RowCall& call);

/// The number of elements of `self` that go into each result.
int64_t row_length(const Arguments& args);

/// Whether the tensor has ordinary values, but for its patches.
bool is_ordinary(const TensorSpec& tensor);

// For OpInfo::invalid.
void invalid_list(Sampler& s);
Generator empty_row(const RowCall& call);

}  // namespace crossref::inline opinfo::reductions
