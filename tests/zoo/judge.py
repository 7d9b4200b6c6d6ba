"""Runs crossref on one kernel of the zoo, and fails unless its verdict is the right one."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]

MOST_SKIPPED = 0.05
FEWEST_PASSED = 20
# No kernel of the zoo is written for complex numbers.
REAL_DTYPES = "float32,float64,float16,bfloat16,int64,int32,int16,int8,uint8,bool"


def run_crossref(options: argparse.Namespace) -> tuple[int, Rows]:
    """Returns the exit status and the report's results. A real dtype that the kernel lacks is no gap."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [options.crossref, "run", "--backend=cpu", "--no-expect", "--jobs=1"]
        command += [f"--json={report}", f"--failures={folder}"]
        for flag in ("load", "op", "like", "refuses", "dtype"):
            if getattr(options, flag):
                command.append(f"--{flag}={getattr(options, flag)}")
        status = subprocess.run(command, check=False).returncode
        data = json.loads(report.read_text()) if report.exists() else {"results": [], "gaps": []}
        is_only_dtypes = {gap["kind"] for gap in data["gaps"]} == {"dtype"}
        return 0 if status == 2 and is_only_dtypes else status, data["results"]


def judge_faulty(status: int, rows: Rows, check: str) -> str:
    """Returns what is wrong with the verdict, or nothing."""
    failed = sorted({failure["check"] for row in rows for failure in row["failures"]})
    if status != 1 or check not in failed:
        return f"missed: want exit 1 with a failed '{check}', got exit {status} with {failed}"
    return ""


def judge_sound(status: int, rows: Rows) -> str:
    """Returns what is wrong with the verdict, or nothing."""
    if status != 0:
        return f"accused: want exit 0, got {status}"
    taken = [row for row in rows if row.get("skip_kind") != "refused"]
    passed = sum(row["status"] == "pass" for row in taken)
    if passed < FEWEST_PASSED or len(taken) - passed > MOST_SKIPPED * len(taken):
        return f"hardly checked: only {passed} passed, of {len(taken)} cases that the kernel did not refuse"
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("crossref", "load", "op", "like", "refuses", "dtype"):
        parser.add_argument(f"--{flag}", default="", required=flag not in ("refuses", "dtype"))
    parser.add_argument("--check", default="", help="the check that must fail; none for a sound kernel")
    options = parser.parse_args()
    options.dtype = options.dtype or REAL_DTYPES
    status, rows = run_crossref(options)
    complaint = judge_faulty(status, rows, options.check) if options.check else judge_sound(status, rows)
    if complaint:
        print(f"{options.op} was {complaint}", file=sys.stderr)
    return 1 if complaint else 0


if __name__ == "__main__":
    sys.exit(main())
