#include "harness/torch/spec/limits.h"

#include <ATen/ScalarOps.h>

#include <cmath>
#include <limits>

namespace crossref::harness {

TypeLimits::TypeLimits(const Args& args) {
  bool is_known = false;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    if (is_known || !is_floating(input.dtype) || facts(input.dtype).bytes == 1) return;
    dtype_ = input.dtype;
    is_known = true;
  });
}

double TypeLimits::meant(double number) const {
  using Wide = std::numeric_limits<double>;
  const DTypeFacts& type = facts(dtype_);
  if (std::abs(number) == Wide::max()) return std::copysign(type.max, number);
  if (number == Wide::min()) return std::ldexp(1, type.min_exponent);
  return number == Wide::epsilon() ? std::ldexp(1, 1 - type.precision) : number;
}

void TypeLimits::apply(const Step& step) {
  if (dtype_ == DType::float64) return;
  for (std::size_t i = 0; i < step.args.size(); ++i) {
    c10::IValue& arg = step.args[i];
    const Parameter& parameter = step.schema.parameters[i];
    if (arg.isDouble()) {
      arg = meant(arg.toDouble());
    } else if (arg.isTensor() && arg.toTensor().defined() &&
               arg.toTensor().unsafeGetTensorImpl()->is_wrapped_number() &&
               arg.toTensor().scalar_type() == c10::kDouble) {
      const double number = *arg.toTensor().const_data_ptr<double>();
      if (!std::isnan(number) && meant(number) != number)
        arg = at::native::wrapped_scalar_tensor(meant(number));
    } else if (arg.isNone() && parameter.name == "eps" && step.schema.name == "aten::rms_norm") {
      // The default `eps` is the epsilon of the accumulator's dtype.
      arg = static_cast<double>(std::numeric_limits<float>::epsilon());
    } else if (parameter.kind == Parameter::Kind::dtype && arg.isInt() && step.kind == StepKind::casts &&
               arg.toScalarType() == c10::kFloat) {
      dtype_ = DType::float32;
    }
  }
}

}  // namespace crossref::harness
