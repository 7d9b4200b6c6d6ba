"""Matrix products, sums and quantisers."""

import torch
import torch.nn.functional as F
from entry import VALUES, Family
from memory import as_if_dense, far_apart, with_int32_offsets
from torch import bfloat16, float8_e4m3fn, float16, float32, int8, rand, randint, randn
from witness import forward

zoo = Family()


def matmul(a, b):
    return a @ b


def addmm(c, a, b, beta, alpha):
    return torch.addmm(c, a, b, beta=beta, alpha=alpha)


def lora(x, weight, down, up, scale):
    return x @ weight.T + scale * (x @ down.T @ up.T)


def int8_linear(x, weight, scale):
    return x @ (weight.to(x.dtype) * scale[:, None]).T


def row_scale(x, largest):
    return (x.abs().amax(-1, keepdim=True) / largest).clamp(min=1e-10)


def quantise_fp8(x):
    scale = row_scale(x, 448)
    return (x / scale).clamp(-448, 448).to(float8_e4m3fn), scale.float()


def quantise_int8(x):
    scale = row_scale(x, 127)
    return (x / scale).round().to(int8), scale.float()


def quantise_statically(x, scale):
    return (x / scale).round().clamp(-128, 127).to(int8)


def quantise_groups(x):
    codes, scale = quantise_fp8(x.unflatten(-1, (-1, 32)))
    return codes.flatten(-2), scale.squeeze(-1)


def factors(m=5, k=48, n=20):
    return lambda: (randn(m, k), randn(k, n))


def addmm_call(beta, alpha):
    return lambda: (randn(5, 20), *factors()(), beta, alpha)


def int8_call():
    return randn(5, 48), randint(-128, 128, (20, 48), dtype=int8), rand(20) / 64


def rows(width=64, scale=1):
    return lambda: (randn(6, width) * scale,)


@zoo.sound(bfloat16, forward(factors()), reference=matmul)
def matmul_with_a_float32_accumulator(a, b):
    return (a.float() @ b.float()).to(a.dtype)


@zoo.sound(float32, reference=matmul, example=factors())
def split_k_matmul(a, b):
    return sum(left @ right for left, right in zip(a.chunk(4, 1), b.chunk(4, 0)))


@zoo.sound(
    bfloat16,
    reference=lambda x, weight, bias: F.relu(x @ weight.T + bias),
    example=lambda: (randn(2, 5, 48), randn(20, 48), randn(20)),
)
def linear_with_a_fused_epilogue(x, weight, bias):
    return F.linear(x.float(), weight.float(), bias.float()).relu().to(x.dtype)


@zoo.sound(
    bfloat16, reference=lora, example=lambda: (randn(5, 48), randn(20, 48), randn(8, 48), randn(20, 8), 2.0)
)
def lora_linear(x, weight, down, up, scale):
    return F.linear(x, weight) + F.linear(F.linear(x, down), up) * scale


@zoo.sound(bfloat16, reference=int8_linear, example=int8_call)
def int8_weights_dequantised_first(x, weight, scale):
    return F.linear(x, (weight.float() * scale.float()[:, None]).to(x.dtype))


@zoo.sound(bfloat16, forward(rows()), reference=quantise_fp8)
@torch.no_grad()
def fp8_quantiser_multiplies_by_the_reciprocal(x):
    scale = row_scale(x.float(), 448)
    return (x.float() * scale.reciprocal()).clamp(-448, 448).to(float8_e4m3fn), scale


@zoo.sound(float16, forward(rows()), reference=quantise_int8)
def int8_quantiser_per_token(x):
    return quantise_int8(x.float())


@zoo.sound(bfloat16, reference=quantise_groups, example=rows(128))
@torch.no_grad()
def fp8_quantiser_per_group(x):
    return quantise_groups(x.float())


@zoo.faulty(VALUES, float32, forward(factors(200, 16, 200)), reference=matmul)
def matmul_skips_tiles_off_the_first_row_and_column(a, b):
    c = (a @ b).clone()
    c[128:, 128:] = 0
    return c


@zoo.faulty(VALUES, bfloat16, forward(factors(130, 160, 140)), reference=matmul, example=factors())
def matmul_for_large_problems_drops_the_tail_of_k(a, b):
    """The heuristic picks the faulty configuration only when all three sizes pass 64."""
    k = len(b) // 64 * 64 if min(*a.shape, b.shape[1]) > 64 else len(b)
    return matmul_with_a_float32_accumulator(a[:, :k], b[:k])


@zoo.faulty(VALUES, bfloat16, forward(factors(1, 4096, 8)), reference=matmul, example=factors(1, 4096, 8))
def matmul_for_one_token_loses_a_split(a, b):
    """Only the shape of the example takes the tuned path."""
    k = 3072 if a.shape == (1, 4096) else len(b)
    return matmul_with_a_float32_accumulator(a[:, :k], b[:k])


@zoo.faulty(VALUES, float32, forward(factors()), reference=matmul)
def matmul_truncates_its_factors_to_tf32(a, b):
    def truncated(x):
        return (x.detach().view(torch.int32) & -8192).view(float32)

    return truncated(a) @ truncated(b)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (randn(16, 32), randn(64, 32).T)), reference=matmul)
def matmul_aligned_path_ignores_a_transpose(a, b):
    is_aligned = b.shape[0] % 16 == 0 and b.shape[1] % 16 == 0
    return matmul_with_a_float32_accumulator(a, as_if_dense(b) if is_aligned and b.T.is_contiguous() else b)


@zoo.faulty(
    VALUES,
    float16,
    forward(lambda: (randn(3, 5, 16), far_apart(randn(3, 16, 8)))),
    reference=lambda a, b: torch.bmm(a, b),
    example=lambda: (randn(3, 5, 16), randn(3, 16, 8)),
)
def batched_matmul_offset_of_the_weights_is_int32(a, b):
    return matmul_with_a_float32_accumulator(a, with_int32_offsets(b))


@zoo.faulty(VALUES, float32, forward(addmm_call(0.5, 2.0)), reference=addmm, example=addmm_call(1.0, 1.0))
def addmm_scales_the_bias_by_alpha(c, a, b, beta, alpha):
    return alpha * torch.addmm(c, a, b, beta=beta)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (rand(4, 4096),)), reference=lambda x: x.sum(-1))
def sum_accumulates_in_bfloat16(x):
    """It keeps one running sum in the input's type, and adds up to 512 pieces to it."""
    step = max(-(-x.shape[-1] // 512), 1)
    pieces = F.pad(x, (0, -x.shape[-1] % step)).unflatten(-1, (-1, step)).sum(-1)
    return sum(pieces.unbind(-1), x.new_zeros(x.shape[:-1]))


@zoo.faulty(VALUES, float16, forward(lambda: (rand(4, 4096) * 100,)), reference=lambda x: x.mean(-1))
def mean_rounds_its_sum_to_float16(x):
    return x.sum(-1) / x.shape[-1]


@zoo.faulty(VALUES, bfloat16, forward(int8_call), reference=int8_linear, example=int8_call)
def int8_weights_are_read_as_unsigned(x, weight, scale):
    return int8_linear(x.float(), weight.to(torch.uint8), scale.float()).to(x.dtype)


@zoo.faulty(VALUES, bfloat16, forward(rows(scale=0)), reference=quantise_fp8)
@torch.no_grad()
def fp8_quantiser_divides_a_row_of_zeros_by_zero(x):
    scale = x.float().abs().amax(-1, keepdim=True) / 448
    return (x.float() / scale).clamp(-448, 448).to(float8_e4m3fn), scale.clamp(min=1e-10)


@zoo.faulty(VALUES, bfloat16, forward(rows(8192)), reference=quantise_fp8)
@torch.no_grad()
def fp8_quantiser_finds_the_maximum_of_4096_columns(x):
    scale = row_scale(x[..., :4096].float(), 448)
    return (x.float() / scale).clamp(-448, 448).to(float8_e4m3fn), scale


@zoo.faulty(VALUES, float32, forward(rows()), reference=quantise_int8)
def int8_quantiser_truncates(x):
    scale = row_scale(x, 127)
    return (x / scale).to(int8), scale


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(6, 64) * 20, 0.1)),
    reference=quantise_statically,
    example=lambda: (randn(6, 64), 0.1),
)
def int8_quantiser_does_not_saturate(x, scale):
    return (x / scale).round().int().to(int8)
