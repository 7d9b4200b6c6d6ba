#include "harness/cases/record_subject.h"

#include <algorithm>
#include <array>

#include "base/input_error.h"
#include "base/pattern.h"
#include "harness/torch/executor.h"
#include "opinfo/like_name.h"

namespace crossref::harness {
namespace {

/// Ops whose results depend on the dtype or the layout itself, so that a dense float64 run is no reference.
constexpr std::array<std::string_view, 17> tied_to_representation = {"aten::view.dtype",
                                                                     "aten::view_copy.dtype*",
                                                                     "aten::nextafter*",
                                                                     "aten::nan_to_num*",
                                                                     "aten::as_strided*",
                                                                     "aten::_reshape_alias*",
                                                                     "aten::empty*",
                                                                     "aten::new_empty*",
                                                                     "aten::resize*",
                                                                     "aten::set*",
                                                                     "aten::*stride*",
                                                                     "aten::*storage_offset",
                                                                     "aten::*is_contiguous*",
                                                                     "aten::*rms_norm*",
                                                                     "aten::linalg_matrix_rank*",
                                                                     "aten::*pinv*",
                                                                     "aten::linalg_lstsq*"};

/// Ops with many correct results, such as eigenvectors of either sign, or with outputs only for their
/// backward op.
constexpr std::array<std::string_view, 4> not_unique = {"aten::*linalg_eig*", "aten::*svd*",
                                                        "aten::*embedding_bag*", "aten::mode*"};

Outputs aten_in_float64(const Operator& op, const Args& args) {
  Execution execution = run_in_float64(op, args);
  if (!execution.declined.empty()) throw Uncovered(execution.declined);
  if (execution.raised)
    throw Uncovered("ATen in float64, the only reference, raises: " + execution.raised->message);
  Outputs outputs;
  for (ObservedTensor& seen : execution.outputs) {
    Output& output = outputs.emplace_back(Output{.value = std::move(seen.value), .absent = !seen.defined});
    // Elements that ATen leaves unwritten are undefined. An integer, however, may equal the poison
    // legitimately.
    if (is_whole(output.value.dtype)) continue;
    for (const int64_t index : seen.poisoned) output.allow(index, Leeway::any);
  }
  for (auto& [name, touched] : execution.arguments) {
    const Parameter& parameter = *op.schema.find(name.substr(0, name.find('[')));
    if (parameter.written && std::ranges::count(op.schema.returns, name) == 0) {
      outputs.push_back({.value = std::move(touched.after.value), .writes = name});
    }
  }
  return outputs;
}

}  // namespace

Subject float64_subject(const Operator& op, bool as_model) {
  Subject subject{.op = &op, .info = {.name = op.schema.name}};
  const auto matches = [&](std::string_view glob) { return glob_matches(glob, op.schema.name); };
  if (op.random) subject.info.nondeterministic = "the op is random";
  if (!op.is_aten && !as_model) {
    subject.no_reference = "the op has no reference: name one with --like or --spec";
  } else if (std::ranges::any_of(not_unique, matches)) {
    subject.no_reference = "ATen in float64 is no reference for an op with more than one right result";
  } else if (std::ranges::any_of(tied_to_representation, matches)) {
    subject.no_reference = "ATen in float64 is no reference for an op that depends on its dtype or layout";
    if (matches("*empty*") || matches("*resize*"))
      subject.info.nondeterministic = "the op leaves memory unset";
  } else {
    subject.reference = ReferenceKind::aten_float64;
    subject.info.reference = [&op](const Args& args) {
      if (draws_random_numbers(op, args)) throw Uncovered("the op is random");
      return aten_in_float64(op, args);
    };
    subject.guesses_terms = true;
    if (!op.pointwise) subject.info.accuracy.reduces = longest_dimension;
  }
  return subject;
}

Subject record_subject(const Operator& op, const std::string& like) {
  if (like.empty()) {
    const OpInfo* info = find_op(op.schema.name);
    if (info == nullptr || !info->reference) return float64_subject(op);
    return {.op = &op, .info = *info, .reference = ReferenceKind::eigen};
  }
  const Operator* model = find_operator(liked_op(like));
  if (model == nullptr) require_record(like);
  Subject subject = find_op(liked_op(like)) != nullptr ? record_subject(*model, "")
                                                       : float64_subject(*model, /*as_model=*/true);
  apply_stated(like, model->schema, subject.info);
  subject.op = &op;
  subject.likeness.emplace(op.schema, subject.info, model->schema);
  subject.info = subject.likeness->info();
  if (subject.reference == ReferenceKind::none) subject.info.reference = nullptr;
  return subject;
}

void require_record(const std::string& like) {
  if (find_op(liked_op(like)) != nullptr) return;
  std::vector<std::string> known;
  for (const OpInfo* record : all_ops()) known.push_back(record->name);
  throw InputError(text("--like: {} (`crossref list` names them all)",
                        unknown_name("registry op", liked_op(like), known)));
}

}  // namespace crossref::harness
