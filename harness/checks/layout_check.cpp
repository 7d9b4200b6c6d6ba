#include "harness/checks/layout_check.h"

#include <algorithm>
#include <cmath>

#include "base/python_interpreter.h"
#include "opinfo/case/strides.h"

namespace crossref::harness {
namespace {

bool is_channels_last(const Shape& sizes, const Shape& strides) {
  return (sizes.size() == 4 || sizes.size() == 5) &&
         same_strides(sizes, strides, channels_last_strides(sizes));
}

std::string describe(const Shape& sizes, const Shape& strides) {
  if (same_strides(sizes, strides, contiguous_strides(sizes))) return bracketed(strides) + " (contiguous)";
  return bracketed(strides) + (is_channels_last(sizes, strides) ? " (channels-last)" : "");
}

std::string describe(const Shape& sizes, const Layout& layout) {
  std::vector<std::string> each;
  each.reserve(layout.strides.size());
  for (const Shape& strides : layout.strides) each.push_back(describe(sizes, strides));
  return each.empty() ? "open" : join(each, " or ");
}

const ObservedTensor* meta_output(const Trial& trial, const std::optional<Execution>& meta, std::size_t i) {
  const bool comparable = meta && !meta->raised && meta->outputs.size() == trial.first.outputs.size();
  return comparable && meta->outputs[i].defined ? &meta->outputs[i] : nullptr;
}

/// The meta kernel of a user's op declares the layout that the real kernel must produce.
bool meta_is_the_rule(const Trial& trial) {
  return trial.subject.op->meta == MetaKernel::own && !trial.subject.op->is_aten &&
         (!trial.subject.info.layout ||
          (trial.subject.likeness && trial.subject.reference != ReferenceKind::spec));
}

Layout rule_for(const Trial& trial, const std::optional<Execution>& meta, std::size_t i) {
  const Shape& sizes = trial.first.outputs[i].value.sizes;
  if (i < trial.call.promises.size() && trial.call.promises[i].strides &&
      trial.call.promises[i].sizes == sizes)
    return {.strides = {*trial.call.promises[i].strides}, .source = "as the model promises"};
  if (trial.subject.op->is_plain &&
      !(trial.subject.reference == ReferenceKind::spec && trial.subject.info.layout))
    return {.open = "a plain function promises no strides"};
  if (meta_is_the_rule(trial)) {
    const ObservedTensor* promised = meta_output(trial, meta, i);
    if (promised == nullptr || promised->value.sizes != sizes)
      return {.open = "the meta kernel gives no strides for these sizes"};
    return {.strides = {promised->value.strides}, .source = "as the meta kernel promises"};
  }
  if (!trial.subject.info.layout || trial.want == nullptr)
    return {.open = "the op has no layout rule in the registry"};
  if (i >= trial.want->size() || (*trial.want)[i].value.sizes != sizes)
    return {.open = "the sizes are wrong"};
  return trial.subject.info.layout({trial.inputs.values, i, sizes, trial.device});
}

void check_rule(const Trial& trial, std::size_t output, const Layout& rule, const std::string& label,
                Findings& findings) {
  const Array& got = trial.first.outputs[output].value;
  if (rule.strides.empty()) {
    findings.skip(Check::stride, rule.open);
    findings.skip(Check::memory_format, rule.open);
    return;
  }
  if (std::ranges::none_of(rule.strides, [&](const Shape& strides) {
        return same_strides(got.sizes, got.strides, strides);
      })) {
    const auto is_format = [&](const Shape& strides) {
      return is_channels_last(got.sizes, strides) ||
             same_strides(got.sizes, strides, contiguous_strides(got.sizes));
    };
    const bool other_format = is_format(got.strides) && std::ranges::any_of(rule.strides, is_format);
    std::string message = text("{}sizes {} have strides {}, want {}", label, bracketed(got.sizes),
                               describe(got.sizes, got.strides), describe(got.sizes, rule));
    if (!rule.source.empty()) {
      message += ", " + rule.source;
    } else if (trial.subject.likeness) {
      message +=
          "\nif the op is meant to have another layout than its model, give it a meta kernel that says so";
    }
    findings.fail(
        {.check = other_format ? Check::memory_format : Check::stride,
         .message = message,
         .witness = Witness{.output = static_cast<int64_t>(output), .want = bracketed(rule.strides[0])}});
  }
  findings.pass(Check::stride);
  findings.pass(Check::memory_format);
}

void check_expected_output(const Array& got, const ExpectedOutput& promise, const std::string& label,
                           Findings& findings) {
  if (promise.sizes && got.sizes != *promise.sizes)
    findings.fail(Check::shape, text("{}got sizes {}, but the model promises {}", label, bracketed(got.sizes),
                                     bracketed(*promise.sizes)));
  if (promise.dtype && got.dtype != *promise.dtype && !findings.failed(Check::dtype))
    findings.fail(Check::dtype,
                  text("{}got {}, but the model promises {}", label, name(got.dtype), name(*promise.dtype)));
  const auto overflows =
      std::ranges::count_if(got.real, [](double element) { return !std::isfinite(element); });
  if (promise.finite && overflows > 0)
    findings.fail(Check::nonfinite,
                  text("{}{} of {} elements overflow {}", label, overflows, got.numel(), name(got.dtype)));
}

void check_meta(const Trial& trial, const ObservedTensor& real, const ObservedTensor& meta,
                const Layout& rule, const std::string& label, Findings& findings) {
  const auto differ = [&](std::string_view what, std::string_view in_real, std::string_view in_meta) {
    findings.fail(Check::meta, text("{}{} differ: real {}, meta {}", label, what, in_real, in_meta));
  };
  const auto memory = [](const ObservedTensor& seen) {
    return seen.storage_of.empty() ? "its own" : text("that of '{}'", seen.storage_of);
  };
  const Shape& sizes = real.value.sizes;
  if (sizes != meta.value.sizes) return differ("sizes", bracketed(sizes), bracketed(meta.value.sizes));
  if (real.value.dtype != meta.value.dtype) differ("dtypes", name(real.value.dtype), name(meta.value.dtype));
  if (trial.subject.op->meta == MetaKernel::composite) return;
  if (real.storage_of != meta.storage_of && numel(sizes) > 0) differ("storages", memory(real), memory(meta));
  if (!same_strides(sizes, real.value.strides, meta.value.strides)) {
    differ(text("strides of sizes {}", bracketed(sizes)), describe(sizes, real.value.strides),
           text("{}, rule {}", describe(sizes, meta.value.strides), describe(sizes, rule)));
  }
}

/// Whether the meta kernel's outputs can be compared. If not, the findings say why.
bool meta_returned(const Trial& trial, const std::optional<Execution>& meta, Findings& findings) {
  const Operator& op = *trial.subject.op;
  const bool lacks_kernel = !has_python() && meta && meta->raised &&
                            (op.meta == MetaKernel::composite || (op.is_aten && meta->raised->unsupported));
  if (!meta || lacks_kernel) {
    findings.skip(Check::meta, op.is_aten && !has_python()
                                   ? "LibTorch alone cannot run the op on meta tensors; --python can"
                                   : "the op has no meta kernel");
  } else if (!meta->declined.empty()) {
    findings.skip(Check::meta, meta->declined);
  } else if (meta->raised) {
    findings.fail(Check::meta, "the meta kernel raises, and the real one does not: " + meta->raised->message);
  } else if (meta->outputs.size() != trial.first.outputs.size()) {
    findings.fail(Check::meta, text("the real kernel gives {} outputs, and the meta kernel {}",
                                    trial.first.outputs.size(), meta->outputs.size()));
  } else {
    findings.pass(Check::meta);
    return true;
  }
  return false;
}

void state_layouts(const Trial& trial, const std::optional<Execution>& meta, std::size_t i,
                   Findings& findings) {
  const auto state = [&](const char* source, const Array* value) -> StatedLayout& {
    StatedLayout& layout =
        findings.layouts.emplace_back(StatedLayout{.source = source, .output = static_cast<int64_t>(i)});
    if (value == nullptr) return layout;
    layout.dtype = name(value->dtype);
    layout.sizes = bracketed(value->sizes);
    if (value->strides.size() == value->sizes.size()) layout.strides = describe(value->sizes, value->strides);
    return layout;
  };
  const ObservedTensor* promised = meta_output(trial, meta, i);
  state("kernel", &trial.first.outputs[i].value);
  state("meta", promised != nullptr ? &promised->value : nullptr);
  const Layout rule = rule_for(trial, meta, i);
  state("reference", trial.want != nullptr && i < trial.want->size() ? &(*trial.want)[i].value : nullptr)
      .strides = rule.strides.empty() ? "" : describe(trial.first.outputs[i].value.sizes, rule);
}

void check_layout(const Trial& trial, const std::optional<Execution>& meta, Findings& findings) {
  const bool has_meta = meta_returned(trial, meta, findings);
  const std::vector<ObservedTensor>& outputs = trial.first.outputs;
  // The report shows the first output whose layout is wrong, or else the one whose values are wrong.
  std::optional<std::size_t> at_fault;
  const std::size_t earlier_failures = findings.failures.size();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool absent = trial.want != nullptr && i < trial.want->size() && (*trial.want)[i].absent;
    if (absent || !outputs[i].defined) continue;
    const std::string label = outputs.size() == 1 ? "" : text("output {}: ", i);
    if (i < trial.call.promises.size())
      check_expected_output(outputs[i].value, trial.call.promises[i], label, findings);
    const Layout rule = rule_for(trial, meta, i);
    check_rule(trial, i, rule, label, findings);
    if (has_meta && !meta->outputs[i].defined) {
      findings.fail(Check::meta, label + "the meta kernel gives no tensor");
    } else if (has_meta) {
      check_meta(trial, outputs[i], meta->outputs[i], rule, label, findings);
    }
    if (!at_fault && findings.failures.size() > earlier_failures) at_fault = i;
  }
  if (findings.failures.empty()) return;
  const std::size_t shown = at_fault.value_or(findings.failures[0].witness.value_or(Witness()).output);
  if (shown < outputs.size() && outputs[shown].defined) state_layouts(trial, meta, shown, findings);
}

}  // namespace

Next layout_check(CheckContext& context) {
  const Trial& trial = context.trial;
  const Operator& op = *trial.subject.op;
  std::optional<Execution> meta;
  // Python's fake tensors have meta kernels for ATen ops that have none in C++.
  if (op.meta != MetaKernel::none || (op.is_aten && has_python())) {
    // After an out-of-bounds write, any later crash is still blamed on the kernel.
    if (!context.spoiled) context.enter(Phase::meta);
    meta = run_on_meta(op, trial.inputs, trial.device, trial.first.outputs);
    if (!context.spoiled) context.enter(Phase::reference);
  }
  check_layout(trial, meta, context.result.findings);
  return Next::go_on;
}

}  // namespace crossref::harness
