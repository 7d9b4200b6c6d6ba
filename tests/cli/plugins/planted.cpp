// A user's library, with one fault planted in each op.
#include <ATen/Parallel.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/rms_norm.h>
#include <torch/library.h>
#include <unistd.h>

#include <cfenv>

#include <csignal>
#include <cstdio>

namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> max_pool(const Tensor& self, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                                    at::IntArrayRef padding, at::IntArrayRef dilation, bool ceil_mode) {
  TORCH_INTERNAL_ASSERT(!stride.empty(), "stride must be given");
  return at::max_pool2d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode);
}

Tensor contiguous_relu(const Tensor& x) { return x.relu().contiguous(); }
Tensor meta_as_input(const Tensor& x) { return at::empty_like(x); }
Tensor meta_contiguous(const Tensor& x) { return at::empty(x.sizes(), x.options()); }
Tensor meta_raises(const Tensor& /*x*/) { TORCH_CHECK(false, "no shape rule"); }

Tensor picky_softmax(const Tensor& x) {
  TORCH_CHECK(x.is_contiguous(), "x must be contiguous (", x.dim(), " dims)");
  TORCH_CHECK(x.scalar_type() == at::kFloat, "only <float32> & nothing else");
  return at::_softmax(x, -1, false);
}

/// Rounds its inputs to 11 bits, as TF32 does.
Tensor tf32_mm(const Tensor& a, const Tensor& b) {
  return at::mm(a.to(at::kHalf).to(at::kFloat), b.to(at::kHalf).to(at::kFloat));
}

/// Drops the last `bits` bits of its inputs. Triton's tl.dot drops 13 by default, which makes them TF32.
template <int bits>
Tensor truncating_mm(const Tensor& a, const Tensor& b) {
  const auto cut = [](const Tensor& x) {
    TORCH_CHECK(x.scalar_type() == at::kFloat, "only float32");
    return x.contiguous().view(at::kInt).bitwise_and(-(1 << bits)).view(at::kFloat);
  };
  return at::mm(cut(a), cut(b));
}

/// It gives each thread an equal share, and forgets what is left over.
Tensor relu_in_equal_shares(const Tensor& x) {
  Tensor y = x.relu();
  if (y.is_contiguous())
    y.view(-1).slice(0, y.numel() / at::get_num_threads() * at::get_num_threads()).fill_(-1);
  return y;
}

/// Its index wraps at 2^31.
Tensor relu_with_int_index(const Tensor& x) {
  Tensor y = x.relu();
  if (y.numel() > INT32_MAX) y.view(-1).slice(0, INT32_MAX).zero_();
  return y;
}

/// A right relu of a contiguous float32 tensor, but for the named fault.
Tensor relu_that(const Tensor& x, std::string_view fault) {
  static int calls = 0;
  Tensor y = x.relu();
  auto* first = y.data_ptr<float>();
  if (fault == "drops_a_row") return y.slice(0, 1);
  if (fault == "widens") return y.to(at::kDouble);
  if (fault == "transposes") return y.t().contiguous().t();
  if (fault == "is_channels_last") return y.contiguous(at::MemoryFormat::ChannelsLast);
  if (fault == "scales") return y.mul(1 + 2e-6);
  if (fault == "returns_input") return x;
  if (fault == "spoils_one") first[3] += 1;
  if (fault == "rounds_up") std::fesetround(FE_UPWARD);
  if (fault == "makes_nan") first[3] = NAN;
  if (fault == "writes_input") x.data_ptr<float>()[1] += 1;
  if (fault == "writes_past_output") first[y.numel()] = 0;
  if (fault == "adds_past_output") first[y.numel()] += 1;
  if (fault == "writes_before_input") x.data_ptr<float>()[-1] = 0;
  if (fault == "writes_between") x.data_ptr<float>()[1] = 0;
  if (fault == "overruns_scratch") x.clone().data_ptr<float>()[x.numel()] = 0;
  if (fault == "varies") first[0] = std::nextafter(first[0], ++calls % 2 == 0 ? 0.0F : 9.0F);
  if (fault == "skips_last")
    return at::empty_like(y)
        .view(-1)
        .slice(0, 0, -1)
        .copy_(y.view(-1).slice(0, 0, -1))
        .as_strided(y.sizes(), y.strides());
  TORCH_CHECK(fault != "raises", "out of cheese");
  if (fault == "aborts") {
    std::fputs("assertion `n > 0' failed\n", stderr);
    std::abort();
  }
  if (fault == "segfaults") std::raise(SIGSEGV);
  if (fault == "exits") _exit(0);
  while (fault == "hangs") pause();
  return y;
}

Tensor refuses_all(const Tensor& x, int64_t dim) {
  x.size(dim);
  TORCH_CHECK(false, "not today");
}

std::tuple<Tensor, Tensor> softmax_and_more(const Tensor& x) {
  return {at::_softmax(x, -1, false), x.clone()};
}

void norm_into(const Tensor& y, const Tensor& x, double eps) {
  y.copy_(at::rms_norm(x.to(at::kDouble), x.size(-1), {}, eps));
}

/// Each needs two things at once, which no sample of one axis has.
Tensor relu_with_rare_faults(const Tensor& x) {
  TORCH_CHECK(x.dim() < 2 || x.size(-1) % 64 != 37 || x.is_contiguous(), "no tile for width ", x.size(-1));
  Tensor y = x.relu();
  if (x.dim() == 4 && x.size(-1) > 64 && !x.is_contiguous() && x.stride(1) == 1) y.select(-1, -1).add_(1);
  return y;
}

Tensor scaled(const Tensor& x, double factor) { return x.mul(factor).contiguous(); }

Tensor hang(const Tensor& x) { return relu_that(x.new_ones({1}, at::kFloat), "hangs"); }

}  // namespace

TORCH_LIBRARY(planted, m) {
  m.def(
      "max_pool(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool "
      "ceil_mode=False) -> (Tensor, Tensor)");
  m.def("lying_meta(Tensor x) -> Tensor");
  m.def("honest_meta(Tensor x) -> Tensor");
  m.def("raising_meta(Tensor x) -> Tensor");
  m.def("picky_softmax(Tensor x) -> Tensor");
  m.def("tf32_mm(Tensor a, Tensor b) -> Tensor");
  m.def("mm_truncated_to_tf32(Tensor a, Tensor b) -> Tensor");
  m.def("mm_truncated_to_bfloat16(Tensor a, Tensor b) -> Tensor");
  m.def("equal_shares(Tensor x) -> Tensor");
  m.def("int_index(Tensor x) -> Tensor");
  m.def("relu_that(Tensor x, str fault=\"none\") -> Tensor");
  m.def("hang(Tensor x) -> Tensor");
  m.def("gpu_only(Tensor x) -> Tensor");
  m.def("rare_faults(Tensor x) -> Tensor", &relu_with_rare_faults);
  m.def("scaled(Tensor x, float factor=1.0) -> Tensor", &scaled);
  m.def("refuses_all(Tensor x, int dim) -> Tensor", &refuses_all);
  m.def("softmax_and_more(Tensor x) -> (Tensor, Tensor)", &softmax_and_more);
  m.def("norm_into(Tensor(a!) y, Tensor x, float eps) -> ()", &norm_into);
  m.def("two_buffers(Tensor(a!) out, Tensor(b!) out2, Tensor x) -> ()",
        [](const Tensor&, const Tensor&, const Tensor&) {});
}

TORCH_LIBRARY_IMPL(planted, CPU, m) {
  m.impl("max_pool", &max_pool);
  for (const char* name : {"lying_meta", "honest_meta", "raising_meta"}) m.impl(name, &contiguous_relu);
  m.impl("picky_softmax", &picky_softmax);
  m.impl("tf32_mm", &tf32_mm);
  m.impl("mm_truncated_to_tf32", &truncating_mm<13>);
  m.impl("mm_truncated_to_bfloat16", &truncating_mm<16>);
  m.impl("equal_shares", &relu_in_equal_shares);
  m.impl("int_index", &relu_with_int_index);
  m.impl("relu_that", &relu_that);
  m.impl("hang", &hang);
}

TORCH_LIBRARY_IMPL(planted, Meta, m) {
  m.impl("lying_meta", &meta_as_input);
  m.impl("honest_meta", &meta_contiguous);
  m.impl("raising_meta", &meta_raises);
}

TORCH_LIBRARY_IMPL(planted, CUDA, m) { m.impl("gpu_only", &contiguous_relu); }
