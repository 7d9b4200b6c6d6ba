#include "harness/torch/spec/composition.h"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/pattern.h"
#include "harness/backends/backend.h"
#include "harness/checks/sensitivity.h"
#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "harness/torch/executor.h"
#include "harness/torch/float64_call.h"
#include "harness/torch/intercept.h"
#include "harness/torch/operands.h"
#include "harness/torch/spec/limits.h"
#include "harness/torch/spec/portable_products.h"
#include "harness/torch/spec/products.h"
#include "harness/torch/spec/step.h"
#include "opinfo/op_info.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

StepKind kind_of(const std::string& op) {
  static const std::vector<std::pair<StepKind, std::vector<std::string_view>>> kinds = {
      {StepKind::casts, {"aten::to.*", "aten::type_as"}},
      {StepKind::copies, {"aten::clone", "aten::*copy*", "aten::cat", "aten::stack", "aten::*_like"}},
      {StepKind::masks, {"aten::where.*", "aten::masked_fill*"}},
      {StepKind::compares, {"aten::g?.Scalar", "aten::l?.Scalar"}},
      {StepKind::product,
       {"aten::matmul", "aten::mm", "aten::bmm", "aten::linear", "aten::einsum", "aten::addmm",
        "aten::baddbmm", "aten::tensordot", "aten::conv?d", "aten::_scaled_mm", "aten::_grouped_mm"}},
      {StepKind::unpacks, {"crossref::dequantize"}},
      {StepKind::rounds, {"aten::round", "aten::round_", "crossref::pack"}},
      {StepKind::weighs,
       {"aten::softmax.int", "aten::_softmax", "aten::_safe_softmax", "aten::exp", "aten::exp2"}},
      {StepKind::attention, {"aten::scaled_dot_product_attention"}},
      {StepKind::ranks,
       {"aten::topk", "aten::sort", "aten::sort.stable", "aten::argsort", "aten::argsort.stable",
        "aten::kthvalue", "aten::argmax", "aten::argmin", "aten::max.dim", "aten::min.dim",
        "aten::median.dim"}},
      {StepKind::lists, {"aten::nonzero", "aten::nonzero_numpy", "aten::argwhere", "aten::where"}},
  };
  for (const auto& [kind, globs] : kinds) {
    if (std::ranges::any_of(globs, [&](std::string_view glob) { return glob_matches(glob, op); }))
      return kind;
  }
  return StepKind::computes;
}

/// Builds a Step. The classification of the op by its name is cached.
Step step_of(const Schema& schema, std::span<c10::IValue> args) {
  static std::unordered_map<std::string, std::pair<StepKind, const FusedSteps*>> known;
  const auto [entry, is_new] = known.try_emplace(schema.name);
  if (is_new) entry->second = {kind_of(schema.name), find_fused(schema.name)};
  return {schema, entry->second.first, entry->second.second, args};
}

/// Whether ATen implements the op with other ops, whose results eager PyTorch rounds too.
bool is_composite(const c10::OperatorHandle& handle, const Step& step) {
  // These are not registered as composite, but their kernels call other ops anyway.
  static const std::set<std::string_view> others = {"aten::_transformer_encoder_layer_fwd",
                                                    "aten::_native_multi_head_attention",
                                                    "aten::_euclidean_dist",
                                                    "aten::_trilinear",
                                                    "aten::binary_cross_entropy_with_logits",
                                                    "aten::soft_margin_loss"};
  if (step.kind != StepKind::computes || step.fused != nullptr || !step.schema.name.starts_with("aten::"))
    return false;
  bool is_floating = false;
  bool is_plain = true;
  for (const c10::IValue& arg : step.args) {
    for_each_tensor(arg, [&](const at::Tensor& tensor) {
      is_floating = is_floating || tensor.is_floating_point();
      is_plain = is_plain && tensor.is_cpu() && !(tensor.requires_grad() && c10::GradMode::is_enabled());
    });
  }
  return is_floating && is_plain &&
         (handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) ||
          others.contains(step.schema.name));
}

bool is_view_op(const Schema& schema) {
  return std::ranges::any_of(schema.parameters, [](const Parameter& parameter) {
    return parameter.may_alias && !parameter.written;
  });
}

/// Output::cancels for the op's first result, according to its registry formula. It may be empty.
std::vector<double> cancelling_terms(const Step& step, bool is_pointwise) {
  const OpInfo* record = find_op(step.schema.name);
  if (record == nullptr || !record->reference || record->accuracy.matrix_product || record->is_view ||
      (record->accuracy.exact && !record->accuracy.reduces))
    return {};
  try {
    const Stack args(step.args.begin(), step.args.end());
    // Most formulas report no cancellation, and for a pointwise op one element is enough to find that out.
    Stack least = args;
    for (c10::IValue& arg : least) {
      if (arg.isTensor() && arg.toTensor().defined() && arg.toTensor().numel() > 1)
        arg = arg.toTensor().as_strided({1}, {1});
    }
    if (!record->accuracy.reduces && is_pointwise &&
        record->reference(describe_call(step.schema, least).values).at(0).cancels.empty())
      return {};
    return std::move(record->reference(describe_call(step.schema, args).values).at(0).cancels);
  } catch (const std::runtime_error&) {
    return {};
  }
}

/// Float32 may flush a tiny result entirely, as silu does when its exponential overflows. For such an element
/// this returns the magnitude whose rounding error is as large as the element, and otherwise 0.
double lost_size(double element, double step) {
  constexpr double least_kept = 128 * std::numeric_limits<float>::min();
  return std::abs(element) < least_kept && std::abs(step) > 0x1p-30 ? std::abs(element) * 0x1p24 : 0;
}

void shake(const at::Tensor& result, const std::vector<double>& cancels, const Random& random, double step) {
  int64_t next = 0;
  for_each_element(result, [&](double& element) {
    const double size =
        std::abs(element) + lost_size(element, step) + (next < std::ssize(cancels) ? cancels[next] : 0);
    if (std::isfinite(size)) element += step * size * random.normal(next);
    ++next;
  });
}

bool has_element(const c10::IValue& value, bool (*is_sought)(double)) {
  bool found = value.isDouble() && is_sought(value.toDouble());
  for_each_tensor(value, [&](const at::Tensor& tensor) {
    for_each_element(tensor, [&](double element) { found = found || is_sought(element); });
  });
  return found;
}

void spoil_infinities(const c10::IValue& value) {
  for_each_tensor(value, [](const at::Tensor& tensor) {
    for_each_element(tensor, [](double& element) { element = std::isinf(element) ? NAN : element; });
  });
}

bool quantises(const Step& step) {
  const c10::IValue dtype = step.kind == StepKind::casts ? step.argument("dtype") : c10::IValue();
  return step.kind == StepKind::rounds || (dtype.isInt() && c10::isFloat8Type(dtype.toScalarType()));
}

bool is_nan(double x) { return std::isnan(x); }
bool is_infinite(double x) { return std::isinf(x); }
bool is_plus_infinity(double x) { return x == HUGE_VAL; }
bool is_nonfinite(double x) { return !std::isfinite(x); }
bool outlasts_a_mask(double x) { return std::isnan(x) || x == HUGE_VAL; }
bool is_past_float16(double x) { return std::isfinite(x) && std::abs(x) > 65504; }
bool is_a_mask(double x) { return x <= -1e4; }

class Composer {
 public:
  Composer(const Args& args, const Stack& values, const StepOptions& treatment)
      : treatment_(treatment), limits_(args) {
    args.for_each_tensor([&](const std::string&, const Array& input) {
      for (const double element : input.real) {
        if (std::isfinite(element)) continue;
        (std::isnan(element) ? found_.takes_nan : found_.takes_infinity) = true;
        found_.spreads = found_.spreads || outlasts_a_mask(element);
      }
    });
    if (treatment.rounding) eager_.emplace(*treatment.rounding, args, values);
    if (treatment.product_errors) products_.emplace(*treatment.product_errors, args, values);
  }

  void operator()(const c10::OperatorHandle& handle, Stack& stack) {
    const Schema& schema = find_operator(c10::toString(handle.operator_name()))->schema;
    const std::size_t first = stack.size() - schema.parameters.size();
    const Step step = step_of(schema, std::span(stack).subspan(first));
    if (depth_ > 0) return run_inner(handle, step, stack);
    const bool is_view = is_view_op(schema);
    const bool is_pointwise = handle.hasTag(at::Tag::pointwise);
    const bool rounds = eager_ && (!is_view || step.kind == StepKind::casts);
    if (found_.steps > 0 && quantises(step)) {
      found_.quantises = true;
      if (treatment_.nudge) nudge(step);
    }
    if (step.kind == StepKind::compares && found_.sums && treatment_.threshold_factor != 1 &&
        step.args[1].isDouble())
      step.args[1] = step.args[1].toDouble() * treatment_.threshold_factor;
    note_arguments(step, is_view, is_pointwise);
    if (eager_) eager_->read(step);
    limits_.apply(step);
    for (std::size_t i = 0; i < schema.parameters.size(); ++i) {
      const Parameter& parameter = schema.parameters[i];
      if (!parameter.may_alias &&
          (parameter.kind == Parameter::Kind::tensor || parameter.kind == Parameter::Kind::dtype))
        step.args[i] = converted(parameter, step.args[i], c10::kDouble);
    }
    if (rounds) eager_->round_operands(step);
    const bool may_overflow =
        rounds && step.kind == StepKind::product && eager_->result_dtype() == DType::float16;
    if (may_overflow) note_overflow(step.args);
    std::vector<double> cancels =
        draw_ && !is_view ? cancelling_terms(step, is_pointwise) : std::vector<double>();
    if (draw_ && draw_->approximates_sines && is_sine(schema.name))
      cancels.assign(step.args[0].toTensor().numel(), sine_error_size);
    const bool is_steered =
        treatment_.steer && (step.kind == StepKind::ranks || step.kind == StepKind::lists);
    Stack kept = is_steered ? Stack(step.args.begin(), step.args.end()) : Stack();
    const bool has_steps = !is_view && is_composite(handle, step);
    found_.fuses = found_.fuses || has_steps;
    const bool rounds_to_half = rounds && is_half(eager_->result_dtype());

    call(handle, step, stack, has_steps && (rounds_to_half || products_ || (draw_ && cancels.empty())));

    const std::span<c10::IValue> results = std::span(stack).subspan(first);
    if (results.empty()) return;
    if (is_steered)
      steer_results(step_of(schema, kept), results,
                    [&](Ranking& ranking) { treatment_.steer(rankings_++, ranking); });
    if (treatment_.infinite_products_to_nan && step.kind == StepKind::product) spoil_infinities(results[0]);
    note_results(step.kind, results);
    if (may_overflow) note_overflow(results);
    if (rounds) eager_->round_results(step_of(schema, {}), results);
    if (!is_view) shake_result(schema, is_pointwise, results[0], cancels);
  }

  /// Indices that are still alive at the end are among the results, so they count as used.
  [[nodiscard]] Composition finish() {
    found_.choices += static_cast<int>(
        std::ranges::count_if(unused_indices_, [](const auto& storage) { return !storage.expired(); }));
    found_.multiplies_float8 = products_ && products_->has_multiplied_float8();
    return found_;
  }

 private:
  /// Calls the op. With `opens`, the ops nested inside it go to run_inner().
  void call(const c10::OperatorHandle& handle, const Step& step, Stack& stack, bool opens) {
    const bool needs_parts = products_ && products_->needs_parts(step);
    if (opens || needs_parts) {
      ++depth_;
      const auto restore = c10::make_scope_exit([&, fuses = at::globalContext().userEnabledFlashSDP()] {
        --depth_;
        at::globalContext().setSDPUseFlash(fuses);
      });
      if (needs_parts) at::globalContext().setSDPUseFlash(false);
      return Interception::call_open(handle, stack);
    }
    if (products_) return products_->call(handle, step, stack);
    if (step.kind == StepKind::product && call_portable_product(step.schema.name, stack)) return;
    if (!eager_ || !treatment_.rounding->spells_out_gelu || step.fused == nullptr || !step.fused->is_gelu ||
        !is_half(eager_->result_dtype()))
      return handle.callBoxed(stack);
    const bool is_tanh = step.argument("approximate").toStringRef() == "tanh";
    const at::Tensor result = step.args[0].toTensor().clone();
    for_each_element(result, [&](double& element) {
      element = gelu_in_steps(element, is_tanh, *treatment_.rounding, eager_->result_dtype());
    });
    handle.callBoxed(stack);
    stack.back().toTensor().copy_(result);
  }

  /// Runs one step of a composite op. It is rounded to that op's result dtype, and not recorded in the
  /// Composition.
  void run_inner(const c10::OperatorHandle& handle, const Step& step, Stack& stack) {
    if (is_view_op(step.schema) || step.kind == StepKind::copies)
      return products_ ? products_->call(handle, step, stack) : handle.callBoxed(stack);
    const std::size_t first = stack.size() - step.args.size();
    if (eager_) eager_->round_operands(step);
    call(handle, step, stack, is_composite(handle, step));
    const std::span<c10::IValue> results = std::span(stack).subspan(first);
    if (results.empty()) return;
    if (eager_) eager_->round_results(step_of(step.schema, {}), results);
    shake_result(step.schema, handle.hasTag(at::Tag::pointwise), results[0], {});
  }

  void shake_result(const Schema& schema, bool is_pointwise, const c10::IValue& value,
                    const std::vector<double>& cancels) {
    // An op that writes a part of its argument has not rounded the rest.
    const bool is_partial = !schema.returns.empty() && !schema.returns[0].empty() && !is_pointwise;
    if (!draw_ || is_partial || (draw_->ends_at_product && found_.products > 0)) return;
    for_each_tensor(value, [&](const at::Tensor& result) {
      shake(result, cancels, Random(draw_->number, std::to_string(shaken_++)), draw_->step);
    });
  }

  void nudge(const Step& step) {
    if (!step.schema.parameters[0].written) step.args[0] = step.args[0].toTensor().clone();
    for_each_element(step.args[0].toTensor(),
                     [&](double& element) { element *= treatment_.nudge(nudged_++); });
  }

  void note_arguments(const Step& step, bool is_view, bool is_pointwise) {
    const bool computes = !is_view && step.kind != StepKind::copies && step.kind != StepKind::casts &&
                          !step.schema.name.starts_with("aten::where.");
    found_.steps += computes ? 1 : 0;
    found_.sums = found_.sums || (computes && !is_pointwise);
    found_.sums_after_product =
        found_.sums_after_product || (found_.products > 0 && computes && !is_pointwise);
    found_.products += is_product(step) ? 1 : 0;
    found_.fuses = found_.fuses || step.fused != nullptr;
    found_.has_gelu = found_.has_gelu || (step.fused != nullptr && step.fused->is_gelu);
    found_.has_sine = found_.has_sine || is_sine(step.schema.name);
    found_.listings += step.kind == StepKind::lists ? 1 : 0;
    // With sorted=False, the order of the returned values is a choice too.
    if (step.kind == StepKind::ranks && step.argument("sorted") == c10::IValue(false)) ++found_.choices;
    found_.attends = found_.attends || step.kind == StepKind::attention ||
                     (has_weights_ && step.kind == StepKind::product);
    has_weights_ = has_weights_ || step.kind == StepKind::weighs;
    bool has_mask = false;
    for (std::size_t i = 0; i < step.args.size(); ++i) {
      const c10::IValue& arg = step.args[i];
      if (step.schema.parameters[i].kind == Parameter::Kind::dtype && arg.isInt()) {
        found_.narrows =
            found_.narrows || arg.toScalarType() == c10::kHalf || arg.toScalarType() == c10::kBFloat16;
        found_.names_float64 = found_.names_float64 || arg.toScalarType() == c10::kDouble;
      }
      const bool is_constant = arg.isTensor() && arg.toTensor().defined() &&
                               (arg.toTensor().unsafeGetTensorImpl()->is_wrapped_number() ||
                                step.schema.name == "aten::lift_fresh");
      if (arg.isDouble() || is_constant) {
        found_.takes_nan = found_.takes_nan || has_element(arg, is_nan);
        found_.writes_infinity = found_.writes_infinity || has_element(arg, is_infinite);
      }
      if (step.kind == StepKind::masks && (arg.isDouble() || (arg.isTensor() && arg.toTensor().dim() == 0)))
        has_mask = has_mask || has_element(arg, is_a_mask);
      for_each_tensor(arg, [&](const at::Tensor& tensor) {
        found_.choices += static_cast<int>(std::erase_if(unused_indices_, [&](const auto& storage) {
          return storage._unsafe_get_target() == tensor.storage().unsafeGetStorageImpl();
        }));
      });
    }
    if (found_.takes_nan || found_.takes_infinity) note_nonfinite_operands(step, has_mask);
  }

  void note_nonfinite_operands(const Step& step, bool has_mask) {
    const auto any_has = [](std::span<const c10::IValue> args, bool (*is_sought)(double)) {
      return std::ranges::any_of(args, [&](const c10::IValue& arg) { return has_element(arg, is_sought); });
    };
    if (step.kind == StepKind::product && any_has(step.args, is_infinite)) found_.spreads = true;
    // An infinite query or key makes scores of either sign, and a NaN where it meets a zero.
    const bool attends = step.kind == StepKind::attention && any_has(step.args.first(3), is_nonfinite);
    if (attends || (has_mask && any_has(step.args, outlasts_a_mask)))
      found_.spreads = found_.masks_nonfinite = true;
  }

  void note_overflow(std::span<const c10::IValue> values) {
    for (const c10::IValue& value : values)
      found_.overflows_product = found_.overflows_product || has_element(value, is_past_float16);
  }

  void note_results(StepKind kind, std::span<const c10::IValue> results) {
    if (found_.takes_infinity && !found_.spreads) found_.spreads = has_element(results[0], is_plus_infinity);
    if (kind == StepKind::ranks)
      unused_indices_.push_back(results.back().toTensor().storage().getWeakStorageImpl());
  }

  const StepOptions& treatment_;
  TypeLimits limits_;
  std::optional<Draw> draw_ = current_draw();
  std::optional<EagerSteps> eager_;
  std::optional<ProductSteps> products_;
  Composition found_;
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> unused_indices_;
  std::size_t rankings_ = 0;
  int depth_ = 0;  ///< How many composite ops are being run step by step.
  int shaken_ = 0;
  int64_t nudged_ = 0;
  bool has_weights_ = false;
};

}  // namespace

c10::IValue wide_value(const Parameter& parameter, const Args::Value& value) {
  if (const auto* array = value.as<Array>()) return from_array(*array);
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* whole = value.as<int64_t>()) return *whole;
  if (const auto* real = value.as<double>()) return *real;
  if (const auto* word = value.as<std::string>()) return named_value(parameter.kind, *word, c10::kCPU);
  if (value.is_none()) return {};
  const c10::impl::GenericList list = list_for(parameter);
  for (const Args::Value& item : *value.as<Args::Value::List>()) list.push_back(wide_value(parameter, item));
  return list;
}

Composition compose_in_float64(const std::function<void()>& work, const Args& args, const Stack& values,
                               const StepOptions& treatment) {
  const auto restore =
      c10::make_scope_exit([before = c10::get_default_dtype()] { c10::set_default_dtype(before); });
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(c10::kDouble));
  Composer composer(args, values, treatment);
  const Interception interception(Interception::Level::as_written, std::ref(composer));
  work();
  return composer.finish();
}

void perturb_tiny_results(const Stack& results) {
  const std::optional<Draw> draw = current_draw();
  if (!draw) return;
  for (const c10::IValue& value : results) {
    for_each_tensor(value, [&](const at::Tensor& result) {
      for_each_element(result,
                       [&](double& element) { element += draw->step * lost_size(element, draw->step); });
    });
  }
}

std::vector<bool> float64_requests(const std::function<void()>& work) {
  std::vector<bool> requests;
  const Interception interception(
      Interception::Level::as_written, [&](const c10::OperatorHandle& handle, Stack& stack) {
        const Schema& schema = find_operator(c10::toString(handle.operator_name()))->schema;
        const c10::IValue* arg = stack.data() + stack.size() - schema.parameters.size();
        for (const Parameter& parameter : schema.parameters) {
          if (parameter.kind == Parameter::Kind::dtype && arg->isInt())
            requests.push_back(arg->toScalarType() == c10::kDouble);
          ++arg;
        }
        if (!call_portable_product(schema.name, stack)) handle.callBoxed(stack);
      });
  try {
    work();
  } catch (const std::exception& error) {
    // The reference works only in float64. Taking the message clears Python's error.
    message_of(error);
  }
  return requests;
}

}  // namespace crossref::harness
