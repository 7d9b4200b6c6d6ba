"""Rotary embeddings, activations and gated MLPs."""

import math

import torch
import torch.nn.functional as F
from entry import VALUES, Family
from memory import as_if_dense
from torch import bfloat16, float16, float32, randn, tensor
from witness import forward

zoo = Family()


def rotate_half(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def rotary(x, cos, sin):
    return x * cos + rotate_half(x) * sin


def rotary_pairs(x, cos, sin, interleaved):
    """The tables have one column for each pair, and a pair is either adjacent or half a head apart."""
    a, b = x.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else x.unflatten(-1, (2, -1)).unbind(-2)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if interleaved else -2).flatten(-2)


def rotary_at(x, positions, cos, sin):
    return rotary(x, F.embedding(positions, cos)[:, None], F.embedding(positions, sin)[:, None])


def swiglu(gate, up):
    return F.silu(gate) * up


def silu_and_mul(x):
    return swiglu(*x.unflatten(-1, (2, -1)).unbind(-2))


def swiglu_mlp(x, gate, up, down):
    return swiglu(x @ gate.T, x @ up.T) @ down.T


def geglu_mlp(x, gate, up, down):
    return (tanh_gelu(x @ gate.T) * (x @ up.T)) @ down.T


def tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


def soft_cap(x, cap):
    return cap * torch.tanh(x / cap)


def tables(*sizes):
    angle = randn(*sizes) * 3
    return angle.cos(), angle.sin()


def rotary_call(size=16):
    return lambda: (randn(2, 3, 7, size), *tables(7, size))


def pairs_call(interleaved):
    return lambda: (randn(2, 3, 7, 16), *tables(7, 8), interleaved)


def positions_call(*positions):
    return lambda: (randn(len(positions), 3, 16), tensor(positions), *tables(40, 16))


def mlp_call():
    return randn(5, 32), randn(48, 32) / 6, randn(48, 32) / 6, randn(32, 48) / 7


def matrices(count=1, width=50, scale=1):
    return lambda: tuple(randn(4, width) * scale for _ in range(count))


ROTARY = {"reference": rotary, "example": rotary_call()}


@zoo.sound(bfloat16, **ROTARY)
def llama_rotary(x, cos, sin):
    half = (x.shape[-1] + 1) // 2
    return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin


@zoo.sound(float16, reference=rotary_pairs, example=pairs_call(True))
def rotary_pairs_in_float32(x, cos, sin, interleaved):
    return rotary_pairs(x.float(), cos.float(), sin.float(), interleaved).to(x.dtype)


@zoo.sound(bfloat16, reference=rotary_at, example=positions_call(0, 1, 2, 30, 31))
def rotary_from_cached_tables(x, positions, cos, sin):
    return llama_rotary(x, cos.float()[positions, None].to(x.dtype), sin.float()[positions, None].to(x.dtype))


@zoo.sound(bfloat16, forward(matrices(2)), reference=swiglu)
def swiglu_rounds_its_gate(gate, up):
    return (gate.float() * gate.float().sigmoid()).to(gate.dtype) * up


@zoo.sound(float16, reference=silu_and_mul, example=matrices(width=64))
def fused_silu_and_mul(x):
    return swiglu(*x.float().chunk(2, -1)).to(x.dtype)


@zoo.sound(bfloat16, reference=swiglu_mlp, example=mlp_call)
def llama_mlp(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


@zoo.sound(float32, reference=geglu_mlp, example=mlp_call)
def gemma_mlp_with_merged_weights(x, gate, up, down):
    a, b = F.linear(x, torch.cat([gate, up])).chunk(2, -1)
    return F.linear(tanh_gelu(a) * b, down)


@zoo.sound(bfloat16, reference=soft_cap, example=lambda: (randn(4, 50) * 20, 30.0))
def soft_cap_in_three_steps(x, cap):
    return torch.tanh(x / cap) * cap


@zoo.sound(bfloat16, forward(matrices()), reference=lambda x: x * torch.sigmoid(1.702 * x))
def quick_gelu(x):
    return torch.sigmoid(x * 1.702) * x


@zoo.faulty(VALUES, bfloat16, forward(pairs_call(True)), reference=rotary_pairs, example=pairs_call(False))
def rotary_ignores_the_interleaved_flag(x, cos, sin, interleaved):
    return rotary_pairs(x, cos, sin, False)


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(positions_call(0, 1, 2, 0, 1)),
    reference=rotary_at,
    example=positions_call(0, 1, 2, 3, 4),
)
def rotary_assumes_consecutive_positions(x, positions, cos, sin):
    return rotary_at(x, (positions[:1] + torch.arange(len(x))) % len(cos), cos, sin)


@zoo.faulty(VALUES, float16, forward(lambda: (randn(2, 7, 3, 16).transpose(1, 2), *tables(7, 16))), **ROTARY)
def rotary_ignores_the_head_stride(x, cos, sin):
    return rotary(as_if_dense(x) if x.stride(-1) == 1 else x, cos, sin)


@zoo.faulty(VALUES, bfloat16, forward(rotary_call(size=256)), **ROTARY)
def rotary_covers_128_channels(x, cos, sin):
    return torch.cat([rotary(x, cos, sin)[..., :128], x[..., 128:]], -1)


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(3, 16), *tables(3, 16))),
    reference=rotary,
    example=lambda: (randn(1, 16), *tables(1, 16)),
)
def rotary_for_decoding_reads_one_row_of_the_tables(x, cos, sin):
    return rotary(x, cos[:1], sin[:1])


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(2000, 8),)),
    reference=lambda x: x * torch.arange(len(x), dtype=torch.float64).cos()[:, None],
)
def position_encoding_counts_in_bfloat16(x):
    """Positions past 256 are rounded before they become angles."""
    return (x.float() * torch.arange(len(x)).to(x.dtype).float().cos()[:, None]).to(x.dtype)


@zoo.faulty(VALUES, float32, forward(matrices()), reference=lambda x: F.gelu(x))
def gelu_takes_the_tanh_approximation(x):
    return tanh_gelu(x)


@zoo.faulty(VALUES, float32, forward(matrices(scale=10)), reference=tanh_gelu)
def gelu_tanh_by_exp_overflows(x):
    growth = torch.exp(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return 0.5 * x * (1 + (growth - 1) / (growth + 1))


@zoo.faulty(VALUES, bfloat16, forward(matrices(scale=100)), reference=lambda x: F.softplus(x))
def softplus_has_no_threshold(x):
    return x.float().exp().log1p().to(x.dtype)


@zoo.faulty(VALUES, float16, forward(matrices(width=100)), reference=silu_and_mul, example=matrices(width=64))
def silu_and_mul_drops_a_partial_vector(x):
    y = fused_silu_and_mul(x)
    y[..., y.shape[-1] // 8 * 8 :] = 0
    return y


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(4, 50) * 20, 50.0)),
    reference=soft_cap,
    example=lambda: (randn(4, 50) * 20, 30.0),
)
def soft_cap_is_compiled_for_one_cap(x, cap):
    return soft_cap(x.float(), 30.0).to(x.dtype)


@zoo.faulty(
    VALUES, float32, forward(lambda: (tensor([[1.0, torch.nan]]),)), reference=lambda x: x.relu() ** 2
)
def squared_relu_hides_nan(x):
    return torch.where(x > 0, x, 0) ** 2


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (tensor([[0.5, 0.0]]), tensor([[0.25, 0.0]]))),
    reference=lambda p, q: torch.xlogy(p, q.abs()),
)
def xlogy_is_nan_when_both_are_zero(p, q):
    return p * q.abs().log()
