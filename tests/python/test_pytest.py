"""suite() and the plug-in, in a pytest of their own."""

import json
import re
import sys
from pathlib import Path

from programs import BUILD, ROOT, call

SUITES = """
import torch, torch_crossref

def relu(x):
    if x.dtype == torch.bfloat16:
        raise TypeError("no bfloat16")
    return x.where(x > 0, 0) if x.dtype == torch.float16 else x.relu()

def sigmoid(x):
    if x.dtype != torch.float32:
        raise TypeError("only float32")
    return x.sigmoid()

def tanh(x):
    return x.tanh()

def exp(x):
    return x.exp() * 1.001

DTYPES = ["float32", "float16", "bfloat16"]
test_relu = torch_crossref.suite(relu, like="relu", dtypes=DTYPES, refuses="no bfloat16", expect="known.json")
test_sigmoid = torch_crossref.suite(sigmoid, lambda x: x.sigmoid(), refuses="only float32")
test_tanh = torch_crossref.suite(tanh, like="aten::tanh", dtypes="float32", expect="known.json")
test_exp = torch_crossref.suite(exp, lambda x: x.exp(), dtypes="float32")
"""


def outcomes(status, *words):
    printed = call(status, sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", *words)
    lines = [line for line in printed.splitlines() if "%]" in line]
    return printed, {
        re.search(r"\w+-cpu-\w+|cuda", line)[0]: re.search(r"PASSED|FAILED|XFAIL|SKIPPED", line)[0]
        for line in lines
    }


def test_each_dtype_is_a_test_and_tables_are_strict_xfails_under_xdist():
    Path("test_kernels.py").write_text(SUITES)
    entries = [
        {"op": f"python::{op}", "check": "nonfinite", "reason": "it drops NaN"} for op in ("relu", "tanh")
    ]
    Path("known.json").write_text(json.dumps({"format": 1, "backend": "cpu", "expect": entries}))
    printed, found = outcomes(1, "-n", "2")
    assert found == {
        "relu-cpu-float32": "PASSED",
        "relu-cpu-float16": "XFAIL",
        "relu-cpu-bfloat16": "FAILED",
        "sigmoid-cpu-float32": "PASSED",
        "sigmoid-cpu-float16": "SKIPPED",
        "sigmoid-cpu-bfloat16": "SKIPPED",
        "tanh-cpu-float32": "FAILED",
        "exp-cpu-float32": "FAILED",
    }
    assert "[XPASS(strict)] unexpected success: known.json: expect[1]" in printed and "noise units" in printed


def test_the_flags_of_a_run_give_tests_without_a_test_file():
    spec = ROOT / "examples/specs/per_token_fp8_quant.json"
    flags = (
        f"--load {BUILD}/lib/libexample-kernels.so --spec {spec} --op examples::per_token_fp8_quant_faulty"
    )
    _, found = outcomes(1, f"--crossref={flags} --backend cpu --dtype float32,float16", "-n", "2")
    assert found == {
        "per_token_fp8_quant_faulty-cpu-float32": "PASSED",
        "per_token_fp8_quant_faulty-cpu-float16": "FAILED",
    }


def test_checks_are_selected_by_their_ids_and_left_out_of_a_run_of_one_file():
    Path("pytest.ini").write_text("[pytest]\ncrossref = --op neg --backend cpu --dtype int8,int16\n")
    Path("test_other.py").write_text("def test(): pass\n")

    def collected(*words, status=0):
        printed = call(status, sys.executable, "-m", "pytest", "-q", "--co", "-p", "no:cacheprovider", *words)
        return [line for line in printed.splitlines() if "::" in line]

    other, first, _ = collected()
    assert collected("test_other.py") == [other]
    assert collected(first) == [first]
    assert "there is no test crossref::aten::abs" in "".join(collected("crossref::aten::abs", status=2))


def test_no_test_passes_on_cases_that_it_has_not_run():
    Path("test_kernels.py").write_text(
        "import torch_crossref as c\n"
        "test_other_dtype = c.suite('aten::gelu', dtypes='int8')\n"
        "test_one_of_two = c.suite('aten::silu', dtypes=['float32', 'int8'])\n"
        "def picky(x): assert x.numel() < 2, 'no'; return -x\n"
        "test_refuses_each_dtype = c.suite(picky, lambda x: -x, refuses='no')\n"
        "test_idle_shard = c.suite('aten::neg', dtypes='int8', samples='size/scalar', args='--shard=2/2')\n"
    )
    printed = call(1, sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
    assert "5 failed, 1 passed, 1 skipped" in printed and "nothing was checked" in printed


def test_the_plug_in_does_not_import_torch():
    Path("test_plain.py").write_text(
        "import sys\ndef test(): assert 'torch_crossref' in sys.modules and 'torch' not in sys.modules"
    )
    call(0, sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
