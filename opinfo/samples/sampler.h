// Collects an op's samples for one dtype. A generator states a few plain calls, and the Sampler varies one
// axis of each at a time:
//
//   void samples(Sampler& s) {
//     const Arguments call = {{"self", s.tensor({4, 33})}, {"dim", -1}};
//     s.add("empty/0x3", call.with({{"self", s.tensor({0, 3})}}));
//     s.layouts("4x33", call);           // layout/4x33/self:transposed, ...
//     s.values("4x33", call, {"self"});  // large_mean/4x33, special_values/nan_tail/4x33, ...
//   }
//
// A sample's name starts with the kind of fault that it is aimed at. Tables select samples by name, so a
// released name must not change.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/random.h"
#include "opinfo/case/case.h"
#include "opinfo/case/strides.h"
#include "opinfo/samples/values.h"

namespace crossref::inline opinfo {

/// The dtype and sizes of each result of an op's reference. Empty if the call is not valid.
using Predict =
    std::function<std::vector<TensorSpec>(const std::string& op, const Arguments& args, uint64_t seed)>;

struct SampleRequest {
  DType dtype = DType::float32;
  uint64_t seed = 0;
  bool large = false;  ///< Whether to add samples of more than 2^31 elements.
  Predict predict;
  std::string device = "cpu";  ///< Or "cuda": a few of ATen's backward ops take other dtypes there.
  /// For each call that a generator states, how many extra calls to draw that vary layouts and values
  /// together. Their names start with "crossed/".
  int crossings = 0;
};

struct Sample {
  std::string name;
  Arguments args;
  Outcome outcome = Outcome::value;
  std::optional<Repeat> repeat;
  bool shows_layouts = false;  ///< An `out=` form varies the layout of `out` on this sample.
  Axis axis = Axis::argument;
  Arguments earlier;     ///< As in Case.
  std::string required;  ///< As in Case.
};

/// "4x33", or "scalar".
std::string label(const Shape& sizes);

/// "float32", as the value of a ScalarType argument.
Value dtype_value(DType dtype);

class Sampler {
 public:
  Sampler(SampleRequest request, std::string op, std::vector<std::string> written);

  [[nodiscard]] DType dtype() const { return request_.dtype; }
  [[nodiscard]] bool floating() const { return is_floating(dtype()); }
  [[nodiscard]] bool complex() const { return is_complex(dtype()); }
  [[nodiscard]] const SampleRequest& request() const { return request_; }

  /// A contiguous tensor of the dtype under test, with ordinary values unless a fill is given.
  [[nodiscard]] TensorSpec tensor(Shape sizes) const;
  [[nodiscard]] TensorSpec tensor(Shape sizes, Fill fill) const;

  /// Result number `output` of another op, for an argument such as a backward op's saved indices. A tensor
  /// that both calls take has the same values in both if it has the same name, or the same `fill_name`.
  [[nodiscard]] TensorSpec result_of(const std::string& op, const Arguments& args, int64_t output) const;

  void add(std::string name, Arguments args, Outcome outcome = Outcome::value);

  /// Adds the call as it is, then with each arrangement applied to each tensor alone, and to all tensors
  /// together.
  void layouts(const std::string& tag, const Arguments& args);

  /// Adds the call with each kind of values in all the named tensors. A kind for which is_marking() is true
  /// goes into one tensor at a time.
  void values(const std::string& tag, const Arguments& args, const std::vector<std::string>& names,
              const std::vector<Values>& kinds = all_values());

  /// Adds `count` mixes: calls that `draw` makes from the seed, with random layouts, and with random moderate
  /// values in the named tensors.
  void mixes(int count, const std::vector<std::string>& names, const std::function<Arguments(Random&)>& draw);

  /// If the request asks for large samples, adds the call with the named tensors repeated along their first
  /// dimension until they have more than 2^31 elements. Every output must have that first dimension too.
  void past_2_31(const Arguments& args, const std::vector<std::string>& names);

  /// From here on, a tensor gets only the arrangements for which this is true.
  void restrict_layouts(std::function<bool(const std::string& name, const TensorSpec& arranged)> allows) {
    allows_ = std::move(allows);
  }

  [[nodiscard]] std::vector<Sample>& samples() { return samples_; }

 private:
  /// Gives the tensor that arrangement if the op accepts it, and adds "name:arrangement" to `changes`.
  void arrange(const std::string& name, TensorSpec& tensor, Arrangement arrangement,
               std::vector<std::string>& changes) const;
  /// Gives each tensor a random arrangement, and returns them as a part of a name.
  std::string scatter(Arguments& args, Random& random) const;
  /// Adds `request().crossings` calls that `draw` makes, with random layouts and any of these kinds of
  /// values.
  void cross(const std::vector<std::string>& names, const std::vector<Values>& kinds,
             const std::function<Arguments(Random&)>& draw);

  SampleRequest request_;
  std::string op_;
  std::vector<std::string> written_;
  std::function<bool(const std::string&, const TensorSpec&)> allows_;
  std::vector<Sample> samples_;
  int mixes_ = 0;
  int crossed_ = 0;
};

using Generator = std::function<void(Sampler&)>;

/// The samples of each in turn.
Generator all_of(std::vector<Generator> generators);

}  // namespace crossref::inline opinfo
