"""`pytest --crossref=FLAGS` adds a test for each op, backend and dtype of `crossref run FLAGS`."""

import functools
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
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

    def collect(self) -> list[Check]:
        return _select(list(self._all()), self.name, self.config)

    def _all(self) -> Iterator[Check]:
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


#: The ids on the command line that name checks, such as "crossref::aten::relu-cpu-float32" or "crossref-2".
_IDS = "_crossref_ids"
_ID = re.compile(r"(?:\.\./)*(crossref(?:-\d+)?(?:::.*)?)")


def _lines(config: pytest.Config) -> dict[str, str]:
    lines = config.getoption("crossref") or config.getini("crossref")
    return {"crossref" if index == 0 else f"crossref-{index + 1}": line for index, line in enumerate(lines)}


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """Takes the checks' ids from the arguments, since pytest would look for files of those names."""
    config = session.config
    matches = {arg: _ID.fullmatch(arg) for arg in config.args if not Path(arg).exists() and _lines(config)}
    ids = {arg: match[1] for arg, match in matches.items() if match}
    if unknown := [arg for arg, each in ids.items() if each.partition("::")[0] not in _lines(config)]:
        raise pytest.UsageError(f"crossref: there is no test {unknown[0]}")
    config.args[:] = [arg for arg in config.args if arg not in ids]
    setattr(config, _IDS, list(ids.values()))


def _is_wanted(name: str, config: pytest.Config) -> bool:
    if ids := getattr(config, _IDS, []):
        return any(each.partition("::")[0] == name for each in ids)
    # The configuration's checks are part of the suite, so a run of single files or tests leaves them out.
    names_files = bool(config.getoption("file_or_dir")) and not any(Path(arg).is_dir() for arg in config.args)
    return bool(config.getoption("crossref")) or not names_files


def _select(checks: list[Check], name: str, config: pytest.Config) -> list[Check]:
    """Those that the ids on the command line name. An id may end after the op or the backend."""
    ids = [each for each in getattr(config, _IDS, []) if each.partition("::")[0] == name]
    if not ids or name in ids:
        return checks
    named = {each: [check for check in checks if f"{check.nodeid}-".startswith(f"{each}-")] for each in ids}
    if unknown := [each for each, found in named.items() if not found]:
        raise pytest.Collector.CollectError(f"crossref: there is no test {unknown[0]}")
    return [check for check in checks if any(check in found for found in named.values())]


# Each pytest of the environment loads this, so it has the form that old ones take too.
@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if not isinstance(collector, pytest.Session):
        return
    for name, line in _lines(collector.config).items():
        if _is_wanted(name, collector.config):
            report.result.append(Checks.from_parent(collector, name=name, nodeid=name, line=line))
