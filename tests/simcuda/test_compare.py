"""compare() on modules that live on the virtual GPU."""

import copy

import pytest
import torch
import triton
import triton.language as tl
from torch import nn
from torch_crossref import compare


@triton.jit
def _normalise(x, y, width, divisor, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(x + offsets, columns < width, 0).to(tl.float32)
    tl.store(y + offsets, row * tl.rsqrt(tl.sum(row * row) / divisor + 1e-6), columns < width)


class TritonNorm(nn.Module):
    def __init__(self, divisor):
        super().__init__()
        self.divisor = divisor

    def forward(self, x):
        y = torch.empty_like(x)
        _normalise[(len(x),)](x, y, x.shape[1], self.divisor, BLOCK=64)
        return y


def model():
    torch.manual_seed(0)
    norm = nn.RMSNorm(48, 1e-6, elementwise_affine=False)
    return nn.Sequential(nn.Linear(48, 48), norm, nn.Dropout(0.2), nn.Linear(48, 48)).bfloat16().eval()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_triton_module_that_divides_by_its_block_is_named(device):
    old, new, x = model().to(device), model().cuda(), torch.randn(8, 48, device=device).bfloat16()
    new[1] = TritonNorm(48)
    assert compare(old, new, x).passed and compare(new, old, x).passed
    new[1] = TritonNorm(64)
    [culprit] = compare(old, new, x).culprits
    assert (culprit["module"], culprit["class"], culprit["confirmed"]) == ("1", "TritonNorm", True)
    assert culprit["replay"]


def test_dropout_on_the_gpu_replays_the_draws_of_the_cpu():
    old, x = model().train(), torch.randn(8, 48).bfloat16()
    new = copy.deepcopy(old).cuda()
    assert compare(old, new, x, backward=True).passed
    new[3].weight.register_hook(lambda gradient: 2 * gradient)
    assert [culprit["module"] for culprit in compare(old, new, x, backward=True).culprits] == ["3"]
