"""Kernels that keep state between calls, write their arguments, or depend on the layout of memory."""

import torch
import torch.nn.functional as F
from entry import STATE, VALUES, Family
from memory import as_if_dense, far_apart, with_int32_offsets
from torch import bfloat16, float16, float32, randn
from witness import Raises, forward, kept, refilled

zoo = Family()


def linear(x, weight):
    return x @ weight.T


def silu(x):
    return F.silu(x)


def add(a, b):
    return a + b


def add_in_place(x, residual):
    residual.add_(x)


def momentum_step(param, grad, momentum, lr, decay):
    momentum.mul_(0.9).add_(grad + decay * param)
    param.sub_(lr * momentum)


def scale_channels(x, weight):
    return x * weight[:, None, None]


def linear_call():
    return randn(5, 48), randn(20, 48)


def matrices(count=1):
    return lambda: tuple(randn(4, 64) for _ in range(count))


def step_call(decay):
    return lambda: (*matrices(3)(), 0.5, decay)


class LastResult:
    """Remembers what `compute` made of the last tensor, for as long as `key` stays the same.

    It holds on to the tensor, so no other one can take its address.
    """

    def __init__(self, compute, key):
        self.compute, self.key, self.last = compute, key, None

    def __call__(self, tensor):
        if self.last is None or self.last[0] != self.key(tensor):
            self.last = self.key(tensor), tensor, self.compute(tensor.detach())
        return self.last[2]


def address(x):
    return x.data_ptr(), x.shape, x.stride(), x.dtype


def packed(weight):
    return weight.T.to(float32, memory_format=torch.contiguous_format, copy=True)


_packed_by_version = LastResult(packed, lambda weight: (id(weight), weight._version, address(weight)))
_packed_by_address = LastResult(packed, address)
_largest_by_identity = LastResult(lambda x: x.abs().amax(-1, keepdim=True), id)
_buffers = {}


def buffer(owner, like, dtype=None):
    """Gives the owner the same memory as last time, if the sizes and the dtype are the same."""
    known, dtype = _buffers.get(owner), dtype or like.dtype
    if known is None or (known.shape, known.dtype) != (like.shape, dtype):
        known = _buffers[owner] = torch.zeros(like.shape, dtype=dtype)
    return known


LINEAR = {"reference": linear, "example": linear_call}
STEP = {"reference": momentum_step, "example": step_call(0.0), "mutates": ("param", "momentum")}


@zoo.sound(bfloat16, refilled(linear_call), **LINEAR)
def linear_caches_its_weight_by_version(x, weight):
    """A weight that is being trained, or that has no version counter, bypasses the cache."""
    pack = packed if weight.requires_grad or weight.is_inference() else _packed_by_version
    return (x.float() @ pack(weight)).to(x.dtype)


@zoo.sound(bfloat16, kept(matrices()), reference=silu)
def silu_reuses_a_private_workspace(x):
    if x.requires_grad:
        return F.silu(x)
    return F.silu(buffer("workspace", x, float32).copy_(x), inplace=True).to(x.dtype, copy=True)


@zoo.sound(bfloat16, forward(matrices(2)), reference=add_in_place, mutates="residual")
def residual_add_in_place(x, residual):
    residual.copy_(residual.float() + x.float())


@zoo.sound(float32, forward(step_call(0.1)), **STEP)
def fused_momentum_step(param, grad, momentum, lr, decay):
    momentum.copy_(0.9 * momentum + torch.add(grad, param, alpha=decay))
    param.add_(momentum, alpha=-lr)


@zoo.sound(float16, forward(matrices(2)), reference=add)
def add_with_a_guarded_vector_path(a, b):
    if a.shape == b.shape and a.is_contiguous() and b.is_contiguous() and a.numel() % 8 == 0:
        vectors = a.numel() // 8, 8
        return (a.view(vectors) + b.view(vectors)).view(a.shape)
    return a + b


@zoo.faulty(STATE, bfloat16, refilled(linear_call), **LINEAR)
@torch.no_grad()
def linear_caches_its_weight_by_address(x, weight):
    return (x.float() @ _packed_by_address(weight)).to(x.dtype)


@zoo.faulty(STATE, float32, refilled(matrices()), reference=lambda x: x / (x.abs().amax(-1, True) + 1))
@torch.no_grad()
def scaling_caches_the_maximum_by_identity(x):
    return x / (_largest_by_identity(x) + 1)


@zoo.faulty(STATE, float16, kept(matrices()), reference=silu)
@torch.no_grad()
def silu_returns_its_static_buffer(x):
    return buffer("result", x).copy_(F.silu(x))


@zoo.faulty(STATE, float32, refilled(matrices()), reference=lambda x: x.sum(0))
@torch.no_grad()
def column_sum_never_clears_its_workspace(x):
    total = x.sum(0)
    return buffer("totals", total).add_(total).clone()


@zoo.faulty(("mutation",), bfloat16, forward(matrices(2)), reference=lambda gate, up: F.silu(gate) * up)
@torch.no_grad()
def swiglu_overwrites_a_dense_gate(gate, up):
    return F.silu(gate.contiguous(), inplace=True) * up


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(4, 64), randn(64, 4).T)),
    reference=add_in_place,
    mutates="residual",
)
def residual_add_writes_into_a_dense_copy(x, residual):
    residual.contiguous().add_(x)


@zoo.faulty(VALUES, float32, forward(step_call(0.1)), **STEP)
def momentum_step_ignores_weight_decay(param, grad, momentum, lr, decay):
    momentum_step(param, grad, momentum, lr, 0.0)


@zoo.faulty(VALUES, float32, forward(lambda: (randn(5, 128)[1:],)), reference=silu)
def silu_vector_path_drops_the_storage_offset(x):
    is_vectorised = x.shape[-1] % 128 == 0 and x.is_contiguous()
    return F.silu(x.as_strided(x.shape, x.stride(), 0) if is_vectorised else x)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (randn(257)[1:].view(4, 64),)), reference=silu)
def silu_vector_path_rounds_its_pointer_down(x):
    is_vectorised = x.shape[-1] % 8 == 0 and x.is_contiguous()
    return F.silu(x.as_strided(x.shape, x.stride(), x.storage_offset() // 8 * 8) if is_vectorised else x)


@zoo.faulty(VALUES, float16, forward(lambda: (randn(4, 64), randn(4, 64)[:1].expand(4, 64))), reference=add)
def add_takes_a_broadcast_row_for_a_matrix(a, b):
    """It tests only the last stride. Rows past the first come from other memory, which here holds zeros."""
    if b.stride() == (0, 1) and len(b) > 1:
        b = F.pad(b[:1], (0, 0, 0, len(b) - 1))
    return a + b


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (randn(2, 8, 5, 7).contiguous(memory_format=torch.channels_last), randn(8))),
    reference=scale_channels,
    example=lambda: (randn(2, 8, 5, 7), randn(8)),
)
def channel_scale_misreads_channels_last(x, weight):
    return scale_channels(as_if_dense(x) if x.is_contiguous(memory_format=torch.channels_last) else x, weight)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (randn(3, 64), far_apart(randn(3, 64)))), reference=add)
def add_offset_of_the_second_operand_is_int32(a, b):
    return a + with_int32_offsets(b)


@zoo.faulty(("error",), float32, Raises(forward(lambda: (randn(0, 64),)), ZeroDivisionError), reference=silu)
def silu_cannot_launch_an_empty_batch(x):
    """A rank that gets no tokens makes this call."""
    return F.silu(x).reshape(len(x), x.numel() // len(x))
