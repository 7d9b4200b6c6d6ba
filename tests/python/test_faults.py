"""The shrunk cases of LibTorch's faults, and the scripts that show them with PyTorch alone."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from programs import CROSSREF, ROOT, call, failed_checks, report

# One import of PyTorch serves all scripts. It prints those that see no fault, or are broken themselves.
RUN_SCRIPTS = """
import os, runpy, sys, torch, torch._subclasses.fake_tensor
for script in sys.argv[1:]:
    if os.fork() == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
        try:
            runpy.run_path(script, run_name="__main__")
        except (SyntaxError, NameError, AttributeError, TypeError):
            os._exit(0)
        except Exception:
            os._exit(1)
        os._exit(0)
    if os.wait()[1] == 0:
        print("sees no fault:", script, flush=True)
"""
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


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
    for line, result in zip(lines, results, strict=True):
        # A case's comment is the check that it fails.
        if (check := json.loads(line)["comment"]) in failed_checks([result]):
            live[check].append(line)
    # Some need an instruction set.
    assert sum(map(len, live.values())) >= len(lines) - 1 - len(lines) // 10
    for check, cases in live.items():
        Path("live.jsonl").write_text("\n".join(cases))
        call(0, CROSSREF, "shrink", "live.jsonl", "--check", check, "--time", "1e-9", *flags)
    scripts = sorted(Path("failures").glob("*.py"))
    assert len(scripts) == sum(map(len, live.values()))
    blind = [
        line
        for line in call(0, sys.executable, "-c", RUN_SCRIPTS, *scripts).splitlines()
        if "sees no fault" in line
    ]
    # What lies past a buffer is up to the allocator.
    assert len(blind) <= (len(live["memory"]) + len(live["crash"])) // 8, blind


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
