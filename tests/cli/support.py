"""Runs the program in a folder of its own, and reads its JSON report."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAM = os.environ["CROSSREF"]


def plugin(name):
    return str(Path(os.environ["CROSSREF_PLUGINS"]) / f"lib{name}.so")


def tensor(sizes, dtype="float32", **fields):
    return {"dtype": dtype, "sizes": sizes, **fields}


def case(op, args, **fields):
    return {"format": 1, "op": op, "args": args, **fields}


def checks(result):
    return {failure["check"] for failure in result["failures"]}


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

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
        return json.loads((self.folder / "report.json").read_text())

    def run_planted(self, status, op, like, *words):
        words = ("--load", plugin("planted"), "--op", f"planted::{op}", "--like", like, *words)
        return self.report(status, "run", "--backend", "cpu", "--dtype", "float32", *words)

    def replay(self, status, cases, *words):
        """The results of these cases on the CPU, with no tables."""
        name = self.write("cases.jsonl", "\n".join(map(json.dumps, cases)))
        return self.report(status, "replay", name, "--backend", "cpu", "--no-expect", *words)["results"]

    def failed(self, report):
        return [result for result in report["results"] if result["status"] == "fail"]
