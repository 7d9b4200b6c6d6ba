// Derives the records of an op's in-place and `out=` forms from the op's own record.
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo {

/// A form usually runs the same kernel as its op, so only the op needs the large samples.
enum class FormSamples : uint8_t { small, all };

/// The record of `op.in_place`, which writes its result into the argument `target`.
OpInfo in_place_form(const OpInfo& op, const std::string& target = "self",
                     FormSamples which = FormSamples::small);

/// The record of `op.out`.
OpInfo out_form(const OpInfo& op, FormSamples which = FormSamples::small);

/// How one form of a family's ops differs from what in_place_form() or out_form() gives.
struct FormRule {
  Thinning samples;  ///< Which of the op's small samples the form takes.
  /// If set, changes the derived record, for example to add samples that only the form can have.
  std::function<void(const OpInfo& op, OpInfo& form)> adjust;
};

struct FormRules {
  FormRule in_place;
  FormRule out;
};

/// As register_ops(records), with these rules for the forms that the records name.
bool register_ops(const FormRules& forms, std::vector<OpInfo> records);

/// For ops with many samples, such as reductions. Outside float32, their forms keep one sample in 16.
FormRules light_forms();

/// The names of an op and its forms, for a helper function that makes similar records. Each name is written
/// out in full, so that a search for it finds the record. An empty name means that the op lacks that form.
struct OpNames {
  std::string op;
  std::string in_place;
  std::string out;
};

}  // namespace crossref::inline opinfo
