"""check() in a process whose forks can run no backward pass, as on any machine with a GPU.

A backward pass starts a thread for each device, so the out-of-tree device stands in for the GPU.
"""

import functools
import importlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from programs import BUILD, CROSSREF, call, failed_checks, report
from torch_crossref import InputError, check

TOY = BUILD / "lib/libtoy-device.so"
START = f"""import torch
torch.ops.load_library({str(TOY)!r})
torch.ones(1, requires_grad=True).sum().backward()
"""
FEW = {"dtypes": "float32", "samples": "layout/*contiguous", "raises": False}


@pytest.fixture(autouse=True, scope="module")
def after_a_backward_pass(request):
    if any(each.path != request.path for each in request.session.items):
        pytest.skip("autograd starts its threads only once, so these tests need a process of their own")
    exec(START)  # noqa: S102
    assert torch.ops._crossref.has_autograd_threads()


def failures(kernel, reference, **options):
    """The checks that fail. Each run must have judged a gradient."""
    result = check(kernel, reference, **FEW | options)
    found = failed_checks(result.results)
    assert found or (result.passed and any("gradient" in each["passed"] for each in result.results)), result
    return found


def square_with_slope(slope):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0] * slope

    return Square


def test_a_wrong_gradient_is_found():
    assert failures(square_with_slope(2), lambda x: x * x) == set()
    assert failures(square_with_slope(3), lambda x: x * x) == {"gradient"}


def test_views_in_a_closure_still_share_their_memory():
    whole = torch.zeros(4)
    part = whole[2:3]

    def kernel(x):
        whole.fill_(2)
        return x * part[0].clone()

    assert failures(kernel, lambda x: x * 2) == set()
    assert whole.sum() == 0


def test_modules_and_compiled_functions():
    norm = torch.nn.LayerNorm(8)
    assert failures(norm, torch.nn.LayerNorm(8), example=(torch.randn(3, 8),), samples="example*") == set()

    def doubling(graph, inputs):
        return lambda *values: [2 * each for each in graph(*values)]

    assert failures(torch.compile(lambda x: x.sin(), backend=doubling), lambda x: 2 * x.sin()) == set()


@torch.library.custom_op("transferred::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x * x * x


@functools.cache
def slope():
    return 3


cube.register_fake(lambda x: torch.empty_like(x))
cube.register_autograd(
    lambda context, gradient: gradient * slope() * context.saved_tensors[0] ** 2,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def test_a_custom_op_as_an_object_by_name_and_by_a_computed_name():
    name = "CUBE"
    for kernel in (
        cube,
        lambda x: torch.ops.transferred.cube(x),
        lambda x: getattr(torch.ops.transferred, name.lower())(x),
    ):
        assert failures(kernel, lambda x: x**3) == set()


def test_what_a_script_adds_to_an_op_of_a_library():
    Path("adding.py").write_text(
        "import torch\nlibrary = torch.library.Library('adding', 'DEF')\n"
        "library.define('twice(Tensor x) -> Tensor')\nlibrary.impl('twice', lambda x: x + x, 'CPU')\n"
    )
    sys.path.insert(0, os.getcwd())
    importlib.import_module("adding")
    torch.library.register_fake("adding::twice", lambda x: torch.empty_like(x))
    torch.library.register_autograd("adding::twice", lambda context, gradient: 3 * gradient)
    assert failures("adding::twice", lambda x: 2 * x) == {"gradient"}


def test_a_package_has_the_state_that_the_caller_gave_it(monkeypatch):
    Path("scaling").mkdir()
    Path("scaling/__init__.py").write_text("from .inner import scale\n")
    Path("scaling/inner.py").write_text(
        "import threading\nfrom . import options\nLOCK = threading.Lock()\n"
        "class Offset:\n  value = 0\n"
        "def product(x): return x * options.FACTOR\n"
        "def scale(x):\n  with LOCK: return product(x) + Offset.value\n"
    )
    Path("scaling/options.py").write_text("FACTOR = 2\n")
    for file in Path("scaling").iterdir():
        os.utime(file, (0, 0))
    monkeypatch.syspath_prepend(os.getcwd())
    scaling = importlib.import_module("scaling")
    assert failures(scaling.scale, lambda x: x * 2) == set()
    monkeypatch.setattr(scaling.options, "FACTOR", 3)
    monkeypatch.setattr(scaling.inner.Offset, "value", 1)
    assert failures(scaling.scale, lambda x: x * 3 + 1) == set()
    monkeypatch.setattr(scaling.inner, "product", lambda x: -x)
    assert failures(scaling.scale, lambda x: 1 - x) == set()


def test_a_module_that_was_edited_runs_as_it_was_imported(monkeypatch):
    Path("edited").mkdir()
    Path("edited/__init__.py").write_text("def kernel(x): return x * 2\n")
    monkeypatch.syspath_prepend(os.getcwd())
    edited = importlib.import_module("edited")
    Path("edited/__init__.py").write_text("def kernel(x): return x * 300\n")
    assert failures(edited.kernel, lambda x: x * 2) == set()


def test_what_cannot_be_sent_is_never_a_pass():
    lock = threading.Lock()

    def kernel(x):
        with lock:
            return square_with_slope(3).apply(x)

    with pytest.raises(InputError, match=r"has run a backward pass.*_thread\.lock.*\nWith isolate=False"):
        check(kernel, lambda x: x * x, **FEW)
    assert failures(kernel, lambda x: x * x, isolate=False) == {"gradient"}
    assert check(kernel, lambda x: x * x, settings={"gradients": False}, **FEW).passed


@pytest.mark.filterwarnings("ignore")
def test_an_override_of_an_aten_kernel_is_not_lost():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("erfinv", lambda x: x.clone(), "CPU")
        assert not check("aten::erfinv", **FEW).passed


def test_a_hang_has_a_timeout_and_a_compiler_does_not():
    def building(x, built=[]):  # noqa: B006
        if not built:
            built.append(subprocess.run(["sleep", "1"], check=True))
        return -x

    one = {
        "samples": "size/scalar",
        "like": "aten::neg",
        "timeout": 0.5,
        "dtypes": "float32",
        "raises": False,
    }
    assert check(building, **one).passed
    assert failed_checks(check(lambda x: time.sleep(60), **one).results) == {"timeout"}


def test_an_import_that_runs_a_backward_pass():
    Path("ops.py").write_text(
        START + "@torch.library.custom_op('late::neg', mutates_args=())\n"
        "def neg(x: torch.Tensor) -> torch.Tensor: return -x\n"
        "neg.register_fake(lambda x: torch.empty_like(x))\n"
        "neg.register_autograd(lambda context, gradient: gradient)\n"
    )
    words = ("--import", "ops.py", "--backend", "cpu")
    result = report(1, "run", *words, "--like", "aten::neg", "--dtype", "float32", "--sample", "size/*")
    assert failed_checks(result["results"]) == {"gradient"}
    case = next(Path("failures").rglob("*.json"))
    assert "gradient" in call(0, CROSSREF, "shrink", case, *words)
