// --like: lends a registry op's samples, reference and layout rule to an op with a similar schema.
//
// The registry op is called the model. Parameters match by name, then by a word of the name (`sm_scale` and
// `scale`, `epsilon` and `eps`), and the rest in order, each with the next one of a fitting type. The op may
// also write its result into its input, or into tensors that it takes for the purpose.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "opinfo/case/schema.h"
#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

class Likeness {
 public:
  /// Throws InputError if `op` has a parameter that no sample can fill.
  Likeness(const Schema& op, const OpInfo& model, const Schema& model_schema);

  /// A record whose reference, layout rule and accuracy take the op's own arguments. It has no samples.
  [[nodiscard]] const OpInfo& info() const { return info_; }

  /// The model's cases as calls of the op. Those that it cannot express are counted in `dropped`.
  [[nodiscard]] std::vector<Case> cases(const SampleRequest& request, int64_t& dropped) const;

  [[nodiscard]] const Schema& model_schema() const;

  /// From the names of the model's parameters to those of the op's.
  [[nodiscard]] const std::map<std::string, std::string>& pairs() const;

  /// A call of the model as one of the op. Throws InputError if the op cannot express it, or returns nothing.
  [[nodiscard]] Arguments call(const Arguments& theirs) const;

  /// A call of the op as one of the model. Throws Uncovered.
  [[nodiscard]] Args model_args(const Args& mine) const;

  /// How many results the op gives beyond the model's. Nothing checks their values.
  [[nodiscard]] std::size_t extra_results() const;

  /// Whether the op returns a list where the model returns values one by one. Only a call then shows how many
  /// of them it gives.
  [[nodiscard]] bool has_open_results() const;

  /// The pairings that a user could not tell from the names: "x as self, axis as dim".
  [[nodiscard]] std::string describe() const;

 private:
  struct Match;
  std::shared_ptr<const Match> match_;
  OpInfo info_;
};

}  // namespace crossref::inline opinfo
