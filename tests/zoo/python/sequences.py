"""Packed sequences, paged caches, recurrences and causal convolutions."""

import torch
import torch.nn.functional as F
from entry import STATE, VALUES, Family
from memory import far_apart, with_int32_offsets
from torch import bfloat16, float16, float32, inf, int32, rand, randn, tensor
from witness import forward, refilled

zoo = Family()


def pieces(x, offsets):
    """It raises unless the offsets rise from 0 to the number of tokens."""
    if offsets[0] != 0:
        raise ValueError("the first offset must be 0")
    return x.split(offsets.diff().tolist())


def segment_sum(x, cu_seqlens):
    return torch.stack([each.sum(0) for each in pieces(x, cu_seqlens)])


def packed_cumsum(x, cu_seqlens):
    return torch.cat([each.cumsum(0) for each in pieces(x, cu_seqlens)])


def packed_shift(x, cu_seqlens):
    """Each token gets its predecessor in the same sequence, and the first gets zeros."""
    return torch.cat([F.pad(each, (0, 0, 1, 0))[:-1] for each in pieces(x, cu_seqlens)])


def packed_attention(q, k, v, cu_seqlens):
    sequences = zip(*(pieces(each, cu_seqlens) for each in (q, k, v)))
    return torch.cat([(q @ k.T * q.shape[-1] ** -0.5).softmax(-1) @ v for q, k, v in sequences])


def masked_mean(x, lengths):
    """Averages each padded sequence over its first `lengths` tokens."""
    is_real = torch.arange(x.shape[1]) < lengths[:, None]
    return torch.where(is_real[..., None], x, 0).sum(1) / is_real.sum(1, keepdim=True).clamp(min=1)


def write_cache(key, cache, slots):
    used = slots >= 0
    cache[slots[used] // cache.shape[1], slots[used] % cache.shape[1]] = key[used]


def read_cache(cache, block_table):
    return cache[block_table].flatten(1, 2)


def causal_conv(x, weight):
    """The sizes are [batch, channels, length] and [channels, width]."""
    return F.conv1d(F.pad(x, (weight.shape[1] - 1, 0)), weight[:, None], groups=len(weight))


def recurrence(x, decay, state):
    """Computes h[t] = decay[t] * h[t - 1] + x[t] along the last dimension, from h[-1] = state."""
    states = []
    for t in range(x.shape[-1]):
        state = decay[..., t] * state + x[..., t]
        states.append(state)
    return torch.stack(states, -1)


def linear_attention(q, k, v):
    return (q @ k.mT).tril() @ v


def owners(offsets):
    return torch.repeat_interleave(offsets.diff().long())


def sum_by_owner(x, owner, count):
    return torch.zeros(count, x.shape[1]).float().index_add(0, owner, x.float()).to(x.dtype)


def scan(x, decay):
    """The recurrence from a state of zero, in a logarithmic number of steps."""
    step = 1
    while step < x.shape[-1]:
        x = torch.cat([x[..., :step], x[..., step:] + decay[..., step:] * x[..., :-step]], -1)
        decay = torch.cat([decay[..., :step], decay[..., step:] * decay[..., :-step]], -1)
        step *= 2
    return x


def chunked(q, k, v, carries_all=True):
    """Linear attention in at most eight chunks, with a float32 state between them."""
    step = max(64, -(-q.shape[-2] // 8))
    state, outputs = torch.zeros(*q.shape[:-2], k.shape[-1], v.shape[-1]).float(), []
    for qs, ks, vs in zip(*(each.float().split(step, -2) for each in (q, k, v))):
        outputs.append(qs @ state + linear_attention(qs, ks, vs))
        state = ks.mT @ vs + (state if carries_all else 0)
    return torch.cat(outputs, -2).to(q.dtype)


def packed_call(*offsets, tensors=1):
    return lambda: (*(randn(offsets[-1], 16) for _ in range(tensors)), tensor(offsets, dtype=int32))


def padded_call(*lengths):
    return lambda: (randn(len(lengths), 9, 16), tensor(lengths))


def write_call(*slots):
    return lambda: (randn(len(slots), 32), randn(6, 16, 32), tensor(slots))


def read_call(*table):
    return lambda: (randn(9, 4, 16), tensor(table))


def conv_call(length=19, width=4):
    return lambda: (randn(2, 6, length), randn(6, width))


def recurrence_call():
    return randn(3, 20), rand(3, 20), randn(3)


def linear_call(length=9):
    return lambda: (randn(2, length, 16), randn(2, length, 16), randn(2, length, 8))


SUM = {"reference": segment_sum, "example": packed_call(0, 5, 12, 23)}
WRITE = {"reference": write_cache, "example": write_call(3, 40, 17, 90, 18), "mutates": "cache"}
READ = {"reference": read_cache, "example": read_call([0, 1, 2], [3, 4, 5])}
CONV = {"reference": causal_conv, "example": conv_call()}
LINEAR = {"reference": linear_attention, "example": linear_call()}
# The reference takes one step for each token, so the spec limits the length.
RECURRENCE = {
    "reference": recurrence,
    "spec": {
        "sizes": {"length": {"max": 130}},
        "args": {
            "x": ["channels", "length"],
            "decay": {"sizes": ["channels", "length"], "range": [0, 1]},
            "state": ["channels"],
        },
    },
}
PACKED_ATTENTION = {
    "reference": packed_attention,
    "spec": {
        "sizes": {"tokens": {"max": 600}, "batch": {"max": 40}, "size": [16, 64]},
        "args": {
            **{name: {"sizes": ["tokens", "size"], "finite": True} for name in "qkv"},
            "cu_seqlens": {
                "sizes": ["batch + 1"],
                "dtype": "int32",
                "structure": {"kind": "cumulative_lengths", "total": "tokens"},
            },
        },
    },
}


@zoo.sound(bfloat16, **SUM)
def segment_sum_by_index_add(x, cu_seqlens):
    return sum_by_owner(x, owners(cu_seqlens), len(cu_seqlens) - 1)


@zoo.sound(float16, reference=packed_shift, example=packed_call(0, 5, 12, 23))
def token_shift_masks_the_boundaries(x, cu_seqlens):
    is_first = torch.isin(torch.arange(len(x)), cu_seqlens)
    return x.roll(1, 0).masked_fill(is_first[:, None], 0)


@zoo.sound(bfloat16, forward(packed_call(0, 5, 12, 23, tensors=3)), **PACKED_ATTENTION)
def packed_attention_with_a_block_mask(q, k, v, cu_seqlens):
    owner = owners(cu_seqlens)
    scores = (q.float() @ k.float().T * q.shape[-1] ** -0.5).masked_fill(owner[:, None] != owner, -inf)
    return scores.softmax(-1).to(v.dtype) @ v


@zoo.sound(bfloat16, reference=masked_mean, example=padded_call(9, 4, 1))
def mean_pooling_in_float32(x, lengths):
    return masked_mean(x.float(), lengths).to(x.dtype)


@zoo.sound(bfloat16, forward(write_call(3, -1, 95, 0)), **WRITE)
def paged_cache_write(key, cache, slots):
    tokens = (slots >= 0).nonzero().flatten()
    used, block_size = slots[tokens], cache.shape[1]
    cache.index_put_((used // block_size, used % block_size), key.index_select(0, tokens))


@zoo.sound(bfloat16, **CONV)
def causal_conv_pads_both_sides(x, weight):
    padding = weight.shape[1] - 1
    y = F.conv1d(x.float(), weight.float()[:, None], padding=padding, groups=len(weight))
    return y[..., : x.shape[-1]].to(x.dtype)


@zoo.sound(float32, forward(recurrence_call), **RECURRENCE)
def recurrence_by_parallel_scan(x, decay, state):
    return scan(torch.cat([state[:, None], x], -1), F.pad(decay, (1, 0)))[:, 1:]


@zoo.sound(bfloat16, forward(linear_call(200)), **LINEAR)
def chunked_linear_attention(q, k, v):
    return chunked(q, k, v)


@zoo.faulty(VALUES, float32, forward(packed_call(0, 5, 205)), **SUM)
def segment_sum_reads_64_tokens_of_each(x, cu_seqlens):
    owner = owners(cu_seqlens)
    is_read = torch.arange(len(x)) - cu_seqlens[owner] < 64
    return sum_by_owner(x[is_read], owner[is_read], len(cu_seqlens) - 1)


@zoo.faulty(VALUES, bfloat16, forward(packed_call(0, 5, 5, 12)), **SUM)
def segment_sum_miscounts_after_an_empty_sequence(x, cu_seqlens):
    """It finds a token's sequence by counting the starts before it, and two starts can coincide."""
    is_first = torch.isin(torch.arange(len(x)), cu_seqlens)
    return sum_by_owner(x, is_first.cumsum(0) - 1, len(cu_seqlens) - 1)


_last_offsets = []


@zoo.faulty(STATE, float32, refilled(packed_call(0, 5, 12, 23), then=packed_call(0, 9, 10, 23)), **SUM)
def segment_sum_caches_by_the_identity_of_its_offsets(x, cu_seqlens):
    if not _last_offsets or _last_offsets[0] is not cu_seqlens:
        _last_offsets[:] = cu_seqlens, owners(cu_seqlens)
    return sum_by_owner(x, _last_offsets[1], len(cu_seqlens) - 1)


@zoo.faulty(
    VALUES, float32, forward(packed_call(0, 3, 16)), reference=packed_shift, example=packed_call(0, 8, 16, 24)
)
def token_shift_assumes_equal_lengths(x, cu_seqlens):
    length = max(len(x) // (len(cu_seqlens) - 1), 1)
    return x.roll(1, 0).masked_fill((torch.arange(len(x)) % length == 0)[:, None], 0)


@zoo.faulty(
    VALUES, float32, forward(packed_call(0, 5, 12)), reference=packed_cumsum, example=packed_call(0, 23)
)
def packed_cumsum_runs_across_sequences(x, cu_seqlens):
    return x.cumsum(0)


@zoo.faulty(VALUES, float16, forward(packed_call(0, 5, 305, tensors=3)), **PACKED_ATTENTION)
def packed_attention_reads_128_keys_of_each(q, k, v, cu_seqlens):
    owner = owners(cu_seqlens)
    hidden = (owner[:, None] != owner) | (torch.arange(len(k)) - cu_seqlens[owner] >= 128)
    scores = (q.float() @ k.float().T * q.shape[-1] ** -0.5).masked_fill(hidden, -inf)
    return (scores.softmax(-1) @ v.float()).to(v.dtype)


@zoo.faulty(VALUES, bfloat16, forward(padded_call(9, 4)), reference=masked_mean, example=padded_call(9, 9, 9))
def mean_pooling_includes_the_padding(x, lengths):
    return x.float().mean(1).to(x.dtype)


@zoo.faulty(VALUES, bfloat16, forward(write_call(3, -1, 17)), **WRITE)
def cache_write_stores_padding_in_the_last_slot(key, cache, slots):
    cache[slots // cache.shape[1], slots % cache.shape[1]] = key


@zoo.faulty(VALUES, float16, forward(write_call(3, 0, 17)), **WRITE)
def cache_write_takes_slot_zero_for_padding(key, cache, slots):
    write_cache(key, cache, slots.masked_fill(slots == 0, -1))


@zoo.faulty(VALUES, bfloat16, forward(read_call([7, 2, 5], [0, 8, 1])), **READ)
def cache_read_assumes_consecutive_blocks(cache, block_table):
    return read_cache(cache, (block_table[:, :1] + torch.arange(block_table.shape[1])) % len(cache))


@zoo.faulty(VALUES, float16, forward(lambda: (far_apart(randn(3, 4, 16)), tensor([[2, 0]]))), **READ)
def cache_read_block_offset_is_int32(cache, block_table):
    return read_cache(with_int32_offsets(cache), block_table)


@zoo.faulty(VALUES, float32, forward(conv_call(length=1500)), **CONV)
def causal_conv_forgets_the_previous_chunk(x, weight):
    return torch.cat([causal_conv(chunk, weight) for chunk in x.split(1024, -1)], -1)


@zoo.faulty(VALUES, float32, forward(conv_call(width=7)), **CONV)
def causal_conv_has_four_taps(x, weight):
    return causal_conv(x, weight[:, -4:])


@zoo.faulty(VALUES, float32, forward(recurrence_call), **RECURRENCE)
def recurrence_does_not_decay_its_initial_state(x, decay, state):
    return scan(torch.cat([x[:, :1] + state[:, None], x[:, 1:]], -1), decay)


@zoo.faulty(VALUES, bfloat16, forward(linear_call(200)), **LINEAR)
def linear_attention_carries_only_the_previous_chunk(q, k, v):
    return chunked(q, k, v, carries_all=False)
