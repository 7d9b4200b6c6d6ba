"""Triton's kernels and those of torch.compile, on the virtual GPU."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from torch.testing import assert_close
from triton.language.extra import libdevice


@triton.jit
def softmax_rows(x, y, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * columns + column
    values = tl.load(x + offsets, column < columns, other=-float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(y + offsets, weights / tl.sum(weights), column < columns)


@pytest.mark.parametrize(("dtype", "device"), [(torch.float32, "cuda:0"), (torch.bfloat16, "cuda:1")])
def test_a_softmax_gives_pytorchs_values(dtype, device):
    x = torch.randn(3, 300, device=device).to(dtype)
    y = torch.empty_like(x)
    with torch.cuda.device(device):
        softmax_rows[(3,)](x, y, 300, 512)
    assert_close(y, x.softmax(1))


def test_lanes_whose_copies_of_a_sum_are_rounded_differently_do_not_race():
    @triton.jit
    def sum_of_squares(x, y):
        values = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))
        tl.store(y + tl.program_id(0), tl.sum(values * values))

    x, y = torch.randn(16, 128, device="cuda"), torch.empty(16, device="cuda")
    sum_of_squares[(16,)](x, y)
    assert_close(y, x.square().sum(1))


def test_a_kernel_is_replayed_in_a_graph_among_atens_ops():
    x = torch.randn(3, 300, device="cuda")
    softmax_rows[(3,)](x, torch.empty_like(x), 300, 512)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = torch.empty_like(x)
        softmax_rows[(3,)](x * 2, y, 300, 512)
        z = y + 1
    x.normal_()
    graph.replay()
    assert_close(z, (x * 2).softmax(1) + 1)


def test_autotuning_tries_each_configuration_and_restores_what_they_add_to():
    @triton.autotune(
        [triton.Config({"BLOCK": size}) for size in (32, 128)], ["size"], reset_to_zero=["total"]
    )
    @triton.jit
    def add_up(x, total, size, BLOCK: tl.constexpr):
        offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(total, tl.sum(tl.load(x + offsets, offsets < size, other=0)))

    x, total = torch.arange(200.0, device="cuda"), torch.zeros(1, device="cuda")
    add_up[lambda meta: (triton.cdiv(200, meta["BLOCK"]),)](x, total, 200)
    assert total.item() == 19900
    assert len(add_up.configs_timings) == 2


def test_libdevice_and_printing_work(capfd):
    @triton.jit
    def functions(x, y):
        offsets = tl.arange(0, 128)
        values = tl.load(x + offsets)
        tl.store(y + offsets, libdevice.tanh(values) + libdevice.erf(values) + libdevice.sin(values * 1e6))
        tl.device_print("count", tl.sum(offsets))

    x = torch.randn(128, device="cuda")
    y = torch.empty_like(x)
    functions[(1,)](x, y)
    assert_close(y, x.tanh() + x.erf() + (x * 1e6).sin())
    assert "count: 8128" in capfd.readouterr().out


def test_a_compiled_model_has_the_eager_loss_and_gradients():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.norm, self.head = nn.Embedding(10, 16), nn.LayerNorm(16), nn.Linear(16, 10)

        def forward(self, tokens):
            x = self.norm(self.embedding(tokens))[None, None]
            x = F.gelu(F.scaled_dot_product_attention(x, x, x, is_causal=True))
            return F.cross_entropy(self.head(x[0, 0]), tokens)

    model, tokens = Model().cuda(), torch.randint(10, (12,), device="cuda")
    with torch._inductor.config.patch(compile_threads=1):
        losses = [each(tokens) for each in (torch.compile(model), model)]
        assert_close(*([loss, *torch.autograd.grad(loss, model.parameters())] for loss in losses))
