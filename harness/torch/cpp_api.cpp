// Implements check_call() and check_tensor() of <crossref/check.h>.
#include <crossref/check.h>

#include <algorithm>

#include "base/input_error.h"
#include "harness/cases/captured_case.h"
#include "harness/checks/fast_path.h"
#include "harness/checks/nonfinite.h"
#include "harness/checks/value_check.h"
#include "harness/run/run_job.h"
#include "harness/torch/convert.h"
#include "harness/torch/environment.h"
#include "harness/torch/spec/composition.h"
#include "harness/torch/torch_types.h"
#include "opinfo/case/settings.h"
#include "reports/analysis/digest.h"
#include "reports/render/render.h"

namespace crossref {

using namespace harness;

namespace {

Judgement judgement_of(const Result& result) {
  const auto counts = [](const Failure& failure) { return failure.excuse.empty(); };
  const std::vector<Failure>& failures = result.findings.failures;
  if (const auto first = std::ranges::find_if(failures, counts); first != failures.end()) {
    return {.message = describe_failures(result),
            .allowed_by = std::string(first->allowed_by ? name(*first->allowed_by) : "")};
  }
  if (!result.unchecked.empty()) return {.message = "  nothing was checked: " + result.unchecked + "\n"};
  return {.passed = true};
}

/// Makes `want` the expected output, to be judged in the precision of the dtype of `got`.
Outputs as_output_for(const Array& got, Array want) {
  if (is_whole(want.dtype) && is_floating(got.dtype)) want = cast(want, DType::float64);
  if (facts(want.dtype).category == facts(got.dtype).category) want.dtype = got.dtype;
  return reference::outputs(std::move(want));
}

/// The fast path, which compares the tensors in place, without copying them.
bool is_plainly_right(const at::Tensor& got, const at::Tensor& want, int64_t terms) {
  const auto dense = [](const at::Tensor& tensor) -> std::optional<Dense> {
    const bool is_dense = tensor.defined() && tensor.is_cpu() && tensor.layout() == c10::kStrided &&
                          !tensor.is_nested() && !tensor.unsafeGetTensorImpl()->is_python_dispatch() &&
                          tensor.has_storage() && !tensor.is_neg() && !tensor._is_zerotensor() &&
                          tensor.is_non_overlapping_and_dense();
    const std::optional<DType> dtype = is_dense ? dtype_of(tensor.scalar_type()) : std::nullopt;
    return dtype ? std::optional(Dense{tensor.const_data_ptr(), *dtype}) : std::nullopt;
  };
  const std::optional<Dense> own = dense(got);
  const std::optional<Dense> other = dense(want);
  return own && other && terms >= 1 && got.sizes() == want.sizes() && got.strides() == want.strides() &&
         compare_fast({.got = *own, .want = *other, .count = got.numel(), .dtype = own->stored_as},
                      {.pointwise = terms == 1, .terms = terms});
}

/// How a tensor is judged.
struct TensorRule {
  int64_t terms = 1;
  bool guesses_terms = false;
  bool may_be_product = false;
  bool is_from_gpu = false;
  Rounded rounded = Rounded::eager;
  Settings settings;
};

Judgement judge(Array got, const Args& args, Formula reference, const TensorRule& rule) {
  const int64_t terms = rule.terms;
  if (terms < 1) throw InputError(text("terms: expected 1 or more, got {}", terms));
  Subject subject{
      .info = {.reference = std::move(reference), .accuracy = {.matrix_product = rule.may_be_product}},
      .reference = ReferenceKind::spec,
      .guesses_terms = rule.guesses_terms};
  if (terms > 1 || rule.guesses_terms) subject.info.accuracy.reduces = [terms](const Args&) { return terms; };
  const Outputs want = subject.info.reference(args);
  // A float32 result may come from half inputs, as a loss does.
  DType dtype = got.dtype;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    if (is_half(input.dtype) && !is_half(dtype)) dtype = input.dtype;
  });
  Case call{.settings = {{"rounding", rule.rounded == Rounded::once ? "once" : "eager"}}};
  for (const auto& [name, value] : rule.settings) set_setting(call.settings, name, value, "settings");
  const Execution execution{.outputs = {{.value = std::move(got)}}};
  Result result;
  check_values({subject,
                {.values = args},
                call,
                dtype,
                rule.is_from_gpu ? "cuda" : "cpu",
                execution,
                execution,
                &want},
               result);
  return judgement_of(result);
}

}  // namespace

Judgement check_call(const OpCall& call, const Standard& standard) {
  const std::string name = canonical_op(call.op);
  const Operator* op = find_operator(name);
  if (op == nullptr) throw InputError(unknown_name("op", name, operator_names()));
  const std::vector<c10::Argument>& parameters = operator_handle(name).schema().arguments();
  std::vector<c10::IValue> args = call.args;
  while (args.size() < parameters.size() && parameters[args.size()].default_value())
    args.push_back(*parameters[args.size()].default_value());
  if (args.size() != parameters.size())
    throw InputError(text("{} takes {} arguments, got {}", name, parameters.size(), call.args.size()));
  const Inputs inputs = describe_call(op->schema, args);
  Case described{.op = name,
                 .sample = "call",
                 .args = inputs.specs,
                 .like = canonical_op(standard.like),
                 .spec = standard.spec,
                 .origin = "the call"};
  Job job{.cases = {with_real_values(std::move(described), inputs, INT64_MAX).call},
          .backends = {"cpu"},
          .entries = shipped_entries()};
  for (const c10::IValue& arg : args) {
    if (!arg.isTensor() || !arg.toTensor().defined() || arg.toTensor().is_cpu()) continue;
    job.backends = {
        backend_of_device(c10::DeviceTypeName(arg.toTensor().device().type(), /*lower_case=*/true))};
    job.device = arg.toTensor().device().index();
    job.in_process = true;
  }
  return judgement_of(run_job(job).report.results.at(0));
}

Judgement check_tensor(const at::Tensor& got, const at::Tensor& want, std::optional<int64_t> terms,
                       Rounded rounded) {
  // The reduction length is unknown. This default allows for long sums, and still tells float16 from float32.
  constexpr int64_t usual_terms = 256;
  if (is_plainly_right(got, want, terms.value_or(usual_terms))) return {.passed = true};
  Array values = as_array(got);
  Formula constant = [outputs = as_output_for(values, as_array(want))](const Args&) { return outputs; };
  return judge(std::move(values), {}, std::move(constant),
               {.terms = terms.value_or(usual_terms),
                .may_be_product = terms.has_value(),
                .is_from_gpu = got.is_cuda() || want.is_cuda(),
                .rounded = rounded});
}

Judgement check_tensor(const at::Tensor& got, const TensorReference& reference,
                       const std::vector<at::Tensor>& inputs, std::optional<int64_t> terms, Rounded rounded,
                       const Settings& settings) {
  Args args;
  for (const at::Tensor& input : inputs) args.set(text("input {}", args.items.size()), as_array(input));
  const Array values = as_array(got);
  Composition composition;
  const auto evaluate = [&](const Args& given, const StepOptions& treatment) {
    std::vector<at::Tensor> wide;
    wide.reserve(given.items.size());
    for (const auto& item : given.items) wide.push_back(from_array(*item.value.as<Array>()));
    at::Tensor want;
    composition =
        compose_in_float64([&] { want = reference(wide); }, given, {wide.begin(), wide.end()}, treatment);
    Outputs outputs = as_output_for(values, as_array(want));
    excuse_nonfinite(composition, outputs[0]);
    return outputs;
  };
  const Stepwise formula{.evaluate = evaluate,
                         .composition = [&] { return composition; },
                         .means_float64 =
                             [&](const Args&) {
                               std::vector<at::Tensor> copies;
                               copies.reserve(inputs.size());
                               for (const at::Tensor& input : inputs) copies.push_back(input.cpu().clone());
                               return float64_requests([&] { reference(copies); });
                             }};
  if (!terms) formula(args);
  const bool guesses = !terms && composition.sums;
  return judge(
      values, args, formula,
      {.terms = terms.value_or(guesses ? longest_dimension(args) : 1),
       .guesses_terms = guesses,
       .may_be_product = true,
       .is_from_gpu = got.is_cuda() ||
                      std::ranges::any_of(inputs, [](const at::Tensor& input) { return input.is_cuda(); }),
       .rounded = rounded,
       .settings = settings});
}

}  // namespace crossref
