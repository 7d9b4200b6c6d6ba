"""Backward passes that are written out. The forward pass of each kernel here is right."""

import inspect

import torch
import torch.nn.functional as F
from entry import GRADIENT, Family
from memory import as_if_dense
from torch import bfloat16, float16, float32, randn, tensor
from witness import Raises, Witness, backward

zoo = Family()


def with_backward(reference):
    """Makes a plain function from a backward pass, which takes the incoming gradient and the arguments.

    Both passes compute in float32 and round once. The forward pass follows the reference.
    """

    def wide(args):
        return [each.float() if torch.is_tensor(each) and each.is_floating_point() else each for each in args]

    def decorate(gradients):
        class Function(torch.autograd.Function):
            @staticmethod
            def forward(ctx, *args):
                ctx.others = [None if torch.is_tensor(each) else each for each in args]
                ctx.save_for_backward(*(each if torch.is_tensor(each) else None for each in args))
                return reference(*wide(args)).to(args[0].dtype)

            @staticmethod
            def backward(ctx, grad):
                args = [other if each is None else each for each, other in zip(ctx.saved_tensors, ctx.others)]
                results = gradients(grad, *wide(args))
                return (*results, *[None] * (len(args) - len(results)))

        def kernel(*args, **named):
            return Function.apply(*kernel.__signature__.bind(*args, **named).args)

        kernel.__signature__ = inspect.signature(reference)
        kernel.__name__ = kernel.__qualname__ = gradients.__name__
        return kernel

    return decorate


def silu(x):
    return F.silu(x)


def softmax(x):
    return x.softmax(-1)


def swiglu(gate, up):
    return F.silu(gate) * up


def norm(x):
    return x.norm(dim=-1)


def rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def token_losses(logits, target):
    return F.cross_entropy(logits, target, reduction="none")


def attention(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def causal_attention(q, k, v):
    """The last query sees all keys, as it does when decoding with a cache."""
    return causal_scores(q, k, max(k.shape[-2] - q.shape[-2], 0)).softmax(-1) @ v


def soft_cap(x, cap):
    return cap * torch.tanh(x / cap)


def lookup(table, ids):
    return F.embedding(ids, table)


def causal_scores(q, k, shift):
    hidden = torch.arange(k.shape[-2]) > torch.arange(q.shape[-2])[:, None] + shift
    return (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(hidden, -torch.inf)


def silu_slope(x):
    return x.sigmoid() * (1 + x * (-x).sigmoid())


def rms_gradients(grad, x, weight, eps):
    """Gives the gradient of x, and each row's share of the gradient of the weight."""
    scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
    normed, weighted = x * scale, grad * weight
    return scale * (weighted - normed * (weighted * normed).mean(-1, keepdim=True)), grad * normed


def loss_slope(logits, target):
    """The derivative of each row's loss, as if no target were ignored."""
    return logits.softmax(-1).scatter_add(-1, target.clamp(min=0)[:, None], -logits.new_ones(len(target), 1))


def attention_gradients(grad, q, k, v, p):
    dp = grad.float() @ v.mT
    ds = p * (dp - (dp * p).sum(-1, keepdim=True)) * q.shape[-1] ** -0.5
    return ds @ k, ds.mT @ q, p.mT @ grad.float()


def matrices(count=1, width=64):
    return lambda: tuple(randn(4, width) for _ in range(count))


def rms_call(rows=6, eps=1e-6):
    return lambda: (randn(rows, 32), randn(32), eps)


def loss_call(*target):
    return lambda: (randn(len(target), 50), tensor(target))


def attention_call(queries, keys):
    return lambda: (randn(2, queries, 16), randn(2, keys, 16), randn(2, keys, 16))


def zero_row():
    return (torch.cat([randn(3, 64), torch.zeros(1, 64)]),)


RMS = {"reference": rms_norm, "example": rms_call()}
LOSS = {"reference": token_losses, "example": loss_call(3, 0, 49, 7, 7, 20)}


@zoo.sound(bfloat16, backward(matrices(2)), reference=swiglu)
class SwigluFunction(torch.autograd.Function):
    """It recomputes the activation in the backward pass, and rounds it as the forward pass does."""

    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate, up)
        return F.silu(gate) * up

    @staticmethod
    def backward(ctx, grad):
        gate, up = ctx.saved_tensors
        return (grad.float() * up.float() * silu_slope(gate.float())).to(gate.dtype), grad * F.silu(gate)


@zoo.sound(bfloat16, backward(matrices()), reference=softmax)
class SoftmaxFunction(torch.autograd.Function):
    """It saves its rounded result, as PyTorch's own softmax does."""

    @staticmethod
    def forward(ctx, x):
        y = x.softmax(-1)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        y = ctx.saved_tensors[0].float()
        return y * (grad - (grad * y).sum(-1, keepdim=True))


@zoo.sound(bfloat16, backward(rms_call()), **RMS)
@with_backward(rms_norm)
def rms_norm_with_a_backward_pass(grad, x, weight, eps):
    dx, shares = rms_gradients(grad, x, weight, eps)
    return dx, shares.sum_to_size(weight.shape)


@zoo.sound(float32, backward(loss_call(3, -100, 49)), **LOSS)
@with_backward(token_losses)
def cross_entropy_with_a_backward_pass(grad, logits, target):
    return ((loss_slope(logits, target) * grad[:, None]).masked_fill(target[:, None] == -100, 0),)


@zoo.sound(float32, backward(attention_call(7, 11)), reference=attention, example=attention_call(7, 11))
@with_backward(attention)
def attention_recomputes_its_probabilities(grad, q, k, v):
    return attention_gradients(grad, q, k, v, (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1))


@zoo.sound(float32, backward(zero_row), reference=norm)
@with_backward(norm)
def norm_has_a_zero_subgradient(grad, x):
    length = x.norm(dim=-1, keepdim=True)
    return (grad[..., None] * (x / length).masked_fill(length == 0, 0),)


@torch.library.custom_op("python_zoo::silu", mutates_args=())
def silu_op(x: torch.Tensor) -> torch.Tensor:
    return F.silu(x).contiguous()


silu_op.register_fake(lambda x: x.new_empty(x.shape))
silu_op.register_autograd(
    lambda ctx, grad: grad * silu_slope(ctx.saved_tensors[0].float()),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)
zoo.sound(float16, backward(matrices()), name="silu_as_a_custom_op", reference=silu)(silu_op)


@zoo.faulty(GRADIENT, bfloat16, backward(matrices()), reference=silu)
@with_backward(silu)
def silu_gradient_is_5_percent_off(grad, x):
    return (grad * silu_slope(x) * 1.05,)


@zoo.faulty(GRADIENT, bfloat16, backward(rms_call()), **RMS)
@with_backward(rms_norm)
def rms_norm_weight_gradient_is_5_percent_off(grad, x, weight, eps):
    dx, shares = rms_gradients(grad, x, weight, eps)
    return dx, shares.sum(0) * 0.95


@zoo.faulty(GRADIENT, float32, backward(rms_call(rows=2000)), **RMS)
@with_backward(rms_norm)
def rms_norm_weight_gradient_sums_1024_rows(grad, x, weight, eps):
    dx, shares = rms_gradients(grad, x, weight, eps)
    return dx, shares[:1024].sum(0)


@zoo.faulty(GRADIENT, bfloat16, backward(rms_call(rows=4096)), **RMS)
@with_backward(rms_norm)
def rms_norm_weight_gradient_accumulates_in_bfloat16(grad, x, weight, eps):
    dx, shares = rms_gradients(grad, x, weight, eps)
    return dx, sum(piece.sum(0).to(grad.dtype) for piece in shares.chunk(1024))


@zoo.faulty(GRADIENT, float32, backward(rms_call(eps=1e-2)), **RMS)
@with_backward(rms_norm)
def rms_norm_backward_ignores_eps(grad, x, weight, eps):
    dx, shares = rms_gradients(grad, x, weight, 1e-6)
    return dx, shares.sum_to_size(weight.shape)


@zoo.faulty(GRADIENT, bfloat16, backward(loss_call(3, -100, 49)), **LOSS)
@with_backward(token_losses)
def cross_entropy_trains_on_ignored_targets(grad, logits, target):
    return (loss_slope(logits, target) * grad[:, None],)


@zoo.faulty(GRADIENT, float32, backward(loss_call(3, 0, 49)), **LOSS)
@with_backward(token_losses)
def cross_entropy_scales_all_rows_by_the_first_gradient(grad, logits, target):
    """It is right under a sum or a mean, whose incoming gradient is the same for all rows."""
    return ((loss_slope(logits, target) * grad[:1, None]).masked_fill(target[:, None] == -100, 0),)


@zoo.faulty(
    GRADIENT,
    float32,
    backward(matrices(width=128256)),
    reference=softmax,
    example=lambda: (randn(4, 128256),),
)
@with_backward(softmax)
def softmax_backward_stops_at_65536_columns(grad, x):
    y = x.softmax(-1)
    dx = y * (grad - (grad * y).sum(-1, keepdim=True))
    dx[..., 65536:] = 0
    return (dx,)


@zoo.faulty(GRADIENT, float16, backward(matrices(2), lambda grad: grad.T.contiguous().T), reference=swiglu)
@with_backward(swiglu)
def swiglu_backward_assumes_a_dense_gradient(grad, gate, up):
    grad = as_if_dense(grad)
    return grad * up * silu_slope(gate), grad * F.silu(gate)


@zoo.faulty(GRADIENT, float32, backward(zero_row), reference=norm)
@with_backward(norm)
def norm_gradient_is_nan_at_zero(grad, x):
    return (grad[..., None] * x / x.norm(dim=-1, keepdim=True),)


@zoo.faulty(
    GRADIENT,
    float32,
    backward(attention_call(2, 9)),
    reference=causal_attention,
    example=attention_call(5, 9),
)
@with_backward(causal_attention)
def causal_attention_backward_aligns_with_the_first_key(grad, q, k, v):
    return attention_gradients(grad, q, k, v, causal_scores(q, k, 0).softmax(-1))


@zoo.faulty(
    GRADIENT,
    bfloat16,
    backward(lambda: (randn(4, 50) * 20, 30.0)),
    reference=soft_cap,
    example=lambda: (randn(4, 50), 30.0),
)
@with_backward(soft_cap)
def soft_cap_backward_leaves_out_the_tanh(grad, x, cap):
    return (grad.clone(),)


@zoo.faulty(
    GRADIENT,
    float32,
    backward(lambda: (randn(50, 16), tensor([4, 9, 4]))),
    reference=lookup,
    example=lambda: (randn(50, 16), tensor([4, 9, 30])),
)
@with_backward(lookup)
def embedding_backward_loses_repeated_tokens(grad, table, ids):
    return (torch.zeros_like(table).index_put((ids,), grad.float()),)


@zoo.faulty(GRADIENT, float32, Raises(backward(matrices()), AttributeError), reference=silu)
class SiluForgetsToSave(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return F.silu(x)

    @staticmethod
    def backward(ctx, grad):
        return grad * silu_slope(ctx.x)


@zoo.faulty(GRADIENT, bfloat16, Raises(backward(matrices(width=5120)), ValueError), reference=silu)
@with_backward(silu)
def silu_backward_raises_on_wide_rows(grad, x):
    if x.shape[-1] > 4096:
        raise ValueError("the block needs too much shared memory")
    return (grad * silu_slope(x),)


class _ScaleInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.mul_(weight), weight)
        return x

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, (grad * x).sum(0)


def scale_in_place(x, weight):
    return x.mul_(weight)


def on_a_copy(function, make):
    """Autograd lets no kernel write a leaf."""
    x, weight = (each.requires_grad_() for each in make())
    return list(torch.autograd.grad(function(x.clone(), weight).sum(), (x, weight)))


@zoo.faulty(
    GRADIENT,
    float32,
    Witness(lambda: (randn(4, 64), randn(64)), on_a_copy),
    reference=scale_in_place,
    mutates="x",
)
def scale_in_place_differentiates_the_overwritten_input(x, weight):
    return _ScaleInPlace.apply(x, weight)
