// What the formulas of reductions, scans and selections share.
#pragma once

#include <cmath>
#include <complex>

#include "reference/formula.h"

namespace crossref::reference {

/// How `dim` and `keepdim` split the dimensions of `self`. An op without `dim` reduces all of them.
struct Reduction {
  Shape order;  ///< The kept dimensions, and then the reduced ones.
  Shape sizes;  ///< Of the result.
  /// The terms of each result. In an input that was permuted into `order`, they are neighbours.
  int64_t length = 1;

  /// What an empty list stands for.
  enum class EmptyList : uint8_t { every_dim, no_dim };

  explicit Reduction(const Args& args, EmptyList empty = EmptyList::every_dim);
};

/// Throws Uncovered for float8, and for unsigned types past 8 bits.
const Array& reduced_self(const Args& args);

/// `self` in the dtype of a sum or a product, to which it is cast before anything is added.
Array accumulated_self(const Args& args);

/// Whether a cast hides the terms of a floating sum from perturbation. The formula then gives their size.
bool hides_terms(const Args& args, const Array& terms);

/// The type of each part of a complex type. Any other is its own.
DType part_dtype(DType dtype);

/// The least that a kernel may accumulate this type in: float32 or float64.
const DTypeFacts& accumulator_facts(DType dtype);

using WideComplex = std::complex<long double>;

/// Element `i` of any type.
WideComplex wide_at(const Array& array, int64_t i);

/// For a floating type, the imaginary part is dropped.
void set_wide(Array& array, int64_t i, WideComplex value);

/// A product that takes one factor after another, and knows what another order of them may give.
class RunningProduct {
 public:
  void take(const Array& factors, int64_t i);
  void store(Output& y, int64_t i) const;

 private:
  uint64_t whole_ = 1;
  WideComplex value_ = 1;
  long double growth_ = 1;  ///< The largest size that a product of some of the finite factors has.
  long double decay_ = 1;   ///< The smallest, but for zero.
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
  double largest_ = -HUGE_VAL;  ///< Real part. Both sums are of exp(term - largest_).
  WideComplex sum_ = 0;
  long double sizes_ = 0;
  double angle_ = 0;  ///< The largest size of an imaginary part.
  bool nan_ = false;
};

}  // namespace crossref::reference
