#include "reference/comparison.h"

#include <algorithm>
#include <cmath>

#include "reference/operands.h"

namespace crossref::reference {
namespace {

template <class T>
bool holds(Relation relation, T a, T b) {
  switch (relation) {
    case Relation::eq:
      return a == b;
    case Relation::ne:
      return a != b;
    case Relation::lt:
      return a < b;
    case Relation::le:
      return a <= b;
    case Relation::gt:
      return a > b;
    case Relation::ge:
      break;
  }
  return a >= b;
}

int64_t connect(LogicalOp connective, int64_t a, int64_t b) {
  return connective == LogicalOp::both ? a & b : connective == LogicalOp::either ? a | b : a ^ b;
}

std::complex<double> complex_at(const Array& z, std::size_t i) { return {z.real[2 * i], z.real[2 * i + 1]}; }

bool is_nonzero(const Array& x, int64_t i) {
  return is_complex(x.dtype) ? complex_at(x, i) != 0.0 : x.at(i) != 0;
}

Outputs shifted(const Args& args, bool left) {
  const BroadcastOperands x = read_operands(args);
  require(x.dtype != DType::boolean, "self and other must not both be bool");
  const auto whole = [=](IntegerOperands v) -> int64_t {
    const bool all_out = v[1] < 0 || v[1] > 63;
    if (left) return all_out ? 0 : static_cast<int64_t>(static_cast<uint64_t>(v[0]) << v[1]);
    return v[0] >> (all_out ? 63 : v[1]);
  };
  return outputs(combine(x, {.whole = whole}));
}

double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }
double smaller(double a, double b) { return a < b || std::isnan(a) ? a : b; }
int64_t larger_whole(IntegerOperands v) { return std::max(v[0], v[1]); }
int64_t smaller_whole(IntegerOperands v) { return std::min(v[0], v[1]); }

/// `chosen` where the condition holds, and else `otherwise`. They have one dtype.
Array selected(const Array& condition, const Array& chosen, const Array& otherwise) {
  const Shape sizes = broadcast_sizes(condition.sizes, broadcast_sizes(chosen.sizes, otherwise.sizes));
  const Array mask = broadcast_to(condition, sizes);
  const Array x = broadcast_to(chosen, sizes);
  Array y = broadcast_to(otherwise, sizes);
  const std::size_t parts = is_complex(y.dtype) ? 2 : 1;
  for (std::size_t i = 0; i < y.whole.size(); ++i) y.whole[i] = mask.whole[i] != 0 ? x.whole[i] : y.whole[i];
  for (std::size_t i = 0; i < y.real.size(); ++i)
    y.real[i] = mask.whole[i / parts] != 0 ? x.real[i] : y.real[i];
  return y;
}

}  // namespace

Formula comparison(Relation relation) {
  return [=](const Args& args) {
    const BroadcastOperands x = read_operands(args);
    require(!is_complex(x.dtype) || relation <= Relation::ne, "complex numbers have no order");
    const Array& a = x.each[0];
    const Array& b = x.each[1];
    Output y{.value = Array::zeros(DType::boolean, x.sizes), .may_raise = x.may_raise};
    for (std::size_t i = 0; i < y.value.whole.size(); ++i) {
      const bool truth = is_whole(x.dtype) ? holds(relation, a.whole[i], b.whole[i])
                         : is_floating(x.dtype)
                             ? holds(relation, a.real[i], b.real[i])
                             : (complex_at(a, i) == complex_at(b, i)) == (relation == Relation::eq);
      y.value.whole[i] = truth ? 1 : 0;
    }
    return outputs(std::move(y));
  };
}

Formula logical(LogicalOp connective) {
  return [=](const Args& args) {
    const BroadcastOperands x = read_operands(args);
    Array y = Array::zeros(DType::boolean, x.sizes);
    for (int64_t i = 0; i < std::ssize(y.whole); ++i) {
      y.whole[i] = connect(connective, is_nonzero(x.each[0], i) ? 1 : 0, is_nonzero(x.each[1], i) ? 1 : 0);
    }
    return outputs(std::move(y));
  };
}

Formula bitwise(LogicalOp connective) {
  return [=](const Args& args) {
    return outputs(combine(read_operands(args),
                           {.whole = [=](IntegerOperands v) { return connect(connective, v[0], v[1]); }}));
  };
}

Outputs shift_left(const Args& args) { return shifted(args, true); }
Outputs shift_right(const Args& args) { return shifted(args, false); }

Outputs maximum(const Args& args) {
  return outputs(combine(read_operands(args),
                         {.real = [](Reals v) { return larger(v[0], v[1]); }, .whole = larger_whole}));
}

Outputs minimum(const Args& args) {
  return outputs(combine(read_operands(args),
                         {.real = [](Reals v) { return smaller(v[0], v[1]); }, .whole = smaller_whole}));
}

Outputs maximum_number(const Args& args) {
  return outputs(combine(read_operands(args),
                         {.real = [](Reals v) { return std::fmax(v[0], v[1]); }, .whole = larger_whole}));
}

Outputs minimum_number(const Args& args) {
  return outputs(combine(read_operands(args),
                         {.real = [](Reals v) { return std::fmin(v[0], v[1]); }, .whole = smaller_whole}));
}

Outputs clamp(const Args& args) {
  const bool has_min = args.has("min");
  const bool has_max = args.has("max");
  require(has_min || has_max, "min and max must not both be None");
  const OperandNames names = {"self", "min", "max"};
  BroadcastOperands x = read_operands(args, names);
  const DType dtype = x.dtype;
  const bool overflows = x.may_raise;
  // A scalar bound outside the range of an integer dtype must not wrap, so compare in int64.
  if (overflows && is_whole(dtype)) x = read_operands(args, names, DType::int64);
  const std::size_t last = x.each.size() - 1;
  const auto real = [=](Reals v) {
    const double raised = has_min ? larger(v[0], v[1]) : v[0];
    return has_max ? smaller(raised, v[last]) : raised;
  };
  const auto whole = [=](IntegerOperands v) {
    const int64_t raised = has_min ? larger_whole(v) : v[0];
    return has_max ? std::min(raised, v[last]) : raised;
  };
  Output y = combine(x, {.real = real, .whole = whole});
  for (const int64_t value : y.value.whole) {
    if (wrap_to(dtype, value) != value) throw Undefined(text("the result does not fit {}", name(dtype)));
  }
  y.value.dtype = dtype;
  // ATen clamps bools only when it is given a single bound that is a tensor.
  y.may_raise = overflows || dtype == DType::boolean;
  return outputs(std::move(y));
}

Outputs where(const Args& args) {
  const Array& condition = args.tensor("condition");
  const bool deprecated = condition.dtype == DType::uint8;
  require(condition.dtype == DType::boolean || deprecated, "condition must be bool, got {}",
          name(condition.dtype));
  const BroadcastOperands x = read_operands(args);
  return outputs(Output{.value = selected(condition, x.each[0], x.each[1]), .may_raise = deprecated});
}

Outputs masked_fill(const Args& args) {
  const Array& self = args.tensor("self");
  const Array& mask = args.tensor("mask");
  require(mask.dtype == DType::boolean, "mask must be bool, got {}", name(mask.dtype));
  const Array value = as_array(args, "value");
  require(value.rank() == 0, "value must have no dimensions, got {}", value.rank());
  if (is_complex(value.dtype)) {
    if (!is_complex(self.dtype)) throw Undefined("a complex value fills a real tensor");
  } else {
    const Args number = {{"value", is_whole(value.dtype) ? Args::Value(value.whole[0]) : value.real[0]}};
    if (!number_fits(number, "value", self.dtype))
      throw Undefined(text("value does not fit {}", name(self.dtype)));
  }
  return outputs(selected(mask, promoted(value, self.dtype), self));
}

}  // namespace crossref::reference
