// What is kept of one run of a model. It grows with the number of nodes, but not with their tensors.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/array.h"
#include "base/packing.h"
#include "reports/results/findings.h"

namespace crossref::inline base {

CROSSREF_PACKED_FIELDS(Array, dtype, sizes, strides, real, whole, offset)

}  // namespace crossref::inline base

namespace crossref::models {

/// A tensor's finite elements, each added with a random sign to one of a few sums (a count sketch). Two
/// sketches give the distance between their tensors to about 10%, even if one element makes all of it.
struct Sketch {
  static constexpr std::size_t width = 64;

  std::vector<double> sums;
  int64_t count = 0;
  int64_t nonfinite = 0;
  double rms = 0;

  static Sketch of(const Array& array);
};

/// The RMS of the difference. Infinite if the tensors differ in size, or in how many elements are finite.
double distance(const Sketch& a, const Sketch& b);

/// An output against the reference.
struct Deviation {
  double rmse = 0;    ///< Over the elements that are finite in both. For integers, of 1 where they differ.
  double signal = 0;  ///< The reference's RMS.
  int64_t compared = 0;
  int64_t nonfinite = 0;  ///< How many elements are wrong as to NaN or infinity.
  std::string misfit;     ///< Why it cannot be compared, if it cannot.

  static Deviation of(const Array& got, const Array& want, DType dtype);
};

struct Fault {
  std::size_t node = 0;
  Check check = Check::error;
  std::string message;
  bool declared = false;  ///< Other strides than the model's, but those of a replacement's own meta kernel.
};

struct Trace {
  std::map<std::size_t, Sketch> sketches;  ///< By value. Views have none.
  bool results_only = false;  ///< It ran outside crossref, so the baseline stands in for its other outputs.
  std::vector<Fault> faults;
  bool stopped = false;               ///< The last of `faults` ended the run.
  std::vector<Fault> broken_promise;  ///< The first result that is not as the model expects, if any.
  std::vector<std::size_t>
      overflows;           ///< The nodes whose results were kept in float64, because they do not fit.
  int64_t on_backend = 0;  ///< How many nodes the backend ran.
  std::map<std::string, int64_t> declined;  ///< Why it did not run others, which ran as the model has them.
  std::map<std::size_t, int64_t> flips;  ///< By value: how many of its choices were taken from the reference.
  std::vector<Deviation> outputs;        ///< One for each of the graph's, unless it stopped.
};

CROSSREF_PACKED_FIELDS(Sketch, sums, count, nonfinite, rms)
CROSSREF_PACKED_FIELDS(Deviation, rmse, signal, compared, nonfinite, misfit)
CROSSREF_PACKED_FIELDS(Fault, node, check, message, declared)
CROSSREF_PACKED_FIELDS(Trace, sketches, results_only, faults, stopped, broken_promise, overflows, on_backend,
                       declined, flips, outputs)

}  // namespace crossref::models
