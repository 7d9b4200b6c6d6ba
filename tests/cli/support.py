"""Runs the program in a folder of its own, and reads its JSON report."""

import json
import os
import subprocess
import tempfile
import unittest
import unittest.mock
from pathlib import Path

PROGRAM = os.environ["CROSSREF"]


def plugin(name):
    return str(Path(os.environ["CROSSREF_PLUGINS"]) / f"lib{name}.so")


def tensor(sizes, dtype="float32", **fields):
    return {"dtype": dtype, "sizes": sizes, **fields}


def case(op, args, **fields):
    return {"format": 1, "op": op, "args": args, **fields}


def unruly(habit, size=7, **fields):
    """A case of the op that misbehaves on seven elements."""
    args = {"x": tensor([size]), "habit": habit}
    return case("unruly::relu", args, **{"like": "aten::relu", "sample": f"{habit}/{size}", **fields})


def timeless(report):
    return {**report, "results": [{**result, "seconds": 0} for result in report["results"]]}


def checks(result):
    return {failure["check"] for failure in result["failures"]}


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        cache = unittest.mock.patch.dict(os.environ, CROSSREF_CACHE=str(self.folder / "cache"))
        cache.start()
        self.addCleanup(cache.stop)

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def write_cases(self, cases):
        return self.write("cases.jsonl", "\n".join(map(json.dumps, cases)))

    def write(self, name, content):
        (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def table(self, backend, *entries):
        return self.write(f"{backend}.json", {"format": 1, "backend": backend, "expect": entries})

    def call(self, status, *words):
        """Checks the exit status, and keeps what was printed in `self.out` and `self.err`."""
        done = subprocess.run(
            [PROGRAM, *words], cwd=self.folder, capture_output=True, text=True, errors="replace", check=False
        )
        self.out, self.err = done.stdout, done.stderr
        self.assertEqual(done.returncode, status, done.stdout[-3000:] + done.stderr[-3000:])

    def report(self, status, *words):
        self.call(status, *words, "--json", "report.json")
        return self.read("report.json")

    def run_planted(self, status, op, like, *words):
        words = ("--load", plugin("planted"), "--op", f"planted::{op}", "--like", like, *words)
        return self.report(status, "run", "--backend", "cpu", "--dtype", "float32", *words)

    def replay(self, status, cases, *words):
        """The results of these cases on the CPU, with no tables."""
        name = self.write_cases(cases)
        return self.report(status, "replay", name, "--backend", "cpu", "--no-expect", *words)["results"]

    def failed(self, report):
        return [result for result in report["results"] if result["status"] == "fail"]
