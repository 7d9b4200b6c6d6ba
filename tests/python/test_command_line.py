"""`python -m torch_crossref`, and the plain program where it needs Python."""

import json
import sys
from pathlib import Path

from programs import CROSSREF, call, failed_checks, report

OPS = """
import torch

torch.set_default_dtype(torch.float64)

@torch.library.custom_op("mine::tanh", mutates_args=())
def tanh(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous().tanh()

tanh.register_fake(lambda x: torch.empty_like(x))
"""


def test_import_loads_ops_and_their_fake_kernels_and_a_failure_replays():
    Path("ops.py").write_text(OPS)
    words = ("run", "--import", "ops.py", "--like", "aten::tanh", "--dtype", "int8", "--json", "report.json")
    call(1, sys.executable, "-m", "torch_crossref", *words)
    result = json.loads(Path("report.json").read_text())
    assert result["env"]["meta_kernels"] == "python"
    failures = [each for each in result["results"] if each["status"] == "fail"]
    # The file's default dtype is not the one that is pinned, so the real kernel gives the right one.
    assert "dtype" not in failed_checks(failures) and "meta" in failed_checks(failures)
    assert "meta: " in call(1, "sh", "-c", failures[0]["replay"])


def test_a_journal_is_not_resumed_once_a_module_behind_the_kernel_has_changed():
    Path("ops.py").write_text("import inner")
    Path("inner.py").write_text(OPS.replace(".contiguous()", ""))
    words = (
        CROSSREF,
        "run",
        "--import",
        "ops.py",
        "--like",
        "tanh",
        "--dtype",
        "int8",
        "--journal",
        "journal",
    )
    # A run that cannot write its report keeps its journal.
    call(2, *words, "--json", "/dev/full")
    Path("inner.py").write_text(OPS.replace(".contiguous()", ".add(100)"))
    assert "the code loaded for cpu is" in call(2, *words, "--resume")


def test_python_gives_meta_kernels_to_ops_that_libtorch_cannot_run_on_meta():
    words = ("run", "--op", "convolution", "--op", "relu", "--sample", "layout/*", "--dtype", "float32")
    assert all("meta" in each["skipped"] for each in report(0, *words)["results"])
    assert all("meta" in each["passed"] for each in report(0, *words, "--python")["results"])


def test_an_error_in_an_imported_file_names_its_line():
    Path("broken.py").write_text("import math\nmath.sqrt(-1)\n")
    assert "broken.py:2: cannot import it: ValueError" in call(2, CROSSREF, "list", "--import", "broken.py")


def test_op_db_is_a_source_of_samples():
    result = report(
        0, "run", "--op-db", "nn.functional.gelu", "--op-db", "linalg.cholesky", "--backend", "cpu"
    )
    references = {row["op"]: row["reference"] for row in result["ops"]}
    assert references["aten::gelu"] == "eigen" and references["aten::linalg_cholesky_ex"] == "aten_float64"
    assert all(each["sample"].startswith("op_db/") for each in result["results"])
