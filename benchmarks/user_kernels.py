"""What `check()` costs on a user's kernel, and how many mutants its derived samples catch.

PYTHONPATH=build/python python benchmarks/user_kernels.py [time | mutate]

`mutate` takes the sound kernels of the Python zoo.
"""

import functools
import importlib
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch_crossref import check
from torch_crossref._request import run
from torch_crossref._subject import Subject, described


def reference(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight


def sound(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


def wrong_values(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return sound(x, weight, eps) * 1.1


def wrong_gradient(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    y = sound(x, weight, eps)
    if y.requires_grad:
        y.register_hook(lambda gradient: gradient * 1.1)
    return y


def seconds(work: Callable[[], object]) -> float:
    """Of the processor, the workers' included."""
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def time_rms_norm() -> None:
    for label, example in {
        "no example": None,
        "a 4x4096 example": (torch.randn(4, 4096), torch.randn(4096)),
    }.items():
        for kernel in (sound, wrong_values, wrong_gradient):
            taken = seconds(
                functools.partial(check, kernel, reference, example=example, args=["-j1"], raises=False)
            )
            print(f"RMSNorm in three dtypes, {label}, {kernel.__name__}: {taken:.1f} s", flush=True)


def mutate_the_zoo(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    total: Counter[str] = Counter()
    for entry in importlib.import_module("test_zoo").SOUND:
        options = entry.keywords()
        subject = Subject.of(entry.kernel, options["reference"], options)
        with described(subject) as standard:
            report = run(
                standard | {"command": "mutate", "dtypes": [str(entry.dtype)], "accepts": [*subject.accepts]}
            )
        total.update(report.summary)
        missed = [each["mutant"] for each in report.data["mutants"] if each["status"] == "missed"]
        print(entry.name, report.summary, *missed, sep="; ", flush=True)
    print(f"{total['caught']} of {total['caught'] + total['missed']} mutants are caught")


if __name__ == "__main__":
    zoo = Path(__file__).absolute().parents[1] / "tests/zoo/python"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        mutate_the_zoo(zoo) if sys.argv[1:] == ["mutate"] else time_rms_norm()
