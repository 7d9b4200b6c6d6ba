"""Workers for a caller or an import that has started the driver."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from torch_crossref import InputError, check

FEW = {"dtypes": "float32", "samples": "example*", "raises": False}
FACTOR = tl.constexpr(2.0)


@pytest.fixture(autouse=True, scope="module")
def after_a_backward_pass():
    torch.ones(1, device="cuda", requires_grad=True).sum().backward()


def failed_checks(results):
    return {failure["check"] for result in results for failure in result["failures"]}


@triton.jit
def doubled(x):
    return x * FACTOR


@triton.autotune([triton.Config({"BLOCK": 64})], key=["count"])
@triton.jit
def scale_kernel(x, weight, y, count, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, doubled(tl.load(x + i, i < count)) * tl.load(weight + i.to(tl.int64) * stride), i < count)


def scale(x, weight, stride=0):
    x, y = x.contiguous(), torch.empty(x.shape, device=x.device)
    scale_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, weight, y, x.numel(), stride)
    return y


def scaling(weight, backward_weight):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return scale(x, weight)

        @staticmethod
        def backward(context, gradient):
            return scale(gradient, backward_weight)

    return Scale


def test_a_triton_function_that_holds_tensors_of_the_second_device():
    three, four, x = (
        torch.full(sizes, value, device="cuda:1")
        for sizes, value in [((1,), 3.0), ((1,), 4.0), ((5, 9), 1.5)]
    )
    sound = check(scaling(three, three), lambda x: x * 6, example=(x,), **FEW)
    assert sound.passed and {"gpu", "gradient"} <= set(sound.results[0]["passed"]), sound
    assert "ran in this process" not in str(sound)
    faulty = check(scaling(three, four), lambda x: x * 6, example=(x,), **FEW)
    assert failed_checks(faulty.results) == {"gradient"}


def test_a_fault_and_a_hang_leave_the_caller_alone():
    weight, x = torch.ones(1, device="cuda"), torch.ones(70, device="cuda")
    stray = check(lambda x: scale(x, weight, 1 << 30), lambda x: x * 2, example=(x,), **FEW)
    assert "gpu" in failed_checks(stray.results) and "test_workers.py:" in str(stray)
    hang = check(lambda x: time.sleep(600), lambda x: x, example=(x,), timeout=0.3, **FEW)
    assert failed_checks(hang.results) == {"timeout"}
    assert scale(x, weight).sum().item() == 140


def test_compiling_is_no_timeout(monkeypatch):
    """Triton's compiler calls the constexpr function, and the cache is empty."""
    monkeypatch.setenv("TRITON_CACHE_DIR", os.path.abspath("triton"))

    @triton.constexpr_function
    def slowly(value):
        __import__("time").sleep(3)
        return value

    @triton.jit
    def negate(x, y):
        tl.store(y, tl.load(x) * slowly(-1))

    def kernel(x):
        negate[(1,)](x, y := torch.empty_like(x))
        return y

    result = check(kernel, lambda x: -x, example=(torch.ones(1, device="cuda"),), timeout=2, **FEW)
    assert result.passed, result


def test_what_cannot_be_sent_is_refused():
    stream = torch.cuda.Stream()
    with pytest.raises(InputError, match=r"has started the GPU's driver.*Stream.*\nWith isolate=False"):
        check(lambda x: stream and x, lambda x: x, example=(torch.ones(2, device="cuda"),), **FEW)


KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def negate(x, y, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, -tl.load(x + i, i < min(count, 1000)), i < count)

@torch.library.custom_op("mine::neg", mutates_args=(), device_types="cuda")
def neg(x: torch.Tensor) -> torch.Tensor:
    y = x.new_empty(x.shape)
    negate[(triton.cdiv(x.numel(), 256),)](x.contiguous(), y, x.numel(), 256)
    return y

neg.register_fake(lambda x: x.new_empty(x.shape))
"""


def without_simulation(*command):
    """Runs it as from a shell that is not under `crossref simulate`."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    return subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True, check=False, timeout=600
    )


def write_cases():
    rows = (
        {"format": 1, "op": "mine::neg", "like": "aten::neg", "sample": str(size), "seed": 0}
        | {"args": {"x": {"dtype": "float32", "sizes": [size], "fill": "normal"}}}
        for size in (10, 1001)
    )
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, rows)))


def test_an_import_that_starts_the_driver():
    starts = (
        "import torch.utils.cpp_extension\n"
        "assert torch.cuda.is_available() and not torch.ops._crossref.has_started_driver()\n"
        "torch.ones(1, device='cuda', requires_grad=True).sum().backward()\n"
    )
    Path("kernels.py").write_text(KERNELS + starts)
    write_cases()
    words = ("cases.jsonl", "--import", "kernels.py", "--backend", "simcuda", "--json", "report.json")
    done = without_simulation("-m", "torch_crossref", "replay", *words)
    assert done.returncode == 1, done.stdout + done.stderr
    results = json.loads(Path("report.json").read_text())["results"]
    assert [each["status"] for each in results] == ["pass", "fail"]


def test_a_script_without_a_guard_or_a_gpu():
    Path("script.py").write_text(
        KERNELS + "import torch_crossref\nprint('started')\n"
        "result = torch_crossref.check(neg, like='neg', cases='cases.jsonl', backend='simcuda', raises=0)\n"
        "print([each['status'] for each in result.results])\n"
    )
    write_cases()
    done = without_simulation("script.py")
    assert done.stdout == "started\n['pass', 'fail']\n", done.stderr
