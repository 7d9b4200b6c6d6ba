"""Given only the call that a newcomer would make, crossref catches each faulty kernel and no sound one.

`pytest tests/zoo/python -k NAME` runs one entry, and `-k witness` shows in plain PyTorch which are faulty.
"""

import importlib

import pytest
from torch_crossref import check

FAMILIES = (
    "norms",
    "attention",
    "losses",
    "activations",
    "products",
    "routing",
    "sequences",
    "state",
    "gradients",
    "modules",
)
ENTRIES = [entry for family in FAMILIES for entry in importlib.import_module(family).zoo]
FAULTY = [entry for entry in ENTRIES if entry.fails]
SOUND = [entry for entry in ENTRIES if not entry.fails]

#: The greatest share of a sound kernel's cases that may be skipped.
MOST_SKIPPED = 0.2


def each_of(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


@pytest.fixture
def report(entry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return check(entry.kernel, **entry.keywords(), args=["-j1"], raises=False)


def test_names_are_unique():
    assert len({entry.name for entry in ENTRIES}) == len(ENTRIES)


@each_of(ENTRIES)
def test_witness_holds(entry):
    assert entry.is_right_on(entry.witness) == (not entry.fails)


@each_of(FAULTY)
def test_faulty_kernel_is_caught(entry, report):
    failed = {failure["check"] for result in report.failures for failure in result["failures"]}
    assert not report.passed and failed & set(entry.fails), f"none of {entry.fails} failed\n{report}"


@each_of(SOUND)
def test_sound_kernel_passes(entry, report):
    assert report.passed, str(report)
    assert report.summary["skip"] <= MOST_SKIPPED * sum(report.summary.values()), str(report)


@each_of([entry for entry in SOUND if entry.name in ("llama_mlp", "lora_linear", "FrozenBatchNorm")])
def test_sound_kernel_passes_where_float16_runs_out_of_range(entry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check(entry.kernel, **{**entry.keywords(), "dtypes": "float16", "seed": 1}, args=["-j1"])
