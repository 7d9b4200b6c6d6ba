"""bisect() on live modules, with a fault at each stage of torch.compile, and the backend `inductor`."""

import ctypes
import functools
import shlex
import sys
from pathlib import Path

import pytest
import torch
import torch_crossref
from programs import call, failed_checks, report
from torch import nn
from torch._inductor import config, decomposition, lowering
from torch_crossref import InputError

aten = torch.ops.aten

# Trying out a replay command takes a new Python, so only the tests of those commands save their failures.
bisect = functools.partial(torch_crossref.bisect, failures=None)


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


def outputs(result, status):
    return {each["sample"] for each in result.results if each["op"] == "model" and each["status"] == status}


class Cache:
    def __init__(self):
        self.keys = [torch.randn(4, 8)]

    def update(self, new):
        self.keys[0] = torch.cat([self.keys[0], new])
        return self.keys[0]


def test_a_sound_module_passes_and_is_left_as_it_was_with_its_inputs():
    class Step(nn.Sequential):
        def forward(self, x, cache):
            return {"keys": cache.update(super().forward(x).view(-1, 8))}

    torch.manual_seed(0)
    module, cache = Step(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout()), Cache()
    # The gradient of the first bias is zero but for rounding.
    result = bisect(module, {"x": torch.randn(4, 3, 8, 8), "cache": cache})
    assert result.passed and result.stage is None and not result.culprits
    assert {"keys", "1.running_var", "1.num_batches_tracked", "0.weight.grad"} <= outputs(result, "pass")
    assert module[0].weight.grad is None and module[1].num_batches_tracked == 0 and len(cache.keys[0]) == 4


def test_an_injected_miscompile_is_named_behind_dropout_and_its_command_replays_it():
    module = nn.Sequential(nn.Dropout(), nn.ReLU(), nn.BatchNorm1d(20))
    with config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}):
        result = bisect(module, torch.randn(6, 20), backward=False, failures="failures")
    assert found(result) == ("inductor", [], [("aten::relu", "1")])
    (culprit,) = result.culprits
    assert culprit["confirmed"] and "F.relu(input" in culprit["source"]
    assert "FAIL" in call(1, sys.executable, *shlex.split(culprit["replay"])[1:])


def test_a_miscompile_that_reaches_only_what_the_module_writes_is_found(monkeypatch):
    class Writer(nn.Module):
        def __init__(self):
            super().__init__()
            self.total, self.weight = nn.Buffer(torch.ones(2, 4, 8)), nn.Parameter(torch.ones(4, 8))

        def forward(self, x, y, cache):
            torch._foreach_add_([self.total[1], self.weight, y, cache.keys[0]], [x.cos()] * 4)
            return x

    # It is wrong only on an operand that is fused into it, so neither node fails alone.
    for add, mul in ((aten._foreach_add, aten._foreach_mul), (aten._foreach_add_, aten._foreach_mul_)):
        right, wrong = lowering.lowerings[add.List], lowering.lowerings[mul.List]
        monkeypatch.setitem(
            lowering.lowerings,
            add.List,
            lambda a, b, right=right, wrong=wrong: (right if b[0].is_input_buffer() else wrong)(a, b),
        )
    result = bisect(Writer(), (torch.randn(4, 8), torch.randn(4, 8), Cache()), backward=False)
    assert outputs(result, "fail") == {"total", "weight", "input 1", "input 2.keys[0]"}
    assert outputs(result, "pass") == {"output 0"}
    (culprit,) = result.culprits
    assert culprit["region"] == ["cos", "_foreach_add_"] and culprit["confirmed"]


def test_a_write_to_an_input_that_is_only_read_is_found_and_gets_no_command_that_passes(monkeypatch):
    cos = lowering.lowerings[aten.cos.default]

    def in_place(x):
        result = cos(x)
        result.realize()
        lowering.mutate_to(x, result)
        return result

    monkeypatch.setitem(lowering.lowerings, aten.cos.default, in_place)
    result = bisect(Apply(torch.cos), torch.randn(4, 8), failures="failures")
    assert found(result) == ("inductor", [], [("aten::cos", "")])
    assert "it changes input 0" in str(result) and "self.function(x)" in result.culprits[0]["source"]
    assert "replay:" not in str(result) and "No command replays cos" in str(result)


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


def test_a_wrong_decomposition_is_named_in_the_selected_layer(monkeypatch):
    table = decomposition.select_decomp_table() | {aten.expm1.default: lambda x: x.exp() - 0.99}
    monkeypatch.setattr(decomposition, "select_decomp_table", lambda: table)
    monkeypatch.setattr("torch._inductor.compile_fx.select_decomp_table", lambda: table)
    result = bisect(*net(torch.expm1), backward=False, layers="1")
    assert found(result) == ("decompositions", [], [("aten::expm1", "1")])
    assert [each["module"] for each in result.data["model"]["nodes"] if each["status"]] == ["1"]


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


def test_draws_that_cannot_be_replayed_are_refused():
    with pytest.raises(InputError, match="cannot be replayed, in aten::multinomial"):
        bisect(lambda x: torch.multinomial(x, 2), torch.ones(20))


def test_the_compiler_is_not_blamed_for_a_write_that_no_op_makes():
    def function(x):
        y = x * 2
        ctypes.memset(y.data_ptr(), 0, y.nbytes)
        return y

    with pytest.raises(InputError, match="even without torch.compile"):
        bisect(function, torch.ones(20), args="--set compile_stage=dynamo")


@pytest.mark.parametrize("flag", ["--backend cpu", "--dtype", "--fused"])
def test_a_flag_that_would_not_reach_the_module_is_refused(flag):
    with pytest.raises(InputError, match=f"so {flag} does not apply"):
        bisect(nn.ReLU(), torch.ones(20), args=flag.replace("--dtype", "--dtype float16"))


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

    class Writer(nn.Module):
        def __init__(self):
            super().__init__()
            self.total, self.norm = nn.Buffer(torch.ones(2, 6, 20)), nn.BatchNorm1d(20, affine=False)

        def forward(self, x, y):
            wrong = x.log1p()
            torch._foreach_add_([self.total[1], y], [wrong, wrong])
            self.norm(wrong)
            return x * 2

    torch.export.save(torch.export.export(Writer(), (torch.rand(6, 20), torch.rand(6, 20))), "net.pt2")
    result = report(1, "bisect", "net.pt2", *words)
    assert result["model"]["stage"] == "inductor" and [each["node"] for each in result["culprits"]] == [
        "log1p"
    ]
    failed = {each["sample"] for each in result["results"] if each["op"] == "model" and each["failures"]}
    assert failed == {"b_total", "y", "b_norm_running_mean", "b_norm_running_var"}
    assert result["culprits"][0]["confirmed"]
    call(1, "sh", "-c", result["culprits"][0]["replay"])
