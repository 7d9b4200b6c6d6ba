"""Kernels that are no Python: a pybind extension, and Triton under its interpreter."""

import importlib
import os
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from programs import call, failed_checks, report
from torch_crossref import InputError, check

EXTENSION = """
#include <ATen/core/Tensor.h>
#include <torch/csrc/utils/pybind.h>
PYBIND11_MODULE(extension, module) {
  module.def("softmax", [](const at::Tensor& x, int64_t dim) { return x.softmax(dim); });
  module.def("scale", [](const at::Tensor& x, double by) { return x.mul(static_cast<int>(by)); });
}
"""

TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, out, width, BLOCK: tl.constexpr, OTHER: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < width
    row = tl.load(x + at, mask=inside, other=OTHER).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), mask=inside)

def softmax(x, other=-float("inf")):
    x = x.contiguous()
    out = torch.empty_like(x)
    kernel[(x.shape[0],)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]), other)
    return out
"""


def test_a_pybind_extension_is_called_by_the_signature_in_its_docstring(monkeypatch):
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        pytest.skip("Python's headers are not installed")
    Path("extension.cpp").write_text(EXTENSION)
    lib = Path(torch.__file__).parent / "lib"
    includes = [f"-I{folder}" for folder in (*report(0, "env")["torch_include"], headers)]
    libraries = [lib / f"lib{name}.so" for name in ("torch_python", "torch_cpu", "c10")]
    call(
        0,
        "c++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        *includes,
        "extension.cpp",
        *libraries,
        "-o",
        "extension.so",
    )
    monkeypatch.setattr(sys, "path", [os.getcwd(), *sys.path])
    extension = importlib.import_module("extension")
    assert check(extension.softmax, like="aten::_softmax", dtypes="float32").summary["pass"] > 200
    wrong = check(
        extension.scale, reference=lambda x, by: x * by, example=(torch.ones(3, 4), 2.5), raises=False
    )
    assert "element" in failed_checks(wrong.failures)


@pytest.fixture
def module(monkeypatch):
    pytest.importorskip("triton")
    Path("triton_softmax.py").write_text(TRITON)
    monkeypatch.setattr(sys, "path", [os.getcwd(), *sys.path])
    return importlib.import_module("triton_softmax")


def test_the_interpreter_is_not_blamed_on_the_kernel_where_there_are_many_rows(module):
    spec = {"dtypes": ["float32"], "args": {"x": ["rows", "n"]}}
    samples = ["*rows=65537*", "size/rows=2"]
    results = check(module.softmax, lambda x: x.softmax(-1), spec=spec, samples=samples).results
    assert [each["status"] for each in results] == ["pass", "skip", "skip"]
    assert "too slow for more than 4096 rows" in results[-1]["message"]


def test_a_triton_kernel_runs_under_the_interpreter(module):
    # The interpreter takes milliseconds for each row.
    spec = {"dtypes": ["float32", "float16"], "sizes": {"rows": {"max": 9}}, "args": {"x": ["rows", "n"]}}
    options = {"reference": lambda x: x.softmax(-1), "spec": spec}
    assert check(module.softmax, **options).summary["pass"] > 100
    padded_with_zeros = check(lambda x: module.softmax(x, 0.0), **options, samples="size/*", raises=False)
    assert "element" in failed_checks(padded_with_zeros.failures)
    with pytest.raises(InputError, match="the function that launches it"):
        check(module.kernel, **options)
