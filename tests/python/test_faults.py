"""The shrunk cases of LibTorch's faults, and the scripts that show them with PyTorch alone."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from programs import ROOT, call, failed_checks, report

# One import of PyTorch serves all scripts. Each leaves its standard error beside it, and this prints the
# exit statuses. That also works for a script that restarts Python to check the heap. A corrupted heap can
# deadlock the C library instead of aborting it, so an alarm ends each script.
RUN_SCRIPTS = """
import json, os, runpy, signal, sys, traceback, torch, torch._subclasses.fake_tensor
statuses = {}
for script in sys.argv[1:]:
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(os.open(script + ".err", os.O_WRONLY | os.O_CREAT), 2)
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    statuses[script] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
print(json.dumps(statuses))
"""
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}

#: The cases that need not fail on every machine, by op and sample.
NOT_ON_EVERY_MACHINE = {
    # These need a processor with VNNI.
    ("aten::_int_mm", "layout/5x7x6/self:expanded"),
    ("aten::_int_mm", "size/1x40x48"),
    # These need AVX-512.
    ("aten::addmv", "scalars/70x67/alpha=0"),
    ("aten::convolution", "special_values/nan_tail/2d/2x5x6x9/o7/k3/p1/input"),
    ("aten::convolution_backward", "special_values/nan_body/2d/2x9x5x6/o9/k3/s2/p1/g9/grad_output"),
    ("aten::gelu", "special_values/inf_body/131"),
}
#: It writes 2 bytes past a tensor, which may be padding that the C library does not check.
SCRIPT_MAY_PASS = ("aten::max_pool2d", "memory")


def shows_fault(row, status):
    """Whether the script of a shrunk case has ended in the way that its failure describes."""
    check = row["check"]
    if check == "crash" or status < 0:
        return status < 0 and check in ("crash", "memory")
    if status == 0:
        return (row["op"], check) == SCRIPT_MAY_PASS
    last_traceback = Path(row["script"] + ".err").read_text().split("Traceback (most recent call last):")[-1]
    kind, text = re.search(r"^(?:\w+\.)*(\w+)(?:: (.*))?$", last_traceback, re.MULTILINE).groups("")
    message = next(failure["message"] for failure in row["failures"] if failure["check"] == check)
    if " raises" in message.partition(":")[0]:
        return text != "" and text[:60] in message
    return kind == "AssertionError" or (kind, check) == ("GradcheckError", "gradient")


@pytest.mark.skipif(not torch.__version__.startswith("2.14."), reason="the faults are those of 2.14")
@pytest.mark.parametrize(
    ("name", "flags", "variables"), [("cpu", [], {}), ("python", ["--python"], {}), ("avx2", [], AVX2)]
)
def test_each_live_fault_has_a_script_that_fails(name, flags, variables, monkeypatch):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    path = ROOT / f"tests/faults/{name}.jsonl"
    lines = path.read_text().splitlines()
    results = report(1, "replay", path, "--backend", "cpu", "--no-expect", *flags)["results"]
    live = defaultdict(list)
    gone = set()
    for line, result in zip(lines, results, strict=True):
        case = json.loads(line)
        # A case's comment is the check that it fails.
        if case["comment"] in failed_checks([result]):
            live[case["comment"]].append(line)
        else:
            gone.add((case["op"], case["sample"]))
    assert gone <= NOT_ON_EVERY_MACHINE
    rows = []
    for check, cases in live.items():
        Path("live.jsonl").write_text("\n".join(cases))
        rows += report(0, "shrink", "live.jsonl", "--check", check, "--time", "1e-9", *flags)["results"]
    scripts = {row["script"] for row in rows} - {None}
    assert len(scripts) == sum(map(len, live.values()))
    statuses = json.loads(call(0, sys.executable, "-c", RUN_SCRIPTS, *sorted(scripts)).splitlines()[-1])
    assert [row["script"] for row in rows if not shows_fault(row, statuses[row["script"]])] == []


@pytest.mark.skipif(not torch.__version__.startswith("2.14."), reason="the faults are those of 2.14")
@pytest.mark.parametrize("check", ["element", "determinism"])
def test_a_script_shows_a_stray_read_even_if_the_heap_holds_the_right_value(check, monkeypatch):
    lines = (ROOT / "tests/faults/cpu.jsonl").read_text().splitlines()
    Path("median.json").write_text(next(line for line in lines if "aten::median.dim" in line))
    (row,) = report(0, "shrink", "median.json", "--check", check, "--time", "1e-9")["results"]
    # The C library then fills new blocks with bytes of 1, which is also the median.
    monkeypatch.setenv("MALLOC_PERTURB_", "254")
    assert "AssertionError" in call(1, sys.executable, row["script"])


DOUBLED_SOFTMAX = """
import torch

library = torch.library.Library("aten", "IMPL")


def doubled(x, dim, half_to_float, *, out):
    return out.resize_(x.shape).copy_(2 * (x - x.logsumexp(dim, keepdim=True)).exp())


library.impl("_softmax.out", doubled, "CPU")
"""
LARGER_PRODUCT = """
import torch

library = torch.library.Library("aten", "IMPL")
library.impl("prod", lambda x, dtype=None: (1.5 * x.double().flatten().prod(0)).to(dtype or x.dtype), "CPU")
"""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (DOUBLED_SOFTMAX, ["fuzz", "--time", "1e-9", "--op", "_softmax.out", "--dtype", "float32"]),
        (LARGER_PRODUCT, ["run", "--sample", "size/*", "--op", "prod", "--dtype", "bfloat16"]),
    ],
    ids=["softmax", "prod"],
)
def test_an_entry_for_a_known_fault_hides_no_new_one(source, words):
    Path("planted.py").write_text(source)
    results = report(1, *words, "--import", "planted.py", "--backend", "cpu")["results"]
    failures = [failure for result in results for failure in result["failures"]]
    assert any(failure["check"] == "element" and "expected" not in failure for failure in failures)


def test_the_manual_counts_the_faults_that_it_lists():
    page = (ROOT / "docs/libtorch-faults.md").read_text()
    counts = re.findall(r"^\| \[(.+?)\]\(#.+?\) \| (\d+) \|", page, re.MULTILINE)
    assert len(counts) > 1
    for kind, count in counts:
        section = page.split(f"\n## {kind}\n")[1].split("\n## ")[0]
        assert section.count("\n| ") - 1 == int(count), kind
