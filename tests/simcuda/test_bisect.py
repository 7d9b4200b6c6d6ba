"""bisect() on a module on the virtual GPU, which runs Inductor's Triton kernels."""

import torch
from torch import nn
from torch._inductor import lowering
from torch_crossref import bisect

aten = torch.ops.aten


class Wave(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(4, 8))

    def forward(self, x):
        return nn.functional.dropout(x.cos()) * self.scale


def run(**keywords):
    return bisect(Wave().cuda(), torch.randn(4, 8, device="cuda"), dynamic=False, failures=None, **keywords)


def test_a_sound_module_passes():
    result = run()
    assert result.passed and result.data["model"]["candidate"].startswith("inductor-simcuda")


def test_a_lowering_that_is_wrong_on_the_gpu_alone_is_named(monkeypatch):
    cos, sin = lowering.lowerings[aten.cos.default], lowering.lowerings[aten.sin.default]
    monkeypatch.setitem(
        lowering.lowerings, aten.cos.default, lambda x: (sin if x.get_device().type == "cuda" else cos)(x)
    )
    result = run(backward=False)
    assert result.stage == "inductor" and not result.passed
    assert [(each["op"], each["confirmed"]) for each in result.culprits] == [("aten::cos", True)]
