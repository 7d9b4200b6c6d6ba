"""Checks as pytest tests, one for each op and dtype."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pytest

from ._check import check, default_backends
from ._library import flags, run
from ._options import many, words_of
from ._report import Report
from ._subject import Subject, described


@dataclass
class OpTests:
    """The tests of one op on one backend. `run` takes the dtypes, or none for all."""

    run: Callable[[list[str]], Report]
    asked: list[Any] = field(default_factory=list)  #: For a test that has no dtype of its own.
    _whole: list[Report] = field(default_factory=list)

    def judge(self, dtype: str | None) -> None:
        __tracebackhide__ = True
        report = self.run([dtype] if dtype else self.asked)
        if report.is_idle_shard:
            pytest.skip("this shard has none of its cases")
        if report.passed and any(op.get("undecided") for op in report.data["ops"]):
            # Only the other dtypes can show whether the entry's fault is gone.
            self._whole = self._whole or [self.run([])]
            stale = [
                r["message"]
                for r in self._whole[0].failures
                if r["status"] == "xpass" and r["dtype"] == dtype
            ]
            if stale:
                pytest.fail(f"[XPASS(strict)] {stale[0]}", pytrace=False)
        if report.status == 1:
            pytest.fail("[XPASS(strict)] " * (report.summary["fail"] == 0) + f"\n{report}", pytrace=False)
        if not report.passed:
            notes = [result["message"] for result in report.results if "message" in result]
            is_declined = report.status == 77 or any(note.startswith(_DECLINED) for note in notes)
            if not is_declined:
                pytest.fail(f"\n{report}", pytrace=False)
            pytest.skip(max(notes, key=notes.count) if notes else report.text.splitlines()[-1])
        excuses = [f["expected"] for result in report.results for f in result["failures"] if "expected" in f]
        if excuses:
            pytest.xfail("; ".join(dict.fromkeys(excuses)))


#: A test in which nothing was checked is skipped for these reasons, and fails for any other.
_DECLINED = ("refused: ", "unsupported: ", "not run, by ", "the device ", "nnc ")


def common_flags() -> list[str]:
    # Under xdist, each processor has a test of its own already.
    return ["--skip-absent", *["--jobs=1"] * ("PYTEST_XDIST_WORKER" in os.environ)]


def listed(words: Iterable[str], backends: list[str]) -> list[tuple[str, str, str | None, str]]:
    """The op, backend, dtype and name of each test. An absent backend has one, which is skipped."""
    listing = run("list", *words, *flags("backend", backends)).data
    tests: list[tuple[str, str, str | None, str]] = []
    for op in listing["ops"]:
        for backend in (each for each in op["backends"] if each not in listing["absent"]):
            tests += [
                (op["op"], backend, dtype, f"{op['op']}-{backend}-{dtype}")
                for dtype in op["dtypes"] or [None]
            ]
    return tests + [("*", backend, None, backend) for backend in backends if backend in listing["absent"]]


def suite(kernel: Callable[..., Any] | str, reference: Any = None, **options: Any) -> Callable[..., None]:
    """A parametrized test. It takes the arguments of `check`:

        test_softmax = torch_crossref.suite(my_softmax, like="aten::_softmax", expect="known.json")

    A dtype in which the tables excuse every failure is an xfail, and an entry whose fault is gone fails.
    """
    subject = Subject(
        kernel,
        options.get("like"),
        reference,
        options.get("spec"),
        options.get("example"),
        many(options.get("mutates")),
        dtypes=many(options.get("dtypes")),
    )
    backends = many(options.pop("backend", ())) or default_backends(subject)
    extra = words_of(options.pop("args", ()))
    loading = [word for word in extra if word.startswith(("--load=", "--import="))]
    asked = many(options.pop("dtypes", ()))
    with described(subject) as standard:
        selection = [f"--op={subject.name}", *flags("dtype", asked)]
        tests = listed([*selection, *standard, *loading], backends)
    if options.get("cases") is not None:
        tests = [(subject.name, backend, None, f"{subject.name}-{backend}") for backend in backends]

    def on(backend: str) -> OpTests:
        arguments = {**options, "backend": backend, "args": [*extra, *common_flags()], "raises": False}
        return OpTests(lambda dtypes: check(kernel, reference, dtypes=dtypes, **arguments), asked)

    runs = {backend: on(backend) for backend in backends}

    def test(backend: str, dtype: str | None) -> None:
        runs[backend].judge(dtype)

    # With no test, pytest would skip in silence.
    chosen = tests or [(subject.name, backend, None, backend) for backend in backends]
    rows = [pytest.param(backend, dtype, id=name) for _, backend, dtype, name in chosen]
    return pytest.mark.parametrize(("backend", "dtype"), rows)(test)
