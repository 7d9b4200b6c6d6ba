#include "harness/torch/autograd/draws.h"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/rounding.h"
#include "harness/checks/accuracy.h"
#include "harness/torch/convert.h"
#include "harness/torch/intercept.h"
#include "harness/torch/spec/script.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

/// "softmax" for aten::_softmax and aten::_softmax_backward_data, and "mul" for aten::mul_.Tensor.
std::string_view family_of(const c10::OperatorHandle& op) {
  std::string_view name = op.operator_name().name;
  if (!name.starts_with("aten::")) return {};
  name.remove_prefix(name.find_first_not_of('_', 6));
  name = name.substr(0, std::min(name.find("_backward"), name.find("_forward")));
  return name.substr(0, name.find_last_not_of('_') + 1);
}

/// Whether every result of these ops is subject to rounding.
bool is_arithmetic(std::string_view family) {
  static const std::set<std::string_view> families = {"add",
                                                      "addcdiv",
                                                      "addcmul",
                                                      "addmm",
                                                      "baddbmm",
                                                      "bmm",
                                                      "convolution",
                                                      "cos",
                                                      "cumsum",
                                                      "div",
                                                      "dot",
                                                      "erf",
                                                      "erfc",
                                                      "exp",
                                                      "exp2",
                                                      "expm1",
                                                      "fused_rms_norm",
                                                      "gelu",
                                                      "lerp",
                                                      "log",
                                                      "log1p",
                                                      "log2",
                                                      "log_sigmoid",
                                                      "log_softmax",
                                                      "logsumexp",
                                                      "mean",
                                                      "mish",
                                                      "mm",
                                                      "mse_loss",
                                                      "mul",
                                                      "mv",
                                                      "native_batch_norm",
                                                      "native_group_norm",
                                                      "native_layer_norm",
                                                      "pow",
                                                      "reciprocal",
                                                      "rsqrt",
                                                      "rsub",
                                                      "safe_softmax",
                                                      "sigmoid",
                                                      "silu",
                                                      "sin",
                                                      "softmax",
                                                      "softplus",
                                                      "sqrt",
                                                      "sub",
                                                      "sum",
                                                      "tanh",
                                                      "var",
                                                      "var_mean"};
  return families.contains(family);
}

/// Whether these ops only move values, in a way that does not depend on the values.
bool is_movement(std::string_view family) {
  static const std::set<std::string_view> families = {"cat",
                                                      "clone",
                                                      "constant_pad_nd",
                                                      "copy",
                                                      "embedding_dense",
                                                      "fill",
                                                      "flip",
                                                      "gather",
                                                      "index",
                                                      "index_add",
                                                      "index_put",
                                                      "index_put_impl",
                                                      "index_select",
                                                      "masked_fill",
                                                      "neg",
                                                      "new_zeros",
                                                      "nll_loss",
                                                      "nll_loss2d",
                                                      "ones_like",
                                                      "repeat",
                                                      "roll",
                                                      "scatter",
                                                      "scatter_add",
                                                      "select",
                                                      "slice",
                                                      "stack",
                                                      "to_copy",
                                                      "tril",
                                                      "triu",
                                                      "unsafe_view",
                                                      "where",
                                                      "zero",
                                                      "zeros_like"};
  return families.contains(family);
}

bool has_floating(std::span<const c10::IValue> values) {
  Stack all;
  for (const c10::IValue& value : values) flatten(value, all);
  return std::ranges::any_of(all, [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() &&
           !c10::isIntegralType(value.toTensor().scalar_type(), /*includeBool=*/true);
  });
}

/// Runs the op's registry formula to learn what cancels inside the op, or is flushed to zero in float32.
Outputs record_cancellation(const OpInfo* record, const Schema& schema, const Stack& args) {
  if (record == nullptr || !record->reference || record->accuracy.exact || record->is_view) return {};
  try {
    Args narrow = describe_call(schema, args).values;
    narrow.for_each_tensor([](const std::string&, Array& array) {
      if (!is_whole(array.dtype)) array.dtype = is_complex(array.dtype) ? DType::complex64 : DType::float32;
    });
    return record->reference(narrow);
  } catch (const std::runtime_error&) {
    return {};
  }
}

/// Mean 0 and variance 1, as the difference of two uniform draws. It costs a third of Random::normal().
double quick_noise(const Random& random, uint64_t index) {
  constexpr double root_of_six = 2.449489742783178;
  const uint64_t bits = random.bits(index);
  return static_cast<double>(static_cast<int64_t>(bits >> 32) - static_cast<int64_t>(bits & 0xffffffff)) *
         (root_of_six * 0x1p-32);
}

enum class Moves : uint8_t {
  /// Leave alone an element that the dtype represents exactly. An op that only selects has not rounded it,
  /// and derivative formulas find the position of a maximum by comparing with it.
  inexact,
  all,
  to_neighbours,  ///< Move each element to a neighbouring value, as an approximated function may.
};

void round_noisily(const at::Tensor& result, const std::vector<double>& cancels, const Random& random,
                   double step, DType dtype, Moves moves) {
  const int64_t parts = result.is_complex() ? 2 : 1;
  if (result.scalar_type() != (parts == 2 ? c10::kComplexDouble : c10::kDouble) || result.numel() == 0 ||
      result._is_zerotensor() || !result.is_non_overlapping_and_dense())
    return;
  auto* elements = static_cast<double*>(result.data_ptr());
  if (moves == Moves::all && cancels.empty()) {
    const std::span<double> all(elements, result.numel() * parts);
    for (std::size_t i = 0; i < all.size(); ++i) all[i] *= 1 + step * quick_noise(random, i);
    return round_all(dtype, all);
  }
  int64_t next = 0;
  for_each_offset(result.sizes().vec(), result.strides().vec(), [&](int64_t at) {
    const double lost = next < std::ssize(cancels) && std::isfinite(cancels[next]) ? cancels[next] : 0;
    for (int64_t part = 0; part < parts; ++part) {
      double& element = elements[at * parts + part];
      if (!std::isfinite(element) ||
          (moves == Moves::inexact && lost == 0 && round_to(dtype, element) == element))
        continue;
      const double noise = random.normal(next * parts + part);
      element =
          round_to(dtype, element + step * (std::abs(element) + lost) *
                                        (moves == Moves::to_neighbours ? std::copysign(1.5, noise) : noise));
    }
    ++next;
  });
}

/// Adds the error of a step that fused softmax kernels round once for each row: the logarithm of the sum in
/// the forward pass, and the sum of y * grad in the backward pass. In a saturated row, that is the only
/// noise.
void perturb_softmax_rows(const Stack& args, const at::Tensor& y, bool is_backward, const Random& random,
                          double step) {
  if (y.numel() == 0 || y.dim() == 0 || y.scalar_type() != c10::kDouble) return;
  const at::Tensor& first = args[0].toTensor();
  const int64_t dim = args[is_backward ? 2 : 1].toInt();
  const at::Tensor& chances = is_backward ? args[1].toTensor() : y;
  // The terms are themselves sums, which kernels round differently, so a term that is small by chance gets
  // the noise of a typical one.
  const at::Tensor sizes = is_backward
                               ? (first * chances).sum(dim, true).abs() +
                                     first.square().mean().sqrt() * chances.square().sum(dim, true).sqrt()
                               : first.amax(dim, true).abs();
  const at::Tensor noise = sizes.nan_to_num(0, 0, 0).contiguous();
  auto* elements = noise.data_ptr<double>();
  for (int64_t i = 0; i < noise.numel(); ++i) elements[i] *= step * random.normal(i);
  y.variable_data().add_(chances * (is_backward ? noise : noise.clamp(-1, 1).expm1()));
}

}  // namespace

/// Intercepts the op calls of one draw, and adds noise to their results.
class Draws::NoiseInjector {
 public:
  NoiseInjector(Draws& draws, const Draw& draw) : draws_(draws), draw_(draw) {}

  void operator()(const c10::OperatorHandle& handle, Stack& stack) {
    const Schema& schema = find_operator(c10::toString(handle.operator_name()))->schema;
    const std::size_t start = stack.size() - schema.parameters.size();
    const auto is_viewed = [](const Parameter& parameter) {
      return parameter.may_alias && !parameter.written;
    };
    const std::string_view family = family_of(handle);
    if (std::ranges::any_of(schema.parameters, is_viewed) || schema.name.find("empty") != std::string::npos ||
        (draws_.is_user_op_ && family == "unsafe_view"))
      return handle.callBoxed(stack);
    const Stack args(stack.begin() + start, stack.end());
    const OpInfo* record = find_op(schema.name);
    Outputs known = cancelling(record, family, schema, args);
    draws_.has_sine_ = draws_.has_sine_ || is_sine(schema.name);
    if (draws_.approximates_sines_ && is_sine(schema.name)) {
      const double size = sine_error_size * unit_roundoff(DType::float32) / unit_roundoff(draws_.dtype_);
      known = {{.cancels = std::vector<double>(args[0].toTensor().numel(), size)}};
    }
    handle.callBoxed(stack);
    const std::span<const c10::IValue> results = std::span(stack).subspan(start);
    if (has_floating(args) && !((is_arithmetic(family) || is_movement(family)) && has_floating(results)))
      draws_.is_smooth_ = false;

    Moves moves = draws_.is_user_op_ && is_arithmetic(family) ? Moves::all : Moves::inexact;
    if (draw_.number == 1 && record != nullptr && !record->accuracy.exact &&
        handle.hasTag(at::Tag::pointwise))
      moves = Moves::to_neighbours;
    if (draws_.is_user_op_ && (family == "softmax" || family == "safe_softmax")) {
      const bool is_backward = handle.operator_name().name == "aten::_softmax_backward_data";
      const c10::AutoGradMode no_record(false);
      perturb_softmax_rows(
          args, results[0].toTensor(), is_backward, Random(draw_.number, text("rows/{}", results_)),
          is_backward ? draw_.step : std::copysign(accumulator_roundoff(draws_.dtype_), draw_.step));
    }
    static const std::vector<double> nothing;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].isTensor() || !results[i].toTensor().defined()) continue;
      round_noisily(results[i].toTensor(), i < known.size() ? known[i].cancels : nothing,
                    Random(draw_.number, std::to_string(results_++)), draw_.step, draws_.dtype_, moves);
    }
  }

 private:
  /// A formula costs far more than its op, so skip it for ops that are known to have no cancellation.
  Outputs cancelling(const OpInfo* record, std::string_view family, const Schema& schema, const Stack& args) {
    if (!draws_.is_user_op_) return record_cancellation(record, schema, args);
    static const std::set<std::string_view> plain = {"add", "div", "mean", "mul", "pow", "sub", "sum"};
    if (record == nullptr || record->accuracy.matrix_product || plain.contains(family) ||
        draws_.plain_ops_.contains(record))
      return {};
    Outputs known = record_cancellation(record, schema, args);
    if (std::ranges::all_of(known, [](const Output& output) { return output.cancels.empty(); }))
      draws_.plain_ops_.insert(record);
    return known;
  }

  Draws& draws_;
  Draw draw_;
  int results_ = 0;
};

std::optional<Gradients> Draws::operator()(int number) {
  if (!cache_.interception) cache_.interception = Interception::keep_ready();
  const Draw draw{.number = number / 2, .step = (number % 2 == 0 ? 1 : -1) * unit_roundoff(dtype_)};
  Args moved = perturbed(args_.with({{"(incoming)", incoming_}}), draw);
  moved.for_each_tensor([&](const std::string&, Array& array) { round_all(dtype_, array.real); });
  // A fused attention would hide its steps.
  at::Context& context = at::globalContext();
  const bool fuses = context.userEnabledFlashSDP();
  const auto restore = c10::make_scope_exit([&] { context.setSDPUseFlash(fuses); });
  context.setSDPUseFlash(fuses && !is_user_op_);
  const Interception interception(Interception::Level::kernels, NoiseInjector(*this, draw));
  return twin_(moved, moved.list("(incoming)"));
}

}  // namespace crossref::harness
