"""The program on the virtual GPU: as simcuda, and as if the device were real and named no fault."""

import json
import os
from pathlib import Path

import pytest
import torch
from children import CROSSREF, place_of, simulate, simulate_script

HERE = Path(__file__).parent
SOURCE = HERE / "backend_ops.cu"
STAND_INS = CROSSREF.parents[1] / "tests/cli/libstand_ins.so"
HABITS = ["sound", "empty_grid", "wild_write", "asserts", "skips_first", "texture"]


def crossref(*words):
    """The finished program, with this Python's LibTorch, and its results by their samples."""
    env = {"CROSSREF_TORCH_LIB": str(Path(torch.__file__).parent / "lib")}
    done = simulate(CROSSREF, *words, "-j1", "--json=report.json", env=env)
    rows = json.loads(Path("report.json").read_text())["results"] if os.path.exists("report.json") else []
    return done, rows


def replay(backend, cases):
    """Each case is a habit, and an outcome if that is not the reference's."""
    Path("cases.json").write_text(
        json.dumps(
            [
                {
                    "format": 1,
                    "op": "habits::relu",
                    "like": "aten::relu",
                    "sample": case,
                    "args": {
                        "self": {"dtype": "float32", "sizes": [2], "values": [-1, 2]},
                        "habit": HABITS.index(case.split("/")[0]),
                    },
                }
                | ({"outcome": "error"} if case.endswith("/invalid") else {})
                for case in cases
            ]
        )
    )
    loads = ["--load", SOURCE, "--gpu-flag=-DFLOOR=0", *["--load", STAND_INS] * (backend != "simcuda")]
    done, rows = crossref("replay", "cases.json", "--backend", backend, *loads)
    assert rows or done.returncode == 2, done.stdout
    return done, {
        row["sample"]: {each["check"] for each in row.get("failures", [])} or row["status"] for row in rows
    }


def test_the_fused_kernels_pass_as_nvcc_compiles_them():
    done, rows = crossref("run", "--backend=simcuda", "--op=fused::*", "--sample=layout/*/contiguous")
    assert done.returncode == 0, done.stdout
    assert len({(row["op"], row["dtype"]) for row in rows if "gpu" in row.get("passed", [])}) == 30


def test_attention_takes_tensor_cores_in_the_half_types_and_passes():
    done, rows = crossref(
        "run", "--backend=simcuda", "--backend=sim32", "--op=fused::attention", "--sample=*tiles/*"
    )
    assert done.returncode == 0 and {row["status"] for row in rows} == {"pass"}, done.stdout
    # Only the kernel for tensor cores rounds its probabilities.
    rounding = {
        (row["backend"], row["dtype"]) for row in rows if "rounded_intermediate" in row.get("allowances", [])
    }
    assert rounding == {("simcuda", "float16"), ("simcuda", "bfloat16")}


def test_loaded_source_is_checked():
    _, verdicts = replay("simcuda", [*HABITS[:5], "asserts/invalid", "wild_write/invalid"])
    assert "memory" in verdicts.pop("skips_first")
    assert verdicts == {
        "sound": "pass",
        "empty_grid": {"gpu"},
        "wild_write": {"gpu"},
        "asserts": {"error"},
        "asserts/invalid": "pass",
        "wild_write/invalid": {"gpu"},
    }


def test_a_refusal_ends_the_run_with_its_name_and_line():
    done, _ = replay("simcuda", ["sound", "texture"])
    assert done.returncode == 2 and "txq" in done.stdout and place_of("is refused", SOURCE) in done.stdout


@pytest.mark.skipif(not STAND_INS.exists(), reason="the tests' plug-ins are not built")
def test_a_real_devices_errors_are_told_apart():
    cases = ["empty_grid", "sound", "asserts/invalid", "wild_write/invalid", "asserts", "skips_first"]
    _, verdicts = replay("as_if_real", cases)
    assert "memory" in verdicts.pop("skips_first")
    assert verdicts == {
        "sound": "pass",
        "empty_grid": {"gpu"},
        "asserts": {"error"},
        "asserts/invalid": "pass",
        "wild_write/invalid": {"crash"},
    }


@pytest.mark.skipif(not STAND_INS.exists(), reason="the tests' plug-ins are not built")
def test_a_refusal_in_check_and_an_illegal_access_in_a_real_devices_backward_pass():
    """They share a process, which is slow to start."""
    done = simulate_script(f"""
        import sys, torch
        sys.path.append({str(HERE)!r})
        from backend_kernels import square, with_backward
        from torch_crossref import InputError, check

        example = torch.randn(5, 37, device="cuda")
        options = dict(example=example, dtypes="float32", samples="example*", isolate=False, raises=False)
        try:
            check(square("refused"), torch.square, **options)
        except InputError as error:
            print(error)
        kernel = with_backward(square("overread"))
        print(check(kernel, torch.square, backend="as_if_real", args=["--load={STAND_INS}"], **options))
    """)
    assert place_of("# is refused", HERE / "backend_kernels.py") in done.stdout, done.stdout
    assert "cannot simulate python::launch on simcuda" in done.stdout
    assert "crash: in the backward pass, it broke the device's context" in done.stdout
