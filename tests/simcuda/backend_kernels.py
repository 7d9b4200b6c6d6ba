"""Triton kernels for the tests of the GPU backends. Each function should square its input."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

WAIT_FOR_NOBODY = tl.constexpr(
    """{ .shared .b64 full; .reg .pred p; mov.u32 $0, %tid.x; setp.eq.u32 p, $0, 0;
    @p mbarrier.init.shared.b64 [full], 1; bar.sync 0;
    WAIT: mbarrier.test_wait.parity.shared.b64 p, [full], 0; @!p bra WAIT; }"""
)


@triton.jit
def square_kernel(x, y, n, scale, MODE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < n, 0)
    if MODE == "plain":
        tl.store(y + i, v * v * scale.to(tl.float32), i < n)
    if MODE == "libdevice":
        tl.store(y + i, libdevice.pow(v, 2.0), i < n)
    if MODE == "race":
        tl.store(y, tl.load(y) + tl.sum(v * v))  # races
    if MODE == "overread":
        w = tl.load(x + i)  # reads too far
        tl.store(y + i, w * w, i < n)
    if MODE == "accumulate":
        tl.store(y + i, tl.load(y + i, i < n) + v * v, i < n)
    if MODE == "first 64":
        tl.store(y + i, v * v, (i < n) & (i % BLOCK < 64))
    if MODE == "forever":
        while tl.load(x, volatile=True) == tl.load(x, volatile=True):
            pass
    if MODE == "deadlock":
        tl.inline_asm_elementwise(WAIT_FOR_NOBODY, "=r", [], tl.int32, False, 1)
    if MODE == "slow":
        for _ in range(1 << 30):
            v = tl.exp(v) - tl.sum(v)
        tl.store(y + i, v, i < n)
    if MODE == "refused":
        tl.inline_asm_elementwise("txq.width.b32 $0, [$1];", "=r,l", [x], tl.int32, False, 1)  # is refused
    if MODE == "assert":
        tl.device_assert(i < 0, "never")


def square(mode="plain", blocks=()):
    """With `blocks`, it is autotuned over these sizes."""
    kernel, fixed = square_kernel, {"BLOCK": 64}
    if blocks:
        configs = [triton.Config({"BLOCK": each}) for each in blocks]
        kernel, fixed = triton.autotune(configs, key=["n"], do_bench=_no_timing)(kernel), {}

    def launch(x):
        x = x.contiguous()
        y = x.new_zeros(()) if mode == "race" else torch.empty_like(x)
        kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](
            x, y, x.numel(), 1.0, mode, **fixed, debug=mode == "assert"
        )
        return y

    return launch


def _no_timing(*args, **kwargs):
    raise AssertionError("a configuration was timed")


def with_backward(backward):
    """A sound forward pass. `backward` is one of the functions above, and squares the square root of 2|x|."""

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return square()(x)

        @staticmethod
        def backward(ctx, gradient):
            (x,) = ctx.saved_tensors
            return backward((2 * x.abs()).sqrt()) * x.sign() * gradient

    return Square


def on_default_stream(function):
    def launch(*tensors):
        with torch.cuda.stream(torch.cuda.default_stream()):
            return function(*tensors)

    return launch


def on_own_stream(function, forks=True, joins=True):
    """`function` on another stream, which may wait for the current one, and be waited for."""

    def launch(*tensors):
        current, own = torch.cuda.current_stream(), torch.cuda.Stream()
        if forks:
            own.wait_stream(current)
        with torch.cuda.stream(own):
            result = function(*tensors)
        if joins:
            current.wait_stream(own)
        return result

    return launch


def with_whole_backward(wrap):
    """`wrap` decides on which stream the whole backward pass runs, so no other op uses what it does."""

    class Square(with_backward(None)):
        @staticmethod
        def backward(ctx, gradient):
            return wrap(lambda x, gradient: 2 * x * gradient)(*ctx.saved_tensors, gradient)

    return Square


def synchronising(x):
    x.sum().item()
    return square()(x)
