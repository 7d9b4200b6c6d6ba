"""Checks as pytest tests, one for each op and dtype."""

import functools
import inspect
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pytest

from ._check import backends_of, check, check_with
from ._options import many, names
from ._report import Json, Report
from ._request import Request, run, with_flags
from ._subject import Subject, described
from ._transfer.launcher import parcels

#: Its op, backend, dtype and name.
Test = tuple[str, str, str | None, str]


@dataclass
class OpTests:
    """The tests of one op on one backend. `run` takes the dtypes, or none for all."""

    run: Callable[[list[str]], Report]
    asked: list[Any] = field(default_factory=list)  #: The dtypes that the user has named.
    #: False for one of the registry's ops that a glob has selected. Gaps in its samples fail no test.
    is_named: bool = True
    _has_checked: bool = False

    @functools.cached_property
    def _whole(self) -> Report:
        return self.run(self.asked)

    def _counts(self, gap: Json, is_refused: bool) -> bool:
        """Whether a gap fails the test. Each test names an op and a dtype, but the user may not have."""
        if gap["kind"] == "sample":
            return gap in self._whole.gaps
        return self.is_named and (bool(self.asked) or not is_refused)

    def judge(self, dtype: str | None) -> None:
        __tracebackhide__ = True
        report = self.run([dtype]) if dtype else self._whole
        if report.is_idle_shard:
            pytest.skip("this shard has none of its cases")
        if report.status == 1:
            pytest.fail("[XPASS(strict)] " * (report.summary["fail"] == 0) + f"\n{report}", pytrace=False)
        if report.status == 77:
            pytest.skip(
                "; ".join(
                    f"the backend {name} is absent: {why}" for name, why in report.data["absent"].items()
                )
            )
        is_refused = not _has_checked(report) or any(gap["kind"] == "dtype" for gap in report.gaps)
        if any(self._counts(gap, is_refused) for gap in report.gaps):
            pytest.fail(f"\n{report}", pytrace=False)
        if is_refused:
            self._skip(report)
        self._has_checked = True
        if any(op.get("undecided") for op in report.data["ops"]):
            # Only the other dtypes can show whether the entry's fault is gone.
            whole = self._every_dtype.failures
            if stale := [r["message"] for r in whole if r["status"] == "xpass" and r["dtype"] == dtype]:
                pytest.fail(f"[XPASS(strict)] {stale[0]}", pytrace=False)
        excuses = [f["expected"] for result in report.results for f in result["failures"] if "expected" in f]
        if excuses:
            pytest.xfail("; ".join(dict.fromkeys(excuses)))

    @functools.cached_property
    def _every_dtype(self) -> Report:
        return self.run([]) if self.asked else self._whole

    def _skip(self, report: Report) -> None:
        """Skips a dtype that the op refuses. It fails instead if the op takes no dtype at all."""
        __tracebackhide__ = True
        notes = [result["message"] for result in report.results if result.get("skip_kind") in _DECLINED]
        if not notes:
            pytest.fail(f"\n{report}", pytrace=False)
        if self.is_named and not self._has_checked and self._whole.status == 2:
            pytest.fail(f"\n{self._whole}", pytrace=False)
        pytest.skip(max(notes, key=notes.count))


#: A test in which nothing was checked is skipped for these reasons, and fails for any other.
_DECLINED = ("refused", "unsupported", "by_table", "declined")


def _has_checked(report: Report) -> bool:
    return any(result["status"] != "skip" for result in report.results)


def for_pytest() -> Request:
    """The options that every test has."""
    # Under xdist, each processor has a test of its own already.
    return {"skip_absent": True, "workers": 1 if "PYTEST_XDIST_WORKER" in os.environ else 0}


def loading_of(request: Request) -> Request:
    """The part of a request that loads libraries and Python files."""
    return {
        "loads": request.get("loads", []),
        "imports": request.get("imports", []),
        "includes": request.get("includes", []),
        "defines": request.get("defines", []),
        "gpu_flags": request.get("gpu_flags", []),
        "arch": request.get("arch", ""),
    }


def listed(selection: Request) -> list[Test]:
    """A test for each selected op, backend and dtype. An absent backend has one, which is skipped."""
    # A worker may have to import a test module, and must not start runs of its own.
    if parcels:
        return []
    listing = run(selection | {"command": "list"}).data
    backends = selection["backends"]
    tests: list[Test] = []
    for op in listing["ops"]:
        for backend in (each for each in op["backends"] if each not in listing["absent"]):
            tests += [
                (op["op"], backend, dtype, f"{op['op']}-{backend}-{dtype}")
                for dtype in op["dtypes"] or [None]
            ]
    return tests + [("*", backend, None, backend) for backend in backends if backend in listing["absent"]]


def lacking_dtypes(tests: list[Test], asked: list[Any]) -> list[Test]:
    """A listing leaves out a dtype that an op lacks, so such an op gets a test of all that were named."""
    counts = Counter((op, backend) for op, backend, dtype, _ in tests if dtype)
    return [
        (op, backend, None, f"{op}-{backend}")
        for (op, backend), count in counts.items()
        if count < len(asked)
    ]


def suite(kernel: Callable[..., Any] | str, reference: Any = None, **options: Any) -> Callable[..., None]:
    """A parametrized test. It takes the arguments of `check`:

        test_softmax = torch_crossref.suite(my_softmax, like="aten::_softmax", expect="known.json")

    A dtype in which the tables excuse every failure is an xfail, and an entry whose fault is gone fails.
    A dtype that the kernel refuses is skipped, unless `dtypes` names it.
    """
    subject = Subject.of(kernel, reference, options)
    given = inspect.signature(check).bind(kernel, reference, **options)
    given.apply_defaults()
    keywords = given.arguments
    backends = backends_of(subject, keywords)
    asked = many(keywords["dtypes"])
    # Each test reads the flags again, and an iterator could be read only once.
    if not isinstance(keywords["args"], str):
        keywords["args"] = list(keywords["args"])
    loading = loading_of(
        with_flags({"command": "run", "arch": str(keywords["arch"] or "")}, keywords["args"])
    )
    with described(subject) as standard:
        tests = listed(standard | loading | {"backends": backends, "dtypes": names(asked)})
    tests += lacking_dtypes(tests, asked)
    if options.get("cases") is not None:
        tests = [(subject.name, backend, None, f"{subject.name}-{backend}") for backend in backends]

    def on(backend: str) -> OpTests:
        arguments = {**keywords, "backend": backend, "raises": False}
        return OpTests(lambda dtypes: check_with(arguments | {"dtypes": dtypes}, for_pytest()), asked)

    runs = {backend: on(backend) for backend in backends}

    def test(backend: str, dtype: str | None) -> None:
        runs[backend].judge(dtype)

    # With no test, pytest would skip in silence.
    chosen = tests or [(subject.name, backend, None, backend) for backend in backends]
    rows = [pytest.param(backend, dtype, id=name) for _, backend, dtype, name in chosen]
    return pytest.mark.parametrize(("backend", "dtype"), rows)(test)
