#include "harness/torch/spec/step.h"

#include <algorithm>
#include <numeric>

#include "harness/torch/convert.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

bool is_true(const c10::IValue& flag) { return flag.isBool() && flag.toBool(); }

at::Tensor with_indices(const at::Tensor& like, Shape indices) {
  return from_array({.dtype = DType::int64, .sizes = like.sizes().vec(), .whole = std::move(indices)});
}

void steer_listing(std::span<c10::IValue> results, const std::function<void(Ranking&)>& steer) {
  std::vector<at::Tensor> columns;
  for_each_tensor(results[0], [&](const at::Tensor& column) { columns.push_back(column); });
  const int64_t count = columns.empty() ? 0 : columns[0].size(0);
  Ranking ranking{.length = count,
                  .taken = count,
                  .is_listing = true,
                  .is_whole = true,
                  .keys = std::vector<double>(count),
                  .indices = Shape(count)};
  std::iota(ranking.indices.begin(), ranking.indices.end(), 0);
  steer(ranking);
  if (std::ranges::is_sorted(ranking.indices)) return;
  const at::Tensor order = from_array({.dtype = DType::int64, .sizes = {count}, .whole = ranking.indices});
  for (const at::Tensor& column : columns) column.copy_(column.index_select(0, order));
}

}  // namespace

EagerSteps::EagerSteps(const Rounding& rounding, const Args& args, const torch::jit::Stack& values)
    : rounding_(rounding) {
  for (std::size_t i = 0; i < std::min(args.items.size(), values.size()); ++i) {
    const Array* input = args.items[i].value.as<Array>();
    if (input == nullptr || !is_floating(input->dtype)) continue;
    // Eager PyTorch does no arithmetic in float8.
    const DType dtype = facts(input->dtype).bytes == 1 ? rounding.dtype : input->dtype;
    hold(values[i].toTensor(), {dtype, is_half(dtype)});
  }
}

std::optional<EagerSteps::Held> EagerSteps::held(const at::Tensor& tensor) const {
  const auto found = held_.find(tensor.storage().unsafeGetStorageImpl());
  return found == held_.end() ? std::nullopt : std::optional(found->second.second);
}

void EagerSteps::hold(const at::Tensor& tensor, Held how) {
  held_.insert_or_assign(tensor.storage().unsafeGetStorageImpl(),
                         std::pair(tensor.storage().getWeakStorageImpl(), how));
}

EagerSteps::Held EagerSteps::promoted(const Step& step) const {
  // As in PyTorch's type promotion, a 0-dim tensor counts only if there is no other tensor.
  std::optional<DType> dtype;
  std::optional<DType> of_scalars;
  bool from_half = false;
  for (const c10::IValue& arg : step.args) {
    for_each_tensor(arg, [&](const at::Tensor& tensor) {
      if (!tensor.is_floating_point() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return;
      // Assume that an unknown tensor, such as a captured weight, has the dtype under test.
      const Held how = held(tensor).value_or(Held{rounding_.dtype});
      std::optional<DType>& so_far = tensor.dim() == 0 ? of_scalars : dtype;
      so_far = promote(so_far.value_or(how.dtype), how.dtype);
      from_half = from_half || how.from_half;
    });
  }
  return {dtype.value_or(of_scalars.value_or(DType::float32)), from_half};
}

void EagerSteps::read(const Step& step) {
  result_ = promoted(step);
  // Kernels unpack to the dtype in which they multiply, whatever that of the scales is.
  if (step.kind == StepKind::unpacks) result_.dtype = rounding_.dtype;
  for (std::size_t i = 0; i < step.args.size(); ++i) {
    const Parameter& parameter = step.schema.parameters[i];
    const c10::IValue& arg = step.args[i];
    const bool lends_dtype = parameter.written || (step.kind == StepKind::casts && parameter.name == "other");
    if (parameter.kind == Parameter::Kind::dtype && arg.isInt()) {
      const DType named = dtype_of(arg.toScalarType()).value_or(DType::float32);
      const bool is_meant = requests_ < rounding_.means_float64.size() && rounding_.means_float64[requests_];
      ++requests_;
      result_.dtype = named == DType::float64 && !is_meant ? rounding_.dtype : named;
    } else if (lends_dtype && arg.isTensor()) {
      for_each_tensor(arg, [&](const at::Tensor& tensor) {
        result_.dtype = held(tensor).value_or(Held{rounding_.dtype}).dtype;
      });
    }
  }
  if (rounding_.everywhere && result_.from_half && !is_half(result_.dtype)) result_.dtype = rounding_.dtype;
  result_.from_half = result_.from_half || is_half(result_.dtype);
}

void EagerSteps::round_operands(const Step& step) const {
  const bool is_product = step.kind == StepKind::product || step.kind == StepKind::attention;
  const auto rounded = [](const at::Tensor& operand, const auto& round) {
    at::Tensor copy = operand.clone(c10::MemoryFormat::Contiguous);
    if (copy.scalar_type() == c10::kDouble)
      round(std::span(copy.data_ptr<double>(), static_cast<std::size_t>(copy.numel())));
    return copy;
  };
  // Tensor cores take half operands, whatever the reference says.
  const auto for_tensor_cores = [&](const c10::IValue& arg) -> c10::IValue {
    if (!arg.isTensor() || !arg.toTensor().defined() || !arg.toTensor().has_storage()) return arg;
    const std::optional<Held> how = held(arg.toTensor());
    if (!how || !how->from_half || is_half(how->dtype)) return arg;
    return rounded(arg.toTensor(), [&](std::span<double> values) {
      const StepRounding round(rounding_, rounding_.dtype);
      for (double& value : values) value = round(value);
    });
  };
  for (std::size_t i = 0; i < step.args.size(); ++i) {
    c10::IValue& arg = step.args[i];
    const Parameter& parameter = step.schema.parameters[i];
    if (parameter.written || parameter.kind != Parameter::Kind::tensor) continue;
    if (is_product && is_half(rounding_.dtype) && arg.isList()) {
      const c10::impl::GenericList list = arg.toList().copy();
      for (std::size_t item = 0; item < list.size(); ++item) list.set(item, for_tensor_cores(list.get(item)));
      arg = list;
    } else if (is_product && is_half(rounding_.dtype)) {
      arg = for_tensor_cores(arg);
    }
    const FusedSteps::Operand* operand =
        step.fused == nullptr ? nullptr : step.fused->operand(parameter.name);
    if (operand == nullptr || !arg.isTensor() || !arg.toTensor().defined()) continue;
    const bool is_moved = is_half(result_.dtype) || (operand->meets_tensor_cores && result_.from_half);
    const int64_t width = arg.toTensor().dim() == 0 ? 1 : arg.toTensor().size(-1);
    if (!is_moved) continue;
    arg = rounded(arg.toTensor(), [&](std::span<double> values) {
      operand->move(values, width, rounding_, is_half(result_.dtype) ? result_.dtype : rounding_.dtype);
    });
  }
}

void EagerSteps::round_results(const Step& step, std::span<c10::IValue> results) {
  if (step.kind == StepKind::casts && results[0].isTensor() && results[0].toTensor().has_storage()) {
    // A cast from float64 to float64 returns its argument, where the real cast would make a copy.
    const std::optional<Held> before = held(results[0].toTensor());
    if (before && before->dtype == result_.dtype) return;
    results[0] = results[0].toTensor().clone();
  }
  const StepRounding round(rounding_, result_.dtype, ++steps_, step.fused);
  for (const c10::IValue& result : results) {
    for_each_tensor(result, [&](const at::Tensor& tensor) {
      if (tensor.scalar_type() != c10::kDouble) return;
      // A composite op may return its argument, which must keep its dtype.
      if (const std::optional<Held> before = held(tensor); before && before->dtype != result_.dtype) return;
      hold(tensor, result_);
      if (is_half(result_.dtype))
        for_each_element(tensor, [&](double& element) { element = round(element); });
    });
  }
}

void steer_results(const Step& call, std::span<c10::IValue> results,
                   const std::function<void(Ranking&)>& steer) {
  if (call.kind == StepKind::lists) return steer_listing(results, steer);
  const c10::IValue named_dim = call.argument("dim");
  const at::Tensor self = call.args[0].toTensor();
  const at::Tensor keys = named_dim.isNone() || self.dim() == 0 ? self.reshape({-1}) : self;
  const int64_t dim = named_dim.isNone() ? 0 : reference::wrap_dim(named_dim.toInt(), keys.dim());
  const at::Tensor indices = results.back().toTensor();
  Ranking ranking{.length = keys.size(dim),
                  .inner = c10::multiply_integers(keys.sizes().slice(dim + 1)),
                  .is_sorted = !call.argument("sorted").isBool() || is_true(call.argument("sorted")),
                  .is_stable = is_true(call.argument("stable")),
                  .is_whole = !keys.is_floating_point(),
                  .keys = as_array(keys.to(c10::kDouble)).real,
                  .indices = as_array(indices).whole};
  ranking.taken = keys.numel() == 0 ? 0 : indices.numel() / (keys.numel() / ranking.length);
  const Shape own = ranking.indices;
  steer(ranking);
  if (ranking.indices == own) return;
  indices.copy_(with_indices(indices, std::move(ranking.indices)));
  if (results.size() == 1) return;
  Shape sizes = keys.sizes().vec();
  sizes[dim] = ranking.taken;
  results[0].toTensor().copy_(keys.gather(dim, indices.reshape(sizes)).reshape(indices.sizes()));
}

}  // namespace crossref::harness
