"""Triton kernels on tensor cores, for the tests of the accuracy rule."""

import torch
import triton
import triton.language as tl


@triton.jit(
    do_not_specialize=["m", "n", "k", "am", "ak", "bk", "bn"], do_not_specialize_on_alignment=["a", "b"]
)
def matmul_kernel(a, b, c, m, n, k, am, ak, bk, bn, SUM: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * 16 + tl.arange(0, 16)[:, None]
    columns = tl.program_id(1).to(tl.int64) * 16 + tl.arange(0, 16)[None, :]
    total = tl.zeros((16, 16), SUM)
    for start in range(0, k, 32):
        at = start + tl.arange(0, 32).to(tl.int64)
        left = tl.load(a + rows * am + at[None, :] * ak, (rows < m) & (at[None, :] < k), 0.0)
        right = tl.load(b + at[:, None] * bk + columns * bn, (at[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total, out_dtype=SUM)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def matmul(a, b, dtype=None, total=tl.float32):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=dtype or a.dtype, device=a.device)
    grid = (triton.cdiv(m, 16), triton.cdiv(n, 16))
    matmul_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), total, num_warps=1, num_stages=1)
    return c


class Matmul(torch.autograd.Function):
    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        return matmul(a, b)

    @staticmethod
    def backward(context, gradient):
        a, b = context.saved_tensors
        return matmul(gradient, b.T), matmul(a.T, gradient)


@triton.jit(do_not_specialize=["queries", "keys", "width"])
def attention_kernel(q, k, v, out, queries, keys, width, scale, SUM: tl.constexpr, WIDTH: tl.constexpr):
    head = tl.program_id(1).to(tl.int64)
    rows = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    across = tl.arange(0, WIDTH)[None, :]
    own, has_own = (head * queries + rows) * width + across, (rows < queries) & (across < width)
    query = tl.load(q + own, has_own, 0.0)
    top = tl.full((16,), -float("inf"), tl.float32)
    weight = tl.zeros((16,), tl.float32)
    total = tl.zeros((16, WIDTH), SUM)
    for start in range(0, keys, 32):
        at = start + tl.arange(0, 32)
        tile, has_tile = (head * keys + at[:, None]) * width + across, (at[:, None] < keys) & (across < width)
        scores = tl.dot(query, tl.load(k + tile, has_tile, 0.0).T) * scale
        scores = tl.where(at[None, :] < keys, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        weight, top = weight * shrink + tl.sum(weights, 1), higher
        values = tl.load(v + tile, has_tile, 0.0)
        total = tl.dot(weights.to(values.dtype), values, total.to(tl.float32) * shrink[:, None]).to(SUM)
    tl.store(out + own, total / weight[:, None], has_own)


def attention(q, k, v, dtype=None, total=tl.float32):
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    out = torch.empty(q.shape, dtype=dtype or q.dtype, device=q.device)
    (queries, width), keys = q.shape[-2:], k.shape[-2]
    grid = (triton.cdiv(queries, 16), q.shape[:-2].numel())
    padded = max(triton.next_power_of_2(width), 32)
    attention_kernel[grid](
        q, k, v, out, queries, keys, width, width**-0.5, total, padded, num_warps=1, num_stages=1
    )
    return out
