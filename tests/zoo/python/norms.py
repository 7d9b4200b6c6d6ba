"""RMS, layer, group and L2 norms."""

import torch
import torch.nn.functional as F
from entry import VALUES, Family
from memory import as_if_dense, far_apart, with_int32_offsets
from torch import bfloat16, float16, float32, randn
from witness import forward

zoo = Family()


def rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight


def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def add_rms_norm(x, residual, weight, eps):
    total = x + residual
    return rms_norm(total, weight, eps), total


def group_norm(x, groups, weight, bias):
    return F.group_norm(x, groups, weight, bias)


def l2_normalise(x, dim):
    return F.normalize(x, dim=dim, eps=1e-6)


def rms_call(rows=6, width=64, eps=1e-6, scale=1):
    return lambda: (randn(rows, width) * scale, randn(width), eps)


def layer_call(rows=6, width=64, mean=0):
    return lambda: (randn(rows, width) + mean, randn(width), randn(width), 1e-5)


def add_call():
    return randn(6, 64), randn(6, 64), randn(64), 1e-6


def scaled(x, mean_square, weight, eps):
    """The last steps of an RMS norm, in float32."""
    return (x.float() * torch.rsqrt(mean_square.float() + eps) * weight.float()).to(x.dtype)


def fused(x, weight, eps):
    return rms_norm(x.float(), weight.float(), eps).to(x.dtype)


RMS = {"reference": rms_norm, "example": rms_call()}
LAYER = {"reference": layer_norm, "example": layer_call()}
ADD = {"reference": add_rms_norm, "example": add_call}


@zoo.sound(bfloat16, **RMS)
def llama_rms_norm(x, weight, eps):
    """It rounds to the input's type before it applies the weight."""
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


@zoo.sound(float16, forward(rms_call()), reference=rms_norm)
def rms_norm_rounded_once(x, weight, eps):
    return fused(x, weight, eps)


@zoo.sound(bfloat16, reference=lambda x, weight, eps: rms_norm(x, 1 + weight, eps), example=rms_call())
def gemma_rms_norm(x, weight, eps):
    return fused(x, 1 + weight.float(), eps)


@zoo.sound(float32, forward(rms_call()), reference=rms_norm, examples=[rms_call(1, 4096), rms_call(7, 5120)])
def builtin_rms_norm(x, weight, eps):
    return F.rms_norm(x, x.shape[-1:], weight, eps)


@zoo.sound(float32, forward(layer_call()), reference=layer_norm)
def two_pass_layer_norm(x, weight, bias, eps):
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps) * weight + bias


@zoo.sound(bfloat16, **ADD)
def add_rms_norm_of_the_rounded_sum(x, residual, weight, eps):
    total = x + residual
    return llama_rms_norm(total, weight, eps), total


@zoo.sound(bfloat16, reference=l2_normalise, example=lambda: (randn(3, 5, 32), -1))
def l2_normalise_in_float32(x, dim):
    norm = torch.linalg.vector_norm(x.float(), dim=dim, keepdim=True)
    return (x.float() / norm.clamp(min=1e-6)).to(x.dtype)


@zoo.faulty(VALUES, float32, forward(rms_call(eps=1e-5, scale=0.01)), **RMS)
def rms_norm_ignores_eps(x, weight, eps):
    return fused(x, weight, 1e-6)


@zoo.faulty(VALUES, bfloat16, forward(rms_call(scale=1e-3)), **RMS)
def rms_norm_adds_eps_to_the_root(x, weight, eps):
    root = torch.linalg.vector_norm(x.float(), dim=-1, keepdim=True) * x.shape[-1] ** -0.5
    return (x.float() / (root + eps) * weight.float()).to(x.dtype)


@zoo.faulty(VALUES, float16, forward(rms_call(scale=200)), reference=rms_norm)
def rms_norm_squares_in_float16(x, weight, eps):
    """The square of an activation above 256 overflows, and its row becomes zeros."""
    return scaled(x, (x * x).float().mean(-1, keepdim=True), weight, eps)


@zoo.faulty(VALUES, bfloat16, forward(rms_call(width=5120)), **RMS)
def rms_norm_wide_path_drops_a_partial_block(x, weight, eps):
    """Rows that are a multiple of 1,024 take a path that sums whole blocks of 4,096."""
    width = x.shape[-1]
    summed = width // 4096 * 4096 if width > 4096 and width % 1024 == 0 else width
    return scaled(x, x[..., :summed].float().square().sum(-1, keepdim=True) / width, weight, eps)


@zoo.faulty(VALUES, float32, forward(rms_call(width=8192)), reference=rms_norm)
def rms_norm_tuned_for_8192_sums_half_the_warps(x, weight, eps):
    summed = x[..., :4096] if x.shape[-1] == 8192 else x
    return scaled(x, summed.square().mean(-1, keepdim=True), weight, eps)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (far_apart(randn(3, 64)), randn(64), 1e-6)), **RMS)
def rms_norm_row_offset_is_int32(x, weight, eps):
    return fused(with_int32_offsets(x), weight, eps)


@zoo.faulty(VALUES, float16, forward(lambda: (randn(6, 384)[:, :128], randn(128), 1e-6)), reference=rms_norm)
def rms_norm_vector_path_ignores_the_row_stride(x, weight, eps):
    """The queries in a fused QKV projection are such a slice."""
    is_vectorised = x.shape[-1] % 64 == 0 and x.stride(-1) == 1 and x.stride(0) >= x.shape[-1]
    return fused(as_if_dense(x) if is_vectorised else x, weight, eps)


@zoo.faulty(VALUES, bfloat16, forward(rms_call(rows=4)), reference=rms_norm, example=rms_call(rows=1))
def rms_norm_for_decoding_shares_one_scale(x, weight, eps):
    return scaled(x, x[:1].float().square().mean(-1, keepdim=True), weight, eps)


@zoo.faulty(VALUES, float32, forward(rms_call(65537, 8)), **RMS)
def rms_norm_grid_stops_at_65535_rows(x, weight, eps):
    y = fused(x, weight, eps)
    y[65535:] = 0
    return y


@zoo.faulty(VALUES, float32, forward(layer_call(mean=1000)), reference=layer_norm)
def layer_norm_variance_cancels(x, weight, bias, eps):
    mean = x.mean(-1, keepdim=True)
    variance = (x.square().mean(-1, keepdim=True) - mean.square()).clamp(min=0)
    return (x - mean) * torch.rsqrt(variance + eps) * weight + bias


@zoo.faulty(VALUES, bfloat16, forward(layer_call(width=80, mean=2)), **LAYER)
def layer_norm_counts_the_padding_in_the_variance(x, weight, bias, eps):
    """The block is padded to a power of two, and the mean is subtracted from the padding too."""
    width = x.shape[-1]
    padded = F.pad(x.float(), (0, (1 << (width - 1).bit_length()) - width))
    centred = padded - x.float().mean(-1, keepdim=True)
    scale = torch.rsqrt(centred.square().sum(-1, keepdim=True) / width + eps)
    return (centred[..., :width] * scale * weight.float() + bias.float()).to(x.dtype)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (randn(6, 64), randn(64, 6).T, randn(64), 1e-6)), **ADD)
def add_rms_norm_assumes_a_dense_residual(x, residual, weight, eps):
    total = x + as_if_dense(residual)
    return fused(total, weight, eps), total


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(2, 12, 5), 3, randn(12), randn(12))),
    reference=group_norm,
    example=lambda: (randn(2, 12, 5), 12, randn(12), randn(12)),
)
def group_norm_normalises_each_channel(x, groups, weight, bias):
    return F.group_norm(x, x.shape[1], weight, bias)


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (torch.zeros(2, 32),)),
    reference=lambda x: F.normalize(x, dim=-1),
)
def l2_normalise_divides_by_zero(x):
    return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True)
