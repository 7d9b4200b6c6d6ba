#include "harness/checks/gradient/absence.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace crossref::harness {

bool lacks_formula(const Raised& raised) {
  const auto says = [&](const char* words) { return raised.message.find(words) != std::string::npos; };
  return raised.unsupported || says("not differentiable") || says("not implemented") ||
         says("NotImplementedError") || says("no autograd formula") || says("automatic differentiation") ||
         says("must implement either") || says("which is not supported");
}

bool has_no_backward_pass(const BackwardRun& run, bool is_declared) {
  const Raised& raised = run.execution.raised.value();
  const auto says = [&](const char* words) { return raised.message.find(words) != std::string::npos; };
  if (lacks_formula(raised)) return true;
  if (is_declared) return false;
  // Code that was not written for autograd may overwrite a tensor that autograd saved.
  if (run.pass.went_forward)
    return !run.pass.is_custom &&
           (run.pass.is_opaque_to_autograd || says("modified by an inplace operation"));
  // Such code may also reject tensors that require grad, with any message. These particular errors, however,
  // come from code that prepares for a backward pass.
  return !says("NameError") && !says("UnboundLocalError") && !says("save_for_backward") &&
         !says("mark_dirty");
}

bool is_constant_by_convention(const std::string& name) {
  static const std::set<std::string> constants = {
      "advantage", "alibi", "angle", "cos",      "eps",     "epsilon",     "freq",   "frequencies", "label",
      "mask",      "old",   "pos",   "position", "ref",     "reference",   "reward", "rope",        "rotary",
      "running",   "sin",   "slope", "target",   "teacher", "temperature", "theta",  "true"};
  // A weight may be called just "scale". Any other scale belongs to a quantised tensor or a softmax.
  if (name == "scale") return false;
  if (name == "attn_bias" || name.starts_with("class_weight")) return true;
  std::string word;
  for (const char letter : name + '_') {
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0) {
      word += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      continue;
    }
    if (word.ends_with('s') && !constants.contains(word)) word.pop_back();
    if (constants.contains(word) || word == "scale") return true;
    word.clear();
  }
  return false;
}

}  // namespace crossref::harness
