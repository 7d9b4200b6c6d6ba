"""`pytest --crossref=FLAGS` adds a test for each op, backend and dtype of `crossref run FLAGS`."""

import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from ._report import InputError, Report


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "add the checks of `crossref run FLAGS` as tests: --crossref='--import ops.py --spec op.json'"
    parser.addoption("--crossref", action="append", default=[], metavar="FLAGS", help=meaning)
    parser.addini("crossref", f"{meaning}; one set a line", type="linelist")


class Check(pytest.Item):
    def __init__(self, *, judge: Callable[[], None], **node: Any) -> None:
        super().__init__(**node)
        self._judge = judge

    def runtest(self) -> None:
        self._judge()

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name


class Checks(pytest.Collector):
    def __init__(self, *, line: str, **node: Any) -> None:
        super().__init__(**node)
        self._line = line

    def collect(self) -> Iterator[Check]:
        from ._options import op_name
        from ._request import PROGRAM, Request, run, with_flags
        from ._suite import OpTests, for_pytest, lacking_dtypes, listed, loading_of

        try:
            request = with_flags(for_pytest() | {"command": "run", "program": PROGRAM}, self._line)
            ops, asked = request.get("ops", []), request.get("dtypes", [])
            loading = loading_of(request)
            loads_ops = bool(loading["loads"] or loading["imports"])
            selection: Request = {
                "program": PROGRAM,
                "ops": ops,
                "only_loaded": request.get("only_loaded", False) or (loads_ops and not ops),
                "like": request.get("like", ""),
                "specs": request.get("specs", []),
                "backends": request.get("backends", []),
                "dtypes": asked,
            }
            tests = listed(loading | selection)
        except InputError as error:
            raise self.CollectError(f"crossref: {error}") from None
        if not tests:
            raise self.CollectError(f"crossref: no op has a kernel for these flags: {self._line}")
        named = {op_name(each) for each in ops}

        def is_named(op: str) -> bool:
            return op in named or not op.startswith(("aten::", "fused::"))

        @functools.cache
        def tests_of(op: str, backend: str) -> OpTests:
            def check(dtypes: list[str]) -> Report:
                return run(request | {"ops": [op], "backends": [backend], "dtypes": dtypes})

            return OpTests(check, asked, is_named(op))

        for op, backend, dtype, name in tests + lacking_dtypes(
            [each for each in tests if is_named(each[0])], asked
        ):
            yield Check.from_parent(
                self, name=name, judge=functools.partial(tests_of(op, backend).judge, dtype)
            )


# Each pytest of the environment loads this, so it has the form that old ones take too.
@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if isinstance(collector, pytest.Session):
        lines = collector.config.getoption("crossref") or collector.config.getini("crossref")
        for index, line in enumerate(lines):
            name = "crossref" if index == 0 else f"crossref-{index + 1}"
            report.result.append(Checks.from_parent(collector, name=name, nodeid=name, line=line))
