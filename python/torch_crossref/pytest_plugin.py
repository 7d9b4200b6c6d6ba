"""`pytest --crossref=FLAGS` adds a test for each op, backend and dtype of `crossref run FLAGS`."""

import functools
import shlex
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from ._report import InputError, Report

#: The flags that choose the tests, and those that `crossref list` takes besides.
_SELECTING = ("--op", "--backend", "--dtype")
_LOADING = ("--load", "--import", "--spec", "--like", "--loaded", "-I", "-D")


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "add the checks of `crossref run FLAGS` as tests: --crossref='--import ops.py --spec op.json'"
    parser.addoption("--crossref", action="append", default=[], metavar="FLAGS", help=meaning)
    parser.addini("crossref", f"{meaning}; one set a line", type="linelist")


def _grouped(line: str) -> list[list[str]]:
    """Each flag with its value."""
    groups: list[list[str]] = []
    for word in shlex.split(line):
        if word.startswith("-") or not groups:
            groups.append(word.split("=", 1) if word.startswith("--") else [word])
        else:
            groups[-1].append(word)
    return groups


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
        self._groups = _grouped(line)

    def _words(self, keep: Callable[[str], bool]) -> list[str]:
        return [
            "=".join(group) if group[0].startswith("--") else "".join(group)
            for group in self._groups
            if keep(group[0])
        ]

    def _values(self, flag: str) -> list[str]:
        return [each for group in self._groups if group[0] == flag for each in group[-1].split(",")]

    def collect(self) -> Iterator[Check]:
        from ._library import flags, run
        from ._options import op_name
        from ._suite import OpTests, common_flags, lacking_dtypes, listed

        running = self._words(lambda flag: flag not in _SELECTING)
        listing = self._words(lambda flag: flag.startswith(_LOADING) or flag in ("--op", "--dtype"))
        if not self._words(lambda flag: flag == "--op") and self._words(
            lambda flag: flag in ("--load", "--import")
        ):
            listing.append("--loaded")
        backends, asked = self._values("--backend"), self._values("--dtype")
        named = {op_name(each) for each in self._values("--op")}
        try:
            tests = listed([*listing, "--advise-flags"], backends)
        except InputError as error:
            raise self.CollectError(f"crossref: {error}") from None
        if not tests:
            raise self.CollectError(f"crossref: no op has a kernel for these flags: {shlex.join(listing)}")

        def is_named(op: str) -> bool:
            return op in named or not op.startswith(("aten::", "fused::"))

        @functools.cache
        def tests_of(op: str, backend: str) -> OpTests:
            def check(dtypes: list[str]) -> Report:
                return run(
                    "run",
                    f"--op={op}",
                    f"--backend={backend}",
                    *flags("dtype", dtypes),
                    *running,
                    *common_flags(),
                    "--advise-flags",
                )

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
