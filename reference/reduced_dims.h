// What the formulas of reductions, scans and selections share.
#pragma once

#include <cmath>
#include <complex>

#include "reference/formula.h"

namespace crossref::reference {

/// How `dim` and `keepdim` split the dimensions of `self`. An op without `dim` reduces all of them.
struct Reduction {
  Shape order;  ///< The kept dimensions, and then the reduced ones.
  Shape sizes;  ///< The sizes of the result.
  /// The number of terms in each result. They are adjacent once the input is permuted into `order`.
  int64_t length = 1;

  /// What an empty list stands for.
  enum class EmptyList : uint8_t { every_dim, no_dim };

  explicit Reduction(const Args& args, EmptyList empty = EmptyList::every_dim);
};

/// Returns `self`. Throws Uncovered for float8, and for unsigned types wider than 8 bits.
const Array& reduced_self(const Args& args);

/// `self` in the dtype of a sum or a product, to which it is cast before anything is added.
Array accumulated_self(const Args& args);

/// Whether `self` was cast to get the terms of a floating sum. The cast erases the perturbations that measure
/// sensitivity, so the formula must report the terms' magnitude in Output::cancels.
bool cast_hides_sensitivity(const Args& args, const Array& terms);

/// The dtype of each part of a complex dtype. A real dtype is returned unchanged.
DType part_dtype(DType dtype);

/// The narrowest type in which a kernel may accumulate this dtype: float32 or float64.
const DTypeFacts& accumulator_facts(DType dtype);

using WideComplex = std::complex<long double>;

/// Element `i` of any type.
WideComplex wide_at(const Array& array, int64_t i);

/// For a floating type, the imaginary part is dropped.
void set_wide(Array& array, int64_t i, WideComplex value);

/// Accumulates a product, and tracks whether another order of the factors could overflow or underflow.
class RunningProduct {
 public:
  void take(const Array& factors, int64_t i);
  void store(Output& y, int64_t i) const;

 private:
  uint64_t whole_ = 1;
  WideComplex value_ = 1;
  long double growth_ = 1;  ///< The largest magnitude of a product of any subset of the finite factors.
  long double decay_ = 1;   ///< The smallest nonzero magnitude of such a product.
  bool zero_ = false;
  bool infinite_ = false;
  bool nan_ = false;
};

/// log(exp(a) + exp(b) + ...), one term after another.
class RunningLogSum {
 public:
  void take(const Array& terms, int64_t i);
  void store(Output& y, int64_t i) const;

 private:
  double largest_ = -HUGE_VAL;  ///< The largest real part. Both sums are of exp(term - largest_).
  WideComplex sum_ = 0;
  long double sizes_ = 0;
  double angle_ = 0;  ///< The largest magnitude of an imaginary part.
  bool nan_ = false;
};

}  // namespace crossref::reference
