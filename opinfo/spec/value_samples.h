// The samples of a spec that vary its tensors' values.
#pragma once

#include <string>
#include <vector>

#include "opinfo/spec/draft.h"

namespace crossref::inline opinfo {

class ValueSampler {
 public:
  ValueSampler(const Spec& spec, Sampler& s);

  /// The tensors whose values samples choose freely, and which accept every kind of moderate values.
  [[nodiscard]] std::vector<std::string> mixable() const;

  /// Ends each long row with a large value, so that a dropped tail stands out of the noise.
  [[nodiscard]] Arguments with_heavy_tails(Arguments args) const;

  /// Each kind of values, in one tensor at a time and in several at once.
  void every_kind(const std::string& tag, const Arguments& args);

  /// Long rows of one sign, masked runs, and the ends of each range.
  void aimed_kinds(const Sizes& usual);

  /// Applies each tensor's `scale` and `rows` to the samples so far.
  void finish();

 private:
  /// Adds a very long sum of one sign, if the size looks like the K of a product or the keys of attention.
  void add_long_product(const SpecSize& size, const Sizes& usual);
  void add_filled(const std::string& sample, Arguments args, const std::string& name, Fill fill);
  void special_together(const std::string& tag, const Arguments& args);
  void masked_runs(const std::string& name, const std::string& tag, const Arguments& args, bool every_run);
  [[nodiscard]] bool takes_nonfinite(const std::string& name) const;

  const Spec& spec_;
  Sampler& s_;
  std::vector<std::string> free_;
};

/// "hidden=4096", as a part of a sample's name.
std::string size_label(const SpecSize& size, int64_t value);

}  // namespace crossref::inline opinfo
