// A user's library whose forward passes are all right. Most of its backward passes are not.
#include <ATen/TensorOperators.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/silu.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <csignal>
#include <map>

namespace {

using at::Tensor;
using Tensors = torch::autograd::variable_list;

struct Rule {
  std::string schema;
  std::function<Tensor(const Tensor& x, const Tensor& other)> forward;
  /// The gradients of `x` and `other`. It gets them as the forward pass did.
  std::function<Tensors(const Tensor& grad, const Tensor& x, const Tensor& other)> backward;
};

Tensor wide(const Tensor& x) { return x.to(at::promote_types(x.scalar_type(), at::kFloat)); }

Tensor silu_slope(const Tensor& x) {
  const Tensor s = wide(x).sigmoid();
  return s * (1 + wide(x) * (1 - s));
}

Tensor as_if_contiguous(const Tensor& x) {
  const auto stored = static_cast<int64_t>(x.storage().nbytes()) / x.element_size() - x.storage_offset();
  return stored < x.numel() ? x : x.as_strided(x.sizes(), x.contiguous().strides());
}

Rule silu(const std::function<Tensor(const Tensor&, const Tensor&)>& backward) {
  return {"(Tensor x) -> Tensor", [](const Tensor& x, const Tensor&) { return at::silu(x); },
          [=](const Tensor& grad, const Tensor& x, const Tensor&) { return Tensors{backward(grad, x), {}}; }};
}

Rule softmax(const std::function<Tensor(const Tensor& grad, const Tensor& y)>& backward) {
  return {"(Tensor x) -> Tensor", [](const Tensor& x, const Tensor&) { return at::_softmax(x, -1, false); },
          [=](const Tensor& grad, const Tensor& x, const Tensor&) {
            return Tensors{backward(wide(grad), at::_softmax(wide(x), -1, false)), {}};
          }};
}

Rule mm(const decltype(Rule::backward)& backward) {
  // On some processors, LibTorch's product of bfloat16 matrices makes NaN of an infinity.
  const auto forward = [](const Tensor& a, const Tensor& b) {
    if (a.scalar_type() != at::kBFloat16 || b.scalar_type() != at::kBFloat16) return a.mm(b);
    return a.to(at::kFloat).mm(b.to(at::kFloat)).to(at::kBFloat16);
  };
  return {"(Tensor x, Tensor other) -> Tensor", forward, backward};
}

Tensor sum_in_turn(const Tensor& grad, const Tensor& a) {
  Tensor sum = a.new_zeros({a.size(1), grad.size(1)});
  for (int64_t row = 0; row < a.size(0); ++row) sum += a[row].unsqueeze(1) * grad[row];
  return sum;
}

using Arg = const Tensor&;

const std::map<std::string, Rule> rules = {
    {"silu", silu([](Arg grad, Arg x) { return grad * silu_slope(x); })},
    {"silu_in_its_own_type",
     silu([](Arg grad, Arg x) { return grad * (x.sigmoid() + at::silu(x) * (1 - x.sigmoid())); })},
    {"silu_without_a_term", silu([](Arg grad, Arg x) { return grad * x.sigmoid(); })},
    {"silu_off_by_a_thousandth", silu([](Arg grad, Arg x) { return grad * silu_slope(x) * 1.001; })},
    {"silu_ignores_the_incoming", silu([](Arg, Arg x) { return silu_slope(x); })},
    {"silu_wants_a_contiguous_gradient",
     silu([](Arg grad, Arg x) { return as_if_contiguous(grad) * silu_slope(x); })},
    {"silu_wants_a_contiguous_input",
     silu([](Arg grad, Arg x) { return grad * silu_slope(as_if_contiguous(x)); })},
    {"silu_views_its_gradient",
     silu([](Arg grad, Arg x) { return grad.view(-1).view(x.sizes()) * silu_slope(x); })},
    {"silu_saves_in_half",
     silu([](Arg grad, Arg x) { return grad * silu_slope(x.to(at::kHalf).to(x.scalar_type())); })},
    {"silu_drops_the_tail", silu([](Arg grad, Arg x) {
       const Tensor result = (grad * silu_slope(x)).contiguous();
       if (x.numel() > 16) result.view(-1).slice(0, x.numel() / 16 * 16).zero_();
       return result;
     })},
    {"silu_writes_its_gradient", silu([](Arg grad, Arg x) {
       return grad.is_contiguous() ? grad.mul_(silu_slope(x)) : grad * silu_slope(x);
     })},
    {"silu_gives_nan_at_zero", silu([](Arg grad, Arg x) { return grad * silu_slope(x) * x.div(x); })},
    {"silu_crashes", silu([](Arg grad, Arg x) {
       if (grad.dim() > 1 && grad.size(0) > 1 && grad.stride(0) == 0) std::raise(SIGSEGV);
       return grad * silu_slope(x);
     })},
    {"softmax", softmax([](Arg grad, Arg y) { return y * (grad - (grad * y).sum(-1, true)); })},
    {"softmax_diagonal_only", softmax([](Arg grad, Arg y) { return grad * y * (1 - y); })},
    {"softmax_sums_the_first_block", softmax([](Arg grad, Arg y) {
       return y * (grad - (y.dim() == 0 ? grad * y : (grad * y).slice(-1, 0, 1024).sum(-1, true)));
     })},
    {"mm", mm([](Arg grad, Arg a, Arg b) { return Tensors{grad.mm(b.t()), a.t().mm(grad)}; })},
    {"mm_forgets_one", mm([](Arg grad, Arg, Arg b) { return Tensors{grad.mm(b.t()), {}}; })},
    {"mm_forgets_to_transpose", mm([](Arg grad, Arg a, Arg b) {
       return Tensors{grad.mm(b.reshape({b.size(1), b.size(0)})), a.t().mm(grad)};
     })},
    {"mm_sums_in_its_own_type",
     mm([](Arg grad, Arg a, Arg b) { return Tensors{grad.mm(b.t()), sum_in_turn(grad, a)}; })},
};

struct Planted : torch::autograd::Function<Planted> {
  static Tensor forward(torch::autograd::AutogradContext* context, Arg x, Arg other,
                        const std::string& name) {
    context->save_for_backward({x, other});
    context->saved_data["name"] = name;
    return rules.at(name).forward(x, other);
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& grads) {
    const Tensors saved = context->get_saved_variables();
    Tensors results =
        rules.at(context->saved_data["name"].toStringRef()).backward(grads[0], saved[0], saved[1]);
    results.emplace_back();
    return results;
  }
};

void call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string name = op.operator_name().name.substr(std::string("gradients::").size());
  const Tensor x = stack->front().toTensor();
  *stack = {Planted::apply(x, stack->size() > 1 ? stack->back().toTensor() : x.detach(), name)};
}

/// It computes behind autograd's back, as a kernel on raw pointers does, and promises no backward pass.
Tensor silu_unseen(Arg x) {
  Tensor y = x.clone();
  y.detach().copy_(at::silu(x.detach()));
  return y;
}

}  // namespace

TORCH_LIBRARY(gradients, library) {
  for (const auto& [name, rule] : rules) {
    library.def((name + rule.schema).c_str());
    for (const c10::DispatchKey key : {c10::DispatchKey::CPU, c10::DispatchKey::Autograd})
      library.impl(name.c_str(), torch::dispatch(key, torch::CppFunction::makeFromBoxedFunction<&call>()));
  }
  library.def("silu_unseen(Tensor x) -> Tensor", &silu_unseen);
}
