"""A slice of ci/cuda-host-rules, which holds the registry's rules against ATen's CUDA host code."""

import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "ci/cuda-host-rules"


def hold(*flags):
    done = subprocess.run(
        [SCRIPT, "report.json", "-j", "1", *flags],
        env={**os.environ, "CROSSREF_CUDA_PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return done, json.loads(Path("report.json").read_text())


def test_the_rules_for_cuda_agree_and_no_case_passes():
    ops = [
        "_int_mm",
        "conv1d",
        "max.dim_max",
        "max_unpool2d",
        "median.dim",
        "native_batch_norm_backward",
        "native_dropout_backward",
        "nonzero",
    ]
    done, report = hold("--dtype", "float32", "--dtype", "int8", *(f"--op=aten::{op}" for op in ops))
    assert done.returncode == 0, done.stdout
    assert {row["backend"] for row in report["results"]} == {"cuda-host-code"}
    assert {row["status"] for row in report["results"]} <= {"skip", "xfail"}
    assert not any("element" in row.get("passed", []) for row in report["results"])
    compared = {row["op"] for row in report["results"] if "stride" in row.get("passed", [])}
    assert compared == {f"aten::{op}" for op in ops if op != "nonzero"}


def test_group_norm_takes_the_statistics_that_its_samples_give_it():
    _, report = hold("--dtype=bfloat16", "--op=aten::native_group_norm_backward", "--sample=channels/*")
    assert all("shape" in row["passed"] for row in report["results"])


def test_a_difference_that_is_not_listed_fails():
    done, _ = hold("--dtype=float32", "--op=aten::_fft_r2c", "--sample=invalid/*", "--no-expect")
    assert done.returncode == 1 and "dim_far_out_of_range" in done.stdout, done.stdout
