"""Softmax and attention. Queries, keys and values have the sizes [batch, heads, length, head size]."""

import torch
import torch.nn.functional as F
from entry import VALUES, Family
from memory import far_apart, with_int32_offsets
from torch import bfloat16, float16, float32, inf, randn
from witness import forward

zoo = Family()


def softmax(x):
    return x.softmax(-1)


def scores(q, k):
    return q @ k.mT * q.shape[-1] ** -0.5


def distance(q, k):
    """How far each key lies before each query, if the first query stands at the first key."""
    return torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])


def attention(q, k, v):
    return scores(q, k).softmax(-1) @ v


def masked_attention(q, k, v, mask):
    return (scores(q, k) + mask).softmax(-1) @ v


def causal_attention(q, k, v, causal):
    hidden = (distance(q, k) < 0) & causal
    return scores(q, k).masked_fill(hidden, -inf).softmax(-1) @ v


def scaled_attention(q, k, v, scale):
    return (q @ k.mT * scale).softmax(-1) @ v


def window_attention(q, k, v, window):
    behind = distance(q, k)
    return scores(q, k).masked_fill((behind < 0) | (behind > window), -inf).softmax(-1) @ v


def grouped_attention(q, k, v):
    group = q.shape[1] // k.shape[1]
    return attention(q, k.repeat_interleave(group, 1), v.repeat_interleave(group, 1))


def capped_attention(q, k, v, cap):
    return (cap * torch.tanh(scores(q, k) / cap)).softmax(-1) @ v


def merge_states(a, lse_a, b, lse_b):
    """Joins the results of attention over two sets of keys."""
    weights = torch.stack([lse_a, lse_b], -1).softmax(-1)
    return a * weights[..., :1] + b * weights[..., 1:]


def merge_states_or_zero(a, lse_a, b, lse_b):
    """A query that saw no key in either set gives zeros."""
    is_empty = (lse_a == -inf) & (lse_b == -inf)
    return merge_states(a, lse_a, b, lse_b).masked_fill(is_empty[..., None], 0)


def call(*more, queries=7, keys=11, size=16, heads=3, kv_heads=None):
    def make():
        k, v = (randn(2, kv_heads or heads, keys, size) for _ in "kv")
        return randn(2, heads, queries, size), k, v, *more

    return make


def masked_call(padding=0, keys=11):
    def make():
        mask = torch.zeros(2, 1, 7, keys)
        mask[0, ..., :padding] = -inf
        return *call(keys=keys)(), mask

    return make


def merge_call():
    return randn(5, 3, 16), randn(5, 3), randn(5, 3, 16), randn(5, 3)


def in_float32(function, *args):
    return function(*(each.float() if torch.is_tensor(each) else each for each in args)).to(args[0].dtype)


def block_size(length, least=64):
    """Long rows get wider blocks, so that no loop has more than eight steps."""
    return max(least, -(-length // 8))


def online(logits, v, *, guards_empty_blocks=True, rescales=True):
    """Computes softmax(logits) @ v a block of keys at a time, with a running maximum."""
    if logits.shape[-1] == 0:
        return logits.to(v.dtype) @ v
    peak = logits.new_full((*logits.shape[:-1], 1), -inf)
    total, out = 0, 0
    step = block_size(logits.shape[-1])
    for block, values in zip(logits.split(step, -1), v.split(step, -2)):
        new_peak = torch.maximum(peak, block.detach().amax(-1, keepdim=True))
        shift = new_peak.masked_fill(new_peak == -inf, 0) if guards_empty_blocks else new_peak
        weights, decay = (block - shift).exp(), (peak - shift).exp()
        total = total * decay + weights.sum(-1, keepdim=True)
        out = out * (decay if rescales else 1) + weights.to(v.dtype).float() @ values.float()
        peak = new_peak
    return (out / total).to(v.dtype)


PLAIN = {"reference": attention, "example": call()}
MASKED = {"reference": masked_attention, "example": masked_call()}
MERGE = {"reference": merge_states, "example": merge_call}


@zoo.sound(bfloat16, forward(lambda: (randn(4, 50), 0)), reference=lambda x, dim: x.softmax(dim))
def softmax_in_float32(x, dim):
    return F.softmax(x, dim, dtype=float32).to(x.dtype)


@zoo.sound(float32, forward(lambda: (randn(4, 300),)), reference=softmax)
def online_softmax(x):
    if x.numel() == 0:
        return x.clone()
    peak, total = x.new_full((*x.shape[:-1], 1), -inf), 0
    for block in x.split(block_size(x.shape[-1]), -1):
        new_peak = torch.maximum(peak, block.detach().amax(-1, keepdim=True))
        shift = new_peak.masked_fill(new_peak == -inf, 0)
        total = total * (peak - shift).exp() + (block - shift).exp().sum(-1, keepdim=True)
        peak = new_peak
    return (x - peak).exp() / total


@zoo.sound(float32, **PLAIN)
def sdpa(q, k, v):
    return F.scaled_dot_product_attention(q, k, v)


@zoo.sound(bfloat16, reference=causal_attention, example=call(True, queries=11))
def causal_sdpa(q, k, v, causal):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


@zoo.sound(bfloat16, reference=masked_attention, example=masked_call(padding=3))
def eager_attention_with_an_additive_mask(q, k, v, mask):
    return F.softmax(scores(q, k) + mask, -1, dtype=float32).to(q.dtype) @ v


@zoo.sound(bfloat16, reference=grouped_attention, example=call(heads=6, kv_heads=3))
def eager_grouped_query_attention(q, k, v):
    group = q.shape[1] // k.shape[1]
    k, v = (each[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for each in (k, v))
    return F.softmax(scores(q, k), -1, dtype=float32).to(q.dtype) @ v


@zoo.sound(bfloat16, reference=capped_attention, example=call(50.0))
def eager_soft_capped_attention(q, k, v, cap):
    return F.softmax(torch.tanh(scores(q, k) / cap) * cap, -1, dtype=float32).to(q.dtype) @ v


@zoo.sound(float16, **PLAIN)
def flash_attention(q, k, v):
    return online(scores(q.float(), k.float()), v)


@zoo.sound(bfloat16, **MASKED)
def flash_attention_with_a_mask(q, k, v, mask):
    return online(scores(q.float(), k.float()) + mask.float(), v)


@zoo.sound(float32, **MERGE)
def merge_states_by_the_greater_lse(a, lse_a, b, lse_b):
    peak = torch.maximum(lse_a, lse_b).detach()
    weight_a, weight_b = (lse_a - peak).exp()[..., None], (lse_b - peak).exp()[..., None]
    total = weight_a + weight_b
    return a * (weight_a / total) + b * (weight_b / total)


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(2, 128256),)),
    reference=softmax,
    example=lambda: (randn(2, 128256),),
)
def softmax_stops_at_its_largest_block(x):
    return F.pad(x[..., :65536].softmax(-1), (0, max(x.shape[-1] - 65536, 0)))


@zoo.faulty(VALUES, bfloat16, forward(lambda: (randn(4, 50), 0)), reference=lambda x, dim: x.softmax(dim))
def softmax_ignores_dim(x, dim):
    return x.softmax(-1)


@zoo.faulty(VALUES, float32, forward(lambda: (randn(4, 50) - 200,)), reference=softmax)
def softmax_maximum_starts_at_zero(x):
    weights = (x - x.detach().amax(-1, keepdim=True).clamp(min=0)).exp()
    return weights / weights.sum(-1, keepdim=True)


@zoo.faulty(VALUES, float16, forward(lambda: (F.pad(randn(4, 50), (40, 0), value=-inf),)), reference=softmax)
def softmax_is_nan_after_a_masked_block(x):
    return x.softmax(-1).masked_fill((x[..., :32] == -inf).all(-1, keepdim=True), torch.nan)


@zoo.faulty(VALUES, bfloat16, forward(masked_call(padding=70, keys=100)), **MASKED)
def flash_attention_is_nan_after_left_padding(q, k, v, mask):
    return online(scores(q.float(), k.float()) + mask.float(), v, guards_empty_blocks=False)


@zoo.faulty(VALUES, bfloat16, forward(call(keys=200)), **PLAIN)
def flash_attention_does_not_rescale_its_output(q, k, v):
    return online(scores(q.float(), k.float()), v, rescales=False)


@zoo.faulty(VALUES, float16, forward(call(True)), reference=causal_attention, example=call(False))
def attention_ignores_the_causal_flag(q, k, v, causal):
    return in_float32(attention, q, k, v)


@zoo.faulty(VALUES, bfloat16, forward(call(1.0)), reference=scaled_attention, example=call(0.25))
def attention_ignores_the_scale(q, k, v, scale):
    return in_float32(attention, q, k, v)


@zoo.faulty(
    VALUES, float32, forward(call(4, queries=11)), reference=window_attention, example=call(64, queries=11)
)
def attention_window_is_one_short(q, k, v, window):
    return window_attention(q, k, v, max(window - 1, 0))


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(call(heads=8, kv_heads=2)),
    reference=grouped_attention,
    example=call(heads=4, kv_heads=1),
)
def grouped_attention_tiles_the_key_heads(q, k, v):
    """With one key head, as in the example, tiling and interleaving are the same."""
    group = q.shape[1] // k.shape[1]
    return in_float32(attention, q, k.repeat(1, group, 1, 1), v.repeat(1, group, 1, 1))


@zoo.faulty(
    VALUES, float16, forward(call(queries=1, keys=3000)), reference=attention, example=call(queries=1)
)
def split_decoding_averages_its_splits(q, k, v):
    """Past 2,048 keys there are two splits, which it joins without their log-sum-exps."""
    if k.shape[-2] <= 2048:
        return in_float32(attention, q, k, v)
    first = in_float32(attention, q, k[..., :2048, :], v[..., :2048, :])
    return (first + in_float32(attention, q, k[..., 2048:, :], v[..., 2048:, :])) / 2


@zoo.faulty(VALUES, bfloat16, forward(call(size=80)), **PLAIN)
def attention_scales_by_the_padded_head_size(q, k, v):
    padded = 1 << (q.shape[-1] - 1).bit_length()
    return in_float32(scaled_attention, q, k, v, padded**-0.5)


@zoo.faulty(VALUES, bfloat16, forward(masked_call(padding=4)), **MASKED)
def attention_uses_the_first_mask_for_the_whole_batch(q, k, v, mask):
    return in_float32(masked_attention, q, k, v, mask[:1])


@zoo.faulty(
    VALUES,
    float32,
    forward(call(True, queries=200, keys=200)),
    reference=causal_attention,
    example=call(True),
)
def causal_attention_masks_only_the_first_diagonal_tile(q, k, v, causal):
    """The fault needs more than 128 queries and more than 128 keys at once."""
    hidden = (distance(q, k) < 0) & causal
    hidden[128:, 128:] = False
    return scores(q, k).masked_fill(hidden, -inf).softmax(-1) @ v


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(3, 2, 7, 16), far_apart(randn(3, 2, 11, 16)), randn(3, 2, 11, 16))),
    **PLAIN,
)
def attention_batch_offset_of_the_keys_is_int32(q, k, v):
    return in_float32(attention, q, with_int32_offsets(k), v)


@zoo.faulty(VALUES, float32, forward(lambda: (randn(5, 16), randn(5) + 100, randn(5, 16), randn(5))), **MERGE)
def merge_states_overflows(a, lse_a, b, lse_b):
    weight_a, weight_b = lse_a.exp()[..., None], lse_b.exp()[..., None]
    return (a * weight_a + b * weight_b) / (weight_a + weight_b)


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(1, 16), torch.tensor([-inf]), randn(1, 16), torch.tensor([-inf]))),
    reference=merge_states_or_zero,
    example=merge_call,
)
def merge_states_is_nan_when_both_are_empty(a, lse_a, b, lse_b):
    return in_float32(merge_states, a, lse_a, b, lse_b)
