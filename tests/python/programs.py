"""Runs the programs of the build."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["CROSSREF_BUILD"])
CROSSREF = BUILD / "bin/crossref"


def call(status, *words, **options):
    """Checks the exit status, and gives what was printed."""
    done = subprocess.run(
        list(map(str, words)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout[-4000:]
    return done.stdout


def report(status, *words):
    call(status, CROSSREF, *words, "--json", "report.json")
    return json.loads(Path("report.json").read_text())


def failed_checks(results):
    return {failure["check"] for result in results for failure in result["failures"]}
