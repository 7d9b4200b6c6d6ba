"""bisect() on live modules, with a fault at each stage of torch.compile, and the backend `inductor`."""

from pathlib import Path

import pytest
import torch
from programs import call, failed_checks, report
from torch import nn
from torch._inductor import config, decomposition, lowering
from torch_crossref import InputError, bisect

aten = torch.ops.aten


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def net(function):
    torch.manual_seed(0)
    return nn.Sequential(nn.Tanh(), Apply(function), nn.Sigmoid()), torch.randn(6, 20, requires_grad=True)


def found(result):
    assert not result.passed
    return result.stage, result.only_with, [(each["op"], each["module"]) for each in result.culprits]


def test_a_sound_module_passes_and_is_left_as_it_was():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    # The gradient of the first bias is zero but for rounding.
    result = bisect(module, torch.randn(4, 3, 8, 8))
    assert result.passed and result.stage is None and not result.culprits
    assert module[0].weight.grad is None and module[1].num_batches_tracked == 0


def test_an_injected_miscompile_is_laid_at_inductors_door():
    with config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}):
        result = bisect(*net(lambda x: torch.relu(x)), backward=False)
    assert found(result) == ("inductor", [], [("aten::relu", "1")])
    assert result.culprits[0]["confirmed"] and "torch.relu(x)" in result.culprits[0]["source"]


def test_a_miscompile_in_the_backward_pass_alone_is_found():
    class Curve(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(context, grad):
            return grad * torch.log1p(context.saved_tensors[0])

    with config.patch({"cpp.inject_log1p_bug_TESTING_ONLY": "accuracy"}):
        result = bisect(*net(Curve.apply))
    assert found(result) == ("inductor", ["backward"], [("aten::log1p", "1")])
    assert "STAGE  inductor, only in the backward pass" in str(result)


def test_a_lowering_that_is_wrong_for_symbolic_sizes_alone_is_found(monkeypatch):
    cos, sin = lowering.lowerings[aten.cos.default], lowering.lowerings[aten.sin.default]
    monkeypatch.setitem(
        lowering.lowerings, aten.cos.default, lambda x: (cos if x.get_size()[0].is_number else sin)(x)
    )
    assert found(bisect(*net(torch.cos), backward=False)) == (
        "inductor",
        ["dynamic_shapes"],
        [("aten::cos", "1")],
    )


def test_a_wrong_decomposition_is_named(monkeypatch):
    table = decomposition.select_decomp_table() | {aten.expm1.default: lambda x: x.exp() - 0.99}
    monkeypatch.setattr(decomposition, "select_decomp_table", lambda: table)
    monkeypatch.setattr("torch._inductor.compile_fx.select_decomp_table", lambda: table)
    assert found(bisect(*net(torch.expm1), backward=False)) == ("decompositions", [], [("aten::expm1", "1")])


def test_a_write_that_a_schema_hides_goes_wrong_in_aot_eager():
    with torch.library._scoped_library("compile", "FRAGMENT") as library:
        library.define("double(Tensor x) -> Tensor")
        library.impl("double", lambda x: x.mul_(2).clone(), "CPU")
        library.impl("double", torch.empty_like, "Meta")

        def function(x):
            torch.ops.compile.double(x)
            return x

        result = bisect(*net(function), backward=False)
    assert found(result) == ("aot_eager", [], [("compile::double", "1")])
    assert result.culprits[0]["check"] == "mutation"


def test_code_that_dynamo_traces_differently_is_named():
    result = bisect(*net(lambda x: x * (3 if torch.compiler.is_compiling() else 2)), backward=False)
    assert found(result) == ("dynamo", [], [("aten::mul.Tensor", "1")])
    assert "other=2" in result.culprits[0]["message"] and "other=3" in result.culprits[0]["message"]


def test_a_random_module_is_refused():
    with pytest.raises(InputError, match="draws random numbers"):
        bisect(nn.Dropout(), torch.ones(20))


def test_the_backend_runs_ops_and_exported_models():
    Path("bug.py").write_text(
        "import torch._inductor.config as c\nc.cpp.inject_log1p_bug_TESTING_ONLY = 'accuracy'"
    )
    words = ("--backend", "inductor", "--import", "bug.py")
    ops = report(
        1,
        "run",
        *words,
        "--op",
        "log1p",
        "--op",
        "relu",
        "--dtype",
        "float32",
        "--sample",
        "special_values/nan*",
    )
    assert {row["op"]: row["status"] for row in ops["ops"]} == {"aten::log1p": "fail", "aten::relu": "pass"}
    assert "element" in failed_checks(ops["results"])
    module, x = net(torch.log1p)
    torch.export.save(torch.export.export(module, (x.detach(),)), "net.pt2")
    result = report(1, "bisect", "net.pt2", *words)
    assert result["model"]["stage"] == "inductor" and [each["node"] for each in result["culprits"]] == [
        "log1p"
    ]
    call(1, "sh", "-c", result["culprits"][0]["replay"])
