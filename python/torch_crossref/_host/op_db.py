"""PyTorch's `op_db` as a source of samples. An entry's cases are the calls that it makes."""

import fnmatch
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from .._report import InputError


def _entries(globs: list[str]) -> dict[str, Any]:
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ImportError as error:
        raise InputError(f"--op-db: PyTorch's op_db needs more packages: pip install {error.name}") from None
    named = {".".join(filter(None, (entry.name, entry.variant_test_name))): entry for entry in op_db}
    for glob in globs:
        if not fnmatch.filter(named, glob):
            raise InputError(
                f"--op-db: no entry matches '{glob}'. They have names such as nn.functional.gelu"
            )
    return {
        name: entry for name, entry in named.items() if any(fnmatch.fnmatch(name, glob) for glob in globs)
    }


def _record(
    name: str, entry: Any, dtype: torch.dtype, ops: list[str], folder: str
) -> tuple[list[str], list[str]]:
    """The cases, and why there are none of some calls."""
    native = torch.ops._crossref
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype))
    reasons = []
    native.start_capture(folder, ops or ["aten::*"], 100, f"op_db/{name}", True)
    for sample in samples:
        try:
            entry(sample.input, *sample.args, **sample.kwargs)
        except Exception as error:
            reasons.append(f"the entry raises {type(error).__name__}")
    cases, dropped_for, _ = native.stop_capture()
    return cases, reasons + dropped_for


def op_db_cases(globs: list[str], dtypes: list[str], ops: list[str], folder: str) -> list[Any]:
    """Writes cases.jsonl into the folder, and gives an account of the entries."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    entries = _entries(globs)
    lines: list[str] = []
    without: dict[str, list[str]] = defaultdict(list)
    for name, entry in entries.items():
        before = len(lines)
        reasons = [f"it takes no {' or '.join(dtypes or ['float32'])} on the CPU"]
        for dtype in (getattr(torch, each) for each in dtypes or ["float32"]):
            if entry.supports_dtype(dtype, "cpu"):
                cases, reasons = _record(name, entry, dtype, ops, folder)
                lines += cases
        if len(lines) == before:
            without[reasons[0] if reasons else "it calls no selected op"].append(name)
    giving = len(entries) - sum(map(len, without.values()))
    account = f"op_db: {giving} of {len(entries)} entries give {len(lines)} cases\n"
    for reason, names in without.items():
        shown = ", ".join(names[:60]) + " ..." * (len(names) > 60)
        account += f"op_db: {len(names)} give none, since {reason}: {shown}\n"
    (Path(folder) / "cases.jsonl").write_text("\n".join(lines), encoding="utf-8")
    return [account]
