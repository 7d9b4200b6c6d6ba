"""How long a Triton RMSNorm, forwards and backwards in one dtype, waits for its verdict on the virtual GPU.

PYTHONPATH=build/python build/bin/crossref simulate -- CUDA_PYTHON benchmarks/triton_verdict.py

Triton's cache starts empty. The time includes importing PyTorch.
"""

import atexit
import os
import tempfile
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch_crossref import check


@triton.jit
def forward_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    scales: tl.tensor,
    n: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    v = tl.load(x + row * n + i, i < n, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(v * v) / n + eps)
    tl.store(scales + row, scale)
    tl.store(y + row * n + i, v * scale * tl.load(weight + i, i < n, 0).to(tl.float32), i < n)


@triton.jit
def backward_kernel(
    dy: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    scales: tl.tensor,
    dx: tl.tensor,
    dweight: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    scale = tl.load(scales + row)
    unit = tl.load(x + row * n + i, i < n, 0).to(tl.float32) * scale
    incoming = tl.load(dy + row * n + i, i < n, 0).to(tl.float32)
    weighted = incoming * tl.load(weight + i, i < n, 0).to(tl.float32)
    tl.store(dx + row * n + i, scale * (weighted - unit * tl.sum(weighted * unit) / n), i < n)
    tl.store(dweight + row * n + i, incoming * unit, i < n)


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
        x, weight, rows, n = x.contiguous(), weight.contiguous(), x.shape[:-1].numel(), x.shape[-1]
        y, scales = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        if x.numel():
            forward_kernel[(rows,)](x, weight, y, scales, n, eps, triton.next_power_of_2(n))
        ctx.save_for_backward(x, weight, scales)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, scales = ctx.saved_tensors
        rows, n = len(scales), x.shape[-1]
        dx, dweight = torch.empty_like(x), x.new_empty(rows, n, dtype=torch.float32)
        if x.numel():
            block = triton.next_power_of_2(n)
            backward_kernel[(rows,)](dy.contiguous(), x, weight, scales, dx, dweight, n, block)
        return dx, dweight.sum(0).to(weight.dtype), None


def reference(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight


if __name__ == "__main__":
    # The workers' time is added when their launcher ends, just before this runs.
    atexit.register(lambda: print(f"{sum(os.times()[:4]):.1f} CPU-seconds"))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["TRITON_CACHE_DIR"] = scratch
        example = (torch.randn(8, 512, device="cuda"), torch.randn(512, device="cuda"))
        print(check(RMSNorm, reference, example=example, dtypes="bfloat16"))
